"""Drift warnings: how new rows differ from the training rows, counted so that each is given once."""

import warnings
from collections import Counter, defaultdict

from slfn.errors import SlfnWarning

MOST_WARNINGS = 10

# The rows for each column's name and the words that follow it in a warning. They add up over chunks.
DriftCounts = Counter[tuple[str, str]]


def warn_of_drift(drift: DriftCounts, rows: int) -> None:
    """Give one warning for each column that has drifted, out of `rows` new rows."""
    sentences_by_column = defaultdict[str, list[str]](list)
    for (name, warning), count in (+drift).most_common():
        sentences_by_column[name].append(f"In {count:,} of {rows:,} rows, {name!r} {warning}")
    messages = [" ".join(sentences) for sentences in sentences_by_column.values()]
    if len(messages) > MOST_WARNINGS:
        messages[MOST_WARNINGS:] = [f"{len(messages) - MOST_WARNINGS:,} more columns differ from training."]
    for message in messages:
        warnings.warn(message, SlfnWarning, stacklevel=2)
