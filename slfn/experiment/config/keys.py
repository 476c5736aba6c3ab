"""The command line's settings by their dotted keys, with defaults and meanings from the dataclasses."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from slfn import credentials, registry
from slfn.core.checks import AUTO, check_choice
from slfn.core.setting_fields import help_text, setting
from slfn.data.config import DataConfig
from slfn.data.splits import SplitConfig
from slfn.errors import SlfnError
from slfn.settings.settings import Settings

_PACKAGE = Path(__file__).resolve().parents[2]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # wheel, checkout

MAPPINGS = ("class_weight", "monotone")  # settings whose value is a dictionary
PATHS = ("data.path", "data.test_path", "split.given")
NAMING_DATA = ("data", *PATHS)

Flat = dict[str, Any]  # values by dotted key
T = TypeVar("T")


@dataclass
class Tracking:
    """The settings that say where runs are logged."""

    uri: str | None = setting(
        None, "an SQLite file or a server; null for MLFLOW_TRACKING_URI or outputs/mlflow.db"
    )
    experiment: str = setting("slfn", "the MLflow experiment")

    def __post_init__(self) -> None:
        if self.experiment in (None, ""):
            raise SlfnError("tracking.experiment is empty: give it a name.")
        self.experiment = str(self.experiment)
        self.uri = self.uri and credentials.hide(str(self.uri))


@dataclass
class Control:
    """The settings that say which jobs run, and where. Each has one value for the whole command."""

    suite: str | None = setting(
        None, "a CSV file with a row for each data set: name, then settings such as data.path"
    )
    tracking: Tracking = field(default_factory=Tracking)
    scheduler: str | None = setting(None, "the address of a Dask scheduler to train on")
    rerun: bool = setting(False, "run a sweep's jobs even if they finished before")

    def __post_init__(self) -> None:
        check_choice("rerun", self.rerun, (True, False))
        self.scheduler = self.scheduler and credentials.hide(str(self.scheduler))


@dataclass
class Saving:
    """The settings that say which model a job saves."""

    refit: bool | str = setting(
        AUTO, "after scoring, fit the saved model on all rows; auto: one job on a file"
    )

    def __post_init__(self) -> None:
        check_choice("refit", self.refit, (AUTO, True, False))


_SECTIONS = {Settings: "", Saving: "", DataConfig: "data.", SplitConfig: "split.", Control: ""}


def _key_of(prefix: str, option: Field[object]) -> str:
    """Return the dotted key of a field. A section's `name` has the section's own key, as in data=mnist."""
    return prefix[:-1] if option.name == "name" else prefix + option.name


def _walk(section: Any, prefix: str) -> Iterator[tuple[str, object, str]]:
    """Yield the key, default and meaning of each setting in a section and its subsections."""
    for option in fields(section):
        value = getattr(section, option.name)
        if is_dataclass(value):
            yield from _walk(value, f"{prefix}{option.name}.")
        else:
            yield _key_of(prefix, option), value, help_text(option)


@cache
def _keys() -> list[tuple[str, object, str]]:
    return [declared for section, prefix in _SECTIONS.items() for declared in _walk(section(), prefix)]


@cache
def defaults() -> Flat:
    """Return the default of every setting, except for the plugins' options."""
    return {name: default for name, default, _ in _keys()}


def meanings() -> dict[str, str]:
    """Return each setting's line of help."""
    return {name: meaning for name, _, meaning in _keys()}


@cache
def of_section(section: type) -> frozenset[str]:
    """Return the keys of the settings in one section, such as `Control`."""
    return frozenset(name for name, _, _ in _walk(section(), _SECTIONS[section]))


def build(section: type[T], flat: Flat, prefix: str | None = None) -> T:
    """Build a section's dataclass from dotted settings, which also checks their values."""
    prefix = _SECTIONS[section] if prefix is None else prefix
    blank: Any = section()
    values = {}
    for option in fields(blank):
        default = getattr(blank, option.name)
        if is_dataclass(default):
            values[option.name] = build(type(default), flat, f"{prefix}{option.name}.")
        else:
            values[option.name] = flat.get(_key_of(prefix, option), default)
    return section(**values)


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> Flat:
    """Flatten nested dictionaries into dotted keys. Those of `MAPPINGS` stay one value."""
    flat = {}
    for name, value in tree.items():
        nested = isinstance(value, dict) and not str(name).endswith(MAPPINGS)
        flat.update(flatten(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value})
    return flat


def under(prefix: str, flat: Mapping[str, T]) -> dict[str, T]:
    """Return the settings `prefix.KEY`, each under its `KEY`."""
    start = f"{prefix}."
    return {name.removeprefix(start): value for name, value in flat.items() if name.startswith(start)}


def word_for(key: str, value: object) -> str:
    """Format a setting as KEY=VALUE, for people to read."""
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
    return f"{key}={text}"


def presets(folders: tuple[Path, ...] = ()) -> list[str]:
    """Return the names of slfn's presets and of those in the user's folders."""
    files = (path for folder in (CONF, *folders) for path in folder.glob("experiment/*.yaml"))
    return sorted(path.stem for path in files if not path.stem.startswith("_"))


def is_option(name: str) -> bool:
    """Return whether a setting is an option of one plugin, as algo.step is."""
    kind, dot, _ = name.partition(".")
    return bool(dot) and kind in registry.GROUPS


def without_per_algo(name: str) -> str:
    """Return the KEY of per_algo.ALGO.KEY. An ALGO that is `module:Class` may have dots in it."""
    return re.sub(r"^per_algo\.([^:]*:\w+|[^.]+)\.", "", name)


def check_key(name: str) -> None:
    """Refuse a setting that does not exist. A plugin's options are checked once the plugin is known."""
    if name not in defaults() and name != "experiment" and not is_option(name):
        known = [*defaults(), "experiment"]
        related = [other for other in known if other.endswith(f".{name}") or other.startswith(f"{name}.")]
        hint = registry.suggestion(related[0] if related else name, known)
        raise SlfnError(f"There is no setting {name}.{hint} `slfn --help` lists them all.")
