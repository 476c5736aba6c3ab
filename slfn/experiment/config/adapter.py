"""The adapter to Hydra, which composes each preset once and runs finished jobs through its launchers.

No other file touches `hydra._internal`.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import hydra
import yaml
from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import run_job, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from slfn import credentials
from slfn.data.config import NAMES
from slfn.errors import SlfnError
from slfn.experiment.config import keys, plugins
from slfn.experiment.config.keys import Flat
from slfn.experiment.config.trees import GROUPS, NAME, as_yaml, dotted, escaped, tree
from slfn.experiment.config.words import interpolating

ERRORS = (HydraException, OmegaConfBaseException, yaml.YAMLError)
_ROOT = "config"
_VERSION = "1.3"

Job = TypeVar("Job")


def parse_flags(argv: list[str]) -> argparse.Namespace:
    """Parse Hydra's command-line flags, and refuse those that slfn does not support."""
    parser = get_args_parser()
    parser.prog, parser.usage = "slfn", "slfn [KEY=VALUE ...] [-m]"
    flags, unknown = parser.parse_known_intermixed_args(argv)
    unsupported = [
        name for name in ("config_path", "config_name", "experimental_rerun") if getattr(flags, name)
    ]
    if unknown or unsupported:
        flag = unknown[0] if unknown else f"--{unsupported[0].replace('_', '-')}"
        raise SlfnError(f"There is no flag {flag}. Settings are written KEY=VALUE: see `slfn --help`.")
    if flags.config_dir and not os.path.isdir(flags.config_dir):
        raise SlfnError(
            f"There is no folder {flags.config_dir}. Give --config-dir the one above experiment/."
        )
    return flags


def let_hydra_answer(argv: list[str]) -> None:
    """Hand --info, --hydra-help and shell completion, which run no job, to Hydra itself."""
    _register()
    sys.argv[1:] = argv
    hydra.main(str(keys.CONF), _ROOT, _VERSION)(lambda config: None)()


def _register() -> None:
    """Register the default config and the config groups with Hydra.

    A group's configs hold only its choice, so that no plugin is imported until a job names it.
    """
    store = ConfigStore.instance()
    defaults = keys.defaults()
    for group in GROUPS:
        for name in NAMES if group == "data" else (defaults[group], *plugins.names(group)):
            store.store(name, {NAME: name}, group=group)
    groups = [{group: defaults[group]} for group in GROUPS]
    plain = {key: value for key, value in defaults.items() if key not in GROUPS}
    store.store("generated", {"defaults": [*groups, "_self_"], **tree(plain)})


def _explain(error: BaseException) -> str:
    """Turn an error of Hydra, OmegaConf or YAML into one line for the user."""
    if isinstance(error, MissingConfigException):
        group = (error.missing_cfg_file or "").rpartition("/")[0]
        extras = {"hydra/launcher": "joblib or submitit", "hydra/sweeper": "optuna"}.get(group)
        install = f", or install slfn with the extra {extras}" if extras else ""
        known = ", ".join(error.options or ["those in the config folders"])
        return f"There is no config {error.missing_cfg_file}. Choose from {known}{install}."
    if isinstance(error, yaml.YAMLError):
        return f"A config file is not valid YAML: {' '.join(str(error).split())}"
    lines = [str(link).strip().partition("\n")[0] for link in (error, error.__cause__) if link]
    return ": ".join(line.rstrip(".") for line in lines if line) + ". See `slfn --help`."


@dataclass(frozen=True)
class Composed:
    """The settings of a preset over the defaults, and Hydra's own config."""

    keys: Flat
    hydra: DictConfig


@contextmanager
def open_hydra(
    words: Sequence[str] = (), sweeping: bool = True, folders: tuple[Path, ...] = ()
) -> Iterator[Callable[[str | None], Composed]]:
    """Set Hydra up, and yield a function that composes a preset by its name.

    `words` are the overrides of Hydra's own config, and `folders` hold the user's presets.
    """
    version.setbase(_VERSION)
    setup_globals()
    _register()
    search_path = create_config_search_path(str(keys.CONF))
    for folder in folders:
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
    mode = RunMode.MULTIRUN if sweeping else RunMode.RUN

    @cache
    def compose(preset: str | None) -> Composed:
        chosen = [f"experiment={preset}"] if preset else []
        config = app.compose_config(_ROOT, [*chosen, *words, f"hydra.mode={mode.name}"], mode)
        for key, address in dotted(config).items():
            if key in credentials.ADDRESS_KEYS and address:
                OmegaConf.update(config, key, credentials.hide(str(address)))
        HydraConfig.instance().set_config(deepcopy(config))  # for ${hydra:...}
        return Composed(interpolating(dotted(config)) | {"experiment": preset}, config.hydra)

    outer = GlobalHydra.instance().hydra, HydraConfig.instance().cfg  # a caller's own Hydra program
    GlobalHydra.instance().clear()
    try:
        app = Hydra.create_main_hydra2("slfn", search_path)
        yield compose
    except ERRORS as error:
        raise SlfnError(_explain(error)) from error
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = outer


