"""Prediction intervals must hold on new rows, and say so where a row is unlike the training rows."""

import pickle

import numpy as np
import pandas as pd
import pytest

from slfn import SlfnError, SLFNRegressor, load
from slfn.calibration import conformal
from slfn.calibration.conformal import conformal_intervals

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")


def covered(bounds, truth):
    lower, upper = bounds
    return np.mean((lower <= truth) & (truth <= upper))


def widths(model, X):
    lower, upper = model.predict_interval(X)
    return upper - lower


def uneven_noise(rows, seed):
    """The noise follows a column that the mean does not depend on."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 4))
    return X, 3 * X[:, 0] + rng.normal(size=rows) * (0.2 + np.abs(X[:, 1]))


@pytest.mark.parametrize("algo", ["auto", "elm", "ei_elm", "wa_usa", "lbfgs"])
def test_intervals_cover_and_widen_with_the_noise(tmp_path, algo):
    (X, y), (new, truth) = uneven_noise(2500, 0), uneven_noise(4000, 1)
    SLFNRegressor(algo, hidden="auto" if algo == "auto" else 12).fit(X, y).save(tmp_path / "model.npz")
    lower, upper = load(tmp_path / "model.npz").predict_interval(new, coverage=0.9)
    assert 0.86 < ((lower <= truth) & (truth <= upper)).mean() < 0.94
    noisy, quiet = np.abs(new[:, 1]) > 0.7, np.abs(new[:, 1]) < 0.3
    assert (upper - lower)[noisy].mean() > 1.6 * (upper - lower)[quiet].mean()


def test_intervals_wait_until_needed_and_outlast_the_rows(monkeypatch):
    (X, y), (new, _) = uneven_noise(500, 0), uneven_noise(20, 1)
    expected = SLFNRegressor("elm", hidden=12).fit(X, y).predict_interval(new)
    with monkeypatch.context() as patch:
        patch.delattr(conformal, "conformal_intervals")
        model = SLFNRegressor("elm", hidden=12).fit(X, y)
        model.predict(new)
    X[:], y[:] = 0, 0
    np.testing.assert_array_equal(model.predict_interval(new), expected)


def test_a_pickle_has_the_intervals_and_none_of_the_rows():
    X, y = uneven_noise(500, 0)
    model = SLFNRegressor("elm", hidden=12).fit(X, y)
    pickled = pickle.dumps(model)
    assert sum(value.tobytes() in pickled for value in X.ravel()) < 30  # a few are knots
    np.testing.assert_array_equal(pickle.loads(pickled).predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_coverage_is_right_on_average_with_few_held_out_rows(coverage):
    new, truth = uneven_noise(2000, 0)
    shares = []
    for seed in range(1, 151):
        X, y = uneven_noise(59, seed)
        intervals = conformal_intervals(X, y - 3 * X[:, 0], np.ones(59))
        shares.append(covered(intervals.bounds(new, 3 * new[:, 0], coverage), truth))
    assert np.mean(shares) == pytest.approx(coverage, abs=0.015)


def test_intervals_that_cannot_be_promised_are_refused():
    X, y = uneven_noise(60, 0)
    model = SLFNRegressor("elm", hidden=4).fit(X, np.c_[y, -y])
    assert [bound.shape for bound in model.predict_interval(X)] == [(60, 2)] * 2
    with pytest.raises(SlfnError, match=r"Ask for at most 0\.9836"):
        model.predict_interval(X, 0.99)
    with pytest.raises(SlfnError, match="coverage=90 is not valid"):
        model.predict_interval(X, 90)
    with pytest.raises(SlfnError, match="no intervals"):
        SLFNRegressor("wa_usa", hidden=4, epochs=2, patience=None).fit(X, y).predict_interval(X)


def test_a_spread_that_was_chosen_by_chance_does_not_narrow_the_intervals(monkeypatch):
    monkeypatch.setattr(conformal, "_forward_selection", lambda bases, *_: list(range(3)))
    rng, shares = np.random.default_rng(0), []
    for _ in range(100):
        X, y = rng.normal(size=(1099, 40)), rng.normal(size=1099)
        intervals = conformal_intervals(X[:99], y[:99], np.ones(99))
        shares.append(covered(intervals.bounds(X[99:], np.zeros(1000), 0.9), y[99:]))
    assert 0.893 < np.mean(shares) < 0.93


@pytest.mark.parametrize("algo", ["auto", "elm"])
def test_intervals_widen_beyond_the_range_of_a_column_that_matters(algo):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (1000, 2))
    model = SLFNRegressor(algo).fit(X, 5 * np.sin(X[:, 0]) + rng.normal(0, 0.3, 1000))
    inside, above, below, idle = widths(model, [[5, 5], [13, 5], [-3, 5], [5, 13]])
    assert min(above, below) > 5 * inside
    if algo == "auto":  # an ELM's predictions run off along the idle column too
        assert idle < 2 * inside
    for new in rng.uniform([10, 0], [15, 10], (500, 2)), rng.uniform([0, 12], [10, 14], (2000, 2)):
        truth = rng.normal(5 * np.sin(new[:, 0]), 0.3)
        assert covered(model.predict_interval(new), truth) > 0.85


def test_an_outlier_in_training_does_not_stretch_the_range():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 1000)
    y = 5 * np.sin(x) + rng.normal(0, 0.3, 1000)
    x[0] = 1e6
    inside, outside = widths(SLFNRegressor().fit(x[:, None], y), [[5], [15]])
    assert outside > 5 * inside


@pytest.mark.parametrize("target_scale", ["linear", "log"])
def test_a_skewed_target_misses_alike_on_both_sides_and_stays_positive(target_scale):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(6000, 3))
    y = np.exp(2 * X[:, 0] + rng.normal(size=6000))
    lower, upper = SLFNRegressor(target_scale=target_scale).fit(X[:2000], y[:2000]).predict_interval(X[2000:])
    assert lower.min() >= 0
    assert [np.mean(y[2000:] < lower), np.mean(y[2000:] > upper)] == pytest.approx([0.05, 0.05], abs=0.02)


@pytest.mark.parametrize("algo", ["auto", "elm"])
def test_intervals_stay_within_a_floor_and_a_cap(algo):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = np.clip(50 + 40 * X[:, 0] + rng.normal(0, 10, 600), 0, 100)
    lower, upper = SLFNRegressor(algo).fit(X, y).predict_interval(2 * X)
    assert (lower.min(), upper.max()) == (0, 100)


@pytest.mark.parametrize(("drift", "least", "most"), [(0, 0.99, 1.3), (2, 1.8, np.inf)])
def test_intervals_grow_with_the_horizon_only_if_the_level_drifts(drift, least, most):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020", periods=1200), "x": rng.normal(size=1200)})
    y = 3 * X.x + rng.normal(size=1200) + drift * rng.normal(size=1200).cumsum()
    model = SLFNRegressor().fit(X[:600], y[:600])
    tomorrow, next_year = widths(model, X.iloc[[600, 1199]].assign(x=0))
    assert least < next_year / tomorrow < most


def customers(count, rows_each, seed):
    """Each customer has a level of its own, and traits that give the customer away."""
    rng = np.random.default_rng(seed)
    who = np.arange(count).repeat(rows_each)
    table = pd.DataFrame(rng.normal(size=(count, 2))[who], columns=["age", "income"])
    table = table.assign(x=rng.normal(size=len(who)), customer=[f"C{seed}-{number}" for number in who])
    return table, table.age + table.x + rng.normal(0, 3, count)[who] + rng.normal(0, 0.3, len(who))


@pytest.mark.parametrize(("algo", "count"), [("auto", 200), ("auto", 40), ("lbfgs", 40)])
def test_an_unseen_category_adds_the_variance_between_categories(algo, count):
    (X, y), (new, truth) = customers(count, 1200 // count, 0), customers(1000, 1, 1)
    model = SLFNRegressor(algo).fit(X, y)
    assert 0.8 < covered(model.predict_interval(new), truth) < 0.99
    assert widths(model, new).mean() > 2 * widths(model, X).mean()


def test_rows_held_out_by_category_have_that_variance_already():
    (X, y), (new, truth) = customers(100, 10, 0), customers(1000, 1, 1)
    model = SLFNRegressor().fit(X, y, groups=X.customer)
    assert 0.85 < covered(model.predict_interval(new), truth) < 0.96


def test_a_bias_that_later_rows_share_widens_both_sides():
    errors = np.random.default_rng(0).normal(3, 1, 1000)
    features, weights = np.zeros((1000, 1)), np.ones(1000)
    assert conformal_intervals(features, errors, weights).multipliers_for(0.9)[0] < 0.1
    below, above = conformal_intervals(features, errors, weights, times=np.arange(1000)).multipliers_for(0.9)
    assert [below, above] == pytest.approx([3 + 1.28, 3 + 1.28], abs=0.2)
