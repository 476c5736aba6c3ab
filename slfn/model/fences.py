"""Bounds on each encoded column, so that a wild value cannot carry the network far from what it has seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from slfn.core import kernels
from slfn.data.drift import DriftCounts
from slfn.model.store import Store, require

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder
    from slfn.data.columns.kinds import Column


def column_name(position: int, encoder: "TableEncoder | None") -> str:
    return f"column {position}" if encoder is None else encoder.sources[position].name


def is_calendar_date(column: "Column") -> bool:
    from slfn.data.columns.kinds import Date  # there is a table, so pandas is loaded

    return type(column) is Date


@dataclass(frozen=True, eq=False)
class Fences:
    """An input is held within [low, high], either of which may be infinite."""

    low: np.ndarray
    high: np.ndarray

    def held(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows within the fences and, if any cell was outside, how many were in each column.

        What is not finite stays so, to be refused.
        """
        low, high = self._bounds[X.dtype == np.float64]
        if not kernels.any_outside(X, low, high):
            return X, None
        outside = ((low > X) | (high < X)) & np.isfinite(X)
        return np.where(outside, X.clip(low, high), X), outside.sum(axis=0)

    def drift(self, outside: np.ndarray, encoder: "TableEncoder | None") -> DriftCounts:
        """In words, from the counts that `held` gave."""
        found = DriftCounts()
        for j in np.flatnonzero(outside).tolist():
            span = f"{self.low[j]:.4g} to {self.high[j]:.4g}"
            matter = f"lies far outside the training rows' range, and is held within {span}. Check its unit."
            if encoder is not None and is_calendar_date(encoder.sources[j]):
                matter = (
                    "lies outside the training rows' dates: its cycles go on, but its trend is held level."
                )
            found[column_name(j, encoder), matter] += int(outside[j])
        return found

    @cached_property
    def _bounds(self) -> list[np.ndarray]:
        with np.errstate(over="ignore"):
            return [np.array([self.low, self.high], dtype) for dtype in (np.float32, np.float64)]

    def write(self, store: Store) -> None:
        store.put(fence_low=self.low, fence_high=self.high)

    @classmethod
    def read(cls, store: Store, columns: int) -> "Fences | None":
        if "fence_low" not in store:
            return None
        low, high = (store.floats(name, columns, infinite=True) for name in ("fence_low", "fence_high"))
        require(((low <= high) & (low < np.inf) & (high > -np.inf)).all(), "its fences leave no room")
        return cls(low, high)
