"""A paper's comparison: suites, folds, baselines, metrics, tuning and refit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import slfn
from slfn.experiment.config.command import Command
from slfn.experiment.config.plan import planned

BASELINES = ["constant", "linear", "mlp", "random_forest", "boosted_trees", "svm"]
QUICK = ["per_algo.mlp.algo.max_iter=60", "per_algo.mlp.algo.learning_rate_init=0.03"]
QUICK += ["per_algo.random_forest.algo.n_estimators=10", "per_algo.boosted_trees.algo.max_iter=30"]


def table(rows=240, seed=0):
    """Numbers, a category, a missing value and a date, with each kind of target. `idle` is noise."""
    rng = np.random.default_rng(seed)
    x, shop = rng.normal(size=rows), rng.integers(3, size=rows)
    value = 2 * x + np.array([0, 2, -2])[shop] + rng.normal(0, 0.5, rows)
    return pd.DataFrame(
        {
            "x": 1000 * x,
            "shop": np.array(["north", "south", "east"])[shop],
            "idle": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(400, size=rows), "D"),
            "value": 100 + value,
            "sold": np.where(value > 1, "yes", "no"),
            "grade": np.array(["a", "b", "c"])[np.digitize(value, [-1, 1])],
        }
    )


def file_keys(target, rows=None, path="rows.csv"):
    rows = table() if rows is None else rows
    rows[["x", "shop", "idle", "day", target]].to_csv(path, index=False)
    return ["data=file", f"data.path={path}"]


def jobs(cli):
    """Each result of the latest command, with its predictions."""
    folders = sorted(
        (path.parent for path in cli.latest.rglob("result.json")), key=lambda p: (len(str(p)), p)
    )
    return list(
        zip(cli.results(), (pd.read_parquet(at / "predictions.parquet") for at in folders), strict=True)
    )


def worked_out(rows):
    y, guess = rows["target"], rows["prediction"]
    P = rows.filter(like="probability_").to_numpy()
    if not P.size:
        rmse = reference.root_mean_squared_error(y, guess)
        mae, r2 = reference.mean_absolute_error(y, guess), reference.r2_score(y, guess)
        return {"error": rmse, "rmse": rmse, "mae": mae, "r2": r2}
    truth, binary = pd.get_dummies(y).to_numpy(), P.shape[1] == 2
    rarer = y.value_counts().idxmin()
    return {
        "error": 1 - reference.accuracy_score(y, guess),
        "log_loss": reference.log_loss(y, P),
        "brier": reference.brier_score_loss(truth[:, 1], P[:, 1])
        if binary
        else ((P - truth) ** 2).sum(1).mean(),
        "auc": reference.roc_auc_score(y, P[:, 1] if binary else P, multi_class="ovr"),
        "average_precision": reference.average_precision_score(
            *((y == rarer, rows[f"probability_{rarer}"]) if binary else (y, P))
        ),
        "f1": reference.f1_score(y, guess, **({"pos_label": rarer} if binary else {"average": "macro"})),
        "balanced_accuracy": reference.balanced_accuracy_score(y, guess),
    }


@pytest.mark.parametrize("target", ["value", "sold", "grade"])
def test_every_method_learns_on_the_same_rows_and_its_metrics_are_scikit_learns(cli, target):
    outcome = cli(*file_keys(target), f"algo=elm,{','.join(BASELINES)}", *QUICK, "-m").ok()
    assert outcome.err == ""
    by_algo = {result["params"]["algo"]: (result["metrics"], rows) for result, rows in jobs(cli)}
    for algo, (metrics, rows) in by_algo.items():
        assert {name: metrics[f"test_{name}"] for name in worked_out(rows)} == pytest.approx(worked_out(rows))
        assert rows["row"].tolist() == by_algo["elm"][1]["row"].tolist()
        assert rows["target"].tolist() == pytest.approx(table()[target][rows["row"]].tolist())
        assert algo == "constant" or metrics["test_error"] < 0.8 * by_algo["constant"][0]["test_error"], algo
    assert [path.parent.name for path in cli.latest.rglob("model.npz")] == ["0"]
    assert not [path for path in cli.folder.rglob("*") if path.suffix in (".pkl", ".pickle", ".joblib")]


def test_a_baseline_gives_what_scikit_learn_gives(cli):
    rows = table()[["x", "value", "sold"]]
    rows[:150].to_csv("train.csv", index=False)
    rows[150:].to_csv("test.csv", index=False)
    files = ["data=file", "data.path=train.csv", "data.test_path=test.csv", "data.validation=0"]
    cli(*files, "algo=linear", "algo.alpha=2", "class_weight=balanced").ok()
    direct = make_pipeline(StandardScaler(), LogisticRegression(C=0.5, class_weight="balanced"))
    expected = direct.fit(rows[:150][["x", "value"]], rows[:150]["sold"]).predict_proba(
        rows[150:][["x", "value"]]
    )
    ((result, ours),) = jobs(cli)
    np.testing.assert_allclose(ours["probability_yes"], expected[:, 1], atol=1e-6)
    assert not {"hidden", "activation", "solver", "refit"} & result["params"].keys()
    assert "auto" not in result["params"].values()


def test_the_documented_baseline_runs_from_the_working_folder(cli):
    page = (Path(__file__).parents[2] / "docs" / "comparing.md").read_text("utf-8")
    Path("my_baseline.py").write_text(page.partition("```python")[2].partition("```")[0])
    cli("algo=my_baseline:Neighbours", "tune.trials=9").ok()
    (result,) = cli.results()
    assert sorted(trial["settings"]["algo.count"] for trial in result["search"]["trials"]) == [
        1,
        3,
        5,
        10,
        20,
    ]
    assert result["metrics"]["test_accuracy"] > 0.95


def plan_of(*words):
    with planned(Command.of(list(words), multirun=True)) as plan:
        return plan


def test_settings_of_networks_do_not_multiply_a_baselines_jobs():
    plan = plan_of("algo=elm,svm", "hidden=8,16", "activation=tanh,relu", "init.gain=2", "seed=0,1")
    assert [job.keys["algo"] for job in plan.jobs] == ["elm"] * 8 + ["svm"] * 2


def test_an_estimator_refuses_a_baseline():
    with pytest.raises(slfn.SlfnError, match="algo=svm is a baseline"):
        slfn.SLFNRegressor(algo="svm").fit(np.eye(3), np.arange(3))


MINE = """
import os, signal
from dataclasses import dataclass
from pathlib import Path

