"""Checking the arguments of `fit` and `predict`, and converting them to what a model takes."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from slfn import cluster
from slfn.core.rows.blocks import Source, chunks_of, common_length
from slfn.data.frames import as_frame, is_table
from slfn.data.matrices import refuse_infinite
from slfn.errors import SlfnError
from slfn.model.model import Model

_MATRIX_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}


def _is_float_matrix(X: Any) -> bool:
    """Tell whether X can skip scikit-learn's checks, which take longer than predicting one row."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size > 0


def training_inputs(estimator: BaseEstimator, X: Any) -> Any:
    """Check the X of a fit, and return it as a DataFrame, a matrix or a Dask collection."""
    if _is_float_matrix(X) or cluster.is_dask(X):
        return X
    return as_frame(X) if is_table(X) else validate_data(estimator, X, **_MATRIX_CHECKS)


def later_inputs(estimator: BaseEstimator, model: Model, X: Any) -> Any:
    """Check the X of a fitted model. Return a table if it was fitted on one, and else a matrix."""
    if model.pipeline.takes_arrays and _is_float_matrix(X) and X.shape[1] == model.pipeline.n_features:
        return X
    if cluster.is_dask(X):
        return X
    if model.encoder is None or model.encoder.takes_arrays:
        return validate_data(estimator, X, reset=False, **_MATRIX_CHECKS)
    if is_table(X):
        return X
    import pandas as pd

    X = check_array(X, dtype=None, **_MATRIX_CHECKS)
    names = model.encoder.names
    if X.shape[1] != len(names):
        raise SlfnError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting {len(names)} "
            "features as input. Pass a DataFrame to match columns by name."
        )
    if not all(map(str.isdecimal, names)):  # as in scikit-learn, numbered columns have no names
        kind = type(estimator).__name__
        message = f"X does not have valid feature names, but {kind} was fitted with feature names"
        warnings.warn(message, UserWarning, stacklevel=1)
    return pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X, columns=names).infer_objects()


def rows_to_explain(estimator: BaseEstimator, model: Model, X: Any) -> Any:
    """Return rows, if any are given, as `later_inputs` does, and in memory."""
    if X is None:
        return None
    return later_inputs(estimator, model, X.compute() if cluster.is_dask(X) else X)


def target_names(y: Any) -> list[str] | None:
    """Return the column names of y, if it is a table."""
    columns = getattr(as_frame(y) if not cluster.is_dask(y) and is_table(y) else y, "columns", None)
    return None if columns is None else [str(name) for name in columns]


def targets(y: Any) -> np.ndarray:
    """Check y, and return it as an array. Only among several targets may a value be missing."""
    y = y.toarray() if hasattr(y, "toarray") else np.asarray(as_frame(y) if is_table(y) else y)
    if y.dtype.kind in "biuf" and y.ndim in (1, 2) and y.size and np.isfinite(y).all():
        return y  # scikit-learn's checks would take longer to find nothing
    has_several = y.ndim == 2 and y.shape[1] > 1
    finite: bool | str = y.dtype != object and ("allow-nan" if has_several else True)
    return check_array(y, dtype=None, ensure_2d=False, ensure_all_finite=finite, input_name="y")


def rows_of(X: Any, y: Any, **columns: Any) -> Source:
    """Return the rows as a source of chunks. `columns` are `sample_weight` and `groups`, or None."""
    given = {name: values for name, values in ({"y": y} | columns).items() if values is not None}
    for name, values in given.items():
        if cluster.is_dask(values) and not cluster.is_dask(X):
            values = values.compute()
        if not cluster.is_dask(values):
            given[name] = targets(values) if name == "y" else _column(name, values)
    if cluster.is_dask(X):
        return cluster.dask_rows(X, **given)
    common_length({"X": X.shape[0]} | {name: len(values) for name, values in given.items()})
    if not np.all(given.get("sample_weight", 1)):
        X, given = _without_zero_weights(X, given)
    y = given.pop("y")
    weights = given.pop("sample_weight", None)
    return chunks_of(X, y, weights, **given)


def _without_zero_weights(X: Any, given: dict[str, np.ndarray]) -> tuple[Any, dict[str, np.ndarray]]:
    """Drop the rows of weight 0 before rows are numbered, so that they affect no random draw."""
    kept = np.flatnonzero(given["sample_weight"])
    if not len(kept):
        raise SlfnError("Every sample weight is zero. Give at least one row a weight above zero.")
    X = X.iloc[kept] if hasattr(X, "iloc") else X[kept]
    if _is_float_matrix(X):
        refuse_infinite(X, kept)  # while the user's own row numbers are known
    return X, {name: values[kept] for name, values in given.items()}


def _column(name: str, values: Any) -> np.ndarray:
    column = np.asarray(values)
    if column.ndim != 1:
        raise SlfnError(f"{name} must hold one value for each row.")
    if name == "sample_weight":
        return check_array(column, dtype=np.float64, ensure_2d=False, input_name=name)
    return column
