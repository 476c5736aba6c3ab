"""The one way to fit a model, for the command line and the estimators alike: plan, train, calibrate."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from slfn.calibration.held_out import HeldOut
from slfn.core.facts import Keys
from slfn.core.rows.blocks import RowsLost
from slfn.core.rows.threads import resolve_threads, use_threads
from slfn.core.training import Epoch, Observer
from slfn.errors import SlfnError
from slfn.fit.finishing import finished_model, held_out_outputs, warn_of_trouble
from slfn.model.model import Model
from slfn.model.regression import RegressionDecoder
from slfn.selection.candidates import best_plan
from slfn.selection.plan import TrainingPlan
from slfn.selection.search import Search, TrialObserver
from slfn.selection.smallest.budget import BudgetSearch, require_room
from slfn.selection.smallest.curve import Width
from slfn.selection.smallest.search import Pruning, WidthSearch, prune
from slfn.selection.smallest.starting import wide_plan, wide_settings
from slfn.settings.compatibility import with_plugins
from slfn.settings.defaults import Resolved
from slfn.settings.settings import SMALLEST, Settings
from slfn.settings.small_networks import check_combinations
from slfn.training import memory
from slfn.training.data import TrainingData
from slfn.training.epochs import Trained
from slfn.training.preparation import prepare
from slfn.training.train import train

__all__ = ["Fit", "Interrupted", "TrainingData", "Unfinished", "check", "fit", "refit"]

_INTERRUPTED = "interrupted"  # as the reason why training stopped
_TRIAL_MEMBERS = 2  # of an ensemble that only serves to choose and to calibrate


@dataclass(frozen=True)
class Fit:
    """A model, and the record of how it was chosen and trained."""

    model: Model
    settings: Resolved
    history: list[Epoch]
    stop_reason: str
    kept_epoch: int  # in the history
    best_epoch: int  # the same, but for an ensemble: the mean of those that its members kept
    train_seconds: float
    tune_seconds: float
    search: Search | None
    val_score: float | None  # by the metric
    held_out: HeldOut | None  # the outputs that calibrated the model
    pruning: Pruning | None = field(default=None, repr=False)  # for hidden=smallest and max_bytes
    refit_shift: np.ndarray | None = None  # of the output bias, for a refit that can hold no rows out

    @property
    def widths(self) -> list[Width]:
        return self.pruning.widths if self.pruning else []

    @property
    def val_error(self) -> float | None:
        return self.history[self.kept_epoch].val_error

    @property
    def train_error(self) -> float | None:
        """The error on a sample of the training rows. Only an observed fit computes it."""
        return self.history[self.kept_epoch].train_error

    @property
    def params(self) -> dict[str, Any]:
        """Every setting that had an effect, resolved."""
        return self.model.params


class Unfinished(BaseException):
    """Training was cut short. `fit` has the best model so far, if there was one."""

    fit: Fit | None = None


class Interrupted(Unfinished, KeyboardInterrupt):
    """The user, or a signal, stopped the fit."""


class Abandoned(Unfinished, SlfnError):
    """The rows were lost, as when a cluster's last worker dies."""


def check(settings: Settings) -> Settings:
    """Refuse, without any data, what cannot work. Return the settings with their plugins created."""
    settings = with_plugins(settings).changed({"threads": resolve_threads(settings.threads)})
    check_combinations(settings)
    memory.require_for(wide_settings(settings) if _prunes(settings) else settings)
    return settings


def fit(
    settings: Settings,
    data: TrainingData,
    observers: Sequence[Observer] = (),
    on_trial: TrialObserver | None = None,
) -> Fit:
    """Fit a model. `observers` are told of each epoch, and `on_trial` of each candidate that is scored."""
    settings = check(settings)
    if data.val is not None or settings.half_life is not None or not data.is_in_time_order:
        return _fit(settings, data, observers, on_trial)
    # Whatever is chosen or calibrated must be so on later rows, and yet the model must have seen the latest.
    earlier = data.with_validation(settings.seed)
    if earlier.val is None:
        return _fit(settings, data, observers, on_trial)
    trial = _fit(settings, earlier, observers, on_trial, most_members=_TRIAL_MEMBERS)
    try:
        final = refit(trial, data)
    except Unfinished as unfinished:
        unfinished.fit = trial
        raise
    seconds = trial.train_seconds + final.train_seconds
    return replace(trial, model=final.model, settings=final.settings, train_seconds=seconds)


