"""What a cell of text means: a gap, a number or a date. Every function takes a whole column at once."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slfn.errors import SlfnError

GAPS = ("", "?", "na", "n/a", "nan", "nat", "null", "<na>", "#n/a")
# Gaps among numbers and dates; among words they are ordinary categories.
PLACEHOLDERS = ("-", "--", "–", "—", ".", "none")
NUMBER = r"^[+-]?(\d+\.?\d*(e[+-]?\d+)?|\.\d+(e[+-]?\d+)?|inf|infinity)$"

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th)?"
_TIME = r"(,?[ t]+\d{1,2}:\d\d.*)?$"
_YEAR_FIRST = rf"^\d{{4}}([-/.](0?[1-9]|1[0-2])[-/.]\d{{1,2}}{_TIME}|-(0[1-9]|1[0-2])$)"
_NAMED_MONTH = rf"^([a-z]+,? )?({_DAY}\.?[ -]{_MONTH}|{_MONTH} {_DAY}),?[ -](\d{{4}}|\d\d){_TIME}"
DATE_LIKE = rf"{_YEAR_FIRST}|{_NAMED_MONTH}|^\d\d?[-/.]\d\d?[-/.]\d\d"


@dataclass(frozen=True)
class Origin:
    """What a reader knows about a frame's file. It travels in the frame's `attrs`."""

    file: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()

    @staticmethod
    def of(frame: pd.DataFrame) -> "Origin":
        return frame.attrs.get("slfn", Origin())

    def mark(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.attrs["slfn"] = self
        return frame

    def error(self, row: Any, column: str, problem: str) -> SlfnError:
        place = f"{self.file}, row" if self.file else "Row"
        return SlfnError(f"{place} {row}, column {column!r}: {problem}")


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(text, pattern, ignore_case=True)
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def among(text: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    """Which cells are one of these lower-case words."""
    return pc.is_in(pc.utf8_lower(text), pa.array(words, text.type)).to_numpy(zero_copy_only=False)


def to_text(column: pd.Series) -> pa.Array:
    """Any column as trimmed text, with every gap empty."""
    text = pa.array(column.astype("string[pyarrow]"), pa.large_string())
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    text = pc.utf8_trim_whitespace(text.fill_null(""))
    return pc.if_else(among(text, GAPS), "", text)


def same_level(text: str) -> str:
    """Spellings with one key are one category or label. Case tells short codes apart (Aa, aa), not words."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = re.sub(r"^(-?\d+)\.0*$|^(-?\d+\.\d*[1-9])0+$", r"\1\2", text)
    text = text.rstrip(".") or text
    return text.casefold() if len(text) > 2 or text.casefold() == "no" else text


def is_blank(text: pa.Array) -> np.ndarray:
    """Which cells would be gaps in a column of numbers or dates."""
    return among(text, GAPS + PLACEHOLDERS)


def to_numbers(text: pa.Array) -> np.ndarray:
    """The cells' values, with true and false as 1 and 0, and NaN for anything else."""
    values = pc.if_else(matches(text, NUMBER), text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.select([among(text, ("true",)), among(text, ("false",))], [1.0, 0.0], values)


def seconds_of(dates: pd.Series) -> np.ndarray:
    """Seconds since 1970, in UTC where there is a time zone."""
    moments = pd.to_datetime(dates, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def to_seconds(text: pa.Array, order: str) -> np.ndarray:
    """The cells as dates, NaN for anything else. `order`, dmy or mdy, says how to read 01/02/2024."""
    distinct = text.dictionary_encode()
    spelt = _year_first(distinct.dictionary, order)
    shaped = matches(spelt, _YEAR_FIRST) | matches(spelt, _NAMED_MONTH)
    seconds = np.full(len(spelt), np.nan)
    for form in ("ISO8601", "mixed"):  # the second is general, and a hundred times slower
        left = shaped & np.isnan(seconds)
        if left.any():
            dates = pd.to_datetime(spelt.filter(left).to_pandas(), format=form, utc=True, errors="coerce")
            seconds[left] = seconds_of(dates)
    return seconds[distinct.indices.to_numpy()]


def _year_first(text: pa.Array, order: str) -> pa.Array:
    rewrites = [
        (r"^(\d\d?[-/]\d\d?[-/]|\d\d\.\d\d\.)([0-5]\d|6[0-8])( |$)", r"\120\2\3"),  # POSIX's century
        (r"^(\d\d?[-/]\d\d?[-/]|\d\d\.\d\d\.)(\d\d)( |$)", r"\119\2\3"),
        (r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1"),  # dots are written only with the day first
        (r"^(\d\d?)[-/](\d\d?)[-/](\d{4})", r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2"),
    ]
    for pattern, replacement in rewrites:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text
