"""A single job: its metrics, and what its predictions on the test rows show."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from matplotlib.axes import Axes

from slfn.experiment.report.canvas import WIDTH, Plot, canvas, scale, shortened, style
from slfn.experiment.report.data_sets import DataSet
from slfn.experiment.report.formats import Table
from slfn.experiment.report.wording import Metric
from slfn.experiment.run.result import PREDICTIONS

_PROBABILITY = "probability_"
_MAX_CLASSES = 12  # whose counts fit into a matrix
_MAX_BARS = 15
_MAX_DOTS = 1500
_MAX_TARGETS = 4
_BINS = 10


def metrics_table(data_set: DataSet, job: pd.Series) -> Table:
    rows: dict[str, dict[str, str]] = {}
    for column in data_set.measured:
        part, _, named = column.partition("_")
        name, _, target = named.partition("/")
        if part in ("test", "val", "train") and name not in ("seconds", "rows", "accuracy"):
            metric = Metric(name, data_set.metric.classifies)
            label = f"{metric.heading} of {target}" if target else metric.heading
            if cell := metric.cell(job[column]):
                rows.setdefault(label, {"metric": label, "test": "", "val": "", "train": ""})[part] = cell
    size = job.get("model_bytes")
    notes = [] if pd.isna(size) else [f"The model takes {size:,.0f} bytes."]
    if pd.notna(job["refit"]) and job["refit"]:
        notes.append("These figures are of the scored model. The saved one was then fitted on all the rows.")
    return Table("metrics", "Every metric", list(rows.values()), notes)


def _predictions(job: pd.Series) -> pd.DataFrame | None:
    if not isinstance(job["folder"], str):
        return None
    try:  # a gap must not turn whole-number labels into floats
        rows = pq.read_table(Path(job["folder"], PREDICTIONS)).to_pandas(integer_object_nulls=True)
    except (OSError, ValueError):
        return None
    return rows[rows["weight"] > 0] if "weight" in rows else rows


def _targets(predictions: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each target's name, if there are several, and its rows under the columns of a lone target."""
    for column in predictions:
        if column.partition("/")[0] == "target":
            suffix = column.removeprefix("target")
            own = predictions[[name for name in predictions if name.endswith(suffix)]]
            yield suffix[1:], own.rename(columns=lambda name, end=suffix: name.removesuffix(end))


def _confusion(rows: pd.DataFrame, prefix: str, of: str) -> tuple[Table, list[Plot]]:
    truth, guess = rows["target"].map(str), rows["prediction"].map(str)
    declared = [name.removeprefix(_PROBABILITY) for name in rows if name.startswith(_PROBABILITY)]
    seen = {*truth.unique(), *guess.unique()}
    labels = [label for label in dict.fromkeys([*declared, *sorted(seen)]) if label in seen]
    pairs = pd.DataFrame({"actual": truth, "predicted": guess}).value_counts()
    wrong = [(pair, count) for pair, count in pairs.items() if pair[0] != pair[1]]
    cells = [{"actual": a, "predicted": p, "rows": f"{count:,}"} for (a, p), count in wrong[:_MAX_BARS]]
    table = Table(
        f"{prefix}mistakes", f"The commonest mistakes{of}", cells, minor=len(labels) <= _MAX_CLASSES
    )
    shown = labels
    if len(labels) > _MAX_CLASSES:
        shown = list(dict.fromkeys([*(label for pair, _ in wrong for label in pair), *labels]))[:_MAX_CLASSES]
    counts = np.array([[pairs.get((actual, predicted), 0) for predicted in shown] for actual in shown])
    shares = counts / np.maximum(1, truth.value_counts().reindex(shown, fill_value=0).to_numpy())[:, None]
    names = [shortened(label, 14) for label in shown]
    margin = 0.085 * max(map(len, names))
    turned = margin * len(shown) > WIDTH - margin - 0.8
    side = min(WIDTH - margin - 0.65, 0.9 * len(shown))
    drawing, (axes,) = canvas(height=side, left=margin + 0.45, below=0.45 + margin * turned)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    size = min(9.5, 100 * side / len(shown) / len(str(counts.max())))
    for (y, x), count in np.ndenumerate(counts):
        ink = "white" if shares[y, x] > 0.6 else "black"
        axes.text(x + 0.5, y + 0.5, str(count or ""), ha="center", va="center", color=ink, fontsize=size)
    axes.set_xticks(np.arange(len(shown)) + 0.5, names, rotation=90 * turned)
    axes.set_yticks(np.arange(len(shown)) + 0.5, names)
    axes.set(xlabel="predicted", ylabel="actual", ylim=(len(shown), 0))
    axes.grid(False)
    caption = "Counts of test rows, shaded by their share of the actual class."
    caption += f" The {len(shown)} most confused of {len(labels)} classes." * (shown != labels)
    return table, [Plot(f"{prefix}confusion", f"Confusion matrix{of}", caption, drawing)]


