"""Adam's steps on a network and its numeric embedding. docs/tables.md gives each constant's effect."""

import numpy as np

from slfn.core.code import Code, Curves
from slfn.core.kernels.tiles import VECTOR_BYTES
from slfn.core.kernels.vectors import aligned_zeros
from slfn.core.problem import Problem
from slfn.core.protocols import Point
from slfn.errors import SlfnError
from slfn.minibatch import monotone
from slfn.minibatch.kernels import embedding as kernels
from slfn.minibatch.kernels.embedding import CURVES, EmbeddingState, Regularisation
from slfn.minibatch.kernels.steps import Batches, NetworkState
from slfn.minibatch.stepper import AdamStepper

FEW_COLUMNS = 12  # with more, a last curve for each costs time and gains nothing
_RISE_GAIN = 1.5  # how much further than a weight a rise moves in a step
# The initial standard deviations of a numeric curve's whole rise, and of a category's value.
_NUMERIC_START, _CATEGORY_START = 0.5, 0.2
_WEIGHT_DECAY, _RISE_DECAY = 0.02, 0.15
# The L1 shrinkage grows with the columns, since more of them are likely to be of no use.
_SHRINKAGE_PER_COLUMN, _MOST_SHRINKAGE = 0.002, 0.05
# A run of more steps has more rows, so it spreads the same decay and shrinkage over them.
_USUAL_STEPS = 1500
_AVERAGED_STEPS = 50


class CodedStepper(AdamStepper):
    """Trains a network together with an embedding of each column, for a problem with `knots`.

    The run will take about `steps` steps, and the penalties are `AdamStepper`'s. Points are running averages.
    """

    betas = kernels.BETAS
    shares_batches = False

    def __init__(
        self, problem: Problem, rng: np.random.Generator, size: int, steps: int, *penalties: float
    ) -> None:
        assert problem.knots is not None
        self.embedding = _initial_embedding(problem, rng, size)
        if monotone.is_constrained(problem):
            self.embedding = _with_rising_curves(self.embedding, np.asarray(problem.monotone) != 0)
        self._positions = [np.arange(len(column.shares), dtype=np.float64) for column in problem.knots]
        super().__init__(problem.through(self._code(self.embedding.weights)), rng, size, *penalties)
        self.space = self._workspace(self.embedding.input_gradient.shape[1])
        problem.used_init = True
        self.net.U[-1] = self.problem.constant * problem.output_bias
        self._run_length = max(1, steps / _USUAL_STEPS)
        self._steps_averaged = 0

        shrinkage = min(_SHRINKAGE_PER_COLUMN * len(problem.knots), _MOST_SHRINKAGE)
        self._net_regularisation = self._regularise_network(shrinkage)
        self._embedding_regularisation = self._regularise_embedding(shrinkage)

    def point(self, loss: float) -> Point:
        """Return the running average of the network and its embedding."""
        W, U = self._layers(self._net_regularisation.average.astype(np.float64))
        code = self._code(self._embedding_regularisation.average)
        return Point(W, U, loss, self.problem.loss.link, code=code)

    def _regularise_network(self, shrinkage: float) -> Regularisation:
        decays, shrinkages = np.zeros((2, len(self.net.weights)))
        for layer in self._layers(decays):
            layer[:-1] = _WEIGHT_DECAY
        shrinkages[: self.net.W[:-1].size] = shrinkage
        return self._regularisation(self.net.weights, decays, shrinkages)

    def _regularise_embedding(self, shrinkage: float) -> Regularisation:
        decays = np.zeros(len(self.embedding.weights))
        decays[: self.embedding.fixed.size] = _RISE_DECAY
        return self._regularisation(self.embedding.weights, decays, np.full(len(decays), shrinkage))

    def _regularisation(
        self, weights: np.ndarray, decays: np.ndarray, shrinkages: np.ndarray
    ) -> Regularisation:
        return Regularisation(
            decays=(decays / self._run_length).astype(weights.dtype),
            shrinkages=(shrinkages / self._run_length).astype(weights.dtype),
            average=weights.copy(),
        )

    def _averaging_rates(self, steps: int) -> np.ndarray:
        """Return the share that each coming step has in the running averages, which start as plain means."""
        step_numbers = self._steps_averaged + np.arange(1, steps + 1)
        self._steps_averaged += steps
        return 1 / np.minimum(step_numbers, _AVERAGED_STEPS * self._run_length, dtype=np.float64)

    def _states(self) -> tuple[NetworkState, Regularisation, EmbeddingState, Regularisation]:
        return self.net, self._net_regularisation, self.embedding, self._embedding_regularisation

    def _compiled_steps(self, batches: Batches) -> float:
        averaging_rates = self._averaging_rates(len(batches.rates))
        return kernels.take_embedded_steps(*self._states(), self.space, batches, averaging_rates)

    def _step(
        self, batches: Batches, rows: np.ndarray, noise: np.ndarray, mask: np.ndarray, rate: float
    ) -> float:
        kernels.shape_curves(self.embedding, self.embedding.weights)
        kernels.embed(self.embedding, batches.X, rows, noise, self.space.inputs)
        inputs = self.space.inputs[: len(rows), : self.problem.inputs].copy()
        loss, E = self._adversarial_gradient(inputs, mask, batches, rows)
        kernels.embedding_gradient(self.embedding, batches.X, rows, E, self.net.W)
        kernels.update.py_func(*self._states(), rate, self._averaging_rates(1)[0])
        return loss

    def _code(self, weights: np.ndarray) -> Code:
        """Return the embedding that these weights describe."""
        embedding = self.embedding
        kernels.shape_curves(embedding, weights)
        factors = np.repeat(weights[embedding.fixed.size :], np.diff(embedding.first_knots))
        table = embedding.shapes[:-1] * factors[:, None]
        starts = embedding.first_knots.tolist()
        widths = np.diff(embedding.first_inputs).tolist()
        curves = tuple(
            Curves(column, positions, table[starts[column] : starts[column + 1], : widths[column]])
            for column, positions in enumerate(self._positions)
        )
        return Code(len(widths), curves)


