"""From an export's inputs to the encoded columns, held within their fences."""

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
    inputs: Inputs
    origins: np.ndarray

    def of(self, wanted: np.ndarray) -> Features:
        """These encoded columns, in one branch for each kind."""
        kinds = {
            "numbers": self._numbers,
            "gaps": self._gap_flags,
            "cycles": self._cycles,
            "levels": self._one_hot,
            "categories": self._indices,
        }
        found = np.array(list(map(self._kind, wanted)), str)
        groups = {name: wanted[found == name] for name in kinds if name in found}
        branches = [Branch(name, self._sources[group], kinds[name](group)) for name, group in groups.items()]
        columns = np.concatenate([wanted[:0], *groups.values()])
        indices = frozenset(wanted[np.array(list(map(self._kind, wanted)), str) == "categories"].tolist())
        return Features([Join("encoded", branches)], columns, self._shifts[columns], indices)

    @cached_property
    def _sources(self) -> np.ndarray:
        """The input that each encoded column comes from."""
        return self.inputs.starts.searchsorted(np.arange(len(self.inputs.center)), "right") - 1

    def _offsets(self, encoded: np.ndarray) -> np.ndarray:
        """Each one's place among the encoded columns of its input."""
        return encoded - self.inputs.starts[self._sources[encoded]]

    def _columns(self, encoded: np.ndarray) -> list[Input]:
        return [self.inputs.columns[source] for source in self._sources[encoded]]

    def _kind(self, encoded: np.ndarray) -> str:
        if not self.inputs.columns:
            return "numbers"
        column, offset = self.inputs.columns[self._sources[encoded]], self._offsets(encoded)
        if isinstance(column, Category):
            return "categories" if column.indexed else "levels"
        if offset == 0:
            return "numbers"
        return "gaps" if column.add_indicator and offset == column.width - 1 else "cycles"

    @cached_property
    def _shifts(self) -> np.ndarray:
        """What is taken from each encoded column: its origin, and its centre if that is still far from 0."""
        inputs, embedding = self.inputs, self.inputs.model.pipeline.find(Embedding)
        shifts = np.zeros(len(inputs.center))
        shifts[inputs.starts] = inputs.origins
        center = inputs.center - shifts
        # A curve's input is better left alone: a value that lies on a knot is then rounded as the knot is.
        folded = np.intersect1d(inputs.starts, embedding.code.passed) if embedding else inputs.starts
        folded = np.setdiff1d(folded, inputs.starts[inputs.of_kind(Category)])
        far = folded[np.abs(center[folded]) > MAX_FOLDED_CENTER * inputs.scale[folded]]
        shifts[far] += center[far].astype(np.float32)  # exact in every precision
        return shifts

    def _numbers(self, encoded: np.ndarray) -> list[Operation]:
        steps, shifts = self._filled(encoded), self._shifts[encoded]
        if (center := shifts - self.origins[self._sources[encoded]]).any():
            steps.append(Map.of("centre what lies far from 0", "z - center", center=center))
        return steps

    def _gap_flags(self, encoded: np.ndarray) -> list[Operation]:
        return [*self._marked(encoded), Map.of("1 in a gap", "isnan(z)")]

    def _cycles(self, encoded: np.ndarray) -> list[Operation]:
        cycle, cosine = np.divmod(self._offsets(encoded) - 1, 2)
        dates = [column for column in self._columns(encoded) if isinstance(column, Date)]
        period = np.array([date.periods[at] for date, at in zip(dates, cycle, strict=True)])
        phase = 2 * np.pi * (self.origins[self._sources[encoded]] / period % 1 + cosine / 4)
        formula = "sin(2 * pi * fmod(z, period) / period + phase)"
        wave = Map.of("the sine or cosine of its place in a cycle", formula, period=period, phase=phase)
        return [*self._filled(encoded), wave]

    def _one_hot(self, encoded: np.ndarray) -> list[Operation]:
        flag = Map.of("1 for its level", "z == level", level=self._offsets(encoded))
        return [*self._gap_level(encoded), flag]

    def _indices(self, encoded: np.ndarray) -> list[Operation]:
        last = np.array([column.n_categories - 1 for column in self._categories(encoded)])
        index = Map.of("1 + its level, or 0 if unseen", "max(z + 1, 0) if z <= last else 0", last=last)
        return [*self._gap_level(encoded), index]

    def _categories(self, encoded: np.ndarray) -> list[Category]:
        return [column for column in self._columns(encoded) if isinstance(column, Category)]

    def _gap_level(self, encoded: np.ndarray) -> list[Operation]:
        """Where no category has one, NaN fails every comparison, and so is unseen."""
        level = np.array([column.codes.get("", UNSEEN) for column in self._categories(encoded)])
        if (level == UNSEEN).all():
            return []
        return [Map.of("a gap's level", "gap if isnan(z) else z", gap=level)]

    def _marked(self, encoded: np.ndarray) -> list[Operation]:
        """With NaN for the numbers that stand for a gap. A date has none."""
        sources = self._sources[encoded]
        origins = np.where(np.isin(sources, self.inputs.of_kind(Number)), self.origins[sources], np.nan)
        return [
            Map.of(f"{code:g} stands for a gap", "nan if z == code else z", code=code - origins, nan=np.nan)
            for code in self.inputs.gap_numbers
        ]

    def _filled(self, encoded: np.ndarray) -> list[Operation]:
        if not self.inputs.columns:
            return []
        fills = [column.fill for column in self._columns(encoded) if not isinstance(column, Category)]
        fill = np.array(fills) - self.origins[self._sources[encoded]]
        return [*self._marked(encoded), Map.of("fill a gap", "fill if isnan(z) else z", fill=fill)]