def calibration_bins(expected: np.ndarray, observed: np.ndarray) -> pd.DataFrame:
    """The means of both, in bins of about equally many rows, by `expected`."""
    count = int(np.clip(len(expected) // 10, 2, _BINS))
    bins = np.searchsorted(np.quantile(expected, np.linspace(0, 1, count + 1))[1:-1], expected)
    return pd.DataFrame({"expected": expected, "observed": observed}).groupby(bins).mean()


def _diagonal(axes: Axes, low: float, high: float) -> None:
    axes.plot([low, high], [low, high], ":", color="0.3")
    scale(axes, "x", [])
    scale(axes, "y", [])


def _calibration(
    expected: pd.Series, observed: pd.Series, labels: tuple[str, str], name: str, of: str
) -> Plot:
    bins = calibration_bins(expected.to_numpy(float), observed.to_numpy(float))
    drawing, (axes,) = canvas()
    _diagonal(axes, bins.min(axis=None), bins.max(axis=None))
    axes.plot(bins["expected"], bins["observed"], **style(0))
    axes.set(xlabel=labels[0], ylabel=labels[1])
    caption = "Test rows in bins of about equal size. A calibrated model follows the dotted line."
    return Plot(name, f"Calibration{of}", caption, drawing)


def _class_calibration(rows: pd.DataFrame, prefix: str, of: str) -> list[Plot]:
    columns = [name for name in rows if name.startswith(_PROBABILITY)]
    rows = rows.dropna(subset=columns)
    if not columns or rows.empty:
        return []
    truth = rows["target"].map(str)
    if len(columns) == 2:
        label = columns[1].removeprefix(_PROBABILITY)
        given, happened = rows[columns[1]], truth == label
        labels = f"predicted probability of {shortened(label, 20)}", "observed share"
    else:
        given, happened = rows[columns].max(axis=1), truth == rows["prediction"].map(str)
        labels = "probability of the predicted class", "share predicted correctly"
    return [_calibration(given, happened, labels, f"{prefix}calibration", of)]


def _residuals(rows: pd.DataFrame, prefix: str, of: str) -> list[Plot]:
    dots = rows.sample(min(len(rows), _MAX_DOTS), random_state=0)
    drawing, (axes,) = canvas()
    axes.plot(
        dots["prediction"], dots["target"] - dots["prediction"], ".", color=style(0)["color"], alpha=0.45
    )
    axes.axhline(0, color="0.3", linestyle=":")
    scale(axes, "x", [])
    scale(axes, "y", [])
    axes.set(xlabel="predicted", ylabel="actual − predicted")
    caption = (
        f"{len(dots):,} of the {len(rows):,} test rows."
        if len(dots) < len(rows)
        else "A dot for each test row."
    )
    labels = "mean prediction", "mean of the actual values"
    return [
        Plot(f"{prefix}residuals", f"Residuals{of}", caption, drawing),
        _calibration(rows["prediction"], rows["target"], labels, f"{prefix}calibration", of),
    ]


def _importances(error: Metric, importances: dict[str, float]) -> tuple[Table, Plot]:
    rises = pd.Series(importances, dtype=float).sort_values(ascending=False, kind="stable") * error.factor
    label = "rise in the test " + ("error, points" if error.in_percent else error.noun)
    decimals = max(0, 3 - int(np.floor(np.log10(rises.abs().max() or 1))))  # four digits of the largest
    rows = [{"column": str(column), label: f"{rise:z.{decimals}f}"} for column, rise in rises.items()]
    top = rises[:_MAX_BARS]
    names = [shortened(str(column), 20) for column in top.index]
    drawing, (axes,) = canvas(height=0.2 * len(top) + 0.2, left=0.3 + 0.085 * max(map(len, names)))
    axes.barh(range(len(top)), top, color=style(0)["color"])
    axes.set_yticks(range(len(top)), names)
    axes.set(xlabel=label, ylim=(len(top) - 0.4, -0.6))
    axes.grid(False, axis="y")
    scale(axes, "x", [])
    caption = "When one column is shuffled among the test rows."
    caption += f" The first {len(top)} of {len(rises)} columns." * (len(top) < len(rises))
    title = "Permutation importances"
    return Table("importances", title, rows, minor=True), Plot("importances", title, caption, drawing)


def diagnostics(data_set: DataSet, job: pd.Series) -> tuple[list[Table], list[Plot], list[str]]:
    """Tables, plots, and notes on what is missing."""
    tables, plots, notes = [], [], []
    if (predictions := _predictions(job)) is None:
        notes.append(f"There is no {PREDICTIONS} at hand, from which to draw mistakes and calibration.")
    targets = [] if predictions is None else list(_targets(predictions))
    if len(targets) > _MAX_TARGETS:
        notes.append(f"The first {_MAX_TARGETS} of {len(targets)} targets are drawn.")
    for number, (target, every) in enumerate(targets[:_MAX_TARGETS], start=1):
        prefix, of = (f"target-{number}-", f" of {target}") if target else ("", "")
        if (rows := every.dropna(subset=["target", "prediction"])).empty:
            continue
        if data_set.metric.classifies:
            table, matrix = _confusion(rows, prefix, of)
            tables.append(table)
            plots += [*matrix, *_class_calibration(rows, prefix, of)]
        else:
            plots += _residuals(rows, prefix, of)
    if isinstance(job["importances"], dict) and job["importances"]:
        table, plot = _importances(data_set.error, job["importances"])
        tables.append(table)
        plots.append(plot)
    return tables, plots, notes
