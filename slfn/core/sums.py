"""Least squares from the sums [H T]ᵀ[H T]: the solution, how far it can be trusted, and the best ridge."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from slfn.errors import SlfnWarning

FLOAT64_EPS = float(np.finfo(np.float64).eps)
# Plain GCV now and then undersmooths badly; Kim and Gu (2004) count each degree of freedom 1.4 times.
_FREEDOM_COST = 1.4
_RIDGES_PER_DECADE = 4


class LostPrecision(ArithmeticError):
    """Float32 cannot resolve this system."""


class Gram(NamedTuple):
    """[H T]ᵀ[H T], and the rounding unit of the products in it."""

    matrix: np.ndarray
    eps: float

    @classmethod
    def of(cls, H: np.ndarray, T: np.ndarray) -> "Gram":
        k = H.shape[1]
        matrix = np.empty((k + T.shape[1],) * 2, H.dtype)
        np.matmul(H.T, H, out=matrix[:k, :k])
        matrix[k:, :k] = T.T @ H
        matrix[:k, k:] = matrix[k:, :k].T
        matrix[k:, k:] = T.T @ T
        return cls(matrix, float(np.finfo(H.dtype).eps))

    def merged(self, other: "Gram") -> "Gram":
        """The sum, in float64. It may reuse this one's memory."""
        matrix = self.matrix.astype(np.float64, copy=False)
        matrix += other.matrix
        return Gram(matrix, max(self.eps, other.eps))


@dataclass(frozen=True, eq=False)
class Sums:
    """The Gram matrix of [1, H − shift, T] over some rows: all that an ELM remembers of them."""

    gram: np.ndarray
    shift: np.ndarray
    rows: float
    eps: float


def rounding_noise(units: int, eps: float) -> float:
    """About the largest eigenvalue that rounding alone gives a Gram matrix with a unit diagonal."""
    return 4 * eps * np.sqrt(units)


def factorise(gram: Gram, penalty: np.ndarray) -> np.ndarray | None:
    """The lower Cholesky factor of HᵀH + diag(penalty); None if rounding swamps its smallest eigenvalue."""
    k = len(penalty)
    system = gram.matrix[:k, :k].astype(np.float64).T  # symmetric, so this is LAPACK's order for free
    system[np.diag_indices(k)] += penalty
    roots = np.sqrt(system.diagonal())
    factor, failed = lapack.dpotrf(system, lower=True, overwrite_a=True, clean=False)
    if failed:
        return None
    probe = np.cos(np.arange(k) ** 2.0)
    for _ in range(2):  # inverse iteration, on the system scaled to a unit diagonal
        probe = roots * lapack.dpotrs(factor, roots * probe / linalg.norm(probe), lower=True)[0]
    return factor if linalg.norm(probe) * rounding_noise(k, gram.eps) < 1 else None


def solve(gram: Gram, penalty: np.ndarray) -> tuple[np.ndarray, float]:
    k = len(penalty)
    moments = gram.matrix[:k, k:].astype(np.float64)
    factor = factorise(gram, penalty)
    if factor is not None:
        U = lapack.dpotrs(factor, moments, lower=True)[0]
    elif gram.eps > FLOAT64_EPS:
        raise LostPrecision
    else:
        warn_singular()
        system = gram.matrix[:k, :k] + np.diag(penalty)
        U = linalg.pinvh(system, rtol=rounding_noise(k, gram.eps)) @ moments
    return U, max(float(gram.matrix[k:, k:].trace(dtype=np.float64) - np.vdot(U, moments)), 0.0)


def warn_singular() -> None:
    warnings.warn(
        "The hidden units are linearly dependent on these rows, so the redundant directions were left out. "
        "A larger ridge or fewer units avoids this.",
        SlfnWarning,
        stacklevel=1,
    )


