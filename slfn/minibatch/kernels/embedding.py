"""Mini-batch steps that learn a code with the network: each row looks up two knots for each column.

The rows hold positions among knots. A column has up to `CURVES` curves, which lie side by side in a table of
that width. The loops always move a whole row of it, and the next column overwrites what was too much.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INLINED, kernel
from slfn.minibatch.kernels.batch import adam_step
from slfn.minibatch.kernels.steps import Batches, NetworkState, both_layers

CURVES = 4
BETAS = 0.9, 0.99


class EmbeddingState(NamedTuple):
    """A column's curves are its factor × (`fixed` + what it has learned, less the mean of that).

    `weights` holds a rise for each knot and curve, and then the factors. Along a number, the rises add up
    from knot to knot, so that one step moves a whole side of a curve. Among levels each stands alone.
    """

    first_knots: np.ndarray  # of each column, and then the number of knots
    first_inputs: np.ndarray  # likewise
    is_numeric: np.ndarray  # 1 for a number, 0 for a category
    shares: np.ndarray
    fixed: np.ndarray
    gains: np.ndarray  # these multiply the rises, and so set their steps
    shapes: np.ndarray  # the curves before their factors, and a spare row
    weights: np.ndarray
    gradient: np.ndarray
    first_moment: np.ndarray
    second_moment: np.ndarray
    penalties: np.ndarray


class Regularisation(NamedTuple):
    """After a step at the rate 1, a weight loses a share, its decay, and then an amount, its shrinkage."""

    decays: np.ndarray
    shrinkages: np.ndarray
    average: np.ndarray


@kernel
def shape_curves(code: EmbeddingState, weights: np.ndarray) -> None:
    """code.shapes ← what these weights make."""
    rises, zero = weights[: code.fixed.size].reshape(code.fixed.shape), weights.dtype.type(0)
    for j, ordered in enumerate(code.is_numeric):
        knots = range(np.uint64(code.first_knots[j]), np.uint64(code.first_knots[j + 1]))
        for c in range(min(CURVES, code.first_inputs[j + 1] - code.first_inputs[j])):
            height = mean = zero
            for k in knots:
                height = ordered * height + code.gains[k, c] * rises[k, c]
                code.shapes[k, c] = height
                mean += code.shares[k] * height
            for k in knots:
                code.shapes[k, c] += code.fixed[k, c] - mean


@njit(**INLINED)
def _between(position: np.float32, first_knot: np.int64) -> tuple[np.uint64, np.float32]:
    """Where the knot below starts in a flat table, and the share of the way to the next."""
    below = np.int32(position)
    return np.uint64(CURVES * (first_knot + below)), position - type(position)(below)


@kernel
def embed(code: EmbeddingState, X: np.ndarray, rows: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The network's inputs for these rows, plus the noise, which is read as a matrix of their shape."""
    shape_curves(code, code.weights)
    table, factors, width = code.shapes.ravel(), code.weights[code.fixed.size :], code.first_inputs[-1]
    inputs = np.empty(len(rows) * width + CURVES, X.dtype)
    for i in range(len(rows)):
        for j, position in enumerate(X[rows[i]]):
            low, share = _between(position, code.first_knots[j])
            at, high = np.uint64(i * width + code.first_inputs[j]), factors[j] * share
            rest = factors[j] - high
            for c in range(np.uint64(CURVES)):
                inputs[at + c] = rest * table[low + c] + high * table[low + c + np.uint64(CURVES)]
    for n in range(len(rows) * width):
        inputs[n] += noise[n]
    return inputs[:-CURVES].reshape(len(rows), width)


@kernel
def embedding_gradient(
    code: EmbeddingState, X: np.ndarray, rows: np.ndarray, E: np.ndarray, W: np.ndarray
) -> None:
    """code.gradient ← the gradient, given E, the one for the units' inputs in the rows last embedded."""
    width, zero = code.first_inputs[-1], X.dtype.type(0)
    for_inputs, table = np.zeros(len(rows) * width + CURVES, X.dtype), np.zeros(code.shapes.size, X.dtype)
    np.dot(E, W[:-1].T, for_inputs[:-CURVES].reshape(len(rows), width))
    for i in range(len(rows)):
        for j, position in enumerate(X[rows[i]]):
            low, share = _between(position, code.first_knots[j])
            at = np.uint64(i * width + code.first_inputs[j])
            for c in range(np.uint64(CURVES)):
                slope = for_inputs[at + c]
                table[low + c] += slope - share * slope
                table[low + c + np.uint64(CURVES)] += share * slope
    for_curves, rises = table.reshape(code.shapes.shape), code.fixed.size
    for_rises = code.gradient[:rises].reshape(code.fixed.shape)
    for j, ordered in enumerate(code.is_numeric):
        first, last, for_factor = code.first_knots[j], code.first_knots[j + 1], zero
        for c in range(min(CURVES, code.first_inputs[j + 1] - code.first_inputs[j])):
            total = above = zero
            for k in range(np.uint64(first), np.uint64(last)):
                total += for_curves[k, c]
                for_factor += for_curves[k, c] * code.shapes[k, c]
            for back in range(last - first):
                k = np.uint64(last - 1 - back)  # type: ignore[assignment]
                above = ordered * above + (for_curves[k, c] - total * code.shares[k])
                for_rises[k, c] = code.weights[rises + j] * code.gains[k, c] * above
        code.gradient[rises + j] = for_factor


@njit(**INLINED)
def _settle(weights: np.ndarray, settling: Regularisation, rate: float, newest: float) -> None:
    real = weights.dtype.type
    step, share, zero, tiny = real(rate), real(newest), real(0), real(1e-15)
    decay, shrink, average = settling.decays, settling.shrinkages, settling.average
    for j in range(len(weights)):
        w, most = weights[j] - step * decay[j] * weights[j], step * shrink[j]
        w -= most if w > most else -most if w < -most else w
        mean = average[j] + share * (w - average[j])
        weights[j], average[j] = w, zero if abs(mean) < tiny else mean


@kernel
def update(
    net: NetworkState,
    of_net: Regularisation,
    code: EmbeddingState,
    of_code: Regularisation,
    rate: float,
    newest: float,
) -> None:
    """A step of Adam for both. The running averages give the new weights the share `newest`."""
    adam_step(
        net.weights[: len(net.first_moment)],
        net.gradients[0],
        net.first_moment,
        net.second_moment,
        net.penalties,
        rate,
        *BETAS,
    )
    adam_step(
        code.weights, code.gradient, code.first_moment, code.second_moment, code.penalties, rate, *BETAS
    )
    _settle(net.weights, of_net, rate, newest)
    _settle(code.weights, of_code, rate, newest)


@kernel
def take_embedded_steps(
    net: NetworkState,
    of_net: Regularisation,
    code: EmbeddingState,
    of_code: Regularisation,
    batches: Batches,
    newest: np.ndarray,
) -> float:
    """Returns the summed loss."""
    loss = 0.0
    for step, rate in enumerate(batches.rates):
        rows = batches.order[batches.cuts[step] : batches.cuts[step + 1]]
        inputs = embed(code, batches.X, rows, batches.noise[batches.pool_starts[step, 0] :])
        E = both_layers(net, batches, inputs, rows, batches.pool_starts[step, 1], 0)
        embedding_gradient(code, batches.X, rows, E, net.W)
        update(net, of_net, code, of_code, rate, newest[step])
        loss += net.losses[0]
    return loss
