"""From the command line to a checked plan. Nothing here imports MLflow."""

import math
from dataclasses import dataclass
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig

from slfn.errors import SlfnError
from slfn.experiment.config import launchers, overrides, preflight, request
from slfn.experiment.config.adapter import ROOT
from slfn.experiment.run.launch import Launch
from slfn.experiment.tracking import store


@dataclass(frozen=True)
class Command:
    """What the user typed, with every key and name known to exist."""

    typed: list[Override]
    sweeping: bool
    folders: tuple[Path, ...]  # of the user's own presets

    @classmethod
    def of(cls, words: list[str], multirun: bool, folders: tuple[Path, ...]) -> "Command":
        preset = any(word.lstrip("+").startswith("experiment=") for word in words)
        sweeping = multirun or preset or "hydra.mode=MULTIRUN" in words
        typed = [overrides.parse(overrides.spell(word, sweeping)) for word in words]
        for override in typed:
            overrides.check(override, sweeping, folders)
        return cls(typed, sweeping, folders)


def _words(parsed: list[Override]) -> list[str]:
    return [str(override.input_line) for override in parsed]


def _grid(config: DictConfig, command: Command) -> preflight.Grid:
    params = (config.hydra.sweeper.get("params") if command.sweeping else None) or {}
    preset = [overrides.parse(f"{key}={value}") for key, value in params.items()]
    grid = {each.key_or_group: each for each in (*preset, *command.typed) if not each.is_hydra_override()}
    for override in grid.values():
        overrides.check(override, command.sweeping, command.folders)
    return grid


def _launch(config: DictConfig, command: Command, grid: preflight.Grid) -> Launch:
    sweeper, tracking = config.hydra.sweeper, request.control(config).tracking
    searching = command.sweeping and not sweeper._target_.endswith(".BasicSweeper")
    if not searching and any(override.is_interval_sweep() for override in grid.values()):
        raise SlfnError("interval() needs a sweeper that searches: add hydra/sweeper=optuna.")
    combinations = math.prod(len(overrides.choices(override)) for override in grid.values())
    return Launch(
        folder=Path(config.hydra.sweep.dir if command.sweeping else config.hydra.run.dir).absolute(),
        uri=store.locate(tracking.uri),
        experiment=tracking.experiment,
        typed=frozenset(override.key_or_group for override in command.typed),
        swept=[key for key, override in grid.items() if override.is_sweep_override()],
        jobs=sweeper.get("n_trials", combinations) if searching else combinations,
        sweeping=command.sweeping,
        searching=searching,
        local=launchers.is_local(config) or not command.sweeping,
    )


def _threads(config: DictConfig, grid: preflight.Grid) -> int:
    """The most that any job asks for."""
    asked = overrides.choices(grid["threads"]) if "threads" in grid else [str(config.threads)]
    return max([1, *(int(count) for count in asked if count.isdecimal())])


def plan(app: Hydra, command: Command) -> tuple[DictConfig, Launch]:
    """The config to hand to Hydra, and what the jobs need to know."""
    mode = RunMode.MULTIRUN if command.sweeping else RunMode.RUN

    def compose(words: list[str]) -> DictConfig:
        return app.compose_config(ROOT, [*words, f"hydra.mode={mode.name}"], mode)

    # Options are left to the jobs: until a swept plugin is chosen, its options do not exist.
    config = compose(_words([each for each in command.typed if not overrides.is_option(each)]))
    grid = _grid(config, command)
    preflight.check_options(grid, config)
    launch = _launch(config, command, grid)
    preflight.check_jobs(launch, grid, compose)
    if not command.sweeping:
        config = compose(_words(command.typed))
        config.hydra.run.dir = str(launch.folder)
        return config, launch
    config.hydra.overrides.task = _words([each for each in command.typed if not each.is_hydra_override()])
    launchers.share_cores(config, launch.jobs, _threads(config, grid))
    return config, launch
