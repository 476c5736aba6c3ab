"""The tables of the Methods section: what each method ran with, and which settings it chose itself."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from slfn.core.checks import AUTO
from slfn.experiment.report.data_sets import DataSet, algorithm_has_trait
from slfn.experiment.report.formats import Table
from slfn.experiment.report.jobs import describes_method, distinct_values
from slfn.experiment.report.wording import format_mean, format_value, is_number, join_names
from slfn.registry import GROUPS

Settings = dict[str, str]  # each parameter's values as text, such as `0.1 or 1`
Job = Mapping[str, Any]  # a row of DataSet.jobs
_MAX_LISTED_VALUES = 3
_FORECAST_ERROR = "the error in predicting later rows from earlier ones"
_SEARCHES = {
    "ladder": "grid search: {} settings, scored on held-out rows",
    "trials": "random search: {} settings, scored on the validation rows",
}


def _format_values(values: Sequence[Hashable]) -> str:
    """Write one value, a few alternatives, or the range of many numbers."""
    numbers = sorted(float(value) for value in values if is_number(value))
    texts = [f"{number:.0f}" if number.is_integer() else f"{number:.4g}" for number in numbers]
    texts = list(dict.fromkeys(texts))
    if len(texts) > _MAX_LISTED_VALUES:
        texts = [f"{texts[0]} to {texts[-1]}"]
    return " or ".join([*texts, *(format_value(value) for value in values if not is_number(value))])


def _resolved_settings(data_sets: list[DataSet]) -> dict[str, dict[str, Settings]]:
    """Return what each method ran with on each data set, at the setting that validation chose."""
    by_method: dict[str, dict[str, Settings]] = defaultdict(dict)
    for data_set in data_sets:
        for setting, method in data_set.methods["method"].reindex(data_set.scored.index).dropna().items():
            values = distinct_values(data_set.resolved_params[setting])
            settings = {name: _format_values(values[name]) for name in values if describes_method(name)}
            if settings.get("algo") == method.partition(" ")[0]:
                del settings["algo"]
            by_method[method][data_set.name] = settings
    return by_method


def _in_common(all_settings: Iterable[Settings]) -> Settings:
    first, *others = all_settings
    return {name: text for name, text in first.items() if all(other.get(name) == text for other in others)}


def _format_settings(settings: Settings, omitted: Iterable[str] = ()) -> str:
    return ", ".join(f"{name}={text}" for name, text in settings.items() if name not in omitted)


def _shared_settings(by_method: dict[str, dict[str, Settings]]) -> Settings:
    """Return the settings that all methods had on all data sets. Plugins and width stay with a method."""
    if len(by_method) < 2:
        return {}
    shared = _in_common(settings for by_data in by_method.values() for settings in by_data.values())
    return {name: text for name, text in shared.items() if name.partition(".")[0] not in (*GROUPS, "hidden")}


def resolved_settings_table(data_sets: list[DataSet]) -> Table:
    """Tabulate each method's resolved settings: those of all its data sets, then those of each one."""
    by_method = _resolved_settings(data_sets)
    shared = _shared_settings(by_method)
    rows = []
    for method, by_data in by_method.items():
        common = _in_common(by_data.values())
        everywhere = "all" if len(by_data) == len(data_sets) else ", ".join(by_data)
        row = {"method": method, "data set": everywhere if len(data_sets) > 1 else ""}
        rows.append(row | {"settings": _format_settings(common, shared)})
        for data_name, settings in by_data.items():
            if specific := _format_settings(settings, common):
                rows.append({"method": method, "data set": data_name, "settings": specific})
    notes = [
        "At the chosen settings, with auto resolved. Several values are those of different seeds or folds."
    ]
    if shared:
        notes.append(f"Every method ran with: {_format_settings(shared)}.")
    n_label_columns = 2 if len(data_sets) > 1 else 1
    return Table("methods", "What each method ran with", rows, notes, n_label_columns=n_label_columns)


class _Selection(NamedTuple):
    """One job's selection of some parameters."""

    names: list[str]
    procedure: str  # with {} for the number of candidates, if that is known
    n_candidates: int | None = None
    is_timed: bool = False  # by the job's tune_seconds


def _ridge_selection(job: Job, searched: list[str]) -> Iterator[_Selection]:
    params = job["resolved"]
    if not params.get("auto_ridge") or not params.get("ridge") or "ridge" in searched:
        return
    if algorithm_has_trait(params.get("algo"), "mini_batches"):  # its output weights are not solved for
        return
    if "half_life" in params:
        yield _Selection(["ridge"], _FORECAST_ERROR)
    elif params.get("loss", "squared") == "squared":
        yield _Selection(["ridge"], "generalised cross-validation on the training rows")
    else:
        yield _Selection(["ridge"], "grid search on folds of the training rows")


