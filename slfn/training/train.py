"""Training one network, or an ensemble, to the end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np

from slfn.core.clock import Clock
from slfn.core.protocols import Point
from slfn.core.rows.blocks import RowsLost
from slfn.core.rows.threads import use_threads
from slfn.core.training import Epoch, Observer
from slfn.core.traits import trait
from slfn.training.cross_predict import OutOfFold, cross_predict
from slfn.training.ensemble import ensemble_of, mean_epoch
from slfn.training.epochs import Trained, train_epochs
from slfn.training.folds import Fold, tuning_folds
from slfn.training.forgetting import with_forgetting
from slfn.training.preparation import Prepared
from slfn.training.recentring import best_shift
from slfn.training.scoring import Scorer

_RECENTRING_ROWS = 3000

# Is given the best result so far, just before Ctrl-C or the loss of the rows ends training.
Rescue = Callable[[Trained], None]
Result = TypeVar("Result")


def train(
    prepared: Prepared,
    member_folds: Sequence[Fold] = (),
    observers: Sequence[Observer] = (),
    rescue: Rescue | None = None,
    start: Point | None = None,
    last_epoch: int | None = None,
) -> Trained:
    """Train an ensemble with a member for each fold or, without folds, one network.

    `start`, which is for one network, and `last_epoch` are as in `train_epochs`.
    """
    if member_folds:
        return _train_ensemble(prepared, member_folds, observers, rescue, last_epoch)
    settings, clock = prepared.settings, Clock(prepared.seconds)
    prepared = replace(prepared, settings=settings.changed({"members": 1}))
    epochs = train_epochs(
        prepared, clock, start=start, last_epoch=last_epoch, records_train_error=bool(observers)
    )
    trained, reported = None, 0
    threads = 1 if settings.facts.is_small else settings.threads  # waking a thread would cost more
    with rescuing(lambda: trained, rescue):
        with use_threads(threads):
            for trained in epochs:
                _report(trained.history[reported:], observers, clock)
                reported = len(trained.history)
        assert trained is not None
        if settings.half_life is not None:
            trained = with_forgetting(trained)
        if trait(settings.loss, "recentres") and settings.output_bias:
            trained = _recentred(trained)
    return replace(trained, seconds=clock.seconds)


def _train_ensemble(
    prepared: Prepared,
    folds: Sequence[Fold],
    observers: Sequence[Observer],
    rescue: Rescue | None,
    last_epoch: int | None,
) -> Trained:
    clock = Clock(prepared.seconds)
    history: list[Epoch] = []
    latest: list[Trained] = []

    def on_epoch(epoch: int, members: list[Trained]) -> None:
        latest[:] = members
        history.append(mean_epoch(members, epoch, clock.seconds))
        if any(not member.stop_reason or len(member.history) > epoch + 1 for member in members):
            _report(history[-1:], observers, clock)  # the last epoch is reported for the joined network

    def so_far() -> Trained | None:
        return ensemble_of(prepared, OutOfFold.of(folds, latest), history) if history else None

    with rescuing(so_far, rescue):
        ensemble = ensemble_of(prepared, cross_predict(folds, last_epoch, on_epoch), history)
        record = replace(history[-1], val_error=ensemble.scores.error if ensemble.scores else None)
        if observers:
            sample = prepared.rows.examples.few
            record = replace(
                record, train_error=Scorer.of(prepared).on_sample(ensemble.network, sample).error
            )
        ensemble = replace(ensemble, history=(*history[:-1], record))
        if prepared.validation:
            ensemble = ensemble.with_point(ensemble.point)
        _report(ensemble.history[-1:], observers, clock)
    return ensemble


def _report(records: Sequence[Epoch], observers: Sequence[Observer], clock: Clock) -> None:
    with clock.paused():
        for record in records:
            for observe in observers:
                observe(record)


@contextmanager
def rescuing(so_far: Callable[[], Result | None], rescue: Callable[[Result], None] | None) -> Iterator[None]:
    """Hand the result so far to `rescue`, if Ctrl-C or the loss of the rows ends the block."""
    try:
        yield
    except (KeyboardInterrupt, RowsLost):
        if rescue and (result := so_far()):
            rescue(result)
        raise


def _recentred(trained: Trained) -> Trained:
    """Move the output bias so that it suits new rows, and not the training rows themselves."""
    prepared = replace(trained.prepared, settings=trained.settings)
    folds = tuning_folds(prepared, prepared.rows.examples.all, _RECENTRING_ROWS)
    if not folds:
        return trained
    out_of_fold = cross_predict(folds, None if trait(prepared.settings.algo, "grows") else trained.kept_epoch)
    correction = best_shift(trained.problem.loss, out_of_fold.rows, out_of_fold.outputs)
    # Overfitting falls about as 1 / rows, and the folds had fewer.
    share_of_rows = np.mean([fold.prepared.rows.count for fold in folds]) / prepared.rows.count
    U = trained.point.U.copy()
    U[-1] += np.nan_to_num(correction) * share_of_rows
    return trained.with_point(replace(trained.point, U=U))
