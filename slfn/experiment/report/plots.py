"""One data set's plots, as SVG. A method keeps its colour and marker in all of them."""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from slfn.experiment.report.groups import Group, Spread, Task
from slfn.experiment.report.published import paper_of
from slfn.experiment.report.runs import Run

MAX_METHODS = 10
_MAX_CURVES_EACH = 10
_MAX_WIDTH_TICKS = 9
_MAX_PANELS = 12
_LOG_FROM_RATIO = 20
_STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a file's name is not a formula
    "svg.hashsalt": "slfn",  # the same results give the same file
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "lines.markersize": 5,
    "figure.constrained_layout.use": True,
}


@dataclass
class Plot:
    name: str
    title: str
    caption: str
    svg: bytes


@dataclass
class _Series:
    name: str
    groups: list[Group]
    color: str
    marker: str
    nudge: float  # sideways, so that methods of one and the same width do not hide each other

    def width(self, group: Group) -> float:
        return group.hidden + self.nudge

    def train_seconds(self, group: Group) -> float:
        return group.mean("train_seconds")


def _series(task: Task) -> list[_Series]:
    methods = task.methods()
    best = sorted(methods, key=lambda groups: min(group.mean("test_error") for group in groups))[:MAX_METHODS]
    shown = [groups for groups in methods if groups in best]
    gap = 0.08 if len(task.widths()) == 1 else 0
    return [
        _Series(task.method(groups[0]), groups, f"C{index}", marker, gap * (index - (len(shown) - 1) / 2))
        for index, (groups, marker) in enumerate(zip(shown, cycle("osD^vPX")))
    ]


def _fit_scale(axes: Axes, name: str, values: list[float], log_from: float = _LOG_FROM_RATIO) -> None:
    """Logarithmic where the values span enough for it, and labelled in plain numbers."""
    low, high = min(values, default=0), max(values, default=0)
    if low > 0 and high >= low * log_from:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        steps = (1, 2, 3, 5, 7) if high < low * 20 else (1, 2, 5) if high < low * 300 else (1,)
        axis.set_major_locator(LogLocator(subs=steps))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


def _time_axis(axes: Axes, name: str, seconds: list[float]) -> None:
    """A linear one starts at zero, or a difference of a few percent would fill the plot."""
    _fit_scale(axes, name, seconds)
    if getattr(axes, f"get_{name}scale")() == "linear":
        axes.set(**{f"{name}lim": (0, 1.05 * getattr(axes, f"get_{name}lim")()[1])})


def _width_axis(axes: Axes, task: Task, ticks: int = _MAX_WIDTH_TICKS) -> None:
    widths = [groups[0].hidden for groups in task.widths()]
    if len({wider - width for width, wider in pairwise(widths)}) > 1:  # not evenly spaced
        _fit_scale(axes, "x", list(widths), log_from=4)
    if len(widths) == 1:
        axes.set_xlim(widths[0] - 0.5, widths[0] + 0.5)
    axes.set_xticks(widths[:: math.ceil(len(widths) / ticks)])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("hidden units")


def _error_unit(task: Task) -> tuple[float, str]:
    return (100, "error, % misclassified") if task.classifies else (1, "RMSE")


def _draw_means(
    axes: Axes, series: list[_Series], x: Callable[[_Series, Group], float], metric: str, factor: float = 1
) -> list[float]:
    """A line with bars of one standard deviation for each method. Returns the means."""
    drawn = []
    for one in series:
        spreads = [group.spread(metric) or Spread(math.nan, None) for group in one.groups]
        means = [spread.mean * factor for spread in spreads]
        bars = [(spread.sd or 0) * factor for spread in spreads]
        axes.errorbar(
            [x(one, group) for group in one.groups], means, bars, color=one.color, marker=one.marker
        )
        drawn += [mean for mean in means if math.isfinite(mean)]
    return drawn


def _published_errors(one: _Series) -> Iterator[tuple[float, float]]:
    for group in one.groups:
        figures = paper.figures(group) if (paper := paper_of(group)) else {}
        if "test_accuracy" in figures:
            yield one.width(group), 100 - figures["test_accuracy"].mean
        if "test_rmse" in figures:
            yield one.width(group), figures["test_rmse"].mean


def _error_by_units(figure: Figure, task: Task, series: list[_Series]) -> str:
    axes, (factor, unit) = figure.subplots(), _error_unit(task)
    errors = _draw_means(axes, series, _Series.width, "test_error", factor)
    caption = "Means over seeds, with bars of one standard deviation."
    references = [(one, points) for one in series if (points := list(_published_errors(one)))]
    for one, points in references:
        widths, published = zip(*points, strict=True)
        axes.plot(widths, published, ":", color=one.color, marker=one.marker, fillstyle="none", markersize=7)
        errors += published
    if references:
        caption += " Hollow markers are the published figures: reference data."
    _fit_scale(axes, "y", errors, log_from=5)
    _width_axis(axes, task)
    axes.set_ylabel(f"test {unit}")
    return caption


