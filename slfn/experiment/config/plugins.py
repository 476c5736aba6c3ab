"""Creating the plugins that the settings name, with their options checked."""

import types
import typing
from collections.abc import Collection

import numpy as np

from slfn import registry
from slfn.core.baseline import is_baseline
from slfn.core.checks import AUTO
from slfn.errors import SlfnError
from slfn.experiment.config import keys

_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a word",
    type(None): "null",
}


class UnknownOption(SlfnError):
    """A plugin was given an option that it lacks, whose dotted name is `key`."""

    key = ""


def names(kind: str) -> list[str]:
    """Return the names of the installed plugins of one kind."""
    return list(dict.fromkeys(plugin.name for plugin in registry.choices(kind)))


def is_auto(kind: str, plugin: object) -> bool:
    """Return whether the choice of this plugin is left to slfn."""
    return isinstance(plugin, str) and plugin == AUTO and kind in registry.AUTOMATIC


def names_baseline(algo: object) -> bool:
    """Return whether a value of `algo` is a baseline, and not a network's algorithm."""
    try:
        return not is_auto("algo", algo) and is_baseline(registry.create("algo", algo))
    except SlfnError:  # a broken plugin, which its own jobs report
        return False


def check_name(kind: str, name: str) -> None:
    """Refuse a name that no plugin has. A plugin that is broken fails only its own jobs."""
    if not is_auto(kind, name) and name not in names(kind):
        registry.find(kind, name)


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return type(value) in (bool, int, float, str, type(None))


def plain_options(plugin: object) -> keys.Flat:
    """Return the options of a plugin object that a command line can spell."""
    options = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in registry.options(plugin).items()
    }
    return {name: value for name, value in options.items() if _is_plain(value)}


def option_defaults(kind: str, plugin: object) -> keys.Flat:
    """Return the default options of a plugin, which is given by name or as an object."""
    return {} if is_auto(kind, plugin) else plain_options(registry.create(kind, plugin))


def check_options(kind: str, plugin: object, options: Collection[str]) -> None:
    """Refuse an option that the plugin does not have."""
    known = list(option_defaults(kind, plugin)) if options else []
    for option in options:
        if is_auto(kind, plugin):
            raise SlfnError(f"{kind}.{option} is an option of one plugin: name it with {kind}=NAME.")
        if option not in known:
            error = UnknownOption(registry.no_such_option(f"{kind}={name_of(kind, plugin)}", option, known))
            error.key = f"{kind}.{option}"
            raise error


def name_of(kind: str, plugin: object) -> str:
    """Return the name of a plugin, which is given by name or as an object."""
    return plugin if isinstance(plugin, str) else registry.name_of(kind, plugin)


def _as_annotated(key: str, value: object, hint: object) -> object:
    """Check and convert a value by its annotation. Only plain types count; the plugin checks others."""
    union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    allowed = typing.get_args(hint) if union else (hint,)
    if isinstance(value, list) and tuple in (hint, typing.get_origin(hint)):
        return tuple(value)
    if type(value) in allowed or not all(option in _TYPE_NAMES for option in allowed):
        return value
    if type(value) is int and float in allowed:
        return float(value)
    wanted = " or ".join(_TYPE_NAMES[option] for option in allowed)
    raise SlfnError(f"{key}={value} is not valid: set {key} to {wanted}.")


def _annotations(cls: type) -> dict[str, object]:
    try:
        return typing.get_type_hints(cls)
    except NameError:  # annotated with a name that only type checkers import
        return {}


def create(kind: str, plugin: object, options: keys.Flat) -> object:
    """Create a plugin object with these options. `auto` is returned as it is."""
    check_options(kind, plugin, options)
    if is_auto(kind, plugin):
        return plugin
    instance = registry.create(kind, plugin)
    hints = _annotations(type(instance))
    current = registry.options(instance)
    changes = {
        option: _as_annotated(f"{kind}.{option}", value, hints.get(option))
        for option, value in options.items()
        if (type(value), value) != (type(current[option]), current[option])
    }
    try:
        return registry.create(kind, instance, changes)
    except SlfnError:
        raise
    except (ValueError, TypeError) as error:  # a plugin's own check
        raise SlfnError(f"{kind}={name_of(kind, plugin)} refuses its options: {error}") from error
