"""The losses, against scikit-learn's linear models on H and finite differences, and what each is for."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import optimize
from sklearn import linear_model
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from slfn import SLFNClassifier, SlfnError, SLFNRegressor, load
from slfn.algorithms.elm import ELM
from slfn.core import newton
from slfn.core.rows.batches import take
from slfn.core.rows.blocks import chunks_of
from slfn.fit.fitting import TrainingData, fit
from slfn.losses import Gamma, Huber, Poisson, Quantile, Tweedie
from slfn.settings.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")

ALGORITHMS = ["elm", "ei_elm", "usua", "usa", "a_usa", "wa_usa", "lbfgs", "adam"]
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (8000, 3))
CLEAN = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
NOISY = CLEAN + 0.3 * RNG.normal(size=len(X))
COUNTS = RNG.poisson(np.exp(2 + CLEAN)).astype(float)
LABELS = np.digitize(NOISY, [-0.5, 0.5])
WEIGHTS = RNG.uniform(0.2, 2, len(X))
SIZES = RNG.gamma(20, np.exp(2 + CLEAN) / 20)
TARGETS = {"squared": NOISY, "huber": NOISY, "quantile": NOISY, "poisson": COUNTS, "cross_entropy": LABELS}
TARGETS |= {"gamma": SIZES, "tweedie": COUNTS}
N, RIDGE = 2300, 0.5  # more rows than one block holds


def task_of(y):
    return "classification" if y is LABELS else "regression"


@pytest.fixture
def fitted(problem_of):
    """H, and the outputs of the best U on it."""

    def fit(loss, y, ridge=RIDGE, rows=N, **overrides):
        problem = problem_of(
            X[:rows], y[:rows], WEIGHTS[:rows], task_of(y), loss=loss, ridge=ridge, **overrides
        )
        point = problem.at(problem.sample(np.random.default_rng(0)))
        H = problem.hidden_outputs(X[:rows], point.W).astype(np.float64)
        return H, H @ point.U[:-1] + point.U[-1]

    return fit


def test_squared_is_ridge_regression(fitted):
    H, Y = fitted("squared", NOISY)
    np.testing.assert_allclose(Y[:, 0], linear_model.Ridge(RIDGE).fit(H, NOISY[:N], WEIGHTS[:N]).predict(H))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-4), ("float32", 5e-3)])
def test_poisson_is_poisson_regression(fitted, dtype, tolerance):
    H, Y = fitted("poisson", COUNTS, dtype=dtype)
    peer = linear_model.PoissonRegressor(alpha=RIDGE / WEIGHTS[:N].sum(), solver="newton-cholesky", tol=1e-10)
    np.testing.assert_allclose(np.exp(Y[:, 0]), peer.fit(H, COUNTS[:N], WEIGHTS[:N]).predict(H), tolerance)


def test_cross_entropy_is_logistic_regression(fitted):
    H, Y = fitted("cross_entropy", LABELS)
    peer = linear_model.LogisticRegression(C=1 / (2 * RIDGE), solver="newton-cg", tol=1e-10)
    expected = peer.fit(H, LABELS[:N], WEIGHTS[:N]).predict_proba(H)
    np.testing.assert_allclose(np.exp(Y) / np.exp(Y).sum(axis=1, keepdims=True), expected, atol=1e-4)


def test_huber_is_huber_regression_at_its_scale(fitted):
    H, _ = fitted("huber", NOISY)
    peer = linear_model.HuberRegressor(alpha=RIDGE, tol=1e-9, max_iter=1000).fit(H, NOISY[:N], WEIGHTS[:N])
    _, Y = fitted(Huber(peer.epsilon * peer.scale_), NOISY, ridge=RIDGE * peer.scale_)
    np.testing.assert_allclose(Y[:, 0], peer.predict(H), atol=1e-3)


def test_quantile_is_quantile_regression(fitted):
    H, Y = fitted(Quantile(0.8, smoothing=1e-3), NOISY, ridge=0.0, rows=500)
    y, weights = NOISY[:500], WEIGHTS[:500]
    peer = linear_model.QuantileRegressor(quantile=0.8, alpha=0).fit(H, y, weights).predict(H)
    ours, least = (mean_pinball_loss(y, fit, sample_weight=weights, alpha=0.8) for fit in (Y[:, 0], peer))
    assert least <= ours < 1.0005 * least


@pytest.mark.parametrize(("loss", "power"), [(Poisson(), 1), (Tweedie(1.2), 1.2), (Gamma(), 2)])
def test_a_deviance_is_scikit_learns(loss, power):
    y = SIZES if power == 2 else COUNTS
    expected = mean_tweedie_deviance(y, np.exp(NOISY), power=power)
    assert loss.value(NOISY[:, None], y[:, None]).mean() == pytest.approx(expected)


def test_each_output_gets_the_quantile_of_its_own_level(problem_of):
    levels = [0.1, 0.5, 0.8]
    problem = problem_of(X[:N], NOISY[:N], loss=Quantile(levels), ridge=0.01)
    point = problem.at(problem.sample(np.random.default_rng(0)))
    Y = problem.hidden_outputs(X[:N], point.W) @ point.U[:-1] + point.U[-1]
    np.testing.assert_allclose((NOISY[:N, None] < Y).mean(axis=0), levels, atol=0.01)


@pytest.mark.parametrize("level", [[], [0.9, 0.1], [0.5, 0.5], [0.1, 1], [0.1, "a"], "0.5", None])
def test_levels_that_do_not_rise_between_0_and_1_are_refused(level):
    with pytest.raises(SlfnError, match=r"loss\.level"):
        Quantile(level)


@pytest.mark.parametrize("power", [1, 2, 0, 2.5, float("nan"), "1.5", None])
def test_a_tweedie_power_outside_1_to_2_is_refused(power):
    with pytest.raises(SlfnError, match=r"loss\.power.*above 1 and below 2"):
        Tweedie(power)


def test_a_missing_target_counts_for_nothing_in_its_own_output(problem_of):
    T = np.c_[NOISY, np.where(WEIGHTS > 1.7, CLEAN**2, np.nan)][:N]
    problem = problem_of(X[:N], T, ridge=RIDGE)
    point = problem.at(problem.sample(np.random.default_rng(0)))
    H = problem.hidden_outputs(X[:N], point.W)
    for y, u in zip(T.T, point.U.T, strict=True):
        peer = linear_model.Ridge(RIDGE).fit(H[~np.isnan(y)], y[~np.isnan(y)])
        np.testing.assert_allclose(H @ u[:-1] + u[-1], peer.predict(H), atol=1e-4)


def test_missing_targets_that_cover_a_region_take_one_newton_step(problem_of, monkeypatch):
    monkeypatch.setattr(newton, "_MAX_STEPS", 1)
    T = np.c_[NOISY, np.where(X[:, 0] > 0.5, CLEAN, np.nan)][:400]
    problem = problem_of(X[:400], T, ridge=1e-4, hidden=16)
    W = problem.sample(np.random.default_rng(0))
    assert problem.at(W).loss == pytest.approx(problem.at(W).loss, rel=1e-9)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_learns_a_target_that_is_mostly_missing(algo):
    T = np.c_[X[:, 1], np.where(WEIGHTS > 1.5, 5 + X[:, 0], np.nan)][:600]
    model = SLFNRegressor(algo, hidden=20, epochs=9).fit(X[:600], T)
    assert np.abs(model.predict(X[600:900]) - np.c_[X[:, 1], 5 + X[:, 0]][600:900]).mean(axis=0).max() < 0.1


@pytest.mark.parametrize("activation", ["tanh", "gaussian"])
@pytest.mark.parametrize("loss", TARGETS)
def test_the_gradients_match_finite_differences(problem_of, loss, activation):
    y, rng = TARGETS[loss], np.random.default_rng(0)
    overrides = {"loss": loss, "ridge": RIDGE, "hidden": 3, "activation": activation}
    problem = problem_of(X[:200], y[:200], WEIGHTS[:200], task_of(y), **overrides)
    W, U, direction = problem.sample(rng), rng.normal(size=(4, problem.outputs)), rng.normal(size=(4, 3))
    ahead, behind = (problem.at(W + step * direction).loss for step in (1e-3, -1e-3))
    slope = np.vdot(problem.gradient(problem.at(W)), direction)
    assert slope == pytest.approx((ahead - behind) / 2e-3, rel=1e-2)

    def mean_loss(both):
        return problem.at(both[: W.size].reshape(W.shape), both[W.size :].reshape(U.shape)).loss / 200

    halves = [problem.gradients(W, U, take(problem.examples, slice(first, None, 2))) for first in (0, 1)]
    mean = np.mean([np.r_[for_W.ravel(), for_U.ravel()] for for_W, for_U in halves], axis=0)
    expected = optimize.approx_fprime(np.r_[W.ravel(), U.ravel()], mean_loss, 1e-7)
    np.testing.assert_allclose(mean, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("loss", TARGETS)
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_learns_with_every_loss_in_memory_and_streamed(algo, loss):
    y, settings = TARGETS[loss], Settings(algo, loss=loss, hidden=20, epochs=3, ridge=0.01, patience=None)
    settings = settings.changed({"algo.decay": 0.01} if algo == "lbfgs" else {})
    rows = chunks_of(X[:N], y[:N])
    held, streamed = (
        fit(settings, TrainingData(replace(rows, place=place), None, task_of(y))).model.predict(X[N:])[:, 0]
        for place in ("memory", "disk")
    )
    np.testing.assert_array_equal(streamed, held)
    if y is LABELS:
        assert np.mean(held == y[N:]) > 0.65
    else:
        assert np.mean((held - y[N:]) ** 2) < 0.35 * y.var()


@pytest.mark.parametrize("algo", ["elm", "a_usa", "lbfgs"])
def test_huber_halves_the_error_that_outliers_cause(algo):
    spoilt = NOISY + 10 * (np.arange(len(X)) % 10 == 0)
    squared, huber = (
        SLFNRegressor(algo, loss=loss, hidden=32, epochs=30).fit(X[:4000], spoilt[:4000]).predict(X[4000:])
        - NOISY[4000:]
        for loss in ("squared", "huber")
    )
    assert np.mean(huber**2) ** 0.5 < 0.5 * np.mean(squared**2) ** 0.5


@pytest.mark.parametrize("algo", ["elm", "a_usa", "lbfgs"])
def test_a_quantile_covers_its_share_of_new_rows(algo):
    model = SLFNRegressor(algo, loss=Quantile(0.9), hidden=32, epochs=30).fit(X[:1000], NOISY[:1000])
    assert 0.87 <= np.mean(NOISY[1000:] < model.predict(X[1000:])) <= 0.93


@pytest.mark.parametrize("algo", ["elm", "adam"])
def test_a_poisson_model_predicts_large_counts_and_is_saved_with_its_link(algo, tmp_path):
    model = SLFNRegressor(algo, loss="poisson", hidden=32, epochs=9).fit(X[:N], 1e4 * COUNTS[:N])
    assert np.abs(np.log(model.predict(X[N:]) / 1e4) - 2 - CLEAN[N:]).mean() < 0.1
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(load(tmp_path / "model.npz").predict(X[N:]), model.predict(X[N:]))


@dataclass
class Linear(ELM):
    least_squares_only = True


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (SLFNClassifier(loss="huber"), LABELS, "loss=huber is for regression"),
        (SLFNRegressor(loss="cross_entropy"), NOISY, "loss=cross_entropy is for classification"),
        (SLFNRegressor(loss="poisson"), NOISY, "loss=poisson needs targets of at least 0"),
        (SLFNRegressor(Linear(), loss="huber"), NOISY, r"algo=\S*Linear .* loss=huber"),
        (SLFNRegressor(metric="auc"), NOISY, "metric=auc does not apply"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(model, y, message):
    with pytest.raises(SlfnError, match=message):
        model.fit(X[:100], y[:100])
