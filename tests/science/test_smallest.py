"""hidden=smallest: what it finds, and that its model is a whole one."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import slfn
from slfn import SLFNClassifier, SLFNRegressor
from slfn.core.rows.blocks import chunks_of
from slfn.errors import SlfnError
from slfn.export import export_model, exported_bytes
from slfn.fit import fitting
from slfn.selection.smallest.pruning import InputPruner, with_units
from slfn.settings.settings import Settings
from slfn.training.data import TrainingData
from slfn.training.preparation import prepare
from slfn.training.problem import make_problem

QUICK = {"hidden": "smallest", "epochs": 12, "threads": 1}


def teacher(activation, seed, rows):
    """Four units on the first five of 15 inputs, and the noise."""
    rng = np.random.default_rng(seed)
    X, W = rng.standard_normal((rows, 15)), rng.standard_normal((5, 4)) * 0.7
    signal = activation(X[:, :5] @ W + 0.5 * rng.standard_normal(4)) @ rng.choice([-1.0, 1.0], 4)
    noise = 0.15 * signal.std() * rng.standard_normal(rows)
    return X, signal + noise, noise


def table(rows=1200, seed=0):
    """Only `size` and `kind` matter."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "junk": np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows)),
            "size": rng.standard_normal(rows),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "kind": rng.choice(["a", "b"], rows),
        }
    )
    return X, (np.tanh(2 * X["size"]) + (X["kind"] == "a") + 0.3 * rng.standard_normal(rows)).to_numpy()


def narrowest_within(widths, within, higher_is_better=False):
    costs = {
        trial["hidden"]: -trial["val_score"] if higher_is_better else trial["val_score"] for trial in widths
    }
    best = min(costs.values())
    return min(hidden for hidden, cost in costs.items() if cost <= best + within * abs(best))


@pytest.mark.parametrize(("activation", "seed"), [(np.tanh, 0), (np.tanh, 1), ("relu", 2), ("relu", 3)])
def test_it_recovers_a_network_of_four_units_among_useless_inputs(activation, seed):
    X, y, noise = teacher((lambda Z: np.maximum(Z, 0)) if activation == "relu" else activation, seed, 8000)
    model = SLFNRegressor(hidden="smallest", threads=1).fit(X[:4000], y[:4000])
    X, y, noise = X[4000:], y[4000:], noise[4000:]
    assert model.params_["hidden"] == narrowest_within(model.widths_, 0.02) <= 8
    assert np.sqrt(np.mean((model.predict(X) - y) ** 2)) < 1.05 * noise.std()
    ignored = ~model.coefs_[0].any(axis=1)
    assert ignored[5:].sum() >= 9
    lower, upper = model.predict_interval(X)
    assert 0.85 < np.mean((lower <= y) & (y <= upper)) < 0.95
    np.testing.assert_allclose(model.predict_interval(np.where(ignored, 1e6, X)), (lower, upper), atol=1e-5)


@dataclass
class Descent:
    """A plugin that knows nothing of pruning."""

    def steps(self, problem, rng):
        point = problem.at(problem.sample(rng))
        while True:
            yield point
            point = problem.at(point.W - 0.1 * problem.gradient(point) / problem.rows)


@pytest.mark.parametrize(
    "overrides",
    [
        {"algo": "elm"},
        {"algo": "ei_elm"},
        {"algo": Descent()},
        {"algo": "wa_usa", "dtype": "float32"},
        {"algo": "lbfgs", "activation": "gaussian"},
        {"algo": "lbfgs", "encoding": "piecewise", "ridge": 3.0},
        {"algo": "adam", "encoding": "piecewise"},
        {"algo": "adam", "loss": "huber", "metric": "r2"},
    ],
    ids=str,
)
def test_a_dropped_column_is_needed_by_neither_the_saved_model_nor_its_export(overrides, tmp_path):
    (X, y), (new, truth) = table(), table(seed=1)
    model = SLFNRegressor(**QUICK, **overrides, within=0.05).fit(X, y)
    hidden = model.params_["hidden"]
    assert hidden == narrowest_within(model.widths_, 0.05, "metric" in overrides) <= 32
    assert {trial["hidden"]: trial["bytes"] for trial in model.widths_}[hidden] == exported_bytes(
        model.model_
    )
    model.save(tmp_path / "model.npz")
    is_radial = "activation" in overrides  # such units settle by colour, and then cannot do without it
    needed = new[["kind", "size", "colour"] if is_radial else ["kind", "size"]]
    predicted = slfn.load(tmp_path / "model.npz").predict(needed)
    np.testing.assert_allclose(predicted, model.predict(new), atol=1e-5)
    assert np.sqrt(np.mean((predicted - truth) ** 2)) < 0.39
    export_model(model.model_, tmp_path / "model.onnx", rows=needed, interval=0.9)


def test_a_classifier_follows_its_metric_tunes_its_threshold_and_tells_its_progress(capsys):
    X, y = table()
    model = SLFNClassifier(**QUICK, metric="f1", verbose=2).fit(X, y > 1.3)
    assert model.params_["hidden"] == narrowest_within(model.widths_, 0.02, higher_is_better=True)
    assert 0 < model.params_["threshold"] < 1
    assert model.score(X, y > 1.3) > 0.85
    said = capsys.readouterr().out
    assert all(f"with hidden={trial['hidden']}\n" in said for trial in model.widths_)
    assert [epoch["epoch"] for epoch in model.history_] == list(range(len(model.history_)))


