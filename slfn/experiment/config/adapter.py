"""Hydra's view of the keys: generated config groups, and composition with one-line errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from slfn import registry
from slfn.data.config import NAMES
from slfn.errors import SlfnError
from slfn.experiment.config import keys

ROOT = "config"
HYDRA_VERSION = "1.3"
GROUPS = (*registry.GROUPS, "data")
NAME = "_name_"  # the choice in a group; spelt so that it cannot clash with a plugin's option


def _options(kind: str, name: str) -> dict[str, Any]:
    try:
        return keys.option_defaults(kind, name)
    except SlfnError:  # a broken plugin fails the jobs that use it, and no others
        return {}


def register() -> None:
    """Store the defaults as plain dictionaries: OmegaConf refuses many dataclasses that are good plugins."""
    store, defaults = ConfigStore.instance(), keys.defaults()
    for kind in registry.GROUPS:
        for name in keys.names(kind):
            store.store(name, {NAME: name, **_options(kind, name)}, group=kind)
    for name in NAMES:
        store.store(name, {NAME: name, **keys.under("data", defaults)}, group="data")
    root = OmegaConf.create({"defaults": [*({group: defaults[group]} for group in GROUPS), "_self_"]})
    for key, value in {**defaults, "per_algo": {}}.items():
        if key.partition(".")[0] not in GROUPS:
            OmegaConf.update(root, key, value)
    store.store("generated", root)


def _explain(error: BaseException) -> str:
    if isinstance(error, MissingConfigException):
        group = (error.missing_cfg_file or "").rpartition("/")[0]
        extras = {"hydra/launcher": "joblib or submitit", "hydra/sweeper": "optuna"}.get(group)
        install = f", or install slfn with the extra {extras}" if extras else ""
        known = ", ".join(error.options or ["those in the config folders"])
        return f"There is no config {error.missing_cfg_file}. Choose from {known}{install}."
    if isinstance(error, YAMLError):
        return f"A config file is not valid YAML: {' '.join(str(error).split())}"
    lines = [str(part).strip().partition("\n")[0] for part in (error, error.__cause__) if part]
    return ": ".join(line.rstrip(".") for line in lines if line) + ". See `slfn --help`."


class _Repository(ConfigRepository):
    def __deepcopy__(self, memo: dict[int, Any]) -> "_Repository":
        """Hydra copies this for each job, only to replace its list of sources. The configs can stay."""
        return copy(self)


@contextmanager
def open_hydra(folders: tuple[Path, ...] = ()) -> Iterator[Hydra]:
    """Hydra on our configs and on the user's `folders`."""
    version.setbase(HYDRA_VERSION)
    register()
    search_path = create_config_search_path(str(keys.CONF))
    for folder in folders:
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
    try:
        app = Hydra.create_main_hydra2("slfn", search_path)
        app.config_loader.repository = _Repository(search_path)  # type: ignore[attr-defined]
        yield app
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise SlfnError(_explain(error)) from error
    finally:
        GlobalHydra.instance().clear()
