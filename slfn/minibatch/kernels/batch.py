"""What a mini-batch step does for every kind of unit: gather its rows, run the output layer, and update."""

import operator
from typing import NamedTuple

import numpy as np

from slfn.core.kernels.compiling import kernel
from slfn.core.kernels.elementwise import in_place
from slfn.core.kernels.units import column_sums
from slfn.core.kernels.vectors import prefetch
from slfn.minibatch.kernels.losses import (
    CROSS_ENTROPY,
    SQUARED,
    cross_entropy,
    elementwise_loss,
    squared_error,
)

_ROWS_AHEAD = 6
_multiply = in_place(operator.mul)


class Objective(NamedTuple):
    """A loss of `LOSS_CODES`, and what it needs to know of each row of a pool."""

    loss_code: int
    parameters: np.ndarray  # LOSS_PARAMETERS × outputs
    class_bounds: np.ndarray
    T: np.ndarray
    offsets: np.ndarray  # without rows if there are none
    row_weights: np.ndarray


@kernel
def noisy_rows(X: np.ndarray, rows: np.ndarray, noise: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to X[rows] plus the noise, which is read as a matrix of that shape."""
    for i in range(len(rows)):
        coming = np.intp(X.ctypes.data) + rows[min(i + _ROWS_AHEAD, len(rows) - 1)] * X.strides[0]
        prefetch((coming, X.strides[0]))
        source = X[rows[i]]
        row = out[i]
        row_noise = noise[i * X.shape[1] :]
        for j in range(len(source)):
            row[j] = source[j] + row_noise[j]


@kernel
def output_layer(
    H: np.ndarray,
    mask: np.ndarray,
    U: np.ndarray,
    objective: Objective,
    rows: np.ndarray,
    U_gradient: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Set the gradient for U on these rows. Return the gradient for H, and the loss.

    `mask` is dropout's, and may be empty.
    """
    code, parameters, class_bounds, T, offsets, weights = objective
    H_gradient = np.empty(H.shape, H.dtype)
    Y = np.empty((len(H), T.shape[1]), H.dtype)
    if len(mask):
        H = H.copy()
        _multiply(0, (H, mask))
    np.dot(H, U[:-1], Y)
    if len(offsets):
        for i in range(len(Y)):
            for j in range(Y.shape[1]):
                Y[i, j] += offsets[rows[i], j]
    # Each of these turns Y into the gradient for the outputs.
    if code == SQUARED:
        loss = squared_error(Y, U[-1], T, weights, rows)
    elif code == CROSS_ENTROPY:
        loss = cross_entropy(Y, U[-1], T, weights, rows, class_bounds)
    else:
        loss = elementwise_loss(Y, U[-1], T, weights, rows, code, parameters)
    column_sums(Y, U_gradient[-1])
    np.dot(H.T, Y, U_gradient[:-1])
    np.dot(Y, U[:-1].T, H_gradient)
    if len(mask):
        _multiply(0, (H_gradient, mask))
    return H_gradient, loss


@kernel
def adam_step(
    weights: np.ndarray,
    gradient: np.ndarray,
    first_moment: np.ndarray,
    second_moment: np.ndarray,
    penalties: np.ndarray,
    rate: float,
    beta1: float,
    beta2: float,
) -> None:
    """Make one Adam update along gradient + penalties ∘ weights. The rate includes the bias correction."""
    real = weights.dtype.type  # every constant has the weights' type, so that the loop stays in it
    step, keep_first, keep_second = real(rate), real(beta1), real(beta2)
    zero, one, tiny, epsilon = real(0), real(1), real(1e-15), real(1e-8)
    for j in range(len(weights)):
        g = gradient[j] + penalties[j] * weights[j]
        m = keep_first * first_moment[j] + (one - keep_first) * g
        v = keep_second * second_moment[j] + (one - keep_second) * (g * g + tiny * tiny)
        w = weights[j] - step * m / (np.sqrt(v) + epsilon)
        # A dead unit's weights and moments would otherwise fade into denormal numbers.
        first_moment[j] = zero if abs(m) < tiny else m
        weights[j] = zero if abs(w) < tiny else w
        second_moment[j] = v


@kernel
def keep_signs(weights: np.ndarray, signs: np.ndarray) -> None:
    """Set each weight that has crossed to the wrong sign to zero. `signs` is empty if all are free."""
    zero = weights.dtype.type(0)
    for j in range(len(signs)):
        weights[j] = zero if weights[j] * signs[j] < zero else weights[j]
