"""Prediction intervals as a model stores and applies them. docs/intervals.md has the formulas."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from slfn.core.checks import check_number
from slfn.errors import SlfnError
from slfn.store import Store, require

LARGEST_LOG_MARGIN = 20.0  # so that a bound on a log scale stays finite in float32


@dataclass(frozen=True, eq=False)
class ColumnCurves:
    """Piecewise-linear functions, each of one of `columns`. They are flat beyond their knots."""

    columns: np.ndarray
    knots: np.ndarray  # curves × knots, as are the values
    values: np.ndarray

    @classmethod
    def none(cls) -> "ColumnCurves":
        return cls(np.empty(0, np.int64), np.empty((0, 2)), np.empty((0, 2)))

    def at(self, X: np.ndarray) -> np.ndarray:
        """Return curves × rows."""
        heights = list(map(np.interp, X.T[self.columns], self.knots, self.values))
        return np.reshape(heights, (len(self.columns), len(X)))

    def write(self, store: Store, name: str) -> None:
        arrays = {"columns": self.columns, "knots": self.knots, "values": self.values}
        store.put(**{f"{name}_{suffix}": array for suffix, array in arrays.items()})

    @classmethod
    def read(cls, store: Store, name: str, width: int) -> "ColumnCurves":
        columns = store.positions(f"{name}_columns", None, below=width)
        knots = store.floats(f"{name}_knots", len(columns), None)
        require(knots.shape[1] > 1 and (np.diff(knots) > 0).all(), f"{name}_knots do not rise")
        return cls(columns, knots, store.floats(f"{name}_values", *knots.shape))


@dataclass(frozen=True, eq=False)
class Widening:
    """The variance that a row adds where it is unlike the training rows, in units of its spread.

    Each of the user's columns adds the square of one term. A term is one curve, or for a one-hot encoded
    category the sum of several.
    """

    curves: ColumnCurves = field(default_factory=ColumnCurves.none)
    terms: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # that each curve belongs to

    @property
    def membership(self) -> np.ndarray:
        """Curves × terms, with a 1 where the curve is part of the term."""
        return (self.terms[:, None] == np.unique(self.terms)).astype(np.float64)

    def variance(self, X: np.ndarray) -> np.ndarray:
        return ((self.membership.T @ self.curves.at(X)) ** 2).sum(axis=0)

    def write(self, store: Store, name: str) -> None:
        if len(self.terms):
            self.curves.write(store, name)
            store.put(**{f"{name}_terms": self.terms})

    @classmethod
    def read(cls, store: Store, name: str, width: int) -> "Widening":
        if f"{name}_columns" not in store:
            return cls()
        curves = ColumnCurves.read(store, name, width)
        count = len(curves.columns)
        return cls(curves, store.positions(f"{name}_terms", count, below=count))


@dataclass(frozen=True, eq=False)
class TargetIntervals:
    """The intervals of one target. Its curves read the encoded inputs, followed by the predictions.

    The curves of `log_spread` add up to the logarithm of a row's spread. In units of that spread, held-out
    targets lay within each pair of `multipliers`, below and above, as often as `coverages` says.
    """

    log_spread: ColumnCurves
    coverages: np.ndarray
    multipliers: np.ndarray  # 2 × coverages
    widening: Widening = field(default_factory=Widening)
    log: bool = False  # whether errors are measured between logarithms
    low: float = -np.inf  # the target's own bounds
    high: float = np.inf

    def multipliers_for(self, coverage: float) -> np.ndarray:
        """Return the multiples of the spread that lie below and above the prediction."""
        check_number("coverage", coverage, positive=True, below=1)
        position = self.coverages.searchsorted(coverage - 1e-9)
        if position == len(self.coverages):
            raise SlfnError(
                f"Too few rows were held out to promise a coverage of {coverage}. "
                f"Ask for at most {np.floor(1e4 * self.coverages[-1]) / 1e4}, or train on more rows."
            )
        return self.multipliers[:, position]

    def spread(self, features: np.ndarray) -> np.ndarray:
        return np.exp(self.log_spread.at(features).sum(axis=0))

    def bounds(self, features: np.ndarray, predictions: np.ndarray, coverage: float) -> np.ndarray:
        """Return the lower and the upper bounds of this target's predictions, as 2 × rows."""
        multipliers = self.multipliers_for(coverage)[:, None]
        added = normal_multiplier(coverage) * np.sqrt(self.widening.variance(features))
        margins = np.hypot(multipliers, added) * self.spread(features)
        signs = np.array([[-1], [1]])
        if self.log:
            bounds = predictions * np.exp(signs * np.minimum(margins, LARGEST_LOG_MARGIN))
        else:
            bounds = predictions + signs * margins
        return bounds.clip(self.low, self.high)

    def write(self, store: Store, target: int) -> None:
        self.log_spread.write(store, f"spread_{target}")
        self.widening.write(store, f"widening_{target}")
        store.put(**{f"spread_{target}_coverages": self.coverages})
        store.put(**{f"spread_{target}_multipliers": self.multipliers})

    @classmethod
    def read(
        cls, store: Store, target: int, width: int, *, log: bool, low: float, high: float
    ) -> "TargetIntervals":
        name = f"spread_{target}"
        coverages = store.floats(f"{name}_coverages", None)
        require(len(coverages) and (np.diff(coverages) > 0).all(), f"{name}_coverages do not rise")
        multipliers = store.floats(f"{name}_multipliers", 2, len(coverages))
        widening = Widening.read(store, f"widening_{target}", width)
        return cls(ColumnCurves.read(store, name, width), coverages, multipliers, widening, log, low, high)


