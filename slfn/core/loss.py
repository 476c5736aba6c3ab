"""A loss plugin as training applies it: to one target's classes at a time, and not to gaps."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from slfn.core.parts import fused
from slfn.core.protocols import Loss

LINKS = ("identity", "exp", "softmax")
CODINGS = ("standard", "robust", "raw")
_NUDGE = 1e-4


def link_of(loss: Loss) -> str:
    return getattr(loss, "link", "identity")


def task_of(loss: Loss) -> str | None:
    """The one task that a loss is for, if it is not for both."""
    return getattr(loss, "task", {"exp": "regression", "softmax": "classification"}.get(link_of(loss)))


def coding_of(loss: Loss) -> str:
    """How it wants quantities coded."""
    return getattr(loss, "coding", "raw" if link_of(loss) == "exp" else "standard")


def is_squared(loss: Loss) -> bool:
    return fused(loss) == "squared"


@dataclass(frozen=True)
class AppliedLoss:
    plugin: Loss
    class_bounds: tuple[int, ...] = ()
    gaps: bool = False  # whether T may hold NaN

    @property
    def link(self) -> str:
        return link_of(self.plugin)

    @property
    def fused(self) -> str | None:
        """The kernel that computes this loss, if one does."""
        return None if self.gaps else fused(self.plugin)

    @property
    def least_squares(self) -> bool:
        """Whether a solver finds the best U."""
        return is_squared(self.plugin) and not self.gaps

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        """Each row's loss."""
        if self.least_squares:
            return np.einsum("ij,ij->i", R := Y - T, R).astype(np.float64)
        return np.sum(self._by_target(self.plugin.value, Y, T), axis=0)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        """The derivative by Y."""
        return 2 * (Y - T) if self.least_squares else self._by_output(self.plugin.slope, Y, T)

    def curvature(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        """The second derivative by each output, or a guess at it: it only steers the search for U."""
        return self._by_output(getattr(self.plugin, "curvature", self._differences), Y, T)

    def _differences(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        # Of alternating sign, since a softmax does not notice when all its outputs move alike.
        nudge = _NUDGE * (-1.0) ** np.arange(Y.shape[1])
        return np.abs((self.plugin.slope(Y + nudge, T) - self.plugin.slope(Y - nudge, T)) / (2 * nudge))

    def _by_output(self, fn: Callable[..., np.ndarray], Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        joined = np.hstack(self._by_target(fn, Y, T))
        return np.where(np.isnan(T), 0, joined) if self.gaps else joined

    @np.errstate(all="ignore")  # a line search may try outputs that overflow, and steps back from them
    def _by_target(self, fn: Callable[..., np.ndarray], Y: np.ndarray, T: np.ndarray) -> list[np.ndarray]:
        # In Fortran order, because NumPy is slow to reduce many short rows.
        Y, T = np.array(Y, np.float64, order="F"), np.array(T, np.float64, order="F")
        if self.gaps:  # each becomes a target that is met exactly
            missing = np.isnan(T)
            Y[missing], T[missing] = 0, self.link == "exp"
        bounds = self.class_bounds if self.link == "softmax" else (0, Y.shape[1])
        return [fn(Y[:, start:stop], T[:, start:stop]) for start, stop in pairwise(bounds)]
