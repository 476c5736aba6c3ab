"""What the training rows teach about each column: its fill, its cycles or its levels."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Chunk, Source
from slfn.data.columns import categories, dates
from slfn.data.columns.dates import DAY
from slfn.data.columns.kinds import CYCLES, Category, Column, Date, Ignored, Number, Time
from slfn.data.columns.names import names_of, refuse_repeated
from slfn.data.columns.origin import NUMBER, Origin, Reading
from slfn.data.columns.parsing import matrix_of, parsed, typed_as_numbers
from slfn.data.columns.profile import FEW_VALUES, Profile
from slfn.data.columns.readings import choose_readings, with_typos_counted_once
from slfn.data.columns.singletons import counting_copies_once
from slfn.data.splits import weighted

MAX_ONE_HOT = 100
EMPTY = "empty"  # a reason for ignoring a column
_WILD = 10  # times the range of the middle 80% of a chunk's values, beyond that range


@dataclass(frozen=True)
class Statistics:
    """Each array has an entry for each column. Dates and times count in seconds."""

    rows: int
    filled: np.ndarray
    weight: np.ndarray
    total: np.ndarray
    low: np.ndarray
    high: np.ndarray
    fractions: np.ndarray
    timed: np.ndarray  # some date is not at midnight
    zoned: np.ndarray
    spellings: categories.Counts

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.rows + other.rows,
            self.filled + other.filled,
            self.weight + other.weight,
            self.total + other.total,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.fractions | other.fractions,
            self.timed | other.timed,
            self.zoned | other.zoned,
            categories.merge_counts(self.spellings, other.spellings),
        )


def fit_columns(rows: Source) -> tuple[list[Column], Origin]:
    """A file's chunks come with their readings settled. Other frames are profiled first."""
    rows = rows.map(weighted)
    names, origin = rows.first(_names_and_origin)
    if not origin.settled:
        refuse_repeated(names, origin.table)
        readings = choose_readings(
            with_typos_counted_once(rows.reduce(_profile), rows), list(range(len(names)))
        )
        origin = replace(origin.with_readings(readings), advice=' If it holds codes, use astype("category").')
        rows = rows.map(partial(_parsed, origin=origin))
    statistics = rows.reduce(_measure)
    once = counting_copies_once(statistics.spellings, rows, statistics.rows, origin.missing)
    in_order = [origin.readings.get(name, NUMBER) for name in names]
    return [_column(name, at, in_order[at], statistics, once) for at, name in enumerate(names)], origin


def _names_and_origin(chunk: Chunk) -> tuple[list[str], Origin]:
    return names_of(chunk.X), Origin.of(chunk.X)


def _profile(chunk: Chunk) -> Profile:
    return Profile.of(chunk.X)


def _parsed(chunk: Chunk, origin: Origin) -> Chunk:
    return replace(chunk, X=parsed(chunk.X, origin))


def _measure(chunk: Chunk) -> Statistics:
    frame: pd.DataFrame = chunk.X
    origin = Origin.of(frame)
    values, spellings = matrix_of(frame, typed_as_numbers(frame), origin), {}
    timed, zoned = np.zeros((2, frame.shape[1]), bool)
    for index, name in enumerate(names_of(frame) if origin.readings else ()):
        kind = origin.readings.get(name, NUMBER).kind
        if kind == "category":
            spellings[name] = categories.count_spellings(frame.iloc[:, index], origin.missing)
        elif kind in ("date", "time"):
            values[:, index] = dates.seconds_of(frame.iloc[:, index])
            timed[index] = (values[:, index] % DAY > 0).any()
            zoned[index] = dates.is_zoned(frame.iloc[:, index])
    known, fractions = ~np.isnan(values), np.asarray((values > np.floor(values)).any(axis=0))
    filled = known.sum(axis=0)
    values = _winsorised(values, filled)
    weights = np.ones(len(frame)) if chunk.weights is None else np.abs(chunk.weights)
    with np.errstate(over="ignore", invalid="ignore"):  # the fit refuses such values by name
        total = (weights[:, None] * np.where(known, values, 0)).sum(axis=0)
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    weight = (weights[:, None] * known).sum(axis=0)
    return Statistics(len(frame), filled, weight, total, low, high, fractions, timed, zoned, spellings)


def _winsorised(values: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """With wild values pulled in, so that one of them does not become the fill of every gap."""
    ordered, outer = np.sort(values, axis=0), np.ceil(0.1 * (filled - 1)).astype(int)
    low, high = np.take_along_axis(ordered, np.array([outer, np.maximum(filled - 1 - outer, 0)]), axis=0)
    with np.errstate(over="ignore"):
        reach = np.where(high > low, _WILD * (high - low), np.inf)
    return np.clip(values, low - reach, high + reach)


def _category(name: str, counts: Counter[str], once: Counter[str], rows: int, exact: bool) -> Column:
    """`once` has the counts with a row's copies counted as one."""
    codes = categories.category_codes(once, rows, exact)
    if codes is None and (exact or len(counts) <= FEW_VALUES):  # a small table, written out several times
        codes = categories.category_codes(counts, rows, exact)
    if codes is None:
        return Ignored(name, categories.SELDOM_REPEATED)
    return Category(name, codes, indexed=max(codes.values()) >= MAX_ONE_HOT)


def cycles_within(span: float, has_times: bool) -> list[float]:
    """The periods, in seconds, of the cycles that dates of this span go round more than once."""
    return [period for period in CYCLES.values() if span > 1.5 * period and (period > DAY or has_times)]


def _column(name: str, index: int, reading: Reading, found: Statistics, once: categories.Counts) -> Column:
    if reading.kind == "ignored":
        return Ignored(name, reading.reason)
    if reading.kind == "category" and found.spellings[name].keys() != {""}:
        return _category(name, found.spellings[name], once[name], found.rows, reading.exact)
    if not found.filled[index]:
        return Ignored(name, EMPTY)
    fill, gaps = float(found.total[index] / found.weight[index]), bool(found.filled[index] < found.rows)
    if reading.kind == "number":
        return Number(name, fill, gaps, whole=not found.fractions[index])
    low, high = found.low[index], found.high[index]
    if reading.kind == "time":
        return Time(name, fill, gaps, [DAY] if low >= 0 and low + DAY / 2 < high <= DAY else [])
    periods = cycles_within(high - low, found.timed[index])
    order = reading.forms[0] if len(reading.forms) == 1 else None
    return Date(name, fill, gaps, periods, order, bool(found.zoned[index]))
