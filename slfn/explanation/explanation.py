"""The explanation of some rows, in the form that the `shap` package plots."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from slfn.data.matrices import dense
from slfn.errors import SlfnError
from slfn.explanation.shapley import Explainer
from slfn.model.answer import Answer
from slfn.model.model import Model


@dataclass(frozen=True, eq=False)
class Explanation:
    """Shapley values, under the field names of `shap.Explanation`.

    A row's values and its base value add up to its output: the prediction, its logarithm under a log link or
    a log target, the log-odds of the second of two classes, or each class's logit.

    Attributes
    ----------
    values : ndarray of shape (rows, columns) or (rows, columns, outputs)
        What each of the user's columns adds to the output.
    base_values : ndarray of shape (rows,) or (rows, outputs)
        The mean output of the background rows.
    data : ndarray of shape (rows, columns)
        The explained rows; of objects, unless every column holds numbers.
    feature_names : list of str
    output_names : list of str or None
        The targets or classes, if there are several outputs.
    """

    values: np.ndarray
    base_values: np.ndarray
    data: np.ndarray
    feature_names: list[str]
    output_names: list[str] | None

    def to_shap(self) -> Any:
        """Return a `shap.Explanation`, for the plots of the `shap` package, which must be installed."""
        try:
            import shap
        except ImportError as error:
            raise SlfnError("to_shap needs the package shap. Install it with `pip install shap`.") from error
        return shap.Explanation(**vars(self))


def explain(model: Model, X: Any, background: Any = None, threads: int | str = "auto") -> Explanation:
    """Explain the user's rows X, against these background rows or else against drawn ones."""
    answer = model.answer(X, threads).warned()  # which checks the rows as a prediction does
    explainer = Explainer(model, None if background is None else _encoded_background(model, background))
    values = explainer.values(encoded_rows(answer), threads, X)
    base_values = np.tile(explainer.base_values, (len(values), 1))
    data, names = _cells(answer, X), feature_names(model)
    if len(explainer.scale.names) == 1:
        return Explanation(values[:, :, 0], base_values[:, 0], data, names, None)
    return Explanation(values, base_values, data, names, explainer.scale.names)


def feature_names(model: Model) -> list[str]:
    """Name the user's columns. Those of an array are x0, x1 and so on."""
    encoder = model.pipeline.table_encoder
    return list(encoder.names) if encoder else [f"x{column}" for column in range(model.pipeline.n_features)]


def encoded_rows(answer: Answer) -> np.ndarray:
    """Encode the rows of an answer, whose model has the encoder that any missing values call for."""
    return answer.model.pipeline.encode(answer.X).astype(np.float64, copy=False)


def _encoded_background(model: Model, background: Any) -> np.ndarray:
    if not background.shape[0]:
        raise SlfnError("The background has no rows. Give at least one, or leave it out.")
    return encoded_rows(model.answer(background, threads=1))


def _cells(answer: Answer, X: Any) -> np.ndarray:
    """Return rows × the training table's columns. An ignored column that X lacks is all NaN."""
    encoder = answer.model.pipeline.table_encoder
    if encoder is None:
        return dense(X).astype(np.float64)
    from slfn.data.frames import as_frame  # it imports pandas, which arrays do without

    given = as_frame(X).rename(columns=str).reset_index(drop=True)
    ignored = given.loc[:, ~given.columns.duplicated() & ~given.columns.isin(list(encoder.readings))]
    table = answer.X.rename(columns=str).reset_index(drop=True).join(ignored)
    table = table.reindex(columns=encoder.names)
    if all(dtype.kind in "biuf" for dtype in table.dtypes):
        return table.to_numpy(np.float64, na_value=np.nan)
    return table.astype(object).where(table.notna(), np.nan).to_numpy()
