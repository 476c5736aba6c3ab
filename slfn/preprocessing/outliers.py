"""Finding each column's range without its outliers, such as −999 for unknown, or values in another unit."""

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows.moments import Moments
from slfn.preprocessing.scaling import is_two_valued, sharing_a_unit
from slfn.preprocessing.step_input import StepInput

# Values are outliers beyond an empty stretch that is this many times as long as the range of the rest.
_STRETCH_TO_RARE, _STRETCH_TO_COMMON = 5, 20
_RARE, _COMMON = 0.02, 0.1  # shares of the rows; one repeated value may have any share
_FEWEST_TO_JUDGE = 10  # rows, apart from those with the usual value
# A tail is of outliers if a quarter of it lies this many times as far from the median as its start.
# That ratio is 4 for a Cauchy distribution, and under 6 for a log-normal one with sigma = 2.
_TAIL_RATIO = 10
_SHORTEST_TAIL, _LONGEST_TAIL = 12, 0.3  # rows, and a share of those beyond the median
_FEWEST_FAR_VALUES, _FOLLOWING_SHARE = 2, 0.75  # one far value that repeats is a code, such as −999


def range_without_outliers(rows: StepInput, is_checked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's lowest and highest ordinary value. Columns that share a unit share a range."""
    moments = rows.moments
    low, high = moments.low.copy(), moments.high.copy()
    shares_unit, fills_range = sharing_a_unit(moments)
    if shares_unit.any():
        low[shares_unit] = low[fills_range].min()
        high[shares_unit] = high[fills_range].max()
    doubtful = np.flatnonzero(is_checked & ~shares_unit & ~is_two_valued(moments))
    if len(doubtful):
        sample = rows.examples.all
        for column, values in _suspect_columns(sample.X, doubtful, moments).items():
            lowest = -_highest_ordinary(-values[::-1], -low[column])
            highest = _highest_ordinary(values, high[column])
            if (lowest, highest) == (low[column], high[column]):
                continue
            x, T = sample.X[:, column], _targets(sample)
            is_ordinary = (lowest <= x) & (x <= highest)
            low[column] = low[column] if _target_follows(x, T, x < lowest, is_ordinary) else lowest
            high[column] = high[column] if _target_follows(x, T, x > highest, is_ordinary) else highest
    return low, high


def _targets(sample: Block) -> np.ndarray:
    """Return the coded targets with any offsets, which shows a far value under any loss."""
    return sample.T if sample.offsets is None else np.hstack([sample.T, sample.T + sample.offsets])


def _target_follows(x: np.ndarray, T: np.ndarray, is_far: np.ndarray, is_ordinary: np.ndarray) -> bool:
    """Tell whether a column's far values are real: they vary, and their targets lie far out too."""
    if len(np.unique(x[is_far])) < _FEWEST_FAR_VALUES or not is_ordinary.any():
        return False
    low, high = np.quantile(np.nan_to_num(T[is_ordinary]), [_RARE, 1 - _RARE], axis=0)
    shares_beyond = np.maximum((T[is_far] < low).mean(axis=0), (T[is_far] > high).mean(axis=0))
    return bool(shares_beyond.max() > _FOLLOWING_SHARE)


def _suspect_columns(X: np.ndarray, positions: np.ndarray, moments: Moments) -> dict[int, np.ndarray]:
    """Return the sorted values of those of these columns that have a long empty stretch, or a long tail."""
    columns = np.empty((len(positions), len(X) + 2), X.dtype)
    columns[:, 0] = moments.low[positions]
    columns[:, 1:-1] = X.T[positions]
    columns[:, -1] = moments.high[positions]
    columns.sort()
    quarter = columns.shape[1] // 4
    spread = columns[:, [-1 - quarter]] - columns[:, [quarter]]
    from_median = np.abs(columns - columns[:, [2 * quarter]])
    stretches = np.diff(columns)
    is_far = stretches > _STRETCH_TO_RARE / 2 * np.minimum(from_median[:, 1:], from_median[:, :-1])
    is_suspect = ((stretches > spread / 2) & is_far).any(axis=1)
    is_suspect |= (spread[:, 0] > 0) & (from_median.max(axis=1) > _TAIL_RATIO / 2 * spread[:, 0])
    values = columns[is_suspect, 1:-1].astype(np.float64)
    return dict(zip(positions[is_suspect].tolist(), values, strict=True))


def _highest_ordinary(sample: np.ndarray, highest: float) -> float:
    """Return a column's highest value that is no outlier, from a sorted sample and its highest of all."""
    return _before_tail(sample, _before_empty_stretch(sample, highest))


def _before_empty_stretch(sample: np.ndarray, highest: float) -> float:
    ordered = np.append(sample, highest) if highest > sample[-1] else sample
    ends = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1  # of each run of one value, but the highest
    first = min(int(ends.searchsorted(len(ordered) - max(_COMMON * len(sample), 1))), len(ends) - 1)
    if first < 0:
        return highest
    candidates = np.arange(first, len(ends))  # the runs that may hold the last ordinary value
    rows_below = ends[candidates]
    values = ordered[rows_below - 1]
    # The range is taken from a quarter of the way up, because the low end may have outliers too.
    ranges = (values - ordered[ends[candidates // 4] - 1]) * (1 + _FEWEST_TO_JUDGE / (candidates + 1))
    stretches = ordered[rows_below] - values
    is_rare = len(ordered) - rows_below <= max(_RARE * len(sample), 1)
    is_long = stretches > np.where(is_rare, _STRETCH_TO_RARE, _STRETCH_TO_COMMON) * ranges
    for position in np.flatnonzero(is_long):
        rows_with_usual_value = np.diff(ends[: candidates[position] + 1], prepend=0).max()
        if rows_below[position] - rows_with_usual_value >= _FEWEST_TO_JUDGE:
            return float(values[position])
    return highest


def _before_tail(sample: np.ndarray, highest: float) -> float:
    """Cut off outliers that are spread out, as values in a wrong unit are in a column that nears zero."""
    median = sample[len(sample) // 2]
    start, stop = sample.searchsorted([median, highest], "right")
    distances = sample[start:stop][::-1] - median
    lengths = np.arange(_SHORTEST_TAIL, int(_LONGEST_TAIL * len(distances)))
    ratios = distances[lengths // 4 - 1] / distances[lengths]
    if ratios.max(initial=0) <= _TAIL_RATIO:
        return highest
    tail_start = distances[lengths[ratios.argmax()]]
    return float(median + distances[distances <= 2 * tail_start][0])