def _selections(job: Job) -> Iterator[_Selection]:
    """Yield what a job chose for itself, as far as its result records that."""
    searched: list[str] = []
    if isinstance(search := job["search"], dict):
        trials = search["trials"]
        searched = list(dict.fromkeys(name for trial in trials for name in trial["settings"]))
        yield _Selection(searched, _SEARCHES.get(search["kind"], "{} settings"), len(trials), is_timed=True)
    yield from _ridge_selection(job, searched)
    if isinstance(job["widths"], list) and job["widths"]:
        yield _Selection(
            ["hidden"], "the smallest of {} widths that scores near the best", len(job["widths"])
        )
    if job["requested"].get("half_life") == AUTO and "half_life" in job["resolved"]:
        yield _Selection(["half_life"], _FORECAST_ERROR)
    if job["requested"].get("threshold") == AUTO and is_number(job["resolved"].get("threshold")):
        yield _Selection(["threshold"], "the best score on held-out rows")
    if is_number(job["resolved"].get("patience")) and pd.notna(job["val_error"]):
        yield _Selection(["the epoch to keep"], "early stopping on held-out rows")


def _chosen_jobs(data_sets: list[DataSet]) -> dict[str, list[Job]]:
    """Return each method's finished jobs at the settings that validation chose."""
    columns = ["requested", "resolved", "search", "widths", "val_error", "seconds", "tune_seconds"]
    by_method: dict[str, list[Job]] = defaultdict(list)
    for data_set in data_sets:
        methods = data_set.methods["method"].to_dict()
        finished = data_set.jobs[data_set.jobs["finished"]]
        for setting, job in zip(finished["setting"], finished[columns].to_dict("records"), strict=True):
            if setting in methods:
                by_method[methods[setting]].append(job)
    return by_method


def _search_time(jobs: list[Job]) -> dict[str, str]:
    seconds = pd.DataFrame(jobs, columns=["tune_seconds", "seconds"]).sum()
    share = f"{seconds['tune_seconds'] / seconds['seconds']:.0%}" if seconds["seconds"] else ""
    return {"search s": format_mean(seconds["tune_seconds"] / len(jobs)), "share of its time": share}


def _selection_rows(method: str, jobs: list[Job]) -> Iterator[dict[str, str]]:
    by_procedure: dict[str, list[_Selection]] = defaultdict(list)
    for job in jobs:
        for selection in _selections(job):
            by_procedure[selection.procedure].append(selection)
    if not by_procedure:
        yield {"method": method, "chose": "nothing"}
    for procedure, selections in by_procedure.items():
        names = dict.fromkeys(name for selection in selections for name in selection.names)
        how = procedure.format(_format_values([selection.n_candidates for selection in selections]))
        if len(selections) < len(jobs):
            how += f", in {len(selections)} of its {len(jobs)} runs"
        times = _search_time(jobs) if selections[0].is_timed else {}
        yield {"method": method, "chose": ", ".join(names), "how": how} | times


def tuning_table(data_sets: list[DataSet]) -> Table:
    """Tabulate which settings each method chose within its jobs, how, and at what cost."""
    rows = [row for method, jobs in _chosen_jobs(data_sets).items() for row in _selection_rows(method, jobs)]
    notes = [
        "Training time includes all of these choices; only a job's main search is also timed apart, as a "
        "mean for one job. An algorithm with a default ridge of its own keeps that."
    ]
    if any(any(data_set.methods["choice"]) for data_set in data_sets):
        notes.append("Among the numbers that the sweep varied, this report chose by mean validation score.")
    if not any("how" in row for row in rows):
        rows = []
    return Table("searches", "What each method chose for itself, and how", rows, notes)


def tuning_summary(tuning: Table) -> list[str]:
    """Return a sentence for the report's opening on the methods that tuned themselves, if any did."""
    choices: dict[str, list[str]] = defaultdict(list)
    for row in tuning.rows:
        if "how" in row:
            share = row.get("share of its time")
            choices[row["method"]].append(
                f"{row['chose']}, in {share} of its time" if share else row["chose"]
            )
    methods = [f"{method} ({'; '.join(chosen)})" for method, chosen in choices.items()]
    return [f"Settings chosen within each job: {join_names(methods)}."] if methods else []
