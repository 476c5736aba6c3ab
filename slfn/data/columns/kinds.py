"""The kinds of column, and the numbers that each one becomes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from slfn.data.columns import categories, cells, dates
from slfn.data.columns.cells import Cells
from slfn.data.columns.dates import DAY
from slfn.data.columns.origin import Reading

CYCLES = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
NEW_GAP = "is a gap, which it never was in training."


@dataclass(frozen=True)
class Number:
    """The value, with `fill` in a gap; then, if `add_indicator`, 1 in a gap and 0 elsewhere."""

    name: str
    fill: float
    add_indicator: bool
    whole: bool = False  # in training, so that a later 1.234 may mean thousands

    @property
    def reading(self) -> Reading:
        return Reading("number", () if self.whole else ("point",))

    @property
    def width(self) -> int:
        return 1 + self.add_indicator

    def describe(self) -> str:
        return "number" + (
            f"; gaps are marked, and filled with {self.fill:.6g}" if self.add_indicator else ""
        )


@dataclass(frozen=True)
class Category:
    """One-hot, and all zeros for an unknown level; or, if `indexed`, the code plus 1, and 0 if unknown.

    `codes` has the spellings that training met. The empty one is a gap.
    """

    name: str
    codes: dict[str, int]
    indexed: bool = False

    reading = Reading("category")

    @cached_property
    def n_categories(self) -> int:
        return max(self.codes.values()) + 1

    @property
    def width(self) -> int:
        return 1 if self.indexed else self.n_categories

    @cached_property
    def spellings(self) -> dict[str, int]:
        """Every text that has a code, once the spaces around it are stripped."""
        return categories.with_variants(self.codes, ["", *cells.MISSING_WORDS, "None"])

    @cached_property
    def level_names(self) -> list[str]:
        """The usual spelling of each level, in the order of their codes."""
        first = {code: spelling for spelling, code in reversed(self.codes.items())}
        return [first[code] for code in range(self.n_categories)]

    def describe(self) -> str:
        shown = [categories.tidy(name) or "gap" for name in self.level_names[:5]] + ["..."] * (
            self.n_categories > 5
        )
        return (
            f"category with {self.n_categories:,} level{'s' * (self.n_categories > 1)} ({', '.join(shown)})"
        )

    def encode(self, codes: np.ndarray) -> np.ndarray:
        return codes[:, None] + 1 if self.indexed else codes[:, None] == np.arange(self.n_categories)

    def numbers(self, column: pd.Series, missing: list[str]) -> np.ndarray:
        """Each row's code, or -1."""
        found = Cells.of(column, missing)
        return self._codes(found)[found.index]

    def drift(self, column: pd.Series, missing: list[str]) -> dict[str, int]:
        found = Cells.of(column, missing)
        gaps = cells.is_in(found.spellings, [""])
        unknown = "is a category that the model does not know. They are predicted from their other columns."
        return {
            unknown: int(found.counts[(self._codes(found) < 0) & ~gaps].sum()),
            NEW_GAP: 0 if "" in self.codes else int(found.counts[gaps].sum()),
        }

    def _codes(self, found: Cells) -> np.ndarray:
        codes = np.array([self.spellings.get(text, -1) for text in found.spellings.to_pylist()])
        if found.column.dtype.kind in "iuf" and (codes[:-1] < 0).any():  # its type has made 10 of 010
            by_value = [
                self._by_value.get(value, -1) for value in cells.plain_numbers(found.spellings).tolist()
            ]
            return np.where(codes < 0, by_value, codes)
        return codes

    @cached_property
    def _by_value(self) -> dict[float, int]:
        values = cells.plain_numbers(cells.text_array(list(self.codes))).tolist()
        return {
            value: code for value, code in zip(values, self.codes.values(), strict=True) if abs(value) < 2**53
        }


@dataclass(frozen=True)
class Date:
    """With t the seconds since 1970, or `fill` in a gap: t; sin(2πt/p) and cos(2πt/p) for each of `periods`;
    then, if `add_indicator`, 1 in a gap and 0 elsewhere."""

    name: str
    fill: float
    add_indicator: bool
    periods: list[float]
    order: str | None = None  # how 01/02/03 was read in training; None if no date was spelt like that
    zoned: bool | None = None  # whether training's dates had a time zone; None if that is not known

    @property
    def reading(self) -> Reading:
        return Reading("date", (self.order,) if self.order else ())

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.periods) + self.add_indicator

    def describe(self) -> str:
        cycles = [name for name, period in CYCLES.items() if period in self.periods]
        return (
            self.reading.kind
            + (f", {dates.ORDERS[self.order]}" if self.order else "")
            + (f", with its place in the {' and '.join(cycles)}" if cycles else "")
            + ("; gaps are marked, and filled with the mean" if self.add_indicator else "")
        )

    def numbers(self, column: pd.Series, missing: list[str]) -> np.ndarray:
        return dates.seconds_of(column)

    def encode(self, seconds: np.ndarray) -> np.ndarray:
        gaps = np.isnan(seconds)
        t = np.where(gaps, self.fill, seconds)
        waves = [wave(t * (2 * np.pi / period)) for period in self.periods for wave in (np.sin, np.cos)]
        return np.column_stack([t, *waves, *[gaps] * self.add_indicator])

    def drift(self, column: pd.Series, missing: list[str]) -> dict[str, int]:
        filled = int(column.count())
        found = {NEW_GAP: 0 if self.add_indicator else len(column) - filled}
        if self.zoned and not dates.is_zoned(column):
            found["has no time zone, which it had in training. They are taken as UTC."] = filled
        if self.zoned is False and dates.is_zoned(column):
            found["has a time zone, which it lacked in training. They are converted to UTC."] = filled
        return found


@dataclass(frozen=True)
class Time(Date):
    """A time of day or a duration: like a date, with t the seconds since midnight or since its start."""

    @property
    def reading(self) -> Reading:
        return Reading("time")


@dataclass(frozen=True)
class Ignored:
    """No output. Prediction does not need the column."""

    name: str
    reason: str

    width = 0

    def describe(self) -> str:
        return f"ignored ({self.reason})"


Input = Number | Category | Date
Column = Input | Ignored
