"""Mini-batch steps that learn an embedding with the network: each row looks up two knots for each column.

The rows hold positions among knots. A column has up to `CURVES` curves, which lie side by side in a table of
that width. The loops always move a whole row of it, and the next column overwrites what was too much.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INLINED, kernel
from slfn.minibatch.kernels.batch import adam_step, keep_signs
from slfn.minibatch.kernels.steps import Batches, NetworkState, both_layers, update_network

CURVES = 4
BETAS = 0.9, 0.99


class EmbeddingState(NamedTuple):
    """An embedding's weights, and what Adam keeps for each of them.

    A column's curves are its factor × (`fixed` + what it has learned, less the mean of that). `weights` holds
    a rise for each knot and curve, and then the factors. In a numeric column the rises add up from knot to
    knot, so that one step moves a whole side of a curve. Each category's stands alone.
    """

    first_knots: np.ndarray  # of each column, and then the number of knots
    first_inputs: np.ndarray  # of each column among the network's inputs, and then their number
    is_numeric: np.ndarray  # 1 or 0 for each column
    shares: np.ndarray  # of the rows, at each knot
    fixed: np.ndarray
    gains: np.ndarray  # these multiply the rises, and so set their learning rates
    shapes: np.ndarray  # the curves before their factors, and a spare row
    weights: np.ndarray
    gradient: np.ndarray
    first_moment: np.ndarray
    second_moment: np.ndarray
    penalties: np.ndarray
    signs: np.ndarray  # see `keep_signs`


class Regularisation(NamedTuple):
    """Each weight's decay, L1 shrinkage and running average.

    After a step at the learning rate 1, a weight loses a share, its decay, and then an amount, its shrinkage.
    """

    decays: np.ndarray
    shrinkages: np.ndarray
    average: np.ndarray


@kernel
def shape_curves(embedding: EmbeddingState, weights: np.ndarray) -> None:
    """Set `embedding.shapes` to the curves that these weights make."""
    rises = weights[: embedding.fixed.size].reshape(embedding.fixed.shape)
    zero = weights.dtype.type(0)
    for j, is_numeric in enumerate(embedding.is_numeric):
        knots = range(np.uint64(embedding.first_knots[j]), np.uint64(embedding.first_knots[j + 1]))
        for c in range(min(CURVES, embedding.first_inputs[j + 1] - embedding.first_inputs[j])):
            height = mean = zero
            for k in knots:
                height = is_numeric * height + embedding.gains[k, c] * rises[k, c]
                embedding.shapes[k, c] = height
                mean += embedding.shares[k] * height
            for k in knots:
                embedding.shapes[k, c] += embedding.fixed[k, c] - mean


@njit(**INLINED)
def _locate(position: np.float32, first_knot: np.int64) -> tuple[np.uint64, np.float32]:
    """Return where the knot below a position starts in a flat table, and the share of the way to the next."""
    below = np.int32(position)
    return np.uint64(CURVES * (first_knot + below)), position - type(position)(below)


@kernel
def embed(embedding: EmbeddingState, X: np.ndarray, rows: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the network's inputs for these rows plus the noise, which is read as a matrix of their shape."""
    shape_curves(embedding, embedding.weights)
    table = embedding.shapes.ravel()
    factors = embedding.weights[embedding.fixed.size :]
    width = embedding.first_inputs[-1]
    inputs = np.empty(len(rows) * width + CURVES, X.dtype)
    for i in range(len(rows)):
        for j, position in enumerate(X[rows[i]]):
            low, share = _locate(position, embedding.first_knots[j])
            high = low + np.uint64(CURVES)
            first_input = np.uint64(i * width + embedding.first_inputs[j])
            high_factor = factors[j] * share
            low_factor = factors[j] - high_factor
            for c in range(np.uint64(CURVES)):
                inputs[first_input + c] = low_factor * table[low + c] + high_factor * table[high + c]
    for n in range(len(rows) * width):
        inputs[n] += noise[n]
    return inputs[:-CURVES].reshape(len(rows), width)


