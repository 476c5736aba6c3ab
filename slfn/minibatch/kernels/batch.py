"""What a mini-batch step does for every kind of unit: gather its rows, run the output layer, and update."""

from typing import NamedTuple

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INLINED, kernel
from slfn.core.kernels.vectors import prefetch, short_loop
from slfn.minibatch.kernels.losses import (
    CROSS_ENTROPY,
    SQUARED,
    cross_entropy,
    elementwise_loss,
    squared_error,
)
from slfn.minibatch.kernels.product import product

_ROWS_AHEAD = 6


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
    """Set the first columns of `out` to X[rows] plus the noise, which is empty or read as such a matrix."""
    for i in range(len(rows)):
        coming = np.intp(X.ctypes.data) + rows[min(i + _ROWS_AHEAD, len(rows) - 1)] * X.strides[0]
        prefetch((coming, X.strides[0]))
        source = X[rows[i]]
        row = out[i]
        for j in range(len(source)):
            row[j] = source[j]
        if len(noise):
            row_noise = noise[i * X.shape[1] :]
            for j in range(len(source)):
                row[j] += row_noise[j]


@njit(**INLINED)
def transpose(A: np.ndarray, out: np.ndarray) -> None:
    """Set out[j, i] to A[i, j]. `out` may be larger."""
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            out[j, i] = A[i, j]


@njit(**{**INLINED, "fastmath": {"contract", "reassoc"}})  # so that a vector of terms is added at a time
def _times_transposed(H: np.ndarray, U_transposed: np.ndarray, Y: np.ndarray) -> None:
    """Multiply row by row, since a few outputs would not fill the vectors of `product`."""
    for i in range(len(H)):
        for k in range(len(U_transposed)):
            output = H.dtype.type(0)
            for j in range(H.shape[1]):
                output += H[i, j] * U_transposed[k, j]
            Y[i, k] = output


@kernel
def output_layer(
    H: np.ndarray,
    U: np.ndarray,
    objective: Objective,
    rows: np.ndarray,
    H_gradient: np.ndarray,
    U_gradient: np.ndarray,
    Y: np.ndarray,
    transposed: np.ndarray,
) -> float:
    """Set the gradients for H and for U on these rows, and return the loss.

    It overwrites Y, which is rows × outputs, and `transposed`, which is outputs × units.
    """
    T, weights = objective.T, objective.row_weights
    units = H.shape[1]
    bias = U[units]
    transpose(U[:units], transposed)
    _times_transposed(H, transposed, Y)
    if len(objective.offsets):
        for i in range(len(Y)):
            for k in range(len(bias)):
                short_loop()
                Y[i, k] += objective.offsets[rows[i], k]
    # Each of these turns Y into the gradient for the outputs.
    if objective.loss_code == SQUARED:
        loss = squared_error(Y, bias, T, weights, rows)
    elif objective.loss_code == CROSS_ENTROPY:
        loss = cross_entropy(Y, bias, T, weights, rows, objective.class_bounds)
    else:
        loss = elementwise_loss(Y, bias, T, weights, rows, objective.loss_code, objective.parameters)
    product(Y, transposed, H_gradient)
    product(Y.T, H, transposed)
    transpose(transposed, U_gradient)
    for k in range(len(bias)):
        bias_gradient = H.dtype.type(0)
        for i in range(len(Y)):
            bias_gradient += Y[i, k]
        U_gradient[units, k] = bias_gradient
    return loss


@kernel
def adam_step(
    weights: np.ndarray,
    gradient: np.ndarray,
    first_moment: np.ndarray,
    second_moment: np.ndarray,
    penalties: np.ndarray,
    signs: np.ndarray,
    rate: float,
    betas: tuple[float, float],
) -> None:
    """Make one Adam update along gradient + penalties ∘ weights, of as many weights as have penalties.

    The rate includes the bias correction. A weight that crosses to the other side of its sign in `signs`
    is set to zero. `signs` is empty if all are free.
    """
    real = weights.dtype.type  # every constant has the weights' type, so that the loop stays in it
    step, keep_first, keep_second = real(rate), real(betas[0]), real(betas[1])
    zero, one, tiny, epsilon = real(0), real(1), real(1e-15), real(1e-8)
    for j in range(len(penalties)):
        g = gradient[j] + penalties[j] * weights[j]
        m = keep_first * first_moment[j] + (one - keep_first) * g
        v = keep_second * second_moment[j] + (one - keep_second) * (g * g + tiny * tiny)
        w = weights[j] - step * m / (np.sqrt(v) + epsilon)
        # A dead unit's weights and moments would otherwise fade into denormal numbers.
        first_moment[j] = zero if abs(m) < tiny else m
        weights[j] = zero if abs(w) < tiny else w
        second_moment[j] = v
    for j in range(len(signs)):
        weights[j] = zero if weights[j] * signs[j] < zero else weights[j]
