"""Target encoding of high-cardinality columns, and targets that are learned as logarithms."""

import numpy as np
import pandas as pd
import pytest

from slfn import SLFNClassifier, SLFNRegressor, load
from slfn.errors import SlfnError


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def shops(rows, count):
    rng = np.random.default_rng(0)
    shop, x = rng.integers(count, size=rows), rng.normal(size=rows)
    y = rng.normal(0, 10, count)[shop] + 10 * x + rng.normal(size=rows)
    return pd.DataFrame({"shop": [f"S{i}" for i in shop], "x": x}), y


@pytest.mark.parametrize(
    "settings", [{"algo": "elm"}, {"algo": "elm", "encoding": "piecewise"}, {"encoding": "piecewise"}]
)
def test_a_thousand_shops_count_and_add_few_inputs(settings, tmp_path):
    table, y = shops(12_000, 1000)
    SLFNRegressor(**settings).fit(table[:10_000], y[:10_000]).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert rmse(model, table[10_000:], y[10_000:]) < 1.6  # the noise is 1, and the shops' effects 10
    assert len(model.model_.network.W) < 100
    with pytest.warns(UserWarning, match="shop"):
        assert abs(model.predict(pd.DataFrame({"shop": ["new"], "x": [0.0]}))[0]) < 2


def test_a_row_does_not_see_its_own_target_in_its_target_encoding():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"shop": [f"S{i}" for i in rng.integers(700, size=3000)], "x": rng.normal(size=3000)}
    )
    y = table.x + rng.normal(size=3000) > 0
    with_shops, without = (
        SLFNClassifier("elm", hidden=16).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
        for X in (table, table[["x"]])
    )
    assert with_shops > without - 0.015


def prices(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, np.exp(X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=rows))


def test_the_default_learns_prices_as_logarithms_where_that_helps(tmp_path):
    X, y = prices(4000)
    chosen, linear = (
        SLFNRegressor(metric="mae", target_scale=scale).fit(X[:2500], y[:2500])
        for scale in ("auto", "linear")
    )
    assert chosen.params_["target_scale"] == chosen.search_["chosen"]["target_scale"] == "log"
    chosen.save(tmp_path / "model.npz")
    errors = [
        np.abs(model.predict(X[2500:]) - y[2500:]).mean() for model in (load(tmp_path / "model.npz"), linear)
    ]
    assert errors[0] < errors[1]
    assert linear.predict(3 * X).min() >= 0  # zero is a price's only real bound


def test_a_skewed_target_is_never_predicted_below_zero_by_the_small_default():
    X, y = prices(80)
    assert SLFNRegressor(target_scale="linear").fit(X, y).predict(2 * X).min() >= 0


@pytest.mark.parametrize(("metric", "wanted"), [("rmse", np.exp(0.5)), ("mae", 1)])
def test_logarithms_give_the_mean_or_the_median_as_the_metric_asks(metric, wanted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1))
    model = SLFNRegressor("elm", hidden=4, target_scale="log", metric=metric)
    model.fit(X, np.exp(X[:, 0] / 4 + rng.normal(size=4000)))
    assert model.predict([[0.0]])[0] == pytest.approx(wanted, rel=0.1)


def test_logarithms_are_refused_where_there_are_none():
    X, y = prices(50)
    with pytest.raises(SlfnError, match="goes down to '-1"):
        SLFNRegressor(target_scale="log").fit(X, np.r_[-1, y[1:]])
    with pytest.raises(SlfnError, match="loss=poisson"):
        SLFNRegressor(target_scale="log", loss="poisson").fit(X, y)
    with pytest.raises(SlfnError, match="holds classes"):
        SLFNClassifier(target_scale="log").fit(X, y > 1)


def test_a_category_that_differs_only_by_its_groups_does_not_add_to_the_error():
    rng = np.random.default_rng(0)

    def table(count):
        groups, x = np.arange(count).repeat(10), rng.normal(size=10 * count)
        shops = rng.integers(400, size=count)[groups].astype(str)
        X = pd.DataFrame({"x": x, "shop": np.char.add("s", shops)})
        return X, x + rng.normal(0, 2, count)[groups], groups

    (X, y, groups), (new_X, new_y, _) = table(400), table(2000)
    errors = SLFNRegressor().fit(X, y, groups=groups).predict(new_X) - new_y
    assert errors.std() < 1.03 * (new_y - new_X.x).std()
