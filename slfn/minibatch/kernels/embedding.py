"""Mini-batch steps that learn an embedding with the network: each row looks up two knots for each column.

The rows hold positions among knots. A column has up to `CURVES` curves, which lie side by side in a table of
that width. The loops always move a whole row of it as one vector, and the next column overwrites what
was too much.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import kernel
from slfn.minibatch.kernels.batch import adam_step, transpose
from slfn.minibatch.kernels.lanes import LANES, load, store, total, zeros
from slfn.minibatch.kernels.product import product
from slfn.minibatch.kernels.steps import Batches, NetworkState, Workspace, forward_and_back

CURVES = LANES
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
    signs: np.ndarray  # see `adam_step`
    # A step overwrites these. The last two have as many columns as the workspace's inputs.
    shape_gradient: np.ndarray
    input_gradient: np.ndarray
    W_transposed: np.ndarray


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
    first_knots, shapes = embedding.first_knots, embedding.shapes
    for j in range(len(embedding.is_numeric)):
        is_numeric = embedding.is_numeric[j]
        height = mean = zeros(shapes)
        for knot in range(first_knots[j], first_knots[j + 1]):
            at = CURVES * knot
            height = is_numeric * height + load(embedding.gains, at) * load(weights, at)
            store(shapes, at, height)
            mean = mean + embedding.shares[knot] * height
        for knot in range(first_knots[j], first_knots[j + 1]):
            at = CURVES * knot
            store(shapes, at, load(shapes, at) + (load(embedding.fixed, at) - mean))


@kernel
def embed(
    embedding: EmbeddingState, X: np.ndarray, rows: np.ndarray, noise: np.ndarray, inputs: np.ndarray
) -> None:
    """Write these rows' curves into `inputs`, and then a one. `noise` is empty, or read as a matrix."""
    shapes = embedding.shapes
    columns = X.shape[1]
    for j in range(columns):
        first_knot = embedding.first_knots[j]
        first_input = embedding.first_inputs[j]
        factor = embedding.weights[embedding.fixed.size + j]
        for i in range(len(rows)):
            position = X[np.uint64(rows[i]), j]
            below = np.int32(position)
            share = position - X.dtype.type(below)
            at = CURVES * (first_knot + below)
            low = load(shapes, at)
            values = low + share * (load(shapes, at + CURVES) - low)
            store(inputs, i * inputs.shape[1] + first_input, factor * values)
    width = embedding.first_inputs[columns]
    for i in range(len(rows)):
        inputs[i, width] = 1
        if len(noise):
            for j in range(width):
                inputs[i, j] += noise[np.uint64(i * width + j)]


@kernel
def embedding_gradient(
    embedding: EmbeddingState, X: np.ndarray, rows: np.ndarray, E: np.ndarray, W: np.ndarray
) -> None:
    """Set `embedding.gradient` from E, the gradient for the units' inputs in the rows last embedded."""
    input_gradient, shape_gradient = embedding.input_gradient, embedding.shape_gradient
    transpose(W, embedding.W_transposed)
    product(E, embedding.W_transposed, input_gradient[: len(rows)])
    for j in range(X.shape[1]):
        first_knot = embedding.first_knots[j]
        end = embedding.first_knots[j + 1]
        first_input = embedding.first_inputs[j]
        for knot in range(first_knot, end + 1):
            store(shape_gradient, CURVES * knot, zeros(X))
        column_total = zeros(X)
        for i in range(len(rows)):
            position = X[np.uint64(rows[i]), j]
            below = np.int32(position)
            slopes = load(input_gradient, i * input_gradient.shape[1] + first_input)
            upper = (position - X.dtype.type(below)) * slopes
            at = CURVES * (first_knot + below)
            store(shape_gradient, at, load(shape_gradient, at) + (slopes - upper))
            store(shape_gradient, at + CURVES, load(shape_gradient, at + CURVES) + upper)
            column_total = column_total + slopes

        is_numeric = embedding.is_numeric[j]
        factor = embedding.weights[embedding.fixed.size + j]
        above = factor_gradient = zeros(X)
        for knot in range(end - 1, first_knot - 1, -1):  # a rise lifts every knot above it
            at = CURVES * knot
            slopes = load(shape_gradient, at)
            factor_gradient = factor_gradient + slopes * load(embedding.shapes, at)
            above = is_numeric * above + (slopes - embedding.shares[knot] * column_total)
            store(embedding.gradient, at, factor * load(embedding.gains, at) * above)
        embedding.gradient[embedding.fixed.size + j] = total(factor_gradient)


@kernel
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


@njit(inline="always")
def update(
    net: NetworkState,
    net_regularisation: Regularisation,
    embedding: EmbeddingState,
    embedding_regularisation: Regularisation,
    rate: float,
    averaging_rate: float,
) -> None:
    """Take an Adam step for the network and its embedding, and regularise both."""
    adam_step(
        net.weights,
        net.gradients[0],
        net.first_moment,
        net.second_moment,
        net.penalties,
        net.signs,
        rate,
        BETAS,
    )
    adam_step(
        embedding.weights,
        embedding.gradient,
        embedding.first_moment,
        embedding.second_moment,
        embedding.penalties,
        embedding.signs,
        rate,
        BETAS,
    )
    _regularise(net.weights, net_regularisation, rate, averaging_rate)
    _regularise(embedding.weights, embedding_regularisation, rate, averaging_rate)


@kernel
def take_embedded_steps(
    net: NetworkState,
    net_regularisation: Regularisation,
    embedding: EmbeddingState,
    embedding_regularisation: Regularisation,
    space: Workspace,
    batches: Batches,
    averaging_rates: np.ndarray,
) -> float:
    """Take all the steps, and return their summed loss."""
    loss = 0.0
    for step in range(len(batches.rates)):
        rows = batches.order[batches.cuts[step] : batches.cuts[step + 1]]
        noise = batches.noise[batches.pool_starts[step, 0] :]
        mask = batches.masks[batches.pool_starts[step, 1] :]
        E = space.E[: len(rows)]
        shape_curves(embedding, embedding.weights)
        embed(embedding, batches.X, rows, noise, space.inputs)
        product(space.inputs, net.W, space.H[: len(rows)])
        loss += forward_and_back(net, space, batches.objective, rows, mask, 0, 0)
        product(space.inputs.T, E, net.W_gradients[0])
        embedding_gradient(embedding, batches.X, rows, E, net.W)
        rate = batches.rates[step]
        update(net, net_regularisation, embedding, embedding_regularisation, rate, averaging_rates[step])
    return loss
