"""The step that clips each column, so that an outlier cannot carry the network far from what it has seen."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from slfn.core import kernels
from slfn.core.checks import AUTO
from slfn.core.rows.moments import Moments
from slfn.data.drift import DriftCounts
from slfn.errors import SlfnWarning
from slfn.operations import Features, Operation, clip
from slfn.preprocessing.columns import Columns
from slfn.preprocessing.outliers import range_without_outliers
from slfn.preprocessing.step import Step
from slfn.preprocessing.step_input import StepInput
from slfn.settings.defaults import Resolved
from slfn.store import Store

# Of the range, on each side. New dates always lie past the old, where the last weeks' slope is no guide.
_MARGIN, _DATE_MARGIN = 1.0, 0.02
_MOST_NAMED = 10


@dataclass(frozen=True, eq=False)
class Clipping(Step):
    """Clips each column to [low, high], which lie well outside its training range and may be infinite."""

    name: ClassVar[str] = "clipping"

    low: np.ndarray
    high: np.ndarray
    ordinary: "Clipping | None" = None  # in a fit with outliers: the range of the other values

    @classmethod
    def fit(cls, rows: StepInput, settings: Resolved) -> "Clipping | None":
        if settings.scaling != AUTO:
            return None
        if settings.keeps_pixel_grid:  # a pixel that training hardly lit may still be lit fully
            darkest, lightest = rows.moments.low.min(), rows.moments.high.max()
            room = np.full(len(rows.columns), _MARGIN * (lightest - darkest) or np.inf)
            return cls(darkest - room, lightest + room)
        is_clipped = (rows.moments.deviation > 0) & rows.columns.is_measured
        low, high = range_without_outliers(rows, is_clipped)
        share = np.where(rows.columns.is_date, _DATE_MARGIN, _MARGIN)
        margin = np.where(is_clipped, share * (high - low), np.inf)
        clipping = cls(low - margin, high + margin)
        has_outliers = (rows.moments.low < clipping.low) | (rows.moments.high > clipping.high)
        if not has_outliers.any():
            return clipping
        _warn_of_outliers(np.flatnonzero(has_outliers), rows.columns)
        return replace(clipping, ordinary=cls(low, high))

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return X itself if nothing is clipped. A value that is not finite stays so, to be refused."""
        low, high = self._bounds[X.dtype == np.float64]
        if not kernels.any_outside(X, low, high):
            return X
        return np.where(np.isfinite(X), X.clip(low, high), X)

    def export(self, features: Features, wanted: np.ndarray) -> Features:
        def operations(columns: np.ndarray, shifts: np.ndarray) -> list[Operation]:
            return clip("the clipping bounds", self.low[columns] - shifts, self.high[columns] - shifts)

        return features.extended(operations)

    def output_moments(self, rows: StepInput) -> Moments | None:
        """Measure mean and deviation within the ordinary range: even clipped outliers inflate them."""
        if self.ordinary is None:
            return rows.moments
        moments = rows.through(self.ordinary.transform_training_rows).moments
        low, high = self.transform(np.array([rows.moments.low, rows.moments.high]))
        return replace(moments, low=low, high=high)

    def on_columns(self, kept: np.ndarray) -> "Clipping":
        return Clipping(self.low[kept], self.high[kept])

    def drift(self, X: np.ndarray, columns: Columns) -> DriftCounts:
        low, high = self._bounds[X.dtype == np.float64]
        counts = (((low > X) | (high < X)) & np.isfinite(X)).sum(axis=0)
        drift = DriftCounts()
        for column in np.flatnonzero(counts).tolist():
            span = f"{self.low[column]:.4g} to {self.high[column]:.4g}"
            matter = f"lies far outside the training rows' range, and is held within {span}. Check its unit."
            if columns.is_date[column]:
                matter = (
                    "lies outside the training rows' dates: its cycles go on, but its trend is held level."
                )
            drift[columns.name(column), matter] += int(counts[column])
        return drift

    def only_of(self, kept: np.ndarray) -> "Clipping":
        """Return the clipping that leaves a column alone where `kept` is false."""
        return Clipping(np.where(kept, self.low, -np.inf), np.where(kept, self.high, np.inf))

    def write(self, store: Store) -> None:
        store.put(fence_low=self.low, fence_high=self.high)

    @classmethod
    def read(cls, store: Store, columns: int) -> "Clipping":
        return cls(*store.bounds("fence_low", "fence_high", columns))

    @cached_property
    def _bounds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The low and the high bounds in float32, and then in float64."""
        with np.errstate(over="ignore"):
            return [(self.low.astype(dtype), self.high.astype(dtype)) for dtype in (np.float32, np.float64)]


def _warn_of_outliers(positions: np.ndarray, columns: Columns) -> None:
    names = ", ".join(repr(columns.name(column)) for column in positions[:_MOST_NAMED])
    more = " and more" if len(positions) > _MOST_NAMED else ""
    warnings.warn(
        f"A few values of {names}{more} lie far from all the others, and are clipped. If they stand for "
        "missing values, mark them as missing; scaling=standard takes them as they are.",
        SlfnWarning,
        stacklevel=1,
    )
