"""Deciding each column's type. A declaration wins; then the type that loses nothing of the cells."""

import re
from dataclasses import replace

import numpy as np

from slfn.core.rows.blocks import Source
from slfn.data.columns import codes, dates, units
from slfn.data.columns.cells import FEW_VALUES
from slfn.data.columns.evidence import Evidence
from slfn.data.columns.formats import with_format
from slfn.data.columns.identifiers import why_identifier
from slfn.data.columns.origin import NUMBER, Reading
from slfn.data.columns.profile import Profile
from slfn.data.columns.singletons import counting_copies_once

_MOST_TYPOS = 2  # rows
_MOST_STRAY_WORDS = 5  # distinct ones, among many numbers
_STRAY_SHARE = 0.05
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|day|time(stamp)?)(?![a-z]))|[a-z]Date$")
_SERIALS = 25_569, 54_789  # the years 1970 to 2050, as a spreadsheet counts days


def choose_readings(profile: Profile, inputs: list[int]) -> dict[str, Reading]:
    """Decide how to read the input columns at these positions. Plain typed numbers are not listed."""
    readings = {profile.names[index]: reading_of(profile, index) for index in inputs}
    identifiers = {}
    for index in inputs:
        name = profile.names[index]
        is_bare_number = readings[name].kind == "number" and not readings[name].unit
        if is_bare_number and (reason := why_identifier(profile, index)):
            identifiers[name] = Reading("ignored", reason=reason)
    if any(reading.kind != "ignored" and name not in identifiers for name, reading in readings.items()):
        readings |= identifiers
    return {name: reading for name, reading in readings.items() if reading != NUMBER}


def readings_for(expected: dict[str, Reading], profile: Profile) -> dict[str, Reading]:
    """Return the readings that training settled, in the formats of another table with those columns."""
    readings = dict(expected)
    for index in profile.evidence:
        name = profile.names[index]
        readings[name] = with_format(expected.get(name, NUMBER), profile, index)
    return readings


def reading_of(profile: Profile, index: int) -> Reading:
    """Decide the type and format of the column at `index`."""
    declared = profile.origin.readings.get(profile.names[index])
    evidence = profile.evidence.get(index)
    if evidence is None:
        return declared or NUMBER
    return with_format(declared or evidence.typed or _by_content(profile, index), profile, index)


def reading_of_target(profile: Profile, index: int) -> Reading:
    """Decide how to read a target, in which a few values with a unit, such as 1 to 5 stars, are labels."""
    reading = reading_of(profile, index)
    if reading.unit and len(profile.evidence[index].words) <= FEW_VALUES:
        return reading._replace(kind="category")  # the unit stays, in case the user asks for regression
    return reading


def _by_content(profile: Profile, index: int) -> Reading:
    evidence = profile.evidence[index]
    words = evidence.rows["word"]
    numbers = int(profile.numbers.count[index]) - evidence.rows["unit"]  # bare ones, typed chunks included
    date_rows = max(evidence.rows[order] for order in dates.ORDERS)
    if 2 * date_rows > words + numbers and evidence.rows["month and day"] < date_rows:
        return Reading("date")
    if 2 * evidence.rows["time"] > words + numbers:
        return Reading("time")
    if _are_codes(profile, index, numbers):
        return Reading("category")
    if with_unit := _number_with_unit(evidence, numbers):
        return with_unit
    # Here any words are typos, which parsing will name. As a category, the column would lose its numbers.
    only_typos = not words or (words < numbers and evidence.words.total() <= _MOST_TYPOS)
    few_strays = len(evidence.words) <= _MOST_STRAY_WORDS or words <= _STRAY_SHARE * numbers
    many_numbers = len(evidence.numbers) > FEW_VALUES
    all_formatted = evidence.rows["formatted"] == words and _has_many_values(evidence)
    return NUMBER if only_typos or (many_numbers and few_strays) or all_formatted else Reading("category")


def _has_many_values(evidence: Evidence) -> bool:
    return len(evidence.numbers) + len(evidence.words) > FEW_VALUES


def _are_codes(profile: Profile, index: int, numbers: int) -> bool:
    """Say whether the column's numbers are codes. `numbers` counts the rows that hold one."""
    name, evidence = profile.names[index], profile.evidence[index]
    if name in profile.origin.numeric:
        return False
    only_digits = evidence.rows["digits"] == numbers > 0
    if only_digits and (name in profile.origin.text or evidence.rows["leading zero"] > _MOST_TYPOS):
        return True
    is_complete = evidence.all_numbers is not None or len(evidence.numbers) <= FEW_VALUES
    return is_complete and codes.spelling_matters(evidence.possible_codes)


def _number_with_unit(evidence: Evidence, bare_numbers: int) -> Reading | None:
    """Return the reading of numbers with one unit, also where parsing should name some rows as faults."""
    if not evidence.units:
        return None
    unit_rows = units.merge_spellings(evidence.units)
    unit, rows = unit_rows.most_common(1)[0]
    bare_numbers -= evidence.rows["zero"]  # zero is zero in any unit
    strays = evidence.rows["word"] - rows + bare_numbers
    if _has_many_values(evidence):
        few_kinds = len(unit_rows) - 1 + len(evidence.other_words) <= _MOST_STRAY_WORDS
        lettered = any(re.fullmatch("[A-Z]", other) for other in unit_rows)  # as seats are: 12A, 12B
        is_number = strays <= _STRAY_SHARE * rows or (few_kinds and not lettered)
    else:
        is_number = strays <= min(_MOST_TYPOS, _STRAY_SHARE * rows)
    if not is_number:
        return None
    return Reading("number", unit=unit, unit_required=True) if rows >= bare_numbers else NUMBER


def with_typos_counted_once(profile: Profile, rows: Source) -> Profile:
    """Count a word among numbers once if only duplicate rows repeat it, so that it is still a typo."""
    names, evidence = profile.names, dict(profile.evidence)
    suspects = [
        index
        for index, column in evidence.items()
        if len(column.words) <= _MOST_TYPOS < column.words.total() < profile.numbers.count[index]
    ]
    if not suspects:
        return profile
    compared = [
        index
        for index in range(len(names))
        if reading_of(profile, index).kind != "ignored"
        and (index in suspects or not why_identifier(profile, index))
    ]
    rows = rows.map(lambda chunk: replace(chunk, X=chunk.X.iloc[:, compared]))
    words = {names[index]: evidence[index].words for index in suspects}
    words = counting_copies_once(words, rows, profile.rows, profile.origin.missing)
    evidence |= {index: replace(evidence[index], words=words[names[index]]) for index in suspects}
    return replace(profile, evidence=evidence)


def serial_dates(profile: Profile) -> list[str]:
    """List the numeric columns that may be dates whose format a spreadsheet has lost."""
    numbers = profile.numbers
    in_range = (numbers.low > _SERIALS[0]) & (numbers.high < _SERIALS[1]) & (numbers.count > 0)
    names = [profile.names[index] for index in np.flatnonzero(in_range)]
    return [name for name in names if _DATE_NAME.search(name)]
