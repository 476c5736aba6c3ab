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
    encoded = encoding.of(np.unique([*code.passed[passed], *(own.column for own in bundles)]))
    places = np.array([encoded.places[column] for column in code.passed[passed]], np.int64)
    branches, outputs = [Branch("passed", places, [])] if len(passed) else [], passed.tolist()
    encoder = encoding.inputs.model.encoder
    levels = encoder.levels if encoder else {}
    for count in sorted({len(own.curves) for own in bundles if own.column not in levels}):
        alike = [own for own in bundles if own.column not in levels and len(own.curves) == count]
        branches.append(_curves(alike, encoded))
        outputs += [output for own in alike for output in own.outputs]
    if categories := [own for own in bundles if own.column in levels]:
        branches.append(_lookups(categories, encoded))
        outputs += [output for own in categories for output in own.outputs]
    shifts = np.r_[encoded.shifts[places], np.zeros(len(outputs) - len(passed))]
    return Features([*encoded.joins, Join("code", branches)], np.array(outputs), shifts)


def _bundles(code: Code, used: np.ndarray) -> list[_Bundle]:
    bundles: dict[tuple[int, bytes], _Bundle] = {}
    curves = ((own, curve) for own in code.curves for curve in own.values.T)
    for output, (own, curve) in enumerate(curves, len(code.passed)):
        if used[output]:
            bundle = bundles.setdefault((own.column, own.knots.tobytes()), _Bundle(own.column, own.knots))
            bundle.outputs.append(output)
            bundle.curves.append(curve)
    return list(bundles.values())


def _curves(bundles: list[_Bundle], encoded: Features) -> Branch:
    places = np.array([encoded.places[own.column] for own in bundles])
    knots, values = [], []
    for own, shift in zip(bundles, encoded.shifts[places], strict=True):
        rows = np.arange(len(own.knots)) if len(own.knots) > 1 else np.zeros(2, np.int64)
        knots.append(own.knots[rows] - shift)
        values.append(np.column_stack(own.curves)[rows])
    return Branch("curves", places, [Interpolate(knots, values)])


def _lookups(bundles: list[_Bundle], encoded: Features) -> Branch:
    """The levels past a curve's last knot, which are the rarest, share its last value."""
    places = np.array([encoded.places[own.column] for own in bundles for _ in own.curves])
    tables = [
        np.interp(np.arange(own.knots[-1] + 1), own.knots, curve) for own in bundles for curve in own.curves
    ]
    last = Map.of(
        "rare levels share a value", "min(z, last)", last=np.array([len(own) - 1 for own in tables])
    )
    return Branch("lookups", places, [last, Lookup(tables)])
