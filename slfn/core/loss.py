"""A loss plugin as training applies it: with offsets, one target's classes at a time, no missing values."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from slfn.core.protocols import Block, Loss
from slfn.core.traits import fused

LINKS = ("identity", "exp", "softmax")
CODINGS = ("standard", "robust", "raw")
_TASK_OF_LINK = {"exp": "regression", "softmax": "classification"}
_DIFFERENCE_STEP = 1e-4

LossMethod = Callable[[np.ndarray, np.ndarray], np.ndarray]


def link_of(loss: Loss) -> str:
    """Return the name of the function that turns outputs into predictions under a loss."""
    return getattr(loss, "link", "identity")


def task_of(loss: Loss) -> str | None:
    """Return the one task that a loss is for, or None if it is for both."""
    return getattr(loss, "task", _TASK_OF_LINK.get(link_of(loss)))


def coding_of(loss: Loss) -> str:
    """Return how a loss wants regression targets scaled: one of `CODINGS`."""
    return getattr(loss, "coding", "raw" if link_of(loss) == "exp" else "standard")


def is_squared(loss: Loss) -> bool:
    """Tell whether a loss is the squared error."""
    return fused(loss) == "squared"


@dataclass(frozen=True)
class AppliedLoss:
    """A loss plugin, with what it must know of the targets."""

    plugin: Loss
    class_bounds: tuple[int, ...] = ()
    has_missing_targets: bool = False  # whether T may hold NaN

    @property
    def link(self) -> str:
        return link_of(self.plugin)

    @property
    def least_squares(self) -> bool:
        """Whether a solver finds the best U."""
        return is_squared(self.plugin) and not self.has_missing_targets

    @property
    def fused(self) -> str | None:
        """The name of the built-in without options, squared error or cross-entropy, that this loss equals."""
        return None if self.has_missing_targets else fused(self.plugin)

    @property
    def kernel(self) -> tuple[str, tuple[ArrayLike, ...]] | None:
        """The name of the kernel that computes this loss in Adam's steps, and that kernel's parameters."""
        if self.fused:
            return self.fused, ()
        declared = vars(type(self.plugin)).get("kernel")  # not inherited, since a subclass may differ
        return declared(self.plugin) if declared and not self.has_missing_targets else None

    def training_targets(self, T: np.ndarray, offsets: np.ndarray | None) -> np.ndarray:
        """Return the T of a block that has these coded targets and offsets.

        Under squared error the offsets are subtracted here, so that least-squares code can ignore them.
        """
        if offsets is None or not is_squared(self.plugin):
            return T
        return (T - offsets).astype(T.dtype)

    def pending_offsets(self, block: Block) -> np.ndarray | None:
        """Return a block's offsets, unless `training_targets` has subtracted them from its T."""
        return None if is_squared(self.plugin) else block.offsets

    def with_offsets(self, Y: np.ndarray, block: Block) -> np.ndarray:
        """Turn a network's outputs on a block into those that the loss compares with the block's T."""
        offsets = self.pending_offsets(block)
        return Y if offsets is None else np.add(Y, offsets, dtype=Y.dtype)

    def scored(self, Y: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return the whole model's outputs and the true coded targets, given a network's outputs."""
        if block.offsets is None:
            return Y, block.T
        return Y + block.offsets, block.T + block.offsets if is_squared(self.plugin) else block.T

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        """Return each row's loss."""
        if self.least_squares:
            residuals = Y - T
            return np.einsum("ij,ij->i", residuals, residuals).astype(np.float64)
        return np.sum(self._by_target(self.plugin.value, Y, T), axis=0)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        """Return the derivative by Y."""
        return 2 * (Y - T) if self.least_squares else self._by_output(self.plugin.slope, Y, T)

    def curvature(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        """Return the second derivative by each output, or an estimate: it only steers the search for U."""
        return self._by_output(getattr(self.plugin, "curvature", self._finite_differences), Y, T)

    def _finite_differences(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        # The signs alternate, since a softmax does not notice when all its outputs move alike.
        step = _DIFFERENCE_STEP * (-1.0) ** np.arange(Y.shape[1])
        return np.abs((self.plugin.slope(Y + step, T) - self.plugin.slope(Y - step, T)) / (2 * step))

    def _by_output(self, method: LossMethod, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        joined = np.hstack(self._by_target(method, Y, T))
        return np.where(np.isnan(T), 0, joined) if self.has_missing_targets else joined

    @np.errstate(all="ignore")  # a line search may try outputs that overflow, and steps back from them
    def _by_target(self, method: LossMethod, Y: np.ndarray, T: np.ndarray) -> list[np.ndarray]:
        # Fortran order, because NumPy is slow to reduce many short rows.
        Y = np.array(Y, np.float64, order="F")
        T = np.array(T, np.float64, order="F")
        if self.has_missing_targets:  # a missing value becomes a target that is met exactly
            missing = np.isnan(T)
            Y[missing] = 0
            T[missing] = 1 if self.link == "exp" else 0
        bounds = self.class_bounds if self.link == "softmax" else (0, Y.shape[1])
        return [method(Y[:, start:stop], T[:, start:stop]) for start, stop in pairwise(bounds)]
