"""What it takes to repeat a sweep: its commands, data, seeds and versions."""

import shlex
from collections import defaultdict
from collections.abc import Hashable

import pandas as pd

from slfn.experiment.config.keys import defaults
from slfn.experiment.report.data_sets import DataSet
from slfn.experiment.report.formats import Table
from slfn.experiment.report.frame import FINGERPRINT
from slfn.experiment.report.jobs import distinct_values, identifies_data
from slfn.experiment.report.wording import format_count, format_value, is_number
from slfn.registry import GROUPS

_MAX_LISTED_NUMBERS = 3
_MAX_COMMANDS = 10


def commands(jobs: pd.DataFrame) -> list[str]:
    """Return the distinct commands that ran the jobs, quoted for a shell, the newest last."""
    recorded = jobs.sort_values("started")["command"]
    lines = (shlex.join(["slfn", *words]) for words in recorded if isinstance(words, list) and words)
    return list(dict.fromkeys(lines))[-_MAX_COMMANDS:]


def _format_numbers(numbers: list[Hashable]) -> str:
    """List seeds or folds, or give the range of many consecutive ones."""
    if len(numbers) > _MAX_LISTED_NUMBERS and is_number(first := numbers[0]):
        consecutive = [first + offset for offset in range(len(numbers))]
        if numbers == consecutive:
            return f"{format_value(first)} to {format_value(numbers[-1])}"
    return ", ".join(map(format_value, numbers))


def _format_range(counts: pd.Series) -> str:
    return " to ".join(f"{count:,.0f}" for count in sorted({counts.min(), counts.max()}))


def _changed_data_settings(values: dict[str, list[Hashable]]) -> str:
    """Write the settings that chose a data set's rows, where they differ from the defaults."""
    changed = []
    for name in filter(identifies_data, values):
        non_default = [value for value in values[name] if value != defaults().get(name)]
        if non_default and name not in ("data", "suite", FINGERPRINT):
            changed.append(f"{name}={','.join(map(format_value, non_default))}")
    return " ".join(changed)


def _data_row(data_set: DataSet) -> dict[str, str]:
    values = distinct_values(data_set.jobs["requested"])
    folds = [fold for fold in values.get("split.fold", []) if fold is not None]
    row = {
        "data set": data_set.name,
        "seeds": _format_numbers(values.get("seed", [])),
        "folds": _format_numbers(folds),
    }
    for subset in ("train", "val", "test"):
        counts = data_set.jobs[f"{subset}_rows"].dropna()
        if len(counts):
            row[f"{subset} rows"] = _format_range(counts)
    row["settings"] = _changed_data_settings(values)
    row["fingerprint"] = ", ".join(map(str, values.get(FINGERPRINT, [])))
    return row


def data_table(data_sets: list[DataSet]) -> Table:
    return Table("data", "Data and seeds", [_data_row(data_set) for data_set in data_sets])


def _versions(jobs: pd.DataFrame) -> dict[str, list[str]]:
    """Collect the distinct versions of each library and plugin among the finished jobs."""
    versions: dict[str, dict[str, None]] = defaultdict(dict)
    for recorded in jobs["versions"][jobs["finished"]]:
        if isinstance(recorded, dict):
            for name, version in recorded.items():
                versions[name][str(version)] = None
    return {name: list(distinct) for name, distinct in versions.items()}


def versions_table(jobs: pd.DataFrame) -> Table:
    rows = [{"name": name, "version": ", ".join(versions)} for name, versions in _versions(jobs).items()]
    return Table("versions", "Versions", rows)


def overview(jobs: pd.DataFrame, n_attempts: int) -> str:
    """Count the runs, and point out repeated jobs and mixed versions."""
    n_finished = int(jobs["finished"].sum())
    text = f"Runs: {n_finished} finished, {len(jobs) - n_finished} failed or killed."
    if n_attempts > len(jobs):
        left_out = format_count(n_attempts - len(jobs), "run")
        text += f" A repeated job counts once, by its newest finished run: {left_out} left out."
    mixed = [name for name, versions in _versions(jobs).items() if len(versions) > 1 and name not in GROUPS]
    if mixed:
        text += f" The runs come from more than one version of: {', '.join(sorted(mixed))}."
    return text
