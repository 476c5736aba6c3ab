"""A column's cells as text, and which of them are gaps or numbers. Every function takes many at once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slfn.data.columns.origin import Origin
from slfn.errors import CellError

# How programs write a gap. Among words these are words: NA is also Namibia.
MISSING_WORDS = ("?", "NA", "N/A", "na", "n/a", "NaN", "nan", "NaT", "null", "NULL", "<NA>", "#N/A")
# Gaps among numbers, dates and times, in any case.
BLANKS = ("", *map(str.lower, MISSING_WORDS), "-", "--", "–", "—", ".", "none")

PLAIN_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# As codes, 010 and 3.10 are not 10 and 3.1, and a long one has digits that a float drops.
CODE_LIKE = r"^-?0\d|\.\d*[1-9]0+$|^\d{16,}$"
VERSION = r"^\d+(\.(0|[1-9]\d{0,2}))?$"  # after the point a count, which has no leading zero
_SPACES = " '\u00a0\u202f\u2019"
# For each decimal mark, a number spelt with it, and the thousands separators that go with it.
DECIMAL_MARKS = {
    "point": (
        rf"^[-+−]?((\d+|[1-9]\d?\d?([,{_SPACES}]\d{{3}})+)(\.\d*)?|\.\d+)(e[-+]?\d+)?$",
        f"[,{_SPACES}]",
    ),
    "comma": (rf"^[-+−]?((\d+|[1-9]\d?\d?([.{_SPACES}]\d{{3}})+)(,\d+)?|,\d+)(e[-+]?\d+)?$", f"[.{_SPACES}]"),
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
    return pc.match_substring_regex(text, pattern, ignore_case=True).to_numpy(zero_copy_only=False)


def is_in(text: pa.Array, words: Sequence[str]) -> np.ndarray:
    return pc.is_in(text, text_array(words)).to_numpy(zero_copy_only=False)


def is_blank(text: pa.Array) -> np.ndarray:
    return is_in(pc.utf8_lower(text), BLANKS)


def plain_numbers(text: pa.Array) -> np.ndarray:
    """The numbers that are spelt as programs spell them, and NaN for anything else."""
    numbers = pc.if_else(matches(text, PLAIN_NUMBER), text, None).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False, writable=True)


def to_numbers(text: pa.Array, decimal: str = "point") -> np.ndarray:
    """With true and false as 1 and 0, and NaN for what is no number. `decimal` says how to read 1.234."""
    values = plain_numbers(text)
    if decimal == "point" and not np.isnan(values).any():
        return values
    for mark in sorted(DECIMAL_MARKS, key=lambda mark: mark == decimal):  # the last one wins
        pattern, separators = DECIMAL_MARKS[mark]
        if (fits := matches(text, pattern)).any():
            plain = pc.replace_substring_regex(text.filter(fits), separators, "")
            values[fits] = plain_numbers(
                pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
            )
    lower = pc.utf8_lower(text)
    return np.select([is_in(lower, ["true"]), is_in(lower, ["false"])], [1.0, 0.0], values)


def missing_numbers(missing: Sequence[str]) -> np.ndarray:
    """The values that these words spell, and what a column of single precision makes of them."""
    values = plain_numbers(text_array(missing))
    values = values[~np.isnan(values)]
    with np.errstate(over="ignore"):
        return np.union1d(values, values.astype(np.float32))


def missing_spellings(missing: Sequence[str]) -> list[str]:
    """These words and, for the numbers among them, the usual spellings of each."""
    values = plain_numbers(text_array(missing))
    marks = ("", ".0", ".00", ",0", ",00")
    whole = [
        f"{value:.0f}{mark}" for value in values[np.isfinite(values)] if value.is_integer() for mark in marks
    ]
    return [*missing, *whole]


def spelt(value: object) -> str:
    """A typed value as a text file would have it."""
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else str(value)
    if isinstance(value, timedelta):
        return str(timedelta(seconds=value.total_seconds()))
    return str(value)


@dataclass(frozen=True)
class Cells:
    """A column as its distinct spellings, which are far fewer to parse than its rows. A gap is empty."""

    column: pd.Series
    spellings: pa.Array  # without the spaces around them
    index: np.ndarray  # each row's place among the spellings

    @classmethod
    def of(cls, column: pd.Series, missing: Sequence[str] = ()) -> "Cells":
        try:
            index, distinct = pd.factorize(column)
        except TypeError:  # lists and the like cannot be hashed
            index, distinct = pd.factorize(column.map(str, na_action="ignore"))
        if isinstance(distinct.dtype, pd.StringDtype):
            texts = pa.chunked_array(pa.array(distinct.array, pa.large_string())).chunks
        else:
            values = distinct.to_numpy() if distinct.dtype.kind == "f" else distinct.tolist()
            texts = [text_array([spelt(value) for value in values])]
        spellings = pc.utf8_trim(pa.concat_arrays([*texts, text_array([""])]), " ")
        if missing:
            spellings = pc.if_else(is_in(spellings, missing_spellings(missing)), "", spellings)
        return cls(column, spellings, index % len(spellings))

    @cached_property
    def text(self) -> pa.Array:
        """The spellings, without tabs and other blank characters around them either."""
        return pc.utf8_trim_whitespace(self.spellings)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.index, minlength=len(self.spellings))

    def rows_of(self, where: np.ndarray, most: int | None = None) -> Counter[str]:
        """The rows of each text in this mask, or of the first so many."""
        places, rows = np.flatnonzero(where)[:most], Counter[str]()
        for text, count in zip(self.text.take(places).to_pylist(), self.counts[places].tolist(), strict=True):
            rows[text] += count
        return rows

    def refuse(self, wrong: np.ndarray, origin: Origin, problem: str) -> None:
        """Name the first row that has one of these spellings, if any has."""
        for row in np.flatnonzero(wrong[self.index])[:1]:
            place = origin.place(self.column.index[row], self.column.name)
            raise CellError(place, self.text[self.index[row]].as_py(), problem)
