"""What each threshold on the positive class's probability would catch, and what it would cost."""

import numpy as np
import pandas as pd

from slfn.experiment.report.canvas import Plot, Style, canvas, scale, style
from slfn.experiment.report.diagnostics import PROBABILITY, read_predictions
from slfn.experiment.report.documents import Section
from slfn.experiment.report.formats import Table
from slfn.experiment.report.headline import diagnostics_of
from slfn.experiment.report.wording import format_count, format_value, is_number

_THRESHOLDS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *np.arange(1, 10) / 10])
_LOWEST_LIFT = 0.3  # the table starts at this share of the positive class's rate
_DRAWN_THRESHOLDS = 200


def thresholds_section(job: pd.Series) -> Section | None:
    """Return the section, or None unless the job has one target of two classes, and its predictions."""
    rows = read_predictions(job)
    if rows is None or "target" not in rows:
        return None
    labels = [name.removeprefix(PROBABILITY) for name in rows if name.startswith(PROBABILITY)]
    if len(labels) != 2:
        return None
    positive = diagnostics_of(job.to_dict()).get("positive", labels[1])
    rows = rows.dropna(subset=["target", PROBABILITY + positive])
    probabilities, is_positive = (
        rows[PROBABILITY + positive].to_numpy(),
        (rows["target"].map(str) == positive).to_numpy(),
    )
    if not is_positive.any():
        return None
    in_force = float(threshold) if is_number(threshold := job["resolved"].get("threshold")) else 0.5
    listed = _THRESHOLDS[min(_LOWEST_LIFT * is_positive.mean(), 0.1) <= _THRESHOLDS]
    listed = np.union1d(listed[listed <= probabilities.max()], [in_force])
    drawn = np.unique(np.quantile(probabilities, np.linspace(0, 1, _DRAWN_THRESHOLDS)[:-1]))
    return Section(
        "Choosing a threshold",
        paragraphs=[
            f"A row is flagged as {positive} when its predicted probability reaches the threshold. A lower "
            f"threshold catches more of the {format_count(int(is_positive.sum()), 'test row')} that are "
            f"{positive}, at the cost of more false alarms."
        ],
        tables=[_table(_counts(listed, probabilities, is_positive), in_force)],
        plots=[_plot(_counts(drawn, probabilities, is_positive), in_force)],
    )


def _counts(thresholds: np.ndarray, probabilities: np.ndarray, is_positive: np.ndarray) -> pd.DataFrame:
    """Count the positive rows that each threshold catches and misses, and its false alarms."""
    missed = np.searchsorted(np.sort(probabilities[is_positive]), thresholds)
    cleared = np.searchsorted(np.sort(probabilities[~is_positive]), thresholds)
    caught, false_alarms = is_positive.sum() - missed, (~is_positive).sum() - cleared
    counts = pd.DataFrame({"caught": caught, "missed": missed, "false_alarms": false_alarms}, thresholds)
    flagged = counts["caught"] + counts["false_alarms"]
    return counts.assign(
        flagged=flagged / len(probabilities), recall=caught / is_positive.sum(), precision=caught / flagged
    )


def _table(counts: pd.DataFrame, in_force: float) -> Table:
    rows = [
        {
            "threshold": format_value(float(f"{threshold:.3g}")),
            "rows\nflagged": f"{flagged:.1%}",
            "caught\n(recall)": f"{caught:,} ({recall:.0%})",
            "missed": f"{missed:,}",
            "false\nalarms": f"{false_alarms:,}",
            "flags right\n(precision)": "" if np.isnan(precision) else f"{precision:.0%}",
        }
        for threshold, caught, missed, false_alarms, flagged, recall, precision in counts.itertuples()
    ]
    bold = {(counts.index.tolist().index(in_force), heading) for heading in rows[0]}
    notes = [f"The model's own threshold is {in_force:.3g}. The setting threshold changes it."]
    return Table("thresholds", "What each threshold would catch and cost", rows, notes, bold)


def _plot(counts: pd.DataFrame, in_force: float) -> Plot:
    lines = {"caught (recall)": "recall", "flags right (precision)": "precision", "rows flagged": "flagged"}
    legend: dict[str, Style] = {name: style(number) | {"marker": ""} for number, name in enumerate(lines)}
    figure, (axes,) = canvas(legend)
    for name, column in lines.items():
        axes.plot(counts.index, 100 * counts[column], **legend[name])
    axes.axvline(in_force, color="0.3", linestyle=":")
    scale(axes, "x", [0, in_force, counts.index.max()], log_from=np.inf)
    scale(axes, "y", [0, 100], log_from=np.inf)
    axes.set(xlabel="threshold", ylabel="%")
    return Plot(
        "thresholds",
        "Catch and cost",
        "On the test rows. The dotted line is the model's own threshold.",
        figure,
    )
