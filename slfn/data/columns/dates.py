"""Dates, times of day and durations, as seconds."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slfn.data.columns.cells import matches, plain_numbers, text_array

DAY = 86_400.0
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIRST_YEAR = 1969  # of the century that a year of two digits falls in, as POSIX has it

_FIELDS = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d(?:\d\d)?)",
    "m": r"(?P<month>\d\d?)",
    "b": rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?",
    "d": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
}
_IN_ANY_ORDER = [
    "{Y}[-/.]{m}[-/.]{d}",
    "{Y}[-/ ]{b}[-/ ]{d}",
    r"{d}\.?[-/ ]{b},?[-/ ]{y}",
    "{b}[-/ ]{d},?[-/ ]{y}",
    "{d}{b}{Y}",
    r"{Y}-(?P<month>\d\d)",
    "{b}[- ]{Y}",
]
_IN_ORDER = {"dmy": "{d}[-/.]{m}[-/.]{y}", "mdy": "{m}[-/.]{d}[-/.]{y}", "ymd": "{y}[-/.]{m}[-/.]{d}"}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_SECOND = r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
_CLOCK = rf"(?P<hour>\d+):(?P<minute>[0-5]\d){_SECOND}(?:\pZ?(?P<half>[ap])\.?m\.?)?"
_OFFSET = r"(?: ?(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
_ZONE = rf"(?: ?(?:z|utc|gmt))?{_OFFSET}(?: \(.*\))?"

# Dots need two digits in each place, or a whole year, since 1.2.10 is a version.
NEEDS_ORDER = r"^([a-z]+\.?,? )?(\d\d?[-/]\d\d?[-/]\d\d?|\d\d\.\d\d\.\d\d|\d\d?\.\d\d?\.\d{4})"
_ANY_SHAPE = re.sub(r"\?P<\w+>", "", "|".join(_IN_ANY_ORDER).format(**_FIELDS))  # a name may stand only once
_ASCTIME = r"^(\pL{3} \pL{3}) +(\d\d?) (\d\d:\d\d:\d\d(?: (?i:utc|gmt|[+-]\d{4}))?) (\d{4})$"
DATE_LIKE = rf"{NEEDS_ORDER}|{_ASCTIME}|^{_WEEKDAY}({_ANY_SHAPE})($|[ t,])"
# Here an offset must follow GMT or UTC, since 09:00-17:00 is a span of hours.
TIME = rf"^(?:(?P<days>-?\d+) days?,? \+?)?{_CLOCK}(?: ?(?:z|utc|gmt){_OFFSET})?$"
ZONED = r":\d\d.*(z|utc|gmt|[+-]\d)"


def _clock_last(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, _ASCTIME, r"\1 \2 \4 \3")


def without_clock(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(_clock_last(text), r",?[ Tt]+\d\d?:\d\d.*$", "")


def date_seconds(text: pa.Array, order: str = "dmy") -> np.ndarray:
    """Since 1970 in UTC, and NaN for what is no date. `order` says how to read 01/02/03."""
    text, seconds = pc.utf8_lower(_clock_last(text)), np.full(len(text), np.nan)
    ordered = matches(text, NEEDS_ORDER)
    for shape, tried in [(_IN_ORDER[order], ordered), *((shape, ~ordered) for shape in _IN_ANY_ORDER)]:
        if (left := tried & np.isnan(seconds)).any():
            pattern = rf"^{_WEEKDAY}{shape.format(**_FIELDS)}(?:,?[ t]+{_CLOCK}{_ZONE})?$"
            fields = _Fields(text.filter(left), pattern)
            seconds[np.flatnonzero(left)[fields.found]] = fields.date() if fields.found.any() else np.nan
    return seconds


def time_seconds(text: pa.Array) -> np.ndarray:
    """Since midnight, or of a duration, and NaN for anything else."""
    fields, seconds = _Fields(pc.utf8_lower(text), TIME), np.full(len(text), np.nan)
    if fields.found.any():
        local, ahead = fields.number("days") * DAY + fields.clock(), fields.zone()
        seconds[fields.found] = np.where(ahead, (local - ahead) % DAY, local)
    return seconds


def seconds_of(column: pd.Series) -> np.ndarray:
    """Of a column that is typed as dates or durations."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    moments = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def is_zoned(column: pd.Series) -> bool:
    return getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None) is not None


class _Fields:
    """The named groups of a pattern, in the cells where it is `found`."""

    def __init__(self, text: pa.Array, pattern: str) -> None:
        groups = pc.extract_regex(text, pattern)
        self.found = groups.is_valid().to_numpy(zero_copy_only=False)
        names = [field.name for field in groups.type]
        self._text = dict(zip(names, groups.drop_null().flatten(), strict=True))

    def number(self, name: str, absent: float = 0) -> np.ndarray | float:
        if name not in self._text:
            return absent
        return np.nan_to_num(plain_numbers(pc.replace_substring(self._text[name], ",", ".")), nan=absent)

    def clock(self) -> np.ndarray:
        hour, half = self.number("hour"), self._text["half"]
        hour = np.where(matches(half, "."), hour % 12 + 12 * matches(half, "p"), hour)
        return 3600 * hour + 60 * self.number("minute") + self.number("second")

    def zone(self) -> np.ndarray:
        """The seconds ahead of UTC."""
        ahead = 3600 * self.number("zone_hour") + 60 * self.number("zone_minute")
        return np.where(matches(self._text["sign"], "-"), -ahead, ahead)

    def date(self) -> np.ndarray:
        year, clock = self.number("year"), self.clock()
        year = np.where(matches(self._text["year"], "^..$"), _FIRST_YEAR + (year - _FIRST_YEAR) % 100, year)
        named = pc.index_in(self._text["month"], text_array(_MONTHS)).fill_null(-1).to_numpy() + 1
        month = named + self.number("month")
        months = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + np.asarray(self.number("day", 1) - 1, np.int64)
        exists = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months) & (clock <= DAY)
        return np.where(exists, days.astype(np.int64) * DAY + clock - self.zone(), np.nan)
