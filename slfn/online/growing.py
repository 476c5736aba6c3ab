"""Extending the encoder in online learning, by new columns, categories, missing values and date cycles."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import chunks_of
from slfn.data.columns import categories
from slfn.data.columns.dates import DAY
from slfn.data.columns.encoding import MAX_STREAMED_CATEGORIES, TableEncoder
from slfn.data.columns.kinds import Category, Column, Date, Ignored, Input, Number, Text
from slfn.data.columns.names import loose_name, names_of
from slfn.data.columns.statistics import EMPTY, cycles_within, fit_columns


class Growth(NamedTuple):
    """An extended encoder, and how its inputs relate to those of the old one."""

    encoder: TableEncoder
    kept: np.ndarray  # which of its inputs are the old encoder's
    earlier: np.ndarray  # for the others, the value on all the earlier rows
    adds_cycle: bool  # whose values on the earlier rows are lost, so that 0 only stands in for them


def grown(encoder: TableEncoder, recent: pd.DataFrame) -> Growth | None:
    """Extend an encoder by what is new in the recent rows. Return None if nothing is."""
    typed = encoder.read(recent)
    late = _late_columns(encoder, recent)
    has_missing = dict(
        zip(encoder.readings, np.isnan(encoder.numbers(typed)).any(axis=0).tolist(), strict=True)
    )
    unseen = [Ignored(name, EMPTY) for name in late if name not in encoder.names]
    columns: list[Column] = []
    kept, earlier = [], []
    adds_cycle = False
    for old in [*encoder.columns, *unseen]:
        new: Column = old
        if isinstance(old, Ignored):
            new = late.get(old.name, old)
        elif isinstance(old, Category):
            new = _with_categories(old, typed[old.name], tuple(encoder.missing))
        elif isinstance(old, Text):
            pass  # its scores stay as they were fitted
        elif has_missing[old.name] and not old.add_indicator:
            new = replace(old, add_indicator=True)
        elif type(old) is Date:
            new = _with_cycles(old, old.numbers(typed[old.name], encoder.missing))
            adds_cycle |= new.width > old.width
        columns.append(new)
        kept += _kept_inputs(old, new)
        earlier += _inputs_if_missing(new) if isinstance(old, Ignored) else [0.0] * (new.width - old.width)
    if not earlier:
        return None
    return Growth(replace(encoder, columns=columns), np.array(kept), np.array(earlier), adds_cycle)


def _kept_inputs(old: Column, new: Column) -> list[bool]:
    """Mark the inputs that a column had before. New ones come last, but ahead of an old indicator."""
    indicators = int(getattr(old, "add_indicator", False))
    return [True] * (old.width - indicators) + [False] * (new.width - old.width) + [True] * indicators


def _with_cycles(column: Date, seconds: np.ndarray) -> Date:
    """Add the cycles that the dates have now gone round. The column's fill stands for the stream's start."""
    dates = seconds[~np.isnan(seconds)]
    periods = cycles_within(np.ptp(np.append(dates, column.fill)), bool((dates % DAY > 0).any()))
    return replace(column, periods=[*column.periods, *(p for p in periods if p not in column.periods)])


def _late_columns(encoder: TableEncoder, recent: pd.DataFrame) -> dict[str, Input]:
    """Fit the columns that are new, or that had too little to learn from. Earlier rows count as missing."""
    reasons_to_wait = (EMPTY, categories.SELDOM_REPEATED)
    settled = {
        loose_name(column.name)
        for column in encoder.columns
        if getattr(column, "reason", None) not in reasons_to_wait
    }
    frame = recent.loc[:, [loose_name(name) not in settled for name in names_of(recent)]]
    if not frame.shape[1]:
        return {}
    late: dict[str, Input] = {}
    for column in fit_columns(chunks_of(frame, np.zeros(len(frame))))[0]:
        if isinstance(column, Category):
            late[column.name] = replace(column, indexed=False)
        elif isinstance(column, Number | Date):
            late[column.name] = replace(column, add_indicator=True)
    return late


def _with_categories(column: Category, recent: pd.Series, missing: tuple[str, ...]) -> Category:
    """Add the new categories that occur at least twice in the recent rows."""
    counts = categories.count_spellings(recent, missing)
    for known in counts.keys() & column.spellings.keys():
        del counts[known]
    usual = categories.usual_spellings(counts, exact=False)
    codes = dict(column.codes)
    repeated = [category for category in dict.fromkeys(usual.values()) if counts[category] > 1]
    code_of = dict(zip(repeated, range(column.n_categories, MAX_STREAMED_CATEGORIES), strict=False))
    codes |= {spelling: code_of[category] for spelling, category in usual.items() if category in code_of}
    return replace(column, codes=codes) if code_of and not column.indexed else column


def _inputs_if_missing(column: Column) -> list[float]:
    """Return the inputs that a column gives for a missing value."""
    if isinstance(column, Ignored | Category):
        return [0.0] * column.width
    return TableEncoder([column]).transform(pd.DataFrame({column.name: [None]}))[0].tolist()