def whole_config(flat: Flat, hydra: DictConfig, words: Sequence[str]) -> DictConfig:
    """Build the config that Hydra would have composed from the overrides in `words`.

    Its launchers read that config, and so do its own interpolations.
    """
    config = OmegaConf.create(tree(flat))
    config.hydra = hydra
    naming = config.hydra.job.config.override_dirname
    named = sorted(word for word in words if word.partition("=")[0] not in naming.exclude_keys)
    dirname = naming.item_sep.join(word.replace("=", naming.kv_sep) for word in named)
    with open_dict(config.hydra):
        config.hydra.job.override_dirname = escaped(dirname)
        config.hydra.overrides.task = escaped(list(words))
        config.hydra.runtime.choices.update(
            {group: escaped(flat[group]) for group in GROUPS if group in flat}
        )
    return config


def fix_folder(settings: DictConfig) -> Path:
    """Resolve the `dir` of hydra.run or hydra.sweep once, since it may depend on the time."""
    folder = os.path.expanduser(str(settings.dir))
    settings.dir = escaped(folder)
    return Path(folder).absolute()


@dataclass(frozen=True)
class Place:
    """The folder and number that a launcher has given a job."""

    folder: Path
    number: int
    configs: dict[str, str]  # the YAML files that describe it, by their path in the folder


class _Word(str, Generic[Job]):
    """An override that carries its whole job, since a launcher passes on nothing but overrides."""

    job: Job


@dataclass
class Runner(Generic[Job]):
    """Runs jobs through the launcher that `config` names, to which it acts as the config loader."""

    config: DictConfig
    task: Callable[[Job, Place], object]
    describe: Callable[[Job], tuple[Flat, list[str]]]  # a job's settings, and their overrides
    propose: Callable[[list[str]], Job]  # the job for the overrides that a sweeper suggests

    def __post_init__(self) -> None:
        # Hydra would save its files over whatever is there, and read the folder's name as an interpolation.
        self._subfolder = self.config.hydra.output_subdir
        self.config.hydra.output_subdir = None
        self._callbacks = Callbacks(self.config)

    def load_sweep_config(self, master: DictConfig, words: list[str]) -> DictConfig:
        self._job = words[0].job if words and isinstance(words[0], _Word) else self.propose(words)
        flat, words = self.describe(self._job)
        self._composed = whole_config(flat, master.hydra, words)
        return self._composed

    def __call__(self, _config: DictConfig) -> object:
        """Run the job whose config this process has just loaded. This is Hydra's task function."""
        config: Any = OmegaConf.to_container(self._composed, enum_to_str=True)
        hydra_config = config.pop("hydra")
        files = {
            "config": config,
            "hydra": {"hydra": hydra_config},
            "overrides": hydra_config["overrides"]["task"],
        }
        configs = {
            f"{self._subfolder}/{name}.yaml": as_yaml(content)
            for name, content in files.items()
            if self._subfolder
        }
        return self.task(
            self._job, Place(Path(hydra_config["runtime"]["output_dir"]), hydra_config["job"]["num"], configs)
        )

    def _words(self, job: Job) -> list[str]:
        first: _Word[Job] = _Word(" ".join(self.describe(job)[1]))
        first.job = job
        return [first]

    @property
    def _context(self) -> HydraContext:
        return HydraContext(self, self._callbacks)  # type: ignore[arg-type]

    def run(self, job: Job) -> None:
        """Run a single job in this process."""
        config = self.load_sweep_config(self.config, self._words(job))
        config.hydra.job.num = 0
        self._callbacks.on_run_start(config, config_name=_ROOT)
        returned = run_job(self, config, "hydra.run.dir", None, self._context)
        self._callbacks.on_run_end(config, config_name=_ROOT, job_return=returned)
        _ = returned.return_value  # raises what the task raised

    @contextmanager
    def _multirun(self) -> Iterator[dict[str, Any]]:
        self._callbacks.on_multirun_start(self.config, config_name=_ROOT)
        yield {"hydra_context": self._context, "task_function": self, "config": self.config}
        self._callbacks.on_multirun_end(self.config, config_name=_ROOT)

    def sweep(self, jobs: Sequence[Job], at_once: int) -> None:
        """Run the jobs through the launcher, in batches of `at_once`."""
        with self._multirun() as setup:
            launcher = Plugins.instance().instantiate_launcher(**setup)
            for first in range(0, len(jobs), at_once):
                batch = [self._words(job) for job in jobs[first : first + at_once]]
                for returned in launcher.launch(batch, first):
                    _ = returned.return_value

    def search(self, words: list[str]) -> None:
        """Let a sweeper such as Optuna choose among the values of the overrides in `words`."""
        with self._multirun() as setup:
            sweeper = Plugins.instance().instantiate_sweeper(**setup)
            sweeper.validate_batch_is_legal = lambda batch: None  # type: ignore[method-assign]
            sweeper.sweep(words)
