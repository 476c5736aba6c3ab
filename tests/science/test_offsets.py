"""Offsets, against closed forms, finite differences and scikit-learn's regressions on rates."""

from dataclasses import dataclass

import numpy as np
import pytest
from plain_problems import among_knots, one_hot, plain_problem
from scipy import optimize
from scipy.special import expit
from sklearn import linear_model

from slfn import losses
from slfn.activations import Tanh
from slfn.algorithms.adam import Adam
from slfn.algorithms.ei_elm import EIELM
from slfn.algorithms.lbfgs import LBFGS
from slfn.core.newton import best_constant
from slfn.core.rows.batches import join, take
from slfn.toolkit import AdamStepper, CodedStepper

RNG = np.random.default_rng(0)
ROWS = 2300  # more than one block holds
X = RNG.uniform(-1, 1, (ROWS, 3))
SIGNAL = np.sin(2 * X[:, :1]) + X[:, 1:2] * X[:, 2:]
OFFSETS = RNG.normal(1, 1, (ROWS, 1))
WEIGHTS = RNG.uniform(0.2, 2, ROWS)
NOISY = SIGNAL + OFFSETS + 0.3 * RNG.normal(size=(ROWS, 1))
COUNTS = RNG.poisson(np.exp(SIGNAL + OFFSETS)).astype(float)
SIZES = RNG.gamma(4, np.exp(SIGNAL + OFFSETS) / 4)
CLASSES = one_hot((RNG.random(ROWS) < expit(SIGNAL + OFFSETS)[:, 0]).astype(int))
CASES = {
    "squared": (losses.Squared(), NOISY),
    "huber": (losses.Huber(), NOISY),
    "quantile": (losses.Quantile([0.1, 0.7], smoothing=0.1), np.tile(NOISY, 2)),
    "poisson": (losses.Poisson(), COUNTS),
    "gamma": (losses.Gamma(), SIZES),
    "tweedie": (losses.Tweedie(1.3), COUNTS),
    "cross_entropy": (losses.CrossEntropy(), CLASSES),
}


def problem_for(name, rows=ROWS, embedded=False, loss=None, **options):
    built_in, T = CASES[name]
    offsets = np.tile(OFFSETS, T.shape[1])
    if T is CLASSES:
        offsets[:, 0] = 0
        options["class_bounds"] = 0, 2
    inputs = X
    if embedded:
        inputs, options["knots"] = among_knots(X)
    return plain_problem(inputs[:rows], T[:rows], loss or built_in, WEIGHTS[:rows], offsets[:rows], **options)


def outputs_at(problem, point, inputs):
    inputs = point.code(inputs) if point.code else inputs
    return np.tanh(inputs @ point.W[:-1] + point.W[-1]) @ point.U[:-1] + point.U[-1]


def summed_loss(name, problem, point):
    """Computed from the targets as they were given, without the core."""
    loss, T = CASES[name]
    rows = problem.examples
    return rows.weights @ loss.value(outputs_at(problem, point, rows.X) + rows.offsets, T[: problem.rows])


def test_offsets_follow_their_rows():
    block = problem_for("poisson", 10).examples
    order = RNG.permutation(10)
    shuffled = join([take(block, slice(4)), take(block, np.arange(4, 10))], order)
    np.testing.assert_array_equal(shuffled.offsets, OFFSETS[order])
    np.testing.assert_array_equal(shuffled.T, COUNTS[order])


@pytest.mark.parametrize("name", ["squared", "poisson"])
def test_scoring_sees_the_offsets_once(name):
    problem = problem_for(name)
    Y, T = problem.loss.scored(SIGNAL, problem.examples)
    np.testing.assert_allclose(Y, SIGNAL + OFFSETS)
    np.testing.assert_allclose(T, CASES[name][1])


