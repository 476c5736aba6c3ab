"""Conformal prediction intervals: the prediction, give or take a multiple of a spread that the row sets."""

from dataclasses import dataclass, fields

import numpy as np

from slfn.core.checks import check_number
from slfn.errors import SlfnError
from slfn.store import Store, require


@dataclass(frozen=True, eq=False)
class Spread:
    """One target's. Its logarithm is a sum of piecewise-linear curves, which are flat beyond their knots.

    Each curve reads one of `columns`, among the encoded inputs and then the predictions. Held-out errors, in
    units of the spread, stayed within each of `multipliers` as often as `coverages` says.
    """

    columns: np.ndarray
    knots: np.ndarray
    values: np.ndarray
    coverages: np.ndarray
    multipliers: np.ndarray

    def multiplier(self, coverage: float) -> float:
        check_number("coverage", coverage, positive=True, below=1)
        at = self.coverages.searchsorted(coverage - 1e-9)
        if at == len(self.coverages):
            raise SlfnError(
                f"Too few rows were held out to promise a coverage of {coverage}. "
                f"Ask for at most {np.floor(1e4 * self.coverages[-1]) / 1e4}, or train on more rows."
            )
        return float(self.multipliers[at])

    def at(self, read: np.ndarray) -> np.ndarray:
        """For rows of the values in `columns`."""
        curves = map(np.interp, read.T, self.knots, self.values)
        return np.exp(sum(curves, np.zeros(len(read))))


@dataclass(frozen=True, eq=False)
class Intervals:
    spreads: tuple[Spread, ...]

    def spreads_at(self, X: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Rows × targets, for encoded rows that are within the fences."""
        return np.column_stack([own.at(_read(own.columns, X, predictions)) for own in self.spreads])

    def multipliers(self, coverage: float) -> np.ndarray:
        return np.array([own.multiplier(coverage) for own in self.spreads])

    def write(self, store: Store) -> None:
        for i, own in enumerate(self.spreads):
            store.put(**{f"spread_{i}_{part.name}": getattr(own, part.name) for part in fields(own)})

    @classmethod
    def read(cls, store: Store, columns: int, targets: int) -> "Intervals | None":
        if "spread_0_columns" not in store:
            return None
        return cls(tuple(_stored_spread(store, f"spread_{i}", columns + targets) for i in range(targets)))


def _read(columns: np.ndarray, X: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    width = X.shape[1]
    return (
        np.array([X[:, j] if j < width else predictions[:, j - width] for j in columns]).reshape(-1, len(X)).T
    )


def _stored_spread(store: Store, name: str, width: int) -> Spread:
    columns = store.positions(f"{name}_columns", None, below=width)
    knots = store.floats(f"{name}_knots", len(columns), None)
    coverages = store.floats(f"{name}_coverages", None)
    require(knots.shape[1] > 1 and (np.diff(knots) > 0).all(), f"{name}_knots do not rise")
    require(len(coverages) and (np.diff(coverages) > 0).all(), f"{name}_coverages do not rise")
    values = store.floats(f"{name}_values", *knots.shape)
    return Spread(columns, knots, values, coverages, store.floats(f"{name}_multipliers", len(coverages)))
