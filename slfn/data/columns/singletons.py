"""Finding the singleton categories that repeat only because their whole row was duplicated."""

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
    """Return the counts with 1 for each spelling whose rows are all duplicates of one, targets included."""
    suspects = {
        name: spellings
        for name, sizes in counts.items()
        if (spellings := {spelling for spelling, size in sizes.items() if 1 < size <= _MOST_COPIES})
    }
    tables = rows.reduce(partial(_find_cells, spellings=suspects, missing=missing)) if suspects else None
    if not tables:
        return counts
    groups = pd.concat(tables).groupby(["column", "spelling"])
    groups = groups.agg(distinct=("key", "nunique"), count=("key", "size"), number=("number", "min"))
    identical = groups[groups["distinct"] == 1]
    first_rows = identical.drop_duplicates("number")  # one row may hold the singletons of several columns
    numbers = first_rows["number"].to_numpy()
    duplicated = numbers[are_copies(rows, row_count, numbers, first_rows["count"].to_numpy())]
    corrected = {name: Counter(sizes) for name, sizes in counts.items()}
    for name, spelling in identical.index[identical["number"].isin(duplicated)]:
        corrected[name][spelling] = 1
    return corrected


def _find_cells(chunk: Chunk, spellings: dict[str, set[str]], missing: tuple[str, ...]) -> list[pd.DataFrame]:
    """Tabulate each cell with one of these spellings: its column and spelling, its row's hash and number."""
    names = names_of(chunk.X)
    records = []
    for name, wanted in spellings.items():
        distinct = Cells.of(chunk.X.iloc[:, names.index(name)], missing)
        texts = distinct.spellings.to_pylist()
        is_wanted = np.array([text in wanted for text in texts])[distinct.index]
        records += [(name, texts[distinct.index[row]], row) for row in np.flatnonzero(is_wanted)]
    if not records:
        return []
    table = pd.DataFrame(records, columns=["column", "spelling", "position"])
    positions, row_of_cell = np.unique(table["position"], return_inverse=True)
    rows = chunk.take(positions)
    return [table.assign(key=whole_row_keys(rows)[row_of_cell], number=rows.numbers[row_of_cell])]
