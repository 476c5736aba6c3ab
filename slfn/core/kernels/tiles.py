"""A float32 matrix product that passes over zeros.

The left factor is cut into strips of six rows, and a strip keeps only the columns that are not all zero in
it. What is left is dense, so the product runs at BLAS's rate on less work. Strip s is
values[starts[s]:stops[s]], a column in each row, and `places` says which column. The last strip overlaps
the one before it, so that it too is whole.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from slfn.core.kernels.compiling import INLINED, kernel

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# Measured against BLAS on these processors only.
IS_FAST = "+avx2" in _FEATURES and "+fma" in _FEATURES
# A tile of the result stays in registers: 24 of AVX-512's 32, or 12 of AVX2's 16.
HEIGHT = 6
_VECTORS, _LANES = (4, 16) if "+avx512f" in _FEATURES else (2, 8)
_WIDTH = _VECTORS * _LANES
_CACHED_ROWS = 32


def _typed_tile(_: Any, values: Any, places: Any, panel: Any, out: Any) -> Any:
    """The top left tile of out ← valuesᵀ @ panel[places]. LLVM would not find these registers by itself."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, places, panel, out = (
            context.make_array(kind)(context, builder, argument)
            for kind, argument in zip(signature.args, arguments, strict=True)
        )
        whole, vector = ir.IntType(64), ir.VectorType(ir.FloatType(), _LANES)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{_LANES}f32"
        )

        def row(array: Any, number: Any) -> Any:
            stride = builder.extract_value(array.strides, 0)
            return cgutils.pointer_add(builder, array.data, builder.mul(number, stride))

        def vectors(start: Any) -> list[Any]:
            first = builder.bitcast(start, vector.as_pointer())
            return [builder.gep(first, [whole(v)]) for v in range(_VECTORS)]

        def spread(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, whole(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _LANES)(None))

        sums = [
            [cgutils.alloca_once_value(builder, vector(None)) for _ in range(_VECTORS)] for _ in range(HEIGHT)
        ]
        with cgutils.for_range(builder, places.nitems) as loop:
            place = builder.zext(builder.load(builder.gep(places.data, [loop.index])), whole)
            weights = vectors(builder.gep(panel.data, [builder.mul(place, whole(_WIDTH))]))
            weights = [builder.load(address, align=4) for address in weights]
            column = builder.gep(values.data, [builder.mul(loop.index, whole(HEIGHT))])
            for r, totals in enumerate(sums):
                value = spread(builder.load(builder.gep(column, [whole(r)])))
                for total, weight in zip(totals, weights, strict=True):
                    builder.store(builder.call(multiply_add, [value, weight, builder.load(total)]), total)
        for r, totals in enumerate(sums):
            for total, address in zip(totals, vectors(row(out, whole(r))), strict=True):
                builder.store(builder.load(total), address, align=4)

    return types.void(values, places, panel, out), generate


_tile: Any = intrinsic(_typed_tile)


@njit(**INLINED)
def _top(strip: int, rows: int) -> int:
    return min(strip * HEIGHT, rows - HEIGHT)


@njit(**INLINED)
def _mark(six: tuple[np.ndarray, ...], kept: np.ndarray) -> None:
    """kept ← where any of six vectors is not zero. A NaN is not, so it reaches the product."""
    a, b, c, d, e, f = six
    for k in range(len(kept)):
        kept[k] = (a[k] != 0) | (b[k] != 0) | (c[k] != 0) | (d[k] != 0) | (e[k] != 0) | (f[k] != 0)


@kernel("2:float32", "1:uint32", "1:int64", "1:int64", "2:float32", "2ws:float32")
def multiply(
    values: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    B: np.ndarray,
    out: np.ndarray,
) -> None:
    """out ← the strips @ B."""
    room = np.zeros(len(B) * _WIDTH + 16, np.float32)
    skip = np.int64(-room.ctypes.data % 64 // 4)  # to the start of a cache line
    panel, edge = room[skip : skip + len(B) * _WIDTH], np.empty((HEIGHT, _WIDTH), np.float32)
    for left in range(0, B.shape[1], _WIDTH):
        width = min(_WIDTH, B.shape[1] - left)
        for k in range(len(B)):
            source, copy = B[k, left:], panel[k * _WIDTH :]
            for j in range(width):
                copy[j] = source[j]
        for strip in range(len(starts)):
            start, stop, corner = starts[strip], stops[strip], out[_top(strip, len(out)) :, left:]
            if width == _WIDTH:
                _tile(values[start:stop], places[start:stop], panel, corner)
            else:
                _tile(values[start:stop], places[start:stop], panel, edge)
                for i in range(HEIGHT):
                    for j in range(width):
                        corner[i, j] = edge[i, j]


@kernel("2:float32", "2w:float32", "1w:uint32", "1w:int64", "1w:int64")
def strips_of_rows(
    X: np.ndarray, values: np.ndarray, places: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> None:
    """Cut X into strips."""
    kept, at = np.empty(X.shape[1], np.uint8), np.uint64(0)
    for strip in range(len(starts)):
        i, starts[strip] = _top(strip, len(X)), at
        a, b, c, d, e, f = X[i], X[i + 1], X[i + 2], X[i + 3], X[i + 4], X[i + 5]
        _mark((a, b, c, d, e, f), kept)
        for k in range(len(kept)):  # without a branch, which could not be predicted
            places[at] = k
            at += kept[k]
        stops[strip] = at
        for n in range(np.uint64(starts[strip]), at):
            p = places[n]
            values[n, 0], values[n, 1], values[n, 2] = a[p], b[p], c[p]
            values[n, 3], values[n, 4], values[n, 5] = d[p], e[p], f[p]


@kernel("2:float32", "2w:float32", "1w:uint32", "1w:int64", "1w:int64")
def strips_of_columns(
    X: np.ndarray, values: np.ndarray, places: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> None:
    """Cut Xᵀ into strips, which share the room equally and grow side by side as X is read."""
    kept = np.empty((_CACHED_ROWS, X.shape[1] - HEIGHT + 1), np.uint8)  # for a strip from each column
    for strip in range(len(starts)):
        starts[strip] = stops[strip] = strip * (len(places) // len(starts))
    for first in range(0, len(X), _CACHED_ROWS):
        rows = X[first : first + _CACHED_ROWS]
        for i in range(len(rows)):
            x = rows[i]
            _mark((x, x[1:], x[2:], x[3:], x[4:], x[5:]), kept[i])
        for strip in range(len(starts)):
            at, k = np.uint64(stops[strip]), np.uint64(_top(strip, X.shape[1]))
            for i in range(len(rows)):
                for r in range(HEIGHT):
                    values[at, r] = rows[i, k + np.uint64(r)]
                places[at] = first + i
                at += kept[i, k]
            stops[strip] = at
