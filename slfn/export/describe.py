"""A model as a plan of steps, with its scaling folded into the weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slfn.core.expression import declared_expression
from slfn.core.network import is_radial
from slfn.data.columns.kinds import Category, Date, Number
from slfn.export.inputs import Inputs
from slfn.export.steps import Branch, Dense, Distances, Map, Plan, Softmax, Step, Take
from slfn.model.model import Model
from slfn.model.targets import Classes

# Folding a centre into the bias costs digits in proportion to center / scale.
_MAX_FOLDED_CENTER = 16


def describe(inputs: Inputs, from_origins: bool) -> Plan:
    """With `from_origins`, the plan takes each input less its origin."""
    model = inputs.model
    features = list(_Features(inputs, inputs.origins * from_origins))
    encoded = np.concatenate([own.encoded for own in features])
    center = np.concatenate([own.center for own in features])
    layers = [*_hidden(model, encoded, center), *_outputs(model)]
    return Plan(inputs, [own.branch for own in features], layers, model.targets)


@dataclass(frozen=True)
class _Encoded:
    """A branch, the encoded columns that it makes, and the centres that are still to be taken from them."""

    branch: Branch
    encoded: np.ndarray
    center: np.ndarray


@dataclass
class _Features:
    """The encoded columns that the network uses, in one branch for each kind."""

    inputs: Inputs
    origins: np.ndarray

    def __iter__(self) -> Iterator[_Encoded]:
        kinds = (self._numbers, self._gap_flags, self._cycles, self._levels)
        return (made for kind in kinds if (made := kind()))

    @cached_property
    def _used(self) -> np.ndarray:
        model = self.inputs.model
        first = model.network.W[:-1] if model.inputs.basis is None else model.inputs.basis
        used = np.isfinite(model.inputs.scale)
        if model.inputs.basis is not None or not is_radial(model.network.activation):
            used &= first.any(axis=1)
        used[0] |= not used.any()
        return used

    def _select(self, triples: list[tuple[int, int, float]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From an input, an offset among its encoded columns and a constant: those that count, as arrays."""
        table = np.array(triples, float).reshape(-1, 3)
        sources, offsets = table[:, :2].T.astype(np.int64)
        encoded = self.inputs.starts[sources] + offsets
        used = self._used[encoded]
        return sources[used], encoded[used], table[used, 2]

    def _made(self, meaning: str, sources: np.ndarray, encoded: np.ndarray, *steps: Step) -> _Encoded:
        center = self.inputs.model.inputs.center[encoded]
        return _Encoded(Branch(meaning, Take(sources), list(steps)), encoded, center)

    def _numbers(self) -> _Encoded | None:
        inputs = self.inputs
        numbers = inputs.of_kind(Number, Date) if inputs.columns else range(len(inputs))
        sources, encoded, _ = self._select([(source, 0, 0) for source in numbers])
        if not len(sources):
            return None
        made = self._made("Numbers", sources, encoded, *self._filled(sources))
        center = made.center - self.origins[sources]
        far = np.abs(center) > _MAX_FOLDED_CENTER * inputs.model.inputs.scale[encoded]
        shift = np.where(far, center, 0).astype(np.float32)  # so that every precision takes off just this
        if far.any():
            made.branch.steps.append(Map.of("centre what lies far from 0", "z - center", center=shift))
        return replace(made, center=center - shift)

    def _gap_flags(self) -> _Encoded | None:
        columns = enumerate(self.inputs.columns)
        flagged = [(i, c.width - 1, 0.0) for i, c in columns if not isinstance(c, Category) and c.flag_gaps]
        sources, encoded, _ = self._select(flagged)
        if not len(sources):
            return None
        return self._made("Gaps", sources, encoded, *self._marked(sources), Map.of("1 in a gap", "isnan(z)"))

    def _cycles(self) -> _Encoded | None:
        dates = [(i, column) for i, column in enumerate(self.inputs.columns) if isinstance(column, Date)]
        waves = [(i, k, p) for i, date in dates for k, p in enumerate(np.repeat(date.periods, 2), start=1)]
        sources, encoded, period = self._select(waves)
        if not len(sources):
            return None
        cosine = (encoded - self.inputs.starts[sources]) % 2 == 0
        phase = 2 * np.pi * (self.origins[sources] / period % 1 + cosine / 4)
        formula = "sin(2 * pi * fmod(z, period) / period + phase)"
        wave = Map.of("the sine or cosine of its place in a cycle", formula, period=period, phase=phase)
        return self._made("Dates", sources, encoded, *self._filled(sources), wave)

    def _levels(self) -> _Encoded | None:
        categories = {i: c for i, c in enumerate(self.inputs.columns) if isinstance(c, Category)}
        sources, encoded, level = self._select(
            [(i, k, k) for i, c in categories.items() for k in range(c.width)]
        )
        if not len(sources):
            return None
        is_gap = level == [categories[source].codes.get("") for source in sources]
        steps = [Map.of("1 for the row's level", "z == level", level=level)]
        if is_gap.any():
            formula = "gap if isnan(z) else z == level"
            steps = [Map.of("1 for the row's level, or its gap", formula, level=level, gap=is_gap * 1.0)]
        return self._made("Categories", sources, encoded, *steps)

    def _marked(self, sources: np.ndarray) -> list[Step]:
        """With NaN for the numbers that stand for a gap. A date has none."""
        origins = np.where(np.isin(sources, self.inputs.of_kind(Number)), self.origins[sources], np.nan)
        return [
            Map.of(f"{code:g} stands for a gap", "nan if z == code else z", code=code - origins, nan=np.nan)
            for code in self.inputs.gap_numbers
        ]

    def _filled(self, sources: np.ndarray) -> list[Step]:
        if not self.inputs.columns:
            return []
        fill = np.array([getattr(self.inputs.columns[source], "fill") for source in sources])  # noqa: B009
        step = Map.of("fill a gap", "fill if isnan(z) else z", fill=fill - self.origins[sources])
        return [*self._marked(sources), step]