def test_it_widens_a_start_that_is_too_narrow():
    X = np.random.default_rng(0).uniform(-1, 1, (1250, 4))
    model = SLFNRegressor("elm", hidden="smallest", threads=1).fit(X, np.sin(2 * X.sum(axis=1)))
    assert model.params_["hidden"] > 256


def test_a_refit_goes_on_from_the_pruned_network_and_learns_from_the_other_rows():
    (X, y), (more, later) = table(), table(6000, seed=1)
    done = fitting.fit(Settings(algo="lbfgs", **QUICK), TrainingData(chunks_of(X, y), None, "regression"))
    again = fitting.refit(done, TrainingData(chunks_of(more, later + 1), None, "regression"))
    assert again.params == done.params
    needed = X[["size", "kind"]]
    assert np.mean(again.model.predict(needed) - done.model.predict(needed)) == pytest.approx(1, abs=0.1)


def test_an_interrupted_search_leaves_its_choice_so_far():
    def interrupt(trial, number, total):
        if trial.settings == {"hidden": 32}:
            raise KeyboardInterrupt

    data = TrainingData(chunks_of(*table()), None, "regression")
    with pytest.raises(fitting.Interrupted) as caught:
        fitting.fit(Settings(algo="elm", hidden="smallest"), data, on_trial=interrupt)
    done = caught.value.fit
    assert done.params["hidden"] == narrowest_within([trial._asdict() for trial in done.widths], 0.02)
    assert done.val_error == done.val_score


def problem_on(X):
    settings = fitting.check(Settings(algo="elm", activation="tanh", hidden=6, ridge=0.0, dtype="float64"))
    prepared = prepare(settings, TrainingData(chunks_of(X, np.sin(X).sum(axis=1)), None, "regression"))
    return make_problem(prepared.settings, prepared.rows)


@pytest.mark.parametrize("seed", range(5))
def test_each_unit_that_goes_is_the_one_that_trying_them_all_would_drop(seed):
    rng = np.random.default_rng(seed)
    problem = problem_on(rng.standard_normal((300, 4)))
    point = problem.at(problem.sample(rng))
    best = point
    for units in (5, 4, 3):
        fewer = (problem.at(best.W[:, kept]) for kept in combinations(range(units + 1), units))
        best = min(fewer, key=lambda point: point.loss)
    pruned = with_units(problem, point, 3)
    assert problem.at(pruned.W, pruned.U).loss == pytest.approx(best.loss, rel=1e-4)


def test_a_copy_stands_in_for_a_dropped_column():
    rng = np.random.default_rng(0)
    problem = problem_on(rng.standard_normal((300, 3))[:, [0, 1, 2, 1]])
    point, X = problem.at(problem.sample(rng)), problem.examples.X
    fewer = InputPruner(problem, point, np.arange(4)).without([3])
    expected = problem.hidden_outputs(X, point.W)
    np.testing.assert_allclose(problem.hidden_outputs(X[:, :3], fewer.W), expected, atol=0.01)


@dataclass
class Stubborn:
    def steps(self, problem, rng):
        yield problem.at(problem.sample(rng, 5))


@pytest.mark.parametrize(
    ("overrides", "rows", "message"),
    [
        ({"members": 4}, 200, "hidden=smallest.*members=4"),
        ({"algo": "elm", "half_life": 10}, 200, "half_life.*hidden=smallest"),
        ({"algo": Stubborn()}, 200, "Stubborn.*hidden=smallest"),
        ({"within": 2}, 200, "within=2"),
        ({}, 20, "hidden=smallest needs validation rows"),
    ],
)
def test_what_cannot_work_is_refused(overrides, rows, message):
    with pytest.raises(SlfnError, match=message):
        SLFNRegressor(hidden="smallest", **overrides).fit(*table(rows))


def test_partial_fit_is_refused():
    with pytest.raises(SlfnError, match=r"hidden=smallest.*partial_fit"):
        SLFNRegressor("elm", hidden="smallest").partial_fit(*table(200))


def test_a_job_records_the_curve_and_its_refitted_model_predicts_without_the_dropped_columns(cli):
    X, y = table()
    X.assign(y=y).to_csv("rows.csv", index=False)
    X[["size", "kind"]].to_csv("new.csv", index=False)
    cli(
        "data=file",
        "data.path=rows.csv",
        "data.target=y",
        "algo=lbfgs",
        "epochs=12",
        "hidden=smallest",
        "within=0.1",
    ).ok()
    (result,), (run,) = cli.results(), cli.runs()
    widths = result["widths"]
    assert result["refit"]
    assert (result["params"]["hidden"], result["params"]["within"]) == (narrowest_within(widths, 0.1), 0.1)
    logged = cli.client().get_metric_history(run.info.run_id, "width/bytes")
    assert sorted((metric.step, metric.value) for metric in logged) == [
        (trial["hidden"], trial["bytes"]) for trial in widths
    ]
    cli("predict", next(cli.latest.rglob("model.npz")), "new.csv", "-o", "out.csv").ok()
    assert np.sqrt(np.mean((pd.read_csv("out.csv").iloc[:, -1] - y) ** 2)) < 0.35
