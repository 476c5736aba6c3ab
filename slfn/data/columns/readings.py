"""Deciding how each column is read. A declaration wins; then the reading that loses nothing."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from slfn.core.rows.blocks import Source
from slfn.data.columns import cells, dates
from slfn.data.columns.origin import NUMBER, Reading
from slfn.data.columns.profile import FEW_VALUES, ROWS_PER_CODE, Evidence, Profile
from slfn.data.columns.singletons import counting_copies_once

_MOST_TYPOS = 2
_STRAY_SHARE = 0.05
_FEWEST_TO_COUNT = 5
_IDENTIFIER_NAME = re.compile(r"(?i:^(index|row(_?num(ber)?)?)$|(^|[ _.-])id$)|[a-z]I[Dd]$")
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|day|time(stamp)?)(?![a-z]))|[a-z]Date$")
_SERIALS = 25_569, 54_789  # the years 1970 to 2050, as a spreadsheet counts days
_PANDAS_INDEX = "Unnamed: 0"


def with_typos_counted_once(profile: Profile, rows: Source) -> Profile:
    """A typo among numbers is no more a category's level for its row having been copied."""
    names, evidence = profile.names, dict(profile.evidence)
    suspects = [
        index
        for index, own in evidence.items()
        if len(own.words) <= _MOST_TYPOS < own.words.total() < profile.numbers.count[index]
    ]
    if not suspects:
        return profile
    compared = [
        index
        for index in range(len(names))
        if reading_of(profile, index).kind != "ignored"
        and (index in suspects or not _identifier(profile, index))
    ]
    rows = rows.map(lambda chunk: replace(chunk, X=chunk.X.iloc[:, compared]))
    words = {names[index]: evidence[index].words for index in suspects}
    words = counting_copies_once(words, rows, profile.rows, profile.origin.missing)
    evidence |= {index: replace(evidence[index], words=words[names[index]]) for index in suspects}
    return replace(profile, evidence=evidence)


def choose_readings(profile: Profile, inputs: list[int]) -> dict[str, Reading]:
    """For the input columns at these positions. Those that are typed as numbers are not listed."""
    readings = {profile.names[index]: reading_of(profile, index) for index in inputs}
    identifiers = {
        profile.names[index]: Reading("ignored", reason=reason)
        for index in inputs
        if readings[profile.names[index]].kind == "number" and (reason := _identifier(profile, index))
    }
    if any(reading.kind != "ignored" and name not in identifiers for name, reading in readings.items()):
        readings |= identifiers
    return {name: reading for name, reading in readings.items() if reading != NUMBER}


def readings_for(expected: dict[str, Reading], profile: Profile) -> dict[str, Reading]:
    """The kinds that training settled, in the forms that another table of those columns has."""
    return expected | {
        profile.names[index]: _with_forms(expected.get(profile.names[index], NUMBER), profile, index)
        for index in profile.evidence
    }


def serial_dates(profile: Profile) -> list[str]:
    """The columns of numbers that may be dates whose format a spreadsheet has lost."""
    numbers = profile.numbers
    within = (numbers.low > _SERIALS[0]) & (numbers.high < _SERIALS[1]) & (numbers.count > 0)
    return [profile.names[at] for at in np.flatnonzero(within) if _DATE_NAME.search(profile.names[at])]


def reading_of(profile: Profile, index: int) -> Reading:
    evidence, declared = profile.evidence.get(index), profile.origin.readings.get(profile.names[index])
    if evidence is None:
        return declared or NUMBER
    reading = declared or evidence.typed or _by_content(evidence, profile.numbers.count[index])
    return _with_forms(reading, profile, index)


def _with_forms(reading: Reading, profile: Profile, index: int) -> Reading:
    """The reading, with the forms that fit this table. A date keeps an order that it comes with."""
    if reading.kind == "number":
        return reading._replace(forms=_decimal_marks(profile, index, reading.forms))
    if reading.kind == "date" and profile.evidence[index].rows["needs order"]:
        declared = (profile.origin.date_order,) if profile.origin.date_order else ()
        return reading._replace(forms=declared or reading.forms or _date_orders(profile.evidence[index]))
    return reading


