"""One outlier must not spoil the other values, in training or in prediction."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from slfn import SLFNClassifier, SlfnError, SLFNRegressor, SlfnWarning, load
from slfn.preprocessing.clipping import Clipping

pytestmark = pytest.mark.filterwarnings("error::slfn.SlfnWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def elm(**keys):
    return SLFNRegressor("elm", hidden=32, **keys)


def rmse(a, b):
    return np.sqrt(np.mean((np.ravel(a) - np.ravel(b)) ** 2))


@pytest.mark.parametrize(
    ("rows", "cells"),
    [
        (1000, [9_999_999]),
        (1000, [500]),
        (1000, [-1e9, 1e5, 1e12]),
        (1000, [-9999] * 150),
        (60, [1e6]),
        (20_000, [1e8]),
    ],
)
def test_outliers_spoil_neither_their_column_nor_the_other_rows(rng, rows, cells):
    table = pd.DataFrame({"income": rng.normal(50, 10, rows), "b": rng.normal(size=rows)})
    y, count = table.income + table.b + rng.normal(size=rows), len(cells)
    table.loc[: count - 1, "income"] = cells
    with pytest.warns(SlfnWarning, match="'income' lie far from all the others"):
        model = elm().fit(table, y)
    assert rmse(model.predict(table[count:]), y[count:]) < (1.5 if count < 10 else 3)


def test_an_outlying_pixel_or_flag_is_found_too(rng):
    X, y = load_digits(return_X_y=True)
    X = np.c_[X, rng.random(len(X)) < 0.8]
    X[0, [20, 64]] = 1e7
    with pytest.warns(SlfnWarning, match="'column 20', 'column 64'"):
        clipping = SLFNClassifier("elm", hidden=8).fit(X, y).model_.pipeline.find(Clipping)
    assert clipping.high[[20, 64]].tolist() == [32, 2]


CLEAN = {
    "pixels": lambda rng: load_digits().data,
    "rare flags": lambda rng: rng.random((500, 6)) < 0.004,
    "sparse counts": lambda rng: rng.poisson(0.02, (2000, 30)) * rng.geometric(0.3, (2000, 30)),
    "skewed": lambda rng: rng.lognormal(size=(6000, 5)),
    "doses": lambda rng: rng.choice([1, 2, 3, 100, 1000], (500, 3)),
    "zero or a price": lambda rng: (rng.random((500, 3)) < 0.7) * rng.normal(1000, 50, (500, 3)),
}


@pytest.mark.parametrize("name", CLEAN)
def test_clean_rows_are_taken_as_they_are(rng, name):
    X = CLEAN[name](rng).astype(np.float32)
    model = elm().fit(X, X.sum(axis=1)).model_
    assert model.pipeline.unscaled(X) is X
    np.testing.assert_allclose(model.pipeline.scaling.center, X.mean(axis=0, dtype=np.float64), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_new_rows_are_clipped_and_their_column_is_named(rng, tmp_path, dtype):
    table = pd.DataFrame({"a": rng.random(600), "miles": np.linspace(1, 9, 600)}).astype(dtype)
    elm(dtype=dtype, ridge=1).fit(table, table.miles).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    with pytest.warns(SlfnWarning, match="In 600 of 600 rows, 'miles' lies far outside.* -7 to 17"):
        held = model.predict(table.assign(miles=table.miles * 1609))
    np.testing.assert_array_equal(held, model.predict(table.assign(miles=17.0)))


def test_each_way_of_being_unlike_the_training_rows_gets_one_warning(rng):
    hours = pd.date_range("2024", periods=300, freq="h", tz="Asia/Tokyo")
    table = pd.DataFrame({"miles": rng.uniform(1, 9, 300), "t": hours})
    model = elm().fit(table, table.miles + hours.hour)
    for name, values in ("miles", table.miles * 1609), ("miles", np.nan), ("t", hours.tz_localize(None)):
        with pytest.warns(SlfnWarning, match=repr(name)) as caught:
            model.predict(table.assign(**{name: values}))
        assert len(caught) == 1


def test_clipping_does_not_hide_an_infinity(rng):
    X = rng.normal(size=(50, 2))
    with pytest.raises(SlfnError, match="infinity in row 0, column 1"):
        elm().fit(X, X[:, 0]).predict(np.array([[1e9, np.inf]]))


def test_next_year_is_no_worse_than_the_mean(rng):
    day, price = pd.date_range("2021", periods=730), rng.normal(size=730)
    table = pd.DataFrame({"day": day, "price": price})
    y = 10 * np.sin(np.arange(730) / 365.25 * 2 * np.pi) + 5 * (day.day_of_week > 4) + 3 * price
    model = SLFNRegressor("lbfgs", hidden=16).fit(table[:365], y[:365])
    with pytest.warns(SlfnWarning, match="'day' lies outside the training rows' dates"):
        assert rmse(model.predict(table[365:]), y[365:]) < y.std()


@pytest.mark.parametrize("scaling", ["standard", "none"])
def test_the_papers_scalings_do_not_clip(rng, scaling):
    X = np.r_[rng.normal(size=(99, 2)), [[1e4, 0]]]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        model = elm(scaling=scaling).fit(X, X[:, 1]).model_
    assert model.pipeline.find(Clipping) is None
    np.testing.assert_allclose(model.pipeline.scaling.scale, X.std(axis=0) if scaling == "standard" else 1)


@pytest.mark.parametrize("share", [0.02, 0.05])
def test_typing_errors_spoil_neither_a_fit_nor_a_stream(share):
    rng = np.random.default_rng(1)
    clean = rng.normal(size=(3000, 3))
    y, typed = 2 * clean[:, 0] + np.sin(clean[:, 1]), clean.copy()
    typed[rng.random(3000) < share, 0] *= 100
    whole, online = SLFNRegressor("elm", hidden=48), SLFNRegressor("elm", hidden=48)
    with pytest.warns(SlfnWarning, match="'column 0'"):
        whole.fit(typed, y)
    with warnings.catch_warnings(action="ignore", category=SlfnWarning):
        for start in range(0, 3000, 100):
            online.partial_fit(typed[start : start + 100], y[start : start + 100])
    for model in whole, online:
        assert np.std(model.predict(clean) - y) < 0.3


@pytest.mark.filterwarnings("error::slfn.SlfnWarning")
@pytest.mark.parametrize("zeros", [0, 0.9])
def test_a_long_smooth_tail_holds_no_outliers(zeros):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(0, 1.5, (3000, 4)) * (rng.random((3000, 4)) >= zeros)
    model = SLFNRegressor("elm", hidden=8).fit(amounts, amounts[:, 0])
    assert (model.model_.pipeline.find(Clipping).high > amounts.max(axis=0)).all()
