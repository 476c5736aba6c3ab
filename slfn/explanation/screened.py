"""Sharing out the Shapley values of a screened matrix's narrow columns among the wide ones."""

from typing import Any

import numpy as np

from slfn.data.matrices import dense
from slfn.data.screen import Screen
from slfn.errors import SlfnError

_CANCELLED = 0.02  # a sum of terms under this share of their sizes says little about the score's slope


def widened_values(screen: Screen, values: np.ndarray, wide_rows: Any) -> np.ndarray:
    """Turn rows × narrow columns × outputs into rows × wide columns × outputs, with the same sums.

    A score's value goes to its columns in proportion to their terms, taken from the training means.
    """
    wide = np.zeros((len(values), screen.n_features, values.shape[2]))
    wide[:, screen.kept] = values[:, : len(screen.kept)]
    if not len(screen.scored):
        return wide
    if wide_rows is None:
        raise SlfnError(
            f"This model sums up {len(screen.scored):,} sparse columns, which are too many for a table of "
            "contributions. Call explain in Python."
        )
    changes = np.nan_to_num(dense(wide_rows)[:, screen.scored]) - screen.center
    for position, weights in enumerate(screen.weights.T, len(screen.kept)):
        wide[:, screen.scored] += _shares(changes * weights)[:, :, None] * values[:, None, position]
    return wide


def widened_importances(screen: Screen, sizes: np.ndarray, encoded_rows: np.ndarray) -> np.ndarray:
    """Turn narrow columns × outputs of mean absolute values on these rows into those of the wide columns."""
    scores = encoded_rows[:, encoded_rows.shape[1] - len(screen.bias) :]
    spreads = np.abs(scores - scores.mean(axis=0)).mean(axis=0)
    slopes = sizes[len(screen.kept) :] / np.where(spreads > 0, spreads, np.inf)[:, None]
    wide = np.zeros((screen.n_features, sizes.shape[1]))
    wide[screen.scored] = np.abs(screen.weights) * screen.spread[:, None] @ slopes
    wide[screen.kept] += sizes[: len(screen.kept)]
    return wide


def _shares(terms: np.ndarray) -> np.ndarray:
    """Return shares that add up to 1 in each row. Where the terms cancel, they go by size."""
    sizes = np.abs(terms) + 1e-100
    size, total = sizes.sum(axis=1, keepdims=True), terms.sum(axis=1, keepdims=True)
    shares = terms * total / (total**2 + (_CANCELLED * size) ** 2)
    return shares + (1 - shares.sum(axis=1, keepdims=True)) * sizes / size
