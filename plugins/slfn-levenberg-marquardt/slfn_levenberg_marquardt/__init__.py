"""Levenberg-Marquardt training of both layers (Hagan and Menhaj, 1994)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy import linalg

from slfn.toolkit import (
    AUTO,
    Block,
    Facts,
    Keys,
    LogUniform,
    Point,
    Problem,
    SlfnError,
    check_number,
    given_weights,
)

MAX_WEIGHTS = 8000  # a matrix of half a gigabyte
_USUAL_WEIGHTS, _USUAL_UNITS = 2000, 32
_PENALTY_SETTINGS = ("algo.decay", "ridge")
_PENALTIES = (1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0)
_DEFAULT_PENALTY = 1.0
_DAMPING_FACTOR, _MAX_DAMPING = 5, 1e10


@dataclass
class LevenbergMarquardt:
    """Damped Gauss-Newton steps on the objective plus decay·‖W‖², biases aside. An epoch is one step.

    `damping` is the first one, as a share of the matrix's mean diagonal. It ends when a step gains under
    `tolerance` of the objective.
    """

    decay: float | str = AUTO
    damping: float = 0.01
    tolerance: float = 1e-6
    additive_only: ClassVar[bool] = True
    descends: ClassVar[bool] = True
    ordered_ladder: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("algo.decay", self.decay, also=(AUTO,))
        check_number("algo.damping", self.damping, positive=True)
        check_number("algo.tolerance", self.tolerance)

    def defaults(self, facts: Facts) -> Keys:
        hidden = int(np.clip(_USUAL_WEIGHTS // (facts.inputs + facts.outputs + 1), 4, _USUAL_UNITS))
        settings = {"hidden": hidden, "activation": "tanh", "dtype": "float64", "patience": None}
        return settings | _grid_point(facts, _DEFAULT_PENALTY)

    def ladder(self, facts: Facts) -> list[Keys]:
        return [_grid_point(facts, penalty) for penalty in _PENALTIES]

    def proxy(self, facts: Facts) -> Keys:
        return {"epochs": min(facts.settings["epochs"], 25), "hidden": min(facts.hidden, 16)}

    def space(self, facts: Facts) -> Keys:
        return dict.fromkeys(
            _PENALTY_SETTINGS, LogUniform(1e-3 * facts.penalty_unit, 30 * facts.penalty_unit)
        )

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        count = (problem.inputs + 1) * problem.hidden + (problem.hidden + 1) * problem.outputs
        if count > MAX_WEIGHTS:
            raise SlfnError(
                f"algo=lm takes up to {MAX_WEIGHTS:,} weights, and hidden={problem.hidden} makes {count:,}. "
                "Lower hidden, set a subspace, or use algo=lbfgs."
            )
        point = problem.at(problem.sample(rng))
        damping = self.damping
        yield point
        gain = np.inf
        while gain > self.tolerance * abs(self.value(point)):
            matrix, gradient = self.system(problem, point)
            trial = _step(problem, point, matrix, gradient, damping)
            while not self.value(trial) < self.value(point):  # also if it is NaN
                damping *= _DAMPING_FACTOR
                if damping > _MAX_DAMPING:
                    return
                trial = _step(problem, point, matrix, gradient, damping)
            gain = self.value(point) - self.value(trial)
            point = trial
            damping = damping / _DAMPING_FACTOR
            yield point

    def value(self, point: Point) -> float:
        return point.loss + float(self.decay) * float((point.W[:-1] ** 2).sum())

    def system(self, problem: Problem, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """Return the Gauss-Newton matrix and the gradient, for W and then U, each flattened."""
        W = point.W
        U = point.U
        gram, products = problem.reduce(partial(_sums, problem, W, U))
        # An output's Jacobian is [A ∘ that output's U, H], so one Gram matrix of [A, H] serves all outputs.
        paths = np.tile(U[:-1], (len(W), 1))
        split = W.size
        cross = (gram[:split, split:, None] * paths[:, None]).reshape(split, -1)
        U_block = np.kron(gram[split:, split:], np.eye(problem.outputs))
        matrix = np.block([[gram[:split, :split] * (paths @ paths.T), cross], [cross.T, U_block]])
        gradient = np.r_[(products[:split] * paths).sum(axis=1), products[split:].ravel()]
        sizes = [W[:-1].size, W[-1].size, U[:-1].size, U[-1].size]
        penalties = np.repeat([self.decay, 0, problem.ridge, 0], sizes)
        matrix[np.diag_indices(len(matrix))] += 2 * penalties
        return matrix, gradient + 2 * penalties * np.r_[W.ravel(), U.ravel()]


def _grid_point(facts: Facts, penalty: float) -> Keys:
    return dict.fromkeys(_PENALTY_SETTINGS, facts.penalty_unit * penalty)


def _sums(problem: Problem, W: np.ndarray, U: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gram matrix of [A, H], and its products with the slopes. A is H's derivative by W."""
    X = np.c_[block.X, np.ones(len(block.T))]
    weights = given_weights(block)
    H = np.c_[problem.activation.value(X @ W), X[:, -1]]
    A = X[:, :, None] * problem.activation.slope(X @ W)[:, None]
    both = np.c_[A.reshape(len(X), -1), H]
    Y = problem.loss.with_offsets(H @ U, block)
    products = both.T @ (weights[:, None] * problem.loss.slope(Y, block.T))
    both *= np.sqrt(weights * np.maximum(problem.loss.curvature(Y, block.T).mean(axis=1), 0))[:, None]
    return both.T @ both, products


def _step(problem: Problem, point: Point, matrix: np.ndarray, gradient: np.ndarray, damping: float) -> Point:
    """Return the point after a damped step, or the same one if the damped matrix is still singular."""
    fixed = 0 if problem.output_bias else problem.outputs  # the output biases come last
    free = len(gradient) - fixed
    damped = matrix[:free, :free] + damping * (matrix.diagonal().mean() or 1) * np.eye(free)
    try:
        move = np.pad(linalg.cho_solve(linalg.cho_factor(damped), -gradient[:free]), (0, fixed))
    except linalg.LinAlgError:
        return point
    W_move, U_move = np.split(move, [point.W.size])
    return problem.at(point.W + W_move.reshape(point.W.shape), point.U + U_move.reshape(point.U.shape))
