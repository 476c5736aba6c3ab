"""The symmetric product, straight from BLAS: NumPy would mirror its result, and SciPy would hold the GIL."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


@cache
def _syrk(prefix: str) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_blas", f"{prefix}syrk")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)


def upper_product(H: np.ndarray) -> np.ndarray:
    """The upper triangle of HᵀH, with zeros below it."""
    H, out = np.require(H, requirements=["C", "A"]), np.zeros((H.shape[1],) * 2, H.dtype)
    prefix, real = {"float32": ("s", ctypes.c_float), "float64": ("d", ctypes.c_double)}[H.dtype.name]
    rows, columns = (ctypes.byref(ctypes.c_int(size)) for size in H.shape)
    one = ctypes.byref(real(1))
    # Fortran sees both matrices transposed.
    _syrk(prefix)(b"L", b"N", columns, rows, one, H.ctypes.data, columns, one, out.ctypes.data, columns)
    return out
