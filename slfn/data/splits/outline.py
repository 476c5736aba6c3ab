"""Hash rows and cells to 64-bit keys, which are equal where the values are, and select rows by mask."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any, TypeVar

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.hashing import mixed

# Up to this many rows are compared exactly. More are represented by a sample, so that memory stays flat.
EXACT_ROWS = 2**20
_SPARSE_CELLS = 256

AnyRows = TypeVar("AnyRows", Chunk, Block)


def keys_of(values: np.ndarray) -> np.ndarray:
    """Return a key for each value of a column. Whole numbers are their own keys."""
    if values.dtype.kind in "biu":
        return values.astype(np.uint64)
    if values.dtype.kind == "f":
        return (values.astype(np.float64) + 0.0).view(np.uint64)
    distinct, codes = np.unique(values.astype(str), return_inverse=True)
    digests = b"".join(blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in distinct)
    return np.frombuffer(digests, np.uint64)[codes]


def cell_keys(X: Any) -> np.ndarray:
    """Return a key for each cell, as rows × cells. The columns of a wide sparse matrix share cells."""
    if hasattr(X, "iloc"):
        from pandas.util import hash_pandas_object

        # A wide table is mostly numbers, and one call takes them all.
        numeric = np.array([dtype.kind in "biuf" for dtype in X.dtypes.tolist()], bool)
        if numeric.all():
            return cell_keys(X.to_numpy(np.float64, na_value=np.nan))
        keys = np.empty(X.shape, np.uint64)
        keys[:, numeric] = cell_keys(X.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan))
        for index in np.flatnonzero(~numeric):
            keys[:, index] = hash_pandas_object(X.iloc[:, index], index=False)
        return keys
    if not hasattr(X, "tocoo"):
        return keys_of(X.ravel()).reshape(X.shape)
    entries = X.tocoo()
    cells = np.zeros((X.shape[0], min(X.shape[1], _SPARSE_CELLS)), np.uint64)
    terms = mixed(keys_of(entries.data) + mixed(entries.col.astype(np.uint64))) * (entries.data != 0)
    np.add.at(cells, (entries.row, entries.col % _SPARSE_CELLS), terms)
    return cells


def row_keys(X: Any) -> np.ndarray:
    """Return a key for each row, from all its cells."""
    is_plain = isinstance(X, np.ndarray) and X.dtype in (np.float32, np.float64, np.uint64)
    words = np.ascontiguousarray(X if is_plain else cell_keys(X)).view(np.uint32)
    return mixed(np.einsum("ij,j->i", words, _multipliers(words.shape[1])))


@lru_cache(maxsize=4)
def _multipliers(count: int) -> np.ndarray:
    return mixed(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)


def target_keys(rows: Chunk | Block) -> np.ndarray:
    """Return a key for each target of each row. A block's outputs count as one target."""
    if isinstance(rows, Block):
        return row_keys(rows.T)[:, None]
    return cell_keys(rows.y)


def whole_row_keys(chunk: Chunk) -> np.ndarray:
    """Return a key for each row's inputs and targets together."""
    return row_keys(chunk.X) ^ row_keys(target_keys(chunk))


def keys_only(rows: Chunk | Block) -> Chunk:
    """Reduce rows to what a split needs: keys for the targets and the groups, and no inputs."""
    y = target_keys(rows)
    keyed = Chunk(rows.start, np.empty((len(y), 0)), y, rows.weights, **rows.identity())
    return keyed if rows.groups is None else replace(keyed, groups=keys_of(rows.groups))


def weighted(rows: AnyRows) -> AnyRows | None:
    """Drop the rows of weight 0."""
    return rows if rows.weights is None else taken(rows, rows.weights != 0)


def taken(rows: AnyRows, kept: np.ndarray) -> AnyRows | None:
    """Return the rows that a mask keeps or, if there are none, None, which a source drops."""
    if not kept.any():
        return None
    if kept.all():
        return rows
    if isinstance(rows, Block):
        return batches.take(rows, kept)  # type: ignore[return-value]
    return rows.take(kept.nonzero()[0])


def gathered(keyed_rows: Source) -> Chunk | None:
    """Join chunks of keys into one, without the weights."""
    pieces: Sequence[Chunk] | None = keyed_rows.reduce(lambda chunk: [chunk])
    if not pieces:
        return None
    names = ["X", "y", *pieces[0].identity()]
    return Chunk(0, **{name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in names})


def count_rows(rows: Source | None) -> int:
    return (rows and rows.reduce(lambda chunk: len(chunk.numbers))) or 0


def among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Mark the keys that a sorted array holds. `np.isin` would sort it again for every chunk."""
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return ordered.take(ordered.searchsorted(keys), mode="clip") == keys
