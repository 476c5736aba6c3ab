"""The keys of the command line and their defaults, read from the dataclasses."""

from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from slfn import registry
from slfn.core.checks import AUTO, check_choice
from slfn.data.config import DataConfig
from slfn.errors import SlfnError
from slfn.fit.settings import Settings

_PACKAGE = Path(__file__).resolve().parents[2]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # wheel, checkout


@dataclass
class Tracking:
    """Where runs are logged. With no `uri`: MLFLOW_TRACKING_URI, or else outputs/mlflow.db."""

    uri: str | None = None
    experiment: str = "slfn"

    def __post_init__(self) -> None:
        if self.experiment in (None, ""):
            raise SlfnError("tracking.experiment is empty: give it a name.")
        self.experiment = str(self.experiment)


@dataclass
class Control:
    """The keys that say where and whether a job runs, and not what it computes."""

    tracking: Tracking = field(default_factory=Tracking)
    scheduler: str | None = None
    rerun: bool = False

    def __post_init__(self) -> None:
        check_choice("rerun", self.rerun, (True, False))


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries as one, with dotted keys."""
    flat = {}
    for key, value in tree.items():
        flat.update(
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
        )
    return flat


def under(prefix: str, flat: dict[str, Any]) -> dict[str, Any]:
    """The keys `prefix.KEY`, as `KEY`."""
    return {
        key.removeprefix(f"{prefix}."): value for key, value in flat.items() if key.startswith(f"{prefix}.")
    }


@cache
def defaults() -> dict[str, Any]:
    """Every key but the plugins' options."""
    data = asdict(DataConfig())
    return flatten(
        {**asdict(Settings()), "data": data.pop("name"), **flatten(data, "data."), **asdict(Control())}
    )


def names(kind: str) -> list[str]:
    """The values that a kind of plugin takes."""
    installed = dict.fromkeys(plugin.name for plugin in registry.plugins(kind))
    return [AUTO, *installed] if defaults()[kind] == AUTO else list(installed)


def is_auto(kind: str, name: str) -> bool:
    return name == AUTO == defaults()[kind]


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return type(value) in (bool, int, float, str, type(None))


def option_defaults(kind: str, name: str) -> dict[str, Any]:
    """The options of a plugin that a command line can spell."""
    options = {} if is_auto(kind, name) else registry.options(registry.create(kind, name))
    return {option: value for option, value in options.items() if _is_plain(value)}


def presets(folders: tuple[Path, ...] = ()) -> list[str]:
    found = (path for folder in (CONF, *folders) for path in folder.glob("experiment/*.yaml"))
    return sorted(path.stem for path in found if not path.stem.startswith("_"))


def check_key(key: str) -> None:
    """Refuse a key that does not exist. Plugins' options are checked where the plugin is known."""
    group, dot, _ = key.partition(".")
    known = [*defaults(), "experiment"]
    if key not in known and not (dot and group in registry.GROUPS):
        nested = [other for other in known if other.endswith(f".{key}")]
        hint = registry.suggestion(nested[0] if nested else key, known)
        raise SlfnError(f"There is no key {key}.{hint} `slfn --help` lists the keys.")
