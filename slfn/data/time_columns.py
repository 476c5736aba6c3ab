"""Find the columns of a table that can give its rows their times, and read them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Chunk, Source
from slfn.data.columns import cells
from slfn.data.columns.names import listed, names_of
from slfn.data.columns.origin import Origin, Reading
from slfn.data.columns.parsing import values_of
from slfn.data.columns.profile import Profile
from slfn.data.columns.readings import reading_of
from slfn.errors import SlfnError

HEAD_ROWS = 200  # these show what a column may hold


@dataclass(frozen=True)
class TimeColumn:
    """One column of the chunks, and how its cells are read as times."""

    position: int
    name: str
    reading: Reading

    def values(self, chunk: Chunk) -> np.ndarray:
        column = _column_at(chunk, self.position)
        return values_of(column.rename(self.name), self.reading, _origin(chunk))

    def attach(self, chunk: Chunk) -> Chunk:
        """Set the chunk's times. A row without one takes its neighbour's, since the rows are in order."""
        times = pd.Series(self.values(chunk)).ffill().bfill().fillna(-np.inf)
        return replace(chunk, times=times.to_numpy())

    def attach_complete(self, chunk: Chunk) -> Chunk:
        """Set the chunk's times, and refuse a row without one."""
        times = self.values(chunk)
        for row in chunk.numbers[np.isnan(times)][:1]:
            problem = "split.time needs a value in every row. Fill it, or drop the row."
            raise _origin(chunk).error(row, self.name, problem)
        return replace(chunk, times=times)


def _origin(chunk: Chunk) -> Origin:
    return Origin.of(chunk.X) if isinstance(chunk.X, pd.DataFrame) else Origin()


def _column_at(chunk: Chunk, position: int) -> pd.Series:
    if isinstance(chunk.X, pd.DataFrame):
        return chunk.X.iloc[:, position]
    column = chunk.X[:, [position]]
    return pd.Series((column.toarray() if hasattr(column, "toarray") else column)[:, 0], name=str(position))


def _read_column(rows: Source, position: int, name: str) -> TimeColumn:
    """Decide from all its cells how a column is read."""
    profile = rows.reduce(lambda chunk: Profile.of(_column_at(chunk, position).to_frame(name)))
    return TimeColumn(position, name, reading_of(profile, 0))


def _column_names(chunk: Chunk) -> list[str]:
    return names_of(chunk.X) if isinstance(chunk.X, pd.DataFrame) else list(map(str, range(chunk.X.shape[1])))


def named_column(rows: Source, time: str | int) -> TimeColumn:
    """Find the column of dates or numbers that `split.time` gives by name or position."""
    names = rows.first(_column_names)
    if str(time) in names:
        position = names.index(str(time))
    elif isinstance(time, int) and -len(names) <= time < len(names):
        position = time % len(names)
    else:
        raise SlfnError(f"X has no column {time!r}. Set split.time to one of {listed(names)}, or a position.")
    column = _read_column(rows, position, names[position])
    if column.reading.kind not in ("number", "date", "time"):
        raise SlfnError(
            f"split.time needs dates or numbers, and {column.name!r} holds neither. Name another column."
        )
    return column


def date_columns(rows: Source) -> list[TimeColumn]:
    """List the columns that hold dates, typed or as text."""
    columns = []
    for position, name, is_typed in rows.first(_possible_dates) or ():
        column = (
            TimeColumn(position, name, Reading("date")) if is_typed else _read_column(rows, position, name)
        )
        if column.reading.kind == "date":
            columns.append(column)
    return columns


def _possible_dates(chunk: Chunk) -> list[tuple[int, str, bool]]:
    """List the position and name of each column that starts with dates, and whether it is typed as such."""
    if not isinstance(chunk.X, pd.DataFrame):
        return []
    is_parsed = Origin.of(chunk.X).settled
    columns = []
    for position, (name, dtype) in enumerate(zip(names_of(chunk.X), chunk.X.dtypes.tolist(), strict=True)):
        if dtype.kind == "M":
            columns.append((position, name, True))
        elif dtype.kind in "OU" and not is_parsed:
            head = chunk.X.iloc[:, position].dropna().iloc[:HEAD_ROWS]
            if _may_hold_dates(head) and reading_of(Profile.of(head.to_frame(name)), 0).kind == "date":
                columns.append((position, name, False))
    return columns


def _may_hold_dates(column: pd.Series) -> bool:
    """Rule out a column of text without any digit, which is much quicker than to profile it."""
    if not isinstance(column.dtype, pd.StringDtype):
        return len(column) > 0
    return bool(cells.matches(cells.Cells.of(column).text, r"\d").any())
