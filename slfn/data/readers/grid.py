"""Turn rows of text, from a delimited file or a sheet, into a table."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from slfn.core.rows.blocks import LocalSource
from slfn.data.columns import cells, codes
from slfn.data.config import ReadingOptions
from slfn.data.readers.data_file import DataFile, Expected, ReadPlan, chunk_rows, numbered
from slfn.data.readers.layout import Layout, find_layout
from slfn.data.readers.sample import Row, flat_text
from slfn.errors import SlfnError, SlfnWarning

SAMPLE_ROWS = 1000
SAMPLE_CELLS = 100_000
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


def grid_file(
    path: Path, kind: str, rows: Callable[[], Iterator[Row]], options: ReadingOptions, expected: Expected
) -> DataFile:
    """Open rows of text as a table. `rows` starts a new pass over them, and `kind` describes the file."""
    sample = _first_rows(rows())
    if not sample:
        where = " after data.skip_rows" if options.skipped else ""
        raise SlfnError(f"{path} is empty{where}. Give a file with rows.")
    layout = find_layout(path, sample, options, expected)
    header = f"header in row {layout.header_row}" if layout.header_row else "no header (columns count from 0)"

    def frames(plan: ReadPlan) -> Iterator[pd.DataFrame]:
        records = _without_totals(path, _records(path, rows(), layout, plan.empty_records))
        while batch := list(islice(records, chunk_rows(len(layout.names)))):
            yield frame_of(batch, layout.names, plan.as_spelt)

    def read(plan: ReadPlan) -> LocalSource:
        return LocalSource(lambda: numbered(frames(plan)), "disk")

    return DataFile(
        path, f"{kind}, {header}", layout.names, read, named=bool(layout.header_row), textual=True
    )


def _first_rows(rows: Iterator[Row]) -> list[Row]:
    """Return enough of the first rows that are not empty to find the layout."""
    sample = []
    cell_count = 0
    for number, row in islice((row for row in rows if _is_written(row[1])), SAMPLE_ROWS):
        sample.append((number, row))
        cell_count += len(row)
        if cell_count > SAMPLE_CELLS and len(sample) > 10:
            break
    return sample


def _is_written(row: list[str]) -> bool:
    return any(map(str.strip, row))


def _records(path: Path, rows: Iterator[Row], layout: Layout, keep_empty: bool) -> Iterator[Row]:
    """Yield the rows of data, each as wide as the table.

    With `keep_empty`, a row of bare separators is a record, as is a blank line within a single column.
    """
    width = len(layout.names)
    empty: list[Row] = []
    for number, row in rows:
        if number < layout.first_row:
            continue
        if not _is_written(row):
            if keep_empty and max(len(row), 1) >= width:
                empty.append((number, row))
            continue
        if len(row) < width or _is_written(row[width:]):
            raise SlfnError(
                f"{path}, row {number} has {len(row)} cell{'s' * (len(row) > 1)}, and the table has {width} "
                f"column{'s' * (width > 1)}. Correct the row, or set data.separator or data.skip_rows."
            )
        if empty:
            yield from ((empty_number, [""] * width) for empty_number, _ in empty)
            empty = []
        yield number, row if len(row) == width else row[:width]
    # Several at the end are what a spreadsheet leaves of cells that were once used.
    last = [number for number, row in empty if row]
    if len(last) == 1:
        yield last[0], [""] * width
    elif last:
        message = f"{path} ends in {len(last):,} empty rows, from row {last[0]}. They get no prediction."
        warnings.warn(message, SlfnWarning, stacklevel=1)


def _without_totals(path: Path, rows: Iterator[Row]) -> Iterator[Row]:
    """Refuse a last row of totals, which would pass for one huge observation."""
    labelled: list[int] = []  # the first two rows that start with a word such as Total
    last = 0
    for last, row in rows:
        if len(labelled) < 2 and _TOTAL.fullmatch(next(filter(None, row), "").strip()):
            labelled.append(last)
        yield last, row
    if labelled == [last] and last > 2:
        raise SlfnError(f"{path}, row {last} is a row of totals, not data. Delete it.")


def frame_of(rows: list[Row], names: list[str], as_spelt: frozenset[int]) -> pd.DataFrame:
    """Build a frame in which columns of plain numbers are floats, and the rest are still text."""
    text = flat_text([row for _, row in rows])
    cell_positions = np.arange(len(text)).reshape(len(rows), -1)
    tried = np.setdiff1d(np.arange(len(names)), list(as_spelt))
    values, plain = _plain_columns(
        text.take(cell_positions[:, tried].ravel()) if as_spelt else text, len(rows)
    )
    frame = pd.DataFrame(values if plain.all() else values[:, plain], columns=tried[plain], copy=False)
    if others := np.setdiff1d(np.arange(len(names)), tried[plain]).tolist():
        spelt = pd.DataFrame(
            {index: pd.array(text.take(cell_positions[:, index]), "string[pyarrow]") for index in others}
        )
        frame = pd.concat([frame, spelt], axis=1).sort_index(axis=1)
    frame.index = pd.Index([number for number, _ in rows])
    frame.columns = pd.Index(names)
    return frame


def _plain_columns(text: pa.Array, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells as numbers, and a mask of the columns that lose nothing by becoming those."""
    values = None
    with suppress(pa.ArrowInvalid):
        values = text.cast(pa.float64()).to_numpy()
    values = (cells.plain_numbers(text) if values is None else values).reshape(rows, -1)
    readable = ~np.isnan(values)
    readable[~readable] = cells.is_blank(text.filter(~readable.ravel()))
    plain = readable.all(axis=0)
    if (odd := cells.matches(text, f"{cells.CODE_LIKE}|{cells.AMBIGUOUS_NUMBER}")).any():
        ambiguous = odd.copy()
        ambiguous[odd] = cells.matches(text.filter(odd), cells.AMBIGUOUS_NUMBER)
        ambiguous, odd = ambiguous.reshape(rows, -1), odd.reshape(rows, -1)
        shows_point = ((values > np.floor(values)) & ~ambiguous).any(axis=0)
        plain &= shows_point | ~ambiguous.any(axis=0)
        plain &= ~codes.may_be_codes(text, values, odd)
    return values, plain
