"""CSV and its kin."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from slfn.core.checks import AUTO
from slfn.data.columns import cells
from slfn.data.config import SEPARATORS, ReadingOptions
from slfn.data.readers.data_file import DataFile, Expected
from slfn.data.readers.grid import SAMPLE_CELLS, grid_file
from slfn.data.readers.layout import Row, common_width, flat_text
from slfn.data.readers.opening import lines_of, size_in_memory
from slfn.errors import SlfnError

_WORD = re.compile(r""""((?:[^"]|"")*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")


def open_delimited(path: Path, options: ReadingOptions, expected: Expected) -> DataFile:
    separator = SEPARATORS.get(options.separator, options.separator)
    if separator == AUTO:
        separator = _find_separator(path, options, expected)
    name = next((name for name, mark in SEPARATORS.items() if mark == separator), repr(separator))
    file = grid_file(
        path, f"{name}-separated text", partial(_rows, path, separator, options), options, expected
    )
    return replace(file, size=size_in_memory(path), semicolons=separator == ";")


def _split(lines: Iterable[str], separator: str, strict: bool, number: int = 1) -> Iterator[Row]:
    if separator == " ":
        for at, line in enumerate(lines, number):
            quoted = '"' in line or "'" in line
            yield at, ["".join(word) for word in _WORD.findall(line)] if quoted else line.split()
    else:
        reader, at = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), number
        for row in reader:
            yield at, row
            at = number + reader.line_num


def _lines(path: Path, options: ReadingOptions) -> Iterator[str]:
    for number, line in islice(enumerate(lines_of(path, options.encoding), 1), options.skipped, None):
        if "\0" in line:
            raise SlfnError(
                f"{path}, row {number} has a NUL character. "
                "Remove it or, if the file is UTF-16, set data.encoding."
            )
        yield line


def _rows(path: Path, separator: str, options: ReadingOptions) -> Iterator[Row]:
    number = options.skipped
    try:
        for number, row in _split(_lines(path, options), separator, True, options.skipped + 1):
            yield number, row
    except csv.Error as error:
        problem = f"a quoted cell does not end where it should ({error}). Correct its quotes."
        if "field limit" in str(error):
            problem = (
                f"a cell is longer than the limit of {csv.field_size_limit():,} characters. "
                "Shorten it or, if it runs on from an open quote, close that."
            )
        raise SlfnError(f"{path}, row {number + 1}: {problem}") from error


def _find_separator(path: Path, options: ReadingOptions, expected: Expected) -> str:
    """The one that gives the most rows of one length and, among equals, the most numbers."""
    lines = list(islice(filter(str.strip, _lines(path, options)), 100))
    lines = lines[: max(3, 5 * SAMPLE_CELLS // max(map(len, lines), default=1))]
    if not lines or lines[0].strip().strip('"') in expected.names:  # one column
        return ","

    def score(separator: str) -> tuple[float, float]:
        rows = []
        with suppress(csv.Error):  # a bad row is named when the file is read
            for _, row in _split(lines, separator, strict=False):
                rows += [row] if "".join(row).strip() else []
        if not rows or (width := common_width(rows)) == 1:
            return 0.0, float(separator == ",")
        text = flat_text(rows)
        numbers = cells.matches(text, cells.ANY_NUMBER) | cells.is_blank(text)
        return sum(len(row) == width for row in rows) / len(rows), numbers.mean()

    return max("\t;|, ", key=score)