@dataclass
class Mine:
    def steps(self, problem, rng):
        if Path("die").exists() and len(list(Path("outputs").glob("2*/*/result.json"))) == 4:
            os.kill(os.getpid(), signal.SIGKILL)
        yield problem.at(problem.sample(rng))
"""


def test_a_suite_in_folds_tests_each_row_once_and_resumes_after_a_kill(cli):
    Path("sets").mkdir()
    table(90).to_csv("sets/all.csv", index=False)
    file_keys("sold", table(70, seed=1), "sets/sold.csv")
    Path("sets/suite.csv").write_text(
        'name,data.path,data.target,data.ignore\ngrades,all.csv,grade,"[value,sold]"\nsales,sold.csv,,\n'
    )
    Path("killable.py").write_text(MINE)
    Path("die").touch()
    command = ["suite=sets/suite.csv", "algo=killable:Mine,linear", "split.folds=2", "tune.trials=2"]
    command += ["hidden=8", "metric=auc", "-m"]
    assert cli.process(*command).code == -9
    Path("die").unlink()
    assert "4 skipped, 4 finished" in cli(*command).ok().out

    tested = {}
    for result, rows in jobs(cli):
        params = result["params"]
        tested.setdefault((params["data"], params["algo"]), []).extend(rows["row"])
        assert result["name"].startswith(
            f"{params['algo']} {params['data']} split.fold={params['split.fold']}"
        )
        assert (params["metric"], len(result["search"]["trials"])) == ("auc", 2)
        assert params.items() >= result["search"]["chosen"].items()
        assert result["metrics"]["tune_seconds"] > 0
    sizes = {"grades": 90, "sales": 70}
    assert len(tested) == 4
    assert all(sorted(rows) == list(range(sizes[data])) for (data, _), rows in tested.items())


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name,data.path\ngood,rows.csv\nbad,absent.csv", "row bad"),
        ("name,data.path,data.target\ngood,rows.csv,\nbad,rows.csv,sales", "row bad"),
        ("name,data.path,data.target\ngood,rows.csv,\nbad,rows.csv,x", "metric=auc does not apply"),
        ("name,data.path,data.tagret\ngood,rows.csv,sold", "Did you mean data.target?"),
        ("name,data.path,hidden\ngood,rows.csv,4\nbad,rows.csv,0", "row bad"),
        ('name,data.path,hidden\nbad,rows.csv,"4,8"', "is a sweep"),
        ("name,data.path\na,rows.csv\na,rows.csv", "2 rows named a"),
        ("name,data.path,data.ignore\nbad,rows.csv,[x,day]", "Put quotes around a list"),
        ("name\ndigits\nminst", "Did you mean mnist?"),
        ("data.path\nrows.csv", "no column called name"),
        ("name,data.path\n", "lists no data set"),
    ],
)
def test_a_bad_row_is_refused_before_anything_trains(cli, text, said):
    file_keys("sold")
    Path("suite.csv").write_text(text)
    assert said in cli("suite=suite.csv", "algo=elm", "metric=auc", "-m").refusal()
    assert not list(cli.folder.glob("outputs/2*"))


def test_a_suite_as_a_spreadsheet_saves_it_with_named_sets(cli):
    Path("suite.csv").write_text("\ufeffOur sets;;\n\nName ;Data;hidden\ndigits;;4\n;;\nsugar;diabetes;\n")
    requested = [job.requested for job in plan_of("suite=suite.csv", "algo=elm").jobs]
    assert [(job["data"], job.get("data.name"), job["hidden"]) for job in requested] == [
        ("digits", None, 4),
        ("sugar", "diabetes", "auto"),
    ]


def test_a_trait_of_the_group_cannot_be_learnt_from_other_groups(cli):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(150), 6)
    visits = pd.DataFrame(
        rng.normal(size=(150, 4))[patient] + rng.normal(0, 0.01, (900, 4)), columns=[*"abcd"]
    )
    visits.assign(patient=patient, y=rng.normal(size=150)[patient]).to_csv("visits.csv", index=False)
    keys = ["data=file", "data.path=visits.csv", "algo=constant,random_forest", *QUICK, "-m"]
    for split, honest in (("data.ignore=patient", False), ("split.group=patient", True)):
        cli(*keys, split).ok()
        constant, forest = (result["metrics"] for result in cli.results())
        for part in ("test_error", "val_error"):
            assert (forest[part] > 0.9 * constant[part]) == honest


def test_the_test_targets_reach_neither_the_model_nor_the_search(cli):
    rows, seen = table(), []
    for _ in range(2):
        cli(*file_keys("value", rows), "algo=elm,linear", "hidden=16", "tune.trials=3", "-m").ok()
        seen.append([(result["search"]["chosen"], rows["prediction"].tolist()) for result, rows in jobs(cli)])
        tested = jobs(cli)[0][1]["row"]
        rows.loc[tested, "value"] = np.random.default_rng(1).normal(0, 1000, len(tested))
    assert seen[0] == seen[1]


def test_a_single_job_scores_one_model_and_saves_another_fitted_on_all_rows(cli):
    keys = [*file_keys("value"), "algo=elm", "hidden=32"]
    saved = {}
    for refit in ("auto", "false"):
        out = cli(*keys, f"refit={refit}").ok().out
        ((result, rows),) = jobs(cli)
        assert result["refit"] == (refit == "auto") == ("refitted on all" in out)
        answers = slfn.load(cli.latest / "model.npz").predict(pd.read_csv("rows.csv").iloc[rows["row"], :-1])
        assert np.allclose(answers, rows["prediction"]) != result["refit"]
        saved[refit] = (
            result["metrics"]["test_error"],
            result["importances"],
            np.std(answers - rows["target"]),
        )
    assert saved["auto"][:2] == saved["false"][:2]
    assert saved["auto"][2] < saved["false"][2]
    importances = saved["auto"][1]
    assert set(list(importances)[:2]) == {"x", "shop"}
    assert abs(importances["idle"]) < 0.2 * importances["shop"]

    cli(*keys, "seed=1,2", "-m").ok()
    assert [(result["refit"], result["importances"]) for result in cli.results()] == [(False, {})] * 2


def test_a_missing_value_in_one_target_costs_the_others_nothing(cli):
    rows = table()[["x", "shop", "value"]]
    rows.assign(**{"CO (ppm)": rows["x"].where(rows.index % 4 == 0)}).to_csv("rows.csv", index=False)
    cli("data=file", "data.path=rows.csv", "data.target=[value, CO (ppm)]", "algo=elm,linear", "-m").ok()
    for result, rows in jobs(cli):
        assert len(rows) == rows["target/value"].count() == 48
        for name in ("value", "CO (ppm)"):
            known = rows.dropna(subset=f"target/{name}")
            mae = reference.mean_absolute_error(known[f"target/{name}"], known[f"prediction/{name}"])
            assert result["metrics"][f"test_mae/{name}"] == pytest.approx(mae)
    assert [run.info.status for run in cli.runs()] == ["FINISHED"] * 2


def test_weights_and_thresholds_reach_networks_and_baselines_alike(cli):
    keys, said_yes = [*file_keys("sold"), "algo=elm,linear", "hidden=16", "-m"], []
    for more in ("seed=0", "class_weight={yes:20}", "threshold=0.02"):
        cli(*keys, more).ok()
        said_yes.append([(rows["prediction"] == "yes").sum() for _, rows in jobs(cli)])
    assert (np.array(said_yes[1:]) > said_yes[0]).all()


def test_a_streamed_file_gets_its_predictions_too(cli):
    keys = [*file_keys("grade", table(5000)), "algo=elm", "hidden=8"]
    cli(*keys, "data.stream=true").ok()
    ((result, rows),) = jobs(cli)
    assert rows["row"].is_unique
    assert len(rows) == result["metrics"]["test_rows"]
    assert result["metrics"]["test_auc"] == pytest.approx(worked_out(rows)["auc"])
