"""Parsing dates, times of day and durations into seconds."""

import re
from collections.abc import Collection
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slfn.data.columns.cells import matches, plain_numbers, text_array

DAY = 86_400.0
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
POSIX_FIRST_YEAR = 1969  # POSIX puts a two-digit year in 1969 to 2068
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_FIELDS = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d(?:\d\d)?)",
    "C": r"(?P<year>(?:1[6-9]|2[01])\d\d)",  # where there is no day, only a likely year makes a date
    "m": r"(?P<month>\d\d?)",
    "mm": r"(?P<month>\d\d)",
    "b": rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?",
    "d": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
    "q": r"(?P<quarter>[1-4])",
}
# The shapes that have one meaning. A month, a quarter or a week stands for its first day.
_UNAMBIGUOUS = [
    "{Y}[-/.]{m}[-/.]{d}",
    "{Y}[-/ ]{b}[-/ ]{d}",
    r"{d}\.?[-/ ]{b},?[-/ ]{y}",
    "{b}[-/ ]{d},?[-/ ]{y}",
    "{d}{b}{Y}",
    r"{Y}-{mm}-(?P<day>\d\d)/\d\d\d\d-\d\d-\d\d",  # a week, as pandas writes it
    "{Y}-{mm}",
    "{C}(?:[-/]| ?m){m}",
    "{C}[-/ ]?{b}",
    "{m}/{C}",
    "{mm}-{C}",
    "{b},?[-/ ]?{Y}",
    r"{b}(?:[-/ ]| ?')(?P<year>\d\d)",
    "{C}[-/ ]?q{q}",
    "q{q}[-/ ]?{C}",
    r"{C}[- ]?w(?P<week>[0-4]?\d|5[0-3])",
]
_BY_ORDER = {"dmy": "{d}[-/.]{m}[-/.]{y}", "mdy": "{m}[-/.]{d}[-/.]{y}", "ymd": "{y}[-/.]{m}[-/.]{d}"}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_SECOND = r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
_CLOCK = rf"(?P<hour>\d+):(?P<minute>[0-5]\d){_SECOND}(?:\pZ?(?P<half>[ap])\.?m\.?)?"
_OFFSET = r"(?: ?(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
_ZONE = rf"(?: ?(?:z|utc|gmt))?{_OFFSET}(?: \(.*\))?"

# Dots need two digits in each place, or a whole year, since 1.2.10 is a version.
NEEDS_ORDER = r"^([a-z]+\.?,? )?(\d\d?[-/]\d\d?[-/]\d\d?|\d\d\.\d\d\.\d\d|\d\d?\.\d\d?\.\d{4})"
MONTH_AND_DAY = r"^[a-z]+\.?[-/ ](0[1-9]|[12]\d|3[01])$"  # Aug-01 may be the 1st of August, or August 2001
_ANY_SHAPE = re.sub(r"\?P<\w+>", "", "|".join(_UNAMBIGUOUS).format(**_FIELDS))  # a name may stand only once
_ASCTIME = r"^([A-Za-z]{3} [A-Za-z]{3}) +(\d\d?) (\d\d:\d\d:\d\d(?: (?i:utc|gmt|[+-]\d{4}))?) (\d{4})$"
DATE_LIKE = rf"{NEEDS_ORDER}|{_ASCTIME}|^{_WEEKDAY}({_ANY_SHAPE})($|[ t,])"
# Here an offset must follow GMT or UTC, since 09:00-17:00 is a span of hours.
TIME = rf"^(?:(?P<days>-?\d+) days?,? \+?)?{_CLOCK}(?: ?(?:z|utc|gmt){_OFFSET})?$"
ZONED = r":\d\d.*(z|utc|gmt|[+-]\d)"


def without_clock(text: pa.Array) -> pa.Array:
    """Remove the time of day from each date."""
    return pc.replace_substring_regex(_with_clock_last(text), r",?[ Tt]+\d\d?:\d\d.*$", "")


def _with_clock_last(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, _ASCTIME, r"\1 \2 \4 \3")


def date_seconds(text: pa.Array, order: str = "dmy", first_year: int = POSIX_FIRST_YEAR) -> np.ndarray:
    """Parse dates into seconds since 1970 in UTC. Any other cell gives NaN.

    `order` says how to read 01/02/03. A two-digit year falls in the hundred years from `first_year`.
    """
    text = pc.utf8_lower(_with_clock_last(text))
    seconds = np.full(len(text), np.nan)
    needs_order = matches(text, NEEDS_ORDER)
    others = ~needs_order & matches(text, r"\d")
    shapes = [(_BY_ORDER[order], needs_order), *((shape, others) for shape in _UNAMBIGUOUS)]
    for shape, candidates in shapes:
        unparsed = np.flatnonzero(candidates & np.isnan(seconds))
        if not len(unparsed):
            continue
        pattern = rf"^{_WEEKDAY}{shape.format(**_FIELDS)}(?:,?[ t]+{_CLOCK}{_ZONE})?$"
        fields = _Fields(text.take(unparsed), pattern)
        if fields.matched.any():
            seconds[unparsed[fields.matched]] = fields.date(first_year)
    return seconds


