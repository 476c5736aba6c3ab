"""Expanding a command into the list of its jobs. Nothing here reads the data or imports MLflow."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from omegaconf import DictConfig, OmegaConf

from slfn import registry
from slfn.core.checks import AUTO
from slfn.data.splits import SplitConfig
from slfn.errors import SlfnError
from slfn.experiment.config import adapter, keys, plugins, specs, suite, trees, words
from slfn.experiment.config.command import Command
from slfn.experiment.config.keys import Flat
from slfn.experiment.config.specs import Spec
from slfn.experiment.config.words import MAX_JOBS, Axis

SEARCH_VALIDATION = 0.2


@dataclass(frozen=True)
class Grid:
    """The values that a command's settings take, and the presets that they override."""

    axes: dict[str, Axis]
    typed: frozenset[str]  # the settings that the user gave; the other axes are the preset's
    presets: dict[str | None, Flat]
    searching: bool  # a sweeper chooses the values, and reads what the jobs return

    def spec(self, point: Flat, label: str | None = None, row: Flat | None = None) -> Spec:
        """Return the job for one grid point, on one row of a suite if there is one."""
        typed = keys.flatten({key: value for key, value in point.items() if key in self.typed})
        swept = keys.flatten({key: value for key, value in point.items() if key not in self.typed})
        try:
            spec = specs.from_layers(
                [self.presets[point.get("experiment")], swept], [row or {}, typed], label
            )
        except plugins.UnknownOption as error:
            if error.key in typed and "algo" in self.axes and self.axes["algo"].swept:
                advice = f"To set it for one only, write per_algo.NAME.{error.key}=VALUE."
                raise SlfnError(f"{error} {advice}") from error
            raise
        if self.searching and spec.keys["data.validation"] == 0:
            raise SlfnError("A search compares validation errors: set data.validation above 0.")
        if self.searching and spec.keys["data.validation"] == AUTO:
            spec.keys["data.validation"] = SEARCH_VALIDATION  # every trial is judged, and on the same rows
        return spec

    def points(self) -> Iterator[Flat]:
        """Yield every combination of values. For a search, yield just enough to check each value once."""
        values = [axis.values for axis in self.axes.values()]
        if not self.searching:
            return (dict(zip(self.axes, combination, strict=True)) for combination in product(*values))
        longest = max(map(len, values), default=1)
        return (
            {key: axis.values[index % len(axis.values)] for key, axis in self.axes.items()}
            for index in range(longest)
        )

    def proposed(self, suggestion: list[str]) -> Spec:
        """Return the job for the overrides that a sweeper suggests."""
        pairs = (word.partition("=") for word in suggestion)
        chosen = {key: words.read(key, text, False).values[0] for key, _, text in pairs}
        return self.spec(next(self.points()) | chosen)

    def describe(self, spec: Spec) -> tuple[Flat, list[str]]:
        """Return a job's settings, and the overrides that set it apart from the defaults."""
        flat = spec.requested
        named = dict.fromkeys([*(["data"] if spec.label else []), *self.axes, "split.fold"])
        given = [keys.word_for(key, flat[key]) for key in named if flat.get(key) is not None]
        return flat, [f"experiment={spec.preset}", *given] if spec.preset else given


@dataclass(frozen=True)
class CommandPlan:
    """A command's jobs, with Hydra's config for running them."""

    command: Command
    control: keys.Control
    grid: Grid
    jobs: list[Spec]  # for a search, only samples to check
    config: DictConfig  # Hydra's, with the first job's settings

    @classmethod
    def of(cls, command: Command, compose: Callable[[str | None], adapter.Composed]) -> "CommandPlan":
        """Plan a command. `compose` gives the settings of a preset by its name."""
        names = command.axes["experiment"].values if "experiment" in command.axes else [None]
        hydra = compose(names[0] if len(names) == 1 else None).hydra
        searching = command.multirun and not hydra.sweeper._target_.endswith(".BasicSweeper")
        axes = _preset_axes(hydra, command) | command.axes
        grid = Grid(axes, frozenset(command.axes), {name: compose(name).keys for name in names}, searching)
        first = keys.flatten(grid.presets[names[0]] | {key: axis.values[0] for key, axis in axes.items()})
        control = keys.build(keys.Control, trees.interpolate(first))
        rows = suite.read(control.suite) if control.suite else []
        if rows:
            grid = _for_suite(grid)
        _check(grid, len(rows))
        jobs = _jobs(grid, rows, control.suite)
        if len(jobs) > 1 and not command.multirun:
            raise SlfnError(f"These settings make {len(jobs)} jobs: add -m.")
        typed = [axis.word for axis in command.axes.values()]
        return cls(command, control, grid, jobs, adapter.whole_config(jobs[0].requested, hydra, typed))

    @property
    def count(self) -> int:
        """The number of jobs, or of a search's trials."""
        trials = self.config.hydra.sweeper.get("n_trials") if self.grid.searching else None
        return trials or len(self.jobs)

    @property
    def swept(self) -> list[str]:
        """The settings in which the jobs differ, except those that follow from a plugin or a data set."""
        swept = [key for key, axis in self.grid.axes.items() if axis.swept]
        for key in ("data", "split.fold"):  # a suite, split.folds and split.given sweep these
            if len({job.requested.get(key) for job in self.jobs}) > 1:
                swept.append(key)
        return list(dict.fromkeys(swept + _varied_options(self.jobs)))


