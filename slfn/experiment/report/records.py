"""The report's numbers at full precision, as rows for CSV files."""

from typing import Any

from slfn.experiment.report.comparisons import matches, pairs
from slfn.experiment.report.groups import Group, Task, ordered_keys, spelt
from slfn.experiment.report.published import paper_of
from slfn.experiment.report.tables import key_columns

_METRICS = ("test_error", "test_accuracy", "val_error", "train_error", "train_seconds", "test_seconds")

Record = dict[str, Any]


def _measured(group: Group) -> Record:
    record: Record = {"runs": len(group.finished), "failed": len(group.failed)}
    for metric in _METRICS:
        record[f"{metric}_mean"], record[f"{metric}_sd"] = group.spread(metric) or (None, None)
    return record


def _published(group: Group) -> Record:
    paper = paper_of(group)
    figures = paper.figures(group) if paper else {}
    return {
        f"published_{metric.replace('accuracy', 'accuracy_percent')}": figure.text
        for metric, figure in figures.items()
    }


def _settings(group: Group, keys: list[str]) -> Record:
    values = ((key, group.settings.get(key, "")) for key in keys)
    return {key: spelt(value) if isinstance(value, bool | None) else value for key, value in values}


def result_records(groups: list[Group]) -> list[Record]:
    """What varied, the measurements, the other settings, then any published figures."""
    varied, every = key_columns(groups), ordered_keys(groups)
    return [
        _settings(group, varied) | _measured(group) | _settings(group, every) | _published(group)
        for group in groups
    ]


def match_records(tasks: list[Task]) -> list[Record]:
    return [
        {
            "data": task.name,
            "method": task.method(match.group),
            "hidden": match.group.hidden if match.reached else None,
            "best_elm": task.method(match.elm),
            "best_elm_hidden": match.elm.hidden,
            "size_ratio": match.size_ratio if match.reached else None,
            "test_time_ratio": match.test_time_ratio if match.reached else None,
        }
        for task in tasks
        for match in matches(task)
    ]


def pair_records(tasks: list[Task]) -> list[Record]:
    return [
        {
            "data": task.name,
            "hidden": pair.first.hidden,
            "a": task.method(pair.first),
            "b": task.method(pair.second),
            "seeds": pair.seeds,
            "difference": pair.difference,
            **dict(zip(("low", "high"), pair.interval or (None, None), strict=True)),
            "train_time_ratio": pair.train_time_ratio,
        }
        for task in tasks
        for pair in pairs(task)
    ]
