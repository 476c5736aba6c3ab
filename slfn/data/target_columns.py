"""A file's targets: the task that they imply, and their cells as labels or values."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from slfn.core.checks import AUTO
from slfn.data.columns import cells
from slfn.data.columns.cells import Origin
from slfn.data.columns.kinds import not_a, read_numbers
from slfn.data.columns.survey import FEW_VALUES
from slfn.data.config import CLASSIFICATION, REGRESSION
from slfn.errors import SlfnError

MAX_CLASSES = 1000


@dataclass
class TargetSurvey:
    """Counts that merge. `spellings` is None once there are too many to be classes."""

    spellings: Counter[str] | None = field(default_factory=Counter)
    numbers: int = 0
    words: int = 0
    first_word: tuple[Origin, Any, str] | None = None
    whole: bool = True
    kinds: frozenset[str] = frozenset()  # NumPy's letters for the types met, with "C" for a category

    @classmethod
    def of(cls, column: pd.Series, origin: Origin) -> "TargetSurvey":
        kind = "C" if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype.kind
        if kind in "Mmc":
            raise SlfnError(
                f"{origin.file}: the target {column.name!r} is not numbers or labels. Set data.target."
            )
        if kind in "iuf":
            values = read_numbers(column.to_frame(), origin)[:, 0]
            words, first_word = 0, None
        else:
            text = cells.to_text(column)
            values = cells.to_numbers(text)
            wordy = np.isnan(values) & ~cells.is_blank(text)
            words, at = int(wordy.sum()), int(wordy.argmax())
            first_word = (origin, column.index[at], text[at].as_py()[:40]) if words else None
        values = values[~np.isnan(values)]
        codes, distinct = pd.factorize(column)
        spellings = None
        if len(distinct) <= MAX_CLASSES + len(cells.GAPS):
            spellings = Counter[str]()
            counts = np.bincount(codes[codes >= 0], minlength=len(distinct)).tolist()
            for spelling, count in zip(_spellings(distinct), counts, strict=True):
                spellings[spelling] += count
            del spellings[""]
        kinds = frozenset([kind] if len(distinct) else [])
        return cls(spellings, len(values), words, first_word, bool((values == np.round(values)).all()), kinds)

    def __add__(self, other: "TargetSurvey") -> "TargetSurvey":
        spellings = (
            None if self.spellings is None or other.spellings is None else self.spellings + other.spellings
        )
        return TargetSurvey(
            spellings if spellings is not None and len(spellings) <= 2 * MAX_CLASSES else None,
            self.numbers + other.numbers,
            self.words + other.words,
            self.first_word or other.first_word,
            self.whole and other.whole,
            self.kinds | other.kinds,
        )


def _spellings(distinct: pd.Index | np.ndarray) -> list[str]:
    if distinct.dtype.kind in "iuf":
        return np.asarray(distinct).astype(str).tolist()
    return cells.to_text(pd.Series(distinct)).to_pylist()


def infer_task(name: str, survey: TargetSurvey) -> tuple[str, str]:
    """The task, and the reason for it."""
    counts = _by_value(survey.spellings or Counter())
    if survey.kinds & {"C", "b"}:
        return CLASSIFICATION, "it is declared a category"
    if survey.first_word:
        many = survey.spellings is None or len(counts) > FEW_VALUES or not survey.whole
        if survey.numbers > survey.words and (many or survey.words <= 2):
            origin, row, text = survey.first_word
            cure = f"If these are labels, set data.task={CLASSIFICATION}."
            raise origin.error(row, name, f"{text!r} {not_a('number', origin)} {cure}")
        return CLASSIFICATION, "it holds words"
    if survey.spellings is not None and not counts:
        return CLASSIFICATION, "it holds signs"
    if not survey.whole:
        return REGRESSION, "it holds fractions"
    if survey.spellings is not None and _are_codes(counts):
        return CLASSIFICATION, "it has few distinct values"
    return REGRESSION, "it holds many different whole numbers"


def _by_value(spellings: Counter[str]) -> Counter[float]:
    counts = Counter[float]()
    for value, count in zip(
        cells.to_numbers(pa.array(list(spellings), pa.string())), spellings.values(), strict=True
    ):
        if not np.isnan(value):
            counts[value] += count
    return counts


def _are_codes(counts: Counter[float]) -> bool:
    distinct, mean, span = len(counts), counts.total() / len(counts), max(counts) - min(counts) + 1
    few = distinct <= 10 or (distinct <= FEW_VALUES and span <= 2 * distinct)
    balanced = min(counts) in (0, 1) and span == distinct and min(counts.values()) >= max(0.75 * mean, 5)
    return distinct <= 2 or (few and mean >= 3) or balanced


@dataclass(frozen=True)
class Target:
    """One target. `labels` gives each spelling's label, and is None for regression."""

    name: str
    labels: dict[str, Any] | None

    def read(self, column: Any, origin: Origin) -> tuple[np.ndarray, np.ndarray]:
        """The values of a surveyed Series or array, and which of them are not gaps."""
        dtype = np.dtype(np.float64 if self.labels is None else type(next(iter(self.labels.values()))))
        if column.dtype.kind in "iuf" and (self.labels is None or dtype.kind == "i"):
            present = ~np.isnan(values := np.asarray(column))
            return np.where(present, values, 0).astype(dtype), present
        if self.labels is None:
            values = read_numbers(pd.DataFrame({self.name: column}), origin)[:, 0]
            return values, ~np.isnan(values)
        codes, distinct = pd.factorize(column)
        places = {spelling: place for place, spelling in enumerate(self.labels)}
        found = np.array([*(places.get(spelling, -1) for spelling in _spellings(distinct)), -1])[codes]
        return np.array(list(self.labels.values()))[found], found >= 0

    def describe(self) -> str:
        return repr(self.name) + (
            "" if self.labels is None else f" ({len(set(self.labels.values()))} classes)"
        )


