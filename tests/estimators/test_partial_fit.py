from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from slfn import SLFNClassifier, SlfnError, SLFNRegressor, load

X, Y = load_digits(return_X_y=True)
X = X / 16
# A hidden layer and a scaling that do not depend on the rows.
FIXED = {"algo": "elm", "init": "uniform", "scaling": "none", "subspace": None, "hidden": 40}


def feed(model, X, y, size=1, **params):
    for at in range(0, len(y), size):
        model.partial_fit(X[at : at + size], y[at : at + size], **params)
    return model


def forecasts(model, X, y):
    """Predict each row before learning it, from the 500th on."""
    model.partial_fit(X[:500], y[:500])
    predictions = []
    for i in range(500, len(y)):
        predictions.append(model.predict(X[i : i + 1])[0])
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    return np.array(predictions)


def smooth(rows, seed=0):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(rows, 3))
    return inputs, inputs[:, 0] - np.sin(inputs[:, 1]) + rng.normal(0, 0.1, rows)


def direct(model, inputs, y, weights):
    return Ridge(model.params_["ridge"]).fit(model.transform(inputs), y, weights)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.integers(0, 100), st.integers(2, 6), st.sampled_from(["auto", 0.1]))
def test_batches_in_any_order_equal_one_fit(seed, batches, ridge):
    rng = np.random.default_rng(seed)
    weights, model = rng.uniform(0.5, 2, len(X)), SLFNRegressor(ridge=ridge, **FIXED)
    cuts = np.sort(rng.choice(np.arange(1, len(X)), batches, replace=False))
    for rows in np.split(rng.permutation(len(X)), cuts):
        model.partial_fit(X[rows], Y[rows], sample_weight=weights[rows])
    expected = SLFNRegressor(ridge=ridge, **FIXED).fit(X, Y, weights).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore:.*linearly dependent")
@pytest.mark.parametrize("ridge", ["auto", 0.1, 0])
def test_single_rows_equal_one_fit(ridge):
    model, whole = (SLFNRegressor(ridge=ridge, **FIXED) for _ in range(2))
    feed(model, X[:800], Y[:800])
    np.testing.assert_allclose(model.predict(X), whole.fit(X[:800], Y[:800]).predict(X), atol=1e-7)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.sampled_from([3, 40, 2000]), st.sampled_from([1, 7, 100, 5000]), st.sampled_from(["auto", 0.01]))
def test_a_half_life_gives_the_weighted_solve(half_life, size, ridge):
    inputs, y = smooth(5000 if size > 7 else 900)
    model = feed(SLFNRegressor("elm", hidden=24, half_life=half_life, ridge=ridge), inputs, y, size)
    expected = direct(model, inputs, y, 0.5 ** (np.arange(len(y))[::-1] / half_life))
    np.testing.assert_allclose(model.predict(inputs), expected.predict(model.transform(inputs)), atol=1e-4)


def test_inputs_that_stand_still_do_no_harm():
    inputs, y = smooth(21_010)
    inputs[1000:-10], y[1000:-10] = inputs[0], y[0]
    model = feed(SLFNRegressor("elm", hidden=24, half_life=50, ridge=0.01), inputs, y, 10)
    expected = direct(model, inputs[-3000:], y[-3000:], 0.5 ** (np.arange(3000)[::-1] / 50))
    probes = inputs[:100]
    np.testing.assert_allclose(model.predict(probes), expected.predict(model.transform(probes)), atol=1e-4)


def test_auto_forgets_only_where_that_helps():
    inputs, steady = smooth(3000)
    errors = {}
    for name, y in {"steady": steady, "turned": steady * np.repeat([1, -1], 1500)}.items():
        for half_life in (None, "auto"):
            model = SLFNRegressor("elm", hidden=32, half_life=half_life)
            errors[name, half_life] = np.std(forecasts(model, inputs, y) - y[500:])
        assert (model.params_["half_life"] is None) == (name == "steady")
    assert errors["steady", "auto"] < 1.01 * errors["steady", None]
    assert errors["turned", "auto"] < 0.5 * errors["turned", None]


