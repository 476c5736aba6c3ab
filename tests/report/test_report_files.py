"""The report's files and figures."""

import csv
import re
import shutil
import statistics
import subprocess
from base64 import b64encode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from made_up import failed, job, over_seeds, report, suite
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

import slfn

AWKWARD = "=SUM(1)|<script>alert(1)</script> $\\x$ [a](b)\n\x1b[2J é 表 \\input{x} 5% & #_~^ --"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_csv_has_full_precision_and_every_setting(tmp_path):
    errors = [1 / 3, 1 / 7, 1 / 9]
    report(over_seeds(errors, subspace=None) + over_seeds([0.5] * 3, algo="usa", subspace=None)).write(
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
    folder, command = tmp_path_factory.mktemp("awkward"), {"command": [AWKWARD]}
    jobs = [job(algo=a, data=d, top=command) for a in (AWKWARD, "[x]", "elm") for d in (AWKWARD, "*")]
    found = report([*jobs, failed(AWKWARD, data="*", seed=1)])
    found.write(folder)
    return found, folder


def test_users_text_stays_text_in_every_format(awkward):
    found, folder = awkward
    page, markdown = ((folder / f"report.{suffix}").read_text("utf-8") for suffix in ("html", "md"))
    assert "&lt;script&gt;" in page
    assert "<script" not in page + found._repr_html_()
    assert r"=SUM(1)\|\<script\>alert(1)\</script\> \$\\x\$ \[a\](b)  \[2J é 表" in markdown
    assert {row["algo"] for row in rows_of(folder / "report.csv")} == {"elm", "[x]", f"'{AWKWARD}"}
    cells = [cell for path in folder.glob("*.csv") for row in rows_of(path) for cell in row.values()]
    assert not any(cell.startswith("=") for cell in cells)
    assert "\x1b" not in str(found)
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
    report([failed(), failed(data="other")]).write(tmp_path)
    assert "No room." in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["report.md", "report.html", "tables/1-results.tex", ".slfn-report"])
def test_a_file_that_slfn_did_not_write_is_never_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(slfn.SlfnError, match=f"{name} is not"):
        report([job()]).write(tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_a_report_replaces_its_own_files_until_one_is_edited(tmp_path):
    report([job(), job(algo="usa")]).write(tmp_path)
    (tmp_path / "plots" / "mine.svg").write_text("mine")
    report([job(0.25)]).write(tmp_path)
    assert [path.name for path in (tmp_path / "plots").iterdir()] == ["mine.svg"]
    (tmp_path / "report.md").write_text((tmp_path / "report.md").read_text("utf-8") + "My note.", "utf-8")
    with pytest.raises(slfn.SlfnError, match=r"report\.md is not"):
        report([job()]).write(tmp_path)


def test_a_report_from_before_the_ledger_is_replaced(tmp_path):
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots/1-error-time.svg").write_bytes(b"<svg/>")
    (tmp_path / "report.html").write_bytes(b"<!DOCTYPE html>\n<title>slfn report: x" + b64encode(b"<svg/>"))
    (tmp_path / "report.md").write_text("# slfn report: x")
    (tmp_path / "pairs.csv").write_text("\r\n")
    report([job(), job(algo="usa")]).write(tmp_path)
    assert "usa" in (tmp_path / "plots/1-error-time.svg").read_text("utf-8")


def assert_nothing_is_cut_off(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    page, drawn = figure.bbox_inches.padded(0.02), figure.get_tightbbox(renderer)
    assert page.contains(*drawn.min), figure.axes[0].get_ylabel()
    assert page.contains(*drawn.max), figure.axes[0].get_ylabel()
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 8


def curve(errors):
    return {"history": [{"epoch": epoch, "val_error": error} for epoch, error in enumerate(errors)]}


def test_an_error_of_zero_leaves_the_axis_logarithmic_and_lines_differ_without_colour():
    jobs = [
        job(
            0.5 / hidden / (at + 1), algo=f"a_rather_long_name_{at}", hidden=hidden, top=curve([0.9, 0.01, 0])
        )
        for at in range(9)
        for hidden in (2.5, 16, 1024)
    ]
    figures = report([*jobs, job(algo="forest", hidden=None)]).figures
    assert list(figures) == ["1-error-time", "1-error-units", "1-learning-curves", "1-time-units"]
    assert figures["1-learning-curves"].axes[0].get_yscale() == "symlog"
    assert len({line.get_marker() for line in figures["1-error-units"].legends[0].get_lines()}) == 10
    for figure in figures.values():
        assert_nothing_is_cut_off(figure)


def test_the_diagram_of_critical_differences_names_each_rank():
    errors = np.random.default_rng(0).uniform(0.1, 0.2, (2, 10, 1))
    found = report(suite(errors, [f"method_with_a_long_name_{at}" for at in range(10)]))
    figure = found.figures["critical-difference"]
    labels = {
        text.get_text().split()[0][-1]: float(text.get_text().split()[1]) for text in figure.axes[0].texts
    }
    assert labels == {row.method[-1]: row.mean_rank for row in found.numbers["ranks"].itertuples()}
    assert_nothing_is_cut_off(figure)


def test_the_widths_that_were_tried_are_drawn_against_units_and_bytes():
    widths = [{"hidden": h, "bytes": 100 * h, "val_score": 1 / h} for h in (4, 8, 64)]
    found = report([job(hidden="smallest", picked={"hidden": 8}, top={"widths": widths})])
    units, size = found.figures["1-error-size"].axes
    assert [list(line.get_xdata()) for line in (*units.lines, *size.lines)] == [
        [4, 8, 64],
        [8],
        [400, 800, 6400],
        [800],
    ]


def test_a_classifier_gets_its_confusion_matrix_calibration_and_importances(tmp_path):
    rng = np.random.default_rng(0)
    chance = rng.random(300)
    truth, guess = (np.where(yes, "yes", "$no$") for yes in (rng.random(300) < chance, chance > 0.5))
    columns = {
        "target": truth,
        "prediction": guess,
        "probability_$no$": 1 - chance,
        "probability_yes": chance,
    }
    pd.DataFrame(columns).to_parquet(tmp_path / "predictions.parquet")
    found = report([job(top={"importances": {"age": 0.01, "a column with a very long name": 0.2}})], tmp_path)
    counts = [int(text.get_text()) for text in found.figures["confusion"].axes[0].texts]
    assert counts == list(confusion_matrix(truth, guess).flat)
    observed, expected = calibration_curve(truth == "yes", chance, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(found.figures["calibration"].axes[0].lines[1].get_data(), [expected, observed])
    assert list(found.tables["importances"].iloc[:, 1]) == ["20.00", "1.00"]
    for figure in found.figures.values():
        assert_nothing_is_cut_off(figure)


def test_a_regressor_gets_its_residuals(tmp_path):
    rows = pd.DataFrame({"target": [1.0, 5, np.nan], "prediction": [2.0, 3, 4]})
    rows.to_parquet(tmp_path / "predictions.parquet")
    dots = report([job(regression=True)], tmp_path).figures["residuals"].axes[0].lines[0]
    assert sorted(dots.get_xydata().tolist()) == [[2, -1], [3, 2]]


def test_a_notebook_gets_a_fragment_that_styles_only_itself():
    fragment = report([job()])._repr_html_()
    assert not re.search("<html|<body|body {.*margin", fragment)
    assert "elm has a test accuracy of 90.00%, on 200 rows" in fragment
