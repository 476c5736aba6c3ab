"""Products with the user's own rows, which are often mostly zeros: images, counts, one-hot columns."""

from typing import Any

import numpy as np

from slfn.core.kernels import tiles

# Below these sizes, cutting the strips costs more than it saves.
_FEWEST_ROWS, _FEWEST_COLUMNS = 192, 64
_NARROWEST_FOR_ONE_USE = 48
_PROBED_STRIPS = 8
# The most that strips may keep of X. Past this depth the right factor leaves the cache, and runs slower.
_MOST_KEPT, _MOST_KEPT_IF_DEEP, _DEEP = 0.6, 0.2, 2048
# With the strips of X and of Xᵀ, and their places, as a multiple of X.
MOST_MEMORY = 1 + 2 * _MOST_KEPT * (1 + 1 / tiles.HEIGHT)


def _has_zeros_to_skip(X: np.ndarray) -> bool:
    rows, columns = X.shape
    if not tiles.IS_FAST or X.dtype != np.float32 or rows < _FEWEST_ROWS or columns < _FEWEST_COLUMNS:
        return False
    strips = X[: rows - rows % tiles.HEIGHT].reshape(-1, tiles.HEIGHT, columns)
    kept = (strips[:: len(strips) // _PROBED_STRIPS] != 0).any(axis=1).mean()
    return bool(kept <= (_MOST_KEPT if max(rows, columns) <= _DEEP else _MOST_KEPT_IF_DEEP))


class LeftFactor:
    """A C-ordered X, ready for many products: by strips if enough of it is zero, and else by BLAS."""

    def __init__(self, X: np.ndarray) -> None:
        self.X, self._skips = X, _has_zeros_to_skip(X)
        self._strips: dict[bool, tuple[np.ndarray, ...]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return LeftFactor, (self.X,)  # the strips are quicker to cut again than to send

    def times(self, B: np.ndarray, out: np.ndarray | None = None, transposed: bool = False) -> np.ndarray:
        """X @ B, or Xᵀ @ B. Each row of `out` must be contiguous."""
        X = self.X.T if transposed else self.X
        if not self._skips or B.dtype != X.dtype:  # B is float64 once float32 has proved too coarse
            return np.matmul(X, B, out=out)
        out = np.empty((len(X), B.shape[1]), B.dtype) if out is None else out
        if X.shape[1] != len(B) or out.shape != (len(X), B.shape[1]):  # the kernel checks no bounds
            raise ValueError(f"Shapes {X.shape} and {B.shape} do not multiply to {out.shape}.")
        if transposed not in self._strips:
            cut = tiles.strips_of_columns if transposed else tiles.strips_of_rows
            self._strips[transposed] = self._cut(cut, *X.shape)
        tiles.multiply(*self._strips[transposed], np.ascontiguousarray(B), out)
        return out

    def _cut(self, cut: Any, rows: int, columns: int) -> tuple[np.ndarray, ...]:
        count = -(-rows // tiles.HEIGHT)
        room = count * columns  # for the worst case: pages that are not written to cost nothing
        values, places = np.empty((room, tiles.HEIGHT), np.float32), np.empty(room, np.uint32)
        strips = values, places, np.zeros(count + 1, np.int64)
        cut(self.X, *strips)
        return strips


def one_product(X: np.ndarray, B: np.ndarray) -> np.ndarray:
    """X @ B, for rows that will not come again."""
    return LeftFactor(X).times(B) if B.shape[1] >= _NARROWEST_FOR_ONE_USE else X @ B