def test_the_constant_is_the_total_count_over_the_total_exposure():
    problem = problem_for("poisson")
    assert np.exp(problem.constant) == pytest.approx(WEIGHTS @ COUNTS / (WEIGHTS @ np.exp(OFFSETS)))
    correction = best_constant(problem.loss, problem.examples, SIGNAL - 1)
    expected = WEIGHTS @ COUNTS / (WEIGHTS @ np.exp(SIGNAL - 1 + OFFSETS))
    assert np.exp(correction) == pytest.approx(expected, rel=1e-3)
    assert problem_for("squared").constant == pytest.approx(WEIGHTS @ (NOISY - OFFSETS) / WEIGHTS.sum())


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.3), ("gamma", 2)])
def test_an_exposure_equals_a_weighted_regression_on_the_rates(name, power):
    problem = problem_for(name)
    point = problem.at(problem.sample(np.random.default_rng(0)))
    H = problem.hidden_outputs(X, point.W)
    exposure = np.exp(OFFSETS[:, 0])
    weights = WEIGHTS * exposure ** (2 - power)
    peer = linear_model.TweedieRegressor(
        power=power, alpha=problem.ridge / weights.sum(), solver="newton-cholesky", tol=1e-10
    )
    peer.fit(H, CASES[name][1][:, 0] / exposure, weights)
    np.testing.assert_allclose(np.exp(outputs_at(problem, point, X))[:, 0], peer.predict(H), rtol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_the_objective_and_its_gradients_include_the_offsets(name):
    problem = problem_for(name, 200, hidden=3)
    rng = np.random.default_rng(0)
    best = problem.at(problem.sample(rng))
    assert best.loss == pytest.approx(summed_loss(name, problem, best) + 0.5 * (best.U[:-1] ** 2).sum())
    assert problem.data_loss(best) == pytest.approx(summed_loss(name, problem, best))

    W, U = best.W, rng.normal(size=best.U.shape)

    def mean_loss(flat):
        return problem.at(flat[: W.size].reshape(W.shape), flat[W.size :].reshape(U.shape)).loss / 200

    expected = optimize.approx_fprime(np.append(W, U), mean_loss, 1e-7)
    np.testing.assert_allclose(np.append(*problem.gradients(W, U, problem.examples)), expected, atol=1e-4)
    np.testing.assert_allclose(
        problem.gradient(problem.at(W, U)).ravel() / 200, expected[: W.size], atol=1e-4
    )


@pytest.mark.parametrize("embedded", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_adams_compiled_steps_equal_its_python_steps(name, embedded):
    built_in = CASES[name][0]

    def trained(**plugins):
        problem = problem_for(name, 120, embedded, **plugins)
        rng = np.random.default_rng(0)
        stepper = CodedStepper(problem, rng, 40, 3) if embedded else AdamStepper(problem, rng, 40)
        assert stepper.compiled == (not plugins)
        start = stepper.point(np.nan)
        standing = stepper.train(problem.examples, np.arange(120), np.array([0, 40, 80, 120]), np.zeros(3))
        assert standing == pytest.approx(summed_loss(name, problem, start))
        stepper.train(problem.examples, rng.permutation(120), np.array([0, 40, 80, 120]), np.full(3, 0.05))
        return stepper.net.weights

    # A subclass inherits no kernel. The squared error's would also subtract no offsets from T.
    plugin = dataclass(type("Plugin", (type(built_in),), {}))(**vars(built_in))
    plugins = {"activation": type("Plugin", (Tanh,), {})()} if name == "squared" else {"loss": plugin}
    np.testing.assert_allclose(trained(), trained(**plugins), atol=1e-7)


@pytest.mark.parametrize("name", ["adam", "lbfgs", "ei_elm", "lm"])
def test_algorithms_learn_the_rate_and_not_the_exposure(name):
    if name == "lm":
        algorithm = pytest.importorskip("slfn_levenberg_marquardt").LevenbergMarquardt(decay=0.1)
    else:
        algorithm = {"adam": Adam(), "lbfgs": LBFGS(decay=0.1), "ei_elm": EIELM(5, 4)}[name]
    problem = problem_for("poisson", hidden=20, epochs=15)
    steps = algorithm.steps(problem, np.random.default_rng(0))
    *_, point = (point for point, _ in zip(steps, range(16), strict=False))
    assert np.abs(outputs_at(problem, point, X) - SIGNAL).mean() < 0.12
