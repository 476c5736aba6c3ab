"""Turning a table of numbers, categories, dates and gaps into a matrix."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Source
from slfn.data.columns import cells
from slfn.data.columns.format1 import LOOSE_CATEGORY, LooseCategory
from slfn.data.columns.kinds import NEW_GAP, Category, Column, Date, Ignored, Input, Number, Time
from slfn.data.columns.names import find_columns, names_of
from slfn.data.columns.origin import Origin, Reading
from slfn.data.columns.parsing import columns_at, is_typed, numbers_of, parsed
from slfn.data.columns.profile import Profile
from slfn.data.columns.readings import readings_for
from slfn.data.columns.statistics import fit_columns
from slfn.data.drift import DriftCounts
from slfn.data.frames import as_frame
from slfn.errors import SlfnError

MAX_STREAMED_CATEGORIES = 5000
_KINDS: dict[str, type[Column]] = {
    "number": Number,
    "category": Category,
    LOOSE_CATEGORY: LooseCategory,
    "date": Date,
    "time": Time,
    "ignored": Ignored,
}


@dataclass
class TableEncoder:
    """The outputs of `columns`, side by side in that order. `missing` lists more words that mean a gap."""

    columns: list[Column]
    missing: list[str] = field(default_factory=list)
    decimal_commas: bool = False  # whether training's file had them

    takes_arrays = False  # whether columns are matched by position

    @classmethod
    def fit(cls, rows: Source) -> "TableEncoder":
        columns, origin = fit_columns(rows)
        encoder = cls(columns, list(origin.missing), origin.decimal_commas)
        if not encoder.width:
            found = "; ".join(encoder.describe()[:5]) or "there are no input columns"
            raise SlfnError(f"{origin.table} has nothing to learn from ({found}). Add inputs.")
        return encoder

    @classmethod
    def begin(cls, rows: Source) -> "TableEncoder":
        """For a stream, whose levels grow one input at a time, and whose first rows may teach nothing."""
        found, origin = fit_columns(rows)
        columns = [
            replace(own, indexed=False)
            if isinstance(own, Category) and own.n_categories <= MAX_STREAMED_CATEGORIES
            else own
            for own in found
        ]
        if columns and not any(column.width for column in columns):
            columns[0] = Category(columns[0].name, {"": 0})
        return cls(columns, list(origin.missing), origin.decimal_commas) if columns else cls.fit(rows)

    @cached_property
    def names(self) -> list[str]:
        """The columns of the training table, in order, ignored ones included."""
        return [column.name for column in self.columns]

    @cached_property
    def used(self) -> list[Input]:
        return [column for column in self.columns if not isinstance(column, Ignored)]

    @cached_property
    def readings(self) -> dict[str, Reading]:
        commas = Reading("number", ("comma",)) if self.decimal_commas else None
        return {c.name: commas if commas and isinstance(c, Number) else c.reading for c in self.used}

    @property
    def width(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def sources(self) -> list[Input]:
        """For each encoded input, the column that it comes from."""
        return [column for column in self.used for _ in range(column.width)]

    @cached_property
    def measured(self) -> np.ndarray:
        """Which encoded inputs are a column's own value, and not a wave, a mark or a level."""
        own = [isinstance(c, Number | Date) and at == 0 for c in self.used for at in range(c.width)]
        return np.array(own, bool)

    @cached_property
    def cardinalities(self) -> dict[int, int]:
        """For each encoded input that is an indexed category, its number of levels."""
        return {
            at: c.n_categories for at, c in enumerate(self.sources) if isinstance(c, Category) and c.indexed
        }

    def indexed(self) -> "TableEncoder":
        """With an index in place of every one-hot code."""
        return replace(
            self, columns=[replace(c, indexed=True) if isinstance(c, Category) else c for c in self.columns]
        )

    def ignoring(self, positions: list[int], reason: str) -> "TableEncoder":
        """With no need for the columns at these positions."""
        columns = [Ignored(c.name, reason) if at in positions else c for at, c in enumerate(self.columns)]
        return replace(self, columns=columns)

    @property
    def missing_numbers(self) -> np.ndarray:
        """The values that are gaps in a column of numbers."""
        return cells.missing_numbers(self.missing)

    def spellings(self, column: Category) -> dict[str, int]:
        """Every text that has a code in this column, once the spaces around it are stripped."""
        gap = column.spellings.get("", -1)
        return column.spellings | dict.fromkeys(cells.missing_spellings(self.missing), gap)

    def describe(self) -> list[str]:
        """How each column was read. In a wide table the plain numbers share one line."""
        lines = [(column.name, column.describe()) for column in self.columns]
        if len(plain := [name for name, kind in lines if kind == "number"]) > 30:
            shared = f"{plain[0]}, {plain[1]}, ..., {plain[-1]} ({len(plain):,} columns)"
            lines = [(shared, "number"), *(line for line in lines if line[1] != "number")]
        return [f"{name}: {kind}" for name, kind in lines]

    def read(self, table: object) -> pd.DataFrame:
        """The used columns of a whole table, typed, so that blocks of its rows can be encoded apart."""
        frame, wanted = as_frame(table), list(self.readings)
        origin, present = Origin.of(frame), names_of(frame)
        if present != wanted:
            frame = frame.iloc[:, find_columns(wanted, present, origin.table)].set_axis(wanted, axis=1)
        if all(map(is_typed, frame.dtypes.tolist(), self.readings.values())):
            return frame
        origin = replace(origin, missing=tuple(self.missing), readings=self.readings)
        profile = Profile.of(origin.mark(frame))
        return parsed(frame, origin.with_readings(readings_for(self.readings, profile)))

    def transform(self, table: object) -> np.ndarray:
        frame = self.read(table)
        indices, fills, flagged = self._numbers
        values = self._values(frame)
        gaps = np.isnan(values)
        values = np.where(gaps, fills, values) if gaps.any() else values
        if len(indices) == self.width:
            return np.array(values, order="C")
        matrix = np.empty((len(frame), self.width))
        matrix[:, self._starts[indices]] = values
        matrix[:, self._starts[indices[flagged]] + 1] = gaps[:, flagged]
        for index, column in self._others:
            numbers = column.numbers(frame.iloc[:, index], self.missing)
            matrix[:, self._starts[index] : self._starts[index + 1]] = column.encode(numbers)
        return matrix

    def numbers(self, table: object) -> np.ndarray:
        """One for each used column: a value, or seconds, with NaN in a gap; or a level's code, or -1."""
        frame = self.read(table)
        numbers = np.empty(frame.shape)
        numbers[:, self._numbers[0]] = self._values(frame)
        for index, column in self._others:
            numbers[:, index] = column.numbers(frame.iloc[:, index], self.missing)
        return numbers

    def drift(self, frame: pd.DataFrame) -> DriftCounts:
        """Of a frame that `read` gave."""
        indices, _, flagged = self._numbers
        gaps = np.isnan(self._values(frame)).sum(axis=0) * ~flagged
        found = DriftCounts(
            {(self.used[indices[at]].name, NEW_GAP): int(gaps[at]) for at in np.flatnonzero(gaps)}
        )
        for index, column in self._others:
            for matter, rows in column.drift(frame.iloc[:, index], self.missing).items():
                found[column.name, matter] = rows
        return +found

    def to_json(self) -> dict[str, Any]:
        kind_of = {kind: name for name, kind in _KINDS.items()}
        columns = [{"kind": kind_of[type(column)], **asdict(column)} for column in self.columns]
        columns = [_renamed(column, "add_indicator", "flag_gaps") for column in columns]
        return {"columns": columns, "missing": self.missing, "decimal_commas": self.decimal_commas}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "TableEncoder":
        columns = [
            _KINDS[column["kind"]](**{key: value for key, value in column.items() if key != "kind"})
            for column in (_renamed(column, "flag_gaps", "add_indicator") for column in stored["columns"])
        ]
        return cls(columns, stored["missing"], stored["decimal_commas"])

    @cached_property
    def _starts(self) -> np.ndarray:
        """Each used column's first encoded input, and then their total number."""
        return np.cumsum([0, *(column.width for column in self.used)])

    @cached_property
    def _numbers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The number columns' indices, fills and flags, so that a wide table is encoded in one step."""
        numbers = {index: column for index, column in enumerate(self.used) if isinstance(column, Number)}
        fills = np.array([column.fill for column in numbers.values()])
        return (
            np.array(list(numbers), int),
            fills,
            np.array([c.add_indicator for c in numbers.values()], bool),
        )

    @cached_property
    def _others(self) -> list[tuple[int, Category | Date]]:
        return [(index, column) for index, column in enumerate(self.used) if not isinstance(column, Number)]

    def _values(self, frame: pd.DataFrame) -> np.ndarray:
        origin = replace(Origin.of(frame), missing=tuple(self.missing))
        return numbers_of(columns_at(frame, self._numbers[0]), origin)


def _renamed(fields: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    return {new if key == old else key: value for key, value in fields.items()}
