"""A column's cells as text, and vectorised tests of which are numbers or missing values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slfn.data.columns.origin import Origin
from slfn.errors import CellError

FEW_VALUES = 20  # a column with more distinct values than this has "many"

# How programs write a missing value. In a categorical column these are categories: NA is also Namibia.
MISSING_WORDS = ("?", "NA", "N/A", "na", "n/a", "NaN", "nan", "NaT", "null", "NULL", "<NA>", "#N/A")
# Missing values among numbers, dates and times, in lower case.
BLANKS = ("", *map(str.lower, MISSING_WORDS), "-", "--", "–", "—", ".", "none")

PLAIN_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# As codes, 010 and 3.10 are not 10 and 3.1, and a long one has digits that a float drops.
CODE_LIKE = r"^-?0\d|\.\d+0$|^\d{16,}$"
VERSION = r"^\d+(\.(0|[1-9]\d{0,2}))?$"  # the minor version is a count, which has no leading zero
SPACES = " '\u00a0\u202f\u2019"  # which separate thousands under either decimal mark
# For each decimal mark: a number that is written with it, and the thousands separators that go with it.
DECIMAL_MARKS = {
    "point": (
        rf"^[-+−]?((\d+|[1-9]\d?\d?([,{SPACES}]\d{{3}})+)(\.\d*)?|\.\d+)(e[-+]?\d+)?$",
        f"[,{SPACES}]",
    ),
    "comma": (rf"^[-+−]?((\d+|[1-9]\d?\d?([.{SPACES}]\d{{3}})+)(,\d+)?|,\d+)(e[-+]?\d+)?$", f"[.{SPACES}]"),
}
ANY_NUMBER = "|".join([PLAIN_NUMBER, *(pattern for pattern, _ in DECIMAL_MARKS.values())])
AMBIGUOUS_NUMBER = r"^[-+−]?[1-9]\d?\d?[.,]\d{3}$"  # the one spelling whose value depends on the mark
# $12 or (3) or 4 kg: a number to a person, so never an identifier or a category.
FORMATTED_NUMBER = (
    r"^[-+(<>~]?[$€£¥]? ?-?\d+([,. ']\d{3})*([.,]\d+)?( ?[%$€£¥]| [a-z°/²³]{1,5}|(?-i:[a-z]{2,3}))?[-)]?$"
)


def text_array(texts: Sequence[str]) -> pa.Array:
    return pa.array(texts, pa.large_string())


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Mark the cells in which a regular expression is found, ignoring case."""
    if not len(text):  # which spares compiling the pattern
        return np.zeros(0, bool)
    return pc.match_substring_regex(text, pattern, ignore_case=True).to_numpy(zero_copy_only=False)


def is_in(text: pa.Array, words: Sequence[str]) -> np.ndarray:
    return pc.is_in(text, text_array(words)).to_numpy(zero_copy_only=False)


def is_blank(text: pa.Array) -> np.ndarray:
    """Mark the cells that are missing values in a column of numbers, dates or times."""
    return is_in(pc.utf8_lower(text), BLANKS)


def plain_numbers(text: pa.Array) -> np.ndarray:
    """Parse the numbers that are written as programs write them. Any other cell gives NaN."""
    numbers = pc.if_else(matches(text, PLAIN_NUMBER), text, None).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False, writable=True)


def to_numbers(text: pa.Array, decimal: str = "point") -> np.ndarray:
    """Parse numbers with either decimal mark, and true and false as 1 and 0. Any other cell gives NaN.

    `decimal` is the mark to assume where both fit, as in 1.234.
    """
    values = plain_numbers(text)
    if decimal == "point" and not np.isnan(values).any():
        return values
    for mark in sorted(DECIMAL_MARKS, key=lambda mark: mark == decimal):  # the last one wins
        pattern, separators = DECIMAL_MARKS[mark]
        if (fits := matches(text, pattern)).any():
            plain = pc.replace_substring_regex(text.filter(fits), separators, "")
            plain = pc.replace_substring(plain, ",", ".")
            values[fits] = plain_numbers(pc.replace_substring(plain, "−", "-"))
    lower = pc.utf8_lower(text)
    return np.select([is_in(lower, ["true"]), is_in(lower, ["false"])], [1.0, 0.0], values)


