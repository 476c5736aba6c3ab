"""Half the width of a prediction interval."""

import numpy as np

from slfn.export.describe.encoding import Encoding
from slfn.export.plan import Interval, Program
from slfn.operations import Branch, Dense, Interpolate, Join, Map, Operation


def interval(encoding: Encoding, coverage: float) -> Interval:
    inputs, intervals = encoding.inputs, encoding.inputs.model.require_intervals()
    width, count = len(inputs.center), len(intervals.spreads)
    # A flat curve of its own prediction stands in for a target whose spread is constant.
    flat = (np.arange(2.0), np.zeros(2))
    curves = []
    for target, spread in enumerate(intervals.spreads):
        fitted = list(zip(spread.columns, spread.knots, spread.values, strict=True))
        curves += [(target, *curve) for curve in fitted or [(width + target, *flat)]]
    targets, columns, knots, values = zip(*curves, strict=True)

    encoded = encoding.of(np.unique([column for column in columns if column < width]).astype(np.int64))
    predictions = Branch("predictions", len(inputs) + np.arange(count), [])
    known = encoded.places | {width + target: len(encoded.columns) + target for target in range(count)}
    places = np.array([known[column] for column in columns])
    shifts = np.r_[encoded.shifts, np.zeros(count)][places]
    logs = Interpolate(list(map(np.subtract, knots, shifts)), [curve[:, None] for curve in values])
    layers: list[Operation] = [
        Join("log_factors", [Branch("factors", places, [logs])]),
        Dense("spread", np.eye(count)[list(targets)], np.zeros(count)),
        Map.of("half the width", "multiplier * exp(z)", multiplier=intervals.multipliers(coverage)),
    ]
    return Interval(coverage, Program(Join("encoded", [*encoded.joins[0].branches, predictions]), layers))