def _error_by_time(figure: Figure, task: Task, series: list[_Series]) -> str:
    axes, (factor, unit) = figure.subplots(), _error_unit(task)
    errors = _draw_means(axes, series, _Series.train_seconds, "test_error", factor)
    _time_axis(axes, "x", [group.mean("train_seconds") for one in series for group in one.groups])
    _fit_scale(axes, "y", errors, log_from=5)
    for one in series:
        widest = one.groups[-1]
        place = widest.mean("train_seconds"), widest.mean("test_error") * factor
        axes.annotate(str(widest.hidden), place, (5, 3), textcoords="offset points", color=one.color)
    axes.set(xlabel="training time, s", ylabel=f"test {unit}")
    return "One marker for each width, joined in order; the widest is labelled. Lower left is better."


def _time_by_units(figure: Figure, task: Task, series: list[_Series]) -> str:
    for axes, (metric, name) in zip(
        figure.subplots(1, 2), (("train_seconds", "training"), ("test_seconds", "test")), strict=True
    ):
        _time_axis(axes, "y", _draw_means(axes, series, _Series.width, metric))
        _width_axis(axes, task, _MAX_WIDTH_TICKS // 2)
        axes.set_ylabel(f"{name} time, s")
    return "Means over seeds, with bars of one standard deviation."


def _curve(run: Run, metric: str) -> list[tuple[int, float]]:
    return [(epoch["epoch"], epoch[metric]) for epoch in run.history if epoch.get(metric) is not None]


def _widths_with_curves(series: list[_Series], metric: str) -> list[int]:
    groups = (group for one in series for group in one.groups)
    return sorted({g.hidden for g in groups if any(len(_curve(run, metric)) > 1 for run in g.finished)})


def _draw_curves(axes: Axes, group: Group, metric: str, factor: float, color: str) -> list[float]:
    drawn = []
    runs = group.finished[:_MAX_CURVES_EACH]
    style: Any = {"color": color, "linewidth": 1.2, "alpha": max(0.4, 1 / math.sqrt(len(runs)))}
    for curve in filter(None, (_curve(run, metric) for run in runs)):
        errors = [error * factor for _, error in curve]
        if len(curve) == 1:
            axes.axhline(errors[0], linestyle="--", **style)
        else:
            axes.plot([epoch for epoch, _ in curve], errors, **style)
        drawn += errors
    return drawn


def _learning_curves(figure: Figure, task: Task, series: list[_Series]) -> str | None:
    metric = "val_error" if _widths_with_curves(series, "val_error") else "train_error"
    if not (widths := _widths_with_curves(series, metric)):
        return None
    factor, unit = _error_unit(task)
    widths = widths[:: math.ceil(len(widths) / _MAX_PANELS)]
    columns = min(3, math.ceil(math.sqrt(len(widths))))
    rows = math.ceil(len(widths) / columns)
    figure.set_figheight(max(figure.get_figheight(), 2.4 * rows + 1))
    for place, width in enumerate(widths, start=1):
        axes, errors = figure.add_subplot(rows, columns, place), []
        for one in series:
            for group in (group for group in one.groups if group.hidden == width):
                errors += _draw_curves(axes, group, metric, factor, one.color)
        _fit_scale(axes, "y", errors, log_from=5)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set(title=f"{width} units", xlabel="epoch")
    figure.supylabel(f"{'validation' if metric == 'val_error' else 'training'} {unit}", fontsize="medium")
    return f"One line for each seed, up to {_MAX_CURVES_EACH}. A dashed level is a run of a single step."


_PLOTS = {
    "error-units": ("Error against hidden units", _error_by_units),
    "error-time": ("Error against training time", _error_by_time),
    "learning-curves": ("Learning curves", _learning_curves),
    "time-units": ("Time against hidden units", _time_by_units),
}


def _svg(figure: Figure, series: list[_Series]) -> bytes:
    handles = [Line2D([], [], color=one.color, marker=one.marker) for one in series]
    columns = max(1, min(len(series), 90 // (max(len(one.name) for one in series) + 8)))
    figure.legend(
        handles, [one.name for one in series], loc="outside upper center", ncols=columns, frameon=False
    )
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(len(series) / columns))
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables spell the name in full
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return file.getvalue()


def plots_of(task: Task) -> list[Plot]:
    series, plots = _series(task), []
    count = len(task.methods())
    left_out = f" The best {len(series)} of {count} methods are shown." if count > len(series) else ""
    with mpl.rc_context(_STYLE):
        for name, (title, draw) in _PLOTS.items():
            figure = Figure(figsize=(8, 4.2))
            if caption := draw(figure, task, series):
                plots.append(Plot(name, title, caption + left_out, _svg(figure, series)))
    return plots