def missing_numbers(missing: Sequence[str]) -> np.ndarray:
    """Return the numbers among the user's words for a missing value, in double and in single precision."""
    values = plain_numbers(text_array(missing))
    values = values[~np.isnan(values)]
    with np.errstate(over="ignore"):
        return np.union1d(values, values.astype(np.float32))


def missing_spellings(missing: Sequence[str]) -> list[str]:
    """Return the user's words for a missing value, with the other usual spellings of each whole number."""
    values = plain_numbers(text_array(missing))
    whole_numbers = [value for value in values[np.isfinite(values)] if value.is_integer()]
    endings = ("", ".0", ".00", ",0", ",00")
    return [*missing, *(f"{value:.0f}{ending}" for value in whole_numbers for ending in endings)]


def spelt(value: object) -> str:
    """Write a typed value as a text file would have it."""
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else str(value)
    if isinstance(value, timedelta):
        return str(timedelta(seconds=value.total_seconds()))
    return str(value)


@dataclass(frozen=True)
class Cells:
    """A column as its distinct spellings, which are far fewer to parse than its rows.

    A missing value is the empty spelling.
    """

    column: pd.Series
    spellings: pa.Array  # without the spaces around them
    index: np.ndarray  # each row's position among the spellings
    objects: Sequence[object] = ()  # the values behind the spellings, unless the column is typed as text

    @classmethod
    def of(cls, column: pd.Series, missing: Sequence[str] = ()) -> "Cells":
        """Factorise a column. `missing` has the user's words for a missing value."""
        try:
            index, distinct = pd.factorize(column)
        except TypeError:  # lists and the like cannot be hashed
            index, distinct = pd.factorize(column.map(str, na_action="ignore"))
        objects: Sequence[object] = ()
        if isinstance(distinct.dtype, pd.StringDtype):
            texts = pa.chunked_array(pa.array(distinct.array, pa.large_string())).chunks
        else:
            objects = list(distinct.to_numpy()) if distinct.dtype.kind == "f" else distinct.tolist()
            texts = [text_array([spelt(value) for value in objects])]
        spellings = pc.utf8_trim(pa.concat_arrays([*texts, text_array([""])]), " ")
        if missing:
            spellings = pc.if_else(is_in(spellings, missing_spellings(missing)), "", spellings)
        return cls(column, spellings, index % len(spellings), objects)

    @cached_property
    def text(self) -> pa.Array:
        """The spellings without any whitespace around them, tabs included."""
        return pc.utf8_trim_whitespace(self.spellings)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows that have each spelling."""
        return np.bincount(self.index, minlength=len(self.spellings))

    @cached_property
    def typed_numbers(self) -> np.ndarray:
        """A mask of the spellings that stand for a number object, such as a Decimal, and not for text."""
        mask = np.zeros(len(self.spellings), bool)
        mask[: len(self.objects)] = [isinstance(value, Real | Decimal) for value in self.objects]
        return mask

    def rows_of(self, where: np.ndarray, most: int | None = None) -> Counter[str]:
        """Count the rows of each spelling in a mask, or of the first `most` of them."""
        positions = np.flatnonzero(where)[:most]
        texts = self.text.take(positions).to_pylist()
        rows = Counter[str]()
        for text, count in zip(texts, self.counts[positions].tolist(), strict=True):
            rows[text] += count
        return rows

    def refuse(self, wrong: np.ndarray, origin: Origin, problem: str) -> None:
        """Raise an error for the first row whose spelling is in the mask `wrong`, if there is one."""
        for row in np.flatnonzero(wrong[self.index])[:1]:
            place = origin.place(self.column.index[row], self.column.name)
            raise CellError(place, self.text[self.index[row]].as_py(), problem)
