"""How new rows differ from the training rows, counted so that each difference is told once."""

import warnings
from collections import Counter, defaultdict

from slfn.errors import SlfnWarning

MOST_WARNINGS = 10

# Rows for each column's name and what is the matter with it, in words that follow that name. They add up.
DriftCounts = Counter[tuple[str, str]]


def warn_of_drift(drift: DriftCounts, rows: int) -> None:
    """One warning for each column."""
    sentences = defaultdict[str, list[str]](list)
    for (name, matter), count in (+drift).most_common():
        sentences[name].append(f"In {count:,} of {rows:,} rows, {name!r} {matter}")
    messages = [" ".join(own) for own in sentences.values()]
    if len(messages) > MOST_WARNINGS:
        messages[MOST_WARNINGS:] = [f"{len(messages) - MOST_WARNINGS:,} more columns differ from training."]
    for message in messages:
        warnings.warn(message, SlfnWarning, stacklevel=2)
