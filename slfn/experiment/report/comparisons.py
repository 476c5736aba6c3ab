"""Methods against each other: the size that matches the best ELM, and differences on shared seeds."""

import math
from dataclasses import dataclass
from itertools import combinations

from scipy.special import stdtrit

from slfn.experiment.report.groups import Group, Spread, Task
from slfn.registry import GROUPS

CONFIDENCE = 0.95
# Pairs grow with the square of the methods, and a search over hyperparameters has hundreds of methods.
MAX_METHODS_PAIRED_FREELY = 10
# Means of equal errors can differ in their last bits.
_ROUNDING = 1e-12


@dataclass
class Match:
    """The narrowest group of a method that is as good as the best ELM; if none is, its best group."""

    group: Group
    elm: Group

    @property
    def reached(self) -> bool:
        return self.group.mean("test_error") <= self.elm.mean("test_error") * (1 + _ROUNDING)

    @property
    def size_ratio(self) -> float:
        return self.group.hidden / self.elm.hidden

    @property
    def test_time_ratio(self) -> float:
        return _ratio(self.group.mean("test_seconds"), self.elm.mean("test_seconds"))


@dataclass
class Pair:
    """The test error of `second` less that of `first`, and their ratio of training time, on shared seeds."""

    first: Group
    second: Group
    seeds: int
    difference: float
    interval: tuple[float, float] | None
    train_time_ratio: float


def _ratio(a: float, b: float) -> float:
    return a / b if b else math.nan


def _best(groups: list[Group]) -> Group:
    return min(groups, key=lambda group: (group.mean("test_error"), group.hidden))


def matches(task: Task) -> list[Match]:
    """Nothing unless ELM and another algorithm both ran."""
    elms = [group for group in task.groups if group.settings["algo"] == "elm"]
    if not elms:
        return []
    elm, found = _best(elms), []
    for method in task.methods():
        if method[0] not in elms:
            enough = (match for group in method if (match := Match(group, elm)).reached)
            found.append(next(enough, Match(_best(method), elm)))
    return found


def pairs(task: Task) -> list[Pair]:
    """All methods of equal width in pairs; among many, only those that differ in one plugin."""
    found = []
    for groups in task.widths():
        for first, second in combinations(groups, 2):
            if len(groups) <= MAX_METHODS_PAIRED_FREELY or _swap_one_plugin(first, second, task.method_keys):
                found.append(paired(first, second))
    return [pair for pair in found if pair]


def _swap_one_plugin(first: Group, second: Group, keys: list[str]) -> bool:
    shared = (key for key in keys if key in first.settings and key in second.settings)
    differing = [key for key in shared if first.settings[key] != second.settings[key]]
    return len(differing) == 1 and differing[0] in GROUPS


def paired(first: Group, second: Group) -> Pair | None:
    """Student's interval for the mean difference. None if no seed finished in both groups."""
    a, b = first.by_seed("test_error"), second.by_seed("test_error")
    seeds = [seed for seed in a if seed in b]
    if not seeds:
        return None
    mean, sd = Spread.of([b[seed] - a[seed] for seed in seeds])
    interval = None
    if sd is not None:
        margin = float(stdtrit(len(seeds) - 1, (1 + CONFIDENCE) / 2)) * sd / math.sqrt(len(seeds))
        interval = (mean - margin, mean + margin)
    times = (group.by_seed("train_seconds") for group in (second, first))
    ratio = _ratio(*(sum(seconds.get(seed, math.nan) for seed in seeds) for seconds in times))
    return Pair(first, second, len(seeds), mean, interval, ratio)
