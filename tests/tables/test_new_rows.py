"""The default on rows that lie further out or later than its training rows, and direct links."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from slfn import SLFNClassifier, SlfnError, SLFNRegressor, SlfnWarning, load
from slfn.export import export_model

QUICK = {"members": 2, "epochs": 8}
pytestmark = pytest.mark.filterwarnings("error::slfn.SlfnWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2))


def test_a_line_goes_on_beside_a_curve_that_levels_off(rng):
    X = rng.uniform(0, 10, (2000, 2))
    y = 3 * X[:, 0] + 8 * np.tanh(X[:, 1] / 2) + rng.normal(size=2000)
    model = SLFNRegressor(**QUICK).fit(X, y)
    assert model.params_["direct"] is True
    np.testing.assert_allclose(model.predict([[15, 9], [5, 18]]), [45 + 8, 15 + 8], rtol=0.05)


def test_a_far_value_on_a_line_is_followed_with_a_warning_and_not_without_limit(rng):
    x = rng.uniform(0, 10, (1000, 1))
    model = SLFNRegressor(**QUICK).fit(x, 3 * x[:, 0] + rng.normal(size=1000))
    with pytest.warns(SlfnWarning, match="only its linear trend goes on"):
        near, absurd = model.predict([[30], [1e9]])
    assert near == pytest.approx(90, rel=0.05)
    assert absurd < 200


def test_the_small_difference_of_two_large_columns(rng):
    start, used = rng.uniform(0, 1e5, 2000), rng.uniform(0, 1, 2000)
    X = np.column_stack([start, start + used])
    model = SLFNRegressor(**QUICK).fit(X[:1500], 10 * used[:1500] + rng.normal(0, 0.3, 1500))
    assert rmse(model.predict(X[1500:]), 10 * used[1500:]) < 0.15
    assert SLFNClassifier(**QUICK).fit(X[:1500], used[:1500] > 0.5).score(X[1500:], used[1500:] > 0.5) > 0.95


def test_large_values_that_the_target_follows_are_no_outliers(rng):
    quantity = np.where(rng.random(3000) < 0.015, rng.uniform(1000, 10_000, 3000), rng.uniform(1, 100, 3000))
    model = SLFNRegressor(**QUICK).fit(quantity[:, None], 2 * quantity + rng.normal(0, 5, 3000))
    np.testing.assert_allclose(model.predict([[50], [1500], [9000]]), [100, 3000, 18_000], rtol=0.03)


@pytest.mark.parametrize(
    ("bound", "beyond", "expected"),
    [(lambda y: y + 5, -8, 0), (lambda y: y.clip(max=25), 18, 25)],
    ids=["zero", "a cap"],
)
def test_predictions_stop_at_a_real_bound(rng, bound, beyond, expected):
    x = rng.uniform(0, 10, (1000, 1))
    model = SLFNRegressor(direct=True, **QUICK).fit(x, bound(3 * x[:, 0] + rng.normal(size=1000)))
    assert model.predict([[beyond]])[0] == expected


def test_an_elm_with_direct_links_is_ridge_regression_on_its_units_and_inputs(rng):
    X = rng.normal(size=(300, 4))
    y = X @ [1, 2, 3, 4] + np.sin(3 * X[:, 0])
    model = SLFNRegressor("elm", hidden=10, direct=True, ridge=0.5, scaling="none").fit(X, y)
    features = np.hstack([model.transform(X), X])
    np.testing.assert_allclose(model.predict(X), Ridge(0.5).fit(features, y).predict(features), atol=1e-8)


@pytest.mark.parametrize(
    ("algo", "loss"),
    [*((algo, "squared") for algo in ("elm", "ei_elm", "wa_usa", "lbfgs", "adam")), ("adam", "huber")],
)
def test_every_algorithm_has_direct_links_in_its_file(rng, tmp_path, algo, loss):
    X = rng.uniform(0, 10, (600, 2))
    y = 3 * X[:, 0] - X[:, 1] + rng.normal(0, 0.1, 600)
    SLFNRegressor(algo, loss=loss, hidden=4, epochs=5, direct=True).fit(X, y).save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").predict([[16.0, 5.0]])[0] == pytest.approx(43, rel=0.05)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("name", ["model.c", "model.onnx"])
def test_exports_follow_a_trend_and_an_exposure(rng, tmp_path, name):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=900), "years": rng.uniform(0.1, 1, 900)})
    X["kind"] = rng.choice(["a", "b"], 900)
    claims = rng.poisson(X.years * np.exp(2 + np.arange(900) / 400))
    model = SLFNRegressor(exposure="years", **QUICK).fit(X[:700], claims[:700])
    assert model.params_["direct"] is True
    export = export_model(model.model_, tmp_path / name, rows=X[700:])
    assert export.difference.largest < 1e-3


def test_direct_links_cannot_be_pruned():
    with pytest.raises(SlfnError, match="cannot be pruned"):
        SLFNRegressor(hidden="smallest", direct=True).fit([[0], [1]], [0, 1])


def test_a_trend_in_a_date_goes_on_for_every_shop(rng):
    days, shops = np.divmod(np.arange(3000), 5)
    X = pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "shop": np.array(list("abcde"))[shops]})
    y = 200 * shops + 0.1 * days + rng.normal(0, 3, 3000)
    model = SLFNRegressor().fit(X[:2200], y[:2200])
    assert rmse(model.predict(X[2200:]), y[2200:]) < 6


@pytest.mark.filterwarnings("ignore:.*outside the training rows' dates")
def test_in_time_order_the_model_has_seen_the_latest_rows_and_is_calibrated_on_later_ones(rng):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=1000), "x": rng.normal(size=1000)})
    y = X.x + 10 * (X.index >= 920) + rng.normal(0, 0.1, 1000)
    tomorrow = pd.DataFrame({"day": [X.day.iloc[-1] + pd.Timedelta(days=1)], "x": [0.0]})
    widths = {}
    for time in "auto", None:
        model = SLFNRegressor(split__time=time).fit(X, y)
        assert model.predict(tomorrow)[0] == pytest.approx(10, abs=1.5)
        widths[time] = np.ptp(model.predict_interval(tomorrow))
    assert widths["auto"] > 3 * widths[None]
