"""The fitted column types, which a model stores, and the inputs that each one is encoded as."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from slfn.data.columns import categories, cells, dates
from slfn.data.columns.cells import Cells
from slfn.data.columns.dates import DAY
from slfn.data.columns.origin import Reading
from slfn.data.columns.text_scorer import TextScorer

CYCLES = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}

# Drift warnings, each of which follows the name of a column.
NEWLY_MISSING = "is missing, which it never was in training."
_UNKNOWN = "is a category that the model does not know. They are predicted from their other columns."
_LOST_ZONE = "has no time zone, which it had in training. They are taken as UTC."
_GAINED_ZONE = "has a time zone, which it lacked in training. They are converted to UTC."


@dataclass(frozen=True)
class Number:
    """A numeric column, encoded as its value with `fill` for a missing one.

    With `add_indicator`, a second input is 1 where the value is missing and 0 elsewhere. The other fields
    say how to parse the column where it comes as text, and mean what they do in a `Reading`.
    """

    name: str
    fill: float
    add_indicator: bool
    whole: bool = False  # in training, so that a later 1.234 may mean thousands
    decimal: str | None = None  # the mark that went with `separators`
    separators: str = ""
    unit: str = ""
    objects_as_text: bool = False

    @property
    def reading(self) -> Reading:
        usual = () if self.whole else ("point",)
        return Reading(
            "number",
            forms=(self.decimal,) if self.decimal else usual,
            separators=self.separators,
            unit=self.unit,
            objects_as_text=self.objects_as_text,
        )

    @property
    def width(self) -> int:
        return 1 + self.add_indicator

    def describe(self) -> str:
        unit = f" in {self.unit}" if self.unit else ""
        missing = f"; missing values are marked, and filled with {self.fill:.6g}"
        return f"number{unit}{missing if self.add_indicator else ''}"


@dataclass(frozen=True)
class Category:
    """A categorical column, one-hot encoded, with all zeros for an unknown category.

    If `indexed`, it is instead one input: the category's code plus 1, or 0 if it is unknown. `codes` maps
    the spellings of training to codes from 0, most frequent first. The empty spelling is a missing value.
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
        """The usual spelling of each category, in the order of their codes."""
        first_spelling = {code: spelling for spelling, code in reversed(self.codes.items())}
        return [first_spelling[code] for code in range(self.n_categories)]

    def describe(self) -> str:
        shown = [categories.tidy(name) or "missing" for name in self.level_names[:5]]
        if self.n_categories > 5:
            shown.append("...")
        noun = "value" if self.n_categories == 1 else "values"
        return f"category with {self.n_categories:,} {noun} ({', '.join(shown)})"

    def numbers(self, column: pd.Series, missing: list[str]) -> np.ndarray:
        """Return each row's code, or -1 for an unknown category."""
        distinct = Cells.of(column, missing)
        return self._codes(distinct)[distinct.index]

    def encode(self, codes: np.ndarray) -> np.ndarray:
        return codes[:, None] + 1 if self.indexed else codes[:, None] == np.arange(self.n_categories)

    def drift(self, column: pd.Series, missing: list[str]) -> dict[str, int]:
        """Count the rows that deserve each drift warning."""
        distinct = Cells.of(column, missing)
        is_missing = cells.is_in(distinct.spellings, [""])
        is_unknown = (self._codes(distinct) < 0) & ~is_missing
        return {
            _UNKNOWN: int(distinct.counts[is_unknown].sum()),
            NEWLY_MISSING: 0 if "" in self.codes else int(distinct.counts[is_missing].sum()),
        }

    def _codes(self, distinct: Cells) -> np.ndarray:
        codes = np.array([self.spellings.get(text, -1) for text in distinct.spellings.to_pylist()])
        if distinct.column.dtype.kind in "iuf" and (codes[:-1] < 0).any():  # the dtype has made 10 of 010
            values = cells.plain_numbers(distinct.spellings).tolist()
            return np.where(codes < 0, [self._code_by_value.get(value, -1) for value in values], codes)
        return codes

    @cached_property
    def _code_by_value(self) -> dict[float, int]:
        values = cells.plain_numbers(cells.text_array(list(self.codes))).tolist()
        pairs = zip(values, self.codes.values(), strict=True)
        return {value: code for value, code in pairs if abs(value) < 2**53}


