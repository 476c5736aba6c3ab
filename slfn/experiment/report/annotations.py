"""Marks on a scatter plot: rings around the best trade-offs, and labels beside the points."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from slfn.experiment.report.canvas import Style, time_scale
from slfn.experiment.report.significance import pareto_front
from slfn.experiment.report.wording import join_names

RING: Style = {"marker": "o", "markersize": 12, "fillstyle": "none", "color": "black", "linestyle": ""}
LEGEND_RING = RING | {"markersize": 9}
TRADE_OFF_LEGEND = {"best trade-off": LEGEND_RING}

# In points.
_LABEL_SIZE = 8
_DIGIT_WIDTH = 0.64 * _LABEL_SIZE
_MARKER_RADIUS = 4
_LABEL_DISTANCE = 7
# The places beside a point where its label may go, in order of preference.
_DIRECTIONS = ((0.75, 0.75), (0, 1), (1, 0), (-0.75, -0.75), (0, -1), (-1, 0), (-0.75, 0.75), (0.75, -0.75))
_LABEL_STYLE: Style = {
    "textcoords": "offset points",
    "ha": "center",
    "va": "center",
    "fontsize": _LABEL_SIZE,
    "bbox": {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0},  # in case a line crosses it
}


class PointLabel(NamedTuple):
    x: float
    y: float
    text: str
    color: str


def mark_trade_offs(axes: Axes, seconds: pd.Series, scores: pd.Series, sign: int = 1) -> str:
    """Ring the points that nothing beats in both time and score, and return a caption that names them."""
    front = pareto_front(seconds.to_numpy(), sign * scores.to_numpy())
    points = seconds.iloc[front], scores.iloc[front]
    axes.plot(*points, drawstyle="steps-post", color="0.45", linewidth=0.8, zorder=1)
    axes.plot(*points, **RING)
    time_scale(axes, "x", list(seconds))
    return (
        f"Nothing is both quicker and better than a ringed point: {join_names(list(seconds.index[front]))}."
    )


def _box(x: float, y: float, half_width: float, half_height: float) -> Bbox:
    return Bbox.from_extents(x - half_width, y - half_height, x + half_width, y + half_height)


def _candidate_boxes(x: float, y: float, text: str) -> Iterable[Bbox]:
    half_width = _DIGIT_WIDTH * len(text) / 2 + 0.5
    half_height = _LABEL_SIZE / 2
    for right, up in _DIRECTIONS:
        centre_x = x + right * (_LABEL_DISTANCE + half_width)
        centre_y = y + up * (_LABEL_DISTANCE + half_height)
        yield _box(centre_x, centre_y, half_width, half_height)


def label_points(axes: Axes, labels: list[PointLabel]) -> int:
    """Write each label beside its point, where it covers no point or label. Return how many found no room.

    The axes' scales and limits must be final. Earlier labels get the first choice of place.
    """
    to_points = 72 / axes.figure.dpi
    positions = [axes.transData.transform((label.x, label.y)) * to_points for label in labels]
    occupied = [_box(x, y, _MARKER_RADIUS, _MARKER_RADIUS) for x, y in positions]
    lower_left, upper_right = axes.bbox.get_points() * to_points
    allowed = Bbox([lower_left, upper_right + _LABEL_SIZE])  # the top and the right have no spine
    n_omitted = 0
    for label, (x, y) in zip(labels, positions, strict=True):
        for box in _candidate_boxes(x, y, label.text):
            if allowed.contains(*box.min) and allowed.contains(*box.max) and not box.count_overlaps(occupied):
                occupied.append(box)
                offset = (box.x0 + box.width / 2 - x, box.y0 + box.height / 2 - y)
                axes.annotate(label.text, (label.x, label.y), offset, color=label.color, **_LABEL_STYLE)
                break
        else:
            n_omitted += 1
    return n_omitted
