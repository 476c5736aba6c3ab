"""The kinds of column, and the numbers that each one becomes."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from slfn.data.columns import cells
from slfn.data.columns.cells import Origin

DAY = 86_400.0
CYCLES = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
DATE_ORDERS = {"dmy": "day first", "mdy": "month first"}
_GUESSED: dict[str, str | float] = {"none": "", "true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Number:
    """The value, with `fill` in a gap; then, if `flag_gaps`, 1 in a gap and 0 elsewhere."""

    name: str
    fill: float
    flag_gaps: bool

    @property
    def width(self) -> int:
        return 1 + self.flag_gaps

    def describe(self) -> str:
        return "number" + (f"; gaps are marked, and filled with {self.fill:.6g}" if self.flag_gaps else "")


@dataclass(frozen=True)
class Category:
    """One-hot. `codes` gives each spelling's output; "" is a gap, and any other text is all zeros."""

    name: str
    codes: dict[str, int]

    @property
    def width(self) -> int:
        return max(self.codes.values()) + 1

    def describe(self) -> str:
        levels = list({code: text or "gap" for text, code in reversed(self.codes.items())}.values())[::-1]
        shown = ", ".join(levels[:5] + ["..."] * (len(levels) > 5))
        return f"category with {self.width} level{'s' * (self.width > 1)} ({' '.join(shown.split())})"

    def encode(self, column: pd.Series, origin: Origin) -> np.ndarray:
        return self.codes_of(column)[:, None] == np.arange(self.width)

    def codes_of(self, column: pd.Series) -> np.ndarray:
        """Each cell's output, or -1."""
        distinct = cells.to_text(column).dictionary_encode()
        spellings = distinct.dictionary.to_pylist()
        unseen = any(text not in self.codes for text in spellings)
        alike = {_loosely(text): code for text, code in self.codes.items()} if unseen else {}
        codes = np.array([self.codes.get(text, alike.get(_loosely(text), -1)) for text in spellings])
        return codes[distinct.indices.to_numpy()]


@dataclass(frozen=True)
class Date:
    """With t the seconds since 1970, or `fill` in a gap: t; sin(2πt/p) and cos(2πt/p) for each of `periods`;
    then, if `flag_gaps`, 1 in a gap and 0 elsewhere."""

    name: str
    fill: float
    flag_gaps: bool
    periods: list[float]
    order: str | None  # how 01/02/2024 was read in training; None if no date was spelt like that

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.periods) + self.flag_gaps

    def describe(self) -> str:
        cycles = [name for name, period in CYCLES.items() if period in self.periods]
        return (
            "date"
            + (f", {DATE_ORDERS[self.order]}" if self.order else "")
            + (f", with its place in the {' and '.join(cycles)}" if cycles else "")
            + ("; gaps are marked, and filled with the mean" if self.flag_gaps else "")
        )

    def encode(self, column: pd.Series, origin: Origin) -> np.ndarray:
        seconds = read_dates(column, origin.date_order or self.order, origin)
        gaps = np.isnan(seconds)
        t = np.where(gaps, self.fill, seconds)
        waves = [wave(t * (2 * np.pi / period)) for period in self.periods for wave in (np.sin, np.cos)]
        return np.column_stack([t, *waves, *[gaps] * self.flag_gaps])


@dataclass(frozen=True)
class Ignored:
    """No output. Prediction does not need the column."""

    name: str
    reason: str

    @property
    def width(self) -> int:
        return 0

    def describe(self) -> str:
        return f"ignored ({self.reason})"


Column = Number | Category | Date | Ignored
KINDS: dict[str, type[Column]] = {"number": Number, "category": Category, "date": Date, "ignored": Ignored}


def _loosely(text: str) -> str | float:
    """What survives a program's guess at a category's type: 01 is 1, TRUE is 1, and None is a gap."""
    if re.match(cells.NUMBER, text, re.IGNORECASE) and len(text) < 16:  # longer codes would be rounded
        return float(text)
    level = cells.same_level(text).casefold()
    return _GUESSED.get(level, level)


def without_words(frame: pd.DataFrame, words: tuple[str, ...]) -> pd.DataFrame:
    """With gaps in place of these words, and of the numbers that they spell."""
    if not words:
        return frame
    numbers = cells.to_numbers(pa.array(words))
    return Origin.of(frame).mark(frame.mask(frame.isin([*words, *numbers[~np.isnan(numbers)]])))


def typed_as_numbers(frame: pd.DataFrame) -> np.ndarray:
    """Which columns need no parsing."""
    return np.array([dtype.kind in "biuf" for dtype in frame.dtypes.tolist()], bool)


def read_numbers(frame: pd.DataFrame, origin: Origin) -> np.ndarray:
    """These columns as a matrix with NaN in the gaps. Those that are typed as numbers take one call."""
    typed = typed_as_numbers(frame)
    if typed.all():
        values = frame.to_numpy(np.float64, na_value=np.nan)
    else:
        values = np.empty(frame.shape, order="F")
        values[:, typed] = frame.iloc[:, typed].to_numpy(np.float64, na_value=np.nan)
        for index in np.flatnonzero(~typed):
            values[:, index] = _parse_numbers(frame.iloc[:, index], origin)
    if np.isinf(values).any():
        row, index = np.argwhere(np.isinf(values))[0]
        problem = "the value is infinite. Replace it with a number, or leave a gap."
        raise origin.error(frame.index[row], str(frame.columns[index]), problem)
    return values


def _parse_numbers(column: pd.Series, origin: Origin) -> np.ndarray:
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    text = cells.to_text(column)
    values = cells.to_numbers(text)
    _refuse(np.isnan(values) & ~cells.is_blank(text), column, text, origin, not_a("number", origin))
    return values


def read_dates(column: pd.Series, order: str | None, origin: Origin) -> np.ndarray:
    """Seconds since 1970, with NaN in the gaps."""
    if column.dtype.kind == "M":
        return cells.seconds_of(column)
    text = cells.to_text(column)
    seconds = cells.to_seconds(text, order or "dmy")
    if order is None:
        other = cells.to_seconds(text, "mdy")
        _refuse(np.abs(seconds - other) > 0, column, text, origin, ambiguous_date(origin))
        seconds = np.fmax(seconds, other)
    kind = f"date with the {DATE_ORDERS[order]}" if order else "date"
    _refuse(np.isnan(seconds) & ~cells.is_blank(text), column, text, origin, not_a(kind, origin))
    return seconds


def _refuse(wrong: np.ndarray, column: pd.Series, text: pa.Array, origin: Origin, problem: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise origin.error(column.index[row], str(column.name), f"{text[row].as_py()[:40]!r} {problem}")


def not_a(kind: str, origin: Origin) -> str:
    cure = "list it in data.missing if it means a gap" if origin.file else "replace it with NaN"
    return f"is not a {kind}, as the rest of the column is. Correct it, or {cure}."


def ambiguous_date(origin: Origin) -> str:
    cure = (
        "Set data.date_order to dmy or mdy" if origin.file else "Convert the column with pandas.to_datetime"
    )
    return f"may have the day or the month first. {cure}."
