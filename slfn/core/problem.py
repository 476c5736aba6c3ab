"""The one objective: Σᵢ λᵢ‖hᵢU + c − tᵢ‖² + ridge·‖U‖², summed over the training rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from slfn.core.folding import FoldedLayer
from slfn.core.linalg import sums
from slfn.core.linalg.ridge import solve_at_best_ridge
from slfn.core.network import Layer, is_radial
from slfn.core.passes import ErrorWeights, Evaluation, given_weights
from slfn.core.protocols import Activation, Block, Init, Point, RowWeights, Solver
from slfn.core.rows.batches import Pools, take
from slfn.core.rows.blocks import Combine, Source
from slfn.core.rows.moments import Moments
from slfn.errors import SlfnError

if TYPE_CHECKING:
    from slfn.model.inputs import InputMap

_SHIFT_ROWS = 128
# The share of the targets' spread that rounding in float32 predictions may reach.
_PREDICTION_NOISE = 1e-4


@dataclass(frozen=True)
class Rows:
    """The prepared training rows, and what is known of them."""

    blocks: Source
    examples: Block
    count: int
    weight: float
    repeats: float  # the number of observations: see `are_counts`
    class_bounds: tuple[int, ...] = ()
    image: tuple[tuple[int, int], np.ndarray] | None = None  # its shape, and the pixel behind each input
    basis: np.ndarray | None = None  # of the subspace
    folded: "InputMap | None" = None  # set if the blocks are `UnscaledBlock`s, which leave it to the layer


@dataclass(eq=False)
class Problem:
    """What an algorithm sees of the data, the network and the budget. `docs/plugins.md` lists its members."""

    _rows: Rows
    activation: Activation
    _solver: Solver
    _init: Init
    hidden: int
    epochs: int
    output_bias: bool
    dtype: Any
    _ridge: float | None  # None until the first solve chooses it
    _keep_hidden: bool = False
    _sums: tuple[int, sums.Sums] | None = field(default=None, repr=False)
    _squared_error: tuple[int, float] | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        # A function for `reduce` may mention the problem; the rows must not travel with it.
        examples = replace(self.examples, X=self.examples.X[:0], T=self.examples.T[:0], weights=None, memo={})
        rows = replace(self._rows, blocks=None, examples=examples, basis=None)  # type: ignore[arg-type]
        return {**vars(self), "_rows": rows, "_sums": None}

    @property
    def rows(self) -> int:
        return self._rows.count

    @property
    def inputs(self) -> int:
        return self.examples.X.shape[1]

    @property
    def outputs(self) -> int:
        return self.examples.T.shape[1]

    @property
    def radial(self) -> bool:
        return is_radial(self.activation)

    @property
    def examples(self) -> Block:
        """A random sample of a few thousand rows, in random order; all of them, if there are no more."""
        return self._rows.examples

    @property
    def ridge(self) -> float:
        if self._ridge is None:
            self.at(self.sample(np.random.default_rng(0)))
        assert self._ridge is not None
        return self._ridge

    def reduce(self, fn: Callable[[Block], Any], combine: Combine | None = None) -> Any:
        """One pass: `fn(block)` for every block, added (or combined) in block order."""
        return self._rows.blocks.reduce(fn, combine)

    def sample(self, rng: np.random.Generator, units: int | None = None) -> np.ndarray:
        """A hidden layer from the chosen init."""
        return self._checked(self._init.sample(self, rng, units or self.hidden))

    def hidden_outputs(self, X: np.ndarray, W: np.ndarray) -> np.ndarray:
        """H = g(X, W)."""
        return Layer(self.activation, W, self.dtype).forward(X).H

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        """One epoch of shuffled mini-batches."""
        for pool, order in self._pools.shuffled(rng):
            for start in range(0, len(order), size):
                yield take(pool, order[start : start + size])

    @cached_property
    def _pools(self) -> Pools:
        return Pools(self._rows.blocks, self.examples)

    def at(self, W: np.ndarray, U: np.ndarray | None = None, weights: Any = None) -> Point:
        """The point at W, with the best U unless one is given.

        `weights` multiply the user's: a function of a block, or one number for each row.
        """
        W, key = _frozen(self._checked(W)), uuid4().int
        if weights is not None and not callable(weights):
            weights = self._by_block(np.asarray(weights, np.float64))
        with np.errstate(all="ignore"):
            if U is None:
                try:
                    U, loss = self._solve(W, weights, key)
                except sums.LostPrecision:  # only float32 raises it
                    self.dtype = np.dtype(np.float64)
                    return self.at(W, None, weights)
            else:
                U = np.asarray(U, np.float64)
                loss = (
                    self.reduce(self._evaluation(W, U, weights, key).loss) + self.ridge * (U[:-1] ** 2).sum()
                )
        point = Point(W, _frozen(U), float(loss), weights=weights)
        object.__setattr__(point, "_key", key)  # not an argument, so that a changed copy gets its own
        return point

    def gradient(self, point: Point) -> np.ndarray:
        """The loss's gradient for W. At the best U it is the same whether U is held or solved again."""
        evaluation = self._evaluation(point.W, point.U, point.weights, point._key)
        gradient, squared_error = self.reduce(evaluation.gradient)
        self._squared_error = point._key, squared_error
        return evaluation.layer.chain(gradient.astype(np.float64, copy=False))

    def squared_error(self, point: Point) -> float:
        """The loss without the ridge or the point's own row weights; free after `gradient(point)`."""
        if self._squared_error is not None and self._squared_error[0] == point._key:
            return self._squared_error[1]
        return self.reduce(self._evaluation(point.W, point.U, None, point._key).squared_error)

    def error_weights(self, point: Point, fn: Callable[[np.ndarray], np.ndarray]) -> RowWeights:
        """Weights for `at`: `fn` of each row's squared error at the point, relative to the mean."""
        mean = self.squared_error(point) / self._rows.weight or 1.0
        evaluation = replace(self._evaluation(point.W, point.U, None, point._key), keep_hidden=False)
        return ErrorWeights(evaluation, lambda errors: fn(errors / mean))

    def _checked(self, W: Any) -> np.ndarray:
        W = np.asarray(W)
        if W.ndim != 2 or len(W) != self.inputs + 1:
            raise SlfnError(f"W has shape {W.shape}: it needs {self.inputs + 1} rows, the inputs and a bias.")
        return W

    def _by_block(self, weights: np.ndarray) -> RowWeights:
        if weights.shape != (self.rows,) or not (weights >= 0).all():
            raise SlfnError(
                f"Row weights must be {self.rows} numbers of at least 0, or a function of a block."
            )
        starts, sizes = zip(*self.reduce(lambda block: [(block.start, len(block.T))]), strict=True)
        pieces = dict(zip(starts, np.split(weights.copy(), np.cumsum(sizes)[:-1]), strict=True))
        return lambda block: pieces[block.start]

    def _evaluation(self, W: np.ndarray, U: np.ndarray | None, weights: Any, key: int) -> Evaluation:
        U = None if U is None else U.astype(self.dtype)
        return Evaluation(key, self._layer(W), U, weights, self._keep_hidden)

    def _layer(self, W: np.ndarray) -> Layer:
        """The hidden layer for a pass over the blocks."""
        if self._rows.folded is None:
            return Layer(self.activation, W, self.dtype)
        return FoldedLayer(self.activation, W, self.dtype, self._rows.folded)

    def _shift(self, W: np.ndarray) -> np.ndarray:
        """Roughly the units' means. Taking them off saves float32's digits; the output bias absorbs it."""
        H = self.hidden_outputs(self.examples.X[:_SHIFT_ROWS], W)
        return H.mean(axis=0).astype(np.float64) * self.output_bias

    def _solve(self, W: np.ndarray, weights: Any, key: int) -> tuple[np.ndarray, float]:
        units, single = W.shape[1], self.dtype == np.float32
        evaluation = self._evaluation(W, None, weights, key)
        shift = self._shift(W)
        design = partial(evaluation.design, shift=shift, output_bias=self.output_bias)
        summary = self._summary(design) if np.isfinite(shift).all() else None
        if summary is None or not _is_finite(summary):
            return np.full((units + 1, self.outputs), np.nan), np.nan
        if isinstance(summary, sums.Gram):
            self._sums = key, sums.Sums(summary.matrix, shift, self._rows.repeats, summary.eps)

        def solve(ridge: float) -> tuple[np.ndarray, float]:
            return self._solver.solve(summary, sums.penalties(ridge, units, self.output_bias))

        if self._ridge is None:
            gram = summary if isinstance(summary, sums.Gram) else self._gram(design)
            self._ridge, (U, loss) = solve_at_best_ridge(
                solve, gram, units, self.output_bias, self._rows.repeats
            )
        else:
            U, loss = solve(self._ridge)
        U = sums.unshifted(np.asarray(U, np.float64), shift, self.output_bias)
        noise = np.finfo(np.float32).eps * np.sqrt((U[:-1] ** 2).sum(axis=0).max())
        if single and noise > _PREDICTION_NOISE * self._target_spread:
            raise sums.LostPrecision
        return U, loss

    @cached_property
    def _target_spread(self) -> float:
        return float(self.examples.T.std(axis=0).max()) or 1.0

    def _summary(self, design: Callable[[Block], tuple[np.ndarray, np.ndarray]]) -> Any:
        solver = self._solver
        if getattr(solver, "needs_all_rows", False):
            pieces = self.reduce(lambda block: [design(block)])
            return tuple(np.vstack(part, dtype=np.float64) for part in zip(*pieces, strict=True))
        return self.reduce(lambda block: solver.summarise(*design(block)), solver.merge)

    def _gram(self, design: Callable[[Block], tuple[np.ndarray, np.ndarray]]) -> sums.Gram:
        return self.reduce(lambda block: sums.Gram.of(*design(block)), sums.Gram.merged)

    def _sums_at(self, point: Point) -> sums.Sums:
        """The sums behind a point's output weights: those of its solve if they are at hand."""
        if self._sums is not None and self._sums[0] == point._key:
            return self._sums[1]
        evaluation = self._evaluation(point.W, None, None, uuid4().int)
        shift = self._shift(point.W)
        gram = self._gram(partial(evaluation.design, shift=shift, output_bias=self.output_bias))
        return sums.Sums(gram.matrix, shift, self._rows.repeats, gram.eps)

    @cached_property
    def _input_moments(self) -> tuple[np.ndarray, float]:
        """The inputs' means, and the sum of their variances."""
        moments = Moments.of(self.examples.X, np.ascontiguousarray(given_weights(self.examples), np.float64))
        return moments.mean, float(moments.squares.sum() / moments.weight) or 1.0


def _frozen(array: np.ndarray) -> np.ndarray:
    copy = np.array(array, np.float64, order="C")
    copy.flags.writeable = False
    return copy


def _is_finite(summary: Any) -> bool:
    if isinstance(summary, sums.Gram):
        return bool(np.isfinite(summary.matrix.diagonal()).all())
    parts = summary if isinstance(summary, tuple) else (summary,)
    return all(np.isfinite(part).all() for part in parts if isinstance(part, np.ndarray))
