"""Hold rows out, once or in folds, with regard to their classes, groups, copies and times."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows.blocks import LocalSource, Source
from slfn.data.splits.config import SplitConfig
from slfn.data.splits.copies import group_copies, has_groups_or_times, with_copies_grouped, with_input_keys
from slfn.data.splits.grouping import Grouping, RowFilter, Sides
from slfn.data.splits.outline import AnyRows, count_rows, keys_only, taken
from slfn.errors import SlfnError


@dataclass(frozen=True)
class Subset:
    """Rows to split: those of a source that pass every filter."""

    source: Source
    keyed_source: Source  # the same rows without their inputs, and far quicker to pass over
    filters: tuple[RowFilter, ...] = ()

    @classmethod
    def of(cls, rows: Source) -> "Subset":
        return cls(rows, rows.map(keys_only).cached())

    @classmethod
    def with_copies_grouped(cls, rows: Source) -> tuple["Subset", int]:
        """Do the work of the function `with_copies_grouped` and that of `of` in one pass."""
        if has_groups_or_times(rows):
            return cls.of(rows), 0
        rows, keyed_rows, copies = group_copies(rows, rows.map(with_input_keys).cached())
        return cls(rows, keyed_rows), copies

    @property
    def rows(self) -> Source:
        return self._filtered(self.source)

    @property
    def keyed_rows(self) -> Source:
        return self._filtered(self.keyed_source)

    @property
    def count(self) -> int:
        return count_rows(self.keyed_rows)

    def divide(self, is_held_out: np.ndarray) -> tuple["Subset", "Subset"]:
        """Return the other rows, and those that a mask marks. The mask has an entry for each row number."""
        train = self._where(lambda rows: ~is_held_out[rows.numbers])
        return train, self._where(lambda rows: is_held_out[rows.numbers])

    def hold_out(
        self, share: float, seed: int, classify: bool, purpose: str = "validation", blind: bool = False
    ) -> tuple["Subset", "Subset | None"]:
        """Return the rows to train on, and about `share` of the rows held out, if any can be.

        Each class gives its share, and keeps a row to train on. With `blind`, which is for test rows, labels
        are read only to bring back a class that would be lost.
        """
        grouping = Grouping.of(self.keyed_rows, seed, purpose, classify) if share else None
        if grouping is None or len(grouping.keys) < 2:
            return self, None
        if grouping.times is not None:
            held_out = grouping.time_quantiles() >= 1 - share
        else:
            strata = np.zeros_like(grouping.strata) if blind else grouping.strata
            drawn = grouping.stratified_sample(strata, share)
            held_out = grouping.keep_every_class(drawn)
            if blind and not held_out.any():  # to have any test rows comes first
                held_out = drawn
        if not held_out.any():
            return self, None
        train = self._where(grouping.row_filter(~held_out, 0, 1 - share))
        return train, self._where(grouping.row_filter(held_out, 1 - share, 1))

    def fold(self, split: SplitConfig, seed: int, classify: bool) -> tuple["Subset", "Subset | None"]:
        """Return one fold's training rows and test rows, or no test rows if some fold would have none."""
        if split.folds is None or split.fold is None:
            raise SlfnError("split.folds makes a job for each fold: add -m, or pick one with split.fold=0.")
        grouping = Grouping.of(self.keyed_rows, seed, "split", classify)
        folds = grouping.folds(split.folds) if grouping else []
        if grouping is None or not all(train.any() and held_out.any() for train, held_out in folds):
            return self, None
        return self.fold_sides(grouping, split.fold, split.folds, folds[split.fold])

    def fold_sides(
        self, grouping: Grouping, fold: int, folds: int, sides: Sides
    ) -> tuple["Subset", "Subset"]:
        """Turn one fold's masks of groups into its training rows and its held-out rows."""
        train_groups, held_out_groups = sides
        low, high = fold / folds, (fold + 1) / folds
        train = self._where(grouping.row_filter(train_groups, low, high, outside=True))
        return train, self._where(grouping.row_filter(held_out_groups, low, high))

    def _where(self, row_filter: RowFilter) -> "Subset":
        return replace(self, filters=(*self.filters, row_filter))

    def _filtered(self, source: Source) -> Source:
        return source.map(partial(_select, filters=self.filters)) if self.filters else source


def _select(rows: AnyRows, filters: tuple[RowFilter, ...]) -> AnyRows | None:
    """Apply all the filters at once, so that the rows are copied once."""
    return taken(rows, np.logical_and.reduce([row_filter(rows) for row_filter in filters]))


def hold_out(
    rows: Source, share: float, seed: int, classify: bool, purpose: str = "validation"
) -> tuple[Source, Source | None]:
    """Split chunks or blocks into training rows and held-out rows. Each purpose holds out other rows."""
    whole, _ = Subset.with_copies_grouped(rows)
    train, held_out = whole.hold_out(share, seed, classify, purpose)
    return train.rows, held_out.rows if held_out else None


def member_folds(
    rows: Source, count: int, folds: int, seed: int, classify: bool
) -> list[tuple[Source, Source]]:
    """Return each ensemble member's training rows and held-out rows: the last `count` of `folds` folds.

    There are fewer if the groups are few.
    """
    whole, _ = Subset.with_copies_grouped(rows)
    grouping = Grouping.of(whole.keyed_rows, seed, "members", classify)
    if grouping is None:
        return []
    folds = min(folds, len(grouping.keys))
    pairs = [
        whole.fold_sides(grouping, fold, folds, (train, held_out))
        for fold, (train, held_out) in enumerate(grouping.folds(folds))
        if fold >= folds - count and train.any() and held_out.any()
    ]
    return [(train.rows, held_out.rows) for train, held_out in pairs]


def inner_folds(block: Block, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training and held-out positions of up to `count` folds of a block in random order."""
    grouped_rows, _ = with_copies_grouped(LocalSource(lambda: [block]))
    grouping = Grouping(grouped_rows.first(keys_only), 0, "folds", classify=False)
    folds = grouping.folds(min(count, len(grouping.keys)), np.argsort(grouping.first_rows))
    positions = [[np.flatnonzero(side[grouping.group_of_row]) for side in sides] for sides in folds]
    return [(train, held_out) for train, held_out in positions if len(train) and len(held_out)]
