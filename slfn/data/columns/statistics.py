"""Fitting each column to the training rows: its mean, its cycles or its categories."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Chunk, Source
from slfn.data.columns import categories, dates
from slfn.data.columns.cells import FEW_VALUES
from slfn.data.columns.dates import DAY
from slfn.data.columns.kinds import CYCLES, Category, Column, Date, Ignored, Number, Time
from slfn.data.columns.names import names_of, refuse_repeated
from slfn.data.columns.origin import NUMBER, Origin, Reading
from slfn.data.columns.parsing import matrix_of, parsed, typed_as_numbers
from slfn.data.columns.profile import Profile
from slfn.data.columns.readings import choose_readings, with_typos_counted_once
from slfn.data.columns.singletons import counting_copies_once
from slfn.data.splits import weighted

MAX_ONE_HOT = 100
EMPTY = "empty"  # a reason for ignoring a column
_OUTLIER_DISTANCE = 10  # times the range of the middle 80% of a chunk's values, beyond that range
_PYTHON_ADVICE = ' If it holds codes, use astype("category").'


@dataclass(frozen=True)
class Statistics:
    """Sums over a table's typed rows. Each array has an entry for each column; dates count in seconds."""

    origin: Origin  # how the rows were read
    rows: int
    present: np.ndarray  # the rows in which the value is not missing
    weight: np.ndarray  # of those rows
    total: np.ndarray  # the weighted sum
    low: np.ndarray
    high: np.ndarray
    fractions: np.ndarray  # some value is not whole
    timed: np.ndarray  # some date is not at midnight
    zoned: np.ndarray
    spellings: categories.Counts

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.origin,
            self.rows + other.rows,
            self.present + other.present,
            self.weight + other.weight,
            self.total + other.total,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.fractions | other.fractions,
            self.timed | other.timed,
            self.zoned | other.zoned,
            categories.merge_counts(self.spellings, other.spellings),
        )


class FittedColumns(NamedTuple):
    """A table's fitted columns, and the statistics that they were fitted to."""

    columns: list[Column]
    statistics: Statistics


def fit_columns(rows: Source) -> FittedColumns:
    """Fit every column of a table. A file's chunks come typed already; other frames are profiled first."""
    rows = rows.map(weighted)
    names, origin = rows.first(_names_and_origin)
    if not origin.settled:
        refuse_repeated(names, origin.table)
        profile = with_typos_counted_once(rows.reduce(_profile), rows)
        readings = choose_readings(profile, list(range(len(names))))
        origin = replace(origin.with_readings(readings), advice=_PYTHON_ADVICE)
        rows = rows.map(partial(_parsed, origin=origin))
    statistics = rows.reduce(_measure)
    deduplicated = counting_copies_once(statistics.spellings, rows, statistics.rows, origin.missing)
    columns = [
        _fit_column(name, index, origin.readings.get(name, NUMBER), statistics, deduplicated)
        for index, name in enumerate(names)
    ]
    return FittedColumns(columns, statistics)


def _names_and_origin(chunk: Chunk) -> tuple[list[str], Origin]:
    return names_of(chunk.X), Origin.of(chunk.X)


def _profile(chunk: Chunk) -> Profile:
    return Profile.of(chunk.X)


def _parsed(chunk: Chunk, origin: Origin) -> Chunk:
    return replace(chunk, X=parsed(chunk.X, origin))


