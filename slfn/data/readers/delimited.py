"""Read CSV and other delimited text."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from slfn.core.checks import AUTO
from slfn.data.columns import cells
from slfn.data.config import SEPARATORS, ReadingOptions
from slfn.data.readers.data_file import DataFile, Expected
from slfn.data.readers.grid import SAMPLE_CELLS, SAMPLE_ROWS, grid_file
from slfn.data.readers.opening import lines_of, size_in_memory
from slfn.data.readers.sample import COMMENT_MARKS, Row, common_width, flat_text
from slfn.errors import SlfnError

_WORD = re.compile(r""""((?:[^"]|"")*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_COMMENT_OR_BLANK = re.compile(rf"\s*$|({'|'.join(COMMENT_MARKS)})+\s")
_SEPARATOR_SAMPLE_LINES = 100


def open_delimited(path: Path, options: ReadingOptions, expected: Expected) -> DataFile:
    separator = SEPARATORS.get(options.separator, options.separator)
    if separator == AUTO:
        separator = _find_separator(path, options, expected)
    name = next((name for name, mark in SEPARATORS.items() if mark == separator), repr(separator))
    rows = partial(_rows, path, separator, options)
    file = grid_file(path, f"{name}-separated text", rows, options, expected)
    return replace(file, size=size_in_memory(path), semicolons=separator == ";")


def _split(lines: Iterable[str], separator: str, strict: bool, first_number: int = 1) -> Iterator[Row]:
    """Split lines into rows of cells, each with the number of the line on which it starts."""
    if separator == " ":
        for number, line in enumerate(lines, first_number):
            is_quoted = '"' in line or "'" in line
            yield number, ["".join(word) for word in _WORD.findall(line)] if is_quoted else line.split()
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = first_number
    for row in reader:
        yield number, row
        number = first_number + reader.line_num


def _lines(path: Path, options: ReadingOptions) -> Iterator[str]:
    """Yield the lines after those that `data.skip_rows` skips."""
    for number, line in islice(enumerate(lines_of(path, options.encoding), 1), options.skipped, None):
        if "\0" in line:
            raise SlfnError(
                f"{path}, row {number} has a NUL character. "
                "Remove it or, if the file is UTF-16, set data.encoding."
            )
        yield line


def _rows(path: Path, separator: str, options: ReadingOptions) -> Iterator[Row]:
    lines = _lines(path, options)
    number = options.skipped
    try:
        # The comments at the top are split one by one, since their quotes need not pair up.
        while (line := next(lines, "")) and _COMMENT_OR_BLANK.match(line):
            number += 1
            yield from _split([line], separator, strict=False, first_number=number)
        for row in _split(chain([line], lines), separator, strict=True, first_number=number + 1):
            number = row[0]
            yield row
    except csv.Error as error:
        problem = f"a quoted cell does not end where it should ({error}). Correct its quotes."
        if "field limit" in str(error):
            problem = (
                f"a cell is longer than the limit of {csv.field_size_limit():,} characters. "
                "Shorten it or, if it runs on from an open quote, close that."
            )
        raise SlfnError(f"{path}, row {number + 1}: {problem}") from error


def _first_lines(path: Path, options: ReadingOptions) -> list[str]:
    """Return a few lines to try separators on: not the comments, unless every line looks like one."""
    for skipped_marks in (COMMENT_MARKS, ()):
        written = islice(filter(str.strip, _lines(path, options)), SAMPLE_ROWS)
        uncommented = (line for line in written if not line.startswith(skipped_marks))
        if len(lines := list(islice(uncommented, _SEPARATOR_SAMPLE_LINES))) > 1:
            break
    longest = max(map(len, lines), default=1)
    return lines[: max(3, 5 * SAMPLE_CELLS // longest)]


def _find_separator(path: Path, options: ReadingOptions, expected: Expected) -> str:
    """Choose the separator that gives the most rows of one length and, among equals, the most numbers."""
    lines = _first_lines(path, options)
    if not lines or lines[0].strip().strip('"') in expected.names:  # one column
        return ","

    def score(separator: str) -> tuple[float, float]:
        rows = []
        with suppress(csv.Error):  # a bad row is named when the file is read
            for _, row in _split(lines, separator, strict=False):
                if "".join(row).strip():
                    rows.append(row)
        if not rows or (width := common_width(rows)) == 1:
            return 0.0, float(separator == ",")
        text = flat_text(rows)
        numbers = cells.matches(text, cells.ANY_NUMBER) | cells.is_blank(text)
        return sum(len(row) == width for row in rows) / len(rows), numbers.mean()

    return max("\t;|, ", key=score)