@pytest.mark.parametrize("as_table", [False, True])
def test_a_start_from_one_row_answers_at_once_and_learns(as_table):
    inputs, y = smooth(150)
    inputs = pd.DataFrame(1000 * inputs) if as_table else 1000 * inputs
    model = SLFNRegressor("elm", hidden=32).partial_fit(inputs[:1], y[:1])
    np.testing.assert_allclose(model.predict(inputs), y[0])
    assert feed(model, inputs[1:100], y[1:100]).score(inputs[100:], y[100:]) > 0.9


@pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
def test_a_start_from_one_row_of_words():
    table = pd.DataFrame({"town": ["Oslo", "Lima"] * 10})
    model = feed(SLFNClassifier("elm", hidden=8), table, np.array(["cold", "warm"] * 10))
    assert model.predict(table[:2]).tolist() == ["cold", "warm"]


@pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
@pytest.mark.parametrize("at_first", ["empty", "absent", "constant", "other categories", "no missing values"])
def test_what_first_appears_late_is_learned(at_first, tmp_path):
    rng = np.random.default_rng(0)
    a, late = rng.normal(size=(2, 3000))
    early, table = np.arange(3000) < 600, pd.DataFrame({"a": a, "late": 50 + 10 * late})
    if at_first == "other categories":
        level = rng.integers(np.where(early, 2, 4))
        table["late"], late = np.array(["north", "south", "east", "west"])[level], level**2 / 3
    elif at_first == "no missing values":
        late = 3 * (~early & (late > 0))
        table["late"] = np.where(late, np.nan, rng.normal(size=3000))
    else:
        table.loc[early, "late"], late[early] = 50 if at_first == "constant" else np.nan, 0
    y = a + 2 * late
    first = table[:600].drop(columns=["late"] * (at_first == "absent"))
    model = feed(
        SLFNRegressor("elm", hidden=64).partial_fit(first, y[:600]), table[600:2500], y[600:2500], 100
    )
    model.save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").score(table[2500:], y[2500:]) > 0.99


def test_an_input_that_leaves_its_range_is_followed_and_the_past_is_kept():
    inputs, y = smooth(4000)
    inputs[:, 0] = np.linspace(0, 60, 4000)
    y = inputs[:, 0] / 10 + inputs[:, 1]
    model = feed(SLFNRegressor("elm", hidden=64), inputs, y, 10)
    assert np.abs(model.predict(inputs) - y).reshape(4, -1).mean(axis=1).max() < 0.05


@pytest.mark.filterwarnings("ignore:A few values")
def test_one_outlier_among_the_first_rows_does_not_set_the_scale():
    inputs, y = smooth(1000)
    inputs[3, 0] = 1e9
    assert (
        feed(SLFNRegressor("elm", hidden=32), inputs[:800], y[:800], 50).score(inputs[800:], y[800:]) > 0.95
    )


def test_classes_may_come_late_after_fit_and_after_loading(tmp_path):
    labels, first = np.array(list("qwertyuiop"))[Y], np.isin(Y, [3, 4])
    SLFNClassifier(**FIXED).fit(X[first], labels[first]).save(tmp_path / "model.npz", sums=True)
    model = load(tmp_path / "model.npz")
    for digit in [9, 0, 1, 2, 5, 6, 7, 8]:
        model.partial_fit(X[digit == Y], labels[digit == Y])
    whole = SLFNClassifier(**FIXED).fit(X, labels)
    np.testing.assert_array_equal(model.classes_, whole.classes_)
    np.testing.assert_allclose(model.model_.outputs(X), whole.model_.outputs(X), atol=1e-8)


@pytest.mark.parametrize(("size", "ridge"), [(4, 0.1), (100, "auto")])
def test_probabilities_stay_calibrated(size, ridge):
    order = np.random.default_rng(0).permutation(len(X))
    train, test = order[:1400], order[1400:]
    model = feed(
        SLFNClassifier("elm", hidden=256, ridge=ridge), X[train], Y[train], size, classes=np.arange(10)
    )
    assert log_loss(Y[test], model.predict_proba(X[test])) < 0.2


