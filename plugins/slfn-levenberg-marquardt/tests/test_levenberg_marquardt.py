from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize
from slfn_levenberg_marquardt import LevenbergMarquardt

from slfn import SLFNClassifier, SlfnError, SLFNRegressor
from slfn.testing import check_algorithm

X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
T = np.c_[np.sin(2 * X[:, 0]) * X[:, 1], X[:, 0] ** 2]
WEIGHTS = np.linspace(0.5, 2, len(X))
DECAY, RIDGE = 0.02, 0.05
KEYS = {"hidden": 3, "ridge": RIDGE, "scaling": "none"}


def residuals(flat):
    """Their sum of squares is the objective."""
    W, U = flat[:9].reshape(3, 3), flat[9:].reshape(4, 2)
    misses = np.sqrt(WEIGHTS)[:, None] * (np.tanh(X @ W[:-1] + W[-1]) @ U[:-1] + U[-1] - T)
    return np.r_[misses.ravel(), DECAY**0.5 * W[:-1].ravel(), RIDGE**0.5 * U[:-1].ravel()]


def test_conforms():
    check_algorithm("lm")


def test_its_system_is_that_of_the_jacobian_by_finite_differences():
    found = []

    @dataclass
    class Watched(LevenbergMarquardt):
        def system(self, problem, point):
            found.append((np.r_[point.W.ravel(), point.U.ravel()], *super().system(problem, point)))
            return found[-1][1:]

    SLFNRegressor(Watched(DECAY), epochs=2, **KEYS).fit(X, T, WEIGHTS)
    flat, matrix, gradient = found[1]
    jacobian = optimize.approx_fprime(flat, residuals, 1e-8)
    np.testing.assert_allclose(matrix, 2 * jacobian.T @ jacobian, atol=1e-3)
    np.testing.assert_allclose(gradient, 2 * jacobian.T @ residuals(flat), atol=1e-4)


def test_minpack_cannot_improve_on_its_minimum():
    model = SLFNRegressor(LevenbergMarquardt(DECAY, tolerance=1e-12), epochs=500, **KEYS).fit(X, T, WEIGHTS)
    flat = np.concatenate(
        [np.r_[layer.ravel(), bias] for layer, bias in zip(model.coefs_, model.intercepts_, strict=True)]
    )
    polished = optimize.least_squares(residuals, flat, method="lm")
    assert (residuals(flat) ** 2).sum() == pytest.approx(2 * polished.cost, rel=1e-6)


@pytest.mark.parametrize("output_bias", [True, False])
def test_it_takes_other_losses(output_bias):
    keys, labels = {"hidden": 6, "ridge": 0.01, "output_bias": output_bias}, T[:, 0] > 0
    classes = SLFNClassifier(LevenbergMarquardt(0.01), loss="cross_entropy", **keys).fit(
        X[:200], labels[:200]
    )
    assert classes.score(X[200:], labels[200:]) > 0.9
    spoilt = T[:200, 0] + 20 * (np.arange(200) % 10 == 0)
    values = SLFNRegressor(LevenbergMarquardt(0.01), loss="huber", **keys).fit(X[:200], spoilt)
    assert values.score(X[200:], T[200:, 0]) > 0.95


def test_too_many_weights_are_refused():
    with pytest.raises(SlfnError, match="hidden=2000 makes 10,002"):
        SLFNRegressor(LevenbergMarquardt(0.1), hidden=2000, ridge=0.1).fit(X, T)
