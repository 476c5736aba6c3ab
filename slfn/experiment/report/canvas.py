"""Figures as wide as a phone or a paper's column, with axis scales and line styles that need no colour.

The layout is set in inches, since Matplotlib's layout solver doubles the time of a large report.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from slfn.experiment.report.formats import one_line

Style = dict[str, Any]  # the keyword arguments of a line
AxisName = Literal["x", "y"]
MAX_LINES = 10  # that a plot can tell apart

# In inches.
WIDTH = 4.0
LETTER_WIDTH = 0.085
_RIGHT_MARGIN = 0.2
_TOP_MARGIN = 0.12
_TITLE_HEIGHT = 0.2
_LEGEND_ROW_HEIGHT = 0.19

_LINE_LENGTH = 46  # characters across the figure
_MAX_LOG_TICKS = {"x": 6, "y": 7}
_TICK_TOLERANCE = 1.1  # a value may pass the last tick of a logarithmic axis by this factor
_AXIS_MARGIN = 0.05  # at each end, as a share of the axis
_COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#222222", "#cc79a7"),
    *("#b07d00", "#3d9fd6", "#7b4fa3", "#8c564b", "#6b7280"),
)
_MARKERS = "os^Dv<PX>*"
_DASHES = ("-", "--", "-.", ":")
_RC_PARAMS: Any = {
    "text.parse_math": False,  # a dollar sign in a file's name is not a formula
    "text.usetex": False,
    "svg.hashsalt": "slfn",  # the same results give the same file
    "svg.fonttype": "none",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "lines.markersize": 5.5,
    "lines.linewidth": 1.3,
}


@contextmanager
def report_style() -> Iterator[None]:
    """Draw in the report's own style, whatever the notebook's is."""
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables spell the name in full
        mpl.rcdefaults()
        mpl.rcParams.update(_RC_PARAMS)
        yield


@dataclass
class Plot:
    """A figure with its title and caption."""

    name: str  # of its files
    title: str
    caption: str
    figure: Figure

    def _render(self, file_format: str, omitted_metadata: Iterable[str], font_type: int = 3) -> bytes:
        file = io.BytesIO()
        with report_style(), mpl.rc_context({"pdf.fonttype": font_type}):
            self.figure.savefig(file, format=file_format, metadata=dict.fromkeys(omitted_metadata))
        return file.getvalue()

    @cached_property
    def svg(self) -> bytes:
        return self._render("svg", ("Creator", "Date", "Format", "Type"))

    def pdf(self, truetype: bool) -> bytes:
        """Render a PDF. Some journals refuse Type 3 fonts, but TrueType takes three times as long."""
        return self._render("pdf", ("CreationDate",), 42 if truetype else 3)


def style(number: int) -> Style:
    """Return the colour, marker and dashes of a plot's line."""
    return {"color": _COLORS[number], "marker": _MARKERS[number], "linestyle": _DASHES[number % len(_DASHES)]}


def assign_styles(names: list[str], all_names: list[str]) -> dict[str, Style]:
    """Give each line a style, which it keeps in every plot if the whole report has few enough lines."""
    can_keep_styles = len(all_names) <= MAX_LINES and set(names) <= set(all_names)
    order = all_names if can_keep_styles else names
    return {name: style(order.index(name)) for name in names}


def markers_only(line_style: Style) -> Style:
    return line_style | {"linestyle": ""}


def shortened(name: str, length: int) -> str:
    """Shorten a name in the middle, since long names tend to differ at their ends."""
    name = one_line(name)
    if len(name) <= length:
        return name
    return f"{name[: (length - 1) // 2]}…{name[-(length // 2) :]}"


