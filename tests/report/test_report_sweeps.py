"""Tests of the report and of MLflow's view on real sweeps, against what each job recorded."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import slfn
from slfn.experiment.tracking import view


def parse_settings(text):
    """Turn `a=1, b=x or y` into {"a": ["1"], "b": ["x", "y"]}."""
    pairs = (setting.split("=") for setting in text.split(", "))
    return {name: values.split(" or ") for name, values in pairs}


def as_typed(value):
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value)


def stated_settings(report, method, data):
    """Gather all that the Methods section says of one method on one data set."""
    shared = re.search(r"Every method ran with: (.*?)\.\n\n", str(report), re.DOTALL)[1]
    stated = parse_settings(shared.replace("\n", " "))
    for row in report.tables["methods"].to_dict("records"):
        if row["method"] == method and row["data set"] in ("all", data):
            settings = parse_settings(row["settings"])
            assert not settings.keys() & stated.keys()
            stated |= settings
    return stated


def view_columns(cli):
    client = cli.client()
    experiment_id = client.get_experiment_by_name("slfn").experiment_id
    name = re.search(r"viewStateShareKey=(\w+)", view.runs_page(client, experiment_id))[1]
    state = json.loads(client.get_experiment(experiment_id).tags[f"mlflow.sharedViewState.{name}"])
    assert state["orderByKey"] == state["selectedColumns"][0]
    return [column.partition(".")[2].strip("`") for column in state["selectedColumns"]]


def test_the_methods_section_and_the_csv_agree_with_every_result_file(cli):
    cli("data=digits,diabetes", "algo=elm,wa_usa,adam", "hidden=4", "epochs=10", "seed=0,1", "-m").ok()
    results = cli.results()
    assert len(results) == 12
    report = slfn.report()
    report.write("report")
    csv_rows = pd.read_csv("report/report.csv", dtype=str, keep_default_na=False)
    assert not (csv_rows == "auto").any(axis=None)

    for csv_row in csv_rows.to_dict("records"):
        algo, data = csv_row["algo"], csv_row["data"]
        jobs = [job for job in results if (job["params"]["algo"], job["params"]["data"]) == (algo, data)]
        recorded = pd.DataFrame([job["params"] for job in jobs], dtype=object)
        recorded = recorded.filter(regex=r"^(?!algo$|seed$|split|data(?!\.validation))")
        expected = {name: set(map(as_typed, recorded[name])) for name in recorded}
        assert {name: set(values) for name, values in stated_settings(report, algo, data).items()} == expected
        assert set(map(float, csv_row["ridge"].split(" or "))) == set(recorded["ridge"])
        seconds = [job["metrics"]["train_seconds"] + job["metrics"]["tune_seconds"] for job in jobs]
        assert float(csv_row["seconds_mean"]) == pytest.approx(np.mean(seconds))

    assert stated_settings(report, "adam", "digits")["patience"] == ["null"]
    assert stated_settings(report, "wa_usa", "digits")["patience"] == ["20"]
    choices = report.tables["searches"].groupby("method")["chose"].agg(", ".join)
    assert choices.to_dict() == {
        "elm": "ridge",
        "wa_usa": "ridge, the epoch to keep",
        "adam": "algo.decay, algo.noise",
    }


def test_a_winner_across_seven_data_sets(cli):
    rng = np.random.default_rng(0)
    suite = ["name,data.path,data.target"]
    for number in range(7):
        rows = pd.DataFrame(rng.uniform(-1, 1, (120, 2)), columns=["a", "b"])
        rows["y"] = 10.0**number * (rows["a"] + rows["b"] ** 2 + rng.normal(0, 0.02, len(rows)))
        rows.to_csv(f"set{number}.csv", index=False)
        suite.append(f"set{number},set{number}.csv,y")
    Path("sets.csv").write_text("\n".join(suite))
    cli("suite=sets.csv", "algo=elm,linear,constant", "hidden=16", "-m").ok()

    results = slfn.results()
    report = slfn.report(results)
    assert report.winner == "elm"
    assert report.answer.startswith("elm is best, beyond noise")
    assert list(report.numbers["ranks"]["mean_rank"]) == [1, 2, 3]
    assert list(report.numbers["wilcoxon"]["p_holm"]) == pytest.approx([3 * 2 / 2**7] * 3)
    assert "needs at least 7" in slfn.report(results[results["data"] != "set0"]).answer


def test_the_view_of_a_sweep_of_both_tasks_has_a_score_for_every_run(cli):
    cli("data=digits,diabetes", "algo=elm", "hidden=4,8", "-m").ok()
    assert view_columns(cli)[:2] == ["test_error", "hidden"]
    assert ["test_error" in run.data.metrics for run in cli.runs()] == [True] * 4

    cli("data=digits", "algo=elm", "hidden=4", "metric=auc").ok()  # which the earlier regressions lack
    assert view_columns(cli)[:2] == ["test_auc", "test_error"]

    Path("sets.csv").write_text("name,metric\ndigits,auc\ndiabetes,mae\n")
    cli("suite=sets.csv", "algo=elm", "hidden=2", "-m").ok()
    assert view_columns(cli)[:3] == ["test_error", "test_mae", "test_auc"]
