"""Choosing among candidate settings by their scores, and the record of that search."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from slfn.core import metrics
from slfn.core.clock import Clock
from slfn.core.facts import Keys
from slfn.errors import SlfnError, SlfnWarning
from slfn.settings.settings import Settings

# The kinds of search, as results record them.
GRID, RANDOM = "ladder", "trials"
NO_ROWS_FOR_TRIALS = "tune.trials needs validation rows, and too few rows spare none. Set it to 0."

_LEAST_GAIN = 0.01  # that justifies a weaker penalty
_CHANCE = 0.05  # the share by which held-out losses differ from one trial to the next


class Score(NamedTuple):
    """A candidate's value of the metric, and a loss that breaks ties."""

    value: float
    tiebreak: float = 0.0


@dataclass(frozen=True)
class Trial:
    """One candidate that was scored."""

    settings: Keys
    score: float | None  # None if it failed
    seconds: float


@dataclass(frozen=True)
class Search:
    """The trials of a search, and the settings that it chose."""

    kind: str
    trials: list[Trial]
    chosen: Keys

    def then(self, later: "Search | None") -> "Search":
        """Return this search and a later one as one."""
        if later is None:
            return self
        return Search(self.kind, self.trials + later.trials, self.chosen | later.chosen)


# Told of each trial, its number from 1, and how many there will be if that is known.
TrialObserver = Callable[[Trial, int, int | None], None]


def select(
    kind: str,
    candidates: Sequence[Keys],
    score: Callable[[Keys], Score],
    metric: str,
    on_trial: TrialObserver | None = None,
    start: int | None = None,
) -> Search:
    """Choose the best candidate. One that is refused or diverges loses; if all are, the refusal is raised.

    With `start`, the candidates run from the weakest penalty to the strongest, and a local search from there
    scores only some of them.
    """
    trials: list[Trial] = []
    refusals: list[SlfnError] = []

    @cache
    def cost(position: int) -> tuple[float, float]:
        clock = Clock()
        try:
            with warnings.catch_warnings(action="ignore", category=SlfnWarning), np.errstate(all="ignore"):
                value, tiebreak = score(candidates[position])
        except SlfnError as refusal:
            refusals.append(refusal)
            value, tiebreak = math.nan, math.inf
        trials.append(
            Trial(candidates[position], float(value) if math.isfinite(value) else None, clock.seconds)
        )
        if on_trial:
            on_trial(trials[-1], len(trials), len(candidates) if start is None else None)
        # A metric where higher is better is at most 1: what it lacks of that compares as a loss does.
        return metrics.cost(metric, value) + (metric in metrics.HIGHER_IS_BETTER), tiebreak

    if start is None:
        best = min(range(len(candidates)), key=cost)
    else:
        best = local_search(lambda position: cost(position)[0], start, len(candidates))
    if len(refusals) == len(trials):
        raise refusals[0]
    return Search(kind, trials, candidates[best])


def local_search(cost: Callable[[int], float], start: int, count: int) -> int:
    """Walk towards weaker penalties, and towards stronger ones too unless that gained more than chance."""
    cost(start)
    weaker = _walk(cost, start, range(start - 1, -1, -1), _LEAST_GAIN)
    if cost(weaker) < _lowered(cost(start), _CHANCE):
        return weaker
    stronger = _walk(cost, start, range(start + 1, count), 0)
    return min(stronger, weaker, key=cost)


def _walk(cost: Callable[[int], float], best: int, positions: range, least_gain: float) -> int:
    """Find the best of these grid points, going past one setback if it may be chance."""
    for position in positions:
        if cost(position) < _lowered(cost(best), least_gain):
            best = position
        elif abs(best - position) > 1 or cost(position) > _lowered(cost(best), -_CHANCE):
            break
    return best


def _lowered(cost: float, share: float) -> float:
    return cost * (1 - math.copysign(1, cost) * share)


def random_search(
    space: Keys, settings: Settings, score: Callable[[Keys], Score], on_trial: TrialObserver | None
) -> Search:
    """Score `tune.trials` candidates that are drawn from a space, for a network and a baseline alike."""
    candidates = draw_candidates(space, settings.tune.trials, settings.seed)
    return select(RANDOM, candidates, score, settings.metric, on_trial)


def draw_candidates(space: Keys, count: int, seed: int) -> list[Keys]:
    """Draw `count` settings at random; fewer only if the space is lists that hold fewer."""
    from sklearn.model_selection import ParameterSampler  # slow to import

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        drawn = list(ParameterSampler(space, count, random_state=seed % 2**32))
    return [
        {name: value.item() if isinstance(value, np.generic) else value for name, value in candidate.items()}
        for candidate in drawn
    ]
