"""A file's targets: the task that they imply, and their cells as labels or values."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slfn.core.checks import AUTO
from slfn.data.columns import cells
from slfn.data.columns.cells import Cells
from slfn.data.columns.levels import count_spellings, usual_spellings
from slfn.data.columns.origin import Origin, Reading
from slfn.data.columns.survey import FEW_VALUES
from slfn.data.config import CLASSIFICATION, REGRESSION
from slfn.errors import SlfnError

MAX_CLASSES = 1000
_FEWEST_FILLED = 10  # of a target that is mostly gaps
_SURE_GAPS = ("", "?", "#N/A")

Label = str | int | float | bool


@dataclass(frozen=True)
class Tally:
    """A target's rows for each spelling, or None once there are too many spellings to be classes."""

    spellings: Counter[str] | None
    types: frozenset[str]  # NumPy's letters

    @classmethod
    def of(cls, column: pd.Series, missing: tuple[str, ...]) -> "Tally":
        spellings = count_spellings(column, missing) if column.nunique() <= MAX_CLASSES else None
        return cls(spellings, frozenset([column.dtype.kind] if column.count() else []))

    def __add__(self, other: "Tally") -> "Tally":
        both = None if self.spellings is None or other.spellings is None else self.spellings + other.spellings
        return Tally(both if both and len(both) <= 2 * MAX_CLASSES else None, self.types | other.types)


@dataclass(frozen=True)
class Candidate:
    """What the passes over a file found of one target."""

    name: str
    origin: Origin
    reading: Reading
    tally: Tally
    textual: bool
    rows: int
    numbers: int  # the rows that hold one
    whole: bool

    @property
    def spellings(self) -> Counter[str] | None:
        """Without those of gaps."""
        if self.tally.spellings is None:
            return None
        text = cells.text_array(list(self.tally.spellings))
        gaps = cells.among(text, _SURE_GAPS[:1] if self.reading.exact else _SURE_GAPS)
        gaps |= np.isin(cells.to_numbers(text), cells.missing_numbers(self.origin.missing))
        gaps |= cells.is_blank(text) & (self.reading.kind != "category")
        pairs = zip(self.tally.spellings.items(), gaps, strict=True)
        return Counter({spelling: rows for (spelling, rows), gap in pairs if not gap})

    @property
    def filled(self) -> int:
        return self.numbers if (spellings := self.spellings) is None else spellings.total()

    def refusal(self, problem: str, cure: str = "Set data.target to the column to predict") -> SlfnError:
        if self.tally.spellings is not None and 0 < 2 * self.filled < self.rows:
            problem = f"is a gap in {self.rows - self.filled:,} of {self.rows:,} rows, and {problem}"
        return SlfnError(f"{self.origin.file}: the target {self.name!r} {problem}. {cure}.")


