"""The arguments `X_val`, `y_val` and `sample_weight_val` of `fit`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from slfn import cluster
from slfn.core.rows.blocks import Source, common_length
from slfn.data.frames import as_frame, is_table
from slfn.errors import SlfnError


def validation_inputs(X: Any, X_val: Any, y_val: Any) -> Any:
    """Return `X_val` in the form of the training inputs X: a table if they are one, or else a matrix."""
    if X_val is None or y_val is None:
        raise SlfnError("X_val and y_val go together. Give both, or neither to have rows held out of X.")
    if cluster.is_dask(X_val):
        return X_val
    if is_table(X) and is_table(X_val):
        X_val = as_frame(X_val)
    else:
        dtype = None if is_table(X) else "numeric"
        X_val = check_array(
            X_val, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, input_name="X_val"
        )
        if X_val.shape[1] != X.shape[1]:
            raise SlfnError(
                f"X_val has {X_val.shape[1]} columns, but X has {X.shape[1]}. Give the same ones."
            )
        if is_table(X):
            import pandas as pd

            cells = X_val.toarray() if hasattr(X_val, "toarray") else X_val
            X_val = pd.DataFrame(cells, columns=X.columns).infer_objects()
    if not cluster.is_dask(y_val):
        common_length({"X_val": X_val.shape[0], "y_val": np.shape(y_val)[0]})
    return X_val


def numbered_apart(validation: Source, training: Source) -> Source:
    """Check the validation rows' targets, and give those rows numbers that no training row has."""
    targets, wanted = (rows.first(lambda chunk: chunk.y.shape[1]) for rows in (validation, training))
    if targets != wanted:
        raise SlfnError(f"y_val has {targets} targets, but y has {wanted}. Give the same ones.")
    first = 1 + training.reduce(lambda chunk: int(chunk.numbers.max()), max)
    return validation.map(lambda chunk: replace(chunk, numbers=first + chunk.numbers))
