"""Letting held-out rows choose between the default's first plan and its rivals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slfn.core.facts import Keys
from slfn.core.training import Clock
from slfn.fit import auto, scoring
from slfn.fit.calibration import HeldOut, sharpness
from slfn.fit.run import Run
from slfn.fit.selection import Score, Search, TrialObserver, select
from slfn.fit.settings import Settings
from slfn.fit.target_scale import shift_to_the_mean
from slfn.model.targets import Classes


class Plan(NamedTuple):
    """A run that is ready to train, and the search that led to it."""

    run: Run
    search: Search | None = None
    tune_seconds: float = 0.0


@dataclass(frozen=True)
class _Entry:
    keys: Keys
    plan: Plan
    held: HeldOut | None
    seconds: float  # on the run's clock, after its pilot

    @classmethod
    def of(cls, keys: Keys, plan: Plan) -> "_Entry":
        held = plan.run.pilot()
        return cls(keys, plan, held, plan.run.loop.clock.seconds)


def best_plan(asked: Settings, planned: Callable[[Keys], Plan], on_trial: TrialObserver | None) -> Plan:
    """`planned` makes the plan for what was asked, with some keys. The winner's pilot counts as training."""
    first = planned({})
    prepared, trials, searching = (
        first.run.prepared,
        [],
        Clock(first.run.loop.clock.seconds + first.tune_seconds),
    )
    if not auto.has_rivals(asked, prepared.settings):
        return first
    metric = (
        "log_loss"
        if prepared.rows.class_bounds and prepared.settings.metric == "error"
        else prepared.settings.metric
    )
    best = _Entry.of(
        {"encoding": prepared.settings.encoding, "target_scale": prepared.settings.target_scale}, first
    )
    entries = {str(best.keys): best}

    def score(keys: Keys) -> Score:
        if str(keys) not in entries:
            entries[str(keys)] = _Entry.of(keys, planned(keys))
        entry = entries[str(keys)]
        return Score(_figure(entry.held, entry.plan.run.prepared.settings, metric))

    for rival in auto.RIVALS:
        if best.held is not None and (keys := rival(asked, prepared.shape, best.keys, best.held)):
            found = select("ladder", [best.keys, best.keys | keys], score, metric, on_trial)
            trials, best = [*trials, *found.trials[bool(trials) :]], entries[str(found.chosen)]
    best.plan.run.loop.clock = Clock(best.seconds)
    if not trials:
        return first
    own = best.plan.search or Search("ladder", [], {})
    search = Search("ladder", trials + own.trials, best.keys | own.chosen)
    return Plan(best.plan.run, search, searching.seconds - best.seconds)


def _figure(held: HeldOut | None, settings: Settings, metric: str) -> float:
    """With the corrections that the finished model will have."""
    if held is None:
        return np.nan
    targets, rows = held.targets, held.rows
    if isinstance(targets, Classes):
        targets = replace(targets, sharpness=sharpness(targets, held.outputs, rows))
    Y = held.outputs + shift_to_the_mean(held, settings)
    return scoring.tally(targets, Y, rows.T, rows.weights, (metric,)).value(metric)
