"""The search along a ladder of penalties, on given held-out losses."""

import pytest

from slfn.fit.selection import climb


@pytest.mark.parametrize(
    "losses",
    [
        [1.11, 1.16, 0.97, 1.0, 0.91, 0.92, 0.90],  # a chance gain on the weak side
        [1.14, 1.19, 1.09, 1.0, 1.03, 0.95, 0.94],  # a chance setback on the strong side
        [0.50, 0.70, 1.02, 1.0, 1.20, 1.50, 2.00],
        [1.50, 1.30, 1.10, 1.0, 1.10, 1.30, 1.50],
    ],
)
def test_chance_does_not_hide_the_best_rung(losses):
    assert climb(losses.__getitem__, 3, len(losses)) == losses.index(min(losses))
