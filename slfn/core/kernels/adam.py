"""The two ends of a mini-batch step: its rows, and the update."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from slfn.core.kernels.compiling import kernel

_ROWS_AHEAD, _CACHE_LINE = 6, 64


def _typed_prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        small = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, small, small, small])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, into_every_cache, as_data = small(0), small(3), small(1)
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        builder.call(prefetch, [pointer, to_read, into_every_cache, as_data])

    return types.void(types.intp), generate


_prefetch: Any = intrinsic(_typed_prefetch)


@kernel("2", "1:int64", "1", "2w")
def noisy_rows(X: np.ndarray, rows: np.ndarray, noise: np.ndarray, out: np.ndarray) -> None:
    """out ← X[rows] + noise, which is read as a matrix of out's shape."""
    for i in range(len(rows)):
        coming = np.intp(X.ctypes.data) + rows[min(i + _ROWS_AHEAD, len(rows) - 1)] * X.strides[0]
        for address in range(coming, coming + X.strides[0] + _CACHE_LINE - 1, _CACHE_LINE):
            _prefetch(address)
        x, row, jitter = X[rows[i]], out[i], noise[i * X.shape[1] :]
        for j in range(len(x)):
            row[j] = x[j] + jitter[j]


@kernel("1w", "1", "1w", "1w", "1", "float64", "float64", "float64")
def adam_step(
    weights: np.ndarray,
    slope: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    pull: np.ndarray,
    rate: float,
    beta1: float,
    beta2: float,
) -> None:
    """One Adam update on the gradient slope + pull ∘ weights."""
    real = weights.dtype.type
    step, keep_mean, keep_square = real(rate), real(beta1), real(beta2)
    zero, one, tiny, epsilon = real(0), real(1), real(1e-15), real(1e-8)
    for j in range(len(weights)):
        g = slope[j] + pull[j] * weights[j]
        m = keep_mean * mean[j] + (one - keep_mean) * g
        v = keep_square * square[j] + (one - keep_square) * (g * g + tiny * tiny)
        w = weights[j] - step * m / (np.sqrt(v) + epsilon)
        # A dead unit's weights and moments would otherwise fade into denormal numbers.
        mean[j] = zero if abs(m) < tiny else m
        weights[j] = zero if abs(w) < tiny else w
        square[j] = v
