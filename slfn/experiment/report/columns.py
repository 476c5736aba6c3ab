"""A single job's columns: how much each matters, and what the leading ones do to the prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from slfn.experiment.report.canvas import LETTER_WIDTH, Plot, canvas, scale, shortened, style
from slfn.experiment.report.data_sets import DataSet
from slfn.experiment.report.documents import Section
from slfn.experiment.report.formats import Table
from slfn.experiment.report.headline import diagnostics_of
from slfn.experiment.report.wording import Metric, format_mean
from slfn.experiment.result import Diagnostics, Effect

_MAX_BARS = 15
_MAX_LEADING = 6
_BAR_HEIGHT = 0.2  # inches
_COLOR = style(0)["color"]
_HOW_TO_READ_EFFECTS = (
    "An effect is what the model predicts for the same test rows when they are all given one value in a "
    "column, and keep the rest. It shows what the model has learnt, which need not be cause and effect."
)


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
    if effects := diagnostics.get("effects", {}):
        section.paragraphs.append(_HOW_TO_READ_EFFECTS)
        section.tables.append(_effects_table(effects, metric.classifies))
    for number, (column, effect) in enumerate(effects.items(), start=1):
        section.plots.append(_effect_plot(f"effect-{number}", column, effect, diagnostics, metric))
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


def _value_text(effect: Effect, position: int) -> str:
    value = effect["values"][position]
    if effect["kind"] == "date":
        return str(value).removesuffix("T00:00:00").replace("T", " ")
    return value if isinstance(value, str) else f"{value:.7g}"


def _effects_table(effects: dict[str, Effect], classifies: bool) -> Table:
    rows = []
    for column, effect in effects.items():
        for position in range(len(effect["values"])):
            row = {"column": column, "value": _value_text(effect, position)}
            for output, curve in effect["curves"].items():
                if classifies:
                    row[f"probability of {output}, %"] = f"{100 * curve[position]:.1f}"
                else:
                    heading = f"predicted {output}" if effect["base"] is None else "relativity"
                    row[heading] = format_mean(curve[position], digits=4)
            rows.append(row)
    return Table("effects", "The effects in numbers", rows, minor=True, n_label_columns=2)


def _named_rows(names: list[str], legend: dict[str, dict[str, object]] | None = None) -> tuple[Figure, Axes]:
    """Create a figure with a row for each name, from the top down."""
    labels = [shortened(name, 20) for name in names]
    left = 0.3 + LETTER_WIDTH * max(map(len, labels))
    figure, (axes,) = canvas(legend, height=max(1.0, _BAR_HEIGHT * (len(names) + 1)), left=left)
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(False, axis="y")
    return figure, axes


def _label_below(figure: Figure, axes: Axes, label: str) -> None:
    """Label the x axis, centred on the figure: long names on the left leave the axes too narrow for it."""
    box = axes.get_position()
    axes.set_xlabel(label, x=(0.5 - box.x0) / box.width if box.x0 > 0.3 else 0.5)


def _importance_plot(ranking: pd.DataFrame, label: str) -> Plot:
    top = ranking[:_MAX_BARS]
    figure, axes = _named_rows([str(column) for column in top.index])
    axes.barh(range(len(top)), top["rise"], color=_COLOR, alpha=0.75)
    caption = "How much worse the model does when one column is shuffled among the test rows."
    if top["margin"].notna().any():
        axes.hlines(range(len(top)), top["rise"] - top["margin"], top["rise"] + top["margin"], "black")
        caption += " The lines are 95% intervals."
    if len(top) < len(ranking):
        caption += f" The first {len(top)} of {len(ranking)} columns."
    _label_below(figure, axes, label)
    scale(axes, "x")
    return Plot("importances", "Permutation importances", caption, figure)


def _effect_plot(name: str, column: str, effect: Effect, diagnostics: Diagnostics, metric: Metric) -> Plot:
    target, base = diagnostics["targets"][0], effect["base"]
    curves = {
        output: np.array(curve) * (100 if metric.classifies else 1)
        for output, curve in effect["curves"].items()
    }
    if base is not None:
        label = "relativity"
        reference = ("" if effect["kind"] == "category" else "the median, ") + _value_text(effect, base)
        caption = f"The factor on the predicted {target}, against {reference}."
    elif metric.classifies:
        outcome = next(iter(curves)) if len(curves) == 1 else "each class"
        label = f"probability of {shortened(outcome, 12)}, %"
        caption = f"The mean predicted probability of {outcome}, for the target {target}."
    else:
        label, caption = f"predicted {shortened(target, 18)}", f"The mean predicted {target}."
    if effect["kind"] == "category":
        figure = _by_category(
            [str(value) for value in effect["values"]], curves, label, is_factor=base is not None
        )
        caption += " The commonest categories come first."
    else:
        figure = _by_value(column, effect, curves, label)
        caption += " The points are quantiles of the column, so about as many rows lie between any two."
    return Plot(name, f"The effect of {column}", caption, figure)


def _legend(curves: dict[str, np.ndarray], **changes: object) -> dict[str, dict[str, object]]:
    return {output: style(number) | changes for number, output in enumerate(curves)}


def _by_category(names: list[str], curves: dict[str, np.ndarray], label: str, is_factor: bool) -> Figure:
    legend = _legend(curves, linestyle="")
    figure, axes = _named_rows(names, legend if len(curves) > 1 else None)
    rows = np.arange(len(names))
    if len(curves) > 1:
        for output, curve in curves.items():
            axes.plot(curve, rows, **legend[output])
    else:
        (curve,) = curves.values()
        bars = axes.barh(rows, curve, color=_COLOR, alpha=0.75)
        axes.bar_label(bars, [format_mean(value) for value in curve], padding=3, fontsize=8.5)
        axes.margins(x=0.25)
    if is_factor:
        axes.axvline(1, color="0.3", linestyle=":")
    _label_below(figure, axes, label)
    scale(axes, "x")
    return figure


def _by_value(column: str, effect: Effect, curves: dict[str, np.ndarray], label: str) -> Figure:
    legend = _legend(curves, markersize=4)
    figure, (axes,) = canvas(legend if len(curves) > 1 else None, height=1.9)
    is_date = effect["kind"] == "date"
    values = pd.to_datetime(effect["values"], utc=True, format="ISO8601") if is_date else effect["values"]
    for output, curve in curves.items():
        axes.plot(values, curve, **legend[output])
    if effect["base"] is not None:
        axes.axhline(1, color="0.3", linestyle=":")
    if is_date:
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        scale(axes, "x", effect["values"], log_from=np.inf)
    scale(axes, "y", list(curves.values()), log_from=np.inf)
    axes.set(xlabel=shortened(column, 30) + (", hours" if effect["kind"] == "hours" else ""), ylabel=label)
    return figure
