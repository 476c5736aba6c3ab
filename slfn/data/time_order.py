"""Give a table's rows their times, so that every split holds out the latest: `split.time`.

The splitter follows the `times` of the chunks. docs/splits.md has the rules by which `auto` finds them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from slfn.core.checks import AUTO
from slfn.core.rows.blocks import CHUNK_ROWS, Chunk, Source
from slfn.data.columns.cells import Cells
from slfn.data.splits.ordering import is_ordered, is_ordered_within
from slfn.data.splits.outline import count_rows, target_keys, weighted
from slfn.data.time_columns import HEAD_ROWS, TimeColumn, date_columns, named_column
from slfn.errors import SlfnError

SAMPLE_ROWS = 2**17
MAX_CATEGORIES_TRIED = 30
MIN_DATES = 10
MIN_ROWS_PER_PERIOD = 10
MAX_MISSING_SHARE = 0.05
_MAX_SHARE_OF_ONE_DATE = 0.2


@dataclass(frozen=True)
class TimeOrder:
    """The rows, with times if a column gives them, and a line that says how they will be held out."""

    rows: Source
    column: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class SplitNeeds:
    """What the splits ask of a time order. Where `auto` finds one that falls short, they are random."""

    classify: bool
    training_share: float = 0.7  # the earliest rows, which must hold every class
    folds: int | None = None
    ascending: bool = False  # the rows will be learnt one after another, as with `half_life`


def order_in_time(rows: Source, time: str | int | None, needs: SplitNeeds) -> TimeOrder:
    """Give chunks the times that `split.time` asks for: those of a column, none, or `auto`.

    The chunks may come from a file or from Python, and their dates may be typed or text.
    """
    if time is None:
        return TimeOrder(rows)
    if time != AUTO:
        column = named_column(rows, time)
        return TimeOrder(_with_times(rows, column.attach_complete), column.name, note_on(column.name))
    columns = date_columns(rows)
    if not columns:
        return TimeOrder(rows)
    try:
        return _find_order(rows, columns, needs)
    except SlfnError:  # a cell is no date: the encoder names it
        return TimeOrder(rows)


def note_on(column: str) -> str:
    return f"Held out the latest rows, by {column!r}; split.time=null holds out rows at random"


def _with_times(rows: Source, attach: Callable[[Chunk], Chunk]) -> Source:
    """Attach the times: once for rows in memory, whose dates may be text, and on each pass for others."""
    return rows.map(attach).cached() if rows.place == "memory" else rows.map(attach)


def _find_order(rows: Source, columns: list[TimeColumn], needs: SplitNeeds) -> TimeOrder:
    weighted_rows = rows.map(weighted)
    count = count_rows(weighted_rows)
    # Whole chunks are sampled, since it is neighbouring rows that show an order.
    stride = count // SAMPLE_ROWS + 1
    sample = weighted_rows.map(lambda chunk: chunk if chunk.start // CHUNK_ROWS % stride == 0 else None)
    times = sample.reduce(lambda chunk: [np.column_stack([column.values(chunk) for column in columns])])
    if times is None:
        return TimeOrder(rows)
    times_by_column = dict(zip(columns, np.vstack(times).T, strict=True))
    reasons = []
    for column in _ordering_columns(sample, times_by_column):
        reason = _obstacle(weighted_rows, count, column, times_by_column[column], needs)
        if reason is None:
            return TimeOrder(_with_times(rows, column.attach), column.name, note_on(column.name))
        reasons.append((column, reason))
    column, reason = (
        reasons[0] if reasons else (columns[0], f"they are not in the order of {columns[0].name!r}")
    )
    note = f"Held out rows at random, since {reason}; split.time={column.name} holds out the latest rows"
    return TimeOrder(rows, None, note)


def _ordering_columns(sample: Source, times: dict[TimeColumn, np.ndarray]) -> list[TimeColumn]:
    """List the columns that order the rows as a whole or, if none does, within each value of a category."""
    if ordering := [column for column in times if is_ordered(times[column])]:
        return ordering
    positions = sample.first(_possible_categories)
    pieces = sample.reduce(lambda chunk: [chunk.X.iloc[:, positions]])
    categories = [Cells.of(values).index for _, values in pd.concat(pieces).items()]
    return [
        column for column in times if any(is_ordered_within(times[column], codes) for codes in categories)
    ]


def _possible_categories(chunk: Chunk) -> list[int]:
    """List the positions of the columns of text, and then of those of whole numbers, such as a shop's."""
    kinds = [dtype.kind for dtype in chunk.X.dtypes.tolist()]
    text = [position for position, kind in enumerate(kinds) if kind in "OUb"]
    numeric = [position for position, kind in enumerate(kinds) if kind in "iuf"]
    values = chunk.X.iloc[:HEAD_ROWS, numeric].to_numpy(np.float64, na_value=np.nan)
    whole = (values == np.floor(values)).all(axis=0)
    return [*text, *np.array(numeric, int)[whole].tolist()][:MAX_CATEGORIES_TRIED]


