"""The tables of one data set's results, and of our results beside the published figures."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd

from slfn.experiment.report.data_sets import MAX_FULLY_PAIRED, DataSet
from slfn.experiment.report.formats import Table
from slfn.experiment.report.jobs import parameter_order
from slfn.experiment.report.published import Paper, paper_of
from slfn.experiment.report.significance import ALPHA, MIN_REPEATS
from slfn.experiment.report.wording import Metric, format_mean, format_p, format_value, format_width

Row = Mapping[str, Any]  # of a DataFrame
_INTERVAL = f"{1 - ALPHA:.0%} interval"
_MEAN_AND_SD = ": mean ± standard deviation"
_TIME_HEADINGS = {"seconds": "train s", "tune_seconds": "of which search", "test_seconds": "test s"}
_MAX_FAILURE_CAUSES = 5


def _mean_and_sd(row: Row, name: str) -> tuple[float, float]:
    return row[f"{name}_mean"], row[f"{name}_sd"]


def _count_cells(row: Row, show_failed: bool) -> dict[str, str]:
    return {"runs": str(row["runs"]), "failed": str(row["failed"]) if show_failed else ""}


def _score_cells(data_set: DataSet, row: Row, brief: bool = False) -> dict[str, str]:
    columns = [
        ("test", data_set.metric, "score"),
        ("val", data_set.metric, "val"),
        ("test", data_set.error, "test_error"),
    ]
    if not brief:
        columns.append(("train", data_set.error, "train_error"))
    cells: dict[str, str] = {}
    for subset, metric, name in columns:  # the metric may be the error, and then stands once
        cells.setdefault(f"{subset} {metric.heading}", metric.cell(*_mean_and_sd(row, name)))
    return cells


def _time_cells(row: Row, with_sd: bool = True) -> dict[str, str]:
    cells = {}
    for name, heading in _TIME_HEADINGS.items():
        mean, sd = _mean_and_sd(row, name)
        cells[heading] = format_mean(mean, sd if with_sd else math.nan) if mean else ""
    return cells


def _swept_names(settings: pd.DataFrame) -> list[str]:
    """Return the parameters that varied, and always the algorithm and the width, which say what a row is."""
    return sorted({"hidden"}.union(*settings["swept"]), key=parameter_order)


def _parameter_cells(row: Row, names: list[str]) -> dict[str, str]:
    swept = row["swept"]
    cells = {name: format_value(swept[name]) if name in swept else "" for name in names}
    requested_width = cells["hidden"]
    if width := format_width(row["width_mean"]):
        cells["hidden"] = width if requested_width in ("", width) else f"{requested_width} ({width})"
    return cells


def _count_filled(rows: list[dict[str, str]], headings: list[str]) -> int:
    """Count the columns among these that a table will show."""
    return sum(any(row.get(heading) for row in rows) for heading in headings)


def _failure_notes(data_set: DataSet) -> list[str]:
    failed = data_set.jobs[~data_set.jobs["finished"]]
    causes = Counter(failed["error"].where(failed["error"].notna(), failed["status"]))
    notes = [
        f"Left out of the means, {count} failed: {cause}"
        for cause, count in causes.most_common(_MAX_FAILURE_CAUSES)
    ]
    if len(causes) > _MAX_FAILURE_CAUSES:
        notes.append(f"Other causes of failure: {len(causes) - _MAX_FAILURE_CAUSES}.")
    return notes


def settings_table(data_set: DataSet, name: str, brief: bool = False) -> Table:
    """Tabulate every setting. The brief form is the summary at the end of a sweep."""
    settings = data_set.settings
    swept = _swept_names(settings)
    any_failed = settings["failed"].any()
    rows = [
        _parameter_cells(row, swept)
        | _count_cells(row, any_failed)
        | _score_cells(data_set, row, brief)
        | _time_cells(row)
        for row in settings.to_dict("records")
    ]
    title = f"{'Results' if brief else 'Every setting'} on {data_set.name}{_MEAN_AND_SD}"
    notes = _failure_notes(data_set) if brief else []
    return Table(name, title, rows, notes, minor=True, n_label_columns=_count_filled(rows, swept))


def _format_interval(metric: Metric, test: Row) -> str:
    if math.isnan(test["low"]):
        return f"needs {MIN_REPEATS} runs" if test["repeats"] < MIN_REPEATS else "no spread"
    return f"{metric.difference(test['low'])} to {metric.difference(test['high'])}"


def _test_cells(metric: Metric, test: Row | None) -> dict[str, str]:
    if test is None:
        return {"behind by": "", _INTERVAL: "", "p": ""}
    return {
        "behind by": metric.difference(test["difference"]),
        _INTERVAL: _format_interval(metric, test),
        "p": format_p(test["p"]),
    }


def results_table(data_set: DataSet, name: str) -> Table:
    """Tabulate each method at its chosen setting: the leader first, and methods with no score last."""
    methods = data_set.methods
    settings = data_set.settings
    tests = data_set.against_leader.to_dict("index") if len(methods) > 1 else {}
    unscored = settings[~settings["method"].isin(methods["method"])]
    unscored = unscored.drop_duplicates("method").assign(choice="")
    n_failed = settings.groupby("method")["failed"].sum().to_dict()
    test_heading = f"test {data_set.metric.heading}"
    rows = []
    for setting, row in (methods.to_dict("index") | unscored.to_dict("index")).items():
        scores = _score_cells(data_set, row)
        rows.append(
            {"method": row["method"], "chosen": row["choice"], test_heading: scores[test_heading]}
            | _test_cells(data_set.metric, tests.get(setting))
            | scores
            | _time_cells(row, with_sd=False)
            | _count_cells(row | {"failed": n_failed[row["method"]]}, any(n_failed.values()))
        )
    n_leaders = (methods["cost"] == methods["cost"].min()).sum() if tests else 0
    bold = {(position, heading) for position in range(n_leaders) for heading in ("method", test_heading)}
    title = f"Results on {data_set.name}{_MEAN_AND_SD if settings['runs'].max() > 1 else ''}"
    return Table(name, title, rows, _failure_notes(data_set), bold)


def _format_ratio(ratio: float) -> str:
    """Write a ratio of a half or less as a fraction, such as `1/16`."""
    if not math.isfinite(ratio):
        return ""
    return f"1/{round(1 / ratio, 1):g}" if 0 < ratio < 0.5 + 1e-9 else f"{ratio:.3g}"


def matches_table(data_set: DataSet, name: str) -> Table:
    """Tabulate the fewest hidden units with which each variant matches the best ELM."""
    metric = data_set.metric
    rows = []
    for position, row in enumerate(data_set.matches.to_dict("records")):
        width = format_width(row["width_mean"])
        rows.append(
            {
                "method": row["variant"] if position else f"{row['variant']} (to match)",
                "hidden": width if row["reached"] else f"no match; closest at {width}",
                f"val {metric.heading}": metric.cell(*_mean_and_sd(row, "val")),
                f"test {metric.heading}": metric.cell(*_mean_and_sd(row, "score")),
                "size ratio": _format_ratio(row["size_ratio"]) if row["reached"] else "",
                "test time ratio": _format_ratio(row["test_time_ratio"]) if row["reached"] else "",
            }
        )
    note = f"Among the widths that ran, by mean validation {metric.noun}. Ratios are to that ELM."
    return Table(name, f"Fewest units that match the best ELM on {data_set.name}", rows, [note], minor=True)


def pairs_table(data_set: DataSet, name: str) -> Table:
    """Tabulate the differences in test error and training time between variants of one width."""
    error = data_set.error
    unit = " points" if error.in_percent else ""
    rows = [
        {
            "hidden": format_value(pair["hidden"]),
            "A": pair["a"],
            "B": pair["b"],
            "runs": str(pair["repeats"]),
            "test error, B - A": error.difference(pair["difference"]) + unit,
            _INTERVAL: _format_interval(error, pair),
            "train time, B / A": format_mean(pair["train_time_ratio"]),
        }
        for pair in data_set.pairs.to_dict("records")
    ]
    notes = [
        "Below zero, B has the smaller error. Each interval is Nadeau and Bengio's, for that pair alone. "
        "Training time includes any search."
    ]
    if data_set.scored["variant"].nunique() > MAX_FULLY_PAIRED:
        notes.append("Among so many, each is paired only with the first that differs from it in one plugin.")
    return Table(name, f"Paired differences on {data_set.name}", rows, notes, minor=True, n_label_columns=3)


def _our_figure(data_set: DataSet, row: Row, name: str) -> tuple[str, str]:
    """Return the heading and the cell for our value of a published figure, such as `train_accuracy`."""
    subset, _, quantity = name.partition("_")
    if quantity == "seconds":
        column = "seconds" if subset == "train" else name
        return _TIME_HEADINGS[column], format_mean(*_mean_and_sd(row, column))
    error = data_set.error
    return f"{subset} {error.heading}", error.cell(*_mean_and_sd(row, f"{subset}_error"))


def _published_table(paper: Paper, settings: list[tuple[DataSet, Row]], name_data: bool) -> Table:
    rows = []
    changed_params: set[str] = set()
    label_headings = {"data"}
    swept_names = {data_set: _swept_names(data_set.settings) for data_set in dict(settings)}
    for data_set, row in settings:
        changed_params.update(paper.changed_params(row["requested"]))
        figures = paper.figures(row["requested"])
        if not figures:
            continue
        cells = {"data": data_set.name if name_data else ""} | _parameter_cells(row, swept_names[data_set])
        label_headings.update(cells)
        cells |= _count_cells(row, show_failed=False)
        for name, published in figures.items():
            heading, ours = _our_figure(data_set, row, name)
            cells |= {heading: ours, f"published\n{heading}": published}
        rows.append(cells)
    notes = [f"Published figures are reference data, not measured here. Source: {paper.credit}", *paper.notes]
    if changed_params:
        names = ", ".join(sorted(changed_params))
        notes.append(f"No published figure stands beside runs that change the preset's {names}.")
    title = f"Ours beside the published figures ({paper.preset})"
    return Table(paper.preset, title, rows, notes, n_label_columns=_count_filled(rows, list(label_headings)))


def published_tables(data_sets: list[DataSet]) -> list[Table]:
    """Return a table for each preset, with a row for each setting that ran as the preset has it."""
    by_preset: dict[str, list[tuple[DataSet, Row]]] = defaultdict(list)
    for data_set in data_sets:
        for row in data_set.settings.dropna(subset="preset").to_dict("records"):
            by_preset[row["preset"]].append((data_set, row))
    return [
        _published_table(paper, settings, name_data=len(data_sets) > 1)
        for preset, settings in by_preset.items()
        if (paper := paper_of(preset))
    ]
