"""A single job: its metrics, and what its predictions on the test rows show."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slfn.experiment.report.canvas import LETTER_WIDTH, WIDTH, Plot, canvas, scale, shortened, style
from slfn.experiment.report.data_sets import DataSet
from slfn.experiment.report.formats import Table
from slfn.experiment.report.headline import diagnostics_of
from slfn.experiment.report.wording import Metric
from slfn.experiment.result import PREDICTIONS

PROBABILITY = "probability_"
_MAX_CLASSES = 12  # whose counts fit into a matrix
_MAX_MISTAKES = 15
_MAX_DOTS = 1500
_MAX_TARGETS = 4
_BINS = 10
_COLOR = style(0)["color"]


def metrics_table(data_set: DataSet, job: pd.Series) -> Table:
    """Tabulate every metric on each set of rows, beside a constant prediction's on the test rows."""
    rows: dict[str, dict[str, str]] = {}
    for column in data_set.measured:
        part, _, named = column.partition("_")
        name, _, target = named.partition("/")
        if part in ("test", "val", "train") and name not in ("seconds", "rows", "accuracy"):
            metric = Metric(name, data_set.metric.classifies)
            label = f"{metric.heading} of {target}" if target else metric.heading
            if cell := metric.cell(job[column]):
                rows.setdefault(label, {"metric": label, "test": "", "val": "", "train": ""})[part] = cell
    for name, score in diagnostics_of(job.to_dict()).get("constant_scores", {}).items():
        metric = Metric(name, data_set.metric.classifies)
        if metric.heading in rows:
            rows[metric.heading]["test, of a\nconstant"] = metric.cell(score)
    size = job.get("model_bytes")
    notes = [] if pd.isna(size) else [f"The model takes {size:,.0f} bytes."]
    if pd.notna(job["refit"]) and job["refit"]:
        notes.append("These figures are of the scored model. The saved one was then fitted on all the rows.")
    return Table("metrics", "Every metric", list(rows.values()), notes)


def read_predictions(job: pd.Series) -> pd.DataFrame | None:
    """Read a job's predictions for the test rows that have weight, if the file is at hand."""
    if not isinstance(job["folder"], str):
        return None
    try:  # a missing label must not turn whole-number labels into floats
        rows = pq.read_table(Path(job["folder"], PREDICTIONS)).to_pandas(integer_object_nulls=True)
    except (OSError, ValueError):
        return None
    return rows[rows["weight"] > 0] if "weight" in rows else rows


def _targets(predictions: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each target's name, if there are several, and its rows under the columns of a lone target."""
    for column in predictions:
        if column.partition("/")[0] == "target":
            suffix = column.removeprefix("target")
            columns = predictions[[name for name in predictions if name.endswith(suffix)]]
            yield suffix[1:], columns.rename(columns=lambda name, end=suffix: name.removesuffix(end))


def _confusion(rows: pd.DataFrame) -> tuple[Table, Plot]:
    truth, guess = rows["target"].map(str), rows["prediction"].map(str)
    declared = [name.removeprefix(PROBABILITY) for name in rows if name.startswith(PROBABILITY)]
    seen = {*truth.unique(), *guess.unique()}
    labels = [label for label in dict.fromkeys([*declared, *sorted(seen)]) if label in seen]
    pairs = pd.DataFrame({"actual": truth, "predicted": guess}).value_counts()
    wrong = [(pair, count) for pair, count in pairs.items() if pair[0] != pair[1]]
    cells = [{"actual": a, "predicted": p, "rows": f"{count:,}"} for (a, p), count in wrong[:_MAX_MISTAKES]]
    table = Table("mistakes", "The commonest mistakes", cells, minor=len(labels) <= _MAX_CLASSES)
    shown, caption = labels, "Counts of test rows, shaded by their share of the actual class."
    if len(labels) > _MAX_CLASSES:
        shown = list(dict.fromkeys([*(label for pair, _ in wrong for label in pair), *labels]))[:_MAX_CLASSES]
        caption += f" The {len(shown)} most confused of {len(labels)} classes."
    counts = np.array([[pairs.get((actual, predicted), 0) for predicted in shown] for actual in shown])
    shares = counts / np.maximum(1, truth.value_counts().reindex(shown, fill_value=0).to_numpy())[:, None]
    return table, Plot("confusion", "Confusion matrix", caption, _matrix(shown, counts, shares))


def _matrix(labels: list[str], counts: np.ndarray, shares: np.ndarray) -> Figure:
    names = [shortened(label, 14) for label in labels]
    margin = LETTER_WIDTH * max(map(len, names))
    upright = margin * len(names) <= WIDTH - margin - 0.8  # the names fit side by side
    side = min(WIDTH - margin - 0.65, 0.9 * len(names))
    figure, (axes,) = canvas(height=side, left=margin + 0.45, below=0.45 + (0 if upright else margin))
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    size = min(9.5, 100 * side / len(names) / len(str(counts.max())))
    for (y, x), count in np.ndenumerate(counts):
        ink = "white" if shares[y, x] > 0.6 else "black"
        axes.text(x + 0.5, y + 0.5, str(count or ""), ha="center", va="center", color=ink, fontsize=size)
    axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=0 if upright else 90)
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.set(xlabel="predicted", ylabel="actual", ylim=(len(names), 0))
    axes.grid(False)
    return figure


