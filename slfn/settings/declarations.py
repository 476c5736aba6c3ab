"""Asking the plugins for their defaults, grids and search spaces. What the user set always stays."""

from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from slfn import registry
from slfn.core.facts import Facts, Keys, LogUniform
from slfn.errors import SlfnError
from slfn.settings.settings import Settings, is_auto

if TYPE_CHECKING:
    from slfn.settings.defaults import Resolved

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
    for kind, defaults in _declaring(settings, "defaults") if due else ():
        declared = defaults(replace(facts, settings={**facts.settings, **chosen}))
        declared = _checked(declared, settings, kind, "defaults")
        chosen |= {name: value for name, value in declared.items() if name in due}
    return {name: value for name, value in usual.items() if name in due} | chosen


@dataclass(frozen=True)
class Tunable:
    """The grids and search spaces that the plugins declare, less the settings that the user changed."""

    settings: "Resolved"

    def grids(self) -> Iterator[tuple[str, list[Keys]]]:
        """Yield each kind of plugin whose `ladder` leaves something to choose, with its grid points."""
        for kind, ladder in _declaring(self.settings, "ladder"):
            grid = [self._unset(point, kind, "ladder") for point in ladder(self.settings.facts)]
            if any(grid):
                yield kind, [point for position, point in enumerate(grid) if point not in grid[:position]]

    def proxy(self) -> Keys:
        """Return the settings of a cheaper fit that ranks the grid points alike."""
        cheaper: Keys = {}
        for kind, proxy in _declaring(self.settings, "proxy"):
            cheaper |= _checked(proxy(self.settings.facts), self.settings, kind, "proxy")
        return cheaper

    def space(self) -> Keys:
        """Return the space of a random search. By default it has the ridge, the initial gain and the grid."""
        space: Keys = {}
        if not hasattr(self.settings.algo, "space"):
            unit = self.settings.facts.penalty_unit
            usual = {"ridge": LogUniform(1e-5 * unit, 100 * unit), "init.gain": LogUniform(0.3, 4)}
            space = self._unset(usual, "algo", "space")
            for _, grid in self.grids():
                names = {name for point in grid for name in point}
                space |= {name: [point[name] for point in grid if name in point] for name in names}
        for kind, declare in _declaring(self.settings, "space"):
            space |= self._unset(declare(self.settings.facts), kind, "space")
        return space

    def _unset(self, declared: Keys, kind: str, method: str) -> Keys:
        declared = _checked(declared, self.settings, kind, method)
        return {name: value for name, value in declared.items() if name in self._left_at_default}

    @cached_property
    def _left_at_default(self) -> set[str]:
        asked, defaults = self.settings.asked, Settings().flat()
        for kind in registry.GROUPS:
            plugin = getattr(asked, kind)
            for option in fields(plugin) if is_dataclass(plugin) else ():
                factory = option.default_factory
                defaults[f"{kind}.{option.name}"] = option.default if factory is MISSING else factory()
        given, names = asked.flat(), self.settings.facts.settings
        return {name for name in names if repr(given.get(name)) == repr(defaults.get(name))}


def _declaring(settings: Settings, method: str) -> Iterator[tuple[str, Callable[[Facts], Any]]]:
    """Yield each kind of plugin that has this method, with the method."""
    for kind in _ORDER:
        if callable(declare := getattr(getattr(settings, kind), method, None)):
            yield kind, declare


def _checked(declared: Keys, settings: Settings, kind: str, method: str) -> Keys:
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
