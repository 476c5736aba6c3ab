"""The README's plot: seconds beside the peers, with the accuracy reached."""

from matplotlib.figure import Figure

_OURS, _PEERS = "#0072b2", "#a6adb4"


def draw(measured, path):
    """Draw the plot. `measured` maps a panel's title to each contender's seconds and accuracy."""
    figure = Figure((10, 2.3 * -(-len(measured) // 2)), layout="constrained")
    panels = figure.subplots(-(-len(measured) // 2), 2).flat
    for axes, (title, rows) in zip(panels, measured.items(), strict=False):
        names = sorted(rows, key=rows.get, reverse=True)
        seconds = [rows[name][0] for name in names]
        bars = axes.barh(names, seconds, color=[_OURS if name == "slfn" else _PEERS for name in names])
        axes.bar_label(bars, [f"{rows[name][0]:.2f} s, {rows[name][1]:.1f}%" for name in names], padding=4)
        axes.set(xlim=(0, 1.4 * max(seconds)), xticks=[])
        axes.set_title(title, loc="left", fontsize=11)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("MNIST: seconds (shorter is better) and test accuracy")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
