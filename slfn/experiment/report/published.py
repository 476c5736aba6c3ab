"""The figures that the papers publish, and which of our settings they may stand beside."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from slfn.experiment.config.keys import Flat
from slfn.experiment.config.plan import preset_keys
from slfn.experiment.report.jobs import Params

_RESULT_NEUTRAL_PARAMS = ("threads", "data.stream")


@dataclass
class Paper:
    """A paper's table of results, and the preset that reproduces it."""

    preset: str
    credit: str
    notes: list[str]
    keys: list[str]  # the parameters that the table varies
    metrics: list[str]
    rows: list[list[str | int]]  # the values of `keys`, then those of `metrics`

    def changed_params(self, requested: Params) -> list[str]:
        """Return the parameters in which a setting departs from the preset, if the paper has a row for it."""
        if self._row(requested) is None:
            return []
        plugins = tuple(f"{name}={requested[name]}" for name in self.keys if name in ("algo", "solver"))
        pinned = preset_settings(self.preset, plugins)
        compared = (pinned.keys() & requested.keys()) - {*self.keys, *_RESULT_NEUTRAL_PARAMS}
        return sorted(name for name in compared if pinned[name] != requested[name])

    def figures(self, requested: Params) -> dict[str, str]:
        """Return what the paper prints for a setting, by metric, such as `94.68 ± 0.06` or `87.0 or more`."""
        row = self._row(requested)
        if row is None or self.changed_params(requested):
            return {}
        return dict(zip(self.metrics, map(str, row[len(self.keys) :]), strict=True))

    def _row(self, requested: Params) -> list[str | int] | None:
        values = [requested.get(name) for name in self.keys]
        return next((row for row in self.rows if row[: len(values)] == values), None)


@cache
def preset_settings(preset: str, overrides: tuple[str, ...] = ()) -> Flat:
    """Return the parameters of a preset's job, as Hydra composes them."""
    return preset_keys(preset, *overrides)


@cache
def papers() -> dict[str, Paper]:
    """Read published.toml, and return its tables by the name of their preset."""
    stored = tomllib.loads(files(__package__).joinpath("published.toml").read_text("utf-8"))
    presets = stored["presets"]
    return {
        name: Paper(
            preset=name,
            credit=f"{stored['papers'][entry['paper']]}, {entry['place']}.",
            notes=entry["notes"],
            keys=entry["keys"],
            metrics=entry["metrics"],
            rows=presets[entry.get("rows_of", name)]["rows"],
        )
        for name, entry in presets.items()
    }


def paper_of(preset: object) -> Paper | None:
    """Return the paper of a preset. pandas gives NaN for a job that had none."""
    return papers().get(preset) if isinstance(preset, str) else None


def published_figures(preset: object, requested: Params) -> dict[str, str]:
    """Return the published figures for a job's preset and parameters, if there are any."""
    paper = paper_of(preset)
    return paper.figures(requested) if paper else {}
