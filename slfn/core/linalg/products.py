"""Matrix products by the faster way: BLAS for wide, dense factors, and slfn's kernel for the rest."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from slfn.core import kernels
from slfn.core.kernels import tiles
from slfn.core.kernels.multiplying import Matrix, multiply

_MIN_WORK = 2**18  # multiply-adds
_NARROW = 512  # columns of the result
_PROBED_STRIPS, _MAX_NONZERO_SHARE = 8, 0.8


def product(A: np.ndarray, B: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Return A @ B. Each row of `out` must be contiguous."""
    columns = B.shape[1]
    if not (_suits_kernel(A, B) and (columns <= _NARROW or _has_zeros_to_skip(A))):
        return np.matmul(A, B, out=out)
    out = np.empty((len(A), columns), np.float32) if out is None else out
    if A.shape[1] != len(B) or out.shape != (len(A), columns):  # the kernel checks no bounds
        raise ValueError(f"Shapes {A.shape} and {B.shape} do not multiply to {out.shape}.")
    multiply(_matrix(A), _matrix(B), _matrix(out), *A.shape, columns, False)
    return out


def upper_product(H: np.ndarray) -> np.ndarray:
    """Return the upper triangle of HᵀH, with zeros below it."""
    H, (rows, columns) = np.ascontiguousarray(H), H.shape
    out = np.zeros((columns, columns), H.dtype)
    if columns <= _NARROW and _suits_kernel(H.T, H):
        multiply(_matrix(H.T), _matrix(H), _matrix(out), columns, rows, columns, True)
        kernels.clear_lower(out)
    else:
        prefix, real = ("s", ctypes.c_float) if H.dtype == np.float32 else ("d", ctypes.c_double)
        n, k, one = map(ctypes.byref, (ctypes.c_int(columns), ctypes.c_int(rows), real(1)))
        _syrk(prefix)(b"L", b"N", n, k, one, H.ctypes.data, n, one, out.ctypes.data, n)  # Fortran transposes
    return out


def _suits_kernel(A: np.ndarray, B: np.ndarray) -> bool:
    is_laid_out = A.flags.forc and B.flags.c_contiguous
    return (
        tiles.IS_FAST
        and A.dtype == B.dtype == np.float32
        and is_laid_out
        and A.size * B.shape[1] >= _MIN_WORK
    )


def _has_zeros_to_skip(A: np.ndarray) -> bool:
    """Tell from a few strips of rows whether the kernel would skip enough of A to beat BLAS."""
    tops = range(0, len(A), 1 + len(A) // _PROBED_STRIPS)
    return bool(np.mean([A[top : top + tiles.HEIGHT].any(axis=0) for top in tops]) <= _MAX_NONZERO_SHARE)


def _matrix(A: np.ndarray) -> Matrix:
    return A.ctypes.data, A.strides[0], A.strides[1]


@cache
def _syrk(prefix: str) -> Callable[..., None]:
    """Return BLAS's symmetric product itself: NumPy would mirror its result, and SciPy would hold the GIL."""
    address = get_cython_function_address("scipy.linalg.cython_blas", f"{prefix}syrk")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)
