"""The piecewise code: curves of the numbers, and look-ups of the categories."""

from dataclasses import dataclass, field

import numpy as np

from slfn.core.code import Code
from slfn.export.describe.encoding import Encoding, Features
from slfn.export.steps import Branch, Interpolate, Join, Lookup, Map


@dataclass
class _Bundle:
    """The curves that share a column and its knots, as several members' do: one search serves them."""

    column: int
    knots: np.ndarray
    outputs: list[int] = field(default_factory=list)
    curves: list[np.ndarray] = field(default_factory=list)


def coded(code: Code, used: np.ndarray, encoding: Encoding) -> Features:
    """Those of the code's outputs that are `used`."""
    passed, bundles = np.flatnonzero(used[: len(code.passed)]), _bundles(code, used)
    encoded = encoding.of(np.unique([*code.passed[passed], *(bundle.column for bundle in bundles)]))
    places = np.array([encoded.places[column] for column in code.passed[passed]], np.int64)
    branches, outputs = [Branch("passed", places, [])] if len(passed) else [], passed.tolist()
    encoder = encoding.inputs.model.encoder
    levels = encoder.cardinalities if encoder else {}
    numbers = [bundle for bundle in bundles if bundle.column not in levels]
    for count in sorted({len(bundle.curves) for bundle in numbers}):
        alike = [bundle for bundle in numbers if len(bundle.curves) == count]
        branches.append(_curves(alike, encoded))
        outputs += [output for bundle in alike for output in bundle.outputs]
    if categories := [bundle for bundle in bundles if bundle.column in levels]:
        branches.append(_lookups(categories, encoded))
        outputs += [output for bundle in categories for output in bundle.outputs]
    shifts = np.r_[encoded.shifts[places], np.zeros(len(outputs) - len(passed))]
    return Features([*encoded.joins, Join("code", branches)], np.array(outputs), shifts)


def _bundles(code: Code, used: np.ndarray) -> list[_Bundle]:
    bundles: dict[tuple[int, bytes], _Bundle] = {}
    curves = ((group, curve) for group in code.curves for curve in group.values.T)
    for output, (group, curve) in enumerate(curves, len(code.passed)):
        if used[output]:
            key = group.column, group.knots.tobytes()
            bundle = bundles.setdefault(key, _Bundle(group.column, group.knots))
            bundle.outputs.append(output)
            bundle.curves.append(curve)
    return list(bundles.values())


def _curves(bundles: list[_Bundle], encoded: Features) -> Branch:
    places = np.array([encoded.places[bundle.column] for bundle in bundles])
    knots, values = [], []
    for bundle, shift in zip(bundles, encoded.shifts[places], strict=True):
        rows = np.arange(len(bundle.knots)) if len(bundle.knots) > 1 else [0, 0]  # a step needs two knots
        knots.append(bundle.knots[rows] - shift)
        values.append(np.column_stack(bundle.curves)[rows])
    return Branch("curves", places, [Interpolate(knots, values)])


def _lookups(bundles: list[_Bundle], encoded: Features) -> Branch:
    """The levels past a curve's last knot, which are the rarest, share its last value."""
    places, tables = [], []
    for bundle in bundles:
        for curve in bundle.curves:
            places.append(encoded.places[bundle.column])
            tables.append(np.interp(np.arange(bundle.knots[-1] + 1), bundle.knots, curve))
    last = np.array([len(table) - 1 for table in tables])
    capped = Map.of("rare levels share a value", "min(z, last)", last=last)
    return Branch("lookups", np.array(places), [capped, Lookup(tables)])
