"""The squares of an image that hidden units keep to."""

from dataclasses import dataclass

import numpy as np

from slfn.errors import SlfnError


@dataclass(frozen=True)
class Patches:
    """The constraint that each unit reads one square of `side` pixels, in images of `shape`.

    W keeps a row for every pixel, with zeros outside each unit's square. So W itself says where the squares
    are, and units can be chosen, dropped or joined like any others.
    """

    shape: tuple[int, int]
    side: int

    @property
    def offsets(self) -> np.ndarray:
        """The positions of a square's pixels, counted from its first."""
        return np.add.outer(np.arange(self.side) * self.shape[1], np.arange(self.side)).ravel()

    def windows(self, W: np.ndarray) -> np.ndarray:
        """Return the pixels of each unit's square, units × side²."""
        is_read = (W[:-1] != 0).reshape(*self.shape, -1)
        top = self._first(is_read.any(axis=1))
        left = self._first(is_read.any(axis=0))
        return np.add.outer(top * self.shape[1] + left, self.offsets).astype(np.uint32)

    def restricted(self, W: np.ndarray, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Confine each unit of W to a random square, and keep its norm and its mean input on the rows X.

        A square is the likelier, the more its pixels vary, so that no unit is spent on a blank margin.
        """
        height, width = self.shape
        corners = np.add.outer(np.arange(height - self.side + 1) * width, np.arange(width - self.side + 1))
        squares = np.add.outer(corners.ravel(), self.offsets)
        spreads = X.std(axis=0, dtype=np.float64)[squares].sum(axis=1)
        chances = spreads / spreads.sum() if spreads.any() else None
        windows = squares[rng.choice(len(squares), W.shape[1], p=chances)]
        kept = compact(W, windows)
        norms = np.linalg.norm(kept[:-1], axis=0)
        kept[:-1] *= np.linalg.norm(W[:-1], axis=0) / np.where(norms > 0, norms, np.inf)
        confined = expanded(kept, windows, height * width)
        confined[-1] += X.mean(axis=0) @ (W[:-1] - confined[:-1])
        return confined

    def _first(self, is_read: np.ndarray) -> np.ndarray:
        """Find where each unit's square starts along one axis, from the lines (× units) that it reads."""
        lines = len(is_read)
        first = np.minimum(is_read.argmax(axis=0), lines - self.side)
        if (is_read & (np.arange(lines)[:, None] >= first + self.side)).any():
            raise SlfnError(
                f"Some units read pixels beyond one square, so this algorithm cannot work with "
                f"patch={self.side}. Remove patch, or use another algo."
            )
        return first


def compact(W: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Return each unit's weights within its window, and its bias last."""
    return np.vstack([np.take_along_axis(W, windows.T, axis=0), W[-1]])


def expanded(weights: np.ndarray, windows: np.ndarray, inputs: int) -> np.ndarray:
    """Undo `compact`: return a row for each input, with zeros outside the windows, and the bias."""
    W = np.zeros((inputs + 1, len(windows)), weights.dtype)
    np.put_along_axis(W, windows.T, weights[:-1], axis=0)
    W[-1] = weights[-1]
    return W
