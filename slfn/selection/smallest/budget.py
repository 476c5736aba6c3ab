"""`max_bytes`: the most accurate network whose exported constants fit, by width, bits and columns."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.protocols import Point
from slfn.core.traits import trait
from slfn.errors import SlfnError
from slfn.minibatch.constraints import Constraints
from slfn.model.model import Model
from slfn.preprocessing.embedding import Embedding
from slfn.selection.search import TrialObserver
from slfn.selection.smallest import narrowing, pruning
from slfn.selection.smallest.curve import Curve, constant_bytes, scores_of
from slfn.selection.smallest.search import WIDEST, WidthSearch
from slfn.settings.defaults import resolve_options
from slfn.settings.settings import SMALLEST, Settings
from slfn.training.epochs import Trained
from slfn.training.preparation import Prepared
from slfn.training.problem import make_problem, network_at

_BITS = (4, 8, 3, 2)  # the likeliest to win comes first, and chooses the columns
_SAMPLE_UNITS = 8
_KEPT_COLUMNS = 2 / 3  # from one set of columns to the next


class BudgetSearch(WidthSearch):
    """Trains the widest network that fits, on fewer and fewer columns, and then for each number of bits.

    The best is then pruned by halves, in case fewer units do better. Only networks that fit join the curve.
    """

    def __init__(self, wide: Trained, asked: Settings, on_trial: TrialObserver | None) -> None:
        super().__init__(wide, asked, on_trial)
        self.curve = Curve(asked.within if asked.hidden == SMALLEST else 0, least_loss=scores_of(wide).loss)
        self.most_units = min(WIDEST, wide.problem.rows) if asked.hidden in (AUTO, SMALLEST) else wide.hidden

    def run(self) -> None:
        prepared, _ = narrowing.with_frozen_embedding(self.wide)
        first_bits, *other_bits = bits_to_try(prepared)
        best = None
        for narrower in self._column_sets():
            network = self._widest(narrower, first_bits)
            if network and best and scores_of(network).loss >= scores_of(best).loss:
                break
            best, prepared = network, narrower
            if network and network.hidden == self.most_units:  # the budget has room to spare
                other_bits = [bits for bits in other_bits if bits and first_bits and bits > first_bits]
                break
        for bits in other_bits:
            self._widest(prepared, bits)
        if not self.curve.widths:
            raise _too_small(prepared, bytes_for(_with_fewest_bits(prepared), 1))
        network = self.curve.chosen
        while network.hidden > 1:
            network = self.pruned(network, network.hidden // 2)

    def record(self, network: Trained, has_fewer_columns: bool = False) -> None:
        if constant_bytes(network) <= _budget(self.wide.prepared):
            super().record(network, has_fewer_columns)

    def _column_sets(self) -> Iterator[Prepared]:
        """Yield the rows with the columns that the wide network needs, and then with fewer and fewer."""
        prepared, point = self.on_needed_columns(self.wide)
        yield prepared
        if not narrowing.can_drop_columns(prepared):
            return
        problem = make_problem(self.wide.settings, prepared.rows)
        ranked = pruning.InputPruner(problem, point, narrowing.input_columns(prepared.pipeline)).ranked()
        count = len(ranked)
        while count := math.floor(_KEPT_COLUMNS * count):
            yield narrowing.without_columns(prepared, ranked[:-count])

    def _widest(self, prepared: Prepared, bits: int | None) -> Trained | None:
        """Train the widest network of these bits that fits, from a fresh start; None if not one unit does."""
        prepared = prepared.with_settings({"bits": bits})
        with self.clock.paused():
            units = min(_units_that_fit(prepared), self.most_units)
        if not units:
            return None
        settings = prepared.settings.changed({"hidden": units})
        if not settings.tune.trials:  # the learning rate depends on the width, and the penalties follow
            settings = resolve_options(settings.changed({"algo": settings.asked.algo}), settings.facts)
        return self.trained(replace(prepared, settings=settings).with_settings(self.penalties(units)))


def bits_to_try(prepared: Prepared) -> tuple[int | None, ...]:
    """Return the bits that were asked for, or all; or None for floats, if integers cannot serve."""
    settings, pipeline = prepared.settings, prepared.pipeline
    if settings.bits:
        return (settings.bits,)
    reads_columns = not pipeline.find(Embedding) and prepared.rows.basis is None
    if not (trait(settings.algo, "rounds_weights") and reads_columns):
        return (None,)
    try:
        bytes_for(prepared.with_settings({"bits": _BITS[0]}), 1)
    except SlfnError:
        return (None,)
    return _BITS


def require_room(prepared: Prepared) -> None:
    """Refuse, before the search, a budget that cannot hold one unit on one column."""
    if prepared.rows.knots is not None:  # the size of an embedding is known once it is learned
        return
    prepared = _with_fewest_bits(prepared)
    if narrowing.can_drop_columns(prepared):
        columns, widths = np.unique(narrowing.input_columns(prepared.pipeline), return_counts=True)
        prepared = narrowing.without_columns(prepared, np.delete(columns, widths.argmin()).tolist())
    if (needed := bytes_for(prepared, 1)) > _budget(prepared):
        raise _too_small(prepared, needed)


def bytes_for(prepared: Prepared, units: int) -> int:
    """Count the constants' bytes for an untrained network of this width. Training does not change them."""
    from slfn.export import exported_bytes  # it imports pandas, which arrays do without

    problem, rng = make_problem(prepared.settings, prepared.rows), np.random.default_rng(0)
    W = rng.standard_normal((problem.inputs + 1, units))
    U = rng.standard_normal((units + 1, problem.outputs))
    if problem.patches:
        W = problem.patches.restricted(W, prepared.rows.examples.few.X, rng)
    if problem.bits:
        constraints = Constraints(problem, W)
        W, U = constraints.hidden_weights(constraints.trained(W)), constraints.output_weights(U)
    pipeline = prepared.pipeline.with_learned_embedding(None)
    network = replace(network_at(problem, Point(W, U, math.nan)), W=pipeline.scaling.widened(W))
    model = Model(pipeline, network, prepared.decoder, linear_term=prepared.linear_term)
    return exported_bytes(model, "integer" if problem.bits else "float32")


def _budget(prepared: Prepared) -> int:
    assert prepared.settings.max_bytes is not None
    return int(prepared.settings.max_bytes)


def _with_fewest_bits(prepared: Prepared) -> Prepared:
    return prepared.with_settings({"bits": min(filter(None, bits_to_try(prepared)), default=None)})


def _units_that_fit(prepared: Prepared) -> int:
    budget = _budget(prepared)
    few, twice = bytes_for(prepared, _SAMPLE_UNITS), bytes_for(prepared, 2 * _SAMPLE_UNITS)
    units = _SAMPLE_UNITS + (budget - few) * _SAMPLE_UNITS // (twice - few)
    return units if units > 1 else int(bytes_for(prepared, 1) <= budget)


def _too_small(prepared: Prepared, needed: int) -> SlfnError:
    remedy = ", or shrink a unit with patch and image_side" if prepared.rows.image else ""
    return SlfnError(
        f"max_bytes={prepared.settings.max_bytes} cannot hold even one hidden unit, for which this model's "
        f"constants take {needed:,} bytes. Raise max_bytes{remedy}."
    )
