"""The effects of a single job's leading columns on its predictions, as plots and as a table."""

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from slfn.experiment.report.canvas import Plot, Style, canvas, scale, shortened, style
from slfn.experiment.report.formats import Table
from slfn.experiment.report.named_rows import named_rows
from slfn.experiment.report.wording import format_mean
from slfn.experiment.result import Effect

HOW_TO_READ = (
    "An effect is the mean prediction for some test rows when they are all given one value in a column, and "
    "keep the rest. It shows what the model has learnt, which need not be cause and effect. The points of a "
    "line are quantiles of its column, and the commonest categories come first."
)

Curves = dict[str, np.ndarray]  # by target or class


def _curves(effect: Effect, classifies: bool) -> Curves:
    """Return an effect's curves, with probabilities in percent."""
    return {
        output: np.array(curve) * (100 if classifies else 1) for output, curve in effect["curves"].items()
    }


def _value_text(effect: Effect, position: int) -> str:
    value = effect["values"][position]
    if effect["kind"] == "date":
        return str(value).removesuffix("T00:00:00").replace("T", " ")
    return value if isinstance(value, str) else f"{value:.7g}"


def _quantity(effect: Effect, output: str, classifies: bool) -> str:
    """Name what a curve measures."""
    if classifies:
        return f"probability of {output}, %"
    return f"predicted {output}" if effect["base"] is None else "relativity"


def effects_table(effects: dict[str, Effect], classifies: bool) -> Table:
    rows = []
    for column, effect in effects.items():
        curves = _curves(effect, classifies)
        for position in range(len(effect["values"])):
            row = {"column": column, "value": _value_text(effect, position)}
            for output, curve in curves.items():
                cell = f"{curve[position]:.1f}" if classifies else format_mean(curve[position], digits=4)
                row[_quantity(effect, output, classifies)] = cell
            rows.append(row)
    return Table("effects", "The effects in numbers", rows, minor=True, n_label_columns=2)


def effect_plots(effects: dict[str, Effect], target: str, classifies: bool) -> list[Plot]:
    """Draw each effect. They share one scale, so that a small effect looks small."""
    all_curves = {column: _curves(effect, classifies) for column, effect in effects.items()}
    heights = np.concatenate([curve for curves in all_curves.values() for curve in curves.values()])
    plots = []
    for number, (column, effect) in enumerate(effects.items(), start=1):
        curves = all_curves[column]
        output = next(iter(curves)) if len(curves) == 1 else "each class"
        label = _quantity(effect, shortened(output, 12 if classifies else 18), classifies)
        if effect["kind"] == "category":
            figure = _by_category(effect, curves, label, heights)
        else:
            figure = _by_value(column, effect, curves, label, heights)
        caption = (
            f"The predicted probability of {output}, for {target}."
            if classifies
            else f"The predicted {target}."
        )
        if effect["base"] is not None:
            base = ("" if effect["kind"] == "category" else "the median, ") + _value_text(
                effect, effect["base"]
            )
            caption = f"The factor on the predicted {target}, against {base}."
        plots.append(Plot(f"effect-{number}", f"The effect of {column}", caption, figure))
    return plots


def _styles(curves: Curves, **changes: object) -> dict[str, Style]:
    return {output: style(number) | changes for number, output in enumerate(curves)}


def _by_category(effect: Effect, curves: Curves, label: str, heights: np.ndarray) -> Figure:
    styles, rows = _styles(curves, linestyle=""), np.arange(len(effect["values"]))
    figure, axes = named_rows(list(map(str, effect["values"])), label, styles if len(curves) > 1 else None)
    for output, curve in curves.items():
        if len(curves) > 1:
            axes.plot(curve, rows, **styles[output])
        else:
            bars = axes.barh(rows, curve, color=styles[output]["color"], alpha=0.75)
            axes.bar_label(bars, [format_mean(value) for value in curve], padding=3, fontsize=8.5)
    if effect["base"] is not None:
        axes.axvline(1, color="0.3", linestyle=":")
    low, high = min(0, heights.min()), max(0, heights.max())
    room = 0.3 * (high - low) or 1  # for the bars' labels
    axes.set_xlim(low - room if low else 0, high + room)
    return figure


def _by_value(column: str, effect: Effect, curves: Curves, label: str, heights: np.ndarray) -> Figure:
    styles = _styles(curves, markersize=4)
    figure, (axes,) = canvas(styles if len(curves) > 1 else None, height=1.9)
    is_date = effect["kind"] == "date"
    values = pd.to_datetime(effect["values"], utc=True, format="ISO8601") if is_date else effect["values"]
    for output, curve in curves.items():
        axes.plot(values, curve, **styles[output])
    if effect["base"] is not None:
        axes.axhline(1, color="0.3", linestyle=":")
    if is_date:
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        scale(axes, "x", effect["values"], log_from=np.inf)
    scale(axes, "y", heights, log_from=np.inf)
    axes.set(xlabel=shortened(column, 30) + (", hours" if effect["kind"] == "hours" else ""), ylabel=label)
    return figure
