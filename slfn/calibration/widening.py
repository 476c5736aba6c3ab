"""How far intervals widen for rows unlike the training rows: beyond their range, later, or in a new category.

No held-out row is like that, so the added error is inferred from what the column does to the predictions.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slfn.calibration.categories import EncodedCategory, variances_between
from slfn.model.intervals import ColumnCurves, Widening

# The distances beyond a column's range at which its curve has knots, as shares of that range.
_DISTANCES = np.array([0, 1 / 16, 1 / 4, 1 / 2, 4])
_KNOTS = 2 * len(_DISTANCES)
_MOST_NUMBERS = 64
_PROBE_ROWS, _FEWEST_PROBE_ROWS, _PROBE_CELLS = 256, 16, 2**23
_DRIFT_MARGIN = 2  # on the variance: one held-out period, which also stopped the training, understates it
_NEGLIGIBLE = 0.1  # of a typical error: it would widen an interval by under 1%


@dataclass(frozen=True, eq=False)
class Term:
    """What one of the user's columns adds to the error, as curves in the units of the held-out errors."""

    columns: np.ndarray
    knots: np.ndarray  # curves × knots
    values: np.ndarray  # curves × knots × targets


@dataclass(frozen=True, eq=False)
class Probe:
    """Asks a model what it predicts when some encoded columns of the held-out rows are changed."""

    predict: Callable[[np.ndarray], np.ndarray]
    X: np.ndarray
    columns: int  # that will be probed, which sets how many rows each can have

    @cached_property
    def rows(self) -> np.ndarray:
        affordable = _PROBE_CELLS // (max(self.columns, 1) * self.X.shape[1])
        count = min(int(np.clip(affordable, _FEWEST_PROBE_ROWS, _PROBE_ROWS)), len(self.X))
        return self.X[np.random.default_rng(0).choice(len(self.X), count, replace=False)]

    def with_values(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the predictions when these columns take `values`, which has a row for each row, or one."""
        changed = self.rows.copy()
        changed[:, columns] = values
        return self.predict(changed)


def beyond_range(probe: Probe, column: int, low: float, high: float, is_linked: bool) -> Term:
    """Expect an error, at a distance beyond the range, as large as the change over that distance inside.

    The model's own change out there adds to it, unless it is that of a direct link, which the rows bore out.
    """
    columns = np.array([column])
    shares = np.linspace(0, 1, len(probe.rows))[:, None]
    towards_middle = np.where(shares < 0.5, 1, -1)
    start, *moved = (
        probe.with_values(columns, low + (high - low) * (shares + towards_middle * distance))
        for distance in _DISTANCES[:-1]
    )
    changes = np.maximum.accumulate([_root_mean_square(end - start) for end in (start, *moved)])
    farthest = changes[-1] * _DISTANCES[-1] / _DISTANCES[-2]
    errors = np.vstack([changes, farthest])
    if not is_linked:
        errors = np.hypot(errors, _changes_outside(probe, column, low, high))
    return _on_both_sides(column, low, high, errors)


def _changes_outside(probe: Probe, column: int, low: float, high: float) -> np.ndarray:
    """Measure how far the predictions move from the nearer end of the range, at each distance beyond it."""
    is_above = np.arange(len(probe.rows))[:, None] % 2 == 1
    at_end, *outside = (
        probe.with_values(np.array([column]), np.where(is_above, high + distance, low - distance))
        for distance in _DISTANCES * (high - low)
    )
    return np.fmax.accumulate([_root_mean_square(moved - at_end) for moved in (at_end, *outside)])


def beyond_latest(column: int, low: float, high: float, errors: np.ndarray, horizon: float) -> Term:
    """Let the level drift like a random walk, which made these errors at this mean horizon."""
    horizons = _DRIFT_MARGIN * _DISTANCES * (high - low) / horizon
    return _on_both_sides(column, low, high, np.sqrt(horizons)[:, None] * errors)


def _on_both_sides(column: int, low: float, high: float, errors: np.ndarray) -> Term:
    distances = _DISTANCES * (high - low)
    knots = np.r_[low - distances[::-1], high + distances]
    return Term(np.array([column]), knots[None], np.vstack([errors[::-1], errors])[None])


def unknown_categories(
    probe: Probe, categories: list[EncodedCategory], predictions: np.ndarray
) -> Iterator[Term]:
    """Give an unknown category the variance between the known ones. `predictions` are the held-out rows'.

    Hiding the category shows that variance, unless other columns give the category away, as a customer's
    traits do. The held-out predictions then still vary between the categories.
    """
    between = variances_between(probe.X, predictions, categories)
    as_given = probe.predict(probe.rows)
    for category in categories:
        hidden = probe.with_values(category.columns, np.zeros(1))
        variance = np.maximum(_root_mean_square(hidden - as_given) ** 2, between.get(category.name, 0))
        # A new category differs from the mean of a few by more than those few do.
        error = np.sqrt(variance * (category.count + 1) / max(category.count - 1, 1))
        # The curves add up to 1 for all zeros, and to 0 for any known category.
        knots = np.tile(np.linspace(0, 1, _KNOTS), (len(category.columns), 1))
        heights = -knots
        heights[0] += 1
        yield Term(category.columns, knots, heights[..., None] * error)


def widening_of(
    numbers: list[Term], categories: list[Term], target: int, spread: float, typical_error: float
) -> Widening:
    """Join the terms that matter to one target. `spread` is that of a typical held-out row."""

    def size(term: Term) -> float:
        return float(term.values[..., target].max())

    def matters(term: Term) -> bool:
        return size(term) > _NEGLIGIBLE * typical_error and bool((np.diff(term.knots) > 0).all())

    largest_numbers = sorted(filter(matters, numbers), key=size, reverse=True)[:_MOST_NUMBERS]
    terms = [*largest_numbers, *filter(matters, categories)]
    if not terms:
        return Widening()
    curves = ColumnCurves(
        np.concatenate([term.columns for term in terms]).astype(np.int64),
        np.vstack([term.knots for term in terms]),
        np.vstack([term.values[..., target] for term in terms]) / spread,
    )
    return Widening(curves, np.repeat(np.arange(len(terms)), [len(term.columns) for term in terms]))


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=0))
