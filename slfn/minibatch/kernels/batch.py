"""The parts of a mini-batch step that every kind of unit shares: its rows, the output layer, the update."""

import math
import operator

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INLINED, kernel
from slfn.core.kernels.elementwise import exp, in_place
from slfn.core.kernels.units import column_sums
from slfn.core.kernels.vectors import prefetch

_ROWS_AHEAD = 6
_exp, _times = in_place(exp), in_place(operator.mul)


@kernel
def noisy_rows(X: np.ndarray, rows: np.ndarray, noise: np.ndarray, out: np.ndarray) -> None:
    """out ← X[rows] + noise, which is read as a matrix of out's shape."""
    for i in range(len(rows)):
        coming = np.intp(X.ctypes.data) + rows[min(i + _ROWS_AHEAD, len(rows) - 1)] * X.strides[0]
        prefetch((coming, X.strides[0]))
        x, row, jitter = X[rows[i]], out[i], noise[i * X.shape[1] :]
        for j in range(len(x)):
            row[j] = x[j] + jitter[j]


@njit(**INLINED)
def _squared_error(
    Y: np.ndarray, bias: np.ndarray, T: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> float:
    loss = 0.0
    for i in range(len(Y)):
        row, weight = rows[i], weights[rows[i]]
        for j in range(Y.shape[1]):
            miss = Y[i, j] + bias[j] - T[row, j]
            loss += weight * miss * miss
            Y[i, j] = (weight + weight) * miss
    return loss


@njit(**INLINED)
def _cross_entropy(
    Y: np.ndarray, bias: np.ndarray, T: np.ndarray, weights: np.ndarray, rows: np.ndarray, bounds: np.ndarray
) -> float:
    loss, zero = 0.0, Y.dtype.type(0)
    for i in range(len(Y)):
        for target in range(len(bounds) - 1):
            classes = range(np.uint64(bounds[target]), np.uint64(bounds[target + 1]))
            top, right = Y.dtype.type(-np.inf), zero
            for j in classes:
                top = top if top > Y[i, j] + bias[j] else Y[i, j] + bias[j]
            for j in classes:
                Y[i, j] = Y[i, j] + bias[j] - top
                right += Y[i, j] if T[rows[i], j] > zero else zero
            loss -= weights[rows[i]] * right
    _exp(0, (Y,))  # all at once: a row of a few classes is too short for the vector units
    for i in range(len(Y)):
        for target in range(len(bounds) - 1):
            classes = range(np.uint64(bounds[target]), np.uint64(bounds[target + 1]))
            total, weight = zero, weights[rows[i]]
            for j in classes:
                total += Y[i, j]
            loss += weight * math.log(total)
            share = weight / total
            for j in classes:
                Y[i, j] = share * Y[i, j] - (weight if T[rows[i], j] > zero else zero)
    return loss


@kernel
def output_layer(
    H: np.ndarray,
    mask: np.ndarray,
    U: np.ndarray,
    T: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    U_gradient: np.ndarray,
) -> tuple[np.ndarray, float]:
    """The slope for H and the loss, of these rows of T and the weights. Dropout's mask may be empty.

    The loss is the cross-entropy of a softmax between each two bounds or, without bounds, squared error.
    """
    E, Y = np.empty(H.shape, H.dtype), np.empty((len(H), T.shape[1]), H.dtype)
    if len(mask):
        H = H.copy()
        _times(0, (H, mask))
    np.dot(H, U[:-1], Y)
    if len(bounds):  # either way, Y becomes the slope for the outputs
        loss = _cross_entropy(Y, U[-1], T, weights, rows, bounds)
    else:
        loss = _squared_error(Y, U[-1], T, weights, rows)
    column_sums(Y, U_gradient[-1])
    np.dot(H.T, Y, U_gradient[:-1])
    np.dot(Y, U[:-1].T, E)
    if len(mask):
        _times(0, (E, mask))
    return E, loss


@kernel
def adam_step(
    weights: np.ndarray,
    slope: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    pull: np.ndarray,
    rate: float,
    beta1: float,
    beta2: float,
) -> None:
    """One Adam update on the gradient slope + pull ∘ weights."""
    real = weights.dtype.type
    step, keep_mean, keep_square = real(rate), real(beta1), real(beta2)
    zero, one, tiny, epsilon = real(0), real(1), real(1e-15), real(1e-8)
    for j in range(len(weights)):
        g = slope[j] + pull[j] * weights[j]
        m = keep_mean * mean[j] + (one - keep_mean) * g
        v = keep_square * square[j] + (one - keep_square) * (g * g + tiny * tiny)
        w = weights[j] - step * m / (np.sqrt(v) + epsilon)
        # A dead unit's weights and moments would otherwise fade into denormal numbers.
        mean[j] = zero if abs(m) < tiny else m
        weights[j] = zero if abs(w) < tiny else w
        square[j] = v
