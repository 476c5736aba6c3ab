"""What is left of a wide matrix after screening: some of its columns, and linear scores of the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from slfn.data.matrices import dense
from slfn.errors import SlfnError


@dataclass(frozen=True, eq=False)
class Screen:
    """Turns a matrix into its columns `kept`, followed by `X[:, scored] @ weights + bias`."""

    n_features: int
    kept: np.ndarray
    scored: np.ndarray
    weights: np.ndarray  # scored columns × scores
    bias: np.ndarray
    center: np.ndarray  # each scored column's mean and mean absolute deviation, for explanations
    spread: np.ndarray

    @classmethod
    def keeping(cls, n_features: int, kept: np.ndarray) -> "Screen":
        """Make a screen without scores."""
        return cls(n_features, kept, kept[:0], np.zeros((0, 0), np.float32), *np.zeros((3, 0)))

    @property
    def names(self) -> list[str]:
        """The names of the resulting columns. A kept one goes by its position in the wide matrix."""
        return [*map(str, self.kept), *(f"linear score {position}" for position in range(len(self.bias)))]

    def __call__(self, X: Any) -> np.ndarray:
        """Return the narrow matrix. Only that is ever dense."""
        return np.hstack([self.columns(X), self.scores(X)])

    def columns(self, X: Any) -> np.ndarray:
        return dense(_indexable(X)[:, self.kept]).astype(np.float64, copy=False)

    def scores(self, X: Any) -> np.ndarray:
        return zero_for_nan(_indexable(X)[:, self.scored]) @ self.weights + self.bias

    def folded(self, W: np.ndarray) -> np.ndarray:
        """Return weights, bias last, that do to the wide matrix what W does to the narrow one."""
        if len(W) != len(self.names) + 1:
            raise AttributeError("This model screens columns with missing values, so it has no such matrix.")
        of_kept, of_scores = np.split(W[:-1], [len(self.kept)])
        wide = np.zeros((self.n_features + 1, W.shape[1]))
        wide[self.scored] = self.weights @ of_scores
        wide[self.kept] += of_kept
        wide[-1] = W[-1] + self.bias @ of_scores
        return wide

    def arrays(self) -> dict[str, np.ndarray]:
        """Name the arrays for a model file."""
        return {f"screen_{field.name}": np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Screen":
        """Read what `arrays` gave. Raise ValueError if the arrays do not fit each other."""
        n_features, kept, scored, *numbers = (arrays[f"screen_{field.name}"] for field in fields(cls))
        weights, bias, center, spread = numbers
        positions = np.concatenate([kept, scored])
        is_inside = positions.dtype.kind == "i" and ((positions >= 0) & (positions < n_features)).all()
        has_shapes = positions.ndim == bias.ndim == 1 and weights.shape == (len(scored), len(bias))
        has_shapes &= center.shape == spread.shape == scored.shape
        if not (is_inside and has_shapes and all(np.isfinite(array).all() for array in numbers)):
            raise ValueError("the arrays of its screening do not fit each other")
        return cls(int(n_features), kept, scored, *numbers)


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def zero_for_nan(X: Any) -> Any:
    """Return a matrix of floats with 0 for each NaN. A sparse one stays sparse."""
    X = X.astype(np.float64)
    values = X.data if is_sparse(X) else X
    values[np.isnan(values)] = 0
    return X


def refuse_infinite_entries(X: Any, row_numbers: np.ndarray | None = None) -> None:
    """Refuse an array or a sparse matrix that holds infinity, without making it dense."""
    X = _indexable(X)
    values = X.data if is_sparse(X) else X
    if values.dtype.kind == "f" and np.isinf(values).any():
        rows, columns = (abs(X) == np.inf).nonzero()
        row = rows[0] if row_numbers is None else row_numbers[rows[0]]
        raise SlfnError(
            f"The input X contains infinity in row {row}, column {columns[0]} (counting from 0). "
            "Drop that row, or put NaN there."
        )


def _indexable(X: Any) -> Any:
    return X.tocsr() if is_sparse(X) else np.asarray(X)
