"""The loss and its gradient, against finite differences and Yu and Deng's printed equations."""

import numpy as np
import pytest
from scipy.special import expit

ACTIVATIONS = ["sigmoid", "tanh", "relu", "sine", "gaussian"]


def finite_differences(loss, W, step=1e-6):
    gradient = np.zeros_like(W)
    for index in np.ndindex(W.shape):
        nudge = np.zeros_like(W)
        nudge[index] = step
        gradient[index] = (loss(W + nudge) - loss(W - nudge)) / (2 * step)
    return gradient


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ridge", [0.0, 0.7])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradient_matches_finite_differences(problem_of, rows, activation, ridge, weighted):
    rng = np.random.default_rng(1)
    given, derived = rng.uniform(0.2, 2, (2, len(rows[0]))) if weighted else (None, None)
    problem = problem_of(*rows, given, activation=activation, ridge=ridge, hidden=4, solver="qr")
    W = problem.sample(rng)
    expected = finite_differences(lambda W: problem.at(W, weights=derived).loss, W)
    gradient = problem.gradient(problem.at(W, weights=derived))
    np.testing.assert_allclose(gradient, expected, atol=1e-5 * np.abs(expected).max())


def test_loss_is_the_weighted_sum_with_an_unpenalised_bias(problem_of, rows):
    X, T = rows
    weights = np.random.default_rng(0).random(len(X))
    problem = problem_of(X, T + 5, weights, ridge=3.0)
    point = problem.at(problem.sample(np.random.default_rng(0)))
    R = expit(X @ point.W[:-1] + point.W[-1]) @ point.U[:-1] + point.U[-1] - (T + 5)
    expected = weights @ (R**2).sum(axis=1) + 3 * (point.U[:-1] ** 2).sum()
    assert point.loss == pytest.approx(expected)
    assert problem.at(point.W, point.U).loss == pytest.approx(expected)
    np.testing.assert_allclose(weights @ R, 0, atol=1e-7)


def test_a_radial_unit_is_the_papers_gaussian(problem_of, rows):
    problem = problem_of(*rows, activation="gaussian", init="uniform")
    W = problem.sample(np.random.default_rng(0))
    expected = np.exp(-np.exp(W[-1]) * ((rows[0][:, :, None] - W[:-1]) ** 2).sum(axis=1))
    np.testing.assert_allclose(problem.hidden_outputs(rows[0], W), expected)


@pytest.fixture
def printed(problem_of, rows):
    """The paper's notation: samples are columns, and X has a row of ones."""
    X, T = rows[0][:200], rows[1][:200]
    problem = problem_of(X, T, output_bias=False, init="uniform")
    W = 2 * problem.sample(np.random.default_rng(0))
    X = np.c_[X, np.ones(len(X))].T
    return problem, W, X, expit(W.T @ X), T.T


def test_equation_5(printed):
    problem, W, X, H, T = printed
    U = np.random.default_rng(0).normal(size=(6, 2))
    expected = 2 * X @ (H * (1 - H) * (U @ U.T @ H - U @ T)).T
    np.testing.assert_allclose(problem.gradient(problem.at(W, np.r_[U, np.zeros((1, 2))])), expected)


def test_equation_7(printed):
    problem, W, X, H, T = printed
    dagger = H.T @ np.linalg.inv(H @ H.T)
    expected = 2 * X @ (H.T * (1 - H).T * (dagger @ (H @ T.T) @ (T @ dagger) - T.T @ (T @ dagger)))
    np.testing.assert_allclose(problem.gradient(problem.at(W)), expected, atol=1e-8)


def test_equation_17(printed):
    problem, W, X, H, T = printed
    weights = np.random.default_rng(0).uniform(0.5, 3, 200)
    L = np.diag(weights)
    dagger = L @ H.T @ np.linalg.inv(H @ L @ H.T)
    expected = 2 * X @ (H.T * (1 - H).T * (dagger @ (H @ L @ T.T) @ (T @ dagger) - L @ T.T @ (T @ dagger)))
    np.testing.assert_allclose(problem.gradient(problem.at(W, weights=weights)), expected, atol=1e-8)


def test_an_earlier_points_gradient_survives_later_passes(problem_of, rows):
    problem, rng = problem_of(*rows), np.random.default_rng(0)
    first = problem.at(problem.sample(rng))
    second = problem.at(problem.sample(rng), weights=problem.error_weights(first, np.sqrt))
    expected = problem.gradient(second)
    problem.gradient(problem.at(problem.sample(rng)))
    np.testing.assert_array_equal(problem.gradient(second), expected)
