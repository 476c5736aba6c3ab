"""The best U for any smooth loss: L-BFGS, preconditioned by the Gram matrix of H under the loss's curvature.

With a fresh matrix, a step is nearly Newton's. Every step is a pass over the blocks, so it streams.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from slfn.core.linalg import sums
from slfn.core.linalg.descent import InverseHessian, backtrack
from slfn.core.linalg.products import upper_product
from slfn.core.loss import AppliedLoss
from slfn.core.network import outputs
from slfn.core.passes import Evaluation, output_gradient, weighted_design
from slfn.core.protocols import Block
from slfn.core.rows.weights import given_weights
from slfn.core.training_set import Evaluator

_MAX_STEPS = 300
_MEMORY = 10
_MIN_STEPS_PER_GRAM = 3
_MAX_GRAM_VALUES = 2**22
# The share of the loss that is not worth another step, by the size of a number in bytes.
_TOLERANCE = {4: 1e-7, 8: 1e-10}
_DAMPING = 0.01  # keeps the matrix regular where the loss is straight

Precondition = Callable[[np.ndarray], np.ndarray]


class _Iterate(NamedTuple):
    at: np.ndarray
    value: float
    gradient: np.ndarray


def _descend(
    evaluate: Callable[[np.ndarray], _Iterate],
    preconditioner: Callable[[np.ndarray], Precondition],
    current: _Iterate,
    tolerance: float,
    refresh: int,
) -> _Iterate:
    """Run L-BFGS from `current`, with a new preconditioner after every `refresh` steps."""
    inverse = InverseHessian(_MEMORY)

    def along(origin: np.ndarray, direction: np.ndarray, step: float) -> tuple[float, _Iterate]:
        trial = evaluate(origin + step * direction)
        return trial.value, trial

    for step in range(_MAX_STEPS):
        if step % refresh == 0:
            precondition = preconditioner(current.at)
            inverse.clear()
        direction = inverse.direction(current.gradient, precondition)
        slope = float(np.vdot(current.gradient, direction))
        if -slope <= tolerance * abs(current.value):
            break
        accepted = backtrack(partial(along, current.at, direction), current.value, slope)
        if accepted is None:
            break
        inverse.update(accepted.at - current.at, accepted.gradient - current.gradient)
        current = accepted
    return current


def _damped_curvature(loss: AppliedLoss, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
    curvature = np.maximum(loss.curvature(Y, T), 0)
    floor = _DAMPING * (curvature.mean(axis=0) + np.abs(loss.slope(Y, T)).mean(axis=0))
    return np.maximum(curvature, floor * ~np.isnan(T)) + 1e-12


def best_constant(loss: AppliedLoss, rows: Block, base: np.ndarray | None = None) -> np.ndarray:
    """Return the one row of outputs that has the least loss on these rows, beside their offsets.

    With `base`, a network's outputs without the offsets, it is the best row to add to those.
    """
    weights = given_weights(rows)
    fixed = loss.with_offsets(np.zeros(rows.T.shape) if base is None else np.asarray(base, float), rows)
    start = _rough_constant(loss, rows, fixed) if base is None else np.zeros(rows.T.shape[1])
    if loss.least_squares and base is None:
        return start

    def evaluate(constant: np.ndarray) -> _Iterate:
        Y = fixed + constant
        return _Iterate(constant, float(weights @ loss.value(Y, rows.T)), weights @ loss.slope(Y, rows.T))

    def preconditioner(constant: np.ndarray) -> Precondition:
        curvature = weights @ _damped_curvature(loss, fixed + constant, rows.T)
        return lambda gradient: gradient / curvature

    return _descend(evaluate, preconditioner, evaluate(start), _TOLERANCE[4], refresh=5).at


def _rough_constant(loss: AppliedLoss, rows: Block, offsets: np.ndarray) -> np.ndarray:
    """Return the constant with which the mean prediction equals the mean target."""
    weights = given_weights(rows)
    known = ~np.isnan(rows.T)

    def mean(values: np.ndarray) -> np.ndarray:
        return weights @ np.where(known, values, 0) / np.maximum(weights @ known, 1e-300)

    if loss.link == "softmax":
        return np.log(np.maximum(mean(rows.T > 0), 1e-6)) - mean(offsets)
    if loss.link != "exp":
        return mean(rows.T) - mean(offsets)
    exposure = mean(np.exp(offsets))
    return np.log(np.maximum(mean(rows.T), 1e-6) / np.where(exposure > 0, exposure, 1))


@dataclass(frozen=True)
class _Passes:
    """What the passes compute for one hidden layer. A solution is U for the design [1, features − shift]."""

    evaluation: Evaluation
    loss: AppliedLoss
    shift: np.ndarray
    output_bias: bool

    def weights_of(self, solution: np.ndarray) -> np.ndarray:
        return sums.unshifted(solution, self.shift, self.output_bias)

    def solution_of(self, U: np.ndarray) -> np.ndarray:
        return np.vstack([U[-1] + self.shift @ U[:-1], U[:-1]]) if self.output_bias else U[:-1]

    def value_and_gradient(self, U: np.ndarray, block: Block) -> tuple[float, np.ndarray]:
        weights = self.evaluation.weights(block)
        H, Y = self._forward(U, block)
        with np.errstate(all="ignore"):
            slopes = (weights[:, None] * self.loss.slope(Y, block.T)).astype(H.dtype)
            return float(self.loss.value(Y, block.T) @ weights), output_gradient(H, slopes)

    def weighted_grams(self, U: np.ndarray, block: Block) -> np.ndarray:
        """Return each output's Gram matrix under its curvature or, if those are too large, their mean."""
        weights = self.evaluation.weights(block)
        H, Y = self._forward(U, block)
        curvature = weights[:, None] * _damped_curvature(self.loss, Y, block.T)
        if U.size * len(U) > _MAX_GRAM_VALUES:
            curvature = curvature.mean(axis=1, keepdims=True)
        designs = (weighted_design(H, self.shift, column, self.output_bias) for column in curvature.T)
        return np.stack([upper_product(design) for design in designs])

    def centred(self, solution: np.ndarray) -> np.ndarray:
        """Remove what a softmax's classes have in common: it changes nothing, and the best U has none."""
        if self.loss.link != "softmax":
            return solution
        targets = np.split(solution, self.loss.class_bounds[1:-1], axis=1)
        return np.hstack([classes - classes.mean(axis=1, keepdims=True) for classes in targets])

    def _forward(self, U: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        H = self.evaluation.features(block)
        return H, self.loss.with_offsets(outputs(H, U.astype(H.dtype)), block)


def minimise(
    evaluator: Evaluator,
    evaluation: Evaluation,
    shift: np.ndarray,
    ridge: float,
    starts: Sequence[np.ndarray],
    good_start: float,
) -> tuple[np.ndarray, float] | None:
    """Return the best U and its loss, or None if the loss is not finite.

    The search begins at the first of `starts` whose loss is under `good_start`, or else at the last.
    """
    blocks = evaluator.rows.blocks
    output_bias = evaluator.output_bias
    features = len(shift)
    passes = _Passes(evaluation, evaluator.loss, shift, output_bias)
    penalty = sums.penalties(ridge, features, output_bias)

    def evaluate(solution: np.ndarray) -> _Iterate:
        value, gradient = blocks.reduce(partial(passes.value_and_gradient, passes.weights_of(solution)))
        if output_bias:
            gradient = np.vstack([gradient[-1], gradient[:-1] - np.outer(shift, gradient[-1])])
        shrinkage = penalty[:, None] * solution
        value += float(np.vdot(shrinkage, solution))
        return _Iterate(solution, value, gradient[: len(penalty)] + 2 * shrinkage)

    def cholesky(matrix: np.ndarray) -> np.ndarray:
        gram = sums.Gram(matrix, float(np.finfo(evaluator.dtype).eps))
        diagonal = np.maximum(2 * penalty, sums.smallest_ridge(gram, features, output_bias))
        return lapack.dpotrf(matrix.T + np.diag(diagonal), lower=True, overwrite_a=True)[0]

    def preconditioner(solution: np.ndarray) -> Precondition:
        matrices = blocks.reduce(partial(passes.weighted_grams, passes.weights_of(solution)))
        factors = [cholesky(matrix) for matrix in matrices]

        def precondition(gradient: np.ndarray) -> np.ndarray:
            pairs = zip(factors, np.hsplit(passes.centred(gradient), len(factors)), strict=True)
            solved = [lapack.dpotrs(factor, columns, lower=True)[0] for factor, columns in pairs]
            return passes.centred(np.hstack(solved))

        return precondition

    for U in starts:
        start = evaluate(passes.centred(passes.solution_of(U)))
        if start.value < good_start:
            break
    if not np.isfinite(start.value):
        return None
    refresh = _MIN_STEPS_PER_GRAM + features // 32  # a wide layer's matrix costs many gradients
    best = _descend(evaluate, preconditioner, start, _TOLERANCE[evaluator.dtype.itemsize], refresh)
    return passes.weights_of(best.at), best.value