def _obstacle(
    rows: Source, count: int, column: TimeColumn, sampled_times: np.ndarray, needs: SplitNeeds
) -> str | None:
    """Say why the rows cannot be split by a column that orders them, or return None if they can."""
    if rows.first(lambda chunk: chunk.groups is not None):
        return "groups are held out whole"
    known = sampled_times[~np.isnan(sampled_times)]
    if len(known) < (1 - MAX_MISSING_SHARE) * len(sampled_times):
        return f"{column.name!r} is missing in {1 - len(known) / len(sampled_times):.0%} of them"
    periods = (needs.folds or 2) + 1
    if count < MIN_ROWS_PER_PERIOD * periods:
        return "they are too few to split by date"
    _, rows_per_date = np.unique(known, return_counts=True)
    # The rows of a date stay together, so a common date could leave a period with none.
    max_share = min(_MAX_SHARE_OF_ONE_DATE, 1 / (1.5 * periods))
    if len(rows_per_date) < MIN_DATES or rows_per_date.max() > max_share * len(known):
        return f"{column.name!r} has too few different dates"
    rows = rows.map(column.attach)
    if needs.ascending and not _is_ascending(rows):
        return f"half_life takes them in their order, and {column.name!r} does not always rise"
    last_trained = np.quantile(known, needs.training_share, method="lower")
    spans = rows.reduce(partial(_class_spans, classify=needs.classify), _merge_spans)
    if (spans["min"] >= last_trained).any():
        return f"a {'class' if needs.classify else 'target'} occurs only in the latest of them"
    classes_held_out = (spans["max"] >= last_trained).groupby(level=0).sum()
    if needs.training_share < 1 and (classes_held_out < (2 if needs.classify else 1)).any():
        return f"the latest of them {'are all of one class' if needs.classify else 'lack a target'}"
    return None


def _is_ascending(rows: Source) -> bool:
    def ends(chunk: Chunk) -> list[float]:
        assert chunk.times is not None
        is_ascending = (chunk.times[1:] >= chunk.times[:-1]).all()
        return [chunk.times[0], chunk.times[-1]] if is_ascending else [np.inf, -np.inf]

    times = rows.reduce(ends)
    return times == sorted(times)


def _class_spans(chunk: Chunk, classify: bool) -> pd.DataFrame:
    """Tabulate each class's first and last time, by target. A regression target counts as one class."""
    assert chunk.times is not None
    labels = target_keys(chunk) if classify else np.zeros(chunk.y.shape, np.uint64)
    rows, targets = np.nonzero(pd.notna(chunk.y))
    times = pd.Series(chunk.times[rows]).groupby([targets, labels[rows, targets]])
    return times.agg(["min", "max"])


def _merge_spans(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([first, second]).groupby(level=[0, 1]).agg({"min": "min", "max": "max"})
