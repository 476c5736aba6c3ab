"""Where the fences go: well outside the training rows' range, which wild values have no part in."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from slfn.core.rows.examples import Examples
from slfn.core.rows.moments import Moments
from slfn.errors import SlfnWarning
from slfn.model.fences import Fences, column_name, is_calendar_date
from slfn.model.inputs import sharing_a_unit, two_valued

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

# Of the range, on each side. New dates always lie past the old, where the last weeks' slope is no guide.
_MARGIN, _DATE_MARGIN = 1.0, 0.02
# Values are wild beyond an empty stretch this many times as long as the range of the rest.
_GAP_TO_RARE, _GAP_TO_COMMON = 5, 20
_RARE, _COMMON = 0.02, 0.1  # shares of the rows; one repeated value, such as -999, may have any share
_FEWEST_TO_JUDGE = 10  # rows, apart from those with the usual value
_MOST_NAMED = 10
# A tail is of outliers if a quarter of it lies this many times as far from the median as its start.
# That ratio is 4 for a Cauchy distribution, and under 6 for a log-normal one with sigma = 2.
_TAIL_RATIO = 10
_SHORTEST_TAIL, _LONGEST_TAIL = 12, 0.3  # rows, and a share of those beyond the median


def fences_for(
    moments: Moments, encoder: "TableEncoder | None", examples: Callable[[], Examples]
) -> tuple[Fences, Fences]:
    """The clipping bounds, and the range of the ordinary values, which lies within them.

    `examples` draws encoded rows, and is called only if a column may hold wild values.
    """
    low, high = moments.low.copy(), moments.high.copy()
    fenced = (moments.deviation > 0) & (encoder is None or encoder.measured)
    shared, full = sharing_a_unit(moments)
    if shared.any():
        low[shared], high[shared] = low[full].min(), high[full].max()
    doubtful = np.flatnonzero(fenced & ~shared & ~two_valued(moments))
    if len(doubtful) and (suspects := _with_gaps(examples().few.X, doubtful, moments)):
        for j, values in _with_gaps(examples().all.X, np.array(list(suspects)), moments).items():
            low[j], high[j] = -_highest_tame(-values[::-1], -low[j]), _highest_tame(values, high[j])
            low[j], high[j] = -_before_tail(-values[::-1], -low[j]), _before_tail(values, high[j])
    is_date = encoder is not None and np.array([is_calendar_date(column) for column in encoder.sources])
    margin = np.where(fenced, np.where(is_date, _DATE_MARGIN, _MARGIN) * (high - low), np.inf)
    return Fences(low - margin, high + margin), Fences(low, high)


def warn_of_wild(moments: Moments, fences: Fences, encoder: "TableEncoder | None") -> bool:
    """Returns whether there was cause: a training row beyond the fences."""
    wild = np.flatnonzero((moments.low < fences.low) | (moments.high > fences.high))
    if names := ", ".join(repr(column_name(j, encoder)) for j in wild[:_MOST_NAMED]):
        warnings.warn(
            f"A few values of {names}{' and more' * (len(wild) > _MOST_NAMED)} lie far from all the others, "
            "and are held nearer to them. If they stand for gaps, mark them as gaps; "
            "scaling=standard takes them as they are.",
            SlfnWarning,
            stacklevel=1,
        )
    return bool(names)


def _with_gaps(X: np.ndarray, positions: np.ndarray, moments: Moments) -> dict[int, np.ndarray]:
    """A quick look, which spares most columns the closer one. The others come with their sorted values.

    A gap counts if it is long beside the quartiles' range, and beside its own distance from the median.
    So does a long tail.
    """
    columns, quarter = np.empty((len(positions), len(X) + 2), X.dtype), (len(X) + 2) // 4
    columns[:, 0], columns[:, 1:-1], columns[:, -1] = (
        moments.low[positions],
        X.T[positions],
        moments.high[positions],
    )
    columns.sort()
    gaps, away = np.diff(columns), np.abs(columns - columns[:, [2 * quarter]])
    spread = columns[:, [-1 - quarter]] - columns[:, [quarter]]
    gapped = ((gaps > spread / 2) & (gaps > _GAP_TO_RARE / 2 * np.minimum(away[:, 1:], away[:, :-1]))).any(
        axis=1
    )
    gapped |= (spread[:, 0] > 0) & (away.max(axis=1) > _TAIL_RATIO / 2 * spread[:, 0])
    return dict(zip(positions[gapped].tolist(), columns[gapped, 1:-1].astype(np.float64), strict=True))


def _highest_tame(sample: np.ndarray, highest: float) -> float:
    """The sample is sorted."""
    ordered = np.append(sample, highest) if highest > sample[-1] else sample
    ends = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1  # of each run of one value, but the highest
    first = min(int(ends.searchsorted(len(ordered) - max(_COMMON * len(sample), 1))), len(ends) - 1)
    last = np.arange(max(first, 0), len(ends))  # each candidate for the last tame value
    below = ends[last]
    values, above = ordered[below - 1], len(ordered) - below
    # The range is taken from a quarter of the way up, because the low end may be wild too.
    ranges = (values - ordered[ends[last // 4] - 1]) * (1 + _FEWEST_TO_JUDGE / (last + 1))
    gaps = ordered[below] - values
    rare = (above <= max(_RARE * len(sample), 1)) & (gaps > _GAP_TO_RARE * ranges)
    for at in np.flatnonzero(rare | (gaps > _GAP_TO_COMMON * ranges)):
        if below[at] - np.diff(ends[: last[at] + 1], prepend=0).max() >= _FEWEST_TO_JUDGE:
            return float(values[at])
    return highest


def _before_tail(sample: np.ndarray, highest: float) -> float:
    """The highest ordinary value of a sorted sample, whose outliers may be spread out with no empty stretch.

    Values that were typed in the wrong unit are like that, if the column has values near zero.
    """
    median = sample[len(sample) // 2]
    distances = sample[(sample > median) & (sample <= highest)][::-1] - median
    lengths = np.arange(_SHORTEST_TAIL, int(_LONGEST_TAIL * len(distances)))
    ratios = distances[lengths // 4 - 1] / distances[lengths]
    if ratios.max(initial=0) <= _TAIL_RATIO:
        return highest
    start = distances[lengths[ratios.argmax()]]
    return float(median + distances[distances <= 2 * start][0])
