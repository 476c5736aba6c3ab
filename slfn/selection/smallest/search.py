"""Train a wide network, then prune and retrain it down to one unit. docs/small.md describes the steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from slfn import registry
from slfn.core.clock import Clock
from slfn.core.facts import Keys
from slfn.core.protocols import Point
from slfn.core.training import Observer
from slfn.core.traits import trait
from slfn.errors import SlfnError
from slfn.selection.search import Trial, TrialObserver
from slfn.selection.smallest import narrowing, pruning
from slfn.selection.smallest.curve import Curve, Width, scores_of
from slfn.settings.defaults import moves_units
from slfn.settings.settings import MEAN_LOSS, SMALLEST, Settings
from slfn.settings.tunable import Tunable
from slfn.training.blocks import thinned
from slfn.training.data import TrainingData
from slfn.training.epochs import Trained
from slfn.training.preparation import Prepared
from slfn.training.problem import make_problem, network_at
from slfn.training.scoring import Scorer
from slfn.training.train import rescuing, train

WIDEST = 2048
# The share of the units that goes at a time, until so many networks in a row fall short.
_FINE_STEP, _MISSES = 1 / 6, 2
_RETRAINING_SHARE, _FEWEST_EPOCHS = 1 / 8, 8  # of the wide network's epochs
_NARROWING_PER_GRID_POINT = 4
# The shares of `within` by which dropping columns may raise the validation loss: from the least seen, or now.
_COLUMN_ALLOWANCE, _COLUMN_SLACK = 1 / 2, 1 / 20


@dataclass(frozen=True)
class Pruning:
    """The result of the search."""

    wide: Trained  # where it started
    chosen: Trained
    widths: list[Width]
    seconds: float
    asked_hidden: int | str

    @property
    def trained(self) -> Trained:
        """The chosen network, with its epochs after the wide network's in one history."""
        wide, chosen = self.wide, self.chosen
        settings = chosen.prepared.settings
        asked = settings.asked.changed({"hidden": self.asked_hidden})
        prepared = replace(
            chosen.prepared, settings=replace(settings, asked=asked, epochs=wide.problem.epochs)
        )
        trained = replace(chosen, prepared=prepared, seconds=self.seconds)
        if chosen is wide:
            return trained
        first = len(wide.history)
        later = (replace(record, epoch=first + record.epoch, epochs=None) for record in chosen.history)
        return replace(trained, history=(*wide.history, *later), kept_epoch=first + chosen.kept_epoch)

    def trained_on(self, data: TrainingData, observers: Sequence[Observer]) -> Trained:
        """Take the chosen network on through other rows, for as long as it was retrained."""
        prepared, start = narrowing.with_frozen_embedding(self.chosen)
        epochs = _retraining_epochs(self.wide)
        prepared = narrowing.on_other_rows(prepared, data)
        prepared = prepared.with_settings({"epochs": epochs, "hidden": self.chosen.hidden})
        last_epoch = min(max(self.chosen.kept_epoch, 1), epochs)
        return train(prepared, observers=observers, start=start, last_epoch=last_epoch)


def prune(
    search: "WidthSearch",
    observers: Sequence[Observer],
    rescue: Callable[[Pruning], None],
) -> Pruning:
    """Run a search, and tell the observers of the chosen network's epochs.

    `rescue` is given the result so far, if Ctrl-C or the loss of the rows ends the search.
    """
    with rescuing(lambda: search.result, rescue):
        search.run()
    pruning = search.result
    for record in pruning.trained.history[len(search.wide.history) :]:
        for observe in observers:
            observe(record)
    return pruning


def _retraining_epochs(wide: Trained) -> int:
    epochs = wide.problem.epochs
    return max(round(_RETRAINING_SHARE * epochs), min(epochs, _FEWEST_EPOCHS))


