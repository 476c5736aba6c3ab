"""Where a column's knots go: at its quantiles, and on both sides of the cuts that a small tree finds."""

import numpy as np

from slfn.core.code import Knots

_CUTS = 8
_FEWEST_BESIDE_A_CUT = 5  # rows
_ROUNDING = 1e-9  # of the first cut's gain
_NOISE = 1e-10  # of the range: values this near are one, as a date's sine is from one week to the next
# Of the distance from the median to the nearer quartile. A steeper piece would magnify float32's rounding.
_NARROWEST_PIECE = 2e-3
_SOFT_LIMIT = 3  # interquartile ranges
_DEVIATION, _MOST_GAIN = 0.75, 2.5


def knots_of(
    column: np.ndarray, T: np.ndarray, weights: np.ndarray, ends: np.ndarray, bins: int
) -> np.ndarray:
    """From a sample of the column, with its targets and weights; `ends` is the range of all the rows."""
    order = np.argsort(column)
    ordered = column[order]
    noise = _NOISE * (ends[1] - ends[0])
    lasts = np.flatnonzero(np.diff(ordered, append=np.inf) > noise)
    values = ordered[lasts]
    if len(values) > bins + 1:
        below = weights[order].cumsum()[lasts] / weights.mean()
        sums = (weights[:, None] * T)[order].cumsum(axis=0)[lasts] / weights.mean()
        cuts = _cuts(below, sums)
        quantiles = below.searchsorted(np.arange(1, bins) / bins * below[-1])
        values = values[np.r_[quantiles, cuts - 1, cuts]]
    knots = np.sort(np.r_[values, ends])
    knots = knots[np.diff(knots, append=np.inf) > noise]
    quartiles = ordered[weights[order].cumsum().searchsorted(np.array([0.25, 0.5, 0.75]) * weights.sum())]
    room = np.arange(len(knots)) * _NARROWEST_PIECE * np.diff(quartiles).min()
    return knots + (np.maximum.accumulate(knots - room) - (knots - room))


def _cuts(below: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The values that start a new leaf, given the weight and the targets' sum up to each, inclusive."""
    below, sums = np.r_[0, below], np.column_stack([np.zeros(sums.shape[1]), sums.T])

    def best(start: int, stop: int) -> tuple[float, int, int, int]:
        left, whole = below[start:stop] - below[start], below[stop] - below[start]
        total = sums[:, [stop]] - sums[:, [start]]
        excess = sums[:, start:stop] - sums[:, [start]] - total * (left / whole)
        allowed = np.minimum(left, whole - left) >= _FEWEST_BESIDE_A_CUT
        gains = allowed * np.einsum("ij,ij->j", excess, excess) * whole / np.maximum(left * (whole - left), 1)
        return float(gains.max()), start, start + int(gains.argmax()), stop

    leaves = [best(0, len(below) - 1)]
    cuts: list[int] = []
    least = _ROUNDING * leaves[0][0]
    while len(cuts) < _CUTS and max(leaves)[0] > least:
        _, start, cut, stop = leaves.pop(leaves.index(max(leaves)))
        cuts.append(cut)
        leaves += [best(start, cut), best(cut, stop)]
    return np.array(cuts, np.int64)


def shares_at(positions: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Each knot's share of rows at these positions."""
    below = positions.astype(np.intp)
    upper = weights * (positions - below)
    shares = np.bincount(below, weights - upper, count + 1) + np.bincount(below + 1, upper, count + 1)
    return shares[:count] / weights.sum()


def described(knots: np.ndarray, shares: np.ndarray) -> Knots:
    """The scaled value is robust: it is measured in interquartile ranges, and levels off past a few."""
    low, median, high = knots[shares.cumsum().searchsorted([0.25, 0.5, 0.75])]
    scaled = (knots - median) / ((high - low) or (knots[-1] - knots[0]) / 2 or 1)
    scaled /= np.hypot(1, scaled / _SOFT_LIMIT)
    scaled -= shares @ scaled
    if len(knots) > 2:
        scaled *= _DEVIATION / max(np.sqrt(shares @ scaled**2), _DEVIATION / _MOST_GAIN)
    return Knots(shares, scaled)
