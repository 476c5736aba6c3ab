"""What the cells of one text column look like, in counts that add up over a table's chunks."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from slfn.data.columns import cells, codes, dates, units
from slfn.data.columns.categories import MAX_CATEGORIES
from slfn.data.columns.cells import FEW_VALUES, Cells
from slfn.data.columns.origin import DECLARED_CATEGORY, Origin, Reading
from slfn.errors import SlfnError

_ENOUGH = FEW_VALUES + 1  # spellings, to tell few from many


@dataclass(frozen=True)
class Evidence:
    """The evidence for the type and format of a column that is not typed as numbers.

    `rows` counts the rows by what their cells could be, under the keys that `examine` and its helpers
    give. `numbers`, `words`, `other_words` and `units` count the rows of each spelling,
    but stop once there are many.
    """

    typed: Reading | None = None  # what the column's dtype says, which settles it
    rows: Counter[str] = field(default_factory=Counter)
    numbers: Counter[str] = field(default_factory=Counter)
    words: Counter[str] = field(default_factory=Counter)  # whatever is neither a bare number nor missing
    other_words: Counter[str] = field(default_factory=Counter)  # those that are no number with a unit
    units: Counter[str] = field(default_factory=Counter)
    all_numbers: Counter[str] | None = None  # every spelling, for as long as they all could be codes
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)  # first and last date, by date order
    short_years: frozenset[tuple[str, int]] = frozenset()  # the two-digit years, with their date order

    def __add__(self, other: "Evidence") -> "Evidence":
        spans = self.spans | other.spans
        for order in self.spans.keys() & other.spans.keys():
            ends = (*self.spans[order], *other.spans[order])
            spans[order] = min(ends), max(ends)
        all_numbers = None
        if self.all_numbers is not None and other.all_numbers is not None:
            all_numbers = self.all_numbers + other.all_numbers
        return Evidence(
            typed=self.typed or other.typed,
            rows=self.rows + other.rows,
            numbers=_add_while_few(self.numbers, other.numbers),
            words=_add_while_few(self.words, other.words),
            other_words=_add_while_few(self.other_words, other.other_words),
            units=_add_while_few(self.units, other.units),
            all_numbers=all_numbers if len(all_numbers or ()) <= MAX_CATEGORIES else None,
            spans=spans,
            short_years=self.short_years | other.short_years,
        )

    @property
    def possible_codes(self) -> Counter[str]:
        """The rows of each number's spelling, if some would be lost by converting it; else empty."""
        if not self.rows["code-like"]:
            return Counter()
        return self.all_numbers or self.numbers


def _add_while_few(first: Counter[str], second: Counter[str]) -> Counter[str]:
    return first if len(first) > FEW_VALUES else first + second


def examine(column: pd.Series, origin: Origin) -> tuple[np.ndarray | float, Evidence]:
    """Return each row's number, with NaN where it has none, and the column's evidence."""
    declared = origin.readings.get(str(column.name))
    if declared and declared.kind == "category":
        return np.nan, Evidence()
    if not declared and (typed := _reading_by_dtype(column)):
        return np.nan, Evidence(typed)

    distinct = Cells.of(column, origin.missing)
    text, counts = distinct.text, distinct.counts
    values = cells.to_numbers(text)
    is_number = ~np.isnan(values)
    is_word = ~is_number & ~cells.is_blank(text)
    is_written = is_number if declared and declared.objects_as_text else is_number & ~distinct.typed_numbers
    rows = _count_numbers(text.filter(is_written), counts[is_written])
    rows["word"] = int(counts[is_word].sum())
    rows["zero"] = int(counts[values == 0].sum())

    has_unit = np.zeros(len(text), bool)
    unit_rows = Counter[str]()
    dated = Evidence()
    if (with_digit := is_word & cells.matches(text, r"\d")).any():
        words = text.filter(with_digit)
        rows += _count_words(words, counts[with_digit])
        dated = _count_dates(words, counts[with_digit])
        split = units.split(words)
        has_unit[with_digit] = split.has_unit
        amounts = split.numbers.filter(split.has_unit)
        values[has_unit] = cells.to_numbers(amounts)
        rows += _count_marks(amounts, counts[has_unit])
        rows["unit"] = int(counts[has_unit].sum())
        unit_rows = _count_units(split.units.filter(split.has_unit), counts[has_unit])

    could_be_codes = cells.matches(text.filter(is_number), r"^\d+(\.\d+)?$").all()
    evidence = Evidence(
        rows=rows + dated.rows,
        numbers=distinct.rows_of(is_number, _ENOUGH),
        words=distinct.rows_of(is_word, _ENOUGH),
        other_words=distinct.rows_of(is_word & ~has_unit, _ENOUGH),
        units=unit_rows,
        all_numbers=distinct.rows_of(is_number) if could_be_codes and not declared else None,
        spans=dated.spans,
        short_years=dated.short_years,
    )
    return values[distinct.index], evidence