def choose_targets(
    file: str, surveys: dict[str, TargetSurvey], task: str, parsed: bool
) -> tuple[str, list[Target], list[str]]:
    """The task, its targets, and notes that tell the user."""
    for name, survey in surveys.items():
        if survey.spellings is not None and len(survey.spellings) < 2:
            held = f"only {next(iter(survey.spellings))!r}" if survey.spellings else "no values"
            raise SlfnError(
                f"{file}: the target {name!r} has {held}. Set data.target to the column to predict."
            )
    why = ""
    if task == AUTO:
        inferred = dict(infer_task(name, survey) for name, survey in surveys.items())
        task = REGRESSION if REGRESSION in inferred else CLASSIFICATION
        other = REGRESSION if task == CLASSIFICATION else CLASSIFICATION
        why = f", inferred because {inferred[task]}; data.task={other} overrides that"
        if any(survey.words for survey in surveys.values()):
            why = why.partition(";")[0]
            if task == REGRESSION:
                raise SlfnError(
                    f"{file}: some targets are words and some are quantities. Train a model for each."
                )
    targets = [
        Target(name, _labels(file, name, survey, parsed) if task == CLASSIFICATION else None)
        for name, survey in surveys.items()
    ]
    notes = [f"Task: {task} of {', '.join(target.describe() for target in targets)}{why}"]
    for target in targets:
        respelt = {text: label for text, label in (target.labels or {}).items() if isinstance(label, str)}
        notes += [
            f"The label {text!r} is read as {label!r}" for text, label in respelt.items() if text != label
        ]
    return task, targets, notes


def _labels(file: str, name: str, survey: TargetSurvey, parsed: bool) -> dict[str, Any]:
    spellings = survey.spellings or Counter()
    if (
        not spellings
        or len(spellings) > MAX_CLASSES
        or len(spellings) > max(FEW_VALUES, spellings.total() / 2)
    ):
        cure = "Set data.target to the column to predict" if survey.words else f"Set data.task={REGRESSION}"
        raise SlfnError(
            f"{file}: "
            f"the target {name!r} has too many different values to be classes (at most {MAX_CLASSES:,}, "
            f"with two rows each on average). {cure}."
        )
    if "b" in survey.kinds and spellings.keys() == {"True", "False"}:
        return {text: text == "True" for text in spellings}
    if survey.numbers and not survey.words:  # among numbers, a dash is a gap
        spellings = Counter(
            {text: n for text, n in spellings.items() if text.lower() not in cells.PLACEHOLDERS}
        )
    if parsed or survey.kinds <= set("iufC"):
        if all(re.fullmatch(r"-?(0|[1-9]\d{0,18})(\.0+)?", text) for text in spellings):
            as_float = parsed and all("." in text for text in spellings)
            return {text: float(text) if as_float else int(text.partition(".")[0]) for text in spellings}
        if survey.kinds <= set("iuf"):
            return {text: float(text) for text in spellings}
    usual = {cells.same_level(text): text for text, _ in reversed(spellings.most_common())}
    return {text: usual[cells.same_level(text)] for text in spellings}
