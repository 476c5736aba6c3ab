"""A figure with a row for each of some names, for horizontal bars."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slfn.experiment.report.canvas import LETTER_WIDTH, Style, canvas, scale, shortened

_LINE_LENGTH = 20  # characters
_LINE_HEIGHT = 0.2  # inches
_WIDE_MARGIN = 0.3  # of the figure


def named_rows(names: list[str], xlabel: str, legend: dict[str, Style] | None = None) -> tuple[Figure, Axes]:
    """Create the figure, with the first name at the top. A long name takes two lines."""
    labels = [_lines(name) for name in names]
    left = 0.3 + LETTER_WIDTH * max(len(line) for lines in labels for line in lines)
    row_height = _LINE_HEIGHT * (1.7 if max(map(len, labels)) > 1 else 1)
    figure, (axes,) = canvas(legend, height=max(1.0, row_height * len(names) + _LINE_HEIGHT), left=left)
    axes.set_yticks(range(len(names)), ["\n".join(lines) for lines in labels])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(False, axis="y")
    scale(axes, "x")
    box = (
        axes.get_position()
    )  # long names leave it too narrow for its label, which is then centred on the figure
    axes.set_xlabel(xlabel, x=(0.5 - box.x0) / box.width if box.x0 > _WIDE_MARGIN else 0.5)
    return figure, axes


def _lines(name: str) -> list[str]:
    first, *others = textwrap.wrap(shortened(name, 4 * _LINE_LENGTH), _LINE_LENGTH) or [""]
    return [first, shortened(" ".join(others), _LINE_LENGTH)] if others else [first]
