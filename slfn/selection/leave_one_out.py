"""Grid search by leave-one-out error, for an algorithm that can `draw` its hidden layer without targets.

One factorisation then gives every row's held-out outputs, and no fold is trained. Copies and groups are left
out together.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError

from slfn.calibration.held_out import HeldOut
from slfn.core.facts import Keys
from slfn.core.linalg.dual import DualRidge
from slfn.core.network import with_direct_links
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import LocalSource
from slfn.core.rows.weights import given_weights
from slfn.core.traits import trait
from slfn.data.splits.copies import with_copies_grouped
from slfn.selection.search import GRID, Score, Search, TrialObserver, select
from slfn.settings.settings import MEAN_LOSS, is_auto
from slfn.settings.tunable import Tunable
from slfn.training.preparation import Prepared
from slfn.training.problem import applied_loss, make_problem

_RIDGES = np.logspace(-4, 2, 13)  # times the natural ridge
_FIRST_RIDGE = 7  # its position
_SAMPLE_ROWS = 600
_LEAST_GAIN = 0.001
_MOST_ROWS = 2048  # whose outputs are computed: the time grows as their cube


def can_leave_one_out(prepared: Prepared) -> bool:
    """Tell whether leave-one-out outputs have a closed form, and say how the model will do on new rows."""
    settings = prepared.settings
    if not (hasattr(settings.algo, "draw") and applied_loss(settings, prepared.rows).least_squares):
        return False
    rows = prepared.rows.examples.all
    has_one_group = rows.groups is not None and len(np.unique(rows.groups[:_SAMPLE_ROWS])) < 2
    return rows.times is None and len(rows.X) > 2 and not has_one_group


def search_by_leaving_out(
    prepared: Prepared, on_trial: TrialObserver | None
) -> tuple[Search, HeldOut | None]:
    """Choose the grid point and the ridge on a sample. Also return the choice's held-out outputs."""
    settings = prepared.settings
    rows = batches.take(prepared.rows.examples.all, slice(_MOST_ROWS))
    rows = with_copies_grouped(LocalSource([rows].copy))[0].first(lambda block: block)
    sample = batches.take(rows, slice(_SAMPLE_ROWS))
    grid = dict(Tunable(settings).grids()).get("algo", [{}])
    ridges: dict[str, float] = {}
    residuals: dict[str, np.ndarray] = {}

    def score(point: Keys) -> Score:
        left_out = _LeftOut(prepared.with_settings(point), sample)
        ridge = left_out.best_ridge() if is_auto(settings.asked.ridge) else float(settings.ridge)
        ridges[str(point)], residuals[str(point)] = ridge, left_out.residuals(ridge)
        return Score(left_out.error(ridge))

    start = len(grid) // 2 if trait(settings.algo, "ordered_ladder") else None
    search = select(GRID, grid, score, MEAN_LOSS, on_trial, start)
    ridge, chosen_residuals = ridges[str(search.chosen)], residuals[str(search.chosen)]
    if len(sample.X) < len(rows.X):
        chosen_residuals = _LeftOut(prepared.with_settings(search.chosen), rows).residuals(ridge)
    search = replace(search, chosen=search.chosen | {"ridge": ridge})
    if not np.isfinite(chosen_residuals).all():
        return search, None
    Y, T = applied_loss(settings, prepared.rows).scored(rows.T - chosen_residuals, rows)
    return search, HeldOut.of(Y, replace(rows, T=T, offsets=None), prepared.decoder)


class _LeftOut:
    """The leave-one-out residuals of some rows at any ridge, for the hidden layer that training will draw."""

    def __init__(self, prepared: Prepared, rows: Block) -> None:
        settings = prepared.settings
        problem = make_problem(settings, prepared.rows)
        W = settings.algo.draw(problem, np.random.default_rng(settings.seed))  # type: ignore[attr-defined]
        H = problem.hidden_outputs(rows.X, W)
        features = with_direct_links(H, rows.X) if problem.direct else H
        self._weights = given_weights(rows)
        self._dual = DualRidge(features, rows.T, self._weights, problem.output_bias)
        self._groups = _groups_of_several(rows)
        self._shape = rows.T.shape
        self._known: dict[float, np.ndarray] = {}

    def residuals(self, ridge: float) -> np.ndarray:
        """Return the residuals, which are infinite if the ridge is too small to compute them."""
        if ridge not in self._known:
            try:
                self._known[ridge] = self._dual.left_out_residuals(ridge, self._groups)
            except LinAlgError:
                self._known[ridge] = np.full(self._shape, np.inf)
        return self._known[ridge]

    def error(self, ridge: float) -> float:
        return float(np.average((self.residuals(ridge) ** 2).sum(axis=1), weights=self._weights))

    def best_ridge(self) -> float:
        ridges = [float(f"{ridge:.3g}") for ridge in self._dual.natural_ridge * _RIDGES]
        return ridges[_downhill(lambda position: self.error(ridges[position]), _FIRST_RIDGE, len(ridges))]


def _groups_of_several(rows: Block) -> list[np.ndarray]:
    """Return the positions of each group that has more than one row."""
    if rows.groups is None:
        return []
    _, group_of_row, sizes = np.unique(rows.groups, return_inverse=True, return_counts=True)
    return [np.flatnonzero(group_of_row == group) for group in np.flatnonzero(sizes > 1)]


def _downhill(cost: Callable[[int], float], position: int, count: int) -> int:
    """Walk from a position to the nearest minimum. A step towards 0, a weaker penalty, must gain clearly."""
    while position > 0 and cost(position - 1) < (1 - _LEAST_GAIN) * cost(position):
        position -= 1
    while position < count - 1 and cost(position + 1) < cost(position):
        position += 1
    return position
