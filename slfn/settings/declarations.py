"""Asking the plugins for their defaults. What the user set always stays."""

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from typing import Any

from slfn import registry
from slfn.core.facts import Facts, Keys
from slfn.errors import SlfnError
from slfn.settings.settings import Settings, is_auto

# A later plugin sees what the earlier ones said, and overrules it.
_ORDER = ("algo", "loss", "solver", "activation", "init")
_DECLARABLE = frozenset(setting.name for setting in fields(Settings)) - {"algo", "tune"}


def with_settings(facts: Facts, settings: Settings) -> Facts:
    """Return the facts with these as the settings so far."""
    hidden = facts.hidden if is_auto(settings.hidden) else int(settings.hidden)
    activation = facts.activation if is_auto(settings.activation) else settings.activation
    return replace(facts, hidden=hidden, activation=activation, settings=settings.flat())


def declared_defaults(settings: Settings, facts: Facts, usual: Keys, is_due: Callable[[str], bool]) -> Keys:
    """Return values for the settings that are `auto` and due: the plugins' defaults, or else the usual."""
    facts = with_settings(facts, settings)
    due = {name for name, value in facts.settings.items() if is_auto(value) and is_due(name)}
    chosen: Keys = {}
    for kind, defaults in declaring(settings, "defaults") if due else ():
        declared = defaults(replace(facts, settings={**facts.settings, **chosen}))
        declared = checked_names(declared, settings, kind, "defaults")
        chosen |= {name: value for name, value in declared.items() if name in due}
    return {name: value for name, value in usual.items() if name in due} | chosen


def declaring(settings: Settings, method: str) -> Iterator[tuple[str, Callable[[Facts], Any]]]:
    """Yield each kind of plugin that has this method, with the method."""
    for kind in _ORDER:
        if callable(declare := getattr(getattr(settings, kind), method, None)):
            yield kind, declare


def checked_names(declared: Keys, settings: Settings, kind: str, method: str) -> Keys:
    """Spell out a plugin's own options, and refuse unknown names.

    Options of another kind of plugin may be unknown, since the user may have chosen another of that kind.
    """
    plugin = getattr(settings, kind)
    known = [*_DECLARABLE, *(f"{kind}.{option}" for option in registry.options(plugin))]
    checked = {}
    for name, value in declared.items():
        if name not in known and f"{kind}.{name}" in known:
            name = f"{kind}.{name}"
        owner, dot, _ = name.partition(".")
        if name not in known and not (dot and owner != kind and owner in registry.GROUPS):
            raise SlfnError(
                f"{method}() of {kind}={registry.name_of(kind, plugin)} names {name}, which is no key that "
                f"it can set.{registry.suggestion(name, known)} Spell keys as on the command line."
            )
        checked[name] = value
    return checked