def time_seconds(text: pa.Array) -> np.ndarray:
    """Parse times of day into seconds since midnight, and durations into seconds. Other cells give NaN."""
    fields = _Fields(pc.utf8_lower(text), TIME)
    seconds = np.full(len(text), np.nan)
    if fields.matched.any():
        local = fields.number("days") * DAY + fields.clock()
        offset = fields.utc_offset()
        seconds[fields.matched] = np.where(offset, (local - offset) % DAY, local)
    return seconds


def seconds_of(column: pd.Series) -> np.ndarray:
    """Convert a column that is typed as dates or durations to seconds."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    moments = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def is_zoned(column: pd.Series) -> bool:
    """Say whether a column of typed dates has a time zone."""
    return getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None) is not None


def years_of(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64) + 1970


def first_year_for(two_digit_years: Collection[int], all_past: bool) -> int:
    """Choose the hundred years in which these two-digit years lie closest together.

    Of equal choices, the latest wins whose dates begin by next year or, if `all_past`, end by this year.
    """
    digits = np.array(list(two_digit_years))
    this_year = date.today().year
    choices = [first + (digits - first) % 100 for first in range(POSIX_FIRST_YEAR, 1899, -1)]
    if all_past:
        choices = [years for years in choices if years.max() <= this_year]
    years = min((years for years in choices if years.min() <= this_year + 1), key=np.ptp)
    return first_year_around(int(years.min()), int(years.max()))


def first_year_around(earliest: int, latest: int) -> int:
    """Choose hundred years that hold these years, with most of the spare ones after them."""
    if earliest >= POSIX_FIRST_YEAR and latest < POSIX_FIRST_YEAR + 100:
        return POSIX_FIRST_YEAR
    spare = 99 - (latest - earliest)
    return earliest - spare // 4 if spare >= 0 else latest - 99


class _Fields:
    """The named groups of a pattern, in the cells that it `matched`."""

    def __init__(self, text: pa.Array, pattern: str) -> None:
        groups = pc.extract_regex(text, pattern)
        self.matched = groups.is_valid().to_numpy(zero_copy_only=False)
        names = [field.name for field in groups.type]
        self._text = dict(zip(names, groups.drop_null().flatten(), strict=True))

    def number(self, name: str, absent: float = 0) -> np.ndarray | float:
        if name not in self._text:
            return absent
        return np.nan_to_num(plain_numbers(pc.replace_substring(self._text[name], ",", ".")), nan=absent)

    def clock(self) -> np.ndarray:
        """Return the time of day in seconds."""
        hour = self.number("hour")
        half = self._text["half"]
        hour = np.where(matches(half, "."), hour % 12 + 12 * matches(half, "p"), hour)
        return 3600 * hour + 60 * self.number("minute") + self.number("second")

    def utc_offset(self) -> np.ndarray:
        """Return the seconds by which the time zone is ahead of UTC."""
        offset = 3600 * self.number("zone_hour") + 60 * self.number("zone_minute")
        return np.where(matches(self._text["sign"], "-"), -offset, offset)

    def date(self, first_year: int) -> np.ndarray:
        """Return the seconds since 1970 in UTC, and NaN for a date that does not exist."""
        year = self.number("year")
        year = np.where(matches(self._text["year"], "^..$"), first_year + (year - first_year) % 100, year)
        month = self._month()
        months = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + np.asarray(self.number("day", 1) - 1, np.int64)
        clock = self.clock()
        exists = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months) & (clock <= DAY)
        if "week" in self._text:  # ISO week 1 holds the 4th of January
            first_monday = np.busday_offset(days + 3, 0, roll="backward", weekmask="Mon")
            days = first_monday + 7 * np.asarray(self.number("week") - 1, np.int64)
        return np.where(exists, days.astype(np.int64) * DAY + clock - self.utc_offset(), np.nan)

    def _month(self) -> np.ndarray | float:
        if "month" not in self._text:
            return 3 * self.number("quarter", 1) - 2
        by_name = pc.index_in(self._text["month"], text_array(_MONTHS)).fill_null(-1).to_numpy() + 1
        return by_name + self.number("month")
