"""Products for outputs that each read a few of the inputs, such as one square of an image.

`windows` (outputs × width) lists the inputs of each output. Rows are transposed a tile at a time, so that the
inner loops run along the rows and are vectorised whatever the windows are.
"""

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INLINED, INNER, kernel

_TILE_ROWS = 256
_PADDING = 8  # keeps the columns of a tile out of each other's cache lines
_STRIP = 8  # rows that are transposed together


@njit(**INLINED)
def _transpose(source: np.ndarray, rows: int, columns: int, out: np.ndarray) -> None:
    whole = rows - rows % _STRIP
    for top in range(0, whole, _STRIP):
        for j in range(np.uint64(columns)):
            for i in range(_STRIP):
                out[j, np.uint64(top + i)] = source[np.uint64(top + i), j]
    for i in range(whole, rows):
        for j in range(columns):
            out[j, i] = source[i, j]


@kernel
def window_product(X: np.ndarray, windows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[i, u] ← Σₖ X[i, windows[u, k]] · weights[k, u]."""
    outputs, width = windows.shape
    room = min(len(X), _TILE_ROWS) + _PADDING
    tile = np.empty((X.shape[1], room), out.dtype)
    sums = np.empty((outputs, room), out.dtype)
    for top in range(0, len(X), _TILE_ROWS):
        rows = np.uint64(min(_TILE_ROWS, len(X) - top))
        _transpose(X[top:], np.int64(rows), X.shape[1], tile)
        for u in range(outputs):
            for i in range(rows):
                sums[u, i] = 0
            for k in range(0, width - 3, 4):  # four at a time, to load and store the sums less often
                a, b, c, d = windows[u, k], windows[u, k + 1], windows[u, k + 2], windows[u, k + 3]
                wa, wb, wc, wd = weights[k, u], weights[k + 1, u], weights[k + 2, u], weights[k + 3, u]
                for i in range(rows):
                    sums[u, i] += wa * tile[a, i] + wb * tile[b, i] + wc * tile[c, i] + wd * tile[d, i]
            for k in range(width - width % 4, width):
                a, wa = windows[u, k], weights[k, u]
                for i in range(rows):
                    sums[u, i] += wa * tile[a, i]
        _transpose(sums, outputs, np.int64(rows), out[top:])


# Reordering a sum lets it be vectorised, and cannot hide a NaN.
@njit(**{**INNER, "fastmath": {"contract", "reassoc"}})
def _add_products(
    tile: np.ndarray, errors: np.ndarray, rows: int, windows: np.ndarray, out: np.ndarray
) -> None:
    outputs, width = windows.shape
    zero = out.dtype.type(0)
    for u in range(outputs):
        for k in range(0, width - 3, 4):
            a, b, c, d = windows[u, k], windows[u, k + 1], windows[u, k + 2], windows[u, k + 3]
            for_a = for_b = for_c = for_d = zero
            for i in range(np.uint64(rows)):
                for_a += errors[u, i] * tile[a, i]
                for_b += errors[u, i] * tile[b, i]
                for_c += errors[u, i] * tile[c, i]
                for_d += errors[u, i] * tile[d, i]
            out[k, u] += for_a
            out[k + 1, u] += for_b
            out[k + 2, u] += for_c
            out[k + 3, u] += for_d
        for k in range(width - width % 4, width):
            a, for_a = windows[u, k], zero
            for i in range(np.uint64(rows)):
                for_a += errors[u, i] * tile[a, i]
            out[k, u] += for_a


@kernel
def add_window_gradient(X: np.ndarray, windows: np.ndarray, E: np.ndarray, out: np.ndarray) -> None:
    """out[k, u] += Σᵢ X[i, windows[u, k]] · E[i, u]."""
    room = min(len(X), _TILE_ROWS) + _PADDING
    tile = np.empty((X.shape[1], room), out.dtype)
    errors = np.empty((len(windows), room), out.dtype)
    for top in range(0, len(X), _TILE_ROWS):
        rows = min(_TILE_ROWS, len(X) - top)
        _transpose(X[top:], rows, X.shape[1], tile)
        _transpose(E[top:], rows, len(windows), errors)
        _add_products(tile, errors, rows, windows, out)
