"""Splitting rows by a hash of the seed and the row number, which needs no pass over the data."""

from functools import partial

from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.hashing import row_draws


def share(rows: Source, low: float, high: float, seed: int, purpose: str = "split") -> Source:
    """The rows whose draw falls in [low, high). Disjoint ranges give disjoint rows."""
    return rows.map(partial(_within, low=low, high=high, seed=seed, purpose=purpose))


def _within(chunk: Chunk, low: float, high: float, seed: int, purpose: str) -> Chunk | None:
    draws = row_draws(chunk.start, len(chunk.y), seed, purpose)
    kept = ((low <= draws) & (draws < high)).nonzero()[0]
    return chunk.take(kept) if len(kept) else None
