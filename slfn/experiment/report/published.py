"""The papers' figures, and which groups of runs they may stand beside."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from slfn.experiment.report.groups import Group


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

    def changed_keys(self, group: Group) -> list[str]:
        """The keys in which a group departs from what the preset pins."""
        return []

    def figures(self, group: Group) -> dict[str, Figure]:
        """What the paper prints for this group's setting, by metric."""
        cell = [group.settings.get(key) for key in self.keys]
        for row in self.rows:
            if row[: len(cell)] == cell and not self.changed_keys(group):
                return dict(zip(self.metrics, map(Figure, row[len(cell) :]), strict=True))
        return {}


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


def paper_of(group: Group) -> Paper | None:
    return next((papers()[run.preset] for run in group.runs if run.preset in papers()), None)
