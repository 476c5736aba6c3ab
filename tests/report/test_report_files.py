"""Tests of the report's files: their precision, their escaping, and what they may replace."""

import csv
import re
import shutil
import statistics
import subprocess
from base64 import b64encode
from xml.etree import ElementTree

import pytest
from made_up import failed, job, over_seeds, report_on

import slfn

AWKWARD = "=SUM(1)|<script>alert(1)</script> $\\x$ [a](b)\n\x1b[2J é 表 \\input{x} 5% & #_~^ --"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_csv_has_full_precision_and_every_setting(tmp_path):
    errors = [1 / 3, 1 / 7, 1 / 9]
    report_on(over_seeds(errors, subspace=None) + over_seeds([0.5] * 3, algo="usa", subspace=None)).write(
        tmp_path
    )
    elm, _ = rows_of(tmp_path / "report.csv")
    assert float(elm["test_error_mean"]) == pytest.approx(statistics.mean(errors), rel=1e-14)
    assert float(elm["test_error_sd"]) == pytest.approx(statistics.stdev(errors), rel=1e-14)
    assert (elm["data"], elm["hidden"], elm["subspace"]) == ("digits", "8", "null")
    (pair,) = rows_of(tmp_path / "pairs.csv")
    assert float(pair["difference"]) == pytest.approx(0.5 - statistics.mean(errors))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A report, and its folder, in which the names and a failure's cause are full of special characters."""
    folder = tmp_path_factory.mktemp("awkward")
    jobs = [
        job(algo=algo, data=data, fields={"command": [AWKWARD]})
        for algo in (AWKWARD, "[x]", "elm")
        for data in (AWKWARD, "*")
    ]
    report = report_on([*jobs, failed(AWKWARD, data="*", seed=1)])
    report.write(folder)
    return report, folder


def test_users_text_stays_text_in_every_format(awkward):
    report, folder = awkward
    page, markdown = ((folder / f"report.{suffix}").read_text("utf-8") for suffix in ("html", "md"))
    assert "&lt;script&gt;" in page
    assert "<script" not in page + report._repr_html_()
    assert r"=SUM(1)\|\<script\>alert(1)\</script\> \$\\x\$ \[a\](b)  \[2J é 表" in markdown
    assert {row["algo"] for row in rows_of(folder / "report.csv")} == {"elm", "[x]", f"'{AWKWARD}"}
    cells = [cell for path in folder.glob("*.csv") for row in rows_of(path) for cell in row.values()]
    assert not any(cell.startswith("=") for cell in cells)
    assert "\x1b" not in str(report)
    assert "=SUM(1)|<script>" in "".join(
        ElementTree.parse(folder / "plots/rank-time.svg").getroot().itertext()
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_with_every_table(awkward):
    _, folder = awkward
    inputs = "".join(rf"\input{{tables/{path.stem}}}" for path in folder.glob("tables/*.tex"))
    source = (folder / "report.tex").read_text("ascii").replace(r"\end{document}", inputs + r"\end{document}")
    (folder / "paper.tex").write_text(source)
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=folder, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]


def test_a_sweep_in_which_every_job_failed_still_has_a_report(tmp_path):
    report_on([failed(), failed(data="other")]).write(tmp_path)
    assert "No room." in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["report.md", "report.html", "tables/1-results.tex", ".slfn-report"])
def test_a_file_that_slfn_did_not_write_is_never_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(slfn.SlfnError, match=f"{name} is not"):
        report_on([job()]).write(tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_a_report_replaces_its_own_files_until_one_is_edited(tmp_path):
    report_on([job(), job(algo="usa")]).write(tmp_path)
    (tmp_path / "plots" / "mine.svg").write_text("mine")
    report_on([job(0.25)]).write(tmp_path)
    assert [path.name for path in (tmp_path / "plots").iterdir()] == ["mine.svg"]
    (tmp_path / "report.md").write_text((tmp_path / "report.md").read_text("utf-8") + "My note.", "utf-8")
    with pytest.raises(slfn.SlfnError, match=r"report\.md is not"):
        report_on([job()]).write(tmp_path)


def test_a_report_from_before_the_manifest_is_replaced(tmp_path):
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots/1-error-time.svg").write_bytes(b"<svg/>")
    (tmp_path / "report.html").write_bytes(b"<!DOCTYPE html>\n<title>slfn report: x" + b64encode(b"<svg/>"))
    (tmp_path / "report.md").write_text("# slfn report: x")
    (tmp_path / "pairs.csv").write_text("\r\n")
    report_on([job(), job(algo="usa")]).write(tmp_path)
    assert "usa" in (tmp_path / "plots/1-error-time.svg").read_text("utf-8")


def test_a_notebook_gets_a_fragment_that_styles_only_itself():
    fragment = report_on([job()])._repr_html_()
    assert not re.search("<html|<body|body {.*margin", fragment)
    assert "elm has a test accuracy of 90.00%, on 200 rows" in fragment


def test_on_a_phone_a_card_is_headed_by_all_the_cells_that_say_what_it_is():
    page = report_on(
        [job(algo=algo, hidden=hidden) for algo in ("elm", "usa") for hidden in (8, 16)]
    )._repr_html_()
    rows = re.findall("<tr>(.*?)</tr>", page)
    card_heads = [re.findall(r'data-heading="([^"]*)" class="label[^"]*">([^<]*)<', row) for row in rows]
    assert [("hidden", "8"), ("A", "elm"), ("B", "usa")] in card_heads
    assert [("algo", "usa"), ("hidden", "16")] in card_heads
