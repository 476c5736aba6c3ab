"""Tuning one kind of model: by the plugins' grids, or by `tune.trials` random trials."""

from dataclasses import dataclass, replace

from slfn.calibration.held_out import HeldOut
from slfn.core.clock import Clock
from slfn.core.facts import Keys
from slfn.errors import SlfnError
from slfn.selection.grid import choose_ridge, search_grids
from slfn.selection.search import NO_ROWS_FOR_TRIALS, RANDOM, Score, Search, TrialObserver, random_search
from slfn.settings.compatibility import with_plugins
from slfn.settings.settings import Settings
from slfn.settings.tunable import Tunable
from slfn.training.data import TrainingData
from slfn.training.folds import Fold, member_folds
from slfn.training.preparation import Prepared, prepare
from slfn.training.train import train


@dataclass(frozen=True)
class TrainingPlan:
    """What is ready to be trained, and the search that led to it."""

    prepared: Prepared
    member_folds: tuple[Fold, ...] = ()  # of an ensemble
    held_out: HeldOut | None = None  # out-of-fold outputs that the search left, for calibration
    search: Search | None = None
    tune_seconds: float = 0.0

    @classmethod
    def of(cls, prepared: Prepared, held_out: HeldOut | None = None) -> "TrainingPlan":
        """Choose any ridge that is still open, and make the members' folds. Both count as training time."""
        clock = Clock(prepared.seconds)
        ridge, held_out_at_ridge = choose_ridge(prepared)
        prepared = prepared.with_settings(ridge) if ridge else prepared
        folds = member_folds(prepared)
        return cls(replace(prepared, seconds=clock.seconds), folds, held_out_at_ridge or held_out)


def tuned_plan(asked: Settings, data: TrainingData, on_trial: TrialObserver | None) -> TrainingPlan:
    """Prepare the rows for these settings, and tune what the user left open."""
    prepared = prepare(asked, data)
    data = prepared.summary.data  # so that no trial fits the encoder again
    clock = Clock()
    if asked.tune.trials:
        search, held_out = _search_at_random(prepared, data, on_trial), None
    else:
        search, held_out = search_grids(prepared, on_trial)
    tune_seconds = clock.seconds

    if search.chosen and search.kind == RANDOM:
        prepared = prepare(_asked_with(prepared, search.chosen), data)
    elif search.chosen:
        prepared = prepared.with_settings(search.chosen)
    plan = TrainingPlan.of(prepared, held_out)
    return replace(plan, search=search, tune_seconds=tune_seconds) if search.trials else plan


def _search_at_random(prepared: Prepared, data: TrainingData, on_trial: TrialObserver | None) -> Search:
    """Run `tune.trials` whole fits, each scored on the validation rows."""
    settings = prepared.settings
    space = Tunable(settings).space()
    if not space:
        return Search(RANDOM, [], {})
    data = data.with_validation(settings.seed)

    def score(candidate: Keys) -> Score:
        plan = TrainingPlan.of(prepare(_asked_with(prepared, candidate), data))
        if plan.prepared.validation is None:
            raise SlfnError(NO_ROWS_FOR_TRIALS)
        scores = train(plan.prepared, plan.member_folds).scores
        assert scores is not None
        return Score(scores.metric, scores.loss)

    return random_search(space, settings, score, on_trial)


def _asked_with(prepared: Prepared, changes: Keys) -> Settings:
    """Return what the user asked for, with these changes. An option belongs to the resolved plugin."""
    settings = prepared.settings
    owners = {name.partition(".")[0] for name in changes if "." in name}
    plugins = {kind: getattr(settings, kind) for kind in owners}
    return with_plugins(settings.asked.changed(plugins | changes))
