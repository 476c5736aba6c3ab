"""Read a file's target columns as class labels or as regression targets."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slfn.data.columns import cells
from slfn.data.columns.categories import count_spellings, usual_spellings
from slfn.data.columns.cells import FEW_VALUES, Cells
from slfn.data.columns.origin import Origin, Reading
from slfn.data.config import CLASSIFICATION, REGRESSION
from slfn.errors import SlfnError

MAX_CLASSES = 1000
_NEVER_LABELS = ("", "?", "#N/A", "NaN", "nan", "NaT", "<NA>")  # these are always missing values
_YES_OR_NO = r"^(yes|no|true|false|[yntf])\.?$"  # beside these alone, NA is a missing value
# The shares of the rows from which a word that would be read as a missing value may be an answer. Programs
# write NA and null for missing values, so those need more rows than a word that a person chose.
_FAIR_SHARE = 0.02
_FAIR_SHARE_OF_NA = 0.2
_MIN_ROWS_OF_A_WORD = 3

Label = str | int | float | bool


@dataclass(frozen=True)
class LabelCounts:
    """The number of rows for each spelling in a target column. The counts of chunks add up."""

    spellings: Counter[str] | None  # None once there are too many to be classes
    missing_words: Counter[str]  # the words, such as none and NA, that are missing values among numbers
    dtype_kinds: frozenset[str]  # NumPy's letters

    @classmethod
    def of(cls, column: pd.Series, missing: tuple[str, ...]) -> "LabelCounts":
        spellings = count_spellings(column, missing) if column.nunique() <= MAX_CLASSES else None
        dtype_kinds = frozenset([column.dtype.kind] if column.count() else [])
        return cls(spellings, _count_missing_words(column, missing), dtype_kinds)

    def __add__(self, other: "LabelCounts") -> "LabelCounts":
        spellings = None
        if self.spellings is not None and other.spellings is not None:
            both = self.spellings + other.spellings
            spellings = both if 0 < len(both) <= 2 * MAX_CLASSES else None
        missing_words = self.missing_words + other.missing_words
        return LabelCounts(spellings, missing_words, self.dtype_kinds | other.dtype_kinds)


def _count_missing_words(column: pd.Series, missing: tuple[str, ...]) -> Counter[str]:
    if column.dtype.kind in "biuf":
        return Counter()
    column_cells = Cells.of(column, missing)
    text = column_cells.text
    is_word = cells.matches(text, "[a-z]") & ~cells.is_in(text, _NEVER_LABELS)
    return column_cells.rows_of(is_word & cells.is_blank(text))


@dataclass(frozen=True)
class TargetColumn:
    """A summary of one target column, over all the rows of a file and its test file."""

    name: str
    origin: Origin
    reading: Reading
    counts: LabelCounts
    textual: bool  # the file has no types
    rows: int
    numbers: int  # the rows that hold a number
    whole: bool  # all of those are whole numbers

    @property
    def spellings(self) -> Counter[str] | None:
        """The rows of each spelling that is not a missing value, or None if the spellings are too many."""
        if self.counts.spellings is None:
            return None
        text = cells.text_array(list(self.counts.spellings))
        missing = cells.is_in(text, [""] if self.reading.exact else _NEVER_LABELS)
        missing |= np.isin(cells.to_numbers(text), cells.missing_numbers(self.origin.missing))
        missing |= cells.is_blank(text) & (self.reading.kind != "category")
        is_na = cells.is_in(text, cells.MISSING_WORDS)
        is_yes_or_no = (missing | is_na | cells.matches(text, _YES_OR_NO)).all()
        if is_yes_or_no and self.textual and not self.reading.exact:
            missing |= is_na
        pairs = zip(self.counts.spellings.items(), missing, strict=True)
        return Counter({spelling: rows for (spelling, rows), is_missing in pairs if not is_missing})

    @property
    def filled(self) -> int:
        """The number of rows that have a value."""
        spellings = self.spellings
        return self.numbers if spellings is None else spellings.total()

    def refusal(self, problem: str, fix: str = "Set data.target to the column to predict") -> SlfnError:
        if self.counts.spellings is not None and 0 < 2 * self.filled < self.rows:
            problem = f"is missing in {self.rows - self.filled:,} of {self.rows:,} rows, and {problem}"
        return SlfnError(f"{self.origin.file}: the target {self.name!r} {problem}. {fix}.")


@dataclass(frozen=True)
class Target:
    """How one target column is read. `labels` maps each spelling to its label, and is None for regression."""

    name: str
    labels: dict[str, Label] | None
    may_be_missing: bool

    def read(self, column: pd.Series | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values, and a mask of those that are present. For regression the column is floats."""
        if self.labels is None:
            return np.asarray(column, np.float64), ~np.isnan(column)
        labels = np.array(list(self.labels.values()))
        # A streamed matrix comes this way on every pass, and pandas would cost as much as the training.
        if isinstance(column, np.ndarray) and column.dtype.kind in "iuf" and labels.dtype.kind == "i":
            return np.nan_to_num(column).astype(labels.dtype), ~np.isnan(column)
        column_cells = Cells.of(pd.Series(column))
        positions = {spelling: position for position, spelling in enumerate(self.labels)}
        by_spelling = [positions.get(spelling, -1) for spelling in column_cells.spellings.to_pylist()]
        by_row = np.array(by_spelling)[column_cells.index]
        return labels[by_row], by_row >= 0

    def describe(self) -> str:
        classes = "" if self.labels is None else f" ({len(set(self.labels.values()))} classes)"
        return f"{self.name!r}{classes}"


