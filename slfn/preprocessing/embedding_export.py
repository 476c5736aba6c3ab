"""An embedding as an export's operations: interpolation for numbers, and look-ups for categories."""

from dataclasses import dataclass, field

import numpy as np

from slfn.core.code import Code
from slfn.operations import Branch, Features, Interpolate, Join, Lookup, Map


@dataclass
class _Bundle:
    """The curves that share a column and its knots, as an ensemble's do, so that one search serves them."""

    column: int
    knots: np.ndarray
    outputs: list[int] = field(default_factory=list)
    curves: list[np.ndarray] = field(default_factory=list)


def export_curves(code: Code, features: Features, wanted: np.ndarray) -> Features:
    """Add the operations that compute these output columns of the embedding."""
    passed = wanted[wanted < len(code.passed)]
    places = np.array([features.places[column] for column in code.passed[passed]], np.int64)
    branches = [Branch("passed", places, [])] if len(passed) else []
    outputs = passed.tolist()

    bundles = _bundles(code, set(wanted.tolist()))
    numbers = [bundle for bundle in bundles if bundle.column not in features.category_columns]
    for count in sorted({len(bundle.curves) for bundle in numbers}):
        alike = [bundle for bundle in numbers if len(bundle.curves) == count]
        branches.append(_interpolation(alike, features))
        outputs += [output for bundle in alike for output in bundle.outputs]
    if categories := [bundle for bundle in bundles if bundle.column in features.category_columns]:
        branches.append(_lookups(categories, features))
        outputs += [output for bundle in categories for output in bundle.outputs]
    shifts = np.r_[features.shifts[places], np.zeros(len(outputs) - len(passed))]
    return Features([*features.joins, Join("code", branches)], np.array(outputs), shifts)


def _bundles(code: Code, wanted: set[int]) -> list[_Bundle]:
    bundles: dict[tuple[int, bytes], _Bundle] = {}
    curves = ((group, curve) for group in code.curves for curve in group.values.T)
    for output, (group, curve) in enumerate(curves, len(code.passed)):
        if output in wanted:
            key = group.column, group.knots.tobytes()
            bundle = bundles.setdefault(key, _Bundle(group.column, group.knots))
            bundle.outputs.append(output)
            bundle.curves.append(curve)
    return list(bundles.values())


def _interpolation(bundles: list[_Bundle], features: Features) -> Branch:
    places = np.array([features.places[bundle.column] for bundle in bundles])
    knots, values = [], []
    for bundle, shift in zip(bundles, features.shifts[places], strict=True):
        rows = np.arange(len(bundle.knots)) if len(bundle.knots) > 1 else [0, 0]  # it needs two knots
        knots.append(bundle.knots[rows] - shift)
        values.append(np.column_stack(bundle.curves)[rows])
    return Branch("curves", places, [Interpolate(knots, values)])


def _lookups(bundles: list[_Bundle], features: Features) -> Branch:
    """Look up each category's values. Those past the last knot, which are the rarest, share its values."""
    places, tables = [], []
    for bundle in bundles:
        for curve in bundle.curves:
            places.append(features.places[bundle.column])
            tables.append(np.interp(np.arange(bundle.knots[-1] + 1), bundle.knots, curve))
    last = np.array([len(table) - 1 for table in tables])
    capped = Map.of("rare categories share a value", "min(z, last)", last=last)
    return Branch("lookups", np.array(places), [capped, Lookup(tables)])
