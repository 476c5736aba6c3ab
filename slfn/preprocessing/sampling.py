"""Drawing a random sample of the rows that have weight. It is the same wherever the rows are stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import Chunk, Source, uncut
from slfn.core.rows.hashing import row_draws
from slfn.core.rows.weights import are_counts
from slfn.errors import SlfnError

EXAMPLE_ROWS = 4096
_EXAMPLE_VALUES = 2**24

ToBlock = Callable[[Chunk], Block]


@dataclass(frozen=True)
class Size:
    """How many rows there are, and what they weigh. The sizes of two sets of rows add."""

    count: int
    weight: float
    weighted_rows: int  # those with a weight above zero
    has_whole_weights: bool  # which count repeats of a row

    @classmethod
    def of(cls, rows: Chunk | Block) -> "Size":
        count, weights = rows.X.shape[0], rows.weights
        if weights is None:
            return cls(count, count, count, True)
        return cls(count, float(weights.sum()), int((weights > 0).sum()), are_counts(weights))

    @property
    def observations(self) -> float:
        """The number of rows, with repeats counted."""
        return self.weight if self.has_whole_weights else self.weighted_rows

    def __add__(self, other: "Size") -> "Size":
        return Size(
            self.count + other.count,
            self.weight + other.weight,
            self.weighted_rows + other.weighted_rows,
            self.has_whole_weights and other.has_whole_weights,
        )


def draw_sample(
    rows: Source, to_block: ToBlock, size: Size, columns: int, seed: int, count: int = EXAMPLE_ROWS
) -> Block:
    """Draw about `count` rows, in random order. A smaller sample is the start of a larger one."""
    rate = min(count, max(256, _EXAMPLE_VALUES // columns)) / size.weighted_rows
    rows = uncut(rows)
    pieces = rows.reduce(partial(_draw, to_block=to_block, rate=rate, seed=seed))
    pieces = pieces or rows.reduce(partial(_draw, to_block=to_block, rate=1, seed=seed))
    if not pieces:
        raise SlfnError("No training row has a weight above zero. Give more rows a weight.")
    draws, blocks = zip(*pieces, strict=True)
    return blocks[0] if len(blocks) == 1 else batches.join(blocks, np.argsort(np.concatenate(draws)))


def _draw(chunk: Chunk, to_block: ToBlock, rate: float, seed: int) -> list[tuple[np.ndarray, Block]] | None:
    draws = row_draws(chunk.start, len(chunk.y), seed, "examples")
    kept = np.flatnonzero(draws < rate if chunk.weights is None else (draws < rate) & (chunk.weights > 0))
    kept = kept[draws[kept].argsort()]
    return [(draws[kept], to_block(chunk.take(kept)))] if len(kept) else None