def _varied_options(jobs: list[Spec]) -> list[str]:
    """Return the options in which objects of one class differ: algo=[Mine(step=1), Mine(step=2)]."""
    values = defaultdict[tuple[str, str], set[str]](set)
    for job in jobs:
        for key, value in job.keys.items():
            if (kind := key.partition(".")[0]) in job.objects:
                values[job.keys[kind], key].add(repr(value))
    return [key for (_, key), seen in values.items() if len(seen) > 1]


def _preset_axes(hydra: DictConfig, command: Command) -> dict[str, Axis]:
    """Take a preset's sweep out of Hydra's config, since the plan holds it from here on."""
    node = hydra.sweeper.get("params") if command.multirun else None
    params: Any = OmegaConf.to_container(node) if node else {}
    axes = [words.read(key.lstrip("+"), str(text), True) for key, text in params.items()]
    for axis in axes:
        command.check(axis)
    if node:
        hydra.sweeper.params = None
    return {axis.key: axis for axis in axes}


def _for_suite(grid: Grid) -> Grid:
    """Return the grid without a preset's data sets, which a suite replaces."""
    if clash := grid.typed.intersection(keys.NAMING_DATA):
        raise SlfnError(f"A suite names the data itself: remove {min(clash)}, or add a row to the suite.")
    return replace(grid, axes={key: axis for key, axis in grid.axes.items() if key not in keys.NAMING_DATA})


def _check(grid: Grid, rows: int) -> None:
    """Refuse a sweep that makes no sense or has too many jobs."""
    if all(key in grid.axes and grid.axes[key].swept for key in ("data.path", "data.test_path")):
        raise SlfnError(
            "Sweeping data.path and data.test_path would pair each file with the other's test rows. "
            "List the pairs in a CSV file with the columns name, data.path and data.test_path, and give it "
            "as suite=FILE."
        )
    if grid.searching and rows:
        raise SlfnError(
            "A sweeper searches on one data set. With a suite, search with tune.trials=N instead."
        )
    if not grid.searching and any(axis.interval for axis in grid.axes.values()):
        raise SlfnError("interval() needs a sweeper that searches: add hydra/sweeper=optuna.")
    count = max(rows, 1) * math.prod(len(axis.values) for axis in grid.axes.values())
    if "split.folds" in grid.axes and "split.fold" not in grid.axes:
        folds = [k if isinstance(k, int) else 1 for k in grid.axes["split.folds"].values]
        count = count // len(folds) * sum(folds)
    if count > MAX_JOBS and not grid.searching:
        raise words.too_many("This sweep", count)


def _folds(spec: Spec, searching: bool) -> list[Spec]:
    """Return one job for each fold or given split, unless the job picks one."""
    has_folds = spec.keys["split.folds"] is not None or spec.keys["split.given"] is not None
    if not has_folds or spec.keys["split.fold"] is not None:
        return [spec]
    split = keys.build(SplitConfig, spec.keys)
    folds = split.folds or 0
    if split.given is not None:
        from slfn.data.given_splits import count_splits  # imports pandas

        folds = count_splits(split.given)
    if searching and folds > 1:
        raise SlfnError(
            "A sweeper's trial is one job. Add split.fold=0, or search with tune.trials=N instead."
        )
    return [replace(spec, keys=spec.keys | {"split.fold": fold}) for fold in range(folds)]


def _jobs(grid: Grid, rows: list[suite.Row], path: str | None) -> list[Spec]:
    """Return each distinct job once. Values that a method ignores add no jobs."""
    jobs: dict[str, Spec] = {}
    labelled_rows: list[tuple[str | None, Flat]] = [*rows] or [(None, {})]
    for label, row in labelled_rows:
        for point in grid.points():
            if suite.is_one_of_several_splits(row):
                fold = point.pop("split.fold", None)
                if fold not in (None, row["split.fold"]):
                    continue
            try:
                jobs |= {job.identity: job for job in _folds(grid.spec(point, label, row), grid.searching)}
            except SlfnError as error:
                row_may_be_wrong = any(key.partition(".")[0] in (*registry.GROUPS, "split") for key in row)
                if label and path and row_may_be_wrong:
                    raise suite.refusal(path, label, error) from error
                raise
            if len(jobs) > MAX_JOBS:
                raise words.too_many("The first part of this sweep", len(jobs))
    if not jobs:
        raise SlfnError(f"No data set of the suite {path} has that split. Lower split.fold.")
    return list(jobs.values())


@contextmanager
def planned(command: Command) -> Iterator[CommandPlan]:
    """Yield a command's plan, with Hydra set up to run it."""
    with adapter.open_hydra(command.hydra_words, command.multirun, command.folders) as compose:
        yield CommandPlan.of(command, compose)


def preset_keys(preset: str, *given: str) -> Flat:
    """Return the settings of a preset's job with the `given` overrides, and nothing swept."""
    typed = {key: axis.values[0] for key, axis in Command.of(list(given)).axes.items()}
    with adapter.open_hydra() as compose:
        return specs.from_layers([compose(preset).keys], [typed]).keys
