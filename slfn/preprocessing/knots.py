"""Where an embedding's knots go: at a column's quantiles, and on both sides of a small tree's splits."""

from typing import NamedTuple

import numpy as np

from slfn.core.code import Knots

_SPLITS = 8
_FEWEST_ROWS_IN_A_LEAF = 5
_ROUNDING = 1e-9  # of the first split's gain
_NOISE = 1e-10  # of the range: values this near are one, as a date's sine is from one week to the next
# Of the distance from the median to the nearer quartile. A steeper piece would magnify float32's rounding.
_NARROWEST_PIECE = 2e-3
_SOFT_LIMIT = 3  # interquartile ranges
_DEVIATION, _MOST_GAIN = 0.75, 2.5


def choose_knots(
    column: np.ndarray, T: np.ndarray, weights: np.ndarray, ends: np.ndarray, bins: int
) -> np.ndarray:
    """Choose knots from a sample of a column, with its targets and weights. `ends` is its whole range."""
    order = np.argsort(column)
    ordered = column[order]
    cumulative_weight = weights[order].cumsum()
    noise = _NOISE * (ends[1] - ends[0])
    last_of_each_value = np.flatnonzero(np.diff(ordered, append=np.inf) > noise)
    values = ordered[last_of_each_value]
    if len(values) > bins + 1:
        counts = cumulative_weight[last_of_each_value] / weights.mean()
        sums = (weights[:, None] * T)[order].cumsum(axis=0)[last_of_each_value] / weights.mean()
        splits = _tree_splits(counts, sums)
        quantiles = counts.searchsorted(np.arange(1, bins) / bins * counts[-1])
        values = values[np.r_[quantiles, splits - 1, splits]]
    knots = np.sort(np.r_[values, ends])
    knots = knots[np.diff(knots, append=np.inf) > noise]

    quartiles = ordered[cumulative_weight.searchsorted(np.array([0.25, 0.5, 0.75]) * weights.sum())]
    slack = knots - np.arange(len(knots)) * _NARROWEST_PIECE * np.diff(quartiles).min()
    return knots + (np.maximum.accumulate(slack) - slack)  # pushes knots apart that are too close


class _Split(NamedTuple):
    """The best split of the leaf that holds the values from `start` to `stop`."""

    gain: float
    start: int
    at: int
    stop: int


def _tree_splits(counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Find the values that start a new leaf, given the rows and their targets' sum up to each, inclusive."""
    counts = np.r_[0, counts]
    sums = np.column_stack([np.zeros(sums.shape[1]), sums.T])

    def best_split(start: int, stop: int) -> _Split:
        left = counts[start:stop] - counts[start]
        whole = counts[stop] - counts[start]
        total = sums[:, [stop]] - sums[:, [start]]
        excess = sums[:, start:stop] - sums[:, [start]] - total * (left / whole)
        allowed = np.minimum(left, whole - left) >= _FEWEST_ROWS_IN_A_LEAF
        gains = allowed * np.einsum("ij,ij->j", excess, excess) * whole / np.maximum(left * (whole - left), 1)
        return _Split(float(gains.max()), start, start + int(gains.argmax()), stop)

    candidates = [best_split(0, len(counts) - 1)]
    least_gain = _ROUNDING * candidates[0].gain
    splits: list[int] = []
    while len(splits) < _SPLITS and (best := max(candidates)).gain > least_gain:
        candidates.remove(best)
        splits.append(best.at)
        candidates += [best_split(best.start, best.at), best_split(best.at, best.stop)]
    return np.array(splits, np.int64)


def shares_at(positions: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Compute each knot's share of the rows at these positions. A row between two knots counts for both."""
    below = positions.astype(np.intp)
    upper = weights * (positions - below)
    shares = np.bincount(below, weights - upper, count + 1) + np.bincount(below + 1, upper, count + 1)
    return shares[:count] / weights.sum()


def describe_knots(knots: np.ndarray, shares: np.ndarray) -> Knots:
    """Scale the knots' values robustly: in interquartile ranges, and levelling off past a few."""
    low, median, high = knots[shares.cumsum().searchsorted([0.25, 0.5, 0.75])]
    scaled = (knots - median) / ((high - low) or (knots[-1] - knots[0]) / 2 or 1)
    scaled /= np.hypot(1, scaled / _SOFT_LIMIT)
    scaled -= shares @ scaled
    if len(knots) > 2:
        scaled *= _DEVIATION / max(np.sqrt(shares @ scaled**2), _DEVIATION / _MOST_GAIN)
    return Knots(shares, scaled)
