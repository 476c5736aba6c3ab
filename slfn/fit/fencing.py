"""Where the fences go: well outside the training rows' range, which wild values have no part in."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.moments import Moments
from slfn.errors import SlfnWarning
from slfn.fit.survey import Survey, examples, numeric, survey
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


def fenced(rows: Source, encoder: "TableEncoder | None", found: Survey) -> tuple[Fences, Survey]:
    """The fences, and the survey of the rows once they are held within them."""

    def encoded(chunk: Chunk) -> Block:
        return Block(chunk.start, numeric(chunk, encoder), np.empty((len(chunk.y), 0)))

    inputs = found.inputs
    fences = _fences(inputs, encoder, lambda: examples(rows, encoded, found.size, len(inputs.mean), 0).X)
    wild = np.flatnonzero((inputs.low < fences.low) | (inputs.high > fences.high))
    if not len(wild):
        return fences, found
    names = ", ".join(repr(column_name(j, encoder)) for j in wild[:_MOST_NAMED])
    warnings.warn(
        f"A few values of {names}{' and more' * (len(wild) > _MOST_NAMED)} lie far from all the others, "
        "and are held nearer to them. If they stand for gaps, mark them as gaps; "
        "scaling=standard takes them as they are.",
        SlfnWarning,
        stacklevel=1,
    )
    return fences, survey(rows, encoder, found.values is None, fences)


def _fences(moments: Moments, encoder: "TableEncoder | None", sample: Callable[[], np.ndarray]) -> Fences:
    """`sample` gives some of the encoded rows, and is called only if a column may hold wild values."""
    low, high = moments.low.copy(), moments.high.copy()
    fenced = (moments.deviation > 0) & (encoder is None or encoder.measured)
    shared, full = sharing_a_unit(moments)
    if shared.any():
        low[shared], high[shared] = low[full].min(), high[full].max()
    doubtful = np.flatnonzero(fenced & ~shared & ~two_valued(moments))
    if len(doubtful):
        columns = np.sort(np.vstack([sample()[:, doubtful], low[doubtful], high[doubtful]]).T.copy())
        for j, values in zip(doubtful[(gapped := _have_gaps(columns))], columns[gapped], strict=True):
            low[j], high[j] = -_highest_tame(-values[-2:0:-1], -low[j]), _highest_tame(values[1:-1], high[j])
    is_date = encoder is not None and np.array([is_calendar_date(column) for column in encoder.sources])
    margin = np.where(fenced, np.where(is_date, _DATE_MARGIN, _MARGIN) * (high - low), np.inf)
    return Fences(low - margin, high + margin)


def _have_gaps(columns: np.ndarray) -> np.ndarray:
    """A quick look at sorted columns, which spares most of them the closer one."""
    quarter = columns.shape[1] // 4
    return np.diff(columns).max(axis=1) > (columns[:, -1 - quarter] - columns[:, quarter]) / 2


def _highest_tame(sample: np.ndarray, highest: float) -> float:
    values, counts = np.unique(sample, return_counts=True)
    if highest > values[-1]:
        values, counts = np.append(values, highest), np.append(counts, 1)
    last = np.arange(len(values) - 1)  # each candidate for the last tame value
    # The range is taken from a quarter of the way up, because the low end may be wild too.
    ranges = (values[last] - values[last // 4]) * (1 + _FEWEST_TO_JUDGE / (last + 1))
    gaps, below = np.diff(values), counts.cumsum()[last]
    above = counts.sum() - below
    rare = (above <= max(_RARE * len(sample), 1)) & (gaps > _GAP_TO_RARE * ranges)
    common = ((above <= _COMMON * len(sample)) | (last == len(last) - 1)) & (gaps > _GAP_TO_COMMON * ranges)
    judged = below - np.maximum.accumulate(counts)[last] >= _FEWEST_TO_JUDGE
    return float(values[np.append(judged & (rare | common), True).argmax()])
