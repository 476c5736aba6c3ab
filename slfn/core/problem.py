"""The one objective, Σᵢ λᵢ·loss(hᵢU + c, tᵢ) + ridge·‖U‖², and the plugins that work on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol
from uuid import uuid4

import numpy as np

from slfn.core.code import Code, Knots
from slfn.core.loss import AppliedLoss
from slfn.core.network import is_radial
from slfn.core.output_layer import OutputLayerFitter
from slfn.core.passes import Design, ErrorWeights, Evaluation, output_gradient
from slfn.core.patches import Patches
from slfn.core.protocols import Activation, Block, Point, RowWeights
from slfn.core.rows.batches import Pools, take
from slfn.core.rows.blocks import Combine
from slfn.core.rows.moments import Moments
from slfn.core.rows.weights import given_weights
from slfn.core.training_set import Evaluator, Image, TrainingSet
from slfn.errors import SlfnError


class Algorithm(Protocol):
    """A generator of points. The first is the start; each later one is an epoch."""

    def steps(self, problem: "Problem", rng: np.random.Generator) -> Iterator[Point]: ...


class Init(Protocol):
    """Draws initial hidden weights W, of shape (inputs + 1) × units."""

    def sample(self, problem: "Problem", rng: np.random.Generator, units: int) -> np.ndarray: ...


@dataclass(eq=False)
class Problem:
    """What an algorithm sees of the data, the network and the budget. `docs/plugins.md` lists its members."""

    _evaluator: Evaluator
    output_layer: OutputLayerFitter
    _init: Init
    hidden: int
    epochs: int
    start: Point | None = None  # a network to go on from
    bits: int | None = None  # to which an algorithm with the trait `rounds_weights` is to round them
    used_init: bool = False
    _data_loss: tuple[int, float] | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_pools"}

    @property
    def _rows(self) -> TrainingSet:
        return self._evaluator.rows

    @property
    def rows(self) -> int:
        return self._rows.count

    @property
    def weight(self) -> float:
        """The sum of the user's row weights."""
        return self._rows.weight

    @property
    def inputs(self) -> int:
        return self._rows.examples.few.X.shape[1]

    @property
    def outputs(self) -> int:
        return self._rows.examples.few.T.shape[1]

    @property
    def class_bounds(self) -> tuple[int, ...]:
        """Each target's classes are the outputs between two of these. Empty in regression."""
        return self._rows.class_bounds

    @property
    def examples(self) -> Block:
        """A random sample of a few thousand rows, in random order; all of them, if there are no more."""
        return self._rows.examples.all

    @cached_property
    def input_moments(self) -> tuple[np.ndarray, float]:
        """The inputs' means, and the sum of their variances."""
        few = self._rows.examples.few
        moments = Moments.of(few.X, given_weights(few))
        return moments.mean, float(moments.squares.sum() / moments.weight) or 1.0

    @property
    def image(self) -> Image | None:
        return self._rows.image

    @property
    def patches(self) -> Patches | None:
        """Set if each unit is to keep to one square of the image, as `sample` and the gradients then do."""
        return self._evaluator.patches

    @property
    def basis(self) -> np.ndarray | None:
        """The subspace, if there is one: scaled columns × inputs."""
        return self._rows.basis

    @property
    def knots(self) -> tuple[Knots, ...] | None:
        """Set if the algorithm is to learn an embedding: each input is then a position among its knots."""
        return self._rows.knots

    @property
    def direct(self) -> bool:
        """Whether `at` fits U on [H, X], so that U has a row for each unit, each input, and the bias."""
        return self._rows.direct

    @property
    def monotone(self) -> np.ndarray | None:
        """For each input, +1 or −1 if the outputs must rise or fall with it, else 0. None if all are free."""
        return self._rows.monotone

    def through(self, code: Code) -> "Problem":
        """Return the problem whose inputs are an embedding of this one's.

        Each curve takes over its column's monotone constraint, which holds only if the curve never falls.
        """
        dtype = self.dtype

        def embedded(block: Block) -> Block:
            return replace(block, X=code(block.X, dtype), memo={})

        rows = replace(
            self._rows,
            blocks=self._rows.blocks.map(embedded),
            examples=self._rows.examples.map(embedded),
            knots=None,
            monotone=None if self.monotone is None else self.monotone[code.sources],
        )
        evaluator = replace(self._evaluator, rows=rows)
        output_layer = replace(self.output_layer, evaluator=evaluator)
        return replace(self, _evaluator=evaluator, output_layer=output_layer)

    @property
    def activation(self) -> Activation:
        return self._evaluator.activation

    @property
    def radial(self) -> bool:
        return is_radial(self.activation)

    @property
    def loss(self) -> AppliedLoss:
        return self._evaluator.loss

    @property
    def output_bias(self) -> bool:
        return self._evaluator.output_bias

    @property
    def dtype(self) -> np.dtype:
        return self._evaluator.dtype

    @property
    def keeps_hidden(self) -> bool:
        """Whether there is room for each block to keep its hidden outputs in its memo."""
        return self._evaluator.kept_units >= self.hidden

    @property
    def constant(self) -> np.ndarray:
        """The outputs of the best network that ignores its inputs."""
        return self.output_layer.constant

    @property
    def ridge(self) -> float:
        """The penalty on U. If it is left to cross-validation, a first solve chooses it."""
        if self.output_layer.ridge is None:
            self.at(self.start.W if self.start else self.sample(np.random.default_rng(0)))
        assert self.output_layer.ridge is not None
        return self.output_layer.ridge

    def reduce(self, fn: Callable[[Block], Any], combine: Combine | None = None) -> Any:
        """Make one pass: add (or combine) `fn(block)` over all blocks, in their order."""
        return self._rows.blocks.reduce(fn, combine)

    def sample(self, rng: np.random.Generator, units: int | None = None) -> np.ndarray:
        """Draw a hidden layer from the chosen init. The first is that of `start`, if there is one."""
        is_first = not self.used_init
        self.used_init = True
        if self.start and is_first and units in (None, self.hidden):
            return self.start.W.copy()
        W = self._checked(self._init.sample(self, rng, units or self.hidden))
        return self.patches.restricted(W, self._rows.examples.few.X, rng) if self.patches else W

    def hidden_outputs(self, X: np.ndarray, W: np.ndarray) -> np.ndarray:
        """Return H = g(X, W)."""
        return self._evaluator.unfolded_layer(W).forward(X).H

    def design(self, W: np.ndarray) -> Design:
        """Return a function from a block of a pass to √λ·(H − shift), by the fused kernels."""
        return Design(self._evaluator.layer(W), self._evaluator.shift(W)[: W.shape[1]])

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        """Yield one epoch of shuffled mini-batches."""
        for pool, order in self.pools(rng):
            for start in range(0, len(order), size):
                yield take(pool, order[start : start + size])

    def pools(self, rng: np.random.Generator, passes: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        """Yield passes over the rows as large blocks, each with an order to visit its rows in."""
        return self._pools.shuffled(rng, passes)

    @cached_property
    def _pools(self) -> Pools:
        return Pools(self._rows.blocks, self._rows.examples.few)

    @np.errstate(all="ignore")  # the loop reports a point that is not finite
    def at(
        self, W: np.ndarray, U: np.ndarray | None = None, weights: RowWeights | np.ndarray | None = None
    ) -> Point:
        """Return the point at W, with the best U unless one is given.

        `weights` multiply the user's: a function of a block, or one number for each row.
        """
        W = _frozen(self._checked(W))
        key = uuid4().int
        if weights is not None and not callable(weights):
            weights = self._by_block(np.asarray(weights, np.float64))
        if U is None:
            U, loss = self.output_layer.fit(W, weights, key)
        else:
            U = np.asarray(U, np.float64)
            evaluation = self._evaluator.evaluation(W, U, weights, key)
            loss = self.reduce(evaluation.weighted_loss) + self.ridge * (U[:-1] ** 2).sum()
        point = Point(W, _frozen(U), float(loss), self.loss.link, weights)
        object.__setattr__(point, "key", key)  # not an argument, so that a changed copy gets its own
        return point

    def gradient(self, point: Point) -> np.ndarray:
        """Return the objective's gradient for W. At the best U, fitting U again would not change it."""
        evaluation = self._evaluation(point, point.weights)
        gradient, data_loss = self.reduce(evaluation.gradient)
        self._data_loss = point.key, data_loss
        return evaluation.layer.chain(gradient.astype(np.float64, copy=False))

    @np.errstate(all="ignore")
    def gradients(self, W: np.ndarray, U: np.ndarray, batch: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradients for W and U on a mini-batch: means over its rows, with the ridge's share."""
        layer = self._evaluator.unfolded_layer(self._checked(W))
        evaluation = Evaluation(uuid4().int, layer, U.astype(self.dtype), None, False, self.loss, self.direct)
        hidden, slopes = evaluation.slopes(batch)
        U_gradient = output_gradient(evaluation.features(batch, hidden), slopes) / len(slopes)
        U_gradient[:-1] += 2 * self.ridge / self.rows * U[:-1]
        U_gradient[-1] *= self.output_bias
        W_gradient = layer.chain(evaluation.backward(batch, hidden, slopes).astype(np.float64)) / len(slopes)
        return W_gradient, U_gradient

    def data_loss(self, point: Point) -> float:
        """Return the loss without penalties or the point's row weights. It is free after `gradient`."""
        if self._data_loss is not None and self._data_loss[0] == point.key:
            return self._data_loss[1]
        return self.reduce(self._evaluation(point).data_loss)

    def squared_error(self, point: Point) -> float:
        """Return Σᵢ λᵢ‖hᵢU + c − tᵢ‖² under the user's weights, whatever the loss."""
        if self.loss.least_squares:
            return self.data_loss(point)
        evaluation = replace(self._evaluation(point), U=point.U)

        def of_block(block: Block) -> float:
            return given_weights(block) @ np.nansum((evaluation.outputs(block) - block.T) ** 2, axis=1)

        return self.reduce(of_block)

    def error_weights(self, point: Point, fn: Callable[[np.ndarray], np.ndarray]) -> RowWeights:
        """Return row weights for `at`: `fn` of each row's loss at the point, relative to the mean."""
        mean = self.data_loss(point) / self.weight or 1.0
        evaluation = replace(self._evaluation(point), keep_hidden=False)
        return ErrorWeights(evaluation, lambda losses: fn(losses / mean))

    def _evaluation(self, point: Point, weights: RowWeights | None = None) -> Evaluation:
        if point.link not in ("identity", self.loss.link):
            raise SlfnError(
                f"The point has the link {point.link}, which the loss lacks. Set a loss with that link."
            )
        return self._evaluator.evaluation(point.W, point.U, weights, point.key)

    def _checked(self, W: np.ndarray) -> np.ndarray:
        W = np.asarray(W)
        if W.ndim != 2 or len(W) != self.inputs + 1:
            raise SlfnError(f"W has shape {W.shape}: it needs {self.inputs + 1} rows, the inputs and a bias.")
        return W

    def _by_block(self, weights: np.ndarray) -> RowWeights:
        """Turn one weight for each row into a function of a block."""
        if weights.shape != (self.rows,) or not (weights >= 0).all():
            raise SlfnError(
                f"Row weights must be {self.rows} numbers of at least 0, or a function of a block."
            )
        starts, sizes = zip(*self.reduce(lambda block: [(block.start, len(block.T))]), strict=True)
        pieces = dict(zip(starts, np.split(weights.copy(), np.cumsum(sizes)[:-1]), strict=True))
        return lambda block: pieces[block.start]


def _frozen(array: np.ndarray) -> np.ndarray:
    copy = np.array(array, np.float64, order="C")
    copy.flags.writeable = False
    return copy
