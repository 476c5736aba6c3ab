"""Splitting prepared rows into folds: all the rows for an ensemble's members, or a sample for tuning."""

from dataclasses import dataclass, replace

import numpy as np

from slfn.core.facts import Keys
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import CHUNK_ROWS, LocalSource, Source
from slfn.core.rows.examples import Examples
from slfn.core.rows.hashing import row_draws
from slfn.core.training_set import TrainingSet
from slfn.data import splits
from slfn.preprocessing.sampling import Size
from slfn.training import memory
from slfn.training.blocks import thinned
from slfn.training.epochs import Trained
from slfn.training.preparation import Prepared

_FEWEST_MEMBER_FOLDS = 8  # so that each of a few members still trains on most rows
_MEMBER_TOLERANCE = 0.01  # a mean of networks does best if each goes a little past its own best epoch
_TUNING_FOLDS, _FEWEST_TUNING_ROWS = 5, 20
_LARGE_SAMPLE_ROWS = 60_000
ENOUGH_HELD_OUT_ROWS = 800  # to tell two candidates apart


@dataclass(frozen=True)
class Fold:
    """Rows to train one network on, and the rows that are held out of them."""

    prepared: Prepared
    held_out: Block  # the validation rows or, failing those, some training rows, if it holds none out itself
    seed: tuple[int, ...] | None = None  # in place of the settings' own
    tolerance: float = 0.0  # of early stopping
    trained: Trained | None = None  # set once its network is trained

    def with_settings(self, changes: Keys) -> "Fold":
        return replace(self, prepared=self.prepared.with_settings(changes), trained=None)


def member_folds(prepared: Prepared) -> tuple[Fold, ...]:
    """Make a fold for each ensemble member, which stops early on its held-out rows. One network gets none."""
    settings, rows = prepared.settings, prepared.rows
    if settings.members == 1:
        return ()
    # A few held-out rows have too few mistakes to show the best epoch.
    metric = "brier" if rows.class_bounds and settings.metric == "error" else settings.metric
    member = replace(prepared, settings=settings.changed({"metric": metric, "members": 1}))
    if not members_hold_out_rows(prepared):
        scored = thinned(prepared.validation) if prepared.validation else rows.examples.few
        member = replace(member, validation=prepared.validation and LocalSource(lambda: [scored]))
        seeds = ((settings.seed, number) for number in range(settings.members))
        return tuple(Fold(member, scored, seed, _MEMBER_TOLERANCE) for seed in seeds)
    count = max(settings.members, _FEWEST_MEMBER_FOLDS)
    sides = splits.member_folds(rows.blocks, settings.members, count, settings.seed, bool(rows.class_bounds))
    return tuple(
        _member_fold(member, training, thinned(held_out), number, len(sides))
        for number, (training, held_out) in enumerate(sides)
    )


def members_hold_out_rows(prepared: Prepared) -> bool:
    """Tell whether each member has its own fold. If not, all of them train on all the training rows."""
    data = prepared.summary.data
    return not (data.members_stop_on_val or data.is_in_time_order)


def _member_fold(member: Prepared, training: Source, held_out: Block, number: int, members: int) -> Fold:
    size, sample = training.reduce(Size.of), member.rows.examples.all
    bytes_of_all_members = 2 * members * size.count * (sample.X[0].nbytes + sample.T[0].nbytes)
    if training.place == "memory" and memory.can_keep_rows(bytes_of_all_members):
        training = training.cached()
    is_held_out = np.isin(sample.numbers, held_out.numbers)
    examples = Examples(sample if is_held_out.all() else batches.take(sample, ~is_held_out))
    rows = with_rows(member.rows, training, examples, size)
    prepared = replace(member, rows=rows, validation=LocalSource(lambda: [held_out]))
    return Fold(prepared, held_out, (member.settings.seed, number), _MEMBER_TOLERANCE)


def tuning_folds(prepared: Prepared, sample: Block, enough: int = ENOUGH_HELD_OUT_ROWS) -> tuple[Fold, ...]:
    """Make as many of five folds of a sample as it takes to hold out `enough` rows; none of a tiny sample."""
    count = len(sample.X)
    sides = splits.inner_folds(sample, _TUNING_FOLDS) if count >= _FEWEST_TUNING_ROWS else []
    needed = -(-enough * _TUNING_FOLDS // count)
    return tuple(
        Fold(_on_block(prepared, batches.take(sample, training)), batches.take(sample, held_out))
        for training, held_out in sides[:needed]
    )


def _on_block(prepared: Prepared, block: Block) -> Prepared:
    starts = range(0, len(block.X), CHUNK_ROWS)
    blocks = [replace(batches.take(block, slice(start, start + CHUNK_ROWS)), start=start) for start in starts]
    examples = Examples(batches.take(block, slice(len(prepared.rows.examples.all.X))))
    rows = with_rows(prepared.rows, LocalSource(blocks.copy), examples, Size.of(block))
    return replace(prepared, rows=rows, validation=None)


def with_rows(rows: TrainingSet, blocks: Source, examples: Examples, size: Size) -> TrainingSet:
    """Return a training set of the same kind, with other rows that are already scaled."""
    return replace(
        rows,
        blocks=blocks,
        examples=examples,
        count=size.count,
        weight=size.weight,
        observations=size.observations,
        folded=None,
    )


def large_sample(rows: TrainingSet, seed: int) -> Block:
    """Draw as many rows as a mini-batch algorithm can use in tuning, in random order."""
    count = min(_LARGE_SAMPLE_ROWS, batches.POOL_BYTES // rows.examples.few.X[0].nbytes)
    rate = count / rows.count

    def draw(block: Block) -> list[Block]:
        is_drawn = row_draws(block.start, len(block.X), seed, "tuning") < rate
        return [batches.take(block, is_drawn & (block.weights is None or block.weights > 0))]

    sample = batches.join(rows.blocks.reduce(draw))
    if len(sample.X) <= len(rows.examples.all.X):
        return rows.examples.all
    return batches.take(sample, np.random.default_rng(seed).permutation(len(sample.X)))
