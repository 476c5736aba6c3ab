"""Converting a frame's columns to the types that their readings say. A cell that does not fit is named."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from slfn.data.columns import cells, dates, units
from slfn.data.columns.cells import Cells
from slfn.data.columns.names import names_of
from slfn.data.columns.origin import NUMBER, Origin, Reading

_DTYPE_KINDS = {"number": "biuf", "date": "M", "time": "m"}  # NumPy's letters
_EXAMPLES = {"number": "1234.5", "date": "2024-01-31 13:45", "time": "13:45"}


def typed_as_numbers(frame: pd.DataFrame) -> np.ndarray:
    """Mark the columns that have a numeric or Boolean dtype."""
    return np.array([dtype.kind in _DTYPE_KINDS["number"] for dtype in frame.dtypes.tolist()], bool)


def is_typed(dtype: np.dtype, reading: Reading) -> bool:
    """Say whether a column of this dtype needs no parsing."""
    return reading.kind not in _DTYPE_KINDS or dtype.kind in _DTYPE_KINDS[reading.kind]


def columns_at(frame: pd.DataFrame, positions: np.ndarray | list[int]) -> pd.DataFrame:
    """Select columns by position, at no cost if that is all of them."""
    return frame if np.array_equal(positions, np.arange(frame.shape[1])) else frame.iloc[:, positions]


def numbers_of(frame: pd.DataFrame, origin: Origin) -> np.ndarray:
    """Convert columns that are typed as numbers to a matrix, with NaN for missing values."""
    values = frame.to_numpy(np.float64, na_value=np.nan)
    if origin.missing:
        values = np.where(np.isin(values, cells.missing_numbers(origin.missing)), np.nan, values)
    if np.isinf(values).any():
        row, index = np.argwhere(np.isinf(values))[0]
        problem = "the value is infinite. Replace it with a number, or leave it missing."
        raise origin.error(frame.index[row], frame.columns[index], problem)
    return values


def matrix_of(frame: pd.DataFrame, numeric: np.ndarray, origin: Origin) -> np.ndarray:
    """Return a matrix of the frame's shape: the columns in the mask `numeric`, and NaN in the others."""
    if numeric.all():
        return np.array(numbers_of(frame, origin), order="F")
    values = np.full(frame.shape, np.nan, order="F")
    values[:, numeric] = numbers_of(columns_at(frame, np.flatnonzero(numeric)), origin)
    return values


def parsed(frame: pd.DataFrame, origin: Origin) -> pd.DataFrame:
    """Return the frame typed by `origin.readings`. An ignored column keeps its place, and is all NaN."""
    result = origin.mark(frame)
    for index, (name, dtype) in enumerate(zip(names_of(frame), frame.dtypes.tolist(), strict=True)):
        reading = origin.readings.get(name, NUMBER)
        if reading.kind == "ignored":
            result.isetitem(index, np.full(len(frame), np.nan))
        elif not is_typed(dtype, reading):
            result.isetitem(index, _parse_column(frame.iloc[:, index], reading, origin))
    return result


def values_of(column: pd.Series, reading: Reading, origin: Origin) -> np.ndarray:
    """Parse one column into numbers, or its dates or times into seconds."""
    frame = parsed(column.to_frame(), origin.with_readings({str(column.name): reading}))
    typed = frame.iloc[:, 0]
    return dates.seconds_of(typed) if typed.dtype.kind in "Mm" else numbers_of(frame, origin)[:, 0]


def _parse_column(column: pd.Series, reading: Reading, origin: Origin) -> np.ndarray | pd.DatetimeIndex:
    if reading.kind == "number" and column.dtype.kind == "m":
        return dates.seconds_of(column)
    if reading.kind == "date" and isinstance(column.dtype, pd.PeriodDtype):
        return pd.DatetimeIndex(column.dt.start_time)
    distinct = Cells.of(column, origin.missing)
    parse = {"number": _parse_numbers, "date": _parse_dates, "time": _parse_times}[reading.kind]
    values = parse(distinct, reading, origin)
    if (stray := np.isnan(values) & ~cells.is_blank(distinct.text)).any():
        distinct.refuse(stray, origin, _why_stray(distinct.text.filter(stray)[:1], reading, origin))
    values = values[distinct.index]
    if reading.kind == "number":
        return values
    elapsed = np.round(values * 1e6).astype("timedelta64[us]")
    if reading.kind == "time":
        return elapsed
    is_zoned = cells.matches(distinct.text, dates.ZONED).any()
    return pd.DatetimeIndex(np.datetime64(0, "us") + elapsed, tz="UTC" if is_zoned else None)


