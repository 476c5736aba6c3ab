"""The stochastic configuration network (Wang and Li, 2017), which refits all its output weights each step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slfn.toolkit import (
    Block,
    Facts,
    Keys,
    LogUniform,
    Point,
    Problem,
    SlfnError,
    check_count,
    check_number,
    given_weights,
)

# The defaults of the authors' code: λ, the range of the weights, and r, the share of the error left over.
SCALES = (0.5, 1, 3, 5, 7, 9, 15, 25, 50, 100, 150, 200)
CONTRACTIONS = (0.9, 0.99, 0.999, 0.9999, 0.99999)


@dataclass
class SCN:
    """Grows a network one random unit at a time, and admits only units that reduce every output's error.

    Each step draws `candidates` units from ever wider ranges, until one is admitted. Growth ends at `hidden`
    units, at a training RMSE of `tolerance`, or when no range has such a unit.
    """

    candidates: int = 100
    tolerance: float = 1e-4
    grows: ClassVar[bool] = True
    additive_only: ClassVar[bool] = True
    least_squares_only: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_count("algo.candidates", self.candidates, high=10_000)
        check_number("algo.tolerance", self.tolerance)

    def defaults(self, facts: Facts) -> Keys:
        return {"hidden": 100, "scaling": "minmax", "dtype": "float64"}

    def space(self, facts: Facts) -> Keys:
        ridge = LogUniform(1e-7 * facts.penalty_unit, facts.penalty_unit)
        return {"hidden": [12, 25, 50, 100], "ridge": ridge}

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        if problem.radial:
            raise SlfnError("algo=scn needs additive units. Use activation=sigmoid.")
        W = np.zeros((problem.inputs + 1, 0))
        U = problem.constant[None] * problem.output_bias
        while W.shape[1] < problem.hidden:
            unit = self._admitted_unit(problem, W, U, rng)
            if unit is None and W.size:
                return
            if unit is None:  # a network needs one unit, even where there is nothing to learn
                unit = _drawn(problem, SCALES[0], 1, rng)
            point = problem.at(np.column_stack([W, unit]))
            yield point
            W, U = point.W, point.U
            if point.loss <= self.tolerance**2 * problem.weight:
                return

    def _admitted_unit(
        self, problem: Problem, W: np.ndarray, U: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        """Return the best candidate of the narrowest range, and then the smallest r, that admits any."""
        for scale in SCALES:
            candidates = _drawn(problem, scale, self.candidates, rng)
            gains, errors = _gains_and_errors(problem, W, U, candidates)
            for contraction in CONTRACTIONS:
                margins = gains - (1 - contraction) * errors  # the paper's ξ, by candidate and output
                is_admitted = (margins[:, errors > 0] > 0).all(axis=1)
                if is_admitted.any():
                    return candidates[:, np.where(is_admitted, margins.sum(axis=1), -np.inf).argmax()]
        return None


def _drawn(problem: Problem, scale: float, units: int, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(-scale, scale, (problem.inputs + 1, units))


def _gains_and_errors(
    problem: Problem, W: np.ndarray, U: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (eᵀh)² / hᵀh for each candidate's outputs h and each output's residuals e, and each eᵀe."""
    units, layer = W.shape[1], np.hstack([W, candidates])

    def sums(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        roots = np.sqrt(given_weights(block))[:, None]
        H = problem.hidden_outputs(block.X, layer)
        residuals = roots * (block.T - H[:, :units] @ U[:-1] - U[-1])
        drawn = roots * H[:, units:]
        return drawn.T @ residuals, np.einsum("ij,ij->j", drawn, drawn), (residuals**2).sum(axis=0)

    products, squares, errors = problem.reduce(sums)
    return products**2 / np.where(squares > 0, squares, np.inf)[:, None], errors
