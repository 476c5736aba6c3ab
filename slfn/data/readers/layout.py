"""Finding the table in rows of text: its width, its header and how it spells numbers."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slfn.core.checks import AUTO
from slfn.data.columns import cells
from slfn.data.columns.encoding import loose_name
from slfn.data.config import ReadingOptions
from slfn.data.readers.table import Known, check_width, positional_names
from slfn.errors import SlfnError

Row = tuple[int, list[str]]  # its number in the file, and its cells

MAX_TITLE_ROWS = 50
_SPACE = " '\u00a0\u202f\u2019"
# For each decimal mark: a number spelt with it, thousands separators and all; and those separators.
_SPELLINGS = {
    "point": (rf"^[-+]?(\d*|[1-9]\d?\d?([,{_SPACE}]\d{{3}})+)(\.\d+)?(e[-+]?\d+)?$", f"[,{_SPACE}]"),
    "comma": (rf"^[-+]?(\d*|[1-9]\d?\d?([.{_SPACE}]\d{{3}})+)(,\d+)?(e[-+]?\d+)?$", f"[.{_SPACE}]"),
}
NUMBER_LIKE = rf"{cells.NUMBER}|^[-+−]?\d([.,{_SPACE}]?\d)*(e[-+]?\d+)?$"


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header_row: int | None
    first_row: int  # rows before this are not data
    numeric: np.ndarray  # the columns that start with numbers
    decimal: str | None  # None: nothing in the first rows says


def flat_text(rows: list[list[str]]) -> pa.Array:
    return pa.array(list(chain.from_iterable(rows)), pa.large_string())


def plain_numbers(text: pa.Array, decimal: str | None) -> pa.Array:
    """Respell numbers as programs write them, and leave other cells alone."""
    respelt = pc.replace_substring(text, "−", "-")
    if decimal is None:
        return pc.if_else(cells.matches(respelt, cells.NUMBER), respelt, text)
    pattern, separators = _SPELLINGS[decimal]
    plain = pc.replace_substring(pc.replace_substring_regex(respelt, separators, ""), ",", ".")
    return pc.if_else(cells.matches(respelt, pattern), plain, text)


def common_width(rows: list[list[str]]) -> int:
    """The most usual length of a row; among equals, that of the latest, since titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def filled_width(row: list[str]) -> int:
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)


class _Sample:
    """The first rows, as matrices that say what each cell holds."""

    def __init__(self, rows: list[Row], missing: tuple[str, ...]) -> None:
        self.rows = rows
        lists = [row for _, row in rows]
        usual = common_width(lists)
        self.width = max(filled_width(row) for row in lists if len(row) == usual)
        self.fits = np.array([filled_width(row) <= self.width <= len(row) for row in lists])
        self.text = pc.utf8_trim_whitespace(
            flat_text([(row + [""] * self.width)[: self.width] for row in lists])
        )
        self.filled = ~self.matching("^$")
        self.blank = (cells.is_blank(self.text) | cells.among(self.text, missing)).reshape(-1, self.width)
        self.number = self.matching(NUMBER_LIKE) & ~self.blank
        self.value = self.number | self.matching(rf"^(true|false)$|{cells.DATE_LIKE}")

    def matching(self, pattern: str) -> np.ndarray:
        return cells.matches(self.text, pattern).reshape(-1, self.width)

    def mostly(self, kind: np.ndarray, start: int) -> np.ndarray:
        """The columns in which most cells from this row on are of this kind."""
        body = self.fits & (np.arange(len(self.rows)) >= start)
        return 2 * kind[body].sum(axis=0) > (~self.blank)[body].sum(axis=0)

    def cells_of(self, index: int) -> list[str]:
        return self.text[index * self.width : (index + 1) * self.width].to_pylist()


def find_layout(path: Path, rows: list[Row], options: ReadingOptions, known: Known) -> Layout:
    check_width(path, common_width([row for _, row in rows]))
    sample = _Sample(rows, tuple(word.lower() for word in options.missing_words))
    header = _find_header(path, sample, options, known)
    if header is None:
        start, names = 0 if options.skip_rows != AUTO else _title_rows(sample), positional_names(sample.width)
    else:
        start, names = header + 1, [name or f"Unnamed: {i}" for i, name in enumerate(sample.cells_of(header))]
    numeric = sample.mostly(sample.number, start)
    decimal = _evident_decimal(sample, start, numeric) if options.decimal == AUTO else options.decimal
    if decimal is None:
        needed = _needed(names, known) if header is not None else True
        _refuse_doubtful_numbers(path, sample, start, numeric & needed, semicolons=options.separator == ";")
    codes = sample.matching(r"^0\d+$")[start:].any(axis=0)  # as numbers they would lose their zeros
    header_row = None if header is None else rows[header][0]
    return Layout(names, header_row, rows[start - 1][0] + 1 if start else 0, numeric & ~codes, decimal)


