"""A test that runs the cells of docs/notebook.md, from a class to a compiled table."""

import linecache
import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "notebook.md").read_text("utf-8")


def code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_page_leads_from_a_class_to_a_latex_table(cli, monkeypatch):
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    for number, cell in enumerate(code_blocks("python")):
        name = f"<cell {number}>"  # as IPython keeps a cell's source
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(keepends=True), name))
        exec(compile(cell, name, "exec"), vars(notebook))

    assert len(notebook.results) == len(cli.runs()) == (2 * 2 + 1) * 3
    methods = list(notebook.report.tables["1-results"]["method"])
    assert "HeavyBall" in methods[0]
    assert methods[1:] == ["elm", "constant"]
    assert re.search(
        r"\\textbf{.*HeavyBall} & hidden=16 & \\textbf{9\d\.\d\d ", Path("results.tex").read_text()
    )
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(*code_blocks("latex"))
        subprocess.run(["pdflatex", "-halt-on-error", "paper"], input=b"", check=True)
        assert Path("paper.pdf").stat().st_size > 0