def _hidden(model: Model, encoded: np.ndarray, center: np.ndarray) -> list[Step]:
    """From the features, which are these encoded columns, to the hidden units."""
    network, scale = model.network, model.inputs.scale[encoded]
    W, bias = network.W[:-1].astype(np.float64), network.W[-1].astype(np.float64)
    basis = None if model.inputs.basis is None else model.inputs.basis[encoded]

    def folded(name: str, weights: np.ndarray, bias: np.ndarray | float) -> Dense:
        return Dense(name, weights / scale[:, None], bias - (center / scale) @ weights)

    steps: list[Step]
    if is_radial(network.activation):
        scaling = Map.of("scale", "(z - center) * factor", center=center, factor=1 / scale)
        steps = (
            [scaling, Distances(W[encoded])]
            if basis is None
            else [folded("subspace", basis, 0), Distances(W)]
        )
        steps.append(Map.of("the units' widths", "z * width", width=np.exp(bias)))
    elif basis is None:
        steps = [folded("hidden", W[encoded], bias)]
    elif basis.size + W.size < len(basis) * W.shape[1]:
        steps = [folded("subspace", basis, 0), Dense("hidden", W, bias)]
    else:
        steps = [folded("hidden", basis @ W, bias)]
    return [*steps, Map("the activation", declared_expression(network.activation))]


def _outputs(model: Model) -> list[Step]:
    U, targets = model.network.U.astype(np.float64), model.targets
    if isinstance(targets, Classes):
        U *= targets.sharpness
        return [Dense("output", U[:-1], U[-1]), Softmax(targets.bounds)]
    return [Dense("output", U[:-1] * targets.scale, U[-1] * targets.scale + targets.center)]
