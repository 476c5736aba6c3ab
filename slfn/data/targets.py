"""A file's targets: their cells as labels or values."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slfn.data.columns import cells
from slfn.data.columns.categories import count_spellings, usual_spellings
from slfn.data.columns.cells import Cells
from slfn.data.columns.origin import Origin, Reading
from slfn.data.columns.profile import FEW_VALUES
from slfn.data.config import REGRESSION
from slfn.errors import SlfnError

MAX_CLASSES = 1000
_SURE_GAPS = ("", "?", "#N/A", "NaN", "nan", "NaT", "<NA>")  # no one gives a class these names
_ANSWER = r"^(yes|no|true|false|[yntf])\.?$"  # beside these alone, NA is no answer

Label = str | int | float | bool


@dataclass(frozen=True)
class LabelCounts:
    """A target's rows for each spelling, or None once there are too many spellings to be classes."""

    spellings: Counter[str] | None
    types: frozenset[str]  # NumPy's letters

    @classmethod
    def of(cls, column: pd.Series, missing: tuple[str, ...]) -> "LabelCounts":
        spellings = count_spellings(column, missing) if column.nunique() <= MAX_CLASSES else None
        return cls(spellings, frozenset([column.dtype.kind] if column.count() else []))

    def __add__(self, other: "LabelCounts") -> "LabelCounts":
        both = None if self.spellings is None or other.spellings is None else self.spellings + other.spellings
        return LabelCounts(both if both and len(both) <= 2 * MAX_CLASSES else None, self.types | other.types)


@dataclass(frozen=True)
class TargetColumn:
    """What the passes over a file found of one target."""

    name: str
    origin: Origin
    reading: Reading
    counts: LabelCounts
    textual: bool
    rows: int
    numbers: int  # the rows that hold one
    whole: bool

    @property
    def spellings(self) -> Counter[str] | None:
        """Without those of gaps."""
        if self.counts.spellings is None:
            return None
        text = cells.text_array(list(self.counts.spellings))
        gaps = cells.is_in(text, [""] if self.reading.exact else _SURE_GAPS)
        gaps |= np.isin(cells.to_numbers(text), cells.missing_numbers(self.origin.missing))
        gaps |= cells.is_blank(text) & (self.reading.kind != "category")
        gap_words = cells.is_in(text, cells.MISSING_WORDS)
        only_answers = (gaps | gap_words | cells.matches(text, _ANSWER)).all()
        if only_answers and self.textual and not self.reading.exact:
            gaps |= gap_words
        pairs = zip(self.counts.spellings.items(), gaps, strict=True)
        return Counter({spelling: rows for (spelling, rows), gap in pairs if not gap})

    @property
    def filled(self) -> int:
        return self.numbers if (spellings := self.spellings) is None else spellings.total()

    def refusal(self, problem: str, cure: str = "Set data.target to the column to predict") -> SlfnError:
        if self.counts.spellings is not None and 0 < 2 * self.filled < self.rows:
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
        classes = "" if self.labels is None else f" ({len(set(self.labels.values()))} classes)"
        return f"{self.name!r}{classes}"


def labels_of(target: TargetColumn) -> dict[str, Label]:
    """Each spelling's label: a Boolean, a number where that loses nothing, or else its usual spelling."""
    spellings, types = target.spellings, target.counts.types
    if not spellings or len(spellings) > min(MAX_CLASSES, max(FEW_VALUES, spellings.total() / 2)):
        limit = f"at most {MAX_CLASSES:,}, with two rows each on average"
        problem = f"has too many different values to be classes ({limit})"
        if target.reading.kind == "number" or 2 * target.numbers > target.rows:
            raise target.refusal(problem, f"Set data.task={REGRESSION}")
        raise target.refusal(problem)
    if target.textual and not target.reading.exact:
        for word in sorted(spellings.keys() & cells.MISSING_WORDS):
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
