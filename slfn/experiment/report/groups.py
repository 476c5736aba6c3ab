"""Runs sorted into groups that differ only in their seed, and the keys that tell the groups apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from slfn.experiment.report.runs import FINGERPRINT, Run

Item = TypeVar("Item")
MAIN_KEYS = ("data", "algo", "activation", "solver", "init", "hidden")
# These change how a data set is used, and leave its test rows as they are.
_DATA_USE = ("data.stream", "data.validation")
# Baselines first, as in the papers' tables; a pair's difference and ratio are then against the baseline.
_PAPER_ORDER = {
    "algo": ("elm", "ei_elm", "usua", "usa", "a_usa", "wa_usa"),
    "solver": ("cholesky", "qr", "svd", "gram_schmidt"),
}


class Spread(NamedTuple):
    """The mean over seeds, and the sample standard deviation if there are two or more."""

    mean: float
    sd: float | None

    @classmethod
    def of(cls, values: list[float]) -> "Spread":
        return cls(float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None)


@dataclass(eq=False)
class Group:
    """One setting on one data set, with one run for each seed."""

    settings: dict[str, Any]
    runs: list[Run]

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.finished]

    @property
    def failed(self) -> list[Run]:
        return [run for run in self.runs if not run.finished]

    @property
    def hidden(self) -> int:
        return self.settings["hidden"]

    @property
    def classifies(self) -> bool:
        return bool(self.by_seed("test_accuracy"))

    def by_seed(self, metric: str) -> dict[Any, float]:
        return {run.seed: value for run in self.finished if (value := run.metric(metric)) is not None}

    def spread(self, metric: str) -> Spread | None:
        values = list(self.by_seed(metric).values())
        return Spread.of(values) if values else None

    def mean(self, metric: str) -> float:
        spread = self.spread(metric)
        return spread.mean if spread else np.nan

    def shown(self, key: str) -> str:
        """A setting as the command line spells it. For a part left open, also what the runs picked."""
        if key not in self.settings:
            return ""
        value = self.settings[key]
        if key in MAIN_KEYS and value == "auto" and self.finished:
            return f"auto ({', '.join(sorted({str(run.params.get(key)) for run in self.finished}))})"
        return spelt(value)[:12] if key == FINGERPRINT else spelt(value)


def spelt(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def split(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Items with equal keys together, in the order of their first appearance."""
    parts: dict[Hashable, list[Item]] = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return list(parts.values())


def split_by(groups: list[Group], wanted: Callable[[str], bool]) -> list[list[Group]]:
    """Groups together that agree in all the wanted keys."""
    return split(groups, lambda group: frozenset(item for item in group.settings.items() if wanted(item[0])))


def names_data(key: str) -> bool:
    return key.split(".")[0] == "data" and key not in _DATA_USE


def group_runs(runs: list[Run]) -> list[Group]:
    """Of a job's repeats, the newest finished one counts."""
    groups, runs = [], sorted(runs, key=lambda run: run.started)
    for alike in split(runs, lambda run: frozenset(run.settings.items())):
        for fingerprint, same_data in _by_content(alike).items():
            jobs = [_counted(repeats) for repeats in split(same_data, lambda run: run.seed)]
            content = {FINGERPRINT: fingerprint} if fingerprint else {}
            groups.append(Group(alike[0].settings | content, jobs))
    keys = ordered_keys(groups)
    return sorted(groups, key=lambda group: [_rank(key, group.settings.get(key)) for key in keys])


def _by_content(runs: list[Run]) -> dict[str | None, list[Run]]:
    """A file can change under its name. A job that failed before reading it joins the newest version."""
    known = [run.params[FINGERPRINT] for run in runs if run.params.get(FINGERPRINT)]
    parts = defaultdict(list)
    for run in runs:
        parts[run.params.get(FINGERPRINT) or (known[-1] if known else None)].append(run)
    return parts


def _counted(repeats: list[Run]) -> Run:
    return ([run for run in repeats if run.finished] or repeats)[-1]


def _rank(key: str, value: Any) -> tuple[int, Any]:
    if value in _PAPER_ORDER.get(key, ()):
        return 0, _PAPER_ORDER[key].index(value)
    return (1, value) if isinstance(value, Real) else (2, spelt(value))


def ordered_keys(groups: list[Group]) -> list[str]:
    """The data first, then the method, then the width: the order of a table's columns and of its rows."""

    def place(key: str) -> tuple[Any, ...]:
        owner = key.split(".")[0]
        section = 0 if names_data(key) else 3 if key == "hidden" else 1 if owner in MAIN_KEYS[1:] else 2
        return section, MAIN_KEYS.index(owner) if owner in MAIN_KEYS else 0, key == FINGERPRINT, key

    return sorted({key for group in groups for key in group.settings}, key=place)


def varies_within(key: str, parts: list[list[Group]]) -> bool:
    return any(len({group.settings[key] for group in part if key in group.settings}) > 1 for part in parts)


def _varies(key: str, groups: list[Group]) -> bool:
    """An option varies only within one plugin or data set: two algorithms' steps are not one key."""
    if key == FINGERPRINT:
        return varies_within(key, split_by(groups, lambda other: names_data(other) and other != key))
    owner = key.rpartition(".")[0]
    return varies_within(key, split_by(groups, lambda other: other == owner))


def keys_following_algo(groups: list[Group]) -> list[str]:
    """Minor keys with one value for each algorithm, as a preset pins them. They need no column."""
    by_algo = split_by(groups, lambda key: key == "algo")
    return [
        key
        for key in ordered_keys(groups)
        if key not in MAIN_KEYS
        and not names_data(key)
        and _varies(key, groups)
        and not varies_within(key, by_algo)
    ]


def varied_keys(groups: list[Group]) -> list[str]:
    following = keys_following_algo(groups)
    return [key for key in ordered_keys(groups) if key not in following and _varies(key, groups)]


def label(group: Group, keys: list[str]) -> str:
    """For instance `wa_usa solver=qr`."""
    named = (key for key in keys if key in group.settings)
    return " ".join(
        group.shown(key) if key in ("algo", "data") else f"{key}={group.shown(key)}" for key in named
    )


@dataclass
class Task:
    """The finished groups on one data set: errors can be compared among these, and no further."""

    name: str
    groups: list[Group]

    def __post_init__(self) -> None:
        self.method_keys = [key for key in varied_keys(self.groups) if key != "hidden"] or ["algo"]

    @property
    def classifies(self) -> bool:
        return self.groups[0].classifies

    def method(self, group: Group) -> str:
        return label(group, self.method_keys)

    def methods(self) -> list[list[Group]]:
        """For each method, its groups from narrow to wide."""
        return split_by(self.groups, lambda key: key != "hidden")

    def widths(self) -> list[list[Group]]:
        """For each width from narrow to wide, its groups."""
        return sorted(split_by(self.groups, lambda key: key == "hidden"), key=lambda part: part[0].hidden)


def tasks_of(groups: list[Group]) -> list[Task]:
    scored = [group for group in groups if np.isfinite(group.mean("test_error"))]
    keys = ["data", *(key for key in varied_keys(scored) if names_data(key) and key != "data")]
    return [Task(label(part[0], keys), part) for part in split_by(scored, names_data)]