@pytest.mark.parametrize("rows", [100, 600])
def test_a_first_batch_of_one_class_does_not_fix_the_calibration(rows):
    labels = np.repeat([0, 1, 2], rows)
    inputs = 8 * np.eye(3)[labels] + np.random.default_rng(0).normal(size=(3 * rows, 3))
    model = feed(SLFNClassifier("elm", hidden=32), inputs, labels, rows)
    assert model.score(inputs, labels) > 0.99
    assert model.predict_proba(inputs).max(axis=1).mean() > 0.95


@pytest.mark.parametrize(("rows", "sums"), [(10, True), (700, None)])
@pytest.mark.parametrize("kind", [SLFNRegressor, SLFNClassifier])
def test_a_saved_model_goes_on_where_it_stopped(kind, rows, sums, tmp_path):
    inputs, y = smooth(900)
    y = y if kind is SLFNRegressor else np.where(y > 0, "up", "down")
    model = feed(kind("elm", hidden=16, half_life="auto"), inputs[:rows], y[:rows])
    model.save(tmp_path / "model.npz", sums=sums)
    loaded = load(tmp_path / "model.npz")
    assert loaded.half_life == "auto"
    answers = [feed(learner, inputs[rows:], y[rows:]).model_.outputs(inputs) for learner in (model, loaded)]
    np.testing.assert_allclose(*answers, atol=1e-9)


def test_held_rows_stay_out_of_the_file_unless_asked_for(tmp_path):
    inputs, y = smooth(100)
    SLFNRegressor("elm").partial_fit(inputs, y).save(tmp_path / "model.npz")
    assert inputs[5].tobytes() not in (tmp_path / "model.npz").read_bytes()
    assert load(tmp_path / "model.npz").partial_fit(inputs, y).score(inputs, y) > 0.9


@pytest.mark.parametrize("rows", [100, 600])
def test_a_refused_batch_loses_nothing(rows):
    model = SLFNClassifier("elm", hidden=16).partial_fit(X[:rows], Y[:rows])
    before = model.predict_proba(X)
    for count in (1, 50):
        for inputs, y in (X[:count] + np.inf, Y[:count]), (X[:count], Y[:count].astype(str)):
            with pytest.raises(SlfnError, match=r"infinity in row 0|not of the kind"):
                model.partial_fit(inputs, y)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_what_partial_fit_cannot_do_is_said(tmp_path):
    assert not hasattr(SLFNClassifier("adam"), "partial_fit")
    SLFNClassifier("elm").fit(X, Y).save(tmp_path / "model.npz")
    with pytest.raises(SlfnError, match="sums=True"):
        load(tmp_path / "model.npz").partial_fit(X, Y)
    with pytest.raises(SlfnError, match=r"half_life.*algo=adam"):
        SLFNClassifier("adam", half_life=100).fit(X, Y)


def test_the_command_line_forgets_in_the_files_order(cli):
    inputs, y = smooth(2000)
    table = pd.DataFrame(inputs).add_prefix("x").assign(y=y * np.repeat([-1, 1], 1000))
    table.to_csv("rows.csv", index=False)
    cli("data=file", "data.path=rows.csv", "algo=elm", "hidden=32", "half_life=100").ok()
    model = load(cli.latest / "model.npz")
    assert model.partial_fit(table[-1:].drop(columns="y"), y[-1:]).score(table, y) > 0.95


def test_the_manuals_forecast_beats_persistence(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/streams.md").read_text("utf-8")
    exec(page.split("```python\n")[1].partition("```")[0], session := {})
    assert session["ours"] < 0.25 * session["persistence"]


@pytest.mark.parametrize("first_date_is_missing", [False, True])
def test_a_stream_gains_its_daily_cycle(first_date_is_missing):
    table = pd.DataFrame({"when": pd.date_range("2024", periods=5000, freq="150s")})
    y = 3 * np.sin(2 * np.pi * np.arange(5000) / 576)
    if first_date_is_missing:
        table.loc[0, "when"] = pd.NaT
    model = SLFNRegressor("elm", hidden=48).partial_fit(table[:500], y[:500])
    for start in range(500, 4500, 200):
        model.partial_fit(table[start : start + 200], y[start : start + 200])
    assert np.std(model.predict(table[4500:]) - y[4500:]) < 0.4
