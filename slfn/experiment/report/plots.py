"""One data set's plots. A variant's line keeps its colour, marker and dashes in all of them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slfn.experiment.report.annotations import (
    LEGEND_RING,
    RING,
    TRADE_OFF_LEGEND,
    PointLabel,
    label_points,
    mark_trade_offs,
)
from slfn.experiment.report.canvas import (
    MAX_LINES,
    Plot,
    Style,
    assign_styles,
    canvas,
    markers_only,
    scale,
    time_scale,
)
from slfn.experiment.report.data_sets import DataSet
from slfn.experiment.report.published import published_figures
from slfn.experiment.report.wording import format_width

Drawing = tuple[Figure, str] | None  # a figure and its caption, or None where the plot does not apply
_MAX_CURVES_PER_VARIANT = 3
_MAX_WIDTH_TICKS = 6
_ERROR_BARS = "Means, with bars of one standard deviation."


@dataclass
class _Variants:
    """The variants of a data set that are drawn: each method's chosen one first, then by validation score."""

    data_set: DataSet
    in_report: list[str]  # the variants of all the data sets

    @cached_property
    def styles(self) -> dict[str, Style]:
        scored = self.data_set.scored
        ranked = pd.concat([self.data_set.methods, self.data_set.sort_by_validation(scored)])["variant"]
        drawn = set(ranked.unique()[:MAX_LINES])
        return assign_styles([name for name in scored["variant"].unique() if name in drawn], self.in_report)

    def __iter__(self) -> Iterator[tuple[pd.DataFrame, Style]]:
        """Yield each variant's settings, from narrow to wide, and its style."""
        scored = self.data_set.scored.sort_values("width_mean", kind="stable")
        for variant, style in self.styles.items():
            yield scored[scored["variant"] == variant], style

    @property
    def sweeps_widths(self) -> bool:
        return bool(self.data_set.scored["variant"].duplicated().any())

    def best_jobs(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each variant's name, and its finished jobs at the width that validation chose."""
        jobs = self.data_set.jobs
        ranked = self.data_set.sort_by_validation(self.data_set.scored)
        for variant in self.styles:
            setting = ranked.index[ranked["variant"] == variant][0]
            yield variant, jobs[(jobs["setting"] == setting) & jobs["finished"]]

    def canvas(self, legend: dict[str, Style], **layout: Any) -> tuple[Figure, list[Axes]]:
        """Create a figure that names the data set."""
        return canvas(legend, title=self.data_set.name, **layout)


def _width_labels(variants: _Variants) -> list[PointLabel]:
    factor = variants.data_set.metric.factor
    return [
        PointLabel(seconds, score * factor, format_width(width), style["color"])
        for rows, style in variants
        for seconds, score, width in rows[["seconds_mean", "score_mean", "width_mean"]].dropna().to_numpy()
    ]


def _error_by_time(variants: _Variants) -> Drawing:
    metric = variants.data_set.metric
    timed = variants.data_set.scored.dropna(subset="seconds_mean")
    if len(timed) < 2:
        return None
    legend = variants.styles
    if not variants.sweeps_widths:
        legend = {name: markers_only(style) for name, style in legend.items()}
    figure, (axes,) = variants.canvas(legend | TRADE_OFF_LEGEND)
    unnamed = timed[~timed["variant"].isin(variants.styles)]
    axes.plot(unnamed["seconds_mean"], unnamed["score_mean"] * metric.factor, ".", color="0.7")
    for rows, style in variants:
        axes.plot(rows["seconds_mean"], rows["score_mean"] * metric.factor, **style)
    scores = timed["score_mean"] * metric.factor
    caption = mark_trade_offs(axes, timed["seconds_mean"], scores, metric.sign)
    scale(axes, "y", scores)
    axes.set(xlabel="training time with any search, s", ylabel=f"test {metric.axis_label}")
    if labels := _width_labels(variants):
        n_omitted = label_points(axes, labels)
        caption += (
            f" The number at a point{', where there is room,' if n_omitted else ''} is its hidden units."
        )
    return figure, caption


def _width_axis(axes: Axes, widths: pd.Series) -> None:
    distinct = np.unique(widths)
    steps = np.diff(distinct)
    is_evenly_spaced = len(set(steps)) <= 1
    scale(axes, "x", distinct, log_from=math.inf if is_evenly_spaced else 4)
    are_whole = np.all(distinct == np.round(distinct))
    are_far_apart = np.all(steps > 0.2 * distinct[:-1])
    if are_whole and are_far_apart:  # then the widths themselves make the best ticks
        stride = math.ceil(len(distinct) / _MAX_WIDTH_TICKS)
        axes.set_xticks(distinct[::-stride][::-1])
        axes.autoscale(axis="x")
    axes.set_xlabel("hidden units")


def _plot_by_width(axes: Axes, variants: _Variants, column: str, factor: float = 1) -> list[float]:
    """Draw a measurement against the hidden units, and return the heights that the y axis must show."""
    heights = []
    for rows, style in variants:
        means = rows[f"{column}_mean"] * factor
        deviations = rows[f"{column}_sd"] * factor
        lows = means - deviations
        highs = means + deviations
        if rows["width_mean"].notna().any():
            axes.plot(rows["width_mean"], means, **style)
            axes.vlines(rows["width_mean"], lows, highs, style["color"], linewidth=1)
        else:  # a baseline has no width, so it is a horizontal line
            across = axes.get_yaxis_transform()
            axes.plot([0, 0.5, 1], [means.iloc[0]] * 3, transform=across, markevery=[1], **style)
        # A bar that nearly reaches zero would stretch a logarithmic axis.
        heights += [*means, *highs, *lows[lows > means / 2]]
    _width_axis(axes, variants.data_set.scored["width_mean"].dropna())
    return heights


def _published_errors(rows: pd.DataFrame) -> Iterator[tuple[float, float]]:
    """Yield the width and the published test error of each setting that has one."""
    for preset, requested, width in rows[["preset", "requested", "width_mean"]].to_numpy():
        figures = published_figures(preset, requested)
        means = {name: float(text.split()[0]) for name, text in figures.items()}
        if "test_accuracy" in means:
            yield width, 100 - means["test_accuracy"]
        if "test_rmse" in means:
            yield width, means["test_rmse"]


def _error_by_units(variants: _Variants) -> Drawing:
    metric = variants.data_set.metric
    widths = variants.data_set.scored["width_mean"]
    published = []
    if metric.noun == variants.data_set.error.noun:
        published = [(points, style) for rows, style in variants if (points := list(_published_errors(rows)))]
    if widths.isna().all() or not (variants.sweeps_widths or published):
        return None
    figure, (axes,) = variants.canvas(variants.styles)
    heights = _plot_by_width(axes, variants, "score", metric.factor)
    for points, style in published:
        published_widths, published_errors = zip(*points, strict=True)
        axes.plot(published_widths, published_errors, fillstyle="none", markersize=8, **markers_only(style))
        heights += published_errors
    scale(axes, "y", heights)
    axes.set_ylabel(f"test {metric.axis_label}")
    caption = _ERROR_BARS
    if widths.isna().any():
        caption += " A horizontal line is a method with no hidden units."
    if published:
        caption += " Hollow markers are the published figures: reference data."
    return figure, caption


def _time_by_units(variants: _Variants) -> Drawing:
    if not variants.sweeps_widths or variants.data_set.scored["width_mean"].isna().all():
        return None
    figure, (train_axes, test_axes) = variants.canvas(variants.styles, panels=2, height=1.5, left=1.05)
    time_scale(train_axes, "y", _plot_by_width(train_axes, variants, "seconds"))
    train_axes.set_ylabel("training time\nwith any search, s")
    time_scale(test_axes, "y", _plot_by_width(test_axes, variants, "test_seconds", factor=1000))
    test_axes.set_ylabel("test time, ms")
    return figure, _ERROR_BARS


def _widths_tried(variants: _Variants) -> Drawing:
    first_jobs = {}
    for variant, jobs in variants.best_jobs():
        searches = [job for job in jobs.itertuples() if isinstance(job.widths, list) and job.widths]
        if searches:
            first_jobs[variant] = searches[0]
    if not first_jobs:
        return None
    metric = variants.data_set.metric
    tried = {variant: pd.DataFrame(job.widths) for variant, job in first_jobs.items()}
    all_tried = pd.concat(tried.values())
    legend = {variant: variants.styles[variant] for variant in tried}
    figure, panels = variants.canvas(legend | {"chosen": LEGEND_RING}, panels=2, height=1.5)
    ylabel = f"validation {metric.axis_label.replace(', % misclassified', ', %')}"
    for axes, size, xlabel in zip(panels, ("hidden", "bytes"), ("hidden units", "bytes"), strict=True):
        for variant, unsorted in tried.items():
            widths = unsorted.sort_values(size)
            scores = widths["val_score"].astype(float) * metric.factor
            is_chosen = widths["hidden"] == first_jobs[variant].width
            axes.plot(widths[size], scores, **legend[variant])
            axes.plot(widths[size][is_chosen], scores[is_chosen], **RING)
        scale(axes, "x", all_tried[size])
        scale(axes, "y", all_tried["val_score"].astype(float) * metric.factor)
        axes.set(xlabel=xlabel, ylabel=ylabel)
    return figure, "The widths that hidden=smallest or max_bytes tried, in the first job of each method."


def _curves(variants: _Variants, name: str) -> dict[str, list[np.ndarray]]:
    """Return each variant's first learning curves, as rows of (epoch, value). Empty if none has two rows."""
    curves: dict[str, list[np.ndarray]] = {}
    for variant, jobs in variants.best_jobs():
        for history, params in jobs[["history", "resolved"]].to_numpy()[:_MAX_CURVES_PER_VARIANT]:
            epochs = history if isinstance(history, list) else []
            if params.get("members", 1) != 1 and len(epochs) > 1:
                epochs = epochs[
                    :-1
                ]  # the last is the joined network's, on other rows than the members' folds
            if points := [(epoch["epoch"], epoch[name]) for epoch in epochs if epoch.get(name) is not None]:
                curves.setdefault(variant, []).append(np.array(points))
    any_has_epochs = any(len(curve) > 1 for runs in curves.values() for curve in runs)
    return curves if any_has_epochs else {}


def _learning_curves(variants: _Variants) -> Drawing:
    validation_curves = _curves(variants, "val_error")
    curves = validation_curves or _curves(variants, "train_error")
    if not curves:
        return None
    error = variants.data_set.error
    all_epochs, all_errors = np.vstack([curve for runs in curves.values() for curve in runs]).T
    widths = {variant: format_width(jobs["width"].mean()) for variant, jobs in variants.best_jobs()}
    legend = {f"{variant}, {widths[variant]} units": variants.styles[variant] for variant in curves}
    figure, (axes,) = variants.canvas(legend)
    for variant, runs in curves.items():
        for number, curve in enumerate(runs):
            epochs, errors = curve.T
            if len(curve) == 1:
                epochs, errors = np.array([0, all_epochs.max()]), errors.repeat(2)
            emphasis: Style = {"alpha": 0.3, "marker": "", "linewidth": 0.6, "zorder": 1.8}
            if number == 0:  # a single marker, at the end, tells the lines apart and hides none
                emphasis = {"markevery": [-1], "markeredgecolor": "white", "markersize": 7, "linewidth": 1}
            axes.plot(epochs, errors * error.factor, **variants.styles[variant] | emphasis)
    scale(axes, "y", all_errors * error.factor)
    axes.locator_params("x", nbins=5, integer=True)
    axes.set(xlabel="epoch", ylabel=f"{'validation' if validation_curves else 'training'} {error.axis_label}")
    return figure, _curves_caption(variants, [curve for runs in curves.values() for curve in runs])


def _curves_caption(variants: _Variants, curves: list[np.ndarray]) -> str:
    caption = "The error after each epoch, always on the same rows."
    if len(curves) > 1:
        caption += (
            f" Each method's first run has a marker at its end, and up to {_MAX_CURVES_PER_VARIANT - 1} more "
            "are pale lines."
        )
    if any(len(curve) == 1 for curve in curves):
        caption += " A horizontal line is a run of a single step."
    if any(params.get("members", 1) != 1 for params in variants.data_set.jobs["resolved"]):
        caption += " An ensemble's is the mean of its members' best so far, each on its own fold."
    return caption


# In order of importance, by the name of their files.
_PLOTS: dict[str, tuple[str, Callable[[_Variants], Drawing]]] = {
    "error-time": ("Error against training time", _error_by_time),
    "error-units": ("Error against hidden units", _error_by_units),
    "error-size": ("Error against units and bytes", _widths_tried),
    "learning-curves": ("Learning curves", _learning_curves),
    "time-units": ("Time against hidden units", _time_by_units),
}
N_KINDS = len(_PLOTS)


def plots_of(data_set: DataSet, number: int, all_variants: list[str], max_plots: int) -> list[Plot]:
    """Draw the first `max_plots` plots that apply to a data set. `number` starts their file names."""
    n_variants = data_set.scored["variant"].nunique()
    variants = _Variants(data_set, all_variants)
    note = f" The best {MAX_LINES} of {n_variants} are named." if n_variants > MAX_LINES else ""
    plots: list[Plot] = []
    for name, (title, draw) in _PLOTS.items():
        if n_variants == 0 or len(plots) == max_plots:
            break
        if drawing := draw(variants):
            figure, caption = drawing
            plots.append(Plot(f"{number}-{name}", title, caption + note, figure))
    return plots
