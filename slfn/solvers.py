"""The built-in solvers for the output weights."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg

from slfn.toolkit import Gram, solve_gram, warn_singular

# A column that keeps less than this share of its length is taken to depend on the earlier ones.
_DEPENDENT = 1e-11
_PANEL = 16

Rows = tuple[np.ndarray, np.ndarray]


def _with_penalty(H: np.ndarray, T: np.ndarray, penalty: np.ndarray) -> Rows:
    """Return the plain least-squares system whose solution is that of the penalised one."""
    if not penalty.any():
        return H, T
    return np.vstack([H, np.diag(np.sqrt(penalty))]), np.vstack([T, np.zeros((len(penalty), T.shape[1]))])


def _with_loss(H: np.ndarray, T: np.ndarray, U: np.ndarray) -> tuple[np.ndarray, float]:
    return U, float(((H @ U - T) ** 2).sum())


def _triangle(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _least_norm(H: np.ndarray, T: np.ndarray) -> tuple[np.ndarray, float]:
    U, _, rank, _ = linalg.lstsq(H, T, cond=_DEPENDENT, check_finite=False)
    if rank < H.shape[1]:
        warn_singular()
    return _with_loss(H, T, U)


@dataclass
class Cholesky:
    """The normal equations by Cholesky's factorisation: the fastest solver, with a check of its precision."""

    def summarise(self, H: np.ndarray, T: np.ndarray) -> Gram:
        return Gram.of(H, T)

    def merge(self, a: Gram, b: Gram) -> Gram:
        return a.merged(b)

    def solve(self, summary: Gram, penalty: np.ndarray) -> tuple[np.ndarray, float]:
        return solve_gram(summary, penalty)


@dataclass
class QR:
    """QR factorisation of [H T] in float64, block by block. It does not square the condition number."""

    def summarise(self, H: np.ndarray, T: np.ndarray) -> np.ndarray:
        return _triangle(np.hstack([H, T], dtype=np.float64))

    def merge(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _triangle(np.vstack([a, b]))

    def solve(self, summary: np.ndarray, penalty: np.ndarray) -> tuple[np.ndarray, float]:
        k = len(penalty)
        R = self.summarise(*_with_penalty(summary[:, :k], summary[:, k:], penalty))
        if len(R) < k or linalg.lapack.dtrcon(R[:k, :k])[0] < _DEPENDENT:
            return _least_norm(R[:, :k], R[:, k:])
        return linalg.solve_triangular(R[:k, :k], R[:k, k:]), float((R[k:, k:] ** 2).sum())


@dataclass
class SVD:
    """The Moore-Penrose solution by singular value decomposition, as in the original ELM."""

    needs_all_rows: ClassVar[bool] = True

    def solve(self, summary: Rows, penalty: np.ndarray) -> tuple[np.ndarray, float]:
        return _least_norm(*_with_penalty(*summary, penalty))


@dataclass
class GramSchmidt:
    """Gram-Schmidt: orthonormal units Q = HV get weights α = QᵀT, which a new unit leaves alone; U = Vα."""

    needs_all_rows: ClassVar[bool] = True

    def solve(self, summary: Rows, penalty: np.ndarray) -> tuple[np.ndarray, float]:
        H, T = _with_penalty(*summary, penalty)
        Qt, R = orthonormalise(H)
        alpha = Qt @ T
        return _with_loss(H, T, linalg.solve_triangular(R, alpha, check_finite=False))


def orthonormalise(H: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Qᵀ and R = V⁻¹ by classical Gram-Schmidt, in panels so that matrix products do most of it.

    Each projection is made twice, which restores orthogonality. A dependent column's q is zero.
    """
    Qt = np.array(H.T, order="C")
    R = np.zeros((len(Qt), len(Qt)))
    lengths = np.sqrt(np.einsum("ij,ij->i", Qt, Qt))

    def project(columns: slice | int, earlier: slice) -> None:
        for _ in range(2 if earlier.stop > earlier.start else 0):
            overlap = Qt[earlier] @ Qt[columns].T
            Qt[columns] -= overlap.T @ Qt[earlier]
            R[earlier, columns] += overlap

    for first in range(0, len(Qt), _PANEL):
        project(slice(first, first + _PANEL), slice(0, first))
        for j in range(first, min(first + _PANEL, len(Qt))):
            before = Qt[j] @ Qt[j]
            project(j, slice(first, j))
            # Cancellation magnifies what rounding has left of the earlier panels.
            if first and Qt[j] @ Qt[j] < 1e-6 * before:
                project(j, slice(0, j))
            length = np.sqrt(Qt[j] @ Qt[j])
            independent = length > _DEPENDENT * lengths[j]
            Qt[j] *= 1 / length if independent else 0
            R[j, j] = length if independent else 1
            if not independent:
                warn_singular()
    return Qt, R
