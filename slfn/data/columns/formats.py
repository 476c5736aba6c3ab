"""Choosing the format of a column whose type is known: its decimal mark, or its date order and century."""

import re
from collections import Counter

import numpy as np

from slfn.data.columns import cells, dates, units
from slfn.data.columns.evidence import Evidence
from slfn.data.columns.origin import Reading
from slfn.data.columns.profile import Profile

_BOTH_MARKS = tuple(cells.DECIMAL_MARKS)
_BIRTH_NAME = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])", re.IGNORECASE)


def with_format(reading: Reading, profile: Profile, index: int) -> Reading:
    """Complete the reading of the column at `index` with the format that it has in the profiled table.

    `reading` may come with the format that it had in training.
    """
    if reading.kind == "number":
        return _with_number_format(reading, profile, index)
    if reading.kind == "date":
        return _with_date_format(reading, profile, index)
    return reading


def _with_number_format(reading: Reading, profile: Profile, index: int) -> Reading:
    evidence = profile.evidence[index]
    marks = _decimal_marks(reading, profile, index)
    separators = "".join(separator for separator in ".," if evidence.rows[separator])
    is_plain = marks == ("point",) and separators == "."  # as programs write numbers, so nothing to remember
    return reading._replace(
        forms=marks,
        separators="" if is_plain or len(marks) > 1 else separators,
        unit_required=reading.unit_required and bool(evidence.units),
    )


def _decimal_marks(trained: Reading, profile: Profile, index: int) -> tuple[str, ...]:
    """Return the decimal marks that may apply. With both, a cell such as 1,234 is refused.

    The user's setting decides first; then the column's own cells, its format in training, its currency, and
    the table's other columns.
    """
    origin = profile.origin
    if origin.decimal:
        return (origin.decimal,)
    rows = profile.evidence[index].rows + Counter(point=int(profile.fractions[index]))
    if proven := tuple(mark for mark in _BOTH_MARKS if rows[mark]):
        return proven
    in_doubt = {separator for separator in ".," if rows[f"lone {separator}"]}
    if trained.separators and in_doubt <= set(trained.separators):
        # A new file may come from another program. Its other columns tell, and most programs write points.
        in_file = profile.decimal_marks or (("point",) if "." in in_doubt else trained.forms)
        has_changed = origin.file and in_doubt and trained.forms[0] not in in_file
        return _BOTH_MARKS if has_changed else trained.forms
    if in_doubt == {","} and units.comma_is_thousands(trained.unit):
        return ("point",)
    if profile.decimal_marks:
        return profile.decimal_marks
    # The point in 1.234 may mark thousands between semicolons, if training had decimal commas, and beside a
    # whole number such as 987 unless training had decimal points.
    needed = 1 if "point" in trained.forms else profile.numbers.count[index]
    is_ambiguous = origin.semicolons or "comma" in trained.forms or rows["lone ."] < needed
    return _BOTH_MARKS if is_ambiguous else ("point",)


def _with_date_format(reading: Reading, profile: Profile, index: int) -> Reading:
    """Choose the order of day, month and year, and the century. Those that training settled are kept."""
    evidence = profile.evidence[index]
    if evidence.rows["needs order"]:
        declared = (profile.origin.date_order,) if profile.origin.date_order else ()
        reading = reading._replace(forms=declared or reading.forms or _date_orders(evidence))
    orders = reading.forms or dates.ORDERS
    short_years = {year for order, year in evidence.short_years if order in orders}
    if reading.first_year is None and short_years:
        all_past = bool(_BIRTH_NAME.search(profile.names[index]))
        reading = reading._replace(first_year=dates.first_year_for(short_years, all_past))
    return reading


def _date_orders(evidence: Evidence) -> tuple[str, ...]:
    """Return the orders of day, month and year that read the most rows."""
    most = max(evidence.rows[order] for order in dates.ORDERS)
    spans = {order: np.ptp(ends) for order, ends in evidence.spans.items() if evidence.rows[order] == most}
    # Nearly any 31/01/24 could be in 2031, but days read as years scatter the rows over decades.
    if "ymd" in spans and any(span <= spans["ymd"] for order, span in spans.items() if order != "ymd"):
        del spans["ymd"]
    if evidence.rows["dotted"] and "dmy" in spans:
        spans.pop("mdy", None)
    return tuple(order for order in dates.ORDERS if order in spans)
