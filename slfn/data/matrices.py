"""Rows of inputs as a matrix of floats, and the refusal of values that are not finite."""

from typing import TYPE_CHECKING, Any

import numpy as np

from slfn.errors import SlfnError

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

RowNumbers = np.ndarray | range | None  # by which a message names a row


class MissingValues(SlfnError):
    """An array holds NaN, and so has to go through an `ArrayEncoder`."""


def dense(X: Any) -> np.ndarray:
    """Return an array or a sparse matrix as a C-ordered array of float32 or float64."""
    X = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
    is_exact_in_float32 = X.dtype == np.float32 or X.dtype.itemsize <= 2
    return np.ascontiguousarray(X, np.float32 if is_exact_in_float32 else np.float64)


def encoded(X: Any, encoder: "TableEncoder | None") -> np.ndarray:
    """Return a block of the user's rows as numbers. An array without NaN needs no encoder."""
    return dense(X if encoder is None else encoder.transform(X))


def has_missing(X: Any) -> bool:
    """Tell whether an array or a sparse matrix holds NaN."""
    values = X.data if hasattr(X, "toarray") else np.asarray(X)
    return values.dtype.kind == "f" and bool(np.isnan(values).any())


def refuse_infinite(X: np.ndarray, numbers: RowNumbers = None) -> None:
    if place := _first_place(np.isinf(X), numbers):
        raise SlfnError(f"The input X contains infinity in {place}. Drop that row, or put NaN there.")


def refuse_non_finite(X: np.ndarray, numbers: RowNumbers = None) -> None:
    """Refuse infinite values, and raise `MissingValues` for NaN."""
    if np.isfinite(X).all():
        return
    refuse_infinite(X, numbers)
    if place := _first_place(np.isnan(X), numbers):
        raise MissingValues(
            f"The input X contains NaN in {place}, and this model has no value to fill it with: it is "
            "for images, or from an earlier release. Fill it, or train on rows with missing values."
        )


def _first_place(cells: np.ndarray, numbers: RowNumbers) -> str | None:
    if not cells.any():
        return None
    row, column = np.argwhere(cells)[0]
    place = f"column {column}" if numbers is None else f"row {numbers[row]}, column {column}"
    return f"{place} (counting from 0)"
