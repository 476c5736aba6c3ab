"""Dask arrays and DataFrames as rows to fit on or to predict."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from slfn.cluster.source import ClusterSource, Group, on_worker, persist, received, sent
from slfn.core.rows.blocks import CHUNK_ROWS, GROUP_CHUNKS, Chunk, chunks_of, common_length
from slfn.errors import SlfnError

GROUP_ROWS = CHUNK_ROWS * GROUP_CHUNKS
_NO_ROWS = "The Dask collection has no rows. Check the filters that made it."

Span = tuple[int, int]  # where some rows start and stop in a partition


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "to_delayed")


def dask_rows(X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> ClusterSource:
    """The rows, matched by position and cut where rows in memory are cut, whatever their partitions."""
    import dask

    given = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
    given = {name: data for name, data in given.items() if data is not None}
    parts = [_partitions(data) for data in given.values()]
    # Computed once and together: a lazy shuffle need not give the same order twice.
    kept = iter(persist([part for own in parts for part in own]))
    parts = [[next(kept) for _ in own] for own in parts]
    edges = [[0, *accumulate(dask.compute(*map(dask.delayed(_length), own)))] for own in parts]
    rows = common_length({name: own[-1] for name, own in zip(given, edges, strict=True)})
    if not rows:
        raise SlfnError(_NO_ROWS)
    placed = []
    for start in range(0, rows, GROUP_ROWS):
        pieces, spans = zip(*(_cut(*own, start) for own in zip(parts, edges, strict=True)), strict=True)
        placed.append(Group(pieces, partial(_chunks, start, dict(zip(given, spans, strict=True)))))
    return ClusterSource(lambda: placed)


def _length(part: Any) -> int:
    return part.shape[0]


def _is_table(data: Any) -> bool:
    return hasattr(data, "divisions")


def _partitions(data: Any) -> list[Any]:
    """Delayed runs of whole rows."""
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


def _cut(parts: list[Any], edges: list[int], start: int) -> tuple[Any, Span]:
    """One group's rows. If they span partitions, each is cut where it lies, so that only the share moves."""
    import dask

    stop = min(start + GROUP_ROWS, edges[-1])
    cuts = [
        (parts[i], (max(start - edges[i], 0), stop - edges[i]))
        for i in range(bisect_right(edges, start) - 1, bisect_right(edges, stop - 1))
        if edges[i] < edges[i + 1]
    ]
    if len(cuts) == 1:
        return cuts[0]
    return dask.delayed(_joined)(*(dask.delayed(_rows)(part, *span) for part, span in cuts)), (0, GROUP_ROWS)


def _rows(part: Any, start: int, stop: int) -> Any:
    if hasattr(part, "iloc"):
        return part.iloc[start:stop]
    return (part.tocsr() if hasattr(part, "tocsr") else part)[start:stop]


def _joined(*pieces: Any) -> Any:
    import pandas as pd
    import scipy.sparse

    if hasattr(pieces[0], "iloc"):
        return pd.concat(pieces)
    return scipy.sparse.vstack(pieces, "csr") if scipy.sparse.issparse(pieces[0]) else np.concatenate(pieces)


def _chunks(start: int, spans: dict[str, Span], *parts: Any) -> list[Chunk]:
    given = {name: _rows(part, *span) for (name, span), part in zip(spans.items(), parts, strict=True)}
    X, weights = _aligned(given.pop("X")), given.pop("sample_weight", None)
    weights = None if weights is None else _aligned(np.asarray(weights, np.float64))
    chunks = chunks_of(
        X, weights=weights, **{name: _aligned(np.asarray(own)) for name, own in given.items()}
    ).read()
    return [replace(chunk, start=start + chunk.start, numbers=start + chunk.numbers) for chunk in chunks]


def _aligned(data: Any) -> Any:
    return np.require(data, requirements="A") if isinstance(data, np.ndarray) else data


def dask_predict(fn: Callable[[Any], Any], X: Any) -> Any:
    """`fn` over blocks of rows, as a lazy Dask array, or a list of them if `fn` gives a list.

    One row is computed now: it gives the type and the shape, and a wrong column is refused at once.
    """
    import dask

    parts, function = _partitions(X), sent(fn)
    samples = (dask.delayed(_predict)(function, dask.delayed(_rows)(part, 0, 1)).compute() for part in parts)
    sample = next((found for found in samples if found is not None), None)
    if sample is None:
        raise SlfnError(_NO_ROWS)
    blocks = [dask.delayed(_predict)(function, part) for part in parts]
    lengths = [np.nan] * len(parts) if _is_table(X) else X.chunks[0]
    if isinstance(sample, list):
        return [_stacked(blocks, lengths, own[:0], index) for index, own in enumerate(sample)]
    return _stacked(blocks, lengths, sample[:0], slice(None))


def _predict(function: bytes, part: Any) -> Any:
    with on_worker():
        return received(function)(part) if part.shape[0] else None


def _stacked(blocks: list[Any], lengths: Any, empty: np.ndarray, index: int | slice) -> Any:
    import dask
    import dask.array as da

    pick = dask.delayed(lambda block: empty if block is None else block[index])
    shapes = [(rows, *empty.shape[1:]) for rows in lengths]
    return da.concatenate(
        [da.from_delayed(pick(b), s, meta=empty) for b, s in zip(blocks, shapes, strict=True)]
    )
