"""The categorical columns of encoded rows, and how much values vary between their categories."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

MANY_CATEGORIES = 20
_MOST_OTHER_COLUMNS = 400


@dataclass(frozen=True, eq=False)
class EncodedCategory:
    """Where a categorical column lies among the encoded ones. Zeros there stand for an unknown category."""

    name: str
    columns: np.ndarray
    count: int  # of its categories
    is_indexed: bool  # as opposed to one-hot encoded

    def indices(self, X: np.ndarray) -> np.ndarray:
        """Return each row's category, counting from 1, or 0 if it is unknown."""
        return (X[:, self.columns] @ np.arange(1, len(self.columns) + 1)).astype(np.intp)


def encoded_categories(encoder: "TableEncoder | None") -> list[EncodedCategory]:
    if encoder is None:
        return []
    from slfn.data.columns.kinds import Category  # it imports pandas, which arrays do without

    ends = np.cumsum([column.width for column in encoder.used])
    return [
        EncodedCategory(column.name, np.arange(end - column.width, end), column.n_categories, column.indexed)
        for column, end in zip(encoder.used, ends, strict=True)
        if isinstance(column, Category)
    ]


def variances_between(
    X: np.ndarray, Y: np.ndarray, categories: list[EncodedCategory]
) -> dict[str, np.ndarray]:
    """Estimate the variance of each column of Y between categories, for the columns that have many.

    What a linear model of the other columns explains is left out, since it holds for a new category too.
    """
    many = [category for category in categories if category.count >= MANY_CATEGORIES]
    if not many:
        return {}
    is_number = np.ones(X.shape[1], bool)
    is_number[np.concatenate([category.columns for category in categories])] = False
    few = [category for category in categories if category not in many]
    one_hot = [category.indices(X)[:, None] == np.arange(1, category.count + 1) for category in few]
    residuals = _ridge_residuals(np.hstack([X[:, is_number], *one_hot])[:, :_MOST_OTHER_COLUMNS], Y)
    return {category.name: variance_between(category.indices(X), residuals) for category in many}


def _ridge_residuals(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    X = X[:, np.ptp(X, axis=0) > 0]
    Z, Y = (X - X.mean(axis=0)) / X.std(axis=0), Y - Y.mean(axis=0)
    penalty = Z.shape[1] * np.eye(Z.shape[1])
    return Y - Z @ np.linalg.solve(Z.T @ Z + penalty, Z.T @ Y)


def variance_between(indices: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Estimate the mean square of the categories' levels, from pairs of rows. Index 0 is no category."""
    indices, Y = indices[indices > 0], Y[indices > 0]
    sizes = np.bincount(indices)[indices]
    has_peers = sizes > 1
    if not has_peers.any():
        return np.zeros(Y.shape[1])
    sums = np.column_stack([np.bincount(indices, column)[indices] for column in Y.T])
    peer_means = (sums - Y)[has_peers] / (sizes[has_peers, None] - 1)
    return np.maximum((Y[has_peers] * peer_means).mean(axis=0), 0)