def _parse_numbers(distinct: Cells, reading: Reading, origin: Origin) -> np.ndarray:
    text = _without_unit(distinct, reading, origin) if reading.unit else distinct.text

    def parse(decimal: str = "point") -> np.ndarray:
        values = cells.to_numbers(text, decimal)
        if not reading.objects_as_text and distinct.typed_numbers.any():
            values[distinct.typed_numbers] = cells.to_numbers(text.filter(distinct.typed_numbers))
        return values

    values, ambiguous = _in_every_form(parse, reading)
    cure = "Set data.decimal to point or comma" if origin.file else "Convert the column to numbers"
    distinct.refuse(ambiguous, origin, f"may have a decimal mark or a thousands separator. {cure}.")
    return values


def _without_unit(distinct: Cells, reading: Reading, origin: Origin) -> pa.Array:
    """Return the cells without the column's unit, and refuse the first that has another."""
    split = units.split(distinct.text)
    wrong = split.has_unit & ~units.is_unit(split.units, reading.unit)
    if reading.unit_required:
        wrong |= ~split.has_unit & (np.abs(cells.to_numbers(split.numbers)) > 0)
    problem = f"is not in the column's unit, {reading.unit!r}. Write every row in one unit.{origin.advice}"
    distinct.refuse(wrong, origin, problem)
    return split.numbers


def _parse_dates(distinct: Cells, reading: Reading, origin: Origin) -> np.ndarray:
    first_year = reading.first_year or dates.POSIX_FIRST_YEAR
    seconds, ambiguous = _in_every_form(
        partial(dates.date_seconds, distinct.text, first_year=first_year), reading
    )
    orders = " or the ".join(dates.ORDERS[order] for order in reading.forms)
    cure = f"Set data.date_order to {' or '.join(reading.forms)}"
    cure = cure if origin.file else "Convert the column with pandas.to_datetime"
    distinct.refuse(ambiguous, origin, f"may have the {orders}. {cure}.")
    return seconds


def _parse_times(distinct: Cells, reading: Reading, origin: Origin) -> np.ndarray:
    seconds = dates.time_seconds(distinct.text)
    if cells.matches(distinct.text, r":\d\d:").any():
        ambiguous = cells.matches(distinct.text, r"^\d+:\d\d$") & (seconds > dates.DAY)
        problem = "may be minutes and seconds, or hours and minutes. Write it like 0:59:30."
        distinct.refuse(ambiguous, origin, problem)
    return seconds


def _in_every_form(parse: Callable[..., np.ndarray], reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """Parse in each of the reading's forms. Return the values, and a mask of those on which forms differ."""
    results = np.array([parse(form) for form in reading.forms] or [parse()])
    values = np.fmax.reduce(results)
    return values, values > np.fmin.reduce(results)


def _why_stray(text: pa.Array, reading: Reading, origin: Origin) -> str:
    """Say what is wrong with one cell that did not parse, and how to mend it."""
    if reading.kind == "number" and cells.matches(text, cells.FORMATTED_NUMBER)[0]:
        return f"is not a plain number. Write it like {_EXAMPLES['number']}.{origin.advice}"
    if reading.kind == "date" and len(reading.forms) == 1 and cells.matches(text, dates.NEEDS_ORDER)[0]:
        cure = "set data.date_order" if origin.file else "convert the column with pandas.to_datetime"
        return f"is not a date with the {dates.ORDERS[reading.forms[0]]}. Correct it, or {cure}."
    cure = "list it in data.missing if it means a missing value" if origin.file else "replace it with NaN"
    return f"is not a {reading.kind}. Write it like {_EXAMPLES[reading.kind]}, or {cure}.{origin.advice}"
