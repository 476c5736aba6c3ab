"""The papers' figures, and which settings they may stand beside."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from slfn.experiment.config.plan import preset_keys
from slfn.experiment.report.jobs import Keys

_SAME_RESULT = ("threads", "data.stream")


class Figure(NamedTuple):
    """A figure as printed: `94.68 ± 0.06`, `0.0784` or `87.0 or more`."""

    text: str

    @property
    def mean(self) -> float:
        return float(self.text.split()[0])


@dataclass
class Paper:
    preset: str
    credit: str
    notes: list[str]
    keys: list[str]
    metrics: list[str]
    rows: list[list[Any]]

    def changed_keys(self, asked: Keys) -> list[str]:
        """The keys in which a setting departs from the preset, if the paper has a row for it."""
        if self._row(asked) is None:
            return []
        parts = tuple(f"{key}={asked[key]}" for key in self.keys if key in ("algo", "solver"))
        pinned = preset_settings(self.preset, parts)
        compared = pinned.keys() & asked.keys() - {*self.keys, *_SAME_RESULT}
        return sorted(key for key in compared if pinned[key] != asked[key])

    def figures(self, asked: Keys) -> dict[str, Figure]:
        """What the paper prints for this setting, by metric."""
        row = self._row(asked)
        if row is None or self.changed_keys(asked):
            return {}
        return dict(zip(self.metrics, map(Figure, row[len(self.keys) :]), strict=True))

    def _row(self, asked: Keys) -> list[Any] | None:
        cell = [asked.get(key) for key in self.keys]
        return next((row for row in self.rows if row[: len(cell)] == cell), None)


@cache
def preset_settings(preset: str, overrides: tuple[str, ...] = ()) -> dict[str, Any]:
    """The keys of a preset's job, as Hydra composes them."""
    return preset_keys(preset, *overrides)


@cache
def papers() -> dict[str, Paper]:
    """By the name of the preset."""
    stored = tomllib.loads(files(__package__).joinpath("published.toml").read_text("utf-8"))
    presets = stored["presets"]
    return {
        name: Paper(
            name,
            f"{stored['papers'][entry['paper']]}, {entry['place']}.",
            entry["notes"],
            entry["keys"],
            entry["metrics"],
            presets[entry.get("rows_of", name)]["rows"],
        )
        for name, entry in presets.items()
    }


def paper_of(preset: object) -> Paper | None:
    return papers().get(preset) if isinstance(preset, str) else None