def _legend_layout(names: Iterable[str]) -> tuple[list[str], int, float]:
    """Return the legend's wrapped labels, its number of columns, and its height in inches."""
    length = _LINE_LENGTH - 4
    labels = [textwrap.fill(shortened(name, 2 * length), length) for name in names]
    if not labels:
        return [], 1, 0.0
    n_columns = max(1, _LINE_LENGTH // (max(map(len, labels)) + 7))
    n_rows = math.ceil(len(labels) / n_columns) + sum(label.count("\n") for label in labels)
    return labels, n_columns, _LEGEND_ROW_HEIGHT * n_rows + 0.08


def canvas(
    legend: dict[str, Style] | None = None,
    panels: int = 1,
    height: float = 2.3,
    left: float = 0.85,
    below: float = 0.5,
    title: str = "",
) -> tuple[Figure, list[Axes]]:
    """Create a figure with panels one above the other, and the legend below them.

    `height` is that of one panel, and `left` and `below` are its margins, all in inches.
    """
    legend = legend or {}
    labels, n_columns, legend_height = _legend_layout(legend)
    panel_height = _TOP_MARGIN + height + below
    total_height = (_TITLE_HEIGHT if title else 0) + panels * panel_height + legend_height
    figure = Figure(figsize=(WIDTH, total_height))
    width = WIDTH - left - _RIGHT_MARGIN
    bottoms = [legend_height + number * panel_height + below for number in reversed(range(panels))]
    axes = [
        figure.add_axes((left / WIDTH, bottom / total_height, width / WIDTH, height / total_height))
        for bottom in bottoms
    ]
    if title:
        figure.text(0.5, 1 - 0.04 / total_height, shortened(title, _LINE_LENGTH - 6), ha="center", va="top")
    if legend:
        handles = [Line2D([], [], **line_style) for line_style in legend.values()]
        spacing = {"columnspacing": 1, "handletextpad": 0.5, "labelspacing": 0.35, "borderaxespad": 0.1}
        figure.legend(
            handles, labels, loc="lower center", ncols=n_columns, frameon=False, fontsize=9, **spacing
        )
    return figure, axes


def _format_tick(value: float, _position: object) -> str:
    """Write a tick's label briefly enough for the margin, such as `20k`."""
    for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if max(size, 1e4) <= abs(value) < 1000 * size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}" if abs(value) > 1e-14 else "0"


def _log_ticks(low: float, high: float, max_ticks: int) -> np.ndarray:
    """Return round ticks that enclose the values from `low` to `high`, as closely spaced as fit."""
    decades = 10.0 ** np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for multiples in ((1, 2, 5), (1, 3), (1,)):
        candidates = np.outer(decades, multiples).ravel()
        first = candidates[candidates <= low * _TICK_TOLERANCE][-1]
        last = candidates[candidates >= high / _TICK_TOLERANCE][0]
        ticks = candidates[(first <= candidates) & (candidates <= last)]
        if len(ticks) <= max_ticks:
            return ticks
    stride = math.ceil((len(ticks) - 1) / (max_ticks - 1))
    return first * 10.0 ** np.arange(0, len(ticks) - 1 + stride, stride)


def _log_scale(axes: Axes, name: AxisName, values: np.ndarray) -> None:
    has_zero = values.min() == 0
    positive = values[values > 0]
    ticks = list(_log_ticks(positive.min(), positive.max(), _MAX_LOG_TICKS[name] - has_zero))
    low = min(ticks[0], positive.min())
    high = max(ticks[-1], positive.max())
    margin = (high / low) ** _AXIS_MARGIN
    set_scale = axes.set_xscale if name == "x" else axes.set_yscale
    if has_zero:  # it gets a place just below the first tick
        set_scale("symlog", linthresh=low, linscale=0.15 * math.log10(high / low))
        axes.set(**{f"{name}ticks": [0, *ticks], f"{name}lim": (-low / 4, high * margin)})
    else:
        set_scale("log")
        axes.set(**{f"{name}ticks": ticks, f"{name}lim": (low / margin, high * margin)})


def _linear_scale(axes: Axes, name: AxisName, values: np.ndarray) -> None:
    locator = MaxNLocator(6 if name == "y" else 4, steps=[1, 2, 5, 10])
    getattr(axes, f"{name}axis").set_major_locator(locator)
    if len(values) and np.ptp(values) > 1e-9 * np.abs(values).max():
        ticks = locator.tick_values(values.min(), values.max())  # these enclose the values
        margin = _AXIS_MARGIN * (ticks[-1] - ticks[0])
        axes.set(**{f"{name}ticks": ticks, f"{name}lim": (ticks[0] - margin, ticks[-1] + margin)})


def _finite(values: ArrayLike) -> np.ndarray:
    array = np.array(values, float)
    return array[np.isfinite(array)]


def _spans_ratio(values: np.ndarray, ratio: float) -> bool:
    """Return whether no value is negative, and the positive ones span at least this ratio."""
    positive = values[values > 0]
    return bool(len(positive) and values.min() >= 0 and positive.max() >= positive.min() * ratio)


def scale(axes: Axes, name: AxisName, values: ArrayLike = (), log_from: float = 5) -> None:
    """Give an axis ticks that enclose the values. It is logarithmic if they span a ratio of `log_from`."""
    finite = _finite(values)
    if _spans_ratio(finite, log_from):
        _log_scale(axes, name, finite)
    else:
        _linear_scale(axes, name, finite)
    axis = getattr(axes, f"{name}axis")
    axis.set_major_formatter(FuncFormatter(_format_tick))
    axis.set_minor_locator(NullLocator())


def time_scale(axes: Axes, name: AxisName, times: Sequence[float]) -> None:
    """Scale an axis of time. A linear one starts at zero, or a few percent would fill the plot."""
    log_from = 10
    is_logarithmic = _spans_ratio(_finite(times), log_from)
    scale(axes, name, times if is_logarithmic else [0, *times], log_from)
