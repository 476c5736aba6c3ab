"""Turning a table of numbers, categories, dates and gaps into a matrix."""

import unicodedata
from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Chunk, Source
from slfn.data.columns.cells import Origin
from slfn.data.columns.kinds import (
    KINDS,
    Category,
    Column,
    Date,
    Ignored,
    Number,
    read_numbers,
    without_words,
)
from slfn.data.columns.survey import column_names, survey_columns
from slfn.data.frames import as_frame
from slfn.data.surprises import Surprises
from slfn.errors import SlfnError


@dataclass
class TableEncoder:
    """The outputs of `columns`, side by side in that order. `missing` lists more words that mean a gap."""

    columns: list[Column]
    missing: list[str] = field(default_factory=list)

    @classmethod
    def fit(cls, rows: Source) -> "TableEncoder":
        columns, origin = survey_columns(rows.map(_frame_of))
        encoder = cls(columns, list(origin.missing))
        if not encoder.width:
            found = "; ".join(encoder.describe()[:5]) or "there are no input columns"
            raise SlfnError(f"{origin.file or 'The table'} has nothing to learn from ({found}). Add inputs.")
        return encoder

    @cached_property
    def names(self) -> list[str]:
        """The columns of the training table, in order, ignored ones included."""
        return [column.name for column in self.columns]

    @property
    def width(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def sources(self) -> list[Column]:
        """For each encoded input, the column that it comes from."""
        return [column for column in self.columns for _ in range(column.width)]

    @cached_property
    def measured(self) -> np.ndarray:
        """Which encoded inputs are a column's own value, and not a wave or a mark of 0 or 1."""
        own = [isinstance(c, Number | Date) and not at for c in self.columns for at in range(c.width)]
        return np.array(own, bool)

    def read(self, table: object) -> pd.DataFrame:
        """The model's columns of a whole table, whose blocks of rows can then be encoded apart."""
        return as_frame(table)

    def surprises(self, frame: pd.DataFrame) -> Surprises:
        """Of a frame that `read` gave."""
        return Surprises()

    def describe(self) -> list[str]:
        """How each column was read. In a wide table the plain numbers share one line."""
        plain = [column.name for column in self.columns if column.describe() == "number"]
        lines = [f"{column.name}: {column.describe()}" for column in self.columns]
        if len(plain) <= 30:
            return lines
        rest = [
            line for line, column in zip(lines, self.columns, strict=True) if column.describe() != "number"
        ]
        return [f"{plain[0]}, {plain[1]}, ..., {plain[-1]} ({len(plain):,} columns): number", *rest]

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        origin, positions = Origin.of(frame), self._positions(frame)
        if not len(frame):
            return np.zeros((0, self.width))
        frame = without_words(frame, (*self.missing, *origin.missing))
        indices, fills, flagged = self._numbers
        whole = np.array_equal(positions[indices], np.arange(frame.shape[1]))
        values = read_numbers(frame if whole else frame.iloc[:, positions[indices]], origin)
        gaps = np.isnan(values)
        values = np.where(gaps, fills, values) if gaps.any() else values
        if len(indices) == self.width:
            return np.array(values, order="C")
        matrix = np.empty((len(frame), self.width))
        matrix[:, self._starts[indices]] = values
        matrix[:, self._starts[indices[flagged]] + 1] = gaps[:, flagged]
        for column, position, start in zip(self.columns, positions, self._starts, strict=False):
            if isinstance(column, Category | Date):
                matrix[:, start : start + column.width] = column.encode(frame.iloc[:, position], origin)
        return matrix

    def to_json(self) -> dict[str, Any]:
        kind_of = {kind: name for name, kind in KINDS.items()}
        columns = [{"kind": kind_of[type(column)], **asdict(column)} for column in self.columns]
        return {"columns": columns, "missing": self.missing}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "TableEncoder":
        columns = [
            KINDS[column["kind"]](**{key: value for key, value in column.items() if key != "kind"})
            for column in stored["columns"]
        ]
        return cls(columns, stored["missing"])

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(column.width for column in self.columns)])

    @cached_property
    def _numbers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The number columns' indices, fills and flags, so that a wide table is encoded in one step."""
        numbers = {index: column for index, column in enumerate(self.columns) if isinstance(column, Number)}
        fills = np.array([column.fill for column in numbers.values()])
        return np.array(list(numbers), int), fills, np.array([c.flag_gaps for c in numbers.values()], bool)

    def _positions(self, frame: pd.DataFrame) -> np.ndarray:
        """Where each column is in this frame; -1 for an ignored one."""
        present = column_names(frame)
        if present[: len(self.names)] == self.names and len(set(present)) == len(present):
            return np.arange(len(self.names))
        found = [None if isinstance(c, Ignored) else c.name for c in self.columns]
        positions = iter(
            find_columns([name for name in found if name is not None], present, Origin.of(frame))
        )
        return np.array([-1 if name is None else next(positions) for name in found])


def loose_name(name: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_columns(wanted: list[str], present: list[str], origin: Origin) -> list[int]:
    """Positions by name: the exact name or, failing that, the only one that differs in case or spacing."""
    exact, times = {name: index for index, name in enumerate(present)}, Counter(present)
    taken = set(wanted)
    spare = [(loose_name(name), index) for index, name in enumerate(present) if name not in taken]
    spare_times = Counter(name for name, _ in spare)
    loose = {name: index for name, index in spare if spare_times[name] == 1}
    positions = [exact[name] if name in exact else loose.pop(loose_name(name), -1) for name in wanted]
    table = origin.file or "The table"
    if lacking := [name for name, position in zip(wanted, positions, strict=True) if position < 0]:
        raise SlfnError(
            f"{table} lacks the column{'s' * (len(lacking) > 1)} {listed(lacking)}, which the model needs. "
            f"It has {listed(present)}."
        )
    if doubled := [name for name in wanted if times[name] > 1]:
        raise SlfnError(f"{table} has more than one column called {listed(doubled)}. Keep one.")
    return positions


def listed(names: list[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more


def _frame_of(chunk: Chunk) -> pd.DataFrame | None:
    return without_words(chunk.X, Origin.of(chunk.X).missing) if len(chunk.X) else None