def _by_content(evidence: Evidence, numbers: int) -> Reading:
    words, distinct_numbers = evidence.rows["word"], len(evidence.numbers)
    if 2 * max(evidence.rows[order] for order in dates.ORDERS) > words + numbers:
        return Reading("date")
    if 2 * evidence.rows["time"] > words + numbers:
        return Reading("time")
    if evidence.rows["digits"] == numbers > 0 or _are_codes(evidence.possible_codes):
        return Reading("category")
    # Here any words are typos, which parsing will name. As a category, the column would lose its numbers.
    rare = not words or (words < numbers and evidence.words.total() <= _MOST_TYPOS)
    many = distinct_numbers > FEW_VALUES and (len(evidence.words) <= 5 or words <= _STRAY_SHARE * numbers)
    formatted = evidence.rows["formatted"] == words and distinct_numbers + len(evidence.words) > FEW_VALUES
    return NUMBER if rare or many or formatted else Reading("category")


def _are_codes(spellings: Counter[str]) -> bool:
    """Whether these numbers repeat, and differ in spelling where they agree in value, as 3.1 and 3.10 do."""
    if len(spellings) > max(FEW_VALUES, spellings.total() / ROWS_PER_CODE):
        return False
    text = cells.text_array([spelling for spelling, rows in spellings.items() if rows > 1])
    values = cells.to_numbers(text)
    return any((values == value).sum() > 1 for value in values[cells.matches(text, cells.CODE_LIKE)])


def _decimal_marks(profile: Profile, index: int, trained: tuple[str, ...]) -> tuple[str, ...]:
    """Those that the column shows, or else the table.

    If neither shows one, the point in 1.234 may mark thousands: between semicolons, if training had decimal
    commas, and beside a whole number such as 987 unless training had decimal points.
    """
    origin, rows = profile.origin, profile.evidence[index].rows + Counter(point=int(profile.fractions[index]))
    if origin.decimal:
        return (origin.decimal,)
    if shown := tuple(mark for mark in cells.DECIMAL_MARKS if rows[mark]) or profile.decimal_marks:
        return shown
    points = rows["lone point"] >= (1 if "point" in trained else profile.numbers.count[index])
    ambiguous = origin.semicolons or "comma" in trained or not points
    return tuple(cells.DECIMAL_MARKS) if ambiguous else ("point",)


def _date_orders(evidence: Evidence) -> tuple[str, ...]:
    """Those that read the most rows."""
    most = max(evidence.rows[order] for order in dates.ORDERS)
    spans = {order: np.ptp(ends) for order, ends in evidence.spans.items() if evidence.rows[order] == most}
    # Nearly any 31/01/24 could be in 2031, but days read as years scatter the rows over decades.
    if "ymd" in spans and any(span <= spans["ymd"] for order, span in spans.items() if order != "ymd"):
        del spans["ymd"]
    if evidence.rows["dotted"] and "dmy" in spans:
        spans.pop("mdy", None)
    return tuple(order for order in dates.ORDERS if order in spans)


def _identifier(profile: Profile, index: int) -> str | None:
    """Why the column's numbers only name its rows, if they do. Sorted, they would give away the target."""
    name, origin, numbers = profile.names[index], profile.origin, profile.numbers
    complete = numbers.count[index] >= max(_FEWEST_TO_COUNT, 0.9 * profile.rows)
    if not (numbers.whole[index] and complete) or name in origin.kept:
        return None
    cure = "data.keep makes it an input" if origin.file else "under another name it is an input"
    counts = numbers.low[index] in (0, 1) and numbers.high[index] <= 1.1 * profile.rows
    if origin.file and numbers.rising[index] and counts:
        return f"it counts the rows; {cure}"
    ordered = numbers.rising[index] or numbers.falling[index]
    if name == _PANDAS_INDEX or (ordered and _IDENTIFIER_NAME.search(name)):
        return f"an identifier; {cure}"
    return None