def _title_rows(sample: _Sample) -> int:
    """In a file with no header, only comments and lone words are passed over."""

    def is_title(index: int) -> bool:
        lone = sample.width > 1 and sample.filled[index].sum() == 1 and not sample.value[index].any()
        return lone or (sample.rows[index][1][0].startswith(("#", "%")) and not sample.fits[index])

    return len(list(takewhile(is_title, range(min(len(sample.rows) - 1, MAX_TITLE_ROWS)))))


def _find_header(path: Path, sample: _Sample, options: ReadingOptions, known: Known) -> int | None:
    if options.header is False:
        return None
    filled = sample.filled.sum(axis=1)
    full = sample.fits & (2 * filled > np.median(filled[sample.fits]))
    top = np.flatnonzero(full[:MAX_TITLE_ROWS]).tolist()
    if options.skip_rows != AUTO:
        top = [0] if sample.fits[0] else []
    if not top:
        return None
    expected = {loose_name(name) for name in known.names if not name.isdigit()}
    hits = (
        [len(expected & set(map(loose_name, sample.cells_of(index)))) for index in top] if expected else [0]
    )
    if 2 * max(hits) > min(len(expected), sample.width):
        return top[int(np.argmax(hits))]

    typed = sample.mostly(sample.value, max(top[0] + 1, len(sample.rows) // 2))
    values = sample.value[:, typed].sum(axis=1)
    words = (~sample.value & ~sample.blank)[:, typed].sum(axis=1)
    # Of the rows of words above the data, the header is the one with the most names.
    if wordy := list(takewhile(lambda index: words[index] > values[index], top)):
        return max(wordy, key=lambda index: len(set(sample.cells_of(index)) - {""}))
    first = top[0]
    if options.header is True or _counts_from_zero(sample, first):
        return first
    if words[first]:
        raise SlfnError(
            f"{path}, row {sample.rows[first][0]} has both words and numbers above columns of numbers. "
            "Set data.header to true if it names the columns, and to false if it is data."
        )
    return None if typed.any() or sample.value[first].any() or _recurs(sample, first) else first


def _counts_from_zero(sample: _Sample, index: int) -> bool:
    """Whether this is the header that pandas writes for unnamed columns: 0, 1, 2 and perhaps a name."""
    counts = sample.width > 2 and sample.cells_of(index)[:-1] == positional_names(sample.width - 1)
    return counts and (sample.width > 5 or bool(sample.matching(r"\d[.,]\d")[index + 1 :, :-1].any()))


def _recurs(sample: _Sample, index: int) -> bool:
    """Whether this row of words looks like those below it, as a header does not."""
    codes = sample.text.dictionary_encode().indices.to_numpy().reshape(-1, sample.width)
    return bool(((codes[index + 1 :] == codes[index]).any(axis=0) & sample.filled[index]).any())


def _needed(names: list[str], known: Known) -> np.ndarray:
    """Which columns are not mere extras."""
    expected = set(map(loose_name, known.names))
    found = np.array([loose_name(name) in expected for name in names])
    return found if known.inputs is not None and found.sum() > 1 else np.ones(len(names), bool)


def _readings(sample: _Sample, start: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells with a point or a comma that are numbers if the decimal mark is a point; and if a comma."""
    marked = sample.matching("[.,]") & columns
    marked[:start] = False
    point, comma = (sample.matching(pattern) & marked for pattern, _ in _SPELLINGS.values())
    return point, comma


def _evident_decimal(sample: _Sample, start: int, columns: np.ndarray) -> str | None:
    point, comma = _readings(sample, start, columns)
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return "comma" if commas > points else "point" if points else None


def _refuse_doubtful_numbers(
    path: Path, sample: _Sample, start: int, columns: np.ndarray, semicolons: bool
) -> None:
    """1,234 is always in doubt. 1.234 is too, between semicolons or in a column that also has 987."""
    point, comma = _readings(sample, start, columns)
    hundreds = sample.matching(r"^-?\d{3}$")[start:].any(axis=0)
    doubtful = point & comma & (sample.matching(",") | hundreds | semicolons)
    if doubtful.any():
        row, column = np.argwhere(doubtful)[0]
        raise SlfnError(
            f"{path}, row {sample.rows[row][0]}: {sample.cells_of(row)[column]!r} may have a decimal mark "
            "or a thousands separator. Set data.decimal to point or comma."
        )