def centred(gram: Gram, output_bias: bool) -> np.ndarray:
    """The Gram matrix in float64, with the leading constant column projected out if there is one."""
    matrix = gram.matrix.astype(np.float64, copy=False)
    if not output_bias:
        return matrix
    result = np.outer(matrix[1:, 0], matrix[0, 1:] / -matrix[0, 0])
    result += matrix[1:, 1:]
    return result


def smallest_ridge(gram: Gram, units: int, output_bias: bool) -> float:
    """The least ridge that keeps the system well clear of its rounding noise."""
    largest = float(gram.matrix.diagonal()[output_bias : output_bias + units].max())
    return max(2 * rounding_noise(units, gram.eps), 1e-10) * (largest or 1.0)


class RidgePath(NamedTuple):
    ridges: np.ndarray
    scores: np.ndarray

    @property
    def best(self) -> float:
        return float(self.ridges[self.scores.argmin()])

    @property
    def cut_short(self) -> bool:
        """Whether the score was still falling, by over 2% a decade, where precision ended the path."""
        return bool(self.scores[0] < 0.98 * self.scores[_RIDGES_PER_DECADE:].min())


def ridge_path(gram: Gram, units: int, output_bias: bool, rows: float) -> RidgePath:
    """Generalised cross-validation scores for a whole path of ridges, from one tridiagonalisation."""
    matrix = centred(gram, output_bias)
    diagonal, beside, moments = _tridiagonal(matrix[:units, :units], matrix[:units, units:])
    eigenvalues = np.maximum(linalg.eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf"), 0)
    # Fixed grid points, so that the same rows give the same ridge however they were added up.
    low = np.log10(smallest_ridge(gram, units, output_bias))
    high = max(np.log10(100 * eigenvalues[-1] + 1e-300), low + 2)
    ridges = 10 ** (
        np.arange(np.ceil(low * _RIDGES_PER_DECADE), high * _RIDGES_PER_DECADE) / _RIDGES_PER_DECADE
    )
    total = matrix[units:, units:].trace()
    scores = np.full(len(ridges), np.inf)
    for i, ridge in enumerate(ridges):
        spare = rows - _FREEDOM_COST * (output_bias + (eigenvalues / (eigenvalues + ridge)).sum())
        if spare > 0:
            *_, U, failed = lapack.dptsv(diagonal + ridge, beside if units > 1 else np.zeros(1), moments)
            residual = total - (U * (moments + ridge * U)).sum()
            scores[i] = np.inf if failed else max(residual, gram.eps * total) / spare**2
    scores[-1] = min(scores[-1], np.finfo(float).max)  # with too few rows to tell, the largest ridge
    return RidgePath(ridges, scores)


def _tridiagonal(system: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The diagonals of QᵀAQ, and Qᵀ·moments. It costs a third of finding the eigenvectors."""
    k, moments = len(system), np.array(moments)
    if k == 1:
        return system[0], np.zeros(0), moments
    reflectors, diagonal, beside, scales, _ = lapack.dsytrd(system.T, lower=True, lwork=32 * k)
    work = 64 * (moments.shape[1] + 65)
    moments[1:] = lapack.dormqr("L", "T", reflectors[1:, :-1], scales, moments[1:], work)[0]
    return diagonal, beside, moments


def choose_ridge(gram: Gram, units: int, output_bias: bool, rows: float) -> float:
    path = ridge_path(gram, units, output_bias, rows)
    if gram.eps > FLOAT64_EPS and path.cut_short:
        raise LostPrecision
    return path.best


def penalties(ridge: float, units: int, output_bias: bool) -> np.ndarray:
    """The penalty on each column of [1, H]: none on the constant."""
    return np.r_[np.zeros(int(output_bias)), np.full(units, ridge)]


def unshifted(solution: np.ndarray, shift: np.ndarray, output_bias: bool) -> np.ndarray:
    """U, with its bias last, from the solution for [1, H − shift]."""
    U = solution[int(output_bias) :]
    return np.vstack([U, solution[0] - shift @ U if output_bias else np.zeros(U.shape[1])])
