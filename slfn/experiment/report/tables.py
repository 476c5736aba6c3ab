"""The tables of results: ours over seeds, and beside the published figures."""

import math
from collections import Counter

from slfn.experiment.config.keys import defaults
from slfn.experiment.report import published
from slfn.experiment.report.formats import Table
from slfn.experiment.report.groups import (
    Group,
    Spread,
    keys_following_algo,
    label,
    ordered_keys,
    split,
    split_by,
    varied_keys,
    varies_within,
)

HEADINGS = {
    "test_accuracy": "test accuracy %",
    "test_rmse": "test RMSE",
    "val_accuracy": "val accuracy %",
    "val_rmse": "val RMSE",
    "train_accuracy": "train accuracy %",
    "train_rmse": "train RMSE",
    "train_seconds": "train s",
    "test_seconds": "test s",
}
BRIEF = ("test_accuracy", "test_rmse", "train_seconds", "test_seconds")
_MAX_CAUSES = 5


def spread_text(metric: str, spread: Spread | None) -> str:
    """Accuracy in percent to two decimals; otherwise the deviation has the decimals that the mean needs."""
    if spread is None:
        return ""
    factor, form = 100, ".2f"
    if not metric.endswith("accuracy"):
        factor, form = 1, _form(spread.mean, digits=3 if metric.endswith("seconds") else 4)
    return " ± ".join(format(value * factor, form) for value in spread if value is not None)


def _form(value: float, digits: int) -> str:
    if not 1e-5 <= abs(value) < 1e9:
        return f".{digits}g"
    return f".{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f"


def key_columns(groups: list[Group]) -> list[str]:
    """What varied; always the algorithm and the width, so that a single row says what it is."""
    shown = {"algo", "hidden", *varied_keys(groups)}
    return [key for key in ordered_keys(groups) if key in shown]


def results_table(groups: list[Group], metrics: tuple[str, ...] = tuple(HEADINGS)) -> Table:
    keys = key_columns(groups)
    rows = [
        {key: group.shown(key) for key in keys}
        | {"runs": str(len(group.finished)), "failed": str(len(group.failed))}
        | {HEADINGS[metric]: spread_text(metric, group.spread(metric)) for metric in metrics}
        for group in groups
    ]
    where = "" if "data" in keys else f" on {groups[0].shown('data')}"
    notes = [*_following_notes(groups), *_failure_notes(groups)]
    return Table(f"Results{where}: mean ± standard deviation over seeds", rows, notes)


def _following_notes(groups: list[Group]) -> list[str]:
    notes = []
    for key in keys_following_algo(groups):
        having = [part[0] for part in split_by(groups, lambda k: k == "algo") if key in part[0].settings]
        values = (
            f"{alike[0].shown(key)} for {', '.join(group.shown('algo') for group in alike)}"
            for alike in split_by(having, key.__eq__)
        )
        notes.append(f"The key {key} is {'; '.join(values)}.")
    return notes


def _failure_notes(groups: list[Group]) -> list[str]:
    causes = Counter(run.error or run.status for group in groups for run in group.failed)
    notes = [f"Left out of the means, {count} failed: {cause}" for cause, count in causes.most_common()]
    if len(notes) > _MAX_CAUSES:
        notes[_MAX_CAUSES:] = [f"Other causes of failure: {len(notes) - _MAX_CAUSES}."]
    return notes


def _unused_data_keys(groups: list[Group]) -> list[str]:
    options = {key: value for key, value in defaults().items() if key.startswith("data.")}
    return [key for key, value in options.items() if all(g.settings.get(key) == value for g in groups)]


def settings_table(groups: list[Group]) -> Table:
    """What did not vary. A plugin's option is named with its plugin where several plugins ran."""
    skipped = {*key_columns(groups), *keys_following_algo(groups), *_unused_data_keys(groups)}
    rows = []
    for key in ordered_keys(groups):
        if key not in skipped:
            owner = key.rpartition(".")[0]
            owners = [owner] if varies_within(owner, [groups]) else []
            having = [group for group in groups if key in group.settings]
            for alike in split_by(having, {key, *owners}.__contains__):
                rows.append({"key": key, "value": alike[0].shown(key), "for": label(alike[0], owners)})
    return Table("Settings that did not vary", rows)


def published_tables(groups: list[Group]) -> list[Table]:
    """One table for each preset, with a row for each group that ran as the preset has it."""
    keys, tables = key_columns(groups), []
    with_paper = [(group, paper) for group in groups if (paper := published.paper_of(group))]
    for part in split(with_paper, lambda pair: pair[1].preset):
        paper = part[0][1]
        changed = {group: paper.changed_keys(group) for group, _ in part}
        rows = [_beside(group, keys, paper) for group in changed if paper.figures(group)]
        notes = [f"Published figures are reference data, not measured here. Source: {paper.credit}"]
        notes += paper.notes
        if any(changed.values()):
            keys_changed = ", ".join(sorted({key for keys in changed.values() for key in keys}))
            notes.append(f"No published figure stands beside runs that change the preset's {keys_changed}.")
        tables.append(Table(f"Ours beside the published figures ({paper.preset})", rows, notes))
    return tables


def _beside(group: Group, keys: list[str], paper: published.Paper) -> dict[str, str]:
    row = {key: group.shown(key) for key in keys} | {"runs": str(len(group.finished))}
    for metric, figure in paper.figures(group).items():
        row[HEADINGS[metric]] = spread_text(metric, group.spread(metric))
        row[f"published\n{HEADINGS[metric]}"] = figure.text
    return row
