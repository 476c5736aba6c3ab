"""The comparisons of one data set's methods, as tables."""

import math

from slfn.experiment.report.comparisons import (
    CONFIDENCE,
    MAX_METHODS_PAIRED_FREELY,
    Match,
    Pair,
    matches,
    pairs,
)
from slfn.experiment.report.formats import Table
from slfn.experiment.report.groups import Group, Task
from slfn.experiment.report.tables import HEADINGS, spread_text


def _fraction(ratio: float) -> str:
    if not math.isfinite(ratio):
        return ""
    return f"1/{round(1 / ratio, 1):g}" if 0 < ratio < 0.5 + 1e-9 else f"{ratio:.3g}"


def _data_column(task: Task, tasks: list[Task]) -> dict[str, str]:
    return {"data": task.name if len(tasks) > 1 else ""}


def _score(group: Group) -> dict[str, str]:
    metrics = ("test_accuracy", "test_rmse")
    return {HEADINGS[metric]: spread_text(metric, group.spread(metric)) for metric in metrics}


def _match_row(task: Task, match: Match) -> dict[str, str]:
    group, reached = match.group, match.reached
    method = task.method(group)
    return {
        "method": f"best: {method}" if group is match.elm else method,
        "hidden": str(group.hidden) if reached else f"no match; best at {group.hidden}",
        "runs": str(len(group.finished)),
        **_score(group),
        "size ratio": _fraction(match.size_ratio) if reached else "",
        "test time ratio": _fraction(match.test_time_ratio) if reached else "",
    }


def matches_table(tasks: list[Task]) -> Table:
    rows = []
    for task in tasks:
        if found := matches(task):
            itself = Match(found[0].elm, found[0].elm)
            rows += [_data_column(task, tasks) | _match_row(task, match) for match in (itself, *found)]
    note = "Among the widths that ran, by mean test error. Ratios are to the best ELM."
    return Table("Fewest units that match the best ELM", rows, [note])


def _pair_row(task: Task, pair: Pair) -> dict[str, str]:
    factor, form = (100, "+.2f") if task.classifies else (1, "+.3g")
    unit = " points" if task.classifies else ""
    bounds = " to ".join(format(bound * factor, form) for bound in pair.interval or ())
    return {
        "hidden": str(pair.first.hidden),
        "A": task.method(pair.first),
        "B": task.method(pair.second),
        "seeds": str(pair.seeds),
        "test error, B - A": format(pair.difference * factor, form) + unit,
        f"{CONFIDENCE:.0%} interval": bounds or "needs 2 seeds",
        "train time, B / A": f"{pair.train_time_ratio:.2f}",
    }


def pairs_table(tasks: list[Task]) -> Table:
    rows = [_data_column(task, tasks) | _pair_row(task, pair) for task in tasks for pair in pairs(task)]
    notes = [
        "Below zero, B has the smaller error (percentage points misclassified, or RMSE). "
        "Each interval is Student's, for that pair alone."
    ]
    if any(len(groups) > MAX_METHODS_PAIRED_FREELY for task in tasks for groups in task.widths()):
        notes.append(
            f"Among more than {MAX_METHODS_PAIRED_FREELY} methods, "
            "only those that differ in nothing but one plugin are paired."
        )
    return Table("Paired differences on shared seeds", rows, notes)