def _measure(chunk: Chunk) -> Statistics:
    frame: pd.DataFrame = chunk.X
    origin = Origin.of(frame)
    values = matrix_of(frame, typed_as_numbers(frame), origin)
    spellings = {}
    timed, zoned = np.zeros((2, frame.shape[1]), bool)
    for index, name in enumerate(names_of(frame) if origin.readings else ()):
        kind = origin.readings.get(name, NUMBER).kind
        if kind == "category":
            spellings[name] = categories.count_spellings(frame.iloc[:, index], origin.missing)
        elif kind in ("date", "time"):
            values[:, index] = dates.seconds_of(frame.iloc[:, index])
            timed[index] = (values[:, index] % DAY > 0).any()
            zoned[index] = dates.is_zoned(frame.iloc[:, index])
    is_present = ~np.isnan(values)
    present = is_present.sum(axis=0)
    fractions = np.asarray((values > np.floor(values)).any(axis=0))
    values = _winsorised(values, present)
    weights = np.ones(len(frame)) if chunk.weights is None else np.abs(chunk.weights)
    with np.errstate(over="ignore", invalid="ignore"):  # the fit refuses such values by name
        total = (weights[:, None] * np.where(is_present, values, 0)).sum(axis=0)
    weight = (weights[:, None] * is_present).sum(axis=0)
    low = np.fmin.reduce(values, initial=np.inf)
    high = np.fmax.reduce(values, initial=-np.inf)
    return Statistics(
        origin, len(frame), present, weight, total, low, high, fractions, timed, zoned, spellings
    )


def _winsorised(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Clip far outliers, so that one of them does not decide the mean that fills missing values."""
    tail = np.ceil(0.1 * (present - 1)).astype(int)
    ranks = np.array([tail, np.maximum(present - 1 - tail, 0)])
    low, high = np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)
    with np.errstate(over="ignore"):
        reach = np.where(high > low, _OUTLIER_DISTANCE * (high - low), np.inf)
    return np.clip(values, low - reach, high + reach)


def _fit_column(
    name: str, index: int, reading: Reading, statistics: Statistics, deduplicated: categories.Counts
) -> Column:
    if reading.kind == "ignored":
        return Ignored(name, reading.reason)
    if reading.kind == "category" and statistics.spellings[name].keys() != {""}:
        counts = statistics.spellings[name]
        return _fit_category(name, counts, deduplicated[name], statistics.rows, reading.exact)
    if not statistics.present[index]:
        return Ignored(name, EMPTY)

    mean = float(statistics.total[index] / statistics.weight[index])
    has_missing = bool(statistics.present[index] < statistics.rows)
    form = reading.forms[0] if len(reading.forms) == 1 else None
    if reading.kind == "number":
        whole = not statistics.fractions[index]
        decimal = form if reading.separators else None
        return Number(name, mean, has_missing, whole, decimal, reading.separators, reading.unit)

    low, high = statistics.low[index], statistics.high[index]
    if reading.kind == "time":
        spans_the_day = low >= 0 and low + DAY / 2 < high <= DAY
        return Time(name, mean, has_missing, [DAY] if spans_the_day else [])
    periods = cycles_within(high - low, statistics.timed[index])
    earliest, latest = dates.years_of(np.array([low, high])).tolist()
    first_year = reading.first_year or dates.first_year_around(earliest, latest)
    return Date(name, mean, has_missing, periods, form, bool(statistics.zoned[index]), first_year)


def cycles_within(span: float, has_times: bool) -> list[float]:
    """List the periods, in seconds, of the cycles that dates of this span go round more than once."""
    return [period for period in CYCLES.values() if span > 1.5 * period and (period > DAY or has_times)]


def _fit_category(
    name: str, counts: Counter[str], deduplicated: Counter[str], rows: int, exact: bool
) -> Column:
    """Number a column's categories. In `deduplicated`, the duplicates of a row count as one row."""
    codes = categories.category_codes(deduplicated, rows, exact)
    if codes is None and (exact or len(counts) <= FEW_VALUES):  # a small table, written out several times
        codes = categories.category_codes(counts, rows, exact)
    return categorical(name, codes) if codes else Ignored(name, categories.SELDOM_REPEATED)


def categorical(name: str, codes: dict[str, int]) -> Category:
    """Make a categorical column, which is indexed if it has too many categories for one-hot encoding."""
    return Category(name, codes, indexed=max(codes.values()) >= MAX_ONE_HOT)
