"""A summary of a table's cells that adds up over its chunks, so that every row has a say in its reading."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from slfn.data.columns import cells
from slfn.data.columns.evidence import Evidence, examine
from slfn.data.columns.names import ID_NAME, names_of
from slfn.data.columns.origin import Origin
from slfn.data.columns.parsing import matrix_of, typed_as_numbers
from slfn.errors import SlfnError


@dataclass(frozen=True)
class NumberSummary:
    """A summary of the cells that are numbers. Each array has an entry for each column."""

    count: np.ndarray
    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray
    rising: np.ndarray
    falling: np.ndarray
    distinct: np.ndarray  # summed over the chunks, and counted only under the name of an identifier

    @classmethod
    def of(cls, values: np.ndarray, names: list[str]) -> "NumberSummary":
        whole = np.asarray(~(values > np.floor(values)).any(axis=0))
        distinct = np.zeros(len(names), int)
        for index in np.flatnonzero(whole):
            if ID_NAME.search(names[index]):
                distinct[index] = len(np.unique(values[:, index]))
        return cls(
            count=(~np.isnan(values)).sum(axis=0),
            low=np.fmin.reduce(values, initial=np.inf),
            high=np.fmax.reduce(values, initial=-np.inf),
            whole=whole,
            rising=np.asarray(~(values[1:] <= values[:-1]).any(axis=0)),
            falling=np.asarray(~(values[1:] >= values[:-1]).any(axis=0)),
            distinct=distinct,
        )

    def __add__(self, later: "NumberSummary") -> "NumberSummary":
        return NumberSummary(
            count=self.count + later.count,
            low=np.minimum(self.low, later.low),
            high=np.maximum(self.high, later.high),
            whole=self.whole & later.whole,
            rising=self.rising & later.rising & (self.high < later.low),
            falling=self.falling & later.falling & (self.low > later.high),
            distinct=self.distinct + later.distinct,
        )


@dataclass(frozen=True)
class Profile:
    """What a pass over a table found in each column, before its types are decided."""

    names: list[str]
    origin: Origin
    rows: int
    numbers: NumberSummary
    typed: np.ndarray  # a mask of the columns that some chunk had typed as numbers
    fractions: np.ndarray  # those of them that held a fraction
    evidence: dict[int, Evidence]  # by position, for the columns that some chunk had not typed as numbers

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Profile":
        origin = Origin.of(frame)
        names = names_of(frame)
        ignored = {name for name, reading in origin.readings.items() if reading.kind == "ignored"}
        used = np.array([name not in ignored for name in names], bool)
        typed = typed_as_numbers(frame) & used
        values = matrix_of(frame, typed, origin)
        evidence = {}
        for index in np.flatnonzero(used & ~typed).tolist():
            values[:, index], evidence[index] = examine(frame.iloc[:, index], origin)
        numbers = NumberSummary.of(values, names)
        return cls(names, origin, len(frame), numbers, typed, typed & ~numbers.whole, evidence)

    def __add__(self, later: "Profile") -> "Profile":
        if later.names != self.names:
            raise SlfnError("The parts of the table have different columns. Give them all the same ones.")
        evidence = self.evidence | later.evidence
        for index in self.evidence.keys() & later.evidence.keys():
            evidence[index] = self.evidence[index] + later.evidence[index]
        return Profile(
            self.names,
            self.origin,
            rows=self.rows + later.rows,
            numbers=self.numbers + later.numbers,
            typed=self.typed | later.typed,
            fractions=self.fractions | later.fractions,
            evidence=evidence,
        )

    @cached_property
    def decimal_marks(self) -> tuple[str, ...]:
        """The decimal marks that the table's numeric columns prove to be in use."""
        numeric = [evidence for evidence in self.evidence.values() if not evidence.rows["word"]]
        rows = sum((evidence.rows for evidence in numeric), Counter[str]())
        rows["point"] += int(self.fractions.any())
        return tuple(mark for mark in cells.DECIMAL_MARKS if rows[mark])
