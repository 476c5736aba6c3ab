"""Looking rows up in piecewise-linear curves."""

from typing import NamedTuple

import numpy as np

from slfn.core.kernels.compiling import kernel
from slfn.core.kernels.vectors import short_loop


class Packed(NamedTuple):
    """An embedding's knots and values, end to end.

    A row of `shapes` holds a column's index, and its numbers of knots and of curves.
    """

    shapes: np.ndarray
    knots: np.ndarray
    values: np.ndarray


@kernel
def interpolate(X: np.ndarray, code: Packed, first: int, out: np.ndarray) -> None:
    """Write the curves' values at X into the columns of `out` from `first`. A NaN stays one."""
    knots = code.knots
    values = code.values
    first_knot = first_value = 0
    for curves in range(len(code.shapes)):
        column, count, width = code.shapes[curves, 0], code.shapes[curves, 1], code.shapes[curves, 2]
        for i in range(len(X)):
            x = X[i, column]
            below = first_knot
            span = count - 1
            if 0 <= x < span:
                guess = first_knot + int(x)
                if knots[guess] <= x < knots[guess + 1]:  # as for categories and positions
                    below = guess
                    span = 1
            while span > 1:  # bisection without a branch, which could not be predicted
                half = span >> 1
                below += half * (knots[np.uint64(below + half)] <= x)
                span -= half
            share = (x - knots[below]) / (knots[below + span] - knots[below]) if span else x - x
            share = 0.0 if share < 0 else 1.0 if share > 1 else share
            low = first_value + (below - first_knot) * width
            high = low + span * width
            for j in range(width):
                short_loop()
                value = (1 - share) * values[np.uint64(low + j)] + share * values[np.uint64(high + j)]
                out[i, np.uint64(first + j)] = value
        first_knot += count
        first_value += count * width
        first = first + width
