"""Partial dependence: the mean prediction when every row is given the same value in one column."""

import numpy as np
import pandas as pd

from slfn.data.columns.rare_categories import COMMON_ROWS
from slfn.experiment.result import Effect
from slfn.experiment.run.importances import with_column_from
from slfn.fit.evaluation import Answer, Predictor

_ROWS = 300
_LEVELS = np.linspace(0.02, 0.98, 17)  # of the quantiles; the extremes are too lonely to say much
_MOST_CATEGORIES = 10
_MOST_CLASSES = 5
_SECONDS_IN_AN_HOUR = 3600


def effect(predictor: Predictor, X: pd.DataFrame | np.ndarray, column: int, is_log: bool) -> Effect | None:
    """Compute a column's effect on the first target. Return None if it has no two values to compare.

    With `is_log`, it is the factor on the prediction against the median or the commonest category.
    """
    cells = pd.Series(X.iloc[:, column].array if isinstance(X, pd.DataFrame) else X[:, column])
    is_ordered = cells.dtype.kind in "iufMm" and cells.nunique() > 2
    donors, base = _quantile_rows(cells) if is_ordered else (_common_category_rows(cells), 0)
    if len(donors) < 2:
        return None
    rows = np.unique(np.linspace(0, len(cells) - 1, _ROWS).astype(int))
    copies = with_column_from(X, np.tile(rows, len(donors)), column, donors.repeat(len(rows)))
    outputs = _outputs(predictor, predictor.answer(copies))
    by_value = {name: values.reshape(len(donors), -1) for name, values in outputs.items()}
    if is_log:
        logs = {name: np.log(values.clip(np.finfo(float).tiny)) for name, values in by_value.items()}
        curves = {name: np.exp((values - values[base]).mean(axis=1)) for name, values in logs.items()}
    else:
        curves = {name: values.mean(axis=1) for name, values in by_value.items()}
    most_moved = sorted(curves, key=lambda name: -np.ptp(curves[name]))[:_MOST_CLASSES]
    kind, values = _described(cells.iloc[donors], is_ordered)
    drawn = {name: curve.tolist() for name, curve in curves.items() if name in most_moved}
    return Effect(kind=kind, values=values, curves=drawn, base=base if is_log else None)


def _quantile_rows(cells: pd.Series) -> tuple[np.ndarray, int]:
    """Return rows whose cells are distinct quantiles, rising, and the place of the median among them."""
    rising = cells.dropna().sort_values(kind="stable")
    quantiles = rising.iloc[(_LEVELS * len(rising)).astype(int)]
    distinct = quantiles.drop_duplicates()
    return distinct.index.to_numpy(), int((distinct < quantiles.iloc[len(_LEVELS) // 2]).sum())


def _common_category_rows(cells: pd.Series) -> np.ndarray:
    """Return a row of each common category, the commonest first. A rare one may be private."""
    codes, _ = pd.factorize(cells, use_na_sentinel=False)
    _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    return first_rows[commonest[counts[commonest] >= COMMON_ROWS]]


def _outputs(predictor: Predictor, answer: Answer) -> dict[str, np.ndarray]:
    """Return the predictions, or the probabilities of the positive class or of each of several, by name."""
    if predictor.labels is None:
        return {predictor.names[0]: answer.predictions[:, 0].astype(np.float64)}
    labels, P = predictor.labels[0].tolist(), answer.probabilities[0]
    classes = (predictor.positives or [1])[:1] if len(labels) == 2 else range(len(labels))
    return {str(labels[position]): P[:, position] for position in classes}


def _described(cells: pd.Series, is_ordered: bool) -> tuple[str, list[float] | list[str]]:
    """Return the kind of the cells, and their values as JSON can hold them."""
    if not is_ordered:
        return "category", [_category_name(cell) for cell in cells.tolist()]
    if cells.dtype.kind == "M":
        return "date", [moment.isoformat() for moment in cells]
    if cells.dtype.kind == "m":
        return "hours", (cells.dt.total_seconds() / _SECONDS_IN_AN_HOUR).tolist()
    return "number", cells.astype(float).tolist()


def _category_name(cell: object) -> str:
    if pd.isna(cell) or cell == "":  # type: ignore[call-overload]
        return "(missing)"
    return f"{cell:.10g}" if isinstance(cell, float) else str(cell)
