"""Tables whose cells are text: CSV and its kin, workbooks and ARFF."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook

from slfn.core.checks import AUTO
from slfn.core.rows.blocks import CHUNK_ROWS, LocalSource
from slfn.data.columns import cells
from slfn.data.columns.encoding import listed
from slfn.data.config import SEPARATORS, ReadingOptions
from slfn.data.readers.arff import ArffFile
from slfn.data.readers.layout import (
    NUMBER_LIKE,
    Layout,
    Row,
    common_width,
    find_layout,
    flat_text,
    plain_numbers,
)
from slfn.data.readers.opening import COMPRESSIONS, lines_of, reading
from slfn.data.readers.table import Known, Request, Table, check_width, numbered
from slfn.errors import SlfnError

SAMPLE_ROWS, SAMPLE_CELLS = 1000, 100_000
COMPRESSION_RATIO = 5
_WORD = re.compile(r""""((?:[^"]|"")*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


def open_delimited(path: Path, options: ReadingOptions, known: Known) -> Table:
    separator = SEPARATORS.get(options.separator, options.separator)
    if separator == AUTO:
        separator = _find_separator(path, options, known)
    name = next((name for name, mark in SEPARATORS.items() if mark == separator), repr(separator))
    rows = partial(_delimited_rows, path, separator, options.skipped)
    options = replace(options, separator=separator)
    return _table(path, f"{name}-separated text", rows, options, known, _size_of(path))


def open_workbook(path: Path, options: ReadingOptions, known: Known) -> Table:
    with reading(path, "a workbook", (CalamineError,)), CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        choices = {**{str(index): name for index, name in enumerate(names)}, **{name: name for name in names}}
        if options.sheet is None:
            sheet = next((name for name in names if book.get_sheet_by_name(name).height), names[0])
        elif (sheet := choices.get(str(options.sheet), "")) == "":
            raise SlfnError(
                f"{path} has no sheet {options.sheet!r}. Set data.sheet to one of {listed(names)}."
            )
        found = book.get_sheet_by_name(sheet)
        first = (found.start or (0, 0))[0] + 1
        rows = [(number, list(map(_spelt, row))) for number, row in enumerate(found.to_python(), first)]
    others = f" of {len(names)} (data.sheet chooses)" if len(names) > 1 else ""
    return _table(path, f"workbook, sheet {sheet!r}{others}", lambda: iter(rows), options, known, None)


def open_arff(path: Path, options: ReadingOptions, known: Known) -> Table:
    file = ArffFile(path)
    check_width(path, len(file.names))
    layout = Layout(file.names, None, 0, np.isin(range(len(file.names)), file.numeric), None)
    grid = _Grid(path, lambda: ArffFile(path).rows(), layout, tuple(file.nominal))
    return Table(path, "ARFF", file.names, grid.read, _size_of(path), parsed=True)


def _size_of(path: Path) -> int:
    # A short number takes more room as a double than as text.
    return 2 * path.stat().st_size * (COMPRESSION_RATIO if path.suffix.lower() in COMPRESSIONS else 1)


