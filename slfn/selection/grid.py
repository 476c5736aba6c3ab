"""Grid search by cross-validation on a sample: over the grids that plugins declare, and over the ridge."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from slfn import registry
from slfn.calibration.held_out import HeldOut
from slfn.core.checks import AUTO
from slfn.core.facts import Keys
from slfn.core.loss import is_squared
from slfn.core.traits import trait
from slfn.errors import SlfnError
from slfn.selection.leave_one_out import can_leave_one_out, search_by_leaving_out
from slfn.selection.search import GRID, Score, Search, TrialObserver, select
from slfn.settings.settings import MEAN_LOSS
from slfn.settings.tunable import Tunable
from slfn.training.cross_predict import OutOfFold, cross_predict
from slfn.training.folds import Fold, large_sample, tuning_folds
from slfn.training.preparation import Prepared
from slfn.training.problem import applied_loss, make_problem, network_at
from slfn.training.scoring import Scorer

_RIDGES = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
_CAUTIOUS_RIDGE = 5  # its position
# The rows are preprocessed before a grid is searched, so it can vary only these settings.
_TRAINING_SETTINGS = ("algo", "hidden", "ridge", "epochs", "activation", "init", "solver", "output_bias")


def search_grids(prepared: Prepared, on_trial: TrialObserver | None) -> tuple[Search, HeldOut | None]:
    """Search each plugin's grid in turn. Also return the out-of-fold outputs of the last choice.

    With too few rows for folds, each grid's default point is chosen.
    """
    settings, tunable = prepared.settings, Tunable(prepared.settings)
    grids = list(tunable.grids())
    for kind, grid in grids:
        _check_grid(prepared, kind, grid)
    if can_leave_one_out(prepared):
        return search_by_leaving_out(prepared, on_trial)
    folds: tuple[Fold, ...] = ()
    if any(len(grid) > 1 for _, grid in grids):
        is_cheap = trait(settings.algo, "mini_batches")  # its steps cost the same however many rows there are
        sample = large_sample(prepared.rows, settings.seed) if is_cheap else prepared.rows.examples.all
        folds = tuning_folds(prepared, sample)

    search, held_out, scores = Search(GRID, [], {}), None, _Scores(prepared)

    def score(point: Keys) -> Score:
        changes = tunable.proxy() | search.chosen | point
        changes |= choose_ridge(prepared.with_settings(changes))[0]
        return scores.of(point, cross_predict([fold.with_settings(changes) for fold in folds]))

    for kind, grid in grids:
        defaults = [point for point in grid if point.items() <= settings.facts.settings.items()]
        default = defaults[0] if defaults else grid[len(grid) // 2]
        if len(grid) > 1 and folds:
            start = grid.index(default) if trait(getattr(settings, kind), "ordered_ladder") else None
            searched = select(GRID, grid, score, scores.metric, on_trial, start)
            held_out = scores.held_out.get(str(searched.chosen))
        else:
            searched = Search(GRID, [], default)
        search = search.then(searched)
    return search, held_out


def choose_ridge(prepared: Prepared) -> tuple[Keys, HeldOut | None]:
    """Choose `ridge` for a loss that no solver minimises, by how the initial hidden layer does on folds.

    For squared error nothing is chosen here: the solver uses generalised cross-validation.
    """
    settings = prepared.settings
    if settings.ridge != AUTO or applied_loss(settings, prepared.rows).least_squares:
        return {}, None
    grid = [{"ridge": settings.facts.penalty_unit * ridge} for ridge in _RIDGES]
    folds = tuning_folds(prepared, prepared.rows.examples.all)
    if not folds:
        return grid[_CAUTIOUS_RIDGE], None
    # Each fold keeps its problem, so that one ridge's solution is where the next one's search starts.
    problems = [make_problem(settings, fold.prepared.rows) for fold in folds]
    layers = [problem.sample(np.random.default_rng(settings.seed)) for problem in problems]
    scores = _Scores(prepared)

    def score(point: Keys) -> Score:
        networks = []
        for problem, W in zip(problems, layers, strict=True):
            problem.output_layer.ridge = point["ridge"]
            networks.append(network_at(problem, problem.at(W)))
        return scores.of(point, OutOfFold(folds, tuple(networks)))

    chosen = select(GRID, grid, score, scores.metric, start=_CAUTIOUS_RIDGE).chosen
    # These networks speak for the model only if it keeps its initial hidden layer too.
    return chosen, scores.held_out.get(str(chosen)) if trait(settings.algo, "single_pass") else None


@dataclass(frozen=True)
class _Scores:
    """Scores grid points by their out-of-fold outputs, and keeps those outputs for calibration."""

    prepared: Prepared
    held_out: dict[str, HeldOut] = field(default_factory=dict)

    @property
    def metric(self) -> str:
        """A few hundred rows cannot tell grid points apart by the error rate, so a loss stands in for it."""
        settings = self.prepared.settings
        if self.prepared.rows.class_bounds:
            return "log_loss" if settings.metric == "error" else settings.metric
        is_the_loss = settings.metric in ("error", "rmse") and is_squared(settings.loss)
        return MEAN_LOSS if is_the_loss else settings.metric

    def of(self, point: Keys, out_of_fold: OutOfFold) -> Score:
        Y, rows = out_of_fold.outputs, out_of_fold.rows
        if not np.isfinite(Y).all():
            return Score(np.nan)
        self.held_out[str(point)] = out_of_fold.held_out
        # Calibrated first, so that a strong penalty is not marked down merely for timid probabilities.
        scorer = Scorer.of(self.prepared, self.metric).calibrated(Y, rows)
        scores = scorer.on_outputs(out_of_fold.networks[0], Y, rows)
        return Score(scores.metric, scores.loss)


def _check_grid(prepared: Prepared, kind: str, grid: Sequence[Keys]) -> None:
    for name in {name for point in grid for name in point}:
        if name.partition(".")[0] not in _TRAINING_SETTINGS:
            plugin = registry.name_of(kind, getattr(prepared.settings, kind))
            raise SlfnError(
                f"The ladder of {kind}={plugin} cannot vary {name}, which is fixed before its grid is "
                "searched. Put that key in its space()."
            )
