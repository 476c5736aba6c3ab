"""Permutation importances: how much worse the test rows score when one of the user's columns is shuffled."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from slfn.core import metrics
from slfn.core.checks import AUTO
from slfn.core.rows.blocks import Chunk
from slfn.core.rows.threads import ordered_map, use_threads
from slfn.experiment.run.samples import answer_at, without_inputs
from slfn.fit.evaluation import Answer, Predictor, Tallier

_MAX_COLUMNS = 400
_PREDICTED_ROWS = 100_000  # over all the shuffles, which bounds the cost
_FEWEST_SHUFFLES, _MOST_SHUFFLES = 3, 5
_GROUPS, _FEWEST_GROUP_ROWS = 10, 5  # which the jackknife leaves out in turn


class Importances(NamedTuple):
    """By column, the most important first."""

    rises: dict[str, float]  # in the metric's cost
    margins: dict[str, float]  # half the width of each one's 95% interval, where the rows define one


def sample_size(columns: int) -> int:
    """Return how many test rows to shuffle; none for a very wide table."""
    return _PREDICTED_ROWS // (_FEWEST_SHUFFLES * columns) if columns <= _MAX_COLUMNS else 0


def input_columns(X: Any) -> dict[str, int]:
    """Return each input's position, by name. A file's columns that are no input come empty."""
    if hasattr(X, "iloc"):
        return {str(X.columns[column]): column for column in np.flatnonzero(X.notna().any()).tolist()}
    return {f"x{column}": column for column in range(X.shape[1])}


def with_column_from(X: Any, rows: np.ndarray, column: int, donors: np.ndarray) -> Any:
    """Copy these rows of X, and give each the cell that its donor row has in one column."""
    if hasattr(X, "iloc"):
        copies = X.iloc[rows].copy()
        copies.isetitem(column, X.iloc[donors, column].array)
    else:
        copies = X[rows]
        copies[:, column] = X[donors, column]
    return copies


def metric_for(predictor: Predictor, sample: Chunk, chosen: str, reported: Sequence[str] = ()) -> str:
    """Return the job's metric, if the sample defines it. The error rate misses rare classes, so gives way."""
    if chosen == AUTO:  # the loss's deviance, which a job reports if there is one
        chosen = next((name for name in reported if name in metrics.DEVIANCES), "error")
    if chosen != "error":
        tally = Tallier(predictor, [chosen])(sample, predictor.answer(sample.X))
        if np.isfinite(tally.value(chosen)):
            return chosen
    return "rmse" if predictor.labels is None else "log_loss"


def importances(
    predictor: Predictor, sample: Chunk, columns: dict[str, int], metric: str, seed: int, threads: int | str
) -> Importances:
    """Shuffle each column a few times. The margins allow for the luck of the rows and of the shuffles."""
    X, count, rng = sample.X, len(sample.y), np.random.default_rng(seed)
    affordable = _PREDICTED_ROWS // (count * max(len(columns), 1))
    shuffles = int(np.clip(affordable, _FEWEST_SHUFFLES, _MOST_SHUFFLES))
    rows = np.tile(np.arange(count), shuffles)
    group_count = int(np.clip(count // _FEWEST_GROUP_ROWS, 1, _GROUPS))
    donors = {
        column: np.concatenate([_shuffle(count, group_count, rng) for _ in range(shuffles)])
        for column in columns.values()
    }
    groups = [np.flatnonzero(rows % group_count == group) for group in range(group_count)]
    truths = [without_inputs(sample).take(rows[group]) for group in groups]
    tallier = Tallier(predictor, [metric])

    def costs(answer: Answer) -> np.ndarray:
        """The cost on all the rows, and then without each group."""
        pairs = zip(truths, groups, strict=True)
        tallies = [tallier(truth, answer_at(answer, group)) for truth, group in pairs]
        subsets = [tallies, *(tallies[:left] + tallies[left + 1 :] for left in range(len(tallies)))]
        return np.array([metrics.cost(metric, reduce(add, kept).value(metric)) for kept in subsets if kept])

    def shuffled(column: int) -> Answer:
        return predictor.answer(with_column_from(X, rows, column, donors[column]))

    with use_threads(threads), np.errstate(invalid="ignore"):  # a metric may be undefined without a group
        unshuffled = costs(answer_at(predictor.answer(X), rows))
        answers = ordered_map(shuffled, columns.values())
        rises = {name: costs(answer) - unshuffled for name, answer in zip(columns, answers, strict=True)}
    ranked = sorted((name for name in rises if np.isfinite(rises[name][0])), key=lambda name: -rises[name][0])
    has_margin = [name for name in ranked if len(groups) > 1 and np.isfinite(rises[name]).all()]
    return Importances(
        {name: float(rises[name][0]) for name in ranked},
        {name: _jackknife_margin(rises[name][1:]) for name in has_margin},
    )


def _shuffle(count: int, groups: int, rng: np.random.Generator) -> np.ndarray:
    """Give each row another of its own group as its donor, so that the groups stay independent."""
    donors = np.empty(count, int)
    for group in range(groups):
        members = rng.permutation(np.arange(group, count, groups))
        donors[members] = np.roll(members, 1)
    return donors


def _jackknife_margin(estimates: np.ndarray) -> float:
    freedom = len(estimates) - 1
    return float(stdtrit(freedom, 0.975) * np.sqrt(freedom * estimates.var()))
