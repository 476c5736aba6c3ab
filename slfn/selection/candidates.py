"""Choosing the default model: the first choice is compared with other candidates, on held-out rows.

A candidate is tried only where the data suggests that it could win. docs/tables.md states the rules.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slfn.calibration.calibrate import calibrated_score
from slfn.calibration.held_out import HeldOut
from slfn.core.checks import AUTO
from slfn.core.clock import Clock
from slfn.core.facts import Keys
from slfn.core.loss import coding_of
from slfn.core.rows.blocks import uncut
from slfn.core.rows.hashing import draws
from slfn.data.splits.outline import count_rows, taken
from slfn.errors import SlfnError, SlfnWarning
from slfn.selection.plan import TrainingPlan, tuned_plan
from slfn.selection.search import GRID, Score, Search, TrialObserver, select
from slfn.settings.compatibility import with_plugins
from slfn.settings.defaults import (
    EMBEDDING_ENSEMBLE,
    FOURIER_NETWORK,
    SMOOTH_TRIAL,
    ensemble_may_win,
    fourier_may_win,
    is_small_table,
    leaves_model_open,
)
from slfn.settings.settings import MEAN_LOSS, Settings, is_auto
from slfn.training.cross_predict import cross_predict
from slfn.training.data import TrainingData
from slfn.training.folds import ENOUGH_HELD_OUT_ROWS
from slfn.training.preparation import prepare
from slfn.training.summary import summarise
from slfn.training.train import train

_SKEWED, _VERY_SKEWED = 1, 2  # under squared error, logarithms help only a target with a very long tail
_VERY_FEW_ROWS, _FEWEST_PIXELS = 500, 48
# Held-out errors, as a share of the targets' deviation. Between the two, a trial fit on a sample decides.
_NO_NOISE, _LITTLE_NOISE = 0.1, 0.3
_TRIAL_ROWS, _CLEAR_GAIN = 1500, 0.9
_TRIAL_MEMBERS = 2


@dataclass(frozen=True)
class Candidate:
    """A kind of model, and the held-out outputs that show how it will do on new rows."""

    changes: Keys  # to what the user asked for
    plan: TrainingPlan
    held_out: HeldOut | None

    @classmethod
    def of(cls, changes: Keys, plan: TrainingPlan, members: int | None = None) -> "Candidate":
        """Train an ensemble's first members. The plan keeps them, so nothing is lost if it wins."""
        folds = plan.member_folds
        if not folds:
            return cls(changes, plan, plan.held_out)
        clock = Clock(plan.prepared.seconds)
        count = members or -(-ENOUGH_HELD_OUT_ROWS // len(folds[0].held_out.T))
        first = cross_predict(folds[:count])
        held_out = first.held_out
        prepared = replace(plan.prepared, seconds=clock.seconds)
        return cls(
            changes, replace(plan, prepared=prepared, member_folds=first.folds + folds[count:]), held_out
        )

    def on_rows_of(self, other: "Candidate") -> "Candidate":
        """Keep only the held-out rows that the other candidate has too."""
        if self.held_out is None or other.held_out is None:
            return self
        is_shared = np.isin(self.held_out.rows.numbers, other.held_out.rows.numbers)
        return replace(self, held_out=self.held_out.take(is_shared))

    def score(self, metric: str) -> Score:
        if self.held_out is None:
            return Score(np.nan)
        return Score(calibrated_score(self.held_out, self.plan.prepared.settings, metric))


def best_plan(asked: Settings, data: TrainingData, on_trial: TrialObserver | None) -> TrainingPlan:
    """Return the plan to train. Unless the user named a network, other kinds of model may take its place."""
    if _suits_fourier_network(asked, data):
        return _fourier_network_or_ensemble(asked, data, on_trial)
    clock = Clock()
    plan = tuned_plan(asked, data, on_trial)
    settings, data = plan.prepared.settings, plan.prepared.summary.data  # which has its encoder by now
    # A loss's mean says nothing across target scales, and random search replaces every other search.
    if not leaves_model_open(asked) or settings.metric == MEAN_LOSS or asked.tune.trials:
        return plan
    metric = "log_loss" if data.classify and settings.metric == "error" else settings.metric
    best = Candidate.of({"encoding": settings.encoding, "target_scale": settings.target_scale}, plan)
    search = Search(GRID, [], {})
    for propose in _PROPOSALS:
        if best.held_out and (changes := propose(asked, best)):
            best, comparison = _better_of(best, best.changes | changes, asked, data, metric, on_trial)
            new_trials = comparison.trials[1:] if search.trials else comparison.trials
            search = Search(GRID, search.trials + new_trials, best.changes)
    if not search.trials:
        return best.plan
    tune_seconds = clock.seconds - best.plan.prepared.seconds
    return replace(best.plan, search=search.then(best.plan.search), tune_seconds=tune_seconds)


def _suits_fourier_network(asked: Settings, data: TrainingData) -> bool:
    """Tell whether these are a few rows of one class target, which leaving one out judges fairly."""
    is_table = data.classify and data.image_shape is None and data.later_labels is None
    if not (is_table and leaves_model_open(asked)) or data.train.place != "memory":
        return False
    if data.members_stop_on_val or data.is_in_time_order:
        return False
    columns, targets = data.train.first(lambda chunk: (chunk.X.shape[1], chunk.y.shape[1])) or (0, 0)
    return targets == 1 and is_small_table(asked, partial(count_rows, uncut(data.train)), columns)


def _fourier_network_or_ensemble(
    asked: Settings, data: TrainingData, on_trial: TrialObserver | None
) -> TrainingPlan:
    """Compare the two on the same held-out rows. An ensemble whose first members are behind gets no more."""
    clock = Clock()
    summary = summarise(asked, data)  # screened, as it is only while the model is open
    data = summary.data
    fourier_plan = partial(tuned_plan, with_plugins(asked.changed(FOURIER_NETWORK)), data, on_trial)
    columns = summary.encoder.indexed().width if summary.encoder else summary.facts.inputs
    if not ensemble_may_win(summary.facts.rows, columns, summary.facts.outputs):
        return fourier_plan()
    plan = tuned_plan(asked.changed(EMBEDDING_ENSEMBLE), data, on_trial)
    if not fourier_may_win(plan.prepared.rows.knots or ()):
        return plan
    with warnings.catch_warnings(action="ignore", category=SlfnWarning):  # they would be the same ones again
        fourier = Candidate.of(FOURIER_NETWORK, fourier_plan())
    ensemble, metric = Candidate.of(EMBEDDING_ENSEMBLE, plan, _TRIAL_MEMBERS), "brier"
    if ensemble.score(metric) < fourier.on_rows_of(ensemble).score(metric):
        ensemble = Candidate.of(EMBEDDING_ENSEMBLE, ensemble.plan)
        metric = metric if plan.prepared.settings.metric == "error" else plan.prepared.settings.metric
    candidates = {str(FOURIER_NETWORK): fourier.on_rows_of(ensemble), str(EMBEDDING_ENSEMBLE): ensemble}
    points = [FOURIER_NETWORK, EMBEDDING_ENSEMBLE]
    search = select(GRID, points, lambda point: candidates[str(point)].score(metric), metric, on_trial)
    best = candidates[str(search.chosen)].plan
    return replace(best, search=search.then(best.search), tune_seconds=clock.seconds - best.prepared.seconds)


def _better_of(
    best: Candidate,
    changes: Keys,
    asked: Settings,
    data: TrainingData,
    metric: str,
    on_trial: TrialObserver | None,
) -> tuple[Candidate, Search]:
    candidates = {str(best.changes): best}

    def score(changes: Keys) -> Score:
        if str(changes) not in candidates:
            candidates[str(changes)] = Candidate.of(
                changes, tuned_plan(asked.changed(changes), data, on_trial)
            )
        return candidates[str(changes)].score(metric)

    comparison = select(GRID, [best.changes, changes], score, metric, on_trial)
    return candidates[str(comparison.chosen)], comparison


def _log_target(asked: Settings, best: Candidate) -> Keys | None:
    """Propose to learn the logarithm of a target that is positive and skewed."""
    summary = best.plan.prepared.summary
    is_free = asked.target_scale == AUTO and (is_auto(asked.loss) or coding_of(asked.loss) != "raw")
    is_free &= asked.offset is None  # which is in the units of the target
    may_help = summary.skewness > (_SKEWED if asked.metric == "mae" else _VERY_SKEWED)
    return {"target_scale": "log"} if is_free and may_help and summary.lowest_target > 0 else None


def _plain_network(asked: Settings, best: Candidate) -> Keys | None:
    """Propose a network without embeddings, which can win on few rows, on pixels or on a smooth function."""
    summary, held_out = best.plan.prepared.summary, best.held_out
    if asked.encoding != AUTO or best.changes["encoding"] == "plain" or held_out is None:
        return None
    plain = {"encoding": "plain"}
    has_pixels = summary.columns_sharing_a_unit >= max(_FEWEST_PIXELS, summary.facts.inputs / 2)
    if summary.facts.rows < _VERY_FEW_ROWS or has_pixels:
        return plain
    if summary.data.classify or summary.data.is_in_time_order:  # later rows are never free of noise
        return None
    truth = held_out.truth
    error = np.sqrt(np.nanmean((truth - held_out.predictions) ** 2))
    deviation = np.sqrt(np.nanmean((truth - np.nanmean(truth, axis=0)) ** 2))
    if error < _NO_NOISE * deviation:
        return plain
    if error < _LITTLE_NOISE * deviation:
        trial_error = _error_on_a_sample(asked, best.changes | plain | SMOOTH_TRIAL, best.plan)
        return plain if trial_error < _CLEAR_GAIN * error else None
    return None


_PROPOSALS: tuple[Callable[[Settings, Candidate], Keys | None], ...] = (_log_target, _plain_network)


def _error_on_a_sample(asked: Settings, changes: Keys, plan: TrainingPlan) -> float:
    """Return the validation RMSE of a trial fit on a sample of the training rows, or NaN if it fails."""
    data = plan.prepared.summary.data
    rate = _TRIAL_ROWS / plan.prepared.rows.count
    sample = data.train.map(lambda chunk: taken(chunk, draws(chunk.numbers, asked.seed, "quick") < rate))
    with warnings.catch_warnings(action="ignore", category=SlfnWarning), suppress(SlfnError):
        settings = with_plugins(asked.changed(changes))
        trial_data = TrainingData(sample.cached(), None, data.task, encoder=data.encoder, is_screened=False)
        scores = train(prepare(settings, trial_data)).scores
        return scores.error if scores else np.nan
    return np.nan