def _reading_by_dtype(column: pd.Series) -> Reading | None:
    if column.dtype.kind == "c":
        raise SlfnError(f"Column {column.name!r} holds complex numbers. Split it into two real columns.")
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return Reading("date")
    if column.dtype.kind == "m":
        return Reading("time")
    if column.dtype.name.startswith(("category", "dictionary")):
        return DECLARED_CATEGORY
    if not isinstance(column.dtype, pd.StringDtype):
        first_value = next(iter(column.dropna()), None)
        if isinstance(first_value, bytes | list | dict | set | np.ndarray):
            return Reading("ignored", reason="nested or binary")
    return None


def _count_matches(text: pa.Array, counts: np.ndarray, patterns: dict[str, str]) -> Counter[str]:
    return Counter({key: int(counts[cells.matches(text, form)].sum()) for key, form in patterns.items()})


def _count_numbers(text: pa.Array, counts: np.ndarray) -> Counter[str]:
    """Count the rows of numbers that look like codes, and those that show a decimal mark."""
    patterns = {"digits": r"^\d+$", "leading zero": codes.LEADING_ZERO, "code-like": cells.CODE_LIKE}
    return _count_matches(text, counts, patterns) + _count_marks(text, counts)


def _count_marks(text: pa.Array, counts: np.ndarray) -> Counter[str]:
    """Count rows: "point" and "comma" prove that mark, "." and "," have it, and "lone ." may be either."""
    masks = {".": cells.matches(text, r"\."), ",": cells.matches(text, ",")}
    has_mark = masks["."] | masks[","]
    if not has_mark.any():
        return Counter()
    ambiguous = cells.matches(text, cells.AMBIGUOUS_NUMBER)
    masks |= {f"lone {separator}": mask & ambiguous for separator, mask in masks.items()}
    for mark, (pattern, _) in cells.DECIMAL_MARKS.items():
        masks[mark] = cells.matches(text, pattern) & has_mark & ~ambiguous
    return Counter({key: int(counts[mask].sum()) for key, mask in masks.items()})


def _count_words(text: pa.Array, counts: np.ndarray) -> Counter[str]:
    patterns = {"formatted": cells.FORMATTED_NUMBER, "time": dates.TIME, "needs order": dates.NEEDS_ORDER}
    return _count_matches(text, counts, patterns)


def _count_units(unit_text: pa.Array, counts: np.ndarray) -> Counter[str]:
    encoded = unit_text.dictionary_encode()
    rows = np.bincount(encoded.indices.to_numpy(), counts).astype(int)
    every_unit = Counter(dict(zip(encoded.dictionary.to_pylist(), rows.tolist(), strict=True)))
    return Counter(dict(every_unit.most_common(_ENOUGH)))


def _count_dates(text: pa.Array, counts: np.ndarray) -> Evidence:
    """Count the rows that each date order can read, and note the dates and years that it then gives."""
    date_like = cells.matches(text, dates.DATE_LIKE)
    if not date_like.any():
        return Evidence()
    encoded = dates.without_clock(text.filter(date_like)).dictionary_encode()
    days = encoded.dictionary
    day_rows = np.bincount(encoded.indices.to_numpy(), counts[date_like])
    rows = _count_matches(days, day_rows, {"dotted": r"^\d\d?\.\d", "month and day": dates.MONTH_AND_DAY})
    needs_order = cells.matches(days, dates.NEEDS_ORDER).any()
    has_short_year = ~cells.matches(days, r"\d{4}")

    spans: dict[str, tuple[float, float]] = {}
    short_years: set[tuple[str, int]] = set()
    seconds = None
    for order in dates.ORDERS:
        if seconds is None or needs_order:  # otherwise every order reads them alike
            seconds = dates.date_seconds(days, order)
        is_date = ~np.isnan(seconds)
        if is_date.any():
            rows[order] = int(day_rows[is_date].sum())
            spans[order] = seconds[is_date].min(), seconds[is_date].max()
            years = np.unique(dates.years_of(seconds[is_date & has_short_year]) % 100)
            short_years |= {(order, year) for year in years.tolist()}
    return Evidence(rows=rows, spans=spans, short_years=frozenset(short_years))
