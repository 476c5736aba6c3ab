"""Finding plugins by name, through entry points or as `module:Class`. The built-ins are no exception."""

import dataclasses
import difflib
import os
import sys
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from slfn.core.baseline import is_baseline
from slfn.core.traits import trait
from slfn.errors import SlfnError

GROUPS = {
    "algo": "slfn.algorithms",
    "activation": "slfn.activations",
    "solver": "slfn.solvers",
    "init": "slfn.inits",
    "loss": "slfn.losses",
}
BASELINES = "slfn.baselines"  # other methods than networks, which `algo` names too
AUTOMATIC = ("algo", "activation", "loss")  # the kinds that take `auto`
_METHODS = {
    "algo": ("steps",),
    "activation": ("value", "slope"),
    "solver": ("solve",),
    "init": ("sample",),
    "loss": ("value", "slope"),
}


@dataclasses.dataclass(frozen=True)
class Plugin:
    """A plugin's entry point. It is imported only when asked for, so a broken one harms no other."""

    kind: str
    entry: EntryPoint

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def origin(self) -> str:
        """The name and version of the distribution that provides it."""
        dist = self.entry.dist
        return f"{dist.name} {dist.version}" if dist else self.entry.module

    @cached_property
    def package_and_class(self) -> tuple[str, str | None]:
        return self.entry.module.partition(".")[0], self.entry.attr

    def load(self) -> type:
        return self._class

    @cached_property
    def _class(self) -> type:
        if self.entry.dist is None and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())  # last, so that the user's files hide no library
        try:
            cls = self.entry.load()
            _check_class(self.kind, cls)
        except (Exception, SystemExit) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            if self.entry.dist is None:
                raise SlfnError(
                    f"Cannot use {self.kind}={self.name} ({cause}). "
                    "Name a dataclass in a module of the working folder, as in my_file:MyClass."
                ) from error
            raise SlfnError(
                f"The {self.kind} plugin {self.name} ({self.origin}) is broken ({cause}). "
                "Fix or uninstall that package."
            ) from error
        return cls


def _check_class(kind: str, cls: object) -> None:
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
        raise TypeError("a plugin must be a dataclass")
    check_methods(kind, cls)
    cls()  # every option needs a default


def check_methods(kind: str, plugin: object) -> None:
    """Refuse an object that lacks a method which its kind of plugin needs."""
    needed: tuple[str, ...] = () if kind == "algo" and is_baseline(plugin) else _METHODS[kind]
    if kind == "solver" and not trait(plugin, "needs_all_rows"):
        needed += ("summarise", "merge")
    for method in needed:
        if not callable(getattr(plugin, method, None)):
            raise SlfnError(f"{kind} needs a plugin's name, or an object with the method {method}()")


@cache
def plugins(kind: str, group: str | None = None) -> tuple[Plugin, ...]:
    """Return every installed plugin of one kind, duplicates and broken ones included."""
    unsorted = (Plugin(kind, entry) for entry in entry_points(group=group or GROUPS[kind]))
    return tuple(sorted(unsorted, key=lambda plugin: plugin.name))


def choices(kind: str) -> tuple[Plugin, ...]:
    """Return every plugin that a setting can name: for `algo`, the baselines too."""
    return plugins(kind) + (plugins(kind, BASELINES) if kind == "algo" else ())


def is_reference(name: str) -> bool:
    """Tell whether a name is `module:Class`. Only the user may give one: never take it from a file."""
    return ":" in name


def without_module(name: str) -> str:
    """Return a plugin's name for a model file, which must name no module to import."""
    return name.rpartition(":")[2]


def installed(kind: str, name: str) -> bool:
    return any(plugin.name == name for plugin in plugins(kind))


def find(kind: str, name: str) -> Plugin:
    """Return the one plugin that has this name, or refuse it with the choices."""
    if is_reference(name):
        return _referenced(kind, name)
    matches = [plugin for plugin in choices(kind) if plugin.name == name]
    if len(matches) > 1:
        origins = " and ".join(plugin.origin for plugin in matches)
        raise SlfnError(f"The name {kind}={name} is claimed by {origins}. Uninstall or rename one of them.")
    if not matches:
        names = sorted({plugin.name for plugin in choices(kind)})
        raise SlfnError(
            f"There is no {kind} named {name}.{suggestion(name, names)} "
            f"Choose from {', '.join(names)}, or install the plugin that provides it."
        )
    return matches[0]


def _referenced(kind: str, name: str) -> Plugin:
    module, _, attribute = name.partition(":")
    if not all(word.isidentifier() for word in [*module.split("."), attribute]) or module.endswith(".py"):
        raise SlfnError(f"{kind}={name} is not valid: for MyClass in my_file.py, write my_file:MyClass.")
    return Plugin(kind, EntryPoint(name, name, GROUPS[kind]))


def suggestion(word: str, known: list[str]) -> str:
    """Return a sentence that proposes the nearest known word, or nothing if none is near."""
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f" Did you mean {close[0]}?" if close else ""


def no_such_option(plugin: str, option: str, known: list[str]) -> str:
    """Return the message for an option that a plugin lacks."""
    hint = suggestion(option, known)
    return f"{plugin} has no option {option}.{hint} Its options: {', '.join(known) or 'none'}."


def create(kind: str, plugin: Any, changes: Mapping[str, Any] | None = None) -> Any:
    """Return a plugin object from a name or an object, with some options changed in a copy."""
    instance = find(kind, plugin).load()() if isinstance(plugin, str) else plugin
    if isinstance(instance, type):
        raise SlfnError(f"{kind} needs an object, not a class: write {instance.__name__}().")
    check_methods(kind, instance)
    for option in changes or {}:
        if option not in options(instance):
            setting = f"{kind}={name_of(kind, instance)}"
            raise SlfnError(no_such_option(setting, option, list(options(instance))))
    return dataclasses.replace(instance, **changes) if changes else instance


def options(plugin: object) -> dict[str, Any]:
    """Return a plugin object's hyperparameters."""
    fields = dataclasses.fields(plugin) if dataclasses.is_dataclass(plugin) else ()
    return {field.name: getattr(plugin, field.name) for field in fields if field.init}


def registered(kind: str, plugin: object) -> Plugin | None:
    """Return the entry point that an object's class is installed under."""
    wanted = type(plugin).__module__.partition(".")[0], type(plugin).__name__
    return next((candidate for candidate in choices(kind) if candidate.package_and_class == wanted), None)


def name_of(kind: str, plugin: object) -> str:
    """Return an object's registered name, or else `module:Class`; for a script's own class, its name."""
    if entry := registered(kind, plugin):
        return entry.name
    cls = type(plugin)
    importable = cls.__module__ != "__main__" and cls.__qualname__ == cls.__name__
    return f"{cls.__module__}:{cls.__name__}" if importable else cls.__name__
