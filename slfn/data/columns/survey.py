"""Deciding each column's kind from statistics that merge, so that the rows may be anywhere."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slfn.core.rows.blocks import Source
from slfn.data.columns import cells
from slfn.data.columns.cells import Origin
from slfn.data.columns.kinds import (
    CYCLES,
    DAY,
    Category,
    Column,
    Date,
    Ignored,
    Number,
    ambiguous_date,
    not_a,
    read_numbers,
    typed_as_numbers,
)
from slfn.errors import SlfnError

MAX_LEVELS = 100  # a category's most frequent levels get an output each
MAX_COUNTED = 10_000  # distinct values held per column while counting
FEW_VALUES = 20
STRAY_SHARE = 0.05
IDENTIFIER_NAME = re.compile(r"(?i:^(unnamed: 0|index|row(_?num(ber)?)?)$|(^|[ _.-])id$)|[a-z]I[Dd]$")
# 1,5 or $12 or (3) or 4 kg: a number to a person, so never an identifier or a category.
DRESSED_NUMBER = (
    r"^[-+(<>~]?[$€£¥]? ?-?\d+([,. ']\d{3})*([.,]\d+)?( ?[%$€£¥]| [a-z°/²³]{1,5}|(?-i:[a-z]{2,3}))?[-)]?$"
)

Example = tuple[Any, str]  # a row's label and its cell


@dataclass
class Moments:
    """Of a column's numbers, or its dates as seconds. Each field may also be an array over columns."""

    count: Any = 0
    total: Any = 0.0

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        total = values.sum(axis=0)
        if not np.isnan(total).any():
            return cls(np.full(total.shape, len(values)), total)
        return cls((~np.isnan(values)).sum(axis=0), np.nansum(values, axis=0))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.total + other.total)


@dataclass
class Dates:
    """A column's cells read as dates in one order of day and month."""

    moments: Moments = field(default_factory=Moments)
    low: float = np.inf
    high: float = -np.inf
    timed: bool = False
    stray: Example | None = None

    @classmethod
    def of(cls, seconds: np.ndarray, stray: Example | None) -> "Dates":
        known = seconds[~np.isnan(seconds)]
        low, high = known.min(initial=np.inf), known.max(initial=-np.inf)
        return cls(Moments.of(known), low, high, bool((known % DAY).any()), stray)

    def __add__(self, other: "Dates") -> "Dates":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Dates(
            self.moments + other.moments, low, high, self.timed or other.timed, self.stray or other.stray
        )


@dataclass
class Words:
    """A column's cells that are neither gaps nor numbers."""

    count: int = 0
    first: Example | None = None
    declared: bool = False  # its type says that it is a category
    dmy: Dates = field(default_factory=Dates)
    mdy: Dates = field(default_factory=Dates)
    ambiguous: Example | None = None

    def __add__(self, other: "Words") -> "Words":
        return Words(
            self.count + other.count,
            self.first or other.first,
            self.declared or other.declared,
            self.dmy + other.dmy,
            self.mdy + other.mdy,
            self.ambiguous or other.ambiguous,
        )


@dataclass
class Survey:
    names: list[str]
    origin: Origin
    rows: int
    numbers: Moments
    words: dict[int, Words]
    serial: set[int]  # columns named like an identifier whose whole numbers do not repeat

    def __add__(self, other: "Survey") -> "Survey":
        if other.names != self.names:
            raise SlfnError("The parts of the table have different columns. Give them all the same ones.")
        indices = self.words.keys() | other.words.keys()
        words = {index: self.words.get(index, Words()) + other.words.get(index, Words()) for index in indices}
        numbers, serial = self.numbers + other.numbers, self.serial & other.serial
        return Survey(self.names, self.origin, self.rows + other.rows, numbers, words, serial)


def column_names(frame: pd.DataFrame) -> list[str]:
    return list(map(str, frame.columns.tolist()))


