"""Fitting U to a hidden layer: by the solver for squared error, and by iteration for any other loss."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from uuid import uuid4

import numpy as np

from slfn.core import newton
from slfn.core.linalg import sums
from slfn.core.linalg.ridge import Solution, is_resolved, ridge_path, solve_at_best_ridge
from slfn.core.network import Layer
from slfn.core.passes import Evaluation
from slfn.core.protocols import Block, Point, RowWeights, Solver
from slfn.core.training_set import Evaluator
from slfn.core.traits import trait

# The share of the outputs' spread that rounding in float32 predictions may reach.
_PREDICTION_NOISE = 1e-4
_PROBED_UNITS = 128

BlockDesign = Callable[[Block], tuple[np.ndarray, np.ndarray]]


@dataclass(eq=False)
class OutputLayerFitter:
    """Finds the best output weights for a hidden layer, and moves to float64 where float32 cannot."""

    evaluator: Evaluator
    solver: Solver
    ridge: float | None  # None until the first solve chooses it, which only a least-squares one can
    used_solver: bool = False
    _sums: tuple[int, sums.Sums] | None = field(default=None, repr=False)  # with their point's key
    _warm_start: np.ndarray | None = field(default=None, repr=False)  # the latest U found by iteration

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_sums": None}

    def fit(self, W: np.ndarray, weights: RowWeights | None, key: int) -> Solution:
        """Return the best U, and the loss there. Both are NaN if the hidden outputs are not finite."""
        evaluator = self.evaluator
        evaluation = evaluator.evaluation(W, None, weights, key)
        shift = evaluator.shift(W)
        method = partial(self._solve, W) if evaluator.loss.least_squares else self._iterate
        try:
            solution = method(evaluation, shift) if np.isfinite(shift).all() else None
            if solution is not None and evaluator.dtype == np.float32:
                self._check_precision(solution[0])
        except sums.LostPrecision:  # only float32 raises it
            evaluator.dtype = np.dtype(np.float64)
            return self.fit(W, weights, uuid4().int)
        outputs = evaluator.rows.examples.few.T.shape[1]
        return solution or (np.full((len(shift) + 1, outputs), np.nan), np.nan)

    def sums_at(self, point: Point) -> sums.Sums:
        """Return the sums behind a point's least-squares U: those of its solve, if they are at hand."""
        if self._sums is not None and self._sums[0] == point.key:
            return self._sums[1]
        evaluation = self.evaluator.evaluation(point.W, None, None, uuid4().int)
        shift = self.evaluator.shift(point.W)
        gram = self._gram(self._design(evaluation, shift))
        return sums.Sums(gram.matrix, shift, self.evaluator.rows.observations, gram.eps)

    @cached_property
    def constant(self) -> np.ndarray:
        """The outputs of the best network that ignores its inputs."""
        return newton.best_constant(self.evaluator.loss, self.evaluator.rows.examples.all)

    def _solve(self, W: np.ndarray, evaluation: Evaluation, shift: np.ndarray) -> Solution | None:
        self.used_solver = True
        features = len(shift)
        output_bias = self.evaluator.output_bias
        observations = self.evaluator.rows.observations
        design = self._design(evaluation, shift)
        summary = self._summary(design)
        if not _is_finite(summary):
            return None
        if isinstance(summary, sums.Gram):
            self._sums = evaluation.key, sums.Sums(summary.matrix, shift, observations, summary.eps)

        def solve(ridge: float) -> Solution:
            return self.solver.solve(summary, sums.penalties(ridge, features, output_bias))

        if self.ridge is None:
            gram = summary if isinstance(summary, sums.Gram) else self._gram(design)
            self._check_faint_directions(W, shift, gram)
            self.ridge, (U, loss) = solve_at_best_ridge(solve, gram, features, output_bias, observations)
        else:
            U, loss = solve(self.ridge)
        return sums.unshifted(np.asarray(U, np.float64), shift, output_bias), loss

    def _iterate(self, evaluation: Evaluation, shift: np.ndarray) -> Solution | None:
        assert self.ridge is not None
        cold = np.vstack([np.zeros((len(shift), len(self.constant))), self.constant])
        warm = self._warm_start
        starts = [cold]
        if warm is not None and len(warm) <= len(cold):
            new_units = cold[len(warm) - 1 : -1]
            starts.insert(0, np.vstack([warm[:-1], new_units, warm[-1]]))
        solution = newton.minimise(self.evaluator, evaluation, shift, self.ridge, starts, self._constant_loss)
        if solution is not None:
            self._warm_start = solution[0]
        return solution

    @cached_property
    def _constant_loss(self) -> float:
        loss = self.evaluator.loss
        sample = self.evaluator.rows.examples.all
        Y = loss.with_offsets(np.broadcast_to(self.constant, sample.T.shape), sample)
        return self.evaluator.rows.weight * float(np.average(loss.value(Y, sample.T), weights=sample.weights))

    def _check_faint_directions(self, W: np.ndarray, shift: np.ndarray, gram: sums.Gram) -> None:
        """Raise `LostPrecision` if a sample in float64 shows that what float32's sums round away matters."""
        evaluator = self.evaluator
        output_bias = evaluator.output_bias
        direct = evaluator.rows.direct
        if len(shift) > _PROBED_UNITS:
            W = W[:, :_PROBED_UNITS]
            shift = shift[: W.shape[1]]
            direct = False
        features = len(shift)
        if gram.eps <= sums.FLOAT64_EPS or is_resolved(gram, features, output_bias):
            return
        sample = evaluator.rows.examples.all
        layer = Layer(evaluator.activation, W, np.dtype(np.float64))
        probe = Evaluation(uuid4().int, layer, None, None, False, evaluator.loss, direct)
        exact = sums.Gram.of(*probe.design(sample, shift, output_bias))
        smallest_ridge = sums.smallest_ridge(exact._replace(eps=gram.eps), features, output_bias)
        if ridge_path(exact, features, output_bias, len(sample.T)).gains_below(smallest_ridge):
            raise sums.LostPrecision

    def _check_precision(self, U: np.ndarray) -> None:
        """Raise `LostPrecision` if U is so large that float32's rounding would show in the predictions."""
        noise = np.finfo(np.float32).eps * np.sqrt((U[:-1] ** 2).sum(axis=0).max())
        if noise > _PREDICTION_NOISE * self._output_spread:
            raise sums.LostPrecision

    @cached_property
    def _output_spread(self) -> float:
        if not self.evaluator.loss.least_squares:
            return 1.0
        return float(np.asfortranarray(self.evaluator.rows.examples.few.T).std(axis=0).max()) or 1.0

    def _design(self, evaluation: Evaluation, shift: np.ndarray) -> BlockDesign:
        return partial(evaluation.design, shift=shift, output_bias=self.evaluator.output_bias)

    def _summary(self, design: BlockDesign) -> object:
        solver = self.solver
        blocks = self.evaluator.rows.blocks
        if trait(solver, "needs_all_rows"):
            pieces = blocks.reduce(lambda block: [design(block)])
            return tuple(np.vstack(arrays, dtype=np.float64) for arrays in zip(*pieces, strict=True))
        return blocks.reduce(lambda block: solver.summarise(*design(block)), solver.merge)

    def _gram(self, design: BlockDesign) -> sums.Gram:
        return self.evaluator.rows.blocks.reduce(lambda block: sums.Gram.of(*design(block)), sums.Gram.merged)


def _is_finite(summary: object) -> bool:
    if isinstance(summary, sums.Gram):
        return bool(np.isfinite(summary.matrix.diagonal()).all())
    items = summary if isinstance(summary, tuple) else (summary,)
    return all(np.isfinite(item).all() for item in items if isinstance(item, np.ndarray))