@dataclass(frozen=True, eq=False)
class Intervals:
    """A model's conformal prediction intervals."""

    targets: tuple[TargetIntervals, ...]

    def bounds(self, X: np.ndarray, predictions: np.ndarray, coverage: float) -> np.ndarray:
        """Return the lower and the upper bounds for encoded rows, as 2 × rows × targets."""
        features = np.hstack([X, predictions])
        pairs = zip(self.targets, predictions.T, strict=True)
        return np.stack(
            [target.bounds(features, predicted, coverage) for target, predicted in pairs], axis=-1
        )

    def multipliers(self, coverage: float) -> np.ndarray:
        """Return 2 × targets of multipliers, or refuse a coverage that cannot be promised."""
        return np.column_stack([target.multipliers_for(coverage) for target in self.targets])

    def gather(self, name: str) -> np.ndarray:
        """Return one of `log`, `low` and `high` for every target."""
        return np.array([getattr(target, name) for target in self.targets])

    def write(self, store: Store) -> None:
        store.put(**{f"interval_{name}": self.gather(name) for name in ("log", "low", "high")})
        for position, target in enumerate(self.targets):
            target.write(store, position)

    @classmethod
    def read(cls, store: Store, columns: int, count: int) -> "Intervals | None":
        if "spread_0_columns" not in store:
            return None
        log = store.array("interval_log", count)
        require(log.dtype == bool, f"interval_log has type {log.dtype}")
        low, high = store.bounds("interval_low", "interval_high", count)
        width = columns + count
        return cls(
            tuple(
                TargetIntervals.read(store, at, width, log=bool(log[at]), low=low[at], high=high[at])
                for at in range(count)
            )
        )


def upgrade_symmetric_intervals(store: Store) -> None:
    """Rewrite the intervals of a format 2 file, which have one multiplier for both sides and no bounds."""
    if "spread_0_columns" not in store:
        return
    count = len(store.header["targets"])
    for name in (f"spread_{target}_multipliers" for target in range(count)):
        store.put(**{name: np.tile(store.array(name, None), (2, 1))})
    unbounded = np.full(count, np.inf)
    store.put(interval_log=np.zeros(count, bool), interval_low=-unbounded, interval_high=unbounded)


def normal_multiplier(coverage: float) -> float:
    """Return how many standard deviations, on each side, hold this share of a normal distribution."""
    return NormalDist().inv_cdf((1 + coverage) / 2)
