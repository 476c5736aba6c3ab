"""Holding rows out: once, in folds, or for validation and test together."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows.blocks import LocalSource, Source
from slfn.data.splits.config import SplitConfig
from slfn.data.splits.copies import with_copies_grouped
from slfn.data.splits.outline import AnyRows, count_rows, outline, taken
from slfn.data.splits.units import Mask, Sides, Units
from slfn.errors import SlfnError


@dataclass(frozen=True)
class Subset:
    """Some rows, with their outlines, which are far quicker to pass over."""

    rows: Source
    outlines: Source

    @classmethod
    def of(cls, rows: Source) -> "Subset":
        return cls(rows, rows.map(outline).cached())

    @property
    def count(self) -> int:
        return count_rows(self.outlines)

    def fold_sides(self, units: Units, fold: int, folds: int, sides: Sides) -> tuple["Subset", "Subset"]:
        (train, held), span = sides, (fold / folds, (fold + 1) / folds)
        return self._where(units.mask(train, *span, outside=True)), self._where(units.mask(held, *span))

    def _where(self, mask: Mask) -> "Subset":
        pick = partial(_picked, mask=mask)
        return Subset(self.rows.map(pick), self.outlines.map(pick))

    def divide(self, is_held_out: np.ndarray) -> tuple["Subset", "Subset"]:
        """Return the other rows, and those that a mask marks. The mask has an entry for each row number."""
        held_out = self._where(lambda rows: is_held_out[rows.numbers])
        return self._where(lambda rows: ~is_held_out[rows.numbers]), held_out

    def hold_out(
        self, share: float, seed: int, classify: bool, purpose: str = "validation", blind: bool = False
    ) -> tuple["Subset", "Subset | None"]:
        """The rows to train on, and about `share` of them held out, if any can be.

        Each class gives its share, and keeps a row to train on. With `blind`, which is for test rows, labels
        are read only to bring back a class that would be lost.
        """
        units = Units.of(self.outlines, seed, purpose, classify) if share else None
        if units is None or len(units.keys) < 2:
            return self, None
        if units.times is not None:
            held = units.places_in_time() >= 1 - share
        else:
            held = units.share_of_each(np.zeros_like(units.strata) if blind else units.strata, share)
            sparing = units.sparing_classes(held)
            held = held if blind and not sparing.any() else sparing
        if not held.any():
            return self, None
        return self._where(units.mask(~held, 0, 1 - share)), self._where(units.mask(held, 1 - share, 1))

    def fold(self, split: SplitConfig, seed: int, classify: bool) -> tuple["Subset", "Subset | None"]:
        """The rows to train on, and those to test, unless some fold would have none."""
        if split.folds is None or split.fold is None:
            raise SlfnError("split.folds makes a job for each fold: add -m, or pick one with split.fold=0.")
        units = Units.of(self.outlines, seed, "split", classify)
        sides = units.folds(split.folds) if units else []
        if units is None or not all(train.any() and held.any() for train, held in sides):
            return self, None
        return self.fold_sides(units, split.fold, split.folds, sides[split.fold])


def _picked(rows: AnyRows, mask: Mask) -> AnyRows | None:
    return taken(rows, mask(rows))


def hold_out(
    rows: Source, share: float, seed: int, classify: bool, purpose: str = "validation"
) -> tuple[Source, Source | None]:
    """`Subset.hold_out` for any chunks or blocks. Each purpose holds out other rows."""
    train, held = Subset.of(with_copies_grouped(rows)[0]).hold_out(share, seed, classify, purpose)
    return train.rows, held.rows if held else None


def member_folds(
    rows: Source, count: int, folds: int, seed: int, classify: bool
) -> list[tuple[Source, Source]]:
    """The rows to train on and to hold out for the last `count` of `folds` folds; fewer if groups are few.

    In time order there are twice the folds, so that even the first of these trains on most of the past.
    """
    whole = Subset.of(with_copies_grouped(rows)[0])
    units = Units.of(whole.outlines, seed, "members", classify)
    if units is None:
        return []
    folds = min(folds if units.times is None else 2 * folds, len(units.keys))
    pairs = [
        whole.fold_sides(units, fold, folds, (train, held))
        for fold, (train, held) in enumerate(units.folds(folds))
        if fold >= folds - count and train.any() and held.any()
    ]
    return [(train.rows, held.rows) for train, held in pairs]


def inner_folds(block: Block, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The positions to train on and to hold out, for up to `count` folds of rows that are in random order."""
    rows = with_copies_grouped(LocalSource(lambda: [block]))[0]
    units = Units(rows.first(outline), 0, "folds", classify=False)
    sides = units.folds(min(count, len(units.keys)), np.argsort(units.firsts))
    positions = [[np.flatnonzero(side[units.of_row]) for side in pair] for pair in sides]
    return [(train, held) for train, held in positions if len(train) and len(held)]
