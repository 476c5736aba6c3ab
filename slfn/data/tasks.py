"""Infer from a file's targets whether the task is classification or regression."""

from collections import Counter

import numpy as np

from slfn.core.checks import AUTO
from slfn.data.columns import cells
from slfn.data.columns.cells import FEW_VALUES
from slfn.data.config import CLASSIFICATION, REGRESSION
from slfn.data.targets import Target, TargetColumn, check_missing_words, labels_of
from slfn.errors import SlfnError, quoted

_MIN_FILLED_ROWS = 10  # of a target that is mostly missing


def choose_targets(columns: list[TargetColumn], task: str) -> tuple[str, list[Target], list[str]]:
    """Return the task, how each target is read, and lines that tell the user."""
    for column in columns:
        check_missing_words(column)
        _check_filled(column)
    explanation = ""
    if task == AUTO:
        task, explanation = _infer_common_task(columns)
    targets = [_target(column, task) for column in columns]
    notes = [f"Task: {task} of {', '.join(target.describe() for target in targets)}{explanation}"]
    notes += [
        f"The label {text!r} is read as {label!r}"
        for target in targets
        for text, label in (target.labels or {}).items()
        if isinstance(label, str) and text != label
    ]
    return task, targets, notes


def _target(column: TargetColumn, task: str) -> Target:
    check_missing_words(column, task)
    labels = labels_of(column) if task == CLASSIFICATION else None
    may_be_missing = column.filled < column.rows or bool(column.origin.missing)
    return Target(column.name, labels, may_be_missing)


def _check_filled(target: TargetColumn) -> None:
    """Refuse a target that is constant or nearly always missing."""
    spellings = target.spellings
    if spellings is None:
        return
    if len(spellings) < 2:
        raise target.refusal(f"has only {next(iter(spellings))!r}" if spellings else "has no values")
    if target.filled < min(_MIN_FILLED_ROWS, target.rows / 2):
        raise target.refusal("has too few values to learn from")


def _infer_common_task(columns: list[TargetColumn]) -> tuple[str, str]:
    """Return the task of all the targets together, and a clause that explains it."""
    reasons = dict(map(_infer_task, columns))
    task, other_task = (REGRESSION, CLASSIFICATION) if REGRESSION in reasons else (CLASSIFICATION, REGRESSION)
    explanation = f", inferred because {reasons[task]}"
    if all(column.reading.kind == "number" or column.reading.exact for column in columns):
        return task, f"{explanation}; data.task={other_task} overrides that"
    if task == REGRESSION:
        raise SlfnError(
            f"{columns[0].origin.file}: some targets are classes and some are for regression. "
            "Train a model for each."
        )
    return task, explanation


def _infer_task(target: TargetColumn) -> tuple[str, str]:
    """Return one target's task, and the reason for it."""
    if target.reading.exact or "b" in target.counts.dtype_kinds:
        return CLASSIFICATION, "it is declared a category"
    if target.reading.kind == "category":
        return CLASSIFICATION, "it holds words or codes"
    if target.reading.kind != "number":
        fix = "Set data.target to the column to predict or, if this is it, set data.task"
        raise target.refusal("is not numbers or labels", fix)
    if not target.whole:
        return REGRESSION, "it holds fractions"
    counts = _rows_by_value(target.spellings or Counter())
    has_word = np.isnan(list(counts)).any()  # parsing will name its row
    if not counts or has_word or not _may_be_classes(counts):
        return REGRESSION, "it holds many different whole numbers"
    if not _may_be_counts(counts):
        return CLASSIFICATION, "it has few distinct values"
    if len(counts) > FEW_VALUES / 2:
        return REGRESSION, "it holds counts"
    raise target.refusal(
        f"holds whole numbers from {quoted(min(counts))} to {quoted(max(counts))}, "
        "which may be counts or classes",
        f"Set data.task to {REGRESSION} or {CLASSIFICATION}",
    )


def _rows_by_value(spellings: Counter[str]) -> Counter[float]:
    counts = Counter[float]()
    values = cells.to_numbers(cells.text_array(list(spellings)))
    for value, rows in zip(values, spellings.values(), strict=True):
        counts[value] += rows
    return counts


def _may_be_classes(counts: Counter[float]) -> bool:
    """Say whether whole numbers are few and repeated, or run from 0 or 1 with about equal frequencies."""
    distinct = len(counts)
    mean_rows = counts.total() / distinct
    span = max(counts) - min(counts) + 1
    few = distinct <= FEW_VALUES / 2 or (distinct <= FEW_VALUES and span <= 2 * distinct)
    consecutive = min(counts) in (0, 1) and span == distinct
    balanced = min(counts.values()) >= max(0.75 * mean_rows, 5)
    return distinct <= 2 or (few and mean_rows >= 3) or (consecutive and balanced)


def _may_be_counts(counts: Counter[float]) -> bool:
    """Say whether whole numbers start near 0, or spread widely, and grow rare above their mode."""
    if len(counts) <= 2:
        return False
    mode, mode_rows = counts.most_common(1)[0]
    *_, second_last_rows, last_rows = (rows for _, rows in sorted(counts.items()))
    fewest_rows = min(rows for value, rows in counts.items() if value >= mode)
    thin_tail = second_last_rows < mode_rows / 2 and last_rows < 0.02 * len(counts) * mode_rows
    no_pile_at_end = last_rows <= 2 * fewest_rows + 2
    starts_like_counts = min(counts) in (0, 1) or (min(counts) > 0 and len(counts) > FEW_VALUES / 2)
    return starts_like_counts and thin_tail and no_pile_at_end