def _spelt(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.234 could be read as thousands


def _split(lines: Iterable[str], separator: str, strict: bool) -> Iterator[Row]:
    if separator == " ":
        for number, line in enumerate(lines, 1):
            quoted = '"' in line or "'" in line
            yield number, ["".join(word) for word in _WORD.findall(line)] if quoted else line.split()
    else:
        reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
        for row in reader:
            yield number, row
            number = reader.line_num + 1


def _delimited_rows(path: Path, separator: str, skipped: int) -> Iterator[Row]:
    lines = ("" if index < skipped else line for index, line in enumerate(lines_of(path)))
    number = 0
    try:
        for number, row in _split(lines, separator, strict=True):
            yield number, row
    except csv.Error as error:
        raise SlfnError(
            f"{path}, row {number + 1}: a quoted cell does not end where it should ({error}). "
            "Correct its quotes."
        ) from error


def _find_separator(path: Path, options: ReadingOptions, known: Known) -> str:
    """The one that gives the most rows of one length and, among equals, the most numbers."""
    lines = list(islice(filter(str.strip, islice(lines_of(path), options.skipped, None)), 100))
    lines = lines[: max(3, 5 * SAMPLE_CELLS // max(map(len, lines), default=1))]
    if not lines or lines[0].strip().strip('"') in known.names:  # one column
        return ","

    def score(separator: str) -> tuple[float, float]:
        rows = []
        with suppress(csv.Error):
            rows = [row for _, row in _split(lines, separator, strict=False) if "".join(row).strip()]
        if not rows or (width := common_width(rows)) == 1:
            return 0.0, float(separator == ",")
        text = pc.utf8_trim_whitespace(flat_text(rows))
        numbers = cells.matches(text, NUMBER_LIKE) | cells.is_blank(text)
        return sum(len(row) == width for row in rows) / len(rows), numbers.mean()

    return max("\t;|, ", key=score)


def _table(
    path: Path,
    kind: str,
    rows: Callable[[], Iterator[Row]],
    options: ReadingOptions,
    known: Known,
    size: int | None,
) -> Table:
    skipped = options.skipped

    def written() -> Iterator[Row]:
        return ((number, row) for number, row in rows() if number > skipped and any(map(str.strip, row)))

    sample, count = [], 0
    for row in islice(written(), SAMPLE_ROWS):
        sample.append(row)
        if (count := count + len(row[1])) > SAMPLE_CELLS and len(sample) > 10:
            break
    if not sample:
        raise SlfnError(
            f"{path} is empty{' after data.skip_rows' if skipped else ''}. Give a file with rows."
        )
    layout = find_layout(path, sample, options, known)
    header = f"header in row {layout.header_row}" if layout.header_row else "no header (columns count from 0)"
    description = ", ".join([kind, header, *["decimal commas"] * (layout.decimal == "comma")])
    grid = _Grid(path, lambda: _without_totals(path, written()), layout)
    return Table(path, description, layout.names, grid.read, size, layout.header_row is not None, parsed=True)


def _without_totals(path: Path, rows: Iterator[Row]) -> Iterator[Row]:
    """Refuse a last row of totals, which would pass for one huge observation."""
    labelled, last = list[int](), 0
    for last, row in rows:
        if len(labelled) < 2 and _TOTAL.fullmatch(next(filter(None, row)).strip()):
            labelled.append(last)
        yield last, row
    if labelled == [last] and last > 2:
        raise SlfnError(f"{path}, row {last} is a row of totals, not data. Delete it.")


@dataclass(frozen=True)
class _Grid:
    path: Path
    rows: Callable[[], Iterator[Row]]
    layout: Layout
    nominal: tuple[int, ...] = ()

    def read(self, request: Request) -> LocalSource:
        numeric = np.setdiff1d(np.flatnonzero(self.layout.numeric), list(request.text))
        return LocalSource(lambda: numbered(self._frames(numeric)), "disk")

    def _frames(self, numeric: np.ndarray) -> Iterator[pd.DataFrame]:
        rows = (row for row in self.rows() if row[0] >= self.layout.first_row)
        width = len(self.layout.names)
        while batch := list(islice(rows, CHUNK_ROWS)):
            text = flat_text(
                [row if len(row) == width else self._trimmed(number, row) for number, row in batch]
            )
            frame = self._frame(text, np.arange(len(text)).reshape(-1, width), numeric)
            frame.index, frame.columns = (
                pd.Index([number for number, _ in batch]),
                pd.Index(self.layout.names),
            )
            yield frame

    def _trimmed(self, number: int, row: list[str]) -> list[str]:
        width = len(self.layout.names)
        if len(row) < width or any(map(str.strip, row[width:])):
            raise SlfnError(
                f"{self.path}, row {number} has {len(row)} cell{'s' * (len(row) > 1)}, "
                f"and the table has {width} "
                f"column{'s' * (width > 1)}. Correct the row, or set data.separator or data.skip_rows."
            )
        return row[:width]

    def _frame(self, text: pa.Array, places: np.ndarray, numeric: np.ndarray) -> pd.DataFrame:
        """A column with a stray word stays text, for the encoder to judge."""
        values, clean = self._numbers(text.take(places[:, numeric].ravel()), len(places))
        frame = pd.DataFrame(values if clean.all() else values[:, clean], columns=numeric[clean], copy=False)
        others = {}
        for index in np.setdiff1d(range(places.shape[1]), numeric[clean]).tolist():
            column = pd.Series(pd.array(self._tidy(text.take(places[:, index])), "string[pyarrow]"))
            others[index] = column.astype("category") if index in self.nominal else column
        return pd.concat([frame, pd.DataFrame(others)], axis=1).sort_index(axis=1) if others else frame

    def _numbers(self, text: pa.Array, rows: int) -> tuple[np.ndarray, np.ndarray]:
        if self.layout.decimal != "comma":
            with suppress(pa.ArrowInvalid):
                values = text.cast(pa.float64()).to_numpy().reshape(rows, -1)
                return values, np.ones(values.shape[1], bool)
        text = self._tidy(text)
        number = cells.matches(text, cells.NUMBER)
        values = pc.if_else(number, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return values.reshape(rows, -1), (number | cells.among(text, cells.GAPS)).reshape(rows, -1).all(
            axis=0
        )

    def _tidy(self, text: pa.Array) -> pa.Array:
        return plain_numbers(pc.utf8_trim_whitespace(text), self.layout.decimal)