def _initial_embedding(problem: Problem, rng: np.random.Generator, size: int) -> EmbeddingState:
    """Draw small random curves. A numeric column's first curve is its scaled value, and stays so."""
    knots, dtype = problem.knots, problem.dtype
    assert knots is not None
    counts = np.array([len(column.shares) for column in knots])
    most_curves = CURVES if len(knots) <= FEW_COLUMNS else CURVES - 1
    widths = np.clip(counts - 1, 1, most_curves)
    first_knots = np.r_[0, counts.cumsum()]
    fixed, gains = np.zeros((2, first_knots[-1], CURVES))
    rises = rng.standard_normal(fixed.shape) / _RISE_GAIN
    for column, first, count, width in zip(knots, first_knots[:-1], counts, widths, strict=True):
        rows = slice(first, first + count)
        gains[rows, :width] = _RISE_GAIN
        if column.scaled is None:
            rises[rows] *= _CATEGORY_START
        else:
            rises[rows] *= _NUMERIC_START / count**0.5
            fixed[rows, 0] = column.scaled
            gains[rows, 0] = 0
            gains[first] = 0  # no knot lies below the first, so nothing rises to it
    weights = np.r_[(rises * (gains > 0)).ravel(), np.ones(len(knots))].astype(dtype)
    # There is room for the last column's whole vector and for the biases' one, and rows are whole vectors.
    lanes = VECTOR_BYTES // dtype.itemsize
    room = max(widths[:-1].sum() + CURVES, widths.sum() + 1)
    room += -room % lanes
    return EmbeddingState(
        first_knots=first_knots,
        first_inputs=np.r_[0, widths.cumsum()],
        is_numeric=np.array([column.scaled is not None for column in knots], dtype),
        shares=np.concatenate([column.shares for column in knots]).astype(dtype),
        fixed=fixed.astype(dtype),
        gains=gains.astype(dtype),
        shapes=np.zeros((len(fixed) + 1, CURVES), dtype),
        weights=weights,
        gradient=np.zeros_like(weights),
        first_moment=np.zeros_like(weights),
        second_moment=np.zeros_like(weights),
        penalties=np.zeros_like(weights),
        signs=np.zeros(0, dtype),
        shape_gradient=np.zeros((len(fixed) + 1, CURVES), dtype),
        input_gradient=aligned_zeros((size, room), dtype),
        W_transposed=aligned_zeros((problem.hidden, room), dtype),
    )


def _with_rising_curves(embedding: EmbeddingState, is_monotone: np.ndarray) -> EmbeddingState:
    """Constrain the marked columns' curves never to fall. The network then gives each its direction."""
    if not embedding.is_numeric[is_monotone].all():
        raise SlfnError(
            "monotone names a column of categories, which have no order. Remove it from monotone."
        )
    counts = np.diff(embedding.first_knots)
    signs = np.append(np.repeat(is_monotone, counts * CURVES), is_monotone).astype(embedding.weights.dtype)
    weights = monotone.with_signs(embedding.weights, signs)
    # Rises of one sign no longer cancel, so they start smaller.
    weights[: embedding.fixed.size] /= np.repeat(np.where(is_monotone, counts**0.5, 1), counts * CURVES)
    return embedding._replace(weights=weights, signs=signs)
