"""The encoder that turns a table of numbers, categories, dates and missing values into a matrix."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Source
from slfn.data.columns import cells
from slfn.data.columns.kinds import NEWLY_MISSING, Category, Column, Date, Ignored, Input, Number, Text
from slfn.data.columns.names import find_columns, listed, names_of
from slfn.data.columns.origin import Origin, Reading
from slfn.data.columns.parsing import columns_at, is_typed, numbers_of, parsed
from slfn.data.columns.profile import Profile
from slfn.data.columns.rare_categories import drop_rare_categories
from slfn.data.columns.readings import readings_for
from slfn.data.columns.statistics import Statistics, fit_columns
from slfn.data.columns.stored import arrays_of, column_from_json, column_to_json
from slfn.data.drift import DriftCounts
from slfn.data.frames import as_frame
from slfn.errors import SlfnError, SlfnWarning

MAX_STREAMED_CATEGORIES = 5000
SCREENED_OUT = "screening found no effect"  # a reason for ignoring a column
_MOST_NUMBERS_DESCRIBED = 30


class _NumberColumns(NamedTuple):
    """The numeric columns side by side, so that a wide table is encoded in one step."""

    positions: np.ndarray  # among the used columns
    fills: np.ndarray
    has_indicator: np.ndarray


@dataclass
class TableEncoder:
    """A table's fitted columns. `transform` puts their encoded inputs side by side, in that order."""

    columns: list[Column]
    missing: list[str] = field(default_factory=list)  # the user's words for a missing value
    decimal_commas: bool = False  # whether any column had them in training

    takes_arrays = False  # whether columns are matched by position

    @classmethod
    def fit(cls, rows: Source) -> "TableEncoder":
        """Fit to the training rows. Rare categories that show no effect on the target are dropped."""
        encoder, statistics = cls.draft(rows)
        return encoder.checked(statistics.origin)

    @classmethod
    def draft(cls, rows: Source, keep_rare: bool = False) -> tuple["TableEncoder", Statistics]:
        """Fit without the final check, so that text columns can be added first.

        `keep_rare` keeps every category that repeats, for a model that is never stored.
        """
        fitted = fit_columns(rows)
        encoder = cls._of(fitted.columns, fitted.statistics.origin)
        if not keep_rare:
            encoder = replace(encoder, columns=drop_rare_categories(fitted, rows, encoder.numbers))
        return encoder, fitted.statistics

    @classmethod
    def begin(cls, rows: Source) -> "TableEncoder":
        """Fit to a stream's first rows, which may teach nothing. Categories are one-hot, so they can grow."""
        columns, statistics = fit_columns(rows)
        for position, column in enumerate(columns):
            if isinstance(column, Category) and column.n_categories <= MAX_STREAMED_CATEGORIES:
                columns[position] = replace(column, indexed=False)
        if columns and not any(column.width for column in columns):
            columns[0] = Category(columns[0].name, {"": 0})
        return cls._of(columns, statistics.origin).checked(statistics.origin)

    @classmethod
    def _of(cls, columns: list[Column], origin: Origin) -> "TableEncoder":
        return cls(columns, list(origin.missing), origin.decimal_commas)

    def checked(self, origin: Origin) -> "TableEncoder":
        """Refuse a table without inputs, and warn of the columns that are left out."""
        if not self.width:
            reasons = "; ".join(self.describe()[:5]) or "there are no input columns"
            raise SlfnError(f"{origin.table} has nothing to learn from ({reasons}). Add inputs.")
        if not origin.file:  # a run on a file prints how it read every column
            _warn_of_ignored(self.columns)
        return self

    @cached_property
    def names(self) -> list[str]:
        """The columns of the training table, in order, ignored ones included."""
        return [column.name for column in self.columns]

    @property
    def n_features(self) -> int:
        """The number of the user's columns."""
        return len(self.columns)

    @cached_property
    def used(self) -> list[Input]:
        """The columns that are not ignored."""
        return [column for column in self.columns if not isinstance(column, Ignored)]

    @cached_property
    def texts(self) -> list[Text]:
        return [column for column in self.used if isinstance(column, Text)]

    @cached_property
    def readings(self) -> dict[str, Reading]:
        """How each used column was read in training, by name."""
        readings = {column.name: column.reading for column in self.used}
        for name, reading in readings.items():
            if self.decimal_commas and reading.kind == "number" and not reading.separators:
                readings[name] = reading._replace(forms=("comma",))
        return readings

    @property
    def width(self) -> int:
        """The number of encoded inputs."""
        return int(self._starts[-1])

    @cached_property
    def sources(self) -> list[Input]:
        """For each encoded input, the column that it comes from."""
        return [column for column in self.used for _ in range(column.width)]

    @cached_property
    def measured(self) -> np.ndarray:
        """A mask of the encoded inputs that are a number or a date itself, and no cycle or indicator."""
        mask = np.zeros(self.width, bool)
        mask[self._starts[:-1]] = [isinstance(column, Number | Date) for column in self.used]
        return mask

    @cached_property
    def cardinalities(self) -> dict[int, int]:
        """The number of categories behind each encoded input that is a category's index."""
        categories = (column.category if isinstance(column, Text) else column for column in self.used)
        return {
            start: column.n_categories
            for start, column in zip(self._starts.tolist(), categories, strict=False)
            if isinstance(column, Category) and column.indexed
        }

    @property
    def missing_numbers(self) -> np.ndarray:
        """The numbers that stand for a missing value in a numeric column."""
        return cells.missing_numbers(self.missing)

    def indexed(self) -> "TableEncoder":
        """Return an encoder that gives each category's index in place of its one-hot encoding."""
        return replace(self, columns=list(map(_indexed, self.columns)))

    def ignoring(self, positions: list[int], reason: str) -> "TableEncoder":
        """Return an encoder that leaves out the columns at these positions."""
        columns = list(self.columns)
        for position in positions:
            columns[position] = Ignored(columns[position].name, reason)
        return replace(self, columns=columns)

    def spellings(self, column: Category) -> dict[str, int]:
        """Return every text that has a code in this column, once the spaces around it are stripped."""
        missing_code = column.spellings.get("", -1)
        return column.spellings | dict.fromkeys(cells.missing_spellings(self.missing), missing_code)

    def describe(self) -> list[str]:
        """Say how each column was read, a line for each. In a wide table the plain numbers share one."""
        lines = [(column.name, column.describe()) for column in self.columns]
        for common in (f"ignored ({SCREENED_OUT})", "number"):
            alike = [name for name, description in lines if description == common]
            if len(alike) > _MOST_NUMBERS_DESCRIBED:
                shared = f"{alike[0]}, {alike[1]}, ..., {alike[-1]} ({len(alike):,} columns)"
                lines = [(shared, common), *(line for line in lines if line[1] != common)]
        return [f"{name}: {description}" for name, description in lines]

    def read(self, table: object) -> pd.DataFrame:
        """Select and parse a whole table's used columns, so that blocks of its rows can be encoded apart."""
        frame = as_frame(table)
        origin = Origin.of(frame)
        wanted, present = list(self.readings), names_of(frame)
        if present != wanted:
            frame = frame.iloc[:, find_columns(wanted, present, origin.table)].set_axis(wanted, axis=1)
        if all(map(is_typed, frame.dtypes.tolist(), self.readings.values())):
            return frame
        origin = replace(origin, missing=tuple(self.missing), readings=self.readings)
        profile = Profile.of(origin.mark(frame))
        return parsed(frame, origin.with_readings(readings_for(self.readings, profile)))

    def transform(self, table: object) -> np.ndarray:
        """Encode a table as a matrix of rows × `width`."""
        frame = self.read(table)
        positions, fills, has_indicator = self._number_columns
        values = self._number_values(frame)
        is_missing = np.isnan(values)
        if is_missing.any():
            values = np.where(is_missing, fills, values)
        if len(positions) == self.width:
            return np.array(values, order="C")
        matrix = np.empty((len(frame), self.width))
        matrix[:, self._starts[positions]] = values
        matrix[:, self._starts[positions[has_indicator]] + 1] = is_missing[:, has_indicator]
        for position, column in self._other_columns.items():
            inputs = column.encode(column.numbers(frame.iloc[:, position], self.missing))
            if isinstance(column, Text):
                inputs = np.hstack([inputs, self._scores(column, frame.iloc[:, position], table)])
            matrix[:, self._starts[position] : self._starts[position + 1]] = inputs
        return matrix

    def numbers(self, table: object) -> np.ndarray:
        """Convert a table to one number for each used column, without encoding it.

        That is a value or a date's seconds, with NaN if missing; or a category's code, with -1 if unknown.
        """
        frame = self.read(table)
        numbers = np.empty(frame.shape)
        numbers[:, self._number_columns.positions] = self._number_values(frame)
        for position, column in self._other_columns.items():
            numbers[:, position] = column.numbers(frame.iloc[:, position], self.missing)
        return numbers

    def drift(self, frame: pd.DataFrame) -> DriftCounts:
        """Count the ways in which a frame that `read` gave differs from the training rows."""
        positions, _, has_indicator = self._number_columns
        newly_missing = np.isnan(self._number_values(frame)).sum(axis=0) * ~has_indicator
        counts = DriftCounts()
        for index in np.flatnonzero(newly_missing):
            counts[self.used[positions[index]].name, NEWLY_MISSING] = int(newly_missing[index])
        for position, column in self._other_columns.items():
            for warning, rows in column.drift(frame.iloc[:, position], self.missing).items():
                counts[column.name, warning] = rows
        return +counts

    def to_json(self) -> dict[str, Any]:
        columns = list(map(column_to_json, self.columns))
        return {"columns": columns, "missing": self.missing, "decimal_commas": self.decimal_commas}

    def arrays(self) -> dict[str, np.ndarray]:
        """Return what a model file holds beside `to_json`: the weights of the text columns."""
        return arrays_of(self.columns)

    @classmethod
    def from_json(
        cls, stored: dict[str, Any], arrays: Mapping[str, np.ndarray] | None = None
    ) -> "TableEncoder":
        columns = [column_from_json(column, at, arrays or {}) for at, column in enumerate(stored["columns"])]
        return cls(columns, stored["missing"], stored["decimal_commas"])

    def _scores(self, text: Text, cells: pd.Series, table: object) -> np.ndarray:
        """Score a text column, unless these are training rows, which bring their out-of-fold scores."""
        if isinstance(table, pd.DataFrame) and text.score_names[0] in table.columns:
            return table[text.score_names].to_numpy()
        return text.scores(cells, self.missing)

    @cached_property
    def _starts(self) -> np.ndarray:
        """The position of each used column's first encoded input, and then their total number."""
        return np.cumsum([0, *(column.width for column in self.used)])

    @cached_property
    def _number_columns(self) -> _NumberColumns:
        columns = {at: column for at, column in enumerate(self.used) if isinstance(column, Number)}
        return _NumberColumns(
            positions=np.array(list(columns), int),
            fills=np.array([column.fill for column in columns.values()]),
            has_indicator=np.array([column.add_indicator for column in columns.values()], bool),
        )

    @cached_property
    def _other_columns(self) -> dict[int, Category | Text | Date]:
        return {at: column for at, column in enumerate(self.used) if not isinstance(column, Number)}

    def _number_values(self, frame: pd.DataFrame) -> np.ndarray:
        origin = replace(Origin.of(frame), missing=tuple(self.missing))
        return numbers_of(columns_at(frame, self._number_columns.positions), origin)


def _indexed(column: Column) -> Column:
    if isinstance(column, Text) and column.category:
        return replace(column, category=replace(column.category, indexed=True))
    return replace(column, indexed=True) if isinstance(column, Category) else column


def _warn_of_ignored(columns: list[Column]) -> None:
    """Warn of every column that is left out, by name, with one warning for each reason."""
    names_by_reason = defaultdict[str, list[str]](list)
    for column in columns:
        if isinstance(column, Ignored):
            names_by_reason[column.reason].append(column.name)
    for reason, names in names_by_reason.items():
        noun = "column" if len(names) == 1 else "columns"
        message = f"The model leaves out the {noun} {listed(names, most=len(names))} ({reason})."
        warnings.warn(message, SlfnWarning, stacklevel=1)
