"""Shuffling for mini-batches: all the rows if they are in memory, else pools of randomly chosen blocks."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows.blocks import CHUNK_ROWS, Identified, LocalSource, Source, rows_of, through
from slfn.core.rows.weights import given_weights
from slfn.errors import SlfnError

POOL_BYTES = 128 * 2**20


def take(block: Block, rows: np.ndarray | slice) -> Block:
    """Return some of a block's rows as a new block."""
    weights = None if block.weights is None else block.weights[rows]
    return Block(block.start, rows_of(block.X, rows), rows_of(block.T, rows), weights, **block.identity(rows))


def join(blocks: Sequence[Block], order: np.ndarray | None = None) -> Block:
    """Return the rows of several blocks as one block, in the given order or else as they come."""
    stacked: Any = np.concatenate if order is None else partial(_scattered, order=order)
    weighted = any(block.weights is not None for block in blocks)
    weights = stacked([given_weights(block) for block in blocks]) if weighted else None
    X = stacked([block.X for block in blocks])
    T = stacked([block.T for block in blocks])
    identity = {name: np.concatenate([getattr(b, name) for b in blocks]) for name in blocks[0].identity()}
    whole = Identified(0, **identity)
    return Block(0, X, T, weights, **whole.identity(slice(None) if order is None else order))


def _scattered(arrays: list[np.ndarray], order: np.ndarray) -> np.ndarray:
    """Concatenate and reorder in one copy, where the two steps would make two."""
    places = np.empty_like(order)
    dtype = np.result_type(*{array.dtype for array in arrays})
    places[order] = np.arange(len(order))
    whole = np.empty((len(order), *arrays[0].shape[1:]), dtype)
    start = 0
    for array in arrays:
        whole[places[start : start + len(array)]] = array
        start += len(array)
    return whole


def require_local(blocks: Source) -> LocalSource:
    """Refuse rows that live on a cluster, where mini-batches cannot run."""
    if not isinstance(blocks, LocalSource):
        raise SlfnError(
            "Mini-batch algorithms such as adam cannot run on a Dask cluster, because each step needs the "
            "one before. Choose a full-batch algorithm, such as lbfgs or wa_usa, or stream from a file."
        )
    return blocks


class Pools:
    """Large blocks that are shuffled as a whole, from which mini-batches are cut."""

    def __init__(self, blocks: Source, examples: Block) -> None:
        blocks = require_local(blocks)
        self._blocks = blocks
        row_bytes = examples.X[0].nbytes + examples.T[0].nbytes
        self._blocks_per_pool = max(1, POOL_BYTES // (CHUNK_ROWS * row_bytes))
        self._all = None
        if blocks.place == "memory" and not blocks.steps:
            self._all = join([block for block in blocks.read() if block is not None])

    def shuffled(self, rng: np.random.Generator, passes: int) -> Iterator[tuple[Block, np.ndarray]]:
        """Yield pools, each with an order to visit its rows in. Together they visit each row once a pass."""
        is_one_pool = self._all is not None or len(self._handles) <= self._blocks_per_pool
        visits = passes if is_one_pool else 1  # of each row, while its pool is at hand
        for _ in range(passes // visits):
            for pool in [self._all] if self._all is not None else self._drawn(rng):
                yield pool, np.concatenate([rng.permutation(len(pool.X)) for _ in range(visits)])

    @cached_property
    def _handles(self) -> list[Any]:
        return list(self._blocks.read())

    def _drawn(self, rng: np.random.Generator) -> Iterator[Block]:
        handles = self._handles
        pools = -(-len(handles) // self._blocks_per_pool)
        # Each pool draws from every stretch of the file, which may be sorted by class.
        order = np.concatenate([rng.permutation(pools) for _ in range(self._blocks_per_pool)])[: len(handles)]
        for pool in range(pools):
            loaded = (through(self._blocks.steps, handles[i]) for i in np.flatnonzero(order == pool))
            blocks = [block for block in loaded if block is not None]
            if blocks:
                yield join(blocks)
