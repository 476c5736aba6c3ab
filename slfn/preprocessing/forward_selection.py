"""Forward selection: finding the few columns, among very many, that show an effect on the targets."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from slfn.data.matrices import dense
from slfn.data.screen import is_sparse

_FALSE_COLUMNS = 0.5  # that are expected to pass one round of tests by chance
_COLUMNS_PER_ROUND = 8


def select_columns(X: Any, T: np.ndarray, weights: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Add, round by round, the columns that go with what a linear model of the earlier ones leaves of T.

    Return at most `most` columns, and their least-squares coefficients with the intercept last. Rows of
    weight 0 take no part.
    """
    squares, root = X.multiply(X) if is_sparse(X) else X * X, np.sqrt(weights)[:, None]
    selected = np.zeros(0, np.int64)
    while True:
        design = with_intercept(X, selected)
        coefficients = np.linalg.lstsq(root * design, root * T)[0]
        residuals = weights[:, None] * (T - design @ coefficients)
        found = significant_columns(X, squares, residuals)
        found = found[~np.isin(found, selected)][: min(_COLUMNS_PER_ROUND, most - len(selected))]
        if not len(found) or np.abs(residuals).max() < 1e-6 * np.abs(T).max():
            return selected, coefficients
        selected = np.concatenate([selected, found])


def with_intercept(X: Any, columns: np.ndarray) -> np.ndarray:
    return np.column_stack([dense(X[:, columns]), np.ones(X.shape[0])])


def significant_columns(X: Any, squares: Any, residuals: np.ndarray) -> np.ndarray:
    """List the columns that go with any of the centred residuals, the clearest first.

    The variance of each sum of products comes from the products, so a few odd rows cannot pass for an effect.
    """
    residuals = residuals.astype(np.float32)
    deviations = np.sqrt(squares.T @ residuals**2)
    z = (np.abs(X.T @ residuals) / np.where(deviations > 0, deviations, np.inf)).max(axis=1)
    found = np.flatnonzero(z > -ndtri(_FALSE_COLUMNS / (2 * deviations.size)))
    return found[np.argsort(-z[found])]
