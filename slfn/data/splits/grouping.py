"""Group the rows that a split keeps together, and assign the groups to its sides."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.hashing import draws
from slfn.data.splits.outline import EXACT_ROWS, among, count_rows, gathered, keys_of, taken, weighted

_MIN_SAMPLED_PER_CLASS = 100

RowFilter = Callable[[Chunk | Block], np.ndarray]  # gives a mask of the rows
Sides = tuple[np.ndarray, np.ndarray]  # masks of the groups to train on, and of those to hold out


def _group_keys(rows: Chunk | Block) -> np.ndarray:
    if rows.groups is not None:
        return keys_of(rows.groups)
    return keys_of(rows.numbers) if rows.times is None else rows.times


class Grouping:
    """The groups that a split never divides: the user's groups, or else equal times, or else single rows.

    It is built from the keys of all the rows or, past `EXACT_ROWS`, of a sample. `keys`, `first_rows`,
    `draws`, `times` and `strata` have an entry for each group, and `group_of_row` has one for each row.
    """

    def __init__(self, sample: Chunk, seed: int, purpose: str, classify: bool) -> None:
        self._draw = partial(draws, seed=seed, purpose=purpose)
        self._is_by_time = sample.groups is None and sample.times is not None
        self.keys, self.first_rows, self.group_of_row = np.unique(
            _group_keys(sample), return_index=True, return_inverse=True
        )
        # Drawn by row number, so that how a group is spelt has no say.
        self.draws = self._draw(sample.numbers[self.first_rows])
        self.times = None if sample.times is None else self._minimum_by_group(_ranks(sample.times))
        self._labels = _codes_by_rarity(sample.y) if classify else np.zeros((len(sample.y), 1), np.int64)
        self.strata = self._minimum_by_group(self._labels.min(axis=1))  # a group counts as its rarest class

    @classmethod
    def of(cls, keyed_rows: Source, seed: int, purpose: str, classify: bool) -> "Grouping | None":
        """Group rows that `keys_only` gave, or return None if none has a weight."""
        keyed_rows = keyed_rows.map(weighted)
        count = count_rows(keyed_rows)
        # Groups in time order cannot be placed by a hash, so every one must be seen.
        if count > EXACT_ROWS and keyed_rows.first(lambda chunk: chunk.groups is None or chunk.times is None):
            rate = EXACT_ROWS / count
            sizes = keyed_rows.reduce(_class_sizes) if classify else Counter()
            rare = [label for label, size in sizes.items() if size * rate < _MIN_SAMPLED_PER_CLASS]
            keyed_rows = keyed_rows.map(partial(_sample, rate=rate, rare_classes=np.array(rare, np.uint64)))
        sample = gathered(keyed_rows)
        return None if sample is None else cls(sample, seed, purpose, classify)

    def _minimum_by_group(self, values: np.ndarray) -> np.ndarray:
        minimum = values[self.first_rows]
        np.minimum.at(minimum, self.group_of_row, values)
        return minimum

    def time_quantiles(self) -> np.ndarray:
        """Return the share of the rows before the middle of each group: 0 for the first, 1 for the last."""
        assert self.times is not None
        ranks = _ranks(self.times)
        sizes = np.bincount(ranks[self.group_of_row])
        quantiles = (sizes.cumsum() - sizes / 2) / sizes.sum()
        quantiles[-1] = 1
        quantiles[0] = 0
        return quantiles[ranks]

    def stratified_sample(self, strata: np.ndarray, share: float) -> np.ndarray:
        """Mark the groups with the highest draws in each stratum: one at least, and never a whole stratum."""
        sizes = np.bincount(strata)
        order = np.lexsort((-self.draws, strata))
        # Rounding the running total keeps the sum right however small the strata are.
        wanted = np.diff(np.round(max(share, 1 / len(strata)) * sizes.cumsum()), prepend=0)
        rank_in_stratum = np.argsort(order) - (sizes.cumsum() - sizes)[strata]
        return rank_in_stratum < np.minimum(wanted, sizes - 1)[strata]

    def keep_every_class(self, held_out: np.ndarray) -> np.ndarray:
        """Unmark one group of each class that would otherwise have no training rows."""
        held_out = held_out.copy()
        for label in np.setdiff1d(self._labels, self._labels[~held_out[self.group_of_row]]):
            groups = self.group_of_row[(self._labels == label).any(axis=1)]
            if held_out[groups].all():
                held_out[groups[self.draws[groups].argmin()]] = False
        return held_out

    def folds(self, count: int, order: np.ndarray | None = None) -> list[Sides]:
        """Assign the groups to folds in turn, in `order` or stratum by stratum.

        In time order there are `count + 1` periods, and each fold trains on those before its own.
        """
        if self.times is None:
            order = np.lexsort((self.draws, self.strata)) if order is None else order
            fold_of_group = np.argsort(order) % count
            return [(fold_of_group != fold, fold_of_group == fold) for fold in range(count)]
        period = np.minimum(self.time_quantiles() * (count + 1), count).astype(int)
        return [(period <= fold, period == fold + 1) for fold in range(count)]

    def row_filter(self, chosen: np.ndarray, low: float, high: float, outside: bool = False) -> RowFilter:
        """Build a filter for the rows of the chosen groups.

        A group that the sample lacks passes if its draw lies in [low, high) or, with `outside`, if not.
        """
        if self._is_by_time:
            first, last = np.flatnonzero(chosen)[[0, -1]]
            start = self.keys[first] if first else None
            stop = self.keys[last + 1] if last + 1 < len(chosen) else None
            return _PeriodFilter(start, stop)
        by_hash = _HashFilter(self._draw, low, high, outside, self.keys[:0])
        return replace(by_hash, exceptions=self.keys[by_hash.by_draw(self.keys) != chosen])


@dataclass(frozen=True)
class _HashFilter:
    """Select groups by a hash, with a list of exceptions. It is small enough to send along with a pass."""

    draw: Callable[[np.ndarray], np.ndarray]
    low: float
    high: float
    outside: bool
    exceptions: np.ndarray

    def by_draw(self, keys: np.ndarray) -> np.ndarray:
        drawn = self.draw(keys)
        return ((self.low <= drawn) & (drawn < self.high)) != self.outside

    def __call__(self, rows: Chunk | Block) -> np.ndarray:
        keys = _group_keys(rows)
        return self.by_draw(keys) != among(keys, self.exceptions)


@dataclass(frozen=True)
class _PeriodFilter:
    """Select the rows whose time lies in [start, stop). None leaves that end open."""

    start: np.generic | None
    stop: np.generic | None

    def __call__(self, rows: Chunk | Block) -> np.ndarray:
        times = _group_keys(rows)
        started = np.ones(len(times), bool) if self.start is None else times >= self.start
        return started if self.stop is None else started & (times < self.stop)


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _codes_by_rarity(targets: np.ndarray) -> np.ndarray:
    """Give each label of each target a code, as rows × targets: the rarer a label, the lower its code."""
    keys = targets + np.arange(targets.shape[1], dtype=np.uint64) * np.uint64(2**40 + 1)
    _, first_rows, codes, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((first_rows, sizes)))[codes].reshape(targets.shape)


def _class_sizes(chunk: Chunk) -> Counter[int]:
    labels, sizes = np.unique(chunk.y, return_counts=True)
    return Counter(dict(zip(labels.tolist(), sizes.tolist(), strict=True)))


def _sample(chunk: Chunk, rate: float, rare_classes: np.ndarray) -> Chunk | None:
    """Keep a share of the rows, and every row of a rare class."""
    drawn = draws(chunk.numbers, 0, "outline") < rate
    return taken(chunk, drawn | np.isin(chunk.y, rare_classes).any(axis=1))
