"""The Fourier network, its leave-one-out search, and the default's choice on a small table of classes."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.datasets import load_wine, make_friedman1
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MinMaxScaler

import slfn
from slfn import SLFNClassifier, SLFNRegressor
from slfn.algorithms.fourier import Fourier
from slfn.core.linalg.dual import DualRidge
from slfn.testing import check_algorithm


def rings(rows, seed=0):
    """Two classes, inside and outside a sphere in turned, correlated columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    mixing = np.random.default_rng(1).normal(size=(4, 24))
    return X @ mixing, (X**2).sum(axis=1) > 3.36


def test_fourier_conforms():
    check_algorithm("fourier")


@pytest.mark.parametrize("output_bias", [True, False])
def test_the_dual_solution_and_its_left_out_residuals_are_those_of_refitting(output_bias):
    rng = np.random.default_rng(0)
    H, T, weights = rng.normal(1, size=(12, 30)), rng.normal(2, size=(12, 2)), rng.uniform(0.2, 3, 12)
    dual, peer = DualRidge(H, T, weights, output_bias), Ridge(0.7, fit_intercept=output_bias)
    U, minimum = dual.solve(0.7)
    peer.fit(H, T, weights)
    np.testing.assert_allclose(H @ U[:-1] + U[-1], peer.predict(H))
    error = weights @ ((peer.predict(H) - T) ** 2).sum(axis=1)
    assert minimum == pytest.approx(error + 0.7 * (peer.coef_**2).sum())

    group = np.array([1, 4, 9])
    residuals = dual.left_out_residuals(0.7, [group])
    for left_out in ([0], [11], group):
        kept = np.setdiff1d(np.arange(12), left_out)
        peer.fit(H[kept], T[kept], weights[kept])
        np.testing.assert_allclose(residuals[left_out], T[left_out] - peer.predict(H[left_out]))


def test_the_units_approximate_the_gaussian_kernel():
    X, y = make_friedman1(60, random_state=0)
    model = SLFNRegressor(Fourier(gamma=1.0), scaling="none").fit(X, y)
    H = np.sin(X @ model.coefs_[0] + model.intercepts_[0])
    assert np.abs(H @ H.T / 1024 - rbf_kernel(X, gamma=1 / X.var(axis=0).sum())).mean() < 0.015


@pytest.mark.parametrize("hidden", [100, 400])  # fewer than the rows, and more
def test_the_output_weights_are_ridge_regression(hidden):
    X, y = make_friedman1(200, noise=0.5, random_state=0)
    model = SLFNRegressor("fourier", hidden=hidden, ridge=2.0, dtype="float64").fit(X, y)
    H = np.sin(X @ model.coefs_[0] + model.intercepts_[0])
    assert model.params_["ridge"] == 2
    np.testing.assert_allclose(model.predict(X), Ridge(2.0).fit(H, y).predict(H), atol=1e-6)


def test_intervals_cover_new_rows_though_every_training_row_has_a_copy():
    X, y = make_friedman1(2300, noise=1, random_state=0)
    model = SLFNRegressor("fourier").fit(np.tile(X[:300], (2, 1)), np.tile(y[:300], 2))
    low, high = model.predict_interval(X[300:], 0.9)
    assert 0.86 < np.mean((low <= y[300:]) & (y[300:] <= high)) < 0.95
    assert model.score(X[300:], y[300:]) > 0.8


def test_a_group_is_left_out_whole_so_that_noise_gets_no_confidence():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 5)
    X, y = rng.normal(size=(40, 6))[groups] + 0.05 * rng.normal(size=(200, 6)), groups % 2
    new_rows = rng.normal(size=(500, 6))
    model = SLFNClassifier("fourier").fit(X, y, groups=groups)
    assert np.abs(model.predict_proba(new_rows) - 0.5).mean() < 0.1


def test_the_default_is_the_fourier_network_for_few_rows_a_column(tmp_path):
    X, y = rings(2200)
    X = np.hstack([X, -X])
    model = SLFNClassifier().fit(X[:200], y[:200])
    assert model.params_["algo"] == "fourier"
    assert model.params_["activation"] == "sine"
    assert model.score(X[200:], y[200:]) > 0.85
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(slfn.load(tmp_path / "model.npz").predict_proba(X), model.predict_proba(X))


def test_the_default_is_the_ensemble_for_a_rule_on_a_few_columns():
    X = np.random.default_rng(0).integers(4, size=(1300, 10))
    y = (X[:, 0] == 1) ^ (X[:, 1] == 2)
    model = SLFNClassifier().fit(X[:300], y[:300])
    assert model.params_["encoding"] == "piecewise"
    assert model.score(X[300:], y[300:]) > 0.98


def test_a_fourier_network_is_tried_only_where_most_columns_are_continuous():
    X = np.random.default_rng(0).normal(size=(150, 4))
    y = X[:, 0] > X[:, 1]
    tried = [str(SLFNClassifier().fit(columns, y).search_) for columns in (X, X.round())]
    assert ["fourier" in trials for trials in tried] == [True, False]


def test_the_default_is_accurate_on_wine():
    assert cross_val_score(SLFNClassifier(), *load_wine(return_X_y=True), cv=3).mean() > 0.96


def test_a_table_may_have_categories_missing_values_and_weights():
    X, y = rings(1300)
    table = pd.DataFrame(X).add_prefix("x").assign(kind=np.resize(["a", "b", "c"], len(X)))
    table.loc[::17, "x0"] = np.nan
    model = SLFNClassifier("fourier").fit(table[:300], y[:300], np.linspace(0.5, 2, 300))
    assert model.score(table[300:], y[300:]) > 0.88


@pytest.mark.parametrize("settings", [{"activation": "tanh"}, {"loss": "cross_entropy"}, {"epochs": 5}])
def test_a_setting_for_training_keeps_the_default_from_the_fourier_network(settings):
    assert SLFNClassifier(**settings).fit(*rings(60)).params_["algo"] == "adam"


def test_minmax_scaling_is_scikit_learns():
    X, y = load_wine(return_X_y=True)
    scaled = MinMaxScaler().fit(X[::2]).transform(X)
    settings = {"hidden": 20, "init": "uniform", "ridge": 0.1}
    ours = SLFNClassifier("elm", scaling="minmax", **settings).fit(X[::2], y[::2])
    peer = SLFNClassifier("elm", scaling="none", **settings).fit(scaled[::2], y[::2])
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(scaled), atol=1e-6)


def test_labels_of_pure_noise_get_about_the_classes_shares():
    """Each member stops at the epoch that suits its held-out rows, which must not pass for a signal."""
    divergences = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(4, size=(2200, 9)), rng.random(200) < 0.15
        probabilities = SLFNClassifier().fit(X[:200], y).predict_proba(X[200:])
        divergences.append(entropy([1 - y.mean(), y.mean()], probabilities, axis=1).mean())
    assert np.mean(divergences) < 0.001