class WidthSearch:
    """Finds the narrowest network that is about as good as any, starting from a trained wide one."""

    def __init__(self, wide: Trained, asked: Settings, on_trial: TrialObserver | None) -> None:
        self.wide, self.asked, self.on_trial = wide, asked, on_trial
        self.settings = wide.prepared.settings
        self.curve = Curve(self.settings.within)
        self.clock = Clock(wide.seconds)
        self.trials = 0

    @property
    def result(self) -> Pruning:
        widths = self.curve.widths
        chosen = self.curve.chosen if widths else self.wide
        return Pruning(self.wide, chosen, widths, self.clock.seconds, self.asked.hidden)

    def run(self) -> None:
        self.record(self.wide)
        network = self._half_of_wide_enough(self.wide)
        while network.hidden > 1:
            network = self.pruned(network, network.hidden // 2)

        network, misses = self.curve.chosen, 0
        while network.hidden > 1 and misses < _MISSES:
            network = self.pruned(network, network.hidden - max(1, round(_FINE_STEP * network.hidden)))
            misses = 0 if self.curve.admits(network) else misses + 1

        prepared, start = self.on_needed_columns(self.curve.chosen)
        if len(start.W) < len(self.curve.chosen.point.W):
            self._retrained(prepared, start, has_fewer_columns=True)

    def _half_of_wide_enough(self, wide: Trained) -> Trained:
        """Double a network until it gains little from its other half, or from twice its units."""
        rng = np.random.default_rng([self.settings.seed, 1])
        while True:
            half = self.pruned(wide, wide.hidden // 2)
            # Of units that never move, the better half nearly always does as well as all.
            has_spare_units = self.curve.is_near(half) and moves_units(self.settings)
            if has_spare_units or 2 * wide.hidden > min(WIDEST, wide.problem.rows):
                return half
            prepared, start = narrowing.with_frozen_embedding(wide)
            problem = make_problem(wide.settings, prepared.rows)
            wider = self._retrained(prepared, pruning.doubled(problem, start, rng))
            if self.curve.is_near(wide):
                return half
            wide = wider

    def pruned(self, network: Trained, units: int) -> Trained:
        prepared, start = self.on_needed_columns(network)
        problem = make_problem(network.settings, prepared.rows)
        return self._retrained(prepared, pruning.with_units(problem, start, units))

    def on_needed_columns(self, network: Trained) -> tuple[Prepared, Point]:
        """Drop the columns that the network can do without."""
        prepared, point = narrowing.with_frozen_embedding(network)
        if not narrowing.can_drop_columns(prepared):
            return prepared, point
        problem = make_problem(network.settings, prepared.rows)
        columns = narrowing.input_columns(prepared.pipeline)
        pruner = pruning.InputPruner(problem, point, columns)
        scorer, validation = Scorer.of(prepared, MEAN_LOSS), prepared.validation
        assert validation is not None

        def loss_without(dropped: list[int]) -> float:
            keep = partial(np.compress, ~np.isin(columns, dropped), axis=1)
            rows = validation.map(partial(narrowing.with_inputs, change=keep))
            narrower = network_at(problem, pruner.without(dropped))
            return scorer.on_rows(narrower, rows, cache(partial(thinned, rows))).loss

        least, now, within = self.curve.least_loss, scores_of(network).loss, self.settings.within
        allowed = max(
            least + _COLUMN_ALLOWANCE * within * abs(least), now + _COLUMN_SLACK * within * abs(now)
        )
        if dropped := pruner.needless(lambda dropped: loss_without(dropped) <= allowed):
            return narrowing.without_columns(prepared, dropped), pruner.without(dropped)
        return prepared, point

    def _retrained(self, prepared: Prepared, start: Point, has_fewer_columns: bool = False) -> Trained:
        units = start.W.shape[1]
        changes = {"epochs": _retraining_epochs(self.wide)} | self.penalties(units) | {"hidden": units}
        return self.trained(prepared.with_settings(changes), start, has_fewer_columns)

    def trained(
        self, prepared: Prepared, start: Point | None = None, has_fewer_columns: bool = False
    ) -> Trained:
        """Train a network on the search's clock, and record it."""
        network = train(replace(prepared, seconds=self.clock.seconds), start=start)
        self.clock = Clock(network.seconds)
        self.record(network, has_fewer_columns)
        return network

    def penalties(self, units: int) -> Keys:
        """Choose weaker points of an ordered grid for fewer units, which overfit less."""
        settings, weaker = self.settings, Keys()
        descent = int(max(0, math.log(settings.hidden / units, _NARROWING_PER_GRID_POINT)))
        for kind, grid in Tunable(settings).grids():
            in_force = [at for at, point in enumerate(grid) if point.items() <= settings.flat().items()]
            if in_force and trait(getattr(settings, kind), "ordered_ladder"):
                weaker |= grid[max(0, in_force[0] - descent)]
        return weaker

    def record(self, network: Trained, has_fewer_columns: bool = False) -> None:
        settings = network.prepared.settings
        if network.hidden != settings.hidden:
            raise SlfnError(
                f"algo={registry.name_of('algo', settings.algo)} sets its own width, so it cannot work with "
                f"hidden={SMALLEST}. Leave hidden at auto, or use another algo."
            )
        with self.clock.paused():
            self.curve.add(network, has_fewer_columns)
        self.trials += 1
        if self.on_trial:
            seconds = network.seconds - network.prepared.seconds
            bits = {"bits": settings.bits} if settings.bits else {}
            trial = Trial({"hidden": network.hidden, **bits}, scores_of(network).metric, seconds)
            self.on_trial(trial, self.trials, None)
