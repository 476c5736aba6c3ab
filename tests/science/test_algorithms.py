"""The built-in algorithms and inits, against their papers' equations and SciPy."""

from dataclasses import dataclass
from itertools import islice, pairwise, product

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit
from sklearn.datasets import load_digits, make_classification, make_friedman1

from slfn import Point, SLFNClassifier, SlfnError, SLFNRegressor, SlfnWarning, registry
from slfn.algorithms.accelerated import AUSA, WAUSA
from slfn.algorithms.adam import Adam
from slfn.algorithms.ei_elm import EIELM
from slfn.algorithms.lbfgs import LBFGS
from slfn.algorithms.line_search import USA, USUA
from slfn.inits.difference import Difference
from slfn.inits.rbm import RBM

ALGORITHMS = ["elm", "ei_elm", "usua", "usa", "a_usa", "wa_usa", "lbfgs", "adam"]
ACTIVATIONS = ["sigmoid", "tanh", "relu", "sine", "gaussian"]


def points(algorithm, problem, count=None):
    return list(islice(algorithm.steps(problem, np.random.default_rng(0)), count))


@pytest.mark.parametrize("algorithm", [USUA(), USA(), USA(step=1e4), LBFGS(decay=0)])
def test_descents_never_raise_the_loss(problem_of, rows, algorithm):
    losses = [point.loss for point in points(algorithm, problem_of(*rows, ridge=0.1), 15)]
    assert all(later < earlier for earlier, later in pairwise(losses))
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize("algorithm", [AUSA(1e-4), WAUSA(1e-4, alpha=1, alpha_growth=0.5)])
def test_accelerated_steps_follow_equations_10_to_13(problem_of, rows, algorithm):
    X, T = rows
    problem = problem_of(*rows, ridge=0.1)
    point, *trajectory = points(algorithm, problem, 6)
    previous = point.W
    m = 1
    for k, actual in enumerate(trajectory):
        errors = ((expit(X @ point.W[:-1] + point.W[-1]) @ point.U[:-1] + point.U[-1] - T) ** 2).sum(axis=1)
        alpha = 1 + k / 2
        weights = (len(X) / errors.sum() * errors + alpha) / (alpha + 1) if type(algorithm) is WAUSA else None
        W = point.W - 1e-4 * problem.gradient(point)
        next_m = (1 + np.sqrt(1 + 4 * m**2)) / 2
        point = problem.at(W + (m - 1) / next_m * (W - previous), weights=weights)
        previous = W
        m = next_m
        np.testing.assert_allclose(actual.W, point.W)
        np.testing.assert_allclose(actual.U, point.U)


def test_the_automatic_step_does_not_drift_uphill(problem_of):
    X, y = make_classification(2000, 10, n_informative=8, n_clusters_per_class=6, flip_y=0.1, random_state=0)
    problem = problem_of(X, y, task="classification", hidden=32, ridge=0.05)
    losses = np.array([point.loss for point in points(AUSA(), problem, 200)])
    assert (losses / np.minimum.accumulate(losses))[100:].mean() < 1.02


def test_wa_usa_chases_outlying_values_less_than_at_the_growth_for_classes():
    X, y = make_friedman1(2000, random_state=0)
    noisy = y + 3 * np.random.default_rng(0).standard_t(2.5, len(y))
    usual, slow = (
        SLFNRegressor(algo, hidden=16, patience=None).fit(X, noisy).score(X, y)
        for algo in (WAUSA(), WAUSA(alpha_growth=0.2))
    )
    assert usual > slow + 0.1


@pytest.mark.parametrize("output_bias", [True, False])
def test_ei_elm_keeps_the_group_that_a_fresh_solve_finds_best(problem_of, rows, output_bias):
    weights = np.random.default_rng(0).random(len(rows[0]))
    problem = problem_of(*rows, weights, hidden=11, ridge=0.1, output_bias=output_bias)
    trajectory = points(EIELM(candidates=5, group=3), problem)
    rng = np.random.default_rng(0)
    W = np.zeros((5, 0))
    for actual, size in zip(trajectory, [3, 3, 3, 2], strict=True):
        trials = [problem.at(np.c_[W, group]) for group in np.hsplit(problem.sample(rng, 5 * size), 5)]
        best = min(trials, key=lambda point: point.loss)
        np.testing.assert_array_equal(actual.W, W := best.W)
        np.testing.assert_allclose(actual.U, best.U, atol=1e-8)
        assert actual.loss == pytest.approx(best.loss)


def test_lbfgs_reaches_scipys_minimum(problem_of, rows):
    problem = problem_of(rows[0][:400], rows[1][:400], hidden=3, ridge=0.1)
    trajectory = points(LBFGS(decay=0.1, tolerance=1e-10), problem, 2000)

    def value(flat):
        point = problem.at(flat.reshape(5, 3))
        return point.loss + 0.1 * (point.W[:-1] ** 2).sum()

    polished = optimize.minimize(value, trajectory[-1].W.ravel(), method="L-BFGS-B")
    from_start = optimize.minimize(value, trajectory[0].W.ravel(), method="L-BFGS-B")
    assert value(trajectory[-1].W) == pytest.approx(polished.fun, rel=1e-6)
    assert value(trajectory[-1].W) < 1.01 * from_start.fun


@pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_combination_learns_or_is_refused_by_name(problem_of, algo, activation):
    X = np.random.default_rng(0).normal(size=(120, 3))
    y = X[:, 0] + X[:, 1] + 0.5 * X[:, 2] ** 2
    options = {"adam": {"batch": 8, "step": 0.05}, "ei_elm": {"group": 3}, "lbfgs": {"decay": 0.0}}
    algorithm = registry.create("algo", algo, options.get(algo))
    for solver, init in product(
        ["cholesky", "qr", "svd", "gram_schmidt"], ["scaled", "uniform", "difference", "rbm"]
    ):
        settings = {"algo": algorithm, "activation": activation, "solver": solver}
        settings["init"] = RBM(gain=30) if init == "rbm" else init  # so few rows leave its weights tiny
        if activation == "gaussian" and init in ("difference", "rbm"):
            with pytest.raises(SlfnError, match=f"init={init}.*activation=gaussian"):
                problem_of(X, y, **settings)
            continue
        problem = problem_of(X, y, **settings, hidden=9, ridge=1e-3, epochs=9)
        start, *later = map(problem.data_loss, points(algorithm, problem, 10 if algo == "adam" else 4))
        assert min([start, *later]) < 0.7 * len(y) * y.var(), (solver, init)
        # USUA's line search holds U fixed, so its steps are short: from the RBM's start, three gain 0.2%.
        most_left = 0.999 if (algo, init) == ("usua", "rbm") else 0.99
        assert algo == "elm" or min(later) < most_left * start, (solver, init)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_model_does_not_depend_on_threads_or_units(algo):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 5))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    model = SLFNRegressor(algo, hidden=16, epochs=3, threads=1)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_array_equal(model.set_params(threads=3).fit(X, y).predict(X), expected)
    rescaled = X * [1e-8, 1, 1e8, 1, 1] + [0, 1e6, 0, 0, 0]
    np.testing.assert_allclose((model.fit(rescaled, 1e9 * y).predict(rescaled)) / 1e9, expected, atol=1e-5)


@dataclass
class Wandering:
    """Good for three epochs, then worse than the start, and at last not finite."""

    good: int = 3
    bad: int = 100

    def steps(self, problem, rng):
        for point in islice(USA().steps(problem, rng), self.good + 1):
            yield point
        for _ in range(self.bad):
            yield problem.at(point.W, -point.U)
        yield problem.at(point.W * np.nan)


def test_patience_stops_the_run_and_the_best_point_is_kept(rows):
    X = rows[0]
    y = rows[1][:, 0]
    model = SLFNRegressor(Wandering(), hidden=8, patience=4).fit(X, y)
    best = int(np.argmin([epoch["val_error"] for epoch in model.history_]))
    assert (model.stop_reason_, model.n_iter_) == ("patience", best + 4)
    np.testing.assert_array_equal(
        model.predict(X), SLFNRegressor("usa", hidden=8, epochs=best).fit(X, y).predict(X)
    )


def test_divergence_is_reported(rows):
    X = rows[0]
    y = rows[1][:, 0]
    with pytest.warns(SlfnWarning, match="diverged in epoch 4; the model is that of epoch [123]"):
        assert SLFNRegressor(Wandering(bad=0), hidden=8).fit(X, y).stop_reason_ == "diverged"
    with pytest.raises(SlfnError, match="diverged"):
        SLFNRegressor(Wandering(good=0, bad=0), hidden=8).fit(X, y)
    with pytest.raises(SlfnError, match="diverged"):
        SLFNRegressor(Adam(step=1e4), epochs=2).fit(X, y)
    with pytest.warns(SlfnWarning, match="loss rose"):
        SLFNClassifier(AUSA(step=1e6), hidden=32).fit(*load_digits(return_X_y=True))


@dataclass
class Growing:
    grows = True

    def steps(self, problem, rng):
        for units in range(1, problem.hidden + 1):
            point = problem.at(problem.sample(rng, units))
            yield Point(point.W, point.U, point.loss)


def test_a_growing_algorithm_runs_to_its_end(rows):
    model = SLFNRegressor(Growing(), hidden=9, epochs=2, patience=1).fit(*rows)
    assert (model.model_.network.W.shape[1], model.stop_reason_) == (9, "finished")


def test_difference_units_see_one_rectangle_of_an_image(problem_of):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 12 * 20))
    y = np.arange(50) % 2
    problem = problem_of(X, y, task="classification", image_shape=(12, 20), init="difference", hidden=30)
    for unit in problem.sample(rng)[:-1].T:
        seen = unit.reshape(12, 20) != 0
        np.testing.assert_array_equal(seen, np.outer(seen.any(axis=1), seen.any(axis=0)))
        assert 0 < seen.sum() <= 6 * 10
        pairs = (X[::2, None] - X[1::2])[:, :, seen.ravel()].reshape(-1, seen.sum())
        assert np.abs(np.corrcoef(unit[seen.ravel()], pairs)[0, 1:]).max() == pytest.approx(1)


def test_rbm_units_beat_random_ones():
    X, y = load_digits(return_X_y=True)
    trained, random = (
        SLFNClassifier("elm", init=init, hidden=16).fit(X, y).score(X, y)
        for init in (RBM(epochs=40), "scaled")
    )
    assert trained > random + 0.03


def test_a_difference_within_a_nearly_blank_rectangle_gets_no_huge_weights(problem_of):
    rng = np.random.default_rng(0)
    images = np.zeros((3000, 12, 12))
    images[:, :6] = rng.random((3000, 6, 12))
    images[rng.integers(3000, size=300), 10, rng.integers(12, size=300)] = 5
    images[:, 6:8] = 1e-9 * rng.random((3000, 2, 12))
    X = images.reshape(3000, -1)
    settings = {"task": "classification", "image_shape": (12, 12)}
    problem = problem_of(X, X[:, 0] > 0.5, init=Difference(field=0.2), **settings)
    assert np.abs(problem.sample(rng, 3000)[:-1]).max() < 50
