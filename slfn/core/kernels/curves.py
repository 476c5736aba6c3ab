"""Looking rows up in piecewise-linear curves."""

from typing import NamedTuple

import numpy as np

from slfn.core.kernels.compiling import kernel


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
    for column, count, width in code.shapes:
        for i in range(len(X)):
            x = X[i, column]
            below = 0
            span = count - 1
            if 0 <= x < span and knots[int(x)] <= x < knots[int(x) + 1]:  # as for categories and positions
                below = int(x)
                span = 1
            while span > 1:  # bisection without a branch, which could not be predicted
                half = span >> 1
                below += half * (knots[np.uint64(below + half)] <= x)
                span -= half
            above = below + span
            share = (x - knots[below]) / (knots[above] - knots[below]) if span else x - x
            share = 0.0 if share < 0 else 1.0 if share > 1 else share
            low = values[below * width :]
            high = values[above * width :]
            row = out[i, first:]
            for j in range(width):
                row[j] = (1 - share) * low[j] + share * high[j]
        knots = knots[count:]
        values = values[count * width :]
        first = first + width
