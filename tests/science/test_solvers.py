"""The solvers and the choice of the ridge, against SciPy, and the switch from float32 to float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

from slfn import SLFNRegressor, SlfnWarning
from slfn.core.linalg.ridge import ridge_path
from slfn.core.linalg.sums import Gram
from slfn.solvers import orthonormalise

SOLVERS = ["cholesky", "qr", "svd", "gram_schmidt"]


@pytest.mark.parametrize("output_bias", [True, False])
@pytest.mark.parametrize("ridge", [0.0, 0.5])
@pytest.mark.parametrize("solver", SOLVERS)
def test_solvers_agree_with_scipy(problem_of, rows, solver, ridge, output_bias):
    X, T = rows
    roots = np.random.default_rng(0).uniform(0, 2, (len(X), 1))
    problem = problem_of(
        X, T, roots[:, 0] ** 2, solver=solver, ridge=ridge, hidden=20, output_bias=output_bias
    )
    point = problem.at(3 * problem.sample(np.random.default_rng(0)))
    H = np.c_[problem.hidden_outputs(X, point.W), np.full(len(X), float(output_bias))]
    A = np.r_[roots * H, np.sqrt(ridge) * np.eye(20, 21)]
    B = np.r_[roots * T, np.zeros((20, 2))]
    expected = linalg.lstsq(A, B)[0]
    np.testing.assert_allclose(point.U, expected, atol=1e-7)
    assert point.loss == pytest.approx(((A @ expected - B) ** 2).sum())


@pytest.mark.parametrize("solver", SOLVERS)
def test_repeated_units_are_reported_and_change_no_prediction(problem_of, rows, solver):
    problem = problem_of(*rows, solver=solver, hidden=12)
    W = 3 * problem.sample(np.random.default_rng(0))
    with pytest.warns(SlfnWarning, match="linearly dependent"):
        doubled = problem.at(np.c_[W, W])
    assert doubled.loss == pytest.approx(problem.at(W).loss)
    assert problem.at(doubled.W, doubled.U).loss == pytest.approx(doubled.loss)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(1, 40), st.integers(0, 8), st.integers(0, 100))
def test_a_further_neuron_leaves_gram_schmidts_earlier_weights_unchanged(units, decades, seed):
    rng = np.random.default_rng(seed)
    mixing = linalg.qr(rng.normal(size=(units + 1, units + 1)))[0]
    H = rng.normal(size=(90, units + 1)) * np.logspace(0, -decades, units + 1) @ mixing
    T = rng.normal(size=90)
    before, _ = orthonormalise(H[:, :-1])
    after, R = orthonormalise(H)
    np.testing.assert_allclose((after @ T)[:-1], before @ T, atol=1e-13 * 10**decades)
    np.testing.assert_allclose(after @ after.T, np.eye(units + 1), atol=1e-11)
    np.testing.assert_allclose(after.T @ R, H, atol=1e-12)
    assert not np.tril(R, -1).any()


@pytest.mark.parametrize("units", [1, 25, 90])
def test_the_ridge_path_is_generalised_cross_validation(units):
    rng = np.random.default_rng(0)
    H = np.c_[np.ones(60), rng.normal(size=(60, units))]
    T = H[:, 1:2] + rng.normal(size=(60, 2))
    path = ridge_path(Gram.of(H, T), units, output_bias=True, rows=60)
    scored = np.flatnonzero(np.isfinite(path.scores) & (path.ridges > 1e-3))
    for i in scored:
        hat = H @ linalg.solve(H.T @ H + np.diag([0] + [path.ridges[i]] * units), H.T)
        assert path.scores[i] == pytest.approx(((T - hat @ T) ** 2).sum() / (60 - 1.4 * hat.trace()) ** 2)
    assert len(scored) > 5


def test_automatic_ridge_rises_with_the_noise(rows):
    X = rows[0][:400]
    noise = np.random.default_rng(0).normal(size=400)
    ridges = [
        SLFNRegressor("elm").fit(X, np.sin(2 * X[:, 0]) + level * noise).params_["ridge"]
        for level in (0, 0.1, 3)
    ]
    assert ridges[0] < ridges[1] / 10 < ridges[2] / 100


@pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
@pytest.mark.parametrize("separation", [1e-4, 3e-5])
@pytest.mark.parametrize(("count", "hidden"), [(5000, 32), (8000, 128), (12_000, 520)])
def test_the_default_precision_finds_a_signal_between_nearly_equal_columns(count, hidden, separation):
    common, y = np.random.default_rng(1).normal(size=(2, count + 1000))
    X = np.c_[common, common + separation * y].astype(np.float32)
    model = SLFNRegressor("elm", hidden=hidden).fit(X[:count], y[:count])
    assert model.score(X[count:], y[count:]) > 0.98


def test_faint_directions_without_signal_leave_a_large_fit_in_float32():
    common, noise, other = np.random.default_rng(1).normal(size=(3, 8000))
    model = SLFNRegressor("elm", hidden=128).fit(np.c_[common, common + 1e-4 * other], common + noise)
    assert model.params_["dtype"] == "float32"


@pytest.mark.parametrize("solver", SOLVERS)
def test_lost_float32_precision_is_cured_and_reported(rows, solver):
    X = rows[0][:, :2]
    y = np.sin(4 * rows[0][:, 0]) * rows[0][:, 1]
    settings = {"algo": "elm", "hidden": 40, "ridge": 1e-9, "solver": solver, "init": "uniform"}
    with pytest.warns(SlfnWarning, match="float64"):
        cured = SLFNRegressor(dtype="float32", **settings).fit(X, y)
    assert cured.params_["dtype"] == "float64"
    np.testing.assert_allclose(
        cured.predict(X), SLFNRegressor(dtype="float64", **settings).fit(X, y).predict(X), atol=1e-3
    )
