"""Ridge regression through the rows' Gram matrix, which is cheaper if there are more units than rows."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, lapack

_ROUNDING_UNITS = 500


class _Solution(NamedTuple):
    factor: np.ndarray  # L, where A = LLᵀ is the Gram matrix with the penalties on its diagonal
    coefficients: np.ndarray  # one row for each training row
    bias: np.ndarray
    solved_ones: np.ndarray  # A⁻¹1 / √(1ᵀA⁻¹1), or zeros without a bias


class DualRidge:
    """Minimises Σᵢ λᵢ‖hᵢU + c − tᵢ‖² + ridge·‖U‖² for any ridge, from one Gram matrix HHᵀ."""

    def __init__(self, H: np.ndarray, T: np.ndarray, weights: np.ndarray, output_bias: bool) -> None:
        self._shift = (weights / weights.sum()).astype(H.dtype) @ H * output_bias
        self._H = H - self._shift
        self._T = T.astype(np.float64)
        self._weights = weights.astype(np.float64)
        self._output_bias = output_bias
        self._gram = (self._H @ self._H.T).T  # in LAPACK's order

    @property
    def natural_ridge(self) -> float:
        """The ridge that weighs as much as a typical row does."""
        return float(np.mean(self._weights * self._gram.diagonal())) or 1.0

    @property
    def least_ridge(self) -> float:
        """The smallest ridge that outweighs the rounding in the Gram matrix, which has the precision of H."""
        return _ROUNDING_UNITS * float(np.finfo(self._H.dtype).eps) * self.natural_ridge

    def solve(self, ridge: float) -> tuple[np.ndarray, float]:
        """Return U, with the bias as its last row, and the minimum."""
        solution = self._solution(ridge)
        U = self._H.T @ solution.coefficients
        minimum = ridge * np.vdot(solution.coefficients, self._T - solution.bias)
        return np.vstack([U, solution.bias - self._shift @ U]), float(minimum)

    def left_out_residuals(self, ridge: float, groups: list[np.ndarray]) -> np.ndarray:
        """Return each row's residuals under the solution for the other rows.

        Each of `groups` has the positions of rows that are left out together.
        """
        solution = self._solution(ridge)
        inverse_factor, ones = (
            lapack.dtrtri(solution.factor, lower=True, overwrite_c=True)[0],
            solution.solved_ones,
        )
        # The coefficients are P·T, for P = A⁻¹ − ones·onesᵀ. A group's residuals solve its own block of P.
        diagonal = np.einsum("ij,ij->j", inverse_factor, inverse_factor) - ones**2
        residuals = solution.coefficients / diagonal[:, None]
        for group in groups:
            columns = inverse_factor[:, group]
            block = columns.T @ columns - np.outer(ones[group], ones[group])
            residuals[group] = np.linalg.solve(block, solution.coefficients[group])
        return residuals

    def _solution(self, ridge: float) -> _Solution:
        system = self._gram.astype(np.float64, order="F")
        np.fill_diagonal(system, system.diagonal() + ridge / self._weights)
        factor, failure = lapack.dpotrf(system, lower=True, overwrite_a=True)
        if failure:
            raise LinAlgError("The ridge is too small for the rows' Gram matrix.")
        solved = cho_solve(
            (factor, True), np.column_stack([np.ones(len(system)), self._T]), check_finite=False
        )
        ones, coefficients = solved[:, 0] * self._output_bias, solved[:, 1:]
        total = ones.sum() or 1.0
        bias = ones @ self._T / total
        return _Solution(factor, coefficients - np.outer(ones, bias), bias, ones / np.sqrt(total))
