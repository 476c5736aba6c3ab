"""The linear term of a model: its direct links, offset and exposure, which go past the hidden layer."""

from dataclasses import dataclass, fields, replace

import numpy as np

from slfn.data.drift import DriftCounts
from slfn.errors import SlfnError
from slfn.preprocessing.columns import Columns
from slfn.store import Store, require

_BEYOND_RANGE = (
    "lies far outside the training rows' range, where only its linear trend goes on. Check its unit."
)


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """Computes (clip(X[:, columns]) − center) @ weights on encoded rows, to add to the network's outputs.

    An exposure enters as its logarithm. Each array has an entry, or a row, for each of `columns`.
    """

    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray
    is_exposure: np.ndarray
    center: np.ndarray
    weights: np.ndarray  # columns × outputs
    floor: np.ndarray | None = None  # under a log link: the network's outputs count as at least this

    @classmethod
    def of(cls, columns: np.ndarray, center: np.ndarray, weights: np.ndarray) -> "LinearTerm":
        """Return the plain term, which clips nothing."""
        unbounded = np.full(len(columns), np.inf)
        return cls(
            columns.astype(np.int64), -unbounded, unbounded, np.zeros(len(columns), bool), center, weights
        )

    def features(self, X: np.ndarray) -> np.ndarray:
        """Return what the weights multiply. It is in float64, for the small difference of large columns."""
        values = X[:, self.columns].astype(np.float64).clip(self.low, self.high)
        if self.is_exposure.any():
            if (values[:, self.is_exposure] <= 0).any():
                raise SlfnError(
                    "exposure must be above 0 in every row, and some rows have 0, less, or no value. "
                    "Drop those rows, or correct them."
                )
            values[:, self.is_exposure] = np.log(values[:, self.is_exposure])
        return values - self.center

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.features(X) @ self.weights

    def floored(self, Y: np.ndarray) -> np.ndarray:
        """Return the network's outputs as this term is added to them."""
        return Y if self.floor is None else np.maximum(Y, self.floor)

    def scaled(self, factor: float | np.ndarray) -> "LinearTerm":
        return replace(self, weights=self.weights * factor)

    def reworded(self, drift: DriftCounts, columns: Columns) -> DriftCounts:
        """Correct the preprocessing's drift warnings for the linked columns, whose trends do go on."""
        is_date = {columns.name(column): columns.is_date[column] for column in self.columns.tolist()}
        corrected = DriftCounts()
        for (name, matter), rows in drift.items():
            if not is_date.get(name):  # a forecast is what a date's trend is for
                corrected[name, _BEYOND_RANGE if name in is_date else matter] += rows
        return corrected

    def write(self, store: Store) -> None:
        store.put(**{f"linear_{field.name}": getattr(self, field.name) for field in fields(self)})

    @classmethod
    def read(cls, store: Store, width: int, outputs: int) -> "LinearTerm | None":
        if "linear_columns" not in store:
            return None
        columns = store.positions("linear_columns", None, below=width)
        count = len(columns)
        is_exposure = store.array("linear_is_exposure", count)
        require(is_exposure.dtype == bool, f"linear_is_exposure has type {is_exposure.dtype}")
        low, high = store.bounds("linear_low", "linear_high", count)
        center, weights = store.floats("linear_center", count), store.floats("linear_weights", count, outputs)
        floor = store.floats("linear_floor", outputs, infinite=True) if "linear_floor" in store else None
        return cls(columns, low, high, is_exposure, center, weights, floor)


def sum_of(*terms: LinearTerm | None) -> LinearTerm | None:
    """Join those of the terms that exist into one."""
    present = [term for term in terms if term is not None]
    if not present:
        return None
    by_column = [field.name for field in fields(LinearTerm) if field.name != "floor"]
    return LinearTerm(*(np.concatenate([getattr(term, name) for term in present]) for name in by_column))
