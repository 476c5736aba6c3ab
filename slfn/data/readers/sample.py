"""The first rows of a text file or a sheet, with what each cell holds, for finding the header."""

from collections import Counter
from itertools import chain, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slfn.data.columns import cells, dates

Row = tuple[int, list[str]]  # its number in the file, and its cells

COMMENT_MARKS = ("#", "%", "//")


def flat_text(rows: list[list[str]]) -> pa.Array:
    """Return the cells, row after row, without the whitespace around them."""
    return pc.utf8_trim_whitespace(cells.text_array(list(chain.from_iterable(rows))))


def common_width(rows: list[list[str]]) -> int:
    """Return the most common row length. A tie goes to the latest row, since titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def filled_width(row: list[str]) -> int:
    """Return a row's length without the empty cells at its end."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)


def count_comments(rows: list[Row]) -> int:
    """Count the rows at the top that start with a comment mark, unless all do, as colours such as #fff do."""
    marked = list(takewhile(lambda row: row[1][0].lstrip().startswith(COMMENT_MARKS), rows))
    return len(marked) if len(marked) < len(rows) else 0


class Sample:
    """The first rows of a table, as Boolean matrices of rows × columns.

    `filled` marks the cells with any text, `values` those with a number, a date or a time, and `words` those
    with other text that does not mean a missing value. `typed` marks the columns that mostly hold values, and
    `fits` the rows that are as wide as the table. The first `comments` rows have no say in the width.
    """

    def __init__(self, rows: list[Row], comments: int, missing_words: tuple[str, ...]) -> None:
        self.rows = rows
        self.comments = comments
        records = [row for _, row in rows]
        usual_length = common_width(records[comments:])
        self.width = max(filled_width(row) for row in records[comments:] if len(row) == usual_length)
        self.fits = np.array([filled_width(row) <= self.width <= len(row) for row in records])
        self.text = flat_text([(row + [""] * self.width)[: self.width] for row in records])
        self.filled = ~self.matching("^$")

        missing = cells.is_blank(self.text) | cells.is_in(self.text, missing_words)
        self._present = ~missing.reshape(-1, self.width)
        numbers = self.matching(f"^(true|false)$|{cells.ANY_NUMBER}") & self._present
        moments = self.matching(f"{dates.TIME}|{dates.DATE_LIKE}") & self._present
        # A date above a column of numbers is that column's name.
        self.values = numbers | (moments & ~self._mostly(numbers))
        self.words = self._present & ~self.values
        self.typed = self._mostly(self.values)

    def matching(self, pattern: str) -> np.ndarray:
        return cells.matches(self.text, pattern).reshape(-1, self.width)

    def cells_of(self, index: int) -> list[str]:
        return self.text[index * self.width : (index + 1) * self.width].to_pylist()

    def numbers(self) -> np.ndarray:
        """Return the cells as numbers, with NaN for anything else."""
        return np.where(self._present, cells.to_numbers(self.text).reshape(-1, self.width), np.nan)

    def is_wordy(self, index: int) -> bool:
        """Say whether a row has more words than values in the columns that hold values."""
        return bool(self.words[index, self.typed].sum() > self.values[index, self.typed].sum())

    def _mostly(self, kind: np.ndarray) -> np.ndarray:
        """Mark the columns whose cells are mostly of this kind, in the lower half of the fitting rows."""
        fitting = np.flatnonzero(self.fits[self.comments :]) + self.comments
        lower_half = fitting[max(len(fitting) // 2, 1) :]
        return 2 * kind[lower_half].sum(axis=0) > self._present[lower_half].sum(axis=0)
