"""Random Fourier features (Rahimi and Recht, 2007), with orthogonal directions (Yu et al., 2016)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slfn.toolkit import AUTO, DualRidge, Facts, Keys, LogUniform, Point, Problem, check_number, given_weights

_UNITS = 2048  # on small UCI sets this matches the exact kernel; half as many lose half a point
_GAMMAS = (5.0, 1.6, 0.4, 0.1)  # from the least smooth


@dataclass
class Fourier:
    """Random sine units and a ridge solution, which come close to kernel ridge regression.

    The kernel is exp(−γ‖x − x′‖²), where γ is `gamma` over the sum of the inputs' variances. Unlike a kernel
    machine, the network holds none of the training rows.
    """

    gamma: float | str = AUTO
    single_pass: ClassVar[bool] = True
    additive_only: ClassVar[bool] = True
    ordered_ladder: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("algo.gamma", self.gamma, positive=True, also=(AUTO,))

    def defaults(self, facts: Facts) -> Keys:
        settings = {"hidden": _UNITS, "activation": "sine", "dtype": "float32", "patience": None}
        return settings | {"algo.gamma": _GAMMAS[2]}

    def ladder(self, facts: Facts) -> list[Keys]:
        return [{"algo.gamma": gamma} for gamma in _GAMMAS]

    def space(self, facts: Facts) -> Keys:
        unit = facts.hidden * facts.penalty_unit
        return {"algo.gamma": LogUniform(0.05, 10), "ridge": LogUniform(1e-4 * unit, 3 * unit)}

    def draw(self, problem: Problem, rng: np.random.Generator) -> np.ndarray:
        """Draw the hidden layer: a sine and a cosine along each random direction."""
        mean, variance = problem.input_moments
        pairs = -(-problem.hidden // 2)
        weights = _orthogonal_normals(problem.inputs, pairs, rng) * np.sqrt(2 * float(self.gamma) / variance)
        sines = np.vstack([weights, -mean @ weights])
        cosines = sines.copy()
        cosines[-1] += np.pi / 2
        return np.hstack([sines, cosines])[:, : problem.hidden]

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        W, rows = self.draw(problem, rng), problem.examples
        has_few_rows = problem.rows == len(rows.X) <= problem.hidden
        if has_few_rows and problem.loss.least_squares and not problem.direct:
            dual = DualRidge(
                problem.hidden_outputs(rows.X, W), rows.T, given_weights(rows), problem.output_bias
            )
            if problem.ridge >= dual.least_ridge:
                yield Point(W, *dual.solve(problem.ridge))
                return
        yield problem.at(W)


def _orthogonal_normals(inputs: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` standard normal columns, in blocks whose columns are at right angles."""
    block = min(inputs, count)
    rotations = np.linalg.qr(rng.standard_normal((-(-count // block), inputs, block))).Q
    return np.hstack(list(rotations))[:, :count] * np.sqrt(rng.chisquare(inputs, count))
