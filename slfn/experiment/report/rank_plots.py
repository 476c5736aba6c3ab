"""The plots that compare methods across data sets."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from slfn.experiment.report.annotations import TRADE_OFF_LEGEND, mark_trade_offs
from slfn.experiment.report.canvas import (
    MAX_LINES,
    WIDTH,
    Plot,
    assign_styles,
    canvas,
    markers_only,
    scale,
    shortened,
)
from slfn.experiment.report.ranking import MAX_TESTED, Ranking
from slfn.experiment.report.significance import ALPHA


def _p_matrix(ranking: Ranking, methods: pd.Index) -> pd.DataFrame:
    """Return the adjusted p-values as methods × methods. All are 1 unless Friedman's test rejects."""
    p = pd.DataFrame(1.0, methods, methods)
    if ranking.methods_differ:
        for pair in ranking.pairs.itertuples():
            p.loc[pair.a, pair.b] = p.loc[pair.b, pair.a] = pair.p_holm
    return p


def critical_differences(ranking: Ranking) -> Plot:
    """Draw Demšar's critical-difference diagram."""
    from scikit_posthocs import critical_difference_diagram

    ranks = ranking.methods["mean_rank"][:MAX_TESTED]
    span = max(np.ptp(ranks), 0.5)
    figure = Figure()
    axes = figure.add_subplot()
    artists = critical_difference_diagram(
        ranks,
        _p_matrix(ranking, ranks.index),
        ax=axes,
        left_only=True,
        text_h_margin=0.04 * span,
        elbow_props={"color": "black", "linewidth": 0.7},
        crossbar_props={"linewidth": 3},
    )
    labels = artists["labels"]
    for label, (method, rank) in zip(labels, ranks.sort_values().items(), strict=True):
        label.set_text(f"{shortened(method, 22)} {rank:.2f}\N{NO-BREAK SPACE}")
    for marker in artists["markers"]:
        marker.set_clip_on(False)

    # The margins, in inches, follow the length and the number of the labels.
    left = 0.25 + 0.075 * max(len(label.get_text()) for label in labels)
    lowest_label = min(label.get_position()[1] for label in labels)
    height = 0.68 - 0.19 * lowest_label
    figure.set_size_inches(WIDTH, height)
    axes.set_position((left / WIDTH, 0.05 / height, 1 - (left + 0.2) / WIDTH, 1 - 0.6 / height))
    axes.set(xlim=(ranks.min() - 0.04 * span, ranks.min() + 1.02 * span), ylim=(lowest_label - 0.5, 0))

    axes.locator_params("x", nbins=5, steps=[1, 2, 5, 10])
    axes.grid(False)
    axes.spines["top"].set_visible(True)
    axes.xaxis.set_label_position("top")
    axes.set_xlabel("mean rank; lower is better")
    caption = (
        f"On {len(ranking.data_sets)} data sets. "
        f"A thick bar joins methods that the tests do not tell apart at {ALPHA:.0%}."
    )
    return Plot("critical-difference", "Critical differences", caption, figure)


def rank_by_time(ranking: Ranking, all_variants: list[str]) -> list[Plot]:
    """Draw mean rank against training time, if at least two methods were timed."""
    methods = ranking.methods.dropna(subset="seconds")
    if len(methods) < 2:
        return []
    styles = assign_styles(list(methods.index[:MAX_LINES]), all_variants)
    legend = {method: markers_only(style) for method, style in styles.items()}
    figure, (axes,) = canvas(legend | TRADE_OFF_LEGEND, title=f"{len(ranking.data_sets)} data sets")
    unnamed = methods[MAX_LINES:]
    axes.plot(unnamed["seconds"], unnamed["mean_rank"], ".", color="0.7")
    for method, style in legend.items():
        axes.plot(*methods.loc[method, ["seconds", "mean_rank"]], **style)
    caption = mark_trade_offs(axes, methods["seconds"], methods["mean_rank"])
    scale(axes, "y", methods["mean_rank"], log_from=np.inf)
    axes.set(xlabel="training time with any search, s", ylabel="mean rank; lower is better")
    return [Plot("rank-time", "Rank against training time", f"{caption} Times are geometric means.", figure)]
