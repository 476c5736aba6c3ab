"""`ridge=auto`: generalised cross-validation over a whole path of ridges, from one factorisation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from slfn.core.linalg.sums import FLOAT64_EPS, Gram, LostPrecision, smallest_ridge

# Plain GCV now and then undersmooths badly; Kim and Gu (2004) count each degree of freedom 1.4 times.
_FREEDOM_COST = 1.4
_RIDGES_PER_DECADE = 4
_MAX_VALUES = 2**16  # of the solutions that are made in one call
_NEGLIGIBLE = 0.98  # a score that keeps this share of another is no real gain
_WIDE_UNITS, _TALL_ROWS_PER_UNIT = 512, 20

Solution = tuple[np.ndarray, float]


def solve_at_best_ridge(
    solve: Callable[[float], Solution], gram: Gram, units: int, output_bias: bool, rows: float
) -> tuple[float, Solution]:
    """Return the ridge that generalised cross-validation chooses, and the solution there."""
    if units > _WIDE_UNITS and rows > _TALL_ROWS_PER_UNIT * units:
        # With so many rows a larger ridge gains little, and if the penalty is negligible a smaller one gains
        # nothing. The path would add a quarter to the time of the fit in vain.
        ridge = smallest_ridge(gram, units, output_bias)
        U, loss = solve(ridge)
        if ridge * (U[int(output_bias) :] ** 2).sum() < 1e-3 * loss:
            return ridge, (U, loss)
    path = ridge_path(gram, units, output_bias, rows)
    if gram.eps > FLOAT64_EPS and path.cut_short:
        raise LostPrecision
    return path.best, solve(path.best)


class RidgePath(NamedTuple):
    """Rising ridges, and their generalised cross-validation scores."""

    ridges: np.ndarray
    scores: np.ndarray

    @property
    def best(self) -> float:
        return float(self.ridges[self.scores.argmin()])

    @property
    def cut_short(self) -> bool:
        """Whether the score was still falling, by over 2% a decade, where precision ended the path."""
        return bool(self.scores[0] < _NEGLIGIBLE * self.scores[_RIDGES_PER_DECADE:].min())

    def gains_below(self, ridge: float) -> bool:
        """Tell whether a smaller ridge scores over 2% better than this one and all larger ones."""
        return bool(self.scores.min() < _NEGLIGIBLE * self.scores[self.ridges >= ridge].min(initial=np.inf))


def is_resolved(gram: Gram, units: int, output_bias: bool) -> bool:
    """Tell whether every direction of the first `units` exceeds the least ridge that precision allows."""
    k = output_bias + units
    system = _centred(Gram(gram.matrix[:k, :k], gram.eps), output_bias)
    return lapack.dpotrf(system - smallest_ridge(gram, units, output_bias) * np.eye(units))[1] == 0


def ridge_path(gram: Gram, units: int, output_bias: bool, rows: float) -> RidgePath:
    """Score a whole path of ridges by generalised cross-validation, from one tridiagonalisation."""
    matrix = _centred(gram, output_bias)
    diagonal, off_diagonal, moments = _tridiagonal(matrix[:units, :units], matrix[:units, units:])
    eigenvalues = lapack.dsterf(diagonal, off_diagonal)[0] if units > 1 else diagonal
    lowest = eigenvalues[0]
    eigenvalues = np.maximum(eigenvalues, 0)
    # Fixed grid points, so that the same rows give the same ridge however they were added up.
    low = np.log10(smallest_ridge(gram, units, output_bias))
    high = max(np.log10(100 * eigenvalues[-1] + 1e-300), low + 2)
    grid = np.arange(np.ceil(low * _RIDGES_PER_DECADE), high * _RIDGES_PER_DECADE)
    ridges = 10 ** (grid / _RIDGES_PER_DECADE)
    total = matrix[units:, units:].trace()
    unresolved = max(gram.eps, 1e-11) * total  # below this, rounding would pick the winner
    freedoms = output_bias + (eigenvalues / (eigenvalues + ridges[:, None])).sum(axis=1)
    residual_freedoms = np.maximum(rows - _FREEDOM_COST * freedoms, 0)
    per_call = max(1, _MAX_VALUES // moments.size)
    explained = [
        _explained(diagonal, off_diagonal, moments, ridges[first : first + per_call])
        for first in range(0, len(ridges), per_call)
    ]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.maximum(total - np.concatenate(explained), unresolved) / residual_freedoms**2
    scores[np.isnan(scores) | (lowest + ridges <= 0)] = np.inf
    scores[-1] = min(scores[-1], np.finfo(float).max)  # with too few rows to tell, the largest ridge
    return RidgePath(ridges, scores)


def _explained(
    diagonal: np.ndarray, off_diagonal: np.ndarray, moments: np.ndarray, ridges: np.ndarray
) -> np.ndarray:
    """Return how much of the targets' sum of squares each ridge explains. The systems are solved as one."""
    count = len(ridges)
    units, outputs = moments.shape
    off_diagonal = np.tile(np.append(off_diagonal, 0), count)[:-1]
    stacked = np.tile(moments.T, count).T
    diagonals = (diagonal + ridges[:, None]).ravel()
    U = lapack.dgtsv(off_diagonal, diagonals, off_diagonal, stacked)[3].T.reshape(outputs, count, units)
    return np.einsum("oru,oru->r", U, moments.T[:, None] + ridges[:, None] * U)


def _tridiagonal(system: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the two diagonals of QᵀAQ, and Qᵀ·moments. It costs a third of finding the eigenvectors."""
    k = len(system)
    moments = np.array(moments, order="F")
    if k == 1:
        return system[0], np.zeros(0), moments
    reflectors, diagonal, off_diagonal, scales, _ = lapack.dsytrd(system.T, lower=True, lwork=32 * k)
    work = 64 * (moments.shape[1] + 65)
    moments[1:] = lapack.dormqr("L", "T", reflectors[1:, :-1], scales, moments[1:], work)[0]
    return diagonal, off_diagonal, moments


def _centred(gram: Gram, output_bias: bool) -> np.ndarray:
    """Return the upper triangle in float64, with any leading constant column projected out."""
    matrix = gram.matrix.astype(np.float64, copy=False)
    if not output_bias:
        return matrix
    result = np.outer(matrix[0, 1:], matrix[0, 1:] / -matrix[0, 0])
    result += matrix[1:, 1:]
    return result
