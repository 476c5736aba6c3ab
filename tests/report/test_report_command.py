"""Tests of the `slfn report` command: which results it reads, and what it does with bad ones."""

import base64
import csv
import json
import re
import shutil
import statistics
from pathlib import Path
from xml.etree import ElementTree

import pytest

import slfn

PLOTS = [
    "Error against training time",
    "Error against hidden units",
    "Learning curves",
    "Time against hidden units",
]


def csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_a_sweep_gives_the_same_report_from_its_folder_and_from_mlflow(cli):
    cli("algo=elm,a_usa", "hidden=4,16", "seed=0,1", "epochs=4", "tracking.experiment=my study", "-m").ok()
    sweep = cli.latest
    results = cli.results()

    out = cli("report").ok().out
    assert all(title in out for title in ("8 finished", "Fewest units", "Paired differences"))
    rows = csv_rows(sweep / "report" / "report.csv")
    assert [(row["algo"], row["hidden"]) for row in rows] == [
        (algo, hidden) for algo in ("elm", "a_usa") for hidden in ("4", "16")
    ]
    errors = [result["metrics"]["test_error"] for result in results[-2:]]
    assert float(rows[-1]["test_error_mean"]) == pytest.approx(statistics.mean(errors))

    page = (sweep / "report" / "report.html").read_text("utf-8")
    images = re.findall(r'<img alt="([^:]*): digits" src="data:image/svg\+xml;base64,([^"]*)"', page)
    assert [title for title, _ in images] == PLOTS
    assert all(ElementTree.fromstring(base64.b64decode(svg)).tag.endswith("svg") for _, svg in images)
    assert not re.search(r'(src|href)="(?!data:)|@import|<script', page)
    links = re.findall(r"!\[.*\]\((.*)\)", (sweep / "report" / "report.md").read_text("utf-8"))
    assert [(sweep / "report" / link).is_file() for link in links] == [True] * len(PLOTS)

    cli("report", "my study", "--uri", "outputs/mlflow.db").ok()
    tracked = Path("outputs/reports/my_study")
    assert csv_rows(tracked / "report.csv") == rows
    curves = Path("plots/1-learning-curves.svg")
    assert (tracked / curves).read_bytes() == (sweep / "report" / curves).read_bytes()


def test_the_report_is_on_the_latest_command_and_names_it_first(cli):
    commands = [
        "algo=elm hidden=4,8 -m",
        "algo=elm hidden=2",
        "algo=elm hidden=3 hydra.run.dir=elsewhere",
        "algo=elm hidden=8,5 -m",  # skips the width that the first one ran
    ]
    for command, widths in zip(commands, ([4, 8], [2], [3], [8, 5]), strict=True):
        cli(*command.split()).ok()
        assert list(slfn.results()["hidden"]) == widths
        folder = "elsewhere" if "elsewhere" in command else cli.latest.relative_to(cli.folder)
        first_line = cli("report").ok().out.splitlines()[0]
        assert first_line == f"slfn report: {folder}, from the latest command: slfn {command}"


def test_sweeps_combine_and_a_job_in_both_counts_once(cli):
    sweeps = []
    for seeds in ("0,1", "1,2"):
        cli("algo=elm", "data=diabetes", "hidden=4", f"seed={seeds}", "-m").ok()
        sweeps.append(cli.latest)
    out = cli("report", *sweeps, "-o", "both").ok().out
    assert "3 finished" in out
    assert "test RMSE" in out
    assert [row["runs"] for row in csv_rows(Path("both/report.csv"))] == ["3"]
    assert "Learning curves" not in Path("both/report.html").read_text("utf-8")


def test_a_copy_of_a_result_is_no_repeated_job(cli):
    cli("algo=elm", "hidden=4", "seed=0,1", "-m").ok()
    assert len(list(Path("outputs").rglob("result.json"))) > 2
    assert sorted(slfn.results("outputs")["seed"]) == [0, 1]


def test_a_run_that_is_still_going_or_not_ours_is_left_out(cli):
    cli("algo=elm", "hidden=4").ok()
    client = cli.client()
    (run,) = cli.runs()
    client.create_run(run.info.experiment_id, tags={"slfn.job_key": "x"})
    client.set_terminated(client.create_run(run.info.experiment_id).info.run_id)
    with pytest.warns(UserWarning, match="1 run.* still running"):
        assert len(slfn.results("slfn")) == 1


DAMAGED = ["", '{"format": 1, "stat', '{"format": 2}', "[]", '{"format": 1, "metrics": 3}', '{"format": 1}']


def test_a_damaged_result_is_named_and_costs_only_itself(cli):
    cli("algo=elm", "hidden=4", "seed=0,1", "-m").ok()
    for damage in DAMAGED:
        (cli.latest / "1" / "result.json").write_text(damage)
        with pytest.warns(UserWarning, match=r"1 job.* left out, such as .*1: "):
            assert list(slfn.results(cli.latest)["seed"]) == [0], damage


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), "no results in outputs/"),
        (("outputs/typo",), "neither a folder with results nor an experiment"),
        (("Defualt",), "Did you mean Default?"),
        (("Default",), "holds no ended run"),
        (("slfn", "--uri", "other.db"), "does not exist"),
        (("newer",), "upgrade slfn"),
    ],
)
def test_a_source_without_results_gets_one_line(cli, args, message):
    Path("newer").mkdir()
    Path("newer/result.json").write_text(json.dumps({"format": 2}))
    assert message in cli("report", *args).refusal()
    assert not Path("other.db").exists()


def test_an_output_folder_that_cannot_be_made_still_leaves_the_tables(cli):
    cli("algo=elm", "hidden=4").ok()
    Path("taken").touch()
    outcome = cli("report", "-o", "taken")
    assert "Choose another folder with -o" in outcome.refusal()
    assert "test accuracy" in outcome.out


def test_results_have_a_column_for_each_parameter_and_metric_with_or_without_the_artifacts(cli):
    cli("algo=elm", "hidden=4,8", "-m").ok()
    columns = ["algo", "hidden", "activation", "seed", "status", "test_error", "val_error"]
    expected = [
        [(result | result["params"] | result["metrics"])[name] for name in columns]
        for result in cli.results()
    ]
    assert slfn.results()[columns].to_numpy().tolist() == expected
    shutil.rmtree("outputs/artifacts")
    assert slfn.results("slfn")[columns].to_numpy().tolist() == expected


def test_a_result_of_format_1_from_the_release_still_reports(cli):
    out = cli("report", Path(__file__).parents[1] / "fixtures" / "result-1", "-o", "old").ok().out
    assert "usa has a test accuracy of 83.84%" in out
    assert Path("old/plots/1-learning-curves.svg").is_file()
