"""What a search may vary: the grids and search spaces that the plugins declare."""

from collections.abc import Iterator
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cached_property

from slfn import registry
from slfn.core.facts import Keys, LogUniform
from slfn.settings.declarations import checked_names, declaring
from slfn.settings.defaults import Resolved
from slfn.settings.settings import Settings


@dataclass(frozen=True)
class Tunable:
    """The grids and search spaces that the plugins declare, less the settings that the user changed."""

    settings: Resolved

    def grids(self) -> Iterator[tuple[str, list[Keys]]]:
        """Yield each kind of plugin whose `ladder` leaves something to choose, with its grid points."""
        for kind, ladder in declaring(self.settings, "ladder"):
            grid = [self._unset(point, kind, "ladder") for point in ladder(self.settings.facts)]
            if any(grid):
                yield kind, [point for position, point in enumerate(grid) if point not in grid[:position]]

    def proxy(self) -> Keys:
        """Return the settings of a cheaper fit that ranks the grid points alike."""
        cheaper: Keys = {}
        for kind, proxy in declaring(self.settings, "proxy"):
            cheaper |= checked_names(proxy(self.settings.facts), self.settings, kind, "proxy")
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
        for kind, declare in declaring(self.settings, "space"):
            space |= self._unset(declare(self.settings.facts), kind, "space")
        return space

    def _unset(self, declared: Keys, kind: str, method: str) -> Keys:
        declared = checked_names(declared, self.settings, kind, method)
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
