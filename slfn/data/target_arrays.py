"""Checking an array of targets, rows × targets: its missing values, its labels or its numbers."""

import numpy as np

from slfn.errors import SlfnError

MAX_CLASSES = 10_000


def missing_targets(y: np.ndarray) -> np.ndarray:
    """Tell which cells are missing. Only where there are several targets may any be."""
    if y.shape[1] == 1 or y.dtype.kind not in "fO":
        return np.zeros(y.shape, bool)
    if y.dtype != object:
        return np.isnan(y)
    from pandas import isna  # slow to import

    return isna(y)


def sorted_labels(column: np.ndarray) -> np.ndarray:
    """Return the distinct labels of one target."""
    try:
        labels = np.array(sorted(set(column.tolist())), object) if column.dtype == object else _unique(column)
    except TypeError as error:
        raise SlfnError(
            "The labels mix text with numbers or missing values. Give them all one type."
        ) from error
    if labels.dtype.kind in "fO" and any(label is None or label != label for label in labels.tolist()):
        raise SlfnError("The target y contains NaN or missing values. Drop those rows.")
    if len(labels) > MAX_CLASSES:
        raise SlfnError(
            f"The target has over {MAX_CLASSES:,} classes. If it holds numbers, make the task regression."
        )
    return labels


def _unique(values: np.ndarray) -> np.ndarray:
    # `np.unique` hashes, which takes several times as long as sorting a few kinds of number.
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def union_of_labels(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
    """Unite two lists that each hold the sorted labels of every target."""
    if _comparable(first) == _comparable(second):
        return first
    if len(first) != len(second) or any(map(_mixes_text_and_numbers, first, second)):
        raise SlfnError(
            "These labels are not of the kind that the model was fitted on. Give them in the same form."
        )
    return [sorted_labels(np.concatenate(pair)) for pair in zip(first, second, strict=True)]


def _comparable(per_target: list[np.ndarray]) -> list[tuple[np.dtype, list[object]]]:
    return [(labels.dtype, labels.tolist()) for labels in per_target]


def _mixes_text_and_numbers(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(len(first) and len(second)) and isinstance(first[0], str) != isinstance(second[0], str)


def as_values(y: np.ndarray) -> np.ndarray:
    """Return regression targets as floats, with NaN for a missing value."""
    missing = missing_targets(y)
    try:
        values = np.ascontiguousarray(np.where(missing, np.nan, y) if missing.any() else y, np.float64)
    except (TypeError, ValueError) as error:
        raise SlfnError(
            f"Regression needs numbers as targets ({error}). For labels, use classification."
        ) from error
    if not (np.isfinite(values) | missing).all():
        raise SlfnError("The target y contains NaN or infinity. Drop those rows.")
    return values