def _linear_axes(axes: Axes, xlabel: str, ylabel: str) -> None:
    scale(axes, "x")
    scale(axes, "y")
    axes.set(xlabel=xlabel, ylabel=ylabel)


def _calibration(expected: pd.Series, observed: pd.Series, xlabel: str, ylabel: str) -> Plot:
    rows = pd.DataFrame({"expected": expected, "observed": observed}, dtype=float)
    count = int(np.clip(len(rows) // 10, 2, _BINS))
    edges = np.quantile(rows["expected"], np.linspace(0, 1, count + 1))[1:-1]
    bins = rows.groupby(np.searchsorted(edges, rows["expected"])).mean()
    figure, (axes,) = canvas()
    ends = [bins.min(axis=None), bins.max(axis=None)]
    axes.plot(ends, ends, ":", color="0.3")
    axes.plot(bins["expected"], bins["observed"], **style(0))
    _linear_axes(axes, xlabel, ylabel)
    caption = "Test rows in bins of about equal size. A calibrated model follows the dotted line."
    return Plot("calibration", "Calibration", caption, figure)


def _class_calibration(rows: pd.DataFrame, positive: str | None) -> list[Plot]:
    columns = [name for name in rows if name.startswith(PROBABILITY)]
    rows = rows.dropna(subset=columns)
    if not columns or rows.empty:
        return []
    truth = rows["target"].map(str)
    if len(columns) == 2:
        label = columns[1].removeprefix(PROBABILITY) if positive is None else positive
        given, happened = rows[PROBABILITY + label], truth == label
        labels = f"predicted probability of {shortened(label, 20)}", "observed share"
    else:
        given, happened = rows[columns].max(axis=1), truth == rows["prediction"].map(str)
        labels = "probability of the predicted class", "share predicted correctly"
    return [_calibration(given, happened, *labels)]


def _residuals(rows: pd.DataFrame) -> Plot:
    dots, caption = rows.sample(min(len(rows), _MAX_DOTS), random_state=0), "A dot for each test row."
    if len(dots) < len(rows):
        caption = f"{len(dots):,} of the {len(rows):,} test rows."
    figure, (axes,) = canvas()
    axes.plot(dots["prediction"], dots["target"] - dots["prediction"], ".", color=_COLOR, alpha=0.45)
    axes.axhline(0, color="0.3", linestyle=":")
    _linear_axes(axes, "predicted", "actual − predicted")
    return Plot("residuals", "Residuals", caption, figure)


def _of_target(rows: pd.DataFrame, classifies: bool, positive: str | None) -> tuple[list[Table], list[Plot]]:
    if classifies:
        table, matrix = _confusion(rows)
        return [table], [matrix, *_class_calibration(rows, positive)]
    labels = "mean prediction", "mean of the actual values"
    return [], [_residuals(rows), _calibration(rows["prediction"], rows["target"], *labels)]


def diagnostics(data_set: DataSet, job: pd.Series) -> tuple[list[Table], list[Plot], list[str]]:
    """Return the tables and plots of a job's test predictions, and notes on what is missing."""
    tables, plots, notes = [], [], []
    positive = diagnostics_of(job.to_dict()).get("positive")
    if (predictions := read_predictions(job)) is None:
        notes.append(f"There is no {PREDICTIONS} at hand, from which to draw mistakes and calibration.")
    targets = [] if predictions is None else list(_targets(predictions))
    if len(targets) > _MAX_TARGETS:
        notes.append(f"The first {_MAX_TARGETS} of {len(targets)} targets are drawn.")
    for number, (target, all_rows) in enumerate(targets[:_MAX_TARGETS], start=1):
        if (rows := all_rows.dropna(subset=["target", "prediction"])).empty:
            continue
        target_tables, target_plots = _of_target(rows, data_set.metric.classifies, positive)
        prefix, of = (f"target-{number}-", f" of {target}") if target else ("", "")
        tables += [
            replace(table, name=prefix + table.name, title=table.title + of) for table in target_tables
        ]
        plots += [replace(plot, name=prefix + plot.name, title=plot.title + of) for plot in target_plots]
    return tables, plots, notes
