"""Find duplicate rows: those that repeat another's inputs more often than chance would explain."""

from dataclasses import replace
from functools import partial

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.hashing import draws
from slfn.data.splits.outline import (
    EXACT_ROWS,
    AnyRows,
    among,
    cell_keys,
    count_rows,
    gathered,
    keys_only,
    row_keys,
    taken,
    weighted,
    whole_row_keys,
)

_SIGNIFICANCE = 0.05
_MAX_SHARE_OF_COPIES = 0.1  # a larger set of equal rows is a common case, and no split could place it
_MAX_SHARE_OF_REPLICATES = 0.6  # above a half, so that no fold's test targets alone can tip it
_SAMPLE_ROWS = 2**16
_SAMPLE_CELLS = 2**22


def with_copies_grouped(rows: Source) -> tuple[Source, int]:
    """Return the rows with each set of copies as a group, and the number that copy an earlier row.

    Rows that have groups or times already are split by those, and come back as they are.
    """
    if has_groups_or_times(rows):
        return rows, 0
    grouped_rows, _, copies = group_copies(rows, rows.map(with_input_keys).cached())
    return grouped_rows, copies


def has_groups_or_times(rows: Source) -> bool:
    return not rows.first(lambda chunk: chunk.groups is None and chunk.times is None)


def with_input_keys(rows: Chunk | Block) -> Chunk:
    """Do as `keys_only` does, but with one key for each row's inputs in X."""
    return replace(keys_only(rows), X=row_keys(rows.X))


def group_copies(rows: Source, keyed_rows: Source) -> tuple[Source, Source, int]:
    """Group the copies both in the rows and in what `with_input_keys` made of them, and count the copies."""
    keyed = keyed_rows.map(weighted)
    count = count_rows(keyed)
    # Sampled by their inputs, a row's copies come with it.
    rate = min(1, EXACT_ROWS / (count or 1))
    sample = gathered(keyed.map(lambda chunk: taken(chunk, rate >= chunk.X / 2**64)))
    if sample is None:
        return rows, keyed_rows, 0
    _, first_rows, set_of_row, sizes = np.unique(
        sample.X, return_index=True, return_inverse=True, return_counts=True
    )
    all_differ = len(sizes) == len(set_of_row)
    few_distinct_rows = len(sizes) < sizes.mean()  # as in a table of a few categories
    if all_differ or few_distinct_rows or _are_replicates(row_keys(sample.y), first_rows, set_of_row):
        return rows, keyed_rows, 0
    is_copy = are_copies(rows, count, sample.numbers[first_rows], sizes)[set_of_row]
    is_copy[first_rows] = False
    if not is_copy.any():
        return rows, keyed_rows, 0
    if rate < 1:
        rows = rows.map(lambda chunk: replace(chunk, groups=row_keys(chunk.X)))
        keyed_rows = keyed_rows.map(lambda chunk: replace(chunk, groups=chunk.X))
        return rows, keyed_rows, round(is_copy.sum() / rate)
    copies = np.flatnonzero(is_copy)[np.argsort(sample.numbers[is_copy])]
    originals = first_rows[set_of_row[copies]]
    group = partial(_group_with_originals, copies=sample.numbers[copies], originals=sample.numbers[originals])
    return rows.map(group), keyed_rows.map(group), len(copies)


def without_copies_of(train: Source, test: Source) -> Source:
    """Drop the test rows that `train` holds too, targets and all, unless chance explains that."""
    test_keys = gathered(test.map(_whole_row_keys))
    if test_keys is None:
        return test
    distinct_test_keys = np.unique(test_keys.X)
    train_keys = train.map(_whole_row_keys).cached()
    shared = gathered(train_keys.map(lambda chunk: taken(chunk, among(chunk.X, distinct_test_keys))))
    if shared is None:
        return test
    keys, first_rows, sizes = np.unique(shared.X, return_index=True, return_counts=True)
    p_values = _p_values(train, count_rows(train_keys), shared.numbers[first_rows], sizes, repeats=sizes)
    dropped = np.sort(test_keys.numbers[among(test_keys.X, keys[p_values < _SIGNIFICANCE])])
    return test.map(lambda chunk: taken(chunk, ~among(chunk.numbers, dropped)))


def are_copies(rows: Source, count: int, numbers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Mark the sets of equal rows that are copies. A set is given by its first row's number and its size."""
    suspect = (sizes > 1) & (sizes <= max(_MAX_SHARE_OF_COPIES * count, 4))
    if suspect.any():
        p_values = _p_values(rows, count, numbers[suspect], sizes[suspect], repeats=sizes[suspect] - 1)
        suspect[suspect] = p_values < _SIGNIFICANCE
    return suspect


def _whole_row_keys(rows: Chunk) -> Chunk | None:
    """Return a chunk with one key for each row's inputs and targets together in X."""
    keys = whole_row_keys(rows)
    return weighted(Chunk(rows.start, keys, keys, rows.weights, numbers=rows.numbers))


def _are_replicates(targets: np.ndarray, first_rows: np.ndarray, set_of_row: np.ndarray) -> bool:
    """Say whether the table is one of repeated measurements: equal inputs, with targets that differ."""
    targets_differ = np.bincount(set_of_row, targets != targets[first_rows[set_of_row]]) > 0
    return bool(targets_differ[set_of_row].mean() > _MAX_SHARE_OF_REPLICATES)


def _p_values(
    rows: Source, count: int, numbers: np.ndarray, sizes: np.ndarray, repeats: np.ndarray
) -> np.ndarray:
    """Return the probability that each numbered row is repeated so often, were the columns independent."""
    from scipy.special import gammainc

    width = rows.first(lambda chunk: cell_keys(chunk.X[:1]).shape[1])
    rate = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // width, 64)) / count
    sample = np.vstack(rows.reduce(partial(_sample_cells, rate=rate)))
    order = np.argsort(numbers)
    min_shares = np.maximum(sizes[order] / count, 0.5 / len(sample))
    look_up = partial(
        _row_probabilities, numbers=numbers[order], min_shares=min_shares, columns=np.sort(sample.T)
    )
    positions, probabilities = map(np.concatenate, zip(*rows.reduce(look_up), strict=True))
    expected_repeats = np.empty(len(numbers))
    expected_repeats[order[positions]] = count * probabilities
    return gammainc(repeats, expected_repeats)  # Poisson's upper tail


def _sample_cells(rows: AnyRows, rate: float) -> list[np.ndarray] | None:
    kept = taken(rows, draws(rows.numbers, 0, "copies") < rate)
    return None if kept is None else [cell_keys(kept.X)]


def _row_probabilities(
    rows: AnyRows, numbers: np.ndarray, min_shares: np.ndarray, columns: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """Return the positions of a chunk's rows among `numbers`, and the product of their cells' frequencies."""
    kept = taken(rows, among(rows.numbers, numbers))
    if kept is None:
        return None
    positions = numbers.searchsorted(kept.numbers)
    probabilities = np.ones(len(kept.numbers))
    for cells, column in zip(cell_keys(kept.X).T, columns, strict=True):
        shares = (column.searchsorted(cells, "right") - column.searchsorted(cells)) / len(column)
        probabilities *= np.maximum(shares, min_shares[positions])
    return [(positions, probabilities)]


def _group_with_originals(rows: AnyRows, copies: np.ndarray, originals: np.ndarray) -> AnyRows:
    """Set each row's group to its own number or, for a copy, to that of its original."""
    original_numbers = originals.take(copies.searchsorted(rows.numbers), mode="clip")
    return replace(rows, groups=np.where(among(rows.numbers, copies), original_numbers, rows.numbers))
