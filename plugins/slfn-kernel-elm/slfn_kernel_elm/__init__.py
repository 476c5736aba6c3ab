"""The kernel ELM (Huang, Zhou, Ding and Zhang, 2012), with a Gaussian kernel."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg

from slfn.toolkit import (
    AUTO,
    Block,
    Facts,
    Gram,
    Keys,
    LogUniform,
    Point,
    Problem,
    SlfnError,
    check_count,
    check_number,
    given_weights,
    solve_gram,
    unshifted,
)

_GAMMAS = (0.1, 0.3, 1.0, 3.0, 10.0)
_RIDGES = (0.001, 0.01, 0.1, 1.0)
_MAX_UNITS = 4096  # as many as `problem.examples` holds
_JITTER = 1e3  # in rounding units: rows that coincide would otherwise make the kernel matrix singular


@dataclass
class KernelELM:
    """A radial unit on each training row, up to `max_units`, with the penalty ridge·UᵀKU.

    The kernel is exp(−γ‖x − x′‖²), where γ is `gamma` over the sum of the inputs' variances.
    """

    gamma: float | str = AUTO
    max_units: int = _MAX_UNITS
    single_pass: ClassVar[bool] = True
    least_squares_only: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("algo.gamma", self.gamma, positive=True, also=(AUTO,))
        check_count("algo.max_units", self.max_units, high=_MAX_UNITS)

    def defaults(self, facts: Facts) -> Keys:
        settings = {"hidden": min(facts.rows, self.max_units), "activation": "gaussian", "dtype": "float64"}
        return settings | {"patience": None, "algo.gamma": 1.0, "ridge": 0.1 * facts.penalty_unit}

    def ladder(self, facts: Facts) -> list[Keys]:
        return [{"algo.gamma": g, "ridge": r * facts.penalty_unit} for g in _GAMMAS for r in _RIDGES]

    def proxy(self, facts: Facts) -> Keys:
        return {"algo.max_units": min(self.max_units, 512)}

    def space(self, facts: Facts) -> Keys:
        ridge = LogUniform(1e-4 * facts.penalty_unit, 10 * facts.penalty_unit)
        return {"algo.gamma": LogUniform(0.03, 30), "ridge": ridge}

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        if not problem.radial:
            raise SlfnError("algo=kernel_elm needs radial units. Use activation=gaussian.")
        centres = problem.examples.X[: self.max_units]
        biases = int(problem.output_bias)  # the columns that come before the units
        gamma = float(self.gamma) / problem.input_moments[1]
        W = np.vstack([centres.T, np.full(len(centres), np.log(gamma))])
        K = problem.hidden_outputs(centres, W).astype(np.float64)
        K[np.diag_indices(len(K))] += _JITTER * np.finfo(problem.dtype).eps * np.sqrt(len(K))
        # With K = LLᵀ, the penalty on U is a plain ridge on LᵀU, whose features are H·L⁻ᵀ.
        L = linalg.cholesky(K, lower=True, overwrite_a=True)

        linked = problem.inputs if problem.direct else 0  # direct links add a linear kernel

        def sums(block: Block) -> Gram:
            whitened = linalg.solve_triangular(L, problem.hidden_outputs(block.X, W).T, lower=True).T
            features = np.hstack([whitened, block.X[:, :linked]])
            roots = np.sqrt(given_weights(block))[:, None]
            return Gram.of(np.hstack([roots[:, :biases], roots * features]), roots * block.T)

        penalty = np.r_[np.zeros(biases), np.full(len(L) + linked, problem.ridge)]
        solution, loss = solve_gram(problem.reduce(sums, Gram.merged), penalty)
        units = slice(biases, biases + len(L))
        solution[units] = linalg.solve_triangular(L, solution[units], lower=True, trans="T")
        yield Point(W, unshifted(solution, np.zeros(len(L) + linked), problem.output_bias), loss)
