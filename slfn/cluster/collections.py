"""Dask arrays and DataFrames as rows to fit on or to predict."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from slfn.cluster.source import ClusterSource, Group, as_graph_node, on_worker, persist, unpickled
from slfn.core.rows.blocks import CHUNK_ROWS, GROUP_CHUNKS, Chunk, chunks_of, common_length
from slfn.errors import SlfnError

GROUP_ROWS = CHUNK_ROWS * GROUP_CHUNKS
_NO_ROWS = "The Dask collection has no rows. Check the filters that made it."

Span = tuple[int, int]  # where some rows start and stop in a partition


def is_dask(X: Any) -> bool:
    """Tell whether X is a Dask collection, without importing Dask."""
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "to_delayed")


def dask_rows(X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> ClusterSource:
    """Make a source of Dask collections. Rows are matched by position, and cut as they are in memory."""
    import dask

    given = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
    lazy = {name: _partitions(data) for name, data in given.items() if data is not None}
    # Computed once and together: a lazy shuffle need not give the same order twice.
    persisted = iter(persist([partition for partitions in lazy.values() for partition in partitions]))
    kept = {name: [next(persisted) for _ in partitions] for name, partitions in lazy.items()}
    edges = {
        name: [0, *accumulate(dask.compute(*map(dask.delayed(_length), partitions)))]
        for name, partitions in kept.items()
    }
    rows = common_length({name: edges[name][-1] for name in kept})
    if not rows:
        raise SlfnError(_NO_ROWS)
    placed = []
    for start in range(0, rows, GROUP_ROWS):
        pieces, spans = zip(*(_cut(kept[name], edges[name], start) for name in kept), strict=True)
        placed.append(Group(pieces, partial(_chunks, start, dict(zip(kept, spans, strict=True)))))
    return ClusterSource(lambda: placed)


def _length(partition: Any) -> int:
    return partition.shape[0]


def _is_table(data: Any) -> bool:
    return hasattr(data, "divisions")


def _partitions(data: Any) -> list[Any]:
    """Return an array or a table as a list of delayed partitions, each of whole rows."""
    import dask

    if not is_dask(data):
        data = data if hasattr(data, "shape") else np.asarray(data)
        runs = (_rows(data, start, start + GROUP_ROWS) for start in range(0, data.shape[0], GROUP_ROWS))
        return [dask.delayed(run, pure=False, traverse=False) for run in runs]
    # Unoptimised, X and y keep sharing the steps that made them.
    if _is_table(data):
        return data.to_delayed(optimize_graph=False)
    if data.ndim not in (1, 2):
        raise SlfnError(
            f"A Dask array of {data.ndim} dimensions is not a table. Reshape it to rows × columns."
        )
    whole_rows = data.rechunk({1: -1}) if data.ndim == 2 and data.numblocks[1] > 1 else data
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _cut(partitions: list[Any], edges: list[int], start: int) -> tuple[Any, Span]:
    """Return one group's rows. Each partition is cut on its own worker, so that only the piece moves."""
    import dask

    stop = min(start + GROUP_ROWS, edges[-1])
    cuts = [
        (partitions[i], (max(start - edges[i], 0), stop - edges[i]))
        for i in range(bisect_right(edges, start) - 1, bisect_right(edges, stop - 1))
        if edges[i] < edges[i + 1]
    ]
    if len(cuts) == 1:
        return cuts[0]
    return dask.delayed(_joined)(*(dask.delayed(_rows)(partition, *span) for partition, span in cuts)), (
        0,
        GROUP_ROWS,
    )


def _rows(partition: Any, start: int, stop: int) -> Any:
    if hasattr(partition, "iloc"):
        return partition.iloc[start:stop]
    return (partition.tocsr() if hasattr(partition, "tocsr") else partition)[start:stop]


def _joined(*pieces: Any) -> Any:
    import pandas as pd
    import scipy.sparse

    if hasattr(pieces[0], "iloc"):
        return pd.concat(pieces)
    return scipy.sparse.vstack(pieces, "csr") if scipy.sparse.issparse(pieces[0]) else np.concatenate(pieces)


def _chunks(start: int, spans: dict[str, Span], *partitions: Any) -> list[Chunk]:
    given = {
        name: _rows(partition, *span)
        for (name, span), partition in zip(spans.items(), partitions, strict=True)
    }
    X = _aligned(given.pop("X"))
    weights = given.pop("sample_weight", None)
    weights = None if weights is None else _aligned(np.asarray(weights, np.float64))
    columns = {name: _aligned(np.asarray(values)) for name, values in given.items()}
    chunks = chunks_of(X, weights=weights, **columns).read()
    return [replace(chunk, start=start + chunk.start, numbers=start + chunk.numbers) for chunk in chunks]


def _aligned(data: Any) -> Any:
    return np.require(data, requirements="A") if isinstance(data, np.ndarray) else data


def dask_predict(fn: Callable[[Any], Any], X: Any) -> Any:
    """Map `fn` over the partitions, to a lazy Dask array or, if `fn` gives a list, to a list of them.

    One row is computed now: it gives the type and the shape, and a wrong column is refused at once.
    """
    import dask

    partitions = _partitions(X)
    function = as_graph_node(fn)
    samples = (
        dask.delayed(_predict)(function, dask.delayed(_rows)(partition, 0, 1)).compute()
        for partition in partitions
    )
    sample = next((result for result in samples if result is not None), None)
    if sample is None:
        raise SlfnError(_NO_ROWS)
    blocks = [dask.delayed(_predict)(function, partition) for partition in partitions]
    lengths = [np.nan] * len(partitions) if _is_table(X) else X.chunks[0]
    if isinstance(sample, list):
        return [_stacked(blocks, lengths, array[:0], index) for index, array in enumerate(sample)]
    return _stacked(blocks, lengths, sample[:0], slice(None))


def _predict(function: bytes, partition: Any) -> Any:
    with on_worker():
        return unpickled(function)(partition) if partition.shape[0] else None


def _stacked(blocks: list[Any], lengths: Any, empty: np.ndarray, index: int | slice) -> Any:
    import dask
    import dask.array as da

    pick = dask.delayed(lambda block: empty if block is None else block[index])
    shapes = [(rows, *empty.shape[1:]) for rows in lengths]
    return da.concatenate(
        [da.from_delayed(pick(block), shape, meta=empty) for block, shape in zip(blocks, shapes, strict=True)]
    )
