"""Planning the wide network that pruning starts from."""

from dataclasses import replace

from slfn.core.checks import AUTO
from slfn.core.clock import Clock
from slfn.core.facts import Keys
from slfn.data.splits import count_rows
from slfn.errors import SlfnError
from slfn.selection.plan import TrainingPlan, tuned_plan
from slfn.selection.search import GRID, Score, TrialObserver, select
from slfn.selection.smallest.curve import scores_of
from slfn.selection.smallest.pruning import MOST_INPUTS
from slfn.settings.defaults import ACTIVATIONS_FOR_FEW_UNITS, moves_units
from slfn.settings.settings import MEAN_LOSS, SMALLEST, Settings, is_auto
from slfn.training.data import TrainingData
from slfn.training.train import train

_TRAINED_UNITS, _RANDOM_UNITS = 64, 256  # units that never move are cheap, and more are needed
_PLENTY_OF_ROWS = 10_000  # it takes more rows to tell widths apart than to stop a run early
_TRIAL_UNITS, _TRIAL_SHARE_OF_EPOCHS = 12, 1 / 4


def wide_settings(asked: Settings) -> Settings:
    if asked.hidden not in (AUTO, SMALLEST):  # beside max_bytes, it is the most units
        return asked
    return replace(asked, hidden=_TRAINED_UNITS if moves_units(asked) else _RANDOM_UNITS)


def wide_plan(asked: Settings, data: TrainingData, on_trial: TrialObserver | None) -> TrainingPlan:
    """Return the tuned plan of the wide network, which has validation rows."""
    search = f"max_bytes={asked.max_bytes}" if asked.max_bytes else f"hidden={SMALLEST}"
    remedy = "Give hidden a number in its place" if asked.max_bytes else "Give hidden a number"
    if data.later_labels is not None:
        raise SlfnError(
            f"{search} chooses on all the rows at once, so it cannot work with partial_fit. "
            f"{remedy}, or use fit."
        )
    data = data.with_validation(asked.seed, _PLENTY_OF_ROWS)
    if not (data.val and count_rows(data.val)):
        raise SlfnError(f"{search} needs validation rows, and too few rows spare none. {remedy}.")
    settings = wide_settings(asked)
    if asked.subspace == AUTO and data.train.first(lambda chunk: chunk.X.shape[1]) < MOST_INPUTS:
        settings = replace(settings, subspace=None)  # principal components would read every column
    plan = tuned_plan(settings, data, on_trial)
    needs_relu = asked.bits or asked.max_bytes  # for the integer export
    is_open = is_auto(asked.algo) and is_auto(asked.activation) and not needs_relu
    return _with_best_activation(plan, on_trial) if is_open else plan


def _with_best_activation(plan: TrainingPlan, on_trial: TrialObserver | None) -> TrainingPlan:
    """Choose the activation by short runs of a few units."""
    prepared, clock = plan.prepared, Clock(plan.tune_seconds)
    epochs = max(1, round(_TRIAL_SHARE_OF_EPOCHS * prepared.settings.epochs))

    def score(candidate: Keys) -> Score:
        trial = prepared.with_settings(candidate | {"hidden": _TRIAL_UNITS, "epochs": epochs})
        return Score(scores_of(train(trial)).loss)

    search = select(GRID, ACTIVATIONS_FOR_FEW_UNITS, score, MEAN_LOSS, on_trial)
    return TrainingPlan(
        prepared.with_settings(search.chosen),
        search=plan.search.then(search) if plan.search else search,
        tune_seconds=clock.seconds,
    )
