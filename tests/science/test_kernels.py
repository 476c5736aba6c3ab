import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from scipy.special import expit, log_softmax

from slfn.core import kernels
from slfn.core.rows.moments import Moments
from slfn.minibatch.kernels import batch
from slfn.minibatch.kernels.losses import CROSS_ENTROPY
from slfn.minibatch.kernels.product import product

REFERENCES = {
    "sigmoid": expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "sine": np.sin,
    "gaussian": lambda z: np.exp(-z),
}


def activated(name, z):
    Z = z.reshape(1, -1).copy()
    kernels.activate(kernels.CODES[name], Z, 0, np.zeros_like(z), z[:0])
    return Z[0]


@pytest.mark.parametrize(("dtype", "bound"), [(np.float32, 3e-7), (np.float64, 2e-15)])
@pytest.mark.parametrize("name", REFERENCES)
def test_fast_functions_keep_their_error_bounds(name, dtype, bound):
    z = np.linspace(0 if name == "gaussian" else -100, 100, 400_001).astype(dtype)
    assert np.abs(activated(name, z) - REFERENCES[name](z.astype(np.float64))).max() < bound


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", REFERENCES)
def test_nan_is_not_hidden(name, dtype):
    assert np.isnan(activated(name, np.full(67, np.nan, dtype))).all()


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "gaussian", "sine"])
def test_saturated_units_stay_bounded_and_clear_of_denormals(name):
    z = np.float32([1e3, 1e10, 3e38] * 20) * np.tile(np.float32([1, 1 if name == "gaussian" else -1]), 30)
    H = activated(name, z)
    assert np.abs(H).max() <= 1.001
    assert ((H == 0) | (np.finfo(np.float32).tiny <= H * H)).all()


def test_softmax_loss_and_slope_match_scipy():
    rng = np.random.default_rng(0)
    H = rng.normal(size=(9, 4))
    U = 4 * rng.normal(size=(5, 5))
    weights = rng.random(9)
    Y = H @ U[:-1] + U[-1]
    hot = np.c_[np.eye(2)[rng.integers(2, size=9)], np.eye(3)[rng.integers(3, size=9)]]
    logs = np.c_[log_softmax(Y[:, :2], axis=1), log_softmax(Y[:, 2:], axis=1)]
    U_gradient = np.empty_like(U)
    bounds = np.array([0, 2, 5])
    no_offsets = np.zeros((0, 0))
    objective = batch.Objective(CROSS_ENTROPY, np.zeros((2, 5)), bounds, 2 * hot - 1, no_offsets, weights)
    E = np.empty_like(H)
    loss = batch.output_layer(
        H, U, objective, np.arange(9), E, U_gradient, np.empty((9, 5)), np.empty((5, 4))
    )
    slopes = weights[:, None] * (np.exp(logs) - hot)
    assert loss == pytest.approx(-weights @ (logs * hot).sum(axis=1))
    np.testing.assert_allclose(E, slopes @ U[:-1].T, atol=1e-12)
    np.testing.assert_allclose(U_gradient, np.vstack([H.T @ slopes, slopes.sum(axis=0)]), atol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 300), st.integers(1, 70), st.integers(0, 2))
def test_units_among_other_columns_are_activated_and_shifted(rows, units, first):
    rng = np.random.default_rng(rows)
    frame = rng.normal(size=(rows + 1, first + units + 2))
    bias, shift = rng.normal(size=(2, units))
    expected = expit(frame[:-1, first:-2] + bias) - shift
    beyond = frame[-1].copy()
    kernels.activate(kernels.CODES["sigmoid"], frame[:-1], first, bias, shift)
    np.testing.assert_allclose(frame[:-1, first:-2], expected, atol=1e-14)
    np.testing.assert_array_equal(frame[-1], beyond)


@njit("void(float32[:, :], float32[:, :], float32[:, :])")
def small_product(A, B, C):
    product(A, B, C)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(0, 20), st.integers(0, 9), st.integers(1, 70), st.sampled_from("CF"))
def test_the_small_product_matches_numpy_and_writes_only_its_result(rows, terms, columns, order):
    rng = np.random.default_rng(rows)
    A = np.asarray(rng.standard_normal((rows, terms), np.float32), order=order)
    B = rng.standard_normal((terms, columns), np.float32)
    frame = np.full((rows + 2, columns + 2), 7, np.float32)
    small_product(A, B, frame[1:-1, 1:-1])
    np.testing.assert_allclose(frame, np.pad(A @ B, 1, constant_values=7), atol=1e-5)


def test_adam_step_is_the_printed_update():
    weights, slope, mean, square, penalties = np.random.default_rng(0).random((5, 40))
    g = slope + penalties * weights
    expected = weights - 0.1 * (0.9 * mean + 0.1 * g) / (np.sqrt(0.99 * square + 0.01 * g**2) + 1e-8)
    batch.adam_step(weights, slope, mean, square, penalties, np.zeros(0), 0.1, (0.9, 0.99))
    np.testing.assert_allclose(weights, expected)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 100), st.integers(0, 1000), st.sampled_from([(0.0, "f"), (0.0, "d"), (1e9, "d")]))
def test_merged_column_statistics_match_numpy(count, seed, kind):
    offset, dtype = kind
    rng = np.random.default_rng(seed)
    X = (offset + rng.normal(size=(count, 1 + seed % 20))).astype(dtype)
    weights = rng.integers(0, 3, count) * 1.0
    cut = seed % (count - 1) + 1
    weights[seed % count] = 1
    moments = Moments.of(X[:cut], weights[:cut]) + Moments.of(X[cut:], weights[cut:])
    repeated = np.repeat(X.astype(float), weights.astype(int), axis=0)
    np.testing.assert_allclose(moments.mean, repeated.mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(moments.deviation, repeated.std(axis=0), atol=1e-4 if offset else 1e-9)
    np.testing.assert_array_equal([moments.low, moments.high], [repeated.min(axis=0), repeated.max(axis=0)])
