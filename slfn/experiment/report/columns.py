"""A single job's columns: how much each matters, and what the leading ones do to the prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd

from slfn.experiment.report import effects
from slfn.experiment.report.canvas import Plot, style
from slfn.experiment.report.data_sets import DataSet
from slfn.experiment.report.documents import Section
from slfn.experiment.report.formats import Table
from slfn.experiment.report.headline import diagnostics_of
from slfn.experiment.report.named_rows import named_rows

_MAX_BARS = 15
_MAX_LEADING = 6
_COLOR = style(0)["color"]


def columns_section(data_set: DataSet, job: pd.Series) -> Section | None:
    """Return the section on the columns, or None if the job measured no importances."""
    if not (isinstance(job["importances"], dict) and job["importances"]):
        return None
    diagnostics = diagnostics_of(job.to_dict())
    metric = replace(data_set.error, name=job["importance_metric"])
    ranking = _ranking(job["importances"], diagnostics.get("importance_margins", {}), metric.factor)
    label = ("rise" if metric.sign > 0 else "fall") + " in the test "
    label += "error, points" if metric.in_percent else metric.noun
    rows = _ranking_rows(ranking, label)
    leading = [{heading: row[heading] for heading in ("column", "rank", "could be")} for row in rows]
    notes = ["A column could have any rank that the 95% intervals of the importances allow."]
    section = Section(
        "The columns that matter",
        tables=[
            Table(
                "leading-columns",
                "The leading columns",
                leading[:_MAX_LEADING],
                notes * bool(rows[0]["could be"]),
            ),
            Table("importances", "Every column's importance", rows, minor=True),
        ],
        plots=[_importance_plot(ranking, label)],
    )
    if diagnostics.get("effects"):
        section.paragraphs.append(effects.HOW_TO_READ)
        section.tables.append(effects.effects_table(diagnostics["effects"], metric.classifies))
        section.plots += effects.effect_plots(
            diagnostics["effects"], diagnostics["targets"][0], metric.classifies
        )
    return section


def _ranking(rises: dict[str, float], margins: dict[str, float], factor: float) -> pd.DataFrame:
    """Return each column's `rise` and `margin`, the largest first, with its `best` and `worst` rank."""
    ranking = pd.DataFrame({"rise": rises}, dtype=float).sort_values("rise", ascending=False, kind="stable")
    ranking = factor * ranking.assign(margin=pd.Series(margins, dtype=float))
    low, high = ((ranking["rise"] + sign * ranking["margin"]).to_numpy() for sign in (-1, 1))
    is_clearly_above = low[:, None] > high
    return ranking.assign(
        best=1 + is_clearly_above.sum(axis=0), worst=len(low) - is_clearly_above.sum(axis=1)
    )


def _ranking_rows(ranking: pd.DataFrame, label: str) -> list[dict[str, str]]:
    decimals = max(
        0, 3 - int(np.floor(np.log10(ranking["rise"].abs().max() or 1)))
    )  # four digits of the largest
    rows = []
    for rank, (column, rise, margin, best, worst) in enumerate(ranking.itertuples(), start=1):
        row = {
            "column": str(column),
            label: f"{rise:z.{decimals}f}",
            "95% interval": "",
            "rank": str(rank),
            "could be": "",
        }
        if not np.isnan(margin):
            row["95% interval"] = f"{rise - margin:z.{decimals}f} to {rise + margin:z.{decimals}f}"
            row["could be"] = str(best) if best == worst else f"{best} to {worst}"
        rows.append(row)
    return rows


def _importance_plot(ranking: pd.DataFrame, label: str) -> Plot:
    top = ranking[:_MAX_BARS]
    figure, axes = named_rows([str(column) for column in top.index], label)
    axes.barh(range(len(top)), top["rise"], color=_COLOR, alpha=0.75)
    caption = "How much worse the model does when one column is shuffled among the test rows."
    if top["margin"].notna().any():
        axes.hlines(range(len(top)), top["rise"] - top["margin"], top["rise"] + top["margin"], "black")
        caption += " The lines are 95% intervals."
    if len(top) < len(ranking):
        caption += f" The first {len(top)} of {len(ranking)} columns."
    return Plot("importances", "Permutation importances", caption, figure)
