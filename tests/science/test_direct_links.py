"""Output weights that are solved on [H, X], against scikit-learn's linear models on those columns."""

import numpy as np
import pytest
from plain_problems import plain_problem
from sklearn import linear_model
from sklearn.metrics.pairwise import rbf_kernel

from slfn import losses, solvers
from slfn.activations import Gaussian, Tanh
from slfn.algorithms.elm import ELM
from slfn.core.linalg import sums
from slfn.core.network import Network

RNG = np.random.default_rng(0)
X = RNG.normal(1, 1, (2300, 3))  # more rows than one block holds
Y = 3 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.1 * RNG.normal(size=len(X))
WEIGHTS = RNG.uniform(0.2, 2, len(X))


def solved(problem):
    point = next(ELM().steps(problem, np.random.default_rng(0)))
    columns = np.c_[np.tanh(X @ point.W[:-1] + point.W[-1]), X]
    return point, columns


@pytest.mark.parametrize("kept_units", [0, 6])
@pytest.mark.parametrize("solver", [solvers.Cholesky, solvers.QR, solvers.SVD, solvers.GramSchmidt])
def test_every_solver_gives_one_ridge_regression_on_units_and_inputs(solver, kept_units):
    problem = plain_problem(
        X, Y, losses.Squared(), WEIGHTS, solver=solver(), kept_units=kept_units, direct=True
    )
    point, columns = solved(problem)
    peer = linear_model.Ridge(problem.ridge).fit(columns, Y, WEIGHTS)
    np.testing.assert_allclose(point.U[:, 0], np.append(peer.coef_, peer.intercept_), atol=1e-8)
    assert problem.at(point.W, point.U).loss == pytest.approx(point.loss)

    network = Network(Tanh(), point.W, point.U, "identity", direct=True)
    np.testing.assert_allclose(network.features(X), columns, atol=1e-12)
    np.testing.assert_allclose(network.outputs(X)[:, 0], peer.predict(columns), atol=1e-8)

    kept = problem.output_layer.sums_at(point)
    solution, _ = sums.solve(sums.Gram(kept.gram, kept.eps), sums.penalties(problem.ridge, 9, True))
    np.testing.assert_allclose(sums.unshifted(solution, kept.shift, True), point.U, atol=1e-8)


def test_another_loss_is_minimised_on_the_same_columns():
    counts = RNG.poisson(np.exp(Y / 5)).astype(float)
    point, columns = solved(plain_problem(X, counts, losses.Poisson(), direct=True))
    peer = linear_model.PoissonRegressor(alpha=0.5 / len(X), solver="newton-cholesky", tol=1e-10)
    expected = peer.fit(columns, counts).predict(columns)
    np.testing.assert_allclose(np.exp(columns @ point.U[:-1] + point.U[-1])[:, 0], expected, rtol=1e-4)


@pytest.mark.parametrize("hidden", [20, 127, 200])
def test_a_ridge_that_is_chosen_in_float32_keeps_the_line(hidden):
    line = X @ [3.0, -1.0, 0.5]
    problem = plain_problem(
        X, line, losses.Squared(), ridge=None, hidden=hidden, dtype="float32", direct=True
    )
    point, _ = solved(problem)
    network = Network(Tanh(), point.W, point.U, "identity", direct=True)
    far = 10 * line  # where saturated units alone would miss by nearly all of it
    np.testing.assert_allclose(network.outputs(10 * X)[:, 0], far, atol=0.01 * np.abs(far).max())


def test_the_gradient_matches_finite_differences():
    problem = plain_problem(X, Y, losses.Squared(), WEIGHTS, direct=True)
    point, _ = solved(problem)
    direction = RNG.normal(size=point.W.shape)
    ahead, behind = (problem.at(point.W + step * direction).loss for step in (1e-5, -1e-5))
    assert np.vdot(problem.gradient(point), direction) == pytest.approx((ahead - behind) / 2e-5, rel=1e-4)


def test_the_kernel_elm_gains_a_linear_kernel():
    algorithm = pytest.importorskip("slfn_kernel_elm").KernelELM(gamma=2.0)
    train, new = X[:100], X[100:200]
    problem = plain_problem(train, Y[:100], losses.Squared(), activation=Gaussian(), direct=True)
    point = next(algorithm.steps(problem, np.random.default_rng(0)))

    def kernel(rows):
        return rbf_kernel(rows, train, gamma=2 / train.var(axis=0).sum()) + rows @ train.T

    # Kernel ridge regression with an unpenalised bias, in its dual form.
    system = np.block([[kernel(train) + problem.ridge * np.eye(100), np.ones((100, 1))], [np.ones(100), 0]])
    dual = np.linalg.solve(system, np.append(Y[:100], 0))
    network = Network(Gaussian(), point.W, point.U, "identity", direct=True)
    np.testing.assert_allclose(network.outputs(new)[:, 0], kernel(new) @ dual[:-1] + dual[-1], atol=1e-6)
