"""The operations with which an export does what the table encoder does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slfn.data.columns.kinds import Category, Date, Input, Number
from slfn.export.inputs import UNSEEN, Inputs
from slfn.operations import Branch, Features, Join, Map, Operation
from slfn.preprocessing.embedding import Embedding
from slfn.preprocessing.scaling import MAX_FOLDED_CENTER


@dataclass(frozen=True)
class Encoding:
    """Describes the encoding of an export's `inputs`, from which the caller has subtracted `origins`."""

    inputs: Inputs
    origins: np.ndarray

    def of(self, wanted: np.ndarray) -> Features:
        """Describe how to compute the `wanted` encoded columns, in one branch for each kind."""
        operations = {
            "numbers": self._numbers,
            "indicators": self._missing_indicators,
            "cycles": self._cycles,
            "one_hot": self._one_hot,
            "categories": self._indices,
        }
        kinds = np.array(list(map(self._kind, wanted)), str)
        groups = {kind: wanted[kinds == kind] for kind in operations if kind in kinds}
        branches = [
            Branch(kind, self._sources[group], operations[kind](group)) for kind, group in groups.items()
        ]
        columns = np.concatenate([wanted[:0], *groups.values()])
        indices = frozenset(wanted[kinds == "categories"].tolist())
        return Features([Join("encoded", branches)], columns, self._shifts[columns], indices)

    @cached_property
    def _sources(self) -> np.ndarray:
        """The input that each encoded column comes from."""
        return self.inputs.starts.searchsorted(np.arange(len(self.inputs.center)), "right") - 1

    def _offsets(self, encoded: np.ndarray) -> np.ndarray:
        """Return each encoded column's position among those that come from the same input."""
        return encoded - self.inputs.starts[self._sources[encoded]]

    def _columns(self, encoded: np.ndarray) -> list[Input]:
        return [self.inputs.columns[source] for source in self._sources[encoded]]

    def _kind(self, encoded: np.ndarray) -> str:
        if not self.inputs.columns:
            return "numbers"
        column = self.inputs.columns[self._sources[encoded]]
        offset = self._offsets(encoded)
        if isinstance(column, Category):
            return "categories" if column.indexed else "one_hot"
        if offset == 0:
            return "numbers"
        return "indicators" if column.add_indicator and offset == column.width - 1 else "cycles"

    @cached_property
    def _shifts(self) -> np.ndarray:
        """What is subtracted from each encoded column: its origin, and its centre if that is far from 0."""
        inputs = self.inputs
        embedding = inputs.model.pipeline.find(Embedding)
        shifts = np.zeros(len(inputs.center))
        shifts[inputs.starts] = inputs.origins
        center = inputs.center - shifts
        # An embedding's input is better left alone: a value on a knot is then rounded as the knot is.
        folded = np.intersect1d(inputs.starts, embedding.code.passed) if embedding else inputs.starts
        folded = np.setdiff1d(folded, inputs.starts[inputs.of_kind(Category)])
        far = folded[np.abs(center[folded]) > MAX_FOLDED_CENTER * inputs.scale[folded]]
        shifts[far] += center[far].astype(np.float32)  # exact in every precision
        return shifts

    def _numbers(self, encoded: np.ndarray) -> list[Operation]:
        operations = self._filled(encoded)
        center = self._shifts[encoded] - self.origins[self._sources[encoded]]
        if center.any():
            operations.append(Map.of("centre what lies far from 0", "z - center", center=center))
        return operations

    def _missing_indicators(self, encoded: np.ndarray) -> list[Operation]:
        return [*self._with_nan_for_missing(encoded), Map.of("1 if missing", "isnan(z)")]

    def _cycles(self, encoded: np.ndarray) -> list[Operation]:
        cycle, cosine = np.divmod(self._offsets(encoded) - 1, 2)
        dates = [column for column in self._columns(encoded) if isinstance(column, Date)]
        period = np.array([date.periods[at] for date, at in zip(dates, cycle, strict=True)])
        phase = 2 * np.pi * (self.origins[self._sources[encoded]] / period % 1 + cosine / 4)
        formula = "sin(2 * pi * fmod(z, period) / period + phase)"
        wave = Map.of("the sine or cosine of its place in a cycle", formula, period=period, phase=phase)
        return [*self._filled(encoded), wave]

    def _one_hot(self, encoded: np.ndarray) -> list[Operation]:
        indicator = Map.of("1 for its category", "z == category", category=self._offsets(encoded))
        return [*self._missing_category(encoded), indicator]

    def _indices(self, encoded: np.ndarray) -> list[Operation]:
        last = np.array([column.n_categories - 1 for column in self._categories(encoded)])
        index = Map.of("1 + its code, or 0 if unseen", "max(z + 1, 0) if z <= last else 0", last=last)
        return [*self._missing_category(encoded), index]

    def _categories(self, encoded: np.ndarray) -> list[Category]:
        return [column for column in self._columns(encoded) if isinstance(column, Category)]

    def _missing_category(self, encoded: np.ndarray) -> list[Operation]:
        """Replace NaN with the code of the missing value. Left as it is, NaN counts as unseen."""
        codes = np.array([column.codes.get("", UNSEEN) for column in self._categories(encoded)])
        if (codes == UNSEEN).all():
            return []
        return [Map.of("the code of a missing value", "missing if isnan(z) else z", missing=codes)]

    def _with_nan_for_missing(self, encoded: np.ndarray) -> list[Operation]:
        """Replace with NaN the numbers that the user listed as missing values. Dates have none."""
        sources = self._sources[encoded]
        origins = np.where(np.isin(sources, self.inputs.of_kind(Number)), self.origins[sources], np.nan)
        return [
            Map.of(f"{code:g} means missing", "nan if z == code else z", code=code - origins, nan=np.nan)
            for code in self.inputs.missing_numbers
        ]

    def _filled(self, encoded: np.ndarray) -> list[Operation]:
        """Replace each missing value with its column's mean."""
        if not self.inputs.columns:
            return []
        fills = [column.fill for column in self._columns(encoded) if isinstance(column, Number | Date)]
        fill = np.array(fills) - self.origins[self._sources[encoded]]
        return [
            *self._with_nan_for_missing(encoded),
            Map.of("fill a missing value", "fill if isnan(z) else z", fill=fill),
        ]
