"""A value that was written once is a one-off still, if its whole row was then copied."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Chunk, Source
from slfn.data.columns.categories import Counts
from slfn.data.columns.cells import Cells
from slfn.data.columns.names import names_of
from slfn.data.splits.copies import are_copies
from slfn.data.splits.outline import whole_row_keys

_MOST_COPIES = 10  # of one row; more are a case that recurs


def counting_copies_once(counts: Counts, rows: Source, row_count: int, missing: tuple[str, ...]) -> Counts:
    """The counts, with 1 for a spelling whose rows are all copies of one row, targets and all."""
    rare = {
        name: spellings
        for name, own in counts.items()
        if (spellings := {spelling for spelling, count in own.items() if 1 < count <= _MOST_COPIES})
    }
    if not rare or not (found := rows.reduce(partial(_rows_with, spellings=rare, missing=missing))):
        return counts
    sets = pd.concat(found).groupby(["column", "spelling"])
    sets = sets.agg(distinct=("key", "nunique"), count=("key", "size"), number=("number", "min"))
    equal = sets[sets["distinct"] == 1]
    firsts = equal.drop_duplicates("number")  # one row may hold the one-offs of several columns
    numbers = firsts["number"].to_numpy()
    copied = numbers[are_copies(rows, row_count, numbers, firsts["count"].to_numpy())]
    once = {name: Counter(own) for name, own in counts.items()}
    for name, spelling in equal.index[equal["number"].isin(copied)]:
        once[name][spelling] = 1
    return once


def _rows_with(chunk: Chunk, spellings: dict[str, set[str]], missing: tuple[str, ...]) -> list[pd.DataFrame]:
    """The column, the spelling, and the row's key and number, for each cell with one of these spellings."""
    names, cells = names_of(chunk.X), []
    for name, wanted in spellings.items():
        found = Cells.of(chunk.X.iloc[:, names.index(name)], missing)
        texts = found.spellings.to_pylist()
        places = np.flatnonzero(np.array([text in wanted for text in texts])[found.index])
        cells += [(name, texts[found.index[place]], place) for place in places]
    if not cells:
        return []
    table = pd.DataFrame(cells, columns=["column", "spelling", "place"])
    places, of_cell = np.unique(table["place"], return_inverse=True)
    rows = chunk.take(places)
    return [table.assign(key=whole_row_keys(rows)[of_cell], number=rows.numbers[of_cell])]
