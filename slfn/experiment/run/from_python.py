"""`slfn.sweep`: the command line's sweep, from a script or a notebook."""

import os
from dataclasses import is_dataclass
from typing import TYPE_CHECKING

import numpy as np

from slfn import credentials, registry
from slfn.errors import SlfnError
from slfn.experiment.config import keys, plugins, words
from slfn.experiment.config.command import Command, is_hydras
from slfn.experiment.environment import command_environment
from slfn.experiment.report.sources import results
from slfn.experiment.run.sweep import run

if TYPE_CHECKING:
    import pandas as pd

_HYDRA_GROUPS = ("hydra.launcher", "hydra.sweeper")


def _plugin(kind: str, given: object) -> object:
    """Create a plugin from a class or an object, and refuse one whose options could not be recorded."""
    plugin = registry.create(kind, given() if isinstance(given, type) else given)
    if not is_dataclass(plugin) and getattr(plugin, "__dict__", None):
        raise SlfnError(
            f"{type(plugin).__name__} has attributes that a run could not record. "
            "Make it a dataclass, with each option as a field."
        )
    return plugin


def _value(key: str, value: object) -> object:
    """Convert a Python value to what the command line would have given."""
    if key in registry.GROUPS and not isinstance(value, str):
        return _plugin(key, value)
    if isinstance(value, list | tuple):
        return [_value(key, item) for item in value]
    if isinstance(value, dict):
        return {str(name).replace("__", "."): _value(f"{key}.{name}", item) for name, item in value.items()}
    value = value.item() if isinstance(value, np.generic) else value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, str | int | float | None):
        advice = (
            " Save the rows to a file, and give data='file' and data__path." if key.startswith("data") else ""
        )
        raise SlfnError(
            f"{key} takes text, a number or a list of them, not a {type(value).__name__}.{advice}"
        )
    if isinstance(value, str) and key in credentials.ADDRESS_KEYS:
        return credentials.hide(value)
    return os.path.expanduser(value) if isinstance(value, str) and key in keys.PATHS else value


def _axis(key: str, given: object) -> words.Axis:
    """Turn one keyword argument into a setting and its values."""
    several = given if isinstance(given, list | range | np.ndarray) else [given]
    if len(several) > words.MAX_JOBS:
        raise words.too_many(key, len(several))
    values = [_value(key, item) for item in several]
    shown = [plugins.name_of(key, item) for item in values] if key in registry.GROUPS else values
    classes = {type(item) for item in values if key in registry.GROUPS and not isinstance(item, str)}
    if len({(item.__module__, item.__name__) for item in classes}) < len(classes):
        raise SlfnError(f"Two classes given as {key} have one name. Rename one, for the results' sake.")
    return words.Axis(key, values, words.write(key, shown), swept=len(values) > 1)


@command_environment()
def sweep(**given: object) -> "pd.DataFrame":
    """Run a tracked sweep, and return what `slfn.results` does: a row for each job.

    The settings are those of the command line, with `__` for the dot. A list, range or array sweeps its
    setting; a tuple is one value with several items. A plugin, such as `algo`, may be a name, a class or an
    object. Jobs that finished before are skipped, until their settings, data or source code change.

        slfn.sweep(algo=["elm", Mine], hidden=[32, 128], split__folds=5, metric="auc")
    """
    dotted = {name.replace("__", "."): value for name, value in given.items()}
    axes = {key: _axis(key, value) for key, value in dotted.items() if not is_hydras(key)}
    hydra = [
        words.write(key.replace(".", "/") if key in _HYDRA_GROUPS else key, [_value(key, value)])
        for key, value in dotted.items()
        if is_hydras(key)
    ]
    argv = (*(axis.word for axis in axes.values()), *hydra, "-m")
    folder, _ = run(Command(axes, hydra, multirun=True, argv=argv))
    return results(folder)