def survey_columns(frames: Source) -> tuple[list[Column], Origin]:
    """One pass over the frames, and a second if any column holds words."""
    survey = frames.reduce(_survey)
    if survey is None:
        raise SlfnError("The table has no rows to train on. Give it more rows.")
    name, times = Counter(survey.names).most_common(1)[0] if survey.names else ("", 0)
    if times > 1:
        raise SlfnError(
            f"{survey.origin.file or 'The table'} has {times} columns called {name!r}. "
            "Give each column its own name."
        )
    wordy = [index for index, words in survey.words.items() if not _are_dates(survey, index, words)]
    levels = frames.reduce(partial(_count_levels, indices=wordy), _merge_levels) if wordy else {}
    return [_decide(survey, index, levels.get(index)) for index in range(len(survey.names))], survey.origin


def _survey(frame: pd.DataFrame) -> Survey:
    origin, names, typed = Origin.of(frame), column_names(frame), typed_as_numbers(frame)
    values = np.full(frame.shape, np.nan, order="F")
    values[:, typed] = read_numbers(frame if typed.all() else frame.iloc[:, typed], origin)
    words = {}
    for index in np.flatnonzero(~typed).tolist():
        values[:, index], found = _survey_column(frame.iloc[:, index], origin)
        if found.count or found.declared:
            words[index] = found
    serial = {i for i, name in enumerate(names) if IDENTIFIER_NAME.search(name) and _is_serial(values[:, i])}
    return Survey(names, origin, len(frame), Moments.of(values), words, serial)


def _is_serial(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all()) and len(np.unique(values)) >= 0.9 * len(values)


def _survey_column(column: pd.Series, origin: Origin) -> tuple[np.ndarray | float, Words]:
    if column.dtype.kind == "c":
        raise SlfnError(f"Column {column.name!r} holds complex numbers. Split it into two real columns.")
    if column.dtype.kind == "m":
        return read_numbers(column.to_frame(), origin)[:, 0], Words()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.nan, Words(declared=True)
    if column.dtype.kind == "M":
        dates = Dates.of(cells.seconds_of(column), None)
        return np.nan, Words(int(dates.moments.count), dmy=dates, mdy=dates)
    text = cells.to_text(column)
    values = cells.to_numbers(text)
    wordy = np.isnan(values) & ~cells.is_blank(text)
    if not wordy.any():
        return read_numbers(pd.DataFrame({column.name: values}, column.index), origin)[:, 0], Words()

    def example(where: np.ndarray) -> Example | None:
        row = int(where.argmax())
        return (column.index[row], text[row].as_py()[:40]) if where[row] else None

    dmy, mdy = cells.to_seconds(text, "dmy"), cells.to_seconds(text, "mdy")
    filled = ~cells.is_blank(text)
    as_dmy, as_mdy = (Dates.of(seconds, example(filled & np.isnan(seconds))) for seconds in (dmy, mdy))
    return values, Words(
        int(wordy.sum()), example(wordy), False, as_dmy, as_mdy, example(np.abs(dmy - mdy) > 0)
    )


def _count_levels(frame: pd.DataFrame, indices: list[int]) -> dict[int, Counter[str]]:
    levels = {}
    for index in indices:
        texts, counts = pc.value_counts(cells.to_text(frame.iloc[:, index])).flatten()
        levels[index] = Counter(dict(zip(texts.to_pylist(), counts.to_pylist(), strict=True)))
    return levels


def _merge_levels(a: dict[int, Counter[str]], b: dict[int, Counter[str]]) -> dict[int, Counter[str]]:
    merged = {index: a[index] + b[index] for index in a}
    return {
        index: Counter(dict(counts.most_common(MAX_COUNTED))) if len(counts) > 2 * MAX_COUNTED else counts
        for index, counts in merged.items()
    }


def _are_dates(survey: Survey, index: int, words: Words) -> bool:
    dates = max(words.dmy.moments.count, words.mdy.moments.count)
    return not words.declared and dates > (words.count + survey.numbers.count[index]) / 2


