"""Least squares from the sums [H T]ᵀ[H T]: the solution, and how far it can be trusted."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from slfn.core.kernels import add_upper
from slfn.core.linalg.products import upper_product
from slfn.errors import SlfnWarning

FLOAT64_EPS = float(np.finfo(np.float64).eps)


class LostPrecision(ArithmeticError):
    """Float32 cannot resolve this system."""


class Gram(NamedTuple):
    """The upper triangle of [H T]ᵀ[H T], and the rounding unit of the products in it."""

    matrix: np.ndarray
    eps: float

    @classmethod
    def of(cls, H: np.ndarray, T: np.ndarray) -> "Gram":
        return cls(upper_product(_side_by_side(H, T)), float(np.finfo(H.dtype).eps))

    def merged(self, other: "Gram") -> "Gram":
        """Return the sum of two Gram matrices in float64. It may reuse this one's memory."""
        matrix = np.require(self.matrix, np.float64, ["C", "A", "W"])
        add_upper(matrix, np.require(other.matrix, requirements=["C", "A"]))
        return Gram(matrix, max(self.eps, other.eps))


def _side_by_side(H: np.ndarray, T: np.ndarray) -> np.ndarray:
    """Return [H T], without a copy if they are the two parts of one array."""
    whole = H.base
    k = H.shape[1]
    if isinstance(whole, np.ndarray) and whole.ndim == 2:
        parts = whole[:, :k].__array_interface__, whole[:, k:].__array_interface__
        if parts == (H.__array_interface__, T.__array_interface__):
            return whole
    return np.hstack([H, T], dtype=H.dtype)


def symmetric(upper: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix that has this upper triangle."""
    return np.triu(upper) + np.triu(upper, 1).T


@dataclass(frozen=True, eq=False)
class Sums:
    """The upper Gram triangle of [1, H − shift, T] over some rows: all that an ELM remembers of them."""

    gram: np.ndarray
    shift: np.ndarray
    rows: float
    eps: float


def rounding_noise(units: int, eps: float) -> float:
    """Estimate the largest eigenvalue that rounding alone gives a Gram matrix with a unit diagonal."""
    return 4 * eps * np.sqrt(units)


def factorise(gram: Gram, penalty: np.ndarray) -> np.ndarray | None:
    """Return the lower Cholesky factor of HᵀH + diag(penalty), or None if rounding swamps an eigenvalue."""
    k = len(penalty)
    system = gram.matrix[:k, :k].astype(np.float64).T  # LAPACK's order, and its lower triangle
    np.fill_diagonal(system, system.diagonal() + penalty)
    roots = np.sqrt(system.diagonal())
    factor, failed = lapack.dpotrf(system, lower=True, overwrite_a=True, clean=False)
    if failed:
        return None
    probe = np.cos(np.arange(k) ** 2.0)
    for _ in range(2):  # inverse iteration, on the system scaled to a unit diagonal
        probe = roots * lapack.dpotrs(factor, roots * probe / linalg.norm(probe), lower=True)[0]
    return factor if linalg.norm(probe) * rounding_noise(k, gram.eps) < 1 else None


def solve(gram: Gram, penalty: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the penalised least-squares U and its minimum. If singular, the U of least norm."""
    k = len(penalty)
    moments = gram.matrix[:k, k:].astype(np.float64)
    factor = factorise(gram, penalty)
    if factor is not None:
        U = lapack.dpotrs(factor, moments, lower=True)[0]
    elif gram.eps > FLOAT64_EPS:
        raise LostPrecision
    else:
        warn_singular()
        system = symmetric(gram.matrix[:k, :k]) + np.diag(penalty)
        U = linalg.pinvh(system, rtol=rounding_noise(k, gram.eps)) @ moments
    total_squares = gram.matrix[k:, k:].trace(dtype=np.float64)
    return U, max(float(total_squares - np.vdot(U, moments)), 0.0)


def warn_singular() -> None:
    """Warn that the hidden units are linearly dependent."""
    warnings.warn(
        "The hidden units are linearly dependent on these rows, so the redundant directions were left out. "
        "A larger ridge or fewer units avoids this.",
        SlfnWarning,
        stacklevel=1,
    )


def smallest_ridge(gram: Gram, units: int, output_bias: bool) -> float:
    """Return the least ridge that keeps the system well clear of its rounding noise."""
    largest = float(gram.matrix.diagonal()[output_bias : output_bias + units].max())
    return max(2 * rounding_noise(units, gram.eps), 1e-10) * (largest or 1.0)


def penalties(ridge: float, units: int, output_bias: bool) -> np.ndarray:
    """Return the penalty on each column of [1, H]: none on the constant."""
    penalty = np.full(output_bias + units, ridge, np.float64)
    penalty[: int(output_bias)] = 0
    return penalty


def unshifted(solution: np.ndarray, shift: np.ndarray, output_bias: bool) -> np.ndarray:
    """Return U, with its bias last, from the solution for [1, H − shift]."""
    U = solution[int(output_bias) :]
    return np.vstack([U, solution[0] - shift @ U if output_bias else np.zeros(U.shape[1])])