@kernel
def embedding_gradient(
    embedding: EmbeddingState, X: np.ndarray, rows: np.ndarray, E: np.ndarray, W: np.ndarray
) -> None:
    """Set `embedding.gradient` from E, the gradient for the units' inputs in the rows last embedded."""
    width = embedding.first_inputs[-1]
    input_gradient = np.zeros(len(rows) * width + CURVES, X.dtype)
    np.dot(E, W[:-1].T, input_gradient[:-CURVES].reshape(len(rows), width))

    table = np.zeros(embedding.shapes.size, X.dtype)
    for i in range(len(rows)):
        for j, position in enumerate(X[rows[i]]):
            low, share = _locate(position, embedding.first_knots[j])
            first_input = np.uint64(i * width + embedding.first_inputs[j])
            for c in range(np.uint64(CURVES)):
                slope = input_gradient[first_input + c]
                table[low + c] += slope - share * slope
                table[low + c + np.uint64(CURVES)] += share * slope

    curve_gradient = table.reshape(embedding.shapes.shape)
    rise_count = embedding.fixed.size
    rise_gradient = embedding.gradient[:rise_count].reshape(embedding.fixed.shape)
    zero = X.dtype.type(0)
    for j, is_numeric in enumerate(embedding.is_numeric):
        first = embedding.first_knots[j]
        last = embedding.first_knots[j + 1]
        factor_gradient = zero
        for c in range(min(CURVES, embedding.first_inputs[j + 1] - embedding.first_inputs[j])):
            total = above = zero
            for k in range(np.uint64(first), np.uint64(last)):
                total += curve_gradient[k, c]
                factor_gradient += curve_gradient[k, c] * embedding.shapes[k, c]
            for back in range(last - first):  # a rise lifts every knot above it
                k = np.uint64(last - 1 - back)  # type: ignore[assignment]
                above = is_numeric * above + (curve_gradient[k, c] - total * embedding.shares[k])
                rise_gradient[k, c] = embedding.weights[rise_count + j] * embedding.gains[k, c] * above
        embedding.gradient[rise_count + j] = factor_gradient


@njit(**INLINED)
def _regularise(weights: np.ndarray, regularisation: Regularisation, rate: float, averaging: float) -> None:
    """Decay and shrink the weights, which changes no sign, and add them to their running average."""
    real = weights.dtype.type  # every constant has the weights' type, so that the loop stays in it
    step, share, zero, tiny = real(rate), real(averaging), real(0), real(1e-15)
    decays, shrinkages, average = regularisation
    for j in range(len(weights)):
        w = weights[j] - step * decays[j] * weights[j]
        shrinkage = step * shrinkages[j]
        w -= shrinkage if w > shrinkage else -shrinkage if w < -shrinkage else w
        mean = average[j] + share * (w - average[j])
        weights[j] = w
        average[j] = zero if abs(mean) < tiny else mean


@kernel
def update(
    net: NetworkState,
    net_regularisation: Regularisation,
    embedding: EmbeddingState,
    embedding_regularisation: Regularisation,
    rate: float,
    averaging_rate: float,
) -> None:
    """Take an Adam step for the network and its embedding, and regularise both."""
    update_network(net, rate, BETAS[0], BETAS[1])
    adam_step(
        embedding.weights,
        embedding.gradient,
        embedding.first_moment,
        embedding.second_moment,
        embedding.penalties,
        rate,
        *BETAS,
    )
    keep_signs(embedding.weights, embedding.signs)
    _regularise(net.weights, net_regularisation, rate, averaging_rate)
    _regularise(embedding.weights, embedding_regularisation, rate, averaging_rate)


@kernel
def take_embedded_steps(
    net: NetworkState,
    net_regularisation: Regularisation,
    embedding: EmbeddingState,
    embedding_regularisation: Regularisation,
    batches: Batches,
    averaging_rates: np.ndarray,
) -> float:
    """Take all the steps, and return their summed loss."""
    loss = 0.0
    for step, rate in enumerate(batches.rates):
        rows = batches.order[batches.cuts[step] : batches.cuts[step + 1]]
        inputs = embed(embedding, batches.X, rows, batches.noise[batches.pool_starts[step, 0] :])
        E = both_layers(net, batches, inputs, rows, batches.pool_starts[step, 1], 0)
        embedding_gradient(embedding, batches.X, rows, E, net.W)
        update(net, net_regularisation, embedding, embedding_regularisation, rate, averaging_rates[step])
        loss += net.losses[0]
    return loss
