"""How new rows differ from the training rows, counted so that each difference is told once."""

import warnings
from collections import Counter

from slfn.errors import SlfnWarning

MOST_WARNINGS = 10

# Rows for each column's name and what is the matter with it, in words that follow that name. They add up.
Surprises = Counter[tuple[str, str]]


def warn_of(surprises: Surprises, rows: int) -> None:
    found = (+surprises).most_common()
    messages = [f"In {count:,} of {rows:,} rows, {name!r} {matter}" for (name, matter), count in found]
    if len(messages) > MOST_WARNINGS:
        messages[MOST_WARNINGS:] = [f"There are {len(messages) - MOST_WARNINGS:,} more such differences."]
    for message in messages:
        warnings.warn(message, SlfnWarning, stacklevel=2)