def _decide(survey: Survey, index: int, levels: Counter[str] | None) -> Column:
    name, numbers = survey.names[index], int(survey.numbers.count[index])
    if levels is not None:
        _refuse_stray_words(survey, index, levels)
        return _category(name, levels, survey.rows, survey.words[index].declared)
    if index in survey.words:
        return _date(name, survey.words[index], survey)
    if not numbers:
        return Ignored(name, "data.ignore names it" if name in survey.origin.ignored else "empty")
    if index in survey.serial and len(survey.names) > 1:
        return Ignored(name, "an identifier")
    return Number(name, float(survey.numbers.total[index] / numbers), numbers < survey.rows)


def _refuse_stray_words(survey: Survey, index: int, levels: Counter[str]) -> None:
    words, numbers, origin = survey.words[index], survey.numbers.count[index], survey.origin
    if words.first is None:
        return
    spellings = pa.array(list(levels), pa.string())
    filled = ~cells.is_blank(spellings)
    distinct_numbers = (~np.isnan(cells.to_numbers(spellings))).sum()
    rare = words.count < numbers and words.count <= max(2, STRAY_SHARE * numbers)
    few = filled.sum() - distinct_numbers <= 5 and distinct_numbers > FEW_VALUES
    dressed = filled.sum() > FEW_VALUES and cells.matches(spellings, DRESSED_NUMBER)[filled].all()
    if rare or few or dressed:
        row, text = words.first
        problem = not_a("number", origin)
        if cells.matches(pa.array([text]), DRESSED_NUMBER)[0]:
            mark = ", or set data.decimal" if origin.file and "," in text else ""
            problem = f"is not a plain number. Write it like 1234.5{mark}."
        cure = "name it in data.categorical" if origin.file else 'use astype("category")'
        raise origin.error(row, survey.names[index], f"{text!r} {problem} If the column holds codes, {cure}.")


def _category(name: str, levels: Counter[str], rows: int, declared: bool) -> Column:
    counts: Counter[str] = Counter()
    for text, count in levels.items():
        counts[cells.same_level(text)] += count
    filled, distinct = rows - counts[""], len(counts.keys() - {""})
    if not filled:
        return Ignored(name, "empty")
    kept = sorted(counts, key=lambda key: (-counts[key], key))[:MAX_LEVELS]
    covered = sum(counts[key] for key in kept if key and counts[key] > 1)
    unique = distinct == filled >= 5 or (distinct > FEW_VALUES and covered < 0.1 * filled)
    if unique and (not declared or distinct > MAX_LEVELS):
        return Ignored(name, "an identifier or free text: its values seldom repeat")
    code_of = {key: code for code, key in enumerate(sorted(kept, key=lambda key: (key.casefold(), key)))}
    codes = [(code_of[key], text) for text in levels if (key := cells.same_level(text)) in code_of]
    return Category(name, {text: code for code, text in sorted(codes)})


def _date(name: str, words: Words, survey: Survey) -> Date:
    origin, difference = survey.origin, words.dmy.moments.count - words.mdy.moments.count
    order = "dmy" if difference > 0 else "mdy" if difference < 0 else None
    if order or words.ambiguous:
        order = origin.date_order or order
    if order is None and words.ambiguous:
        raise origin.error(words.ambiguous[0], name, f"{words.ambiguous[1]!r} {ambiguous_date(origin)}")
    dates = words.mdy if order == "mdy" else words.dmy
    if dates.stray:
        raise origin.error(dates.stray[0], name, f"{dates.stray[1]!r} {not_a('date', origin)}")
    # A cycle is learnt only if the rows go round it more than once.
    periods = [p for p in CYCLES.values() if dates.high - dates.low > 1.5 * p and (p > DAY or dates.timed)]
    count = int(dates.moments.count)
    return Date(name, float(dates.moments.total / count), count < survey.rows, periods, order)