@dataclass(frozen=True)
class Target:
    """`labels` gives each spelling's label, and is None for regression."""

    name: str
    labels: dict[str, Label] | None
    gapped: bool  # whether any row may lack it

    def read(self, column: pd.Series | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and which are present. For regression the column is floats, with NaN in the gaps."""
        if self.labels is None:
            return np.asarray(column, np.float64), ~np.isnan(column)
        labels = np.array(list(self.labels.values()))
        # A streamed matrix comes this way on every pass, and pandas would cost as much as the training.
        if isinstance(column, np.ndarray) and column.dtype.kind in "iuf" and labels.dtype.kind == "i":
            return np.nan_to_num(column).astype(labels.dtype), ~np.isnan(column)
        found, places = Cells.of(pd.Series(column)), {spelling: at for at, spelling in enumerate(self.labels)}
        index = np.array([places.get(spelling, -1) for spelling in found.spellings.to_pylist()])[found.index]
        return labels[index], index >= 0

    def describe(self) -> str:
        return repr(self.name) + (
            "" if self.labels is None else f" ({len(set(self.labels.values()))} classes)"
        )


def choose_targets(candidates: list[Candidate], task: str) -> tuple[str, list[Target], list[str]]:
    """The task, its targets, and notes that tell the user."""
    for candidate in candidates:
        _check_filled(candidate)
    why = ""
    if task == AUTO:
        inferred = dict(map(_infer_task, candidates))
        task = REGRESSION if REGRESSION in inferred else CLASSIFICATION
        why = f", inferred because {inferred[task]}"
        if all(candidate.reading.kind == "number" or candidate.reading.exact for candidate in candidates):
            why += f"; data.task={REGRESSION if task == CLASSIFICATION else CLASSIFICATION} overrides that"
        elif task == REGRESSION:
            file = candidates[0].origin.file
            raise SlfnError(
                f"{file}: some targets are words and some are quantities. Train a model for each."
            )
    targets = [
        Target(
            own.name,
            _labels(own) if task == CLASSIFICATION else None,
            own.filled < own.rows or bool(own.origin.missing),
        )
        for own in candidates
    ]
    notes = [f"Task: {task} of {', '.join(target.describe() for target in targets)}{why}"]
    pairs = [pair for target in targets for pair in (target.labels or {}).items() if isinstance(pair[1], str)]
    return (
        task,
        targets,
        notes + [f"The label {text!r} is read as {label!r}" for text, label in pairs if text != label],
    )


def _check_filled(target: Candidate) -> None:
    if (spellings := target.spellings) is None:
        return
    if len(spellings) < 2:
        raise target.refusal(f"has only {next(iter(spellings))!r}" if spellings else "has no values")
    if target.filled < min(_FEWEST_FILLED, target.rows / 2):
        raise target.refusal("has too few values to learn from")


def _infer_task(target: Candidate) -> tuple[str, str]:
    """The task, and the reason for it."""
    if target.reading.exact or "b" in target.tally.types:
        return CLASSIFICATION, "it is declared a category"
    if target.reading.kind == "category":
        return CLASSIFICATION, "it holds words or codes"
    if target.reading.kind != "number":
        raise target.refusal("is not numbers or labels")
    if not target.whole:
        return REGRESSION, "it holds fractions"
    counts, spellings = Counter[float](), target.spellings or Counter()
    for value, rows in zip(
        cells.to_numbers(cells.text_array(list(spellings))), spellings.values(), strict=True
    ):
        counts[value] += rows
    if not counts or np.isnan(list(counts)).any() or not _may_be_classes(counts):  # parsing will name a word
        return REGRESSION, "it holds many different whole numbers"
    if not _may_be_counts(counts):
        return CLASSIFICATION, "it has few distinct values"
    if len(counts) > FEW_VALUES / 2:
        return REGRESSION, "it holds counts"
    raise target.refusal(
        f"holds whole numbers from {min(counts):.0f} to {max(counts):.0f}, which may be counts or classes",
        f"Set data.task to {REGRESSION} or {CLASSIFICATION}",
    )


def _may_be_classes(counts: Counter[float]) -> bool:
    distinct, mean, span = len(counts), counts.total() / len(counts), max(counts) - min(counts) + 1
    few = distinct <= FEW_VALUES / 2 or (distinct <= FEW_VALUES and span <= 2 * distinct)
    balanced = min(counts) in (0, 1) and span == distinct and min(counts.values()) >= max(0.75 * mean, 5)
    return distinct <= 2 or (few and mean >= 3) or balanced


def _may_be_counts(counts: Counter[float]) -> bool:
    """Counts start near 0, unless they spread widely, and die away above their most common value."""
    (mode, most), top = counts.most_common(1)[0], counts[max(counts)]
    rarest = min(rows for value, rows in counts.items() if value >= mode)
    starts = min(counts) in (0, 1) or (min(counts) > 0 and len(counts) > FEW_VALUES / 2)
    return len(counts) > 2 and starts and top < 0.02 * len(counts) * most and top <= 2 * rarest + 2


def _labels(target: Candidate) -> dict[str, Label]:
    spellings, types = target.spellings, target.tally.types
    if not spellings or len(spellings) > min(MAX_CLASSES, max(FEW_VALUES, spellings.total() / 2)):
        limit = f"at most {MAX_CLASSES:,}, with two rows each on average"
        problem = f"has too many different values to be classes ({limit})"
        if target.reading.kind == "number":
            raise target.refusal(problem, f"Set data.task={REGRESSION}")
        raise target.refusal(problem)
    if target.textual and not target.reading.exact:
        for word in sorted(spellings.keys() & cells.GAP_WORDS):
            raise target.refusal(
                f"has {word!r}, which may be a label or a gap",
                f"If a gap, add it to data.missing; if a label, add {target.name!r} to data.categorical",
            )
    if types <= {"b", "O"} and not target.textual and spellings.keys() == {"True", "False"}:
        return {text: text == "True" for text in spellings}
    if target.textual or target.reading.exact or types <= set("iuf"):
        if all(re.fullmatch(r"-?(0|[1-9]\d{0,18})(\.0+)?", text) for text in spellings):
            as_float = all("." in text for text in spellings)
            labels = {text: float(text) if as_float else int(text.partition(".")[0]) for text in spellings}
            if not target.reading.exact or len(set(labels.values())) == len(labels):
                return dict(labels)
        if types <= set("iuf"):
            return {text: float(text) for text in spellings}
    return dict(usual_spellings(spellings, target.reading.exact))
