"""The built-in losses on a mini-batch. Each returns the summed loss, and turns Y into its gradient.

Row i of Y belongs to row `rows[i]` of the targets T and of the row weights.
"""

import math

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INLINED, INNER
from slfn.core.kernels.elementwise import exp, in_place
from slfn.core.kernels.vectors import short_loop

LOSS_CODES = {
    name: code
    for code, name in enumerate(
        ("squared", "cross_entropy", "huber", "quantile", "poisson", "gamma", "tweedie")
    )
}
SQUARED, CROSS_ENTROPY, _HUBER, _QUANTILE, _POISSON, _GAMMA, _TWEEDIE = LOSS_CODES.values()
LOSS_PARAMETERS = 2  # for each output, at most
_exp = in_place(exp)


@njit(**INLINED)
def squared_error(
    Y: np.ndarray, bias: np.ndarray, T: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> float:
    loss = 0.0
    for i in range(len(Y)):
        row = rows[i]
        weight = weights[row]
        for j in range(Y.shape[1]):
            short_loop()
            residual = Y[i, j] + bias[j] - T[row, j]
            loss += weight * residual * residual
            Y[i, j] = (weight + weight) * residual
    return loss


@njit(**INLINED)
def cross_entropy(
    Y: np.ndarray, bias: np.ndarray, T: np.ndarray, weights: np.ndarray, rows: np.ndarray, bounds: np.ndarray
) -> float:
    """Each target has a softmax of its own, over the outputs between two of the bounds."""
    loss = 0.0
    zero = Y.dtype.type(0)
    for i in range(len(Y)):
        for target in range(len(bounds) - 1):
            classes = range(np.uint64(bounds[target]), np.uint64(bounds[target + 1]))
            largest = Y.dtype.type(-np.inf)
            for j in classes:
                short_loop()
                largest = largest if largest > Y[i, j] + bias[j] else Y[i, j] + bias[j]
            true_logit = zero
            for j in classes:
                short_loop()
                Y[i, j] = Y[i, j] + bias[j] - largest
                true_logit += Y[i, j] if T[rows[i], j] > zero else zero
            loss -= weights[rows[i]] * true_logit
    _exp(0, (Y,))  # all at once: a row of a few classes is too short for the vector units
    for i in range(len(Y)):
        weight = weights[rows[i]]
        for target in range(len(bounds) - 1):
            classes = range(np.uint64(bounds[target]), np.uint64(bounds[target + 1]))
            total = zero
            for j in classes:
                short_loop()
                total += Y[i, j]
            loss += weight * math.log(total)
            scale = weight / total
            for j in classes:
                short_loop()
                Y[i, j] = scale * Y[i, j] - (weight if T[rows[i], j] > zero else zero)
    return loss


@njit(**INNER)
def _value_and_slope(code: int, y: float, t: float, first: float, second: float) -> tuple[float, float]:
    """Evaluate a loss of `slfn.losses` for one output, with the parameters that its `kernel` method gives."""
    residual = y - t
    if code == _HUBER:
        clipped = first if residual > first else -first if residual < -first else residual
        return clipped * (2 * residual - clipped), 2 * clipped
    if code == _QUANTILE:
        distance = abs(residual) / second
        tail = math.exp(-40.0 if distance > 40 else -distance)
        if residual > 0:
            return (1 - first) * residual + second * math.log1p(tail), 1 / (1 + tail) - first
        return -first * residual + second * math.log1p(tail), tail / (1 + tail) - first
    if code == _POISSON:
        error = math.exp(y) - t
        return 2 * (error + (t * (math.log(t) - y) if t > 0 else 0.0)), 2 * error
    if code == _GAMMA:
        ratio = t * math.exp(-y)
        return 2 * (y - math.log(t) + ratio - 1), 2 * (1 - ratio)
    low, high = 1 - first, 2 - first
    expected = math.exp(high * y)
    observed = t * math.exp(low * y)
    return 2 * (t**high / (low * high) - observed / low + expected / high), 2 * (expected - observed)


@njit(**INLINED)
def elementwise_loss(
    Y: np.ndarray,
    bias: np.ndarray,
    T: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    code: int,
    parameters: np.ndarray,
) -> float:
    """Any of the other losses, in float64. `parameters` has a column for each output."""
    loss = 0.0
    for i in range(len(Y)):
        row = rows[i]
        for j in range(Y.shape[1]):
            y = np.float64(Y[i, j] + bias[j])
            value, slope = _value_and_slope(
                code, y, np.float64(T[row, j]), parameters[0, j], parameters[1, j]
            )
            loss += weights[row] * value
            Y[i, j] = weights[row] * slope
    return loss
