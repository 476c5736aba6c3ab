"""Tests of whether rows are in the order of their times, either way and allowing for a few slips."""

import numpy as np

AGREEING_SHARE = 0.9
_MIN_STEPS = 20  # with fewer, none may go the wrong way
_STRIDES_PER_TABLE = 20
_MIN_COMPARED_SHARE = 0.3


def is_ordered(times: np.ndarray) -> bool:
    """Say whether the times nearly always rise, or nearly always fall. NaN is passed over.

    Rows are compared with their neighbours, and also with rows further on, since a log may be a little out
    of order everywhere.
    """
    times = times[~np.isnan(times)]
    stride = max(len(times) // _STRIDES_PER_TABLE, 1)
    return _go_one_way(np.diff(times)) or _go_one_way(times[stride:] - times[:-stride])


def is_ordered_within(times: np.ndarray, categories: np.ndarray) -> bool:
    """Say whether the times are ordered among the rows of each category. `categories` holds their codes."""
    known = ~np.isnan(times)
    times, categories = times[known], categories[known]
    # In the file's order, a series may start again whenever its category comes back, as in each new region.
    for order in (np.arange(len(times)), np.argsort(categories, kind="stable")):
        same_category = np.diff(categories[order]) == 0
        steps = np.diff(times[order])[same_category]
        is_enough = np.count_nonzero(steps) >= _MIN_STEPS and len(steps) >= _MIN_COMPARED_SHARE * len(times)
        if is_enough and _go_one_way(steps):
            return True
    return False


def _go_one_way(steps: np.ndarray) -> bool:
    moves = np.count_nonzero(steps)
    agreeing = max((steps > 0).sum(), (steps < 0).sum())
    share = AGREEING_SHARE if moves >= _MIN_STEPS else 1
    return bool(moves and agreeing >= share * moves)
