"""Splitting rows by a hash of the seed and the row number, which needs no pass over the data."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from slfn.core.checks import check_count
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.hashing import row_draws
from slfn.errors import SlfnError

MAX_FOLDS = 1000


@dataclass
class SplitConfig:
    """The `split` keys. `group` and `time` take a column's name or position."""

    folds: int | None = None  # None: one split, with a fifth of the rows for testing
    fold: int | None = None  # which of them holds the test rows, from 0
    group: Any = None
    time: Any = None

    def __post_init__(self) -> None:
        check_count("split.folds", self.folds, low=2, high=MAX_FOLDS, also=(None,))
        if self.folds is not None:
            check_count("split.fold", self.fold, low=0, high=self.folds - 1, also=(None,))
        elif self.fold is not None:
            raise SlfnError("split.fold picks one of several folds: add split.folds=5, or remove split.fold.")


def share(rows: Source, low: float, high: float, seed: int, purpose: str = "split") -> Source:
    """The rows whose draw falls in [low, high). Disjoint ranges give disjoint rows."""
    return rows.map(partial(_within, low=low, high=high, seed=seed, purpose=purpose))


def _within(chunk: Chunk, low: float, high: float, seed: int, purpose: str) -> Chunk | None:
    draws = row_draws(chunk.start, len(chunk.y), seed, purpose)
    kept = ((low <= draws) & (draws < high)).nonzero()[0]
    return chunk.take(kept) if len(kept) else None
