"""The one way to training, for the command line and the estimators alike."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from slfn.core.clock import Clock
from slfn.core.facts import Keys
from slfn.core.rows.blocks import RowsLost
from slfn.core.rows.threads import resolve_threads, use_threads
from slfn.core.training import Epoch, Observer
from slfn.errors import SlfnError, SlfnWarning
from slfn.fit import ladders
from slfn.fit.calibration import HeldOut
from slfn.fit.compatibility import with_parts
from slfn.fit.contest import Plan, best_plan
from slfn.fit.declarations import Freedom
from slfn.fit.description import TrainingData
from slfn.fit.members import run_of
from slfn.fit.preparation import Prepared, prepare, require_memory, validation_split
from slfn.fit.run import Run
from slfn.fit.selection import Score, Search, TrialObserver, draw, select
from slfn.fit.settings import SMALLEST, Settings
from slfn.fit.smallest import starting
from slfn.fit.smallest.curve import Width
from slfn.fit.smallest.search import WidthSearch
from slfn.model.model import Model
from slfn.model.targets import Values

__all__ = ["Fit", "Interrupted", "TrainingData", "Unfinished", "check", "fit", "refit"]


@dataclass(frozen=True)
class Fit:
    """The errors are those of the kept point; `train_error` is on a sample, and only if a run is observed."""

    model: Model
    settings: Settings  # resolved
    history: list[Epoch]
    stop_reason: str
    kept_epoch: int
    train_seconds: float
    tune_seconds: float
    search: Search | None
    val_score: float | None  # by the metric
    held_out: HeldOut | None
    pruning: WidthSearch | None = field(default=None, repr=False)  # for hidden=smallest

    @property
    def widths(self) -> list[Width]:
        return self.pruning.curve.widths if self.pruning else []

    @property
    def val_error(self) -> float | None:
        return self.history[self.kept_epoch].val_error

    @property
    def train_error(self) -> float | None:
        return self.history[self.kept_epoch].train_error

    @property
    def params(self) -> dict[str, Any]:
        """Every key that had an effect, resolved."""
        return self.model.params


class Unfinished(BaseException):
    """Training was cut short. `fit` has the best model so far, if there was one."""

    fit: Fit | None = None


class Interrupted(Unfinished, KeyboardInterrupt):
    pass


class Abandoned(Unfinished, SlfnError):
    """The rows were lost."""


def check(settings: Settings) -> Settings:
    """Refuse, without any data, what cannot work. Returns the settings with their parts made."""
    settings = with_parts(settings).changed({"threads": resolve_threads(settings.threads)})
    require_memory(starting.wide(settings) if settings.hidden == SMALLEST else settings)
    return settings


def fit(
    settings: Settings,
    data: TrainingData,
    observers: Sequence[Observer] = (),
    on_trial: TrialObserver | None = None,
) -> Fit:
    settings = check(settings)
    with _session(settings):
        if settings.hidden == SMALLEST:
            return _fit_smallest(settings, data, observers, on_trial)

        def planned(keys: Keys) -> Plan:
            return _plan(settings.changed(keys), data, observers, on_trial)

        return _finish(best_plan(settings, planned, on_trial))


def _fit_smallest(
    asked: Settings, data: TrainingData, observers: Sequence[Observer], on_trial: TrialObserver | None
) -> Fit:
    settings, data = starting.settled(asked, data)
    plan = starting.with_best_activation(asked, _plan(settings, data, observers, on_trial), on_trial)
    return _finish(plan, WidthSearch(plan.run, on_trial))


def _plan(
    settings: Settings, data: TrainingData, observers: Sequence[Observer], on_trial: TrialObserver | None
) -> Plan:
    clock = Clock()
    prepared = prepare(settings, data)
    with clock.paused():
        searching = Clock()
        if settings.tune.trials:
            search = _try_at_random(prepared, data, on_trial)
        else:
            search, held = ladders.climb_ladders(prepared, on_trial)
            prepared = replace(prepared, held_out=held)
        tune_seconds = searching.seconds
    if search and search.kind == "trials":
        clock = Clock()
        prepared = prepare(_with_keys(prepared, search.chosen), data)
    elif search:
        prepared = replace(prepared, settings=with_parts(prepared.settings.changed(search.chosen)))
    run = run_of(ladders.with_ridge(prepared), clock, observers)
    return Plan(run, search, tune_seconds) if search and search.trials else Plan(run)


def refit(done: Fit, data: TrainingData, observers: Sequence[Observer] = ()) -> Fit:
    """The same settings on other rows, up to the same epoch: with no search, and only members holding out."""
    with _session(done.settings):
        if done.pruning:
            again = _finish(Plan(done.pruning.on_rows(data.train, done.held_out, observers)))
            again.params.update(done.params)
            return again
        clock = Clock()
        alone, targets = done.settings.members == 1, done.model.targets
        settings = replace(done.settings, patience=None) if alone else done.settings
        prepared = replace(prepare(settings, replace(data, val=None)), held_out=done.held_out)
        if isinstance(targets, Values) and prepared.limits is None:
            prepared = replace(prepared, limits=(targets.low, targets.high))
        stopped_early = alone and done.settings.patience is not None and done.val_score is not None
        run = (
            Run(prepared, clock, observers, done.kept_epoch)
            if stopped_early
            else run_of(prepared, clock, observers)
        )
        again = _finish(Plan(run))
    again.params.update({key: done.params[key] for key in ("patience", "auto_ridge") if key in done.params})
    return again


@contextmanager
def _session(settings: Settings) -> Iterator[None]:
    try:
        with use_threads(settings.threads):
            yield
    except Interrupted:
        raise
    except KeyboardInterrupt:
        raise Interrupted from None
    except MemoryError as error:  # the estimate that refuses a fit in advance is rough
        raise SlfnError(
            "The fit needs more memory than this process may use. Lower hidden or threads."
        ) from error


def _finish(plan: Plan, pruning: WidthSearch | None = None) -> Fit:
    loop = plan.run.loop

    def result(reason: str, hurried: bool = False) -> Fit:
        run, seconds = pruning.chosen if pruning else plan.run, (loop.clock.seconds, plan.tune_seconds)
        held, score = run.held_out(hurried), run.loop.kept_scores and run.loop.kept_scores.metric
        model, history, kept = run.model(held, hurried), loop.history, loop.kept_epoch
        model.params.update(pruning.keys if pruning else {})
        return Fit(model, run.resolved(), history, reason, kept, *seconds, plan.search, score, held, pruning)

    try:
        reason = (pruning or plan.run).train()
        run = pruning.chosen if pruning else plan.run
        if len(loop.history) > 1:
            with loop.clock.paused():
                run.warn_if_useless()
        if run.prepared.asked.dtype == "float32" and run.problem.dtype != np.float32:
            message = "Float32 could not resolve the output weights, so training went on in float64."
            warnings.warn(f"{message} A larger ridge avoids this.", SlfnWarning, stacklevel=1)
        return result(reason)
    except (KeyboardInterrupt, RowsLost) as cause:
        unfinished = Abandoned(str(cause)) if isinstance(cause, RowsLost) else Interrupted()
        if len(loop.history) > loop.kept_epoch:
            unfinished.fit = result("interrupted", hurried=True)
        raise unfinished from None


def _with_keys(prepared: Prepared, keys: Keys) -> Settings:
    """What the user asked for, and these keys. An option belongs to the part that the defaults chose."""
    owners = {key.partition(".")[0] for key in keys if "." in key}
    return with_parts(
        prepared.asked.changed({kind: getattr(prepared.settings, kind) for kind in owners} | keys)
    )


def _try_at_random(prepared: Prepared, data: TrainingData, on_trial: TrialObserver | None) -> Search | None:
    """`tune.trials` whole fits, each scored on the validation rows. None if the user left nothing to vary."""
    settings, facts = prepared.settings, prepared.facts
    space = Freedom(prepared.asked, settings, facts).space()
    if not space:
        return None
    if data.val is None:
        count = data.train.reduce(lambda chunk: len(chunk.y))
        train, val = validation_split(data.train, count, settings.seed, facts.task == "classification")
        data = replace(data, train=train, val=val)

    def score(keys: Keys) -> Score:
        run = run_of(ladders.with_ridge(prepare(_with_keys(prepared, keys), data)), Clock())
        if run.val is None:
            raise SlfnError("tune.trials needs validation rows, and too few rows spare none. Set it to 0.")
        run.train()
        assert run.loop.kept_scores is not None
        return Score(run.loop.kept_scores.metric, run.loop.kept_scores.loss)

    return select(
        "trials", draw(space, settings.tune.trials, settings.seed), score, settings.metric, on_trial
    )
