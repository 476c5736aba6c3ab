"""The bounds that a regression target evidently cannot cross, such as zero, 100% or a cap."""

import numpy as np

from slfn.core.rows.moments import Moments

_PILE_SHARE, _FEWEST_IN_A_PILE = 0.01, 5  # of the rows, at the lowest or the highest value
_PILE_RATIO = 2  # to the rows at the next value
_SCALE_POINTS = 11  # a target with so few values is a rating, whose ends are its bounds
_SAME = 1e-5  # of the range: coding the targets has rounded them


def real_bounds(values: np.ndarray, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Bound each target at an end of its range where rows pile up; otherwise at zero, if it has one sign.

    `values` is a sample of the targets, and `moments` describes them all.
    """
    low = np.where(moments.low >= 0, 0, -np.inf)
    high = np.where(moments.high <= 0, 0, np.inf)
    for target, column in enumerate(values.T):
        lowest, highest = moments.low[target], moments.high[target]
        steps = np.round((column[~np.isnan(column)] - lowest) / (_SAME * (highest - lowest) or 1))
        positions, counts = np.unique(steps, return_counts=True)
        if len(counts) and positions[0] == 0 and _piles_up(counts):
            low[target] = lowest
        if len(counts) and positions[-1] == round(1 / _SAME) and _piles_up(counts[::-1]):
            high[target] = highest
    return low, high


def _piles_up(counts: np.ndarray) -> bool:
    """Tell whether the first of some sorted values, with these counts, is too common to be a tail."""
    is_common = counts[0] >= max(_FEWEST_IN_A_PILE, _PILE_SHARE * counts.sum())
    return bool(is_common and (len(counts) <= _SCALE_POINTS or counts[0] >= _PILE_RATIO * counts[1]))