@dataclass(frozen=True)
class Text:
    """A column of free text, encoded as its `category`, if values repeat, and then as its scores."""

    name: str
    scorer: TextScorer
    category: Category | None = None

    reading = Reading("category")

    @property
    def width(self) -> int:
        return (self.category.width if self.category else 0) + self.scorer.width

    @property
    def score_names(self) -> list[str]:
        """The names of the further columns in which training rows bring their out-of-fold scores."""
        return [f"{self.name}\0score {position}" for position in range(self.scorer.width)]

    def describe(self) -> str:
        return f"text, and a category with {self.category.n_categories:,} values" if self.category else "text"

    def numbers(self, column: pd.Series, missing: list[str]) -> np.ndarray:
        """Return each row's code as a category, or -1."""
        return self.category.numbers(column, missing) if self.category else np.full(len(column), -1)

    def scores(self, column: pd.Series, missing: list[str]) -> np.ndarray:
        distinct = Cells.of(column, missing)
        return self.scorer(distinct.spellings.to_pylist())[distinct.index]

    def encode(self, codes: np.ndarray) -> np.ndarray:
        """Return the inputs that come before the scores."""
        return self.category.encode(codes) if self.category else np.empty((len(codes), 0))

    def drift(self, column: pd.Series, missing: list[str]) -> dict[str, int]:
        """Warn of nothing: new texts are to be expected."""
        return {}


@dataclass(frozen=True)
class Date:
    """A column of dates, encoded as t, the seconds since 1970, with `fill` for a missing value.

    sin(2πt/p) and cos(2πt/p) follow for each p of `periods`. With `add_indicator`, a last input is 1 where
    the value is missing and 0 elsewhere.
    """

    name: str
    fill: float
    add_indicator: bool
    periods: list[float]
    order: str | None = None  # how 01/02/03 was read in training; None if no date was written like that
    zoned: bool | None = None  # whether training's dates had a time zone; None if that is not known
    first_year: int = dates.POSIX_FIRST_YEAR  # of the hundred years in which a two-digit year falls

    @property
    def reading(self) -> Reading:
        return Reading("date", (self.order,) if self.order else (), first_year=self.first_year)

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.periods) + self.add_indicator

    def describe(self) -> str:
        parts: list[str] = [self.reading.kind]
        if self.order:
            parts.append(dates.ORDERS[self.order])
        if self.order and self.first_year != dates.POSIX_FIRST_YEAR:
            parts.append(f"two-digit years in {self.first_year} to {self.first_year + 99}")
        if cycles := [name for name, period in CYCLES.items() if period in self.periods]:
            parts.append(f"with its place in the {' and '.join(cycles)}")
        missing = "; missing values are marked, and filled with the mean"
        return ", ".join(parts) + (missing if self.add_indicator else "")

    def numbers(self, column: pd.Series, missing: list[str]) -> np.ndarray:
        """Return each row's seconds, or NaN."""
        return dates.seconds_of(column)

    def encode(self, seconds: np.ndarray) -> np.ndarray:
        is_missing = np.isnan(seconds)
        t = np.where(is_missing, self.fill, seconds)
        waves = [wave(t * (2 * np.pi / period)) for period in self.periods for wave in (np.sin, np.cos)]
        indicator = [is_missing] if self.add_indicator else []
        return np.column_stack([t, *waves, *indicator])

    def drift(self, column: pd.Series, missing: list[str]) -> dict[str, int]:
        """Count the rows that deserve each drift warning."""
        present = int(column.count())
        counts = {NEWLY_MISSING: 0 if self.add_indicator else len(column) - present}
        if self.zoned and not dates.is_zoned(column):
            counts[_LOST_ZONE] = present
        if self.zoned is False and dates.is_zoned(column):
            counts[_GAINED_ZONE] = present
        return counts


@dataclass(frozen=True)
class Time(Date):
    """A time of day or a duration, encoded like a date, with t the seconds since midnight or its start."""

    @property
    def reading(self) -> Reading:
        return Reading("time")


@dataclass(frozen=True)
class Ignored:
    """A column that is left out. It has no inputs, and prediction does not need it."""

    name: str
    reason: str

    width = 0

    def describe(self) -> str:
        return f"ignored ({self.reason})"


Input = Number | Category | Text | Date
Column = Input | Ignored