def check_missing_words(target: TargetColumn, task: str | None = None) -> None:
    """Refuse to drop the rows of a word, such as `none`, that is common enough to be an answer.

    NA and its like are missing values in a regression, so they are judged only once `task` is known.
    """
    kept = {spelling.strip() for spelling in target.spellings or ()}
    for word, rows in target.counts.missing_words.most_common():
        is_na = word.lower() in map(str.lower, cells.MISSING_WORDS)
        if word in kept or (is_na and task != CLASSIFICATION):
            continue
        share = _FAIR_SHARE_OF_NA if is_na else _FAIR_SHARE
        if rows >= max(share * target.rows, _MIN_ROWS_OF_A_WORD):
            raise _label_or_missing(target, word, f" in {rows:,} of {target.rows:,} rows")


def _label_or_missing(target: TargetColumn, word: str, where: str = "") -> SlfnError:
    otherwise = f"if it is a label, add {target.name!r} to data.categorical"
    if target.counts.spellings is None or not target.whole:
        otherwise = "if it stands for a number, such as 0, write that"
    return target.refusal(
        f"has {word!r}{where}, which may be an answer or a missing value",
        f"If it is missing, add it to data.missing; {otherwise}",
    )


def labels_of(target: TargetColumn) -> dict[str, Label]:
    """Map each spelling to its label: a Boolean, a number where that loses nothing, or its usual spelling."""
    spellings = _spellings_of_classes(target)
    dtype_kinds = target.counts.dtype_kinds
    if target.textual and not target.reading.exact:
        for word in sorted(spellings.keys() & cells.MISSING_WORDS):
            raise _label_or_missing(target, word)
    if dtype_kinds <= {"b", "O"} and not target.textual and spellings.keys() == {"True", "False"}:
        return {text: text == "True" for text in spellings}
    typed_as_numbers = dtype_kinds <= set("iuf")
    if target.textual or target.reading.exact or typed_as_numbers:
        if all(re.fullmatch(r"-?(0|[1-9]\d{0,18})(\.0+)?", text) for text in spellings):
            as_float = all("." in text for text in spellings)
            labels = {text: float(text) if as_float else int(text.partition(".")[0]) for text in spellings}
            if not target.reading.exact or len(set(labels.values())) == len(labels):
                return dict(labels)
        if typed_as_numbers:
            return {text: float(text) for text in spellings}
    return dict(usual_spellings(spellings, target.reading.exact))


def _spellings_of_classes(target: TargetColumn) -> Counter[str]:
    """Return the target's spellings, or refuse a target that has too many to be classes."""
    spellings = target.spellings
    if spellings and len(spellings) <= min(MAX_CLASSES, max(FEW_VALUES, spellings.total() / 2)):
        return spellings
    limit = f"at most {MAX_CLASSES:,}, with two rows each on average"
    problem = f"has too many different values to be classes ({limit})"
    if target.reading.kind == "number" or 2 * target.numbers > target.rows:
        raise target.refusal(problem, f"Set data.task={REGRESSION}")
    raise target.refusal(problem)