def _fit(
    settings: Settings,
    data: TrainingData,
    observers: Sequence[Observer],
    on_trial: TrialObserver | None,
    most_members: int | None = None,
) -> Fit:
    with _session(settings) as rescued:
        prunes = _prunes(settings)
        plan = wide_plan(settings, data, on_trial) if prunes else best_plan(settings, data, on_trial)

        def rescue(trained: Trained, pruning: Pruning | None = None) -> None:
            rescued.append(_fit_of(plan, replace(trained, stop_reason=_INTERRUPTED), pruning))

        if settings.max_bytes:
            require_room(plan.prepared)
        trained = train(plan.prepared, plan.member_folds[:most_members], observers, rescue)
        if not prunes:
            return _fit_of(plan, trained)
        search = (BudgetSearch if settings.max_bytes else WidthSearch)(trained, settings, on_trial)
        pruning = prune(search, observers, rescue=lambda so_far: rescue(so_far.trained, so_far))
        return _fit_of(plan, pruning.trained, pruning)


def _prunes(settings: Settings) -> bool:
    return settings.hidden == SMALLEST or settings.max_bytes is not None


def refit(done: Fit, data: TrainingData, observers: Sequence[Observer] = ()) -> Fit:
    """Train the same model on other rows, without search. Only members with folds hold rows out."""
    settings = done.settings
    with _session(settings):
        if done.pruning:
            trained = done.pruning.trained_on(data, observers)
            plan = TrainingPlan(trained.prepared, held_out=done.held_out)
        else:
            changes: Keys = {"direct": settings.asked.direct, "members": settings.asked.members}
            has_folds = settings.asked.members != 1 and not data.is_in_time_order
            stopped_early = not has_folds and settings.patience is not None and done.val_score is not None
            asked = settings.changed(changes if has_folds else changes | {"patience": None})
            plan = TrainingPlan.of(
                prepare(asked, replace(data, val=None, members_stop_on_val=False)), done.held_out
            )
            last_epoch = done.best_epoch if stopped_early else None
            trained = train(plan.prepared, plan.member_folds, observers, last_epoch=last_epoch)
        return _fit_of(plan, _repeating(done, trained))


def _repeating(done: Fit, trained: Trained) -> Trained:
    """Give a refit's result the settings that the first fit was asked for, its bounds and its bias shift."""
    first, prepared = done.settings, trained.prepared
    settings = replace(prepared.settings, asked=first.asked, epochs=first.epochs, patience=first.patience)
    decoder = prepared.decoder
    if isinstance(decoder, RegressionDecoder) and isinstance(
        bounded := done.model.decoder, RegressionDecoder
    ):
        decoder = replace(decoder, low=bounded.low, high=bounded.high)
        if done.refit_shift is not None and trained.out_of_fold is None:
            U = trained.point.U.copy()
            U[-1] += done.refit_shift * bounded.scale / decoder.scale
            trained = replace(trained, point=replace(trained.point, U=U))
    return replace(trained, prepared=replace(prepared, settings=settings, decoder=decoder))


def _fit_of(plan: TrainingPlan, trained: Trained, pruning: Pruning | None = None) -> Fit:
    """Finish the model, and put the record of the fit beside it."""
    is_pruned = pruning is not None and pruning.chosen is not pruning.wide
    from_search = None if is_pruned else plan.held_out  # the search's folds speak for the wide network
    is_interrupted = trained.stop_reason == _INTERRUPTED
    if is_interrupted:
        held_out = trained.out_of_fold or from_search
    else:
        warn_of_trouble(trained)
        held_out = held_out_outputs(trained, from_search)
    return Fit(
        model=finished_model(trained, held_out, can_read_rows=not is_interrupted),
        settings=trained.settings,
        history=list(trained.history),
        stop_reason=str(trained.stop_reason),
        kept_epoch=trained.kept_epoch,
        best_epoch=round(fmean(trained.member_epochs or [trained.kept_epoch])),
        train_seconds=trained.seconds,
        tune_seconds=plan.tune_seconds,
        search=plan.search,
        val_score=trained.scores.metric if trained.scores else None,
        held_out=held_out,
        pruning=pruning,
        refit_shift=trained.refit_shift,
    )


@contextmanager
def _session(settings: Settings) -> Iterator[list[Fit]]:
    """Run a fit on its threads. If it is cut short, the error carries the fit that was put in the list."""
    rescued: list[Fit] = []
    try:
        with use_threads(settings.threads):
            yield rescued
    except (KeyboardInterrupt, RowsLost) as cause:
        unfinished = Abandoned(str(cause)) if isinstance(cause, RowsLost) else Interrupted()
        unfinished.fit = rescued[0] if rescued else None
        raise unfinished from None
    except MemoryError as error:  # the estimate that refuses a fit in advance is rough
        raise SlfnError(
            "The fit needs more memory than this process may use. Lower hidden or threads."
        ) from error
