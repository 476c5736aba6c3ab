"""Target encoding: what each of a column's many categories does to the targets, as a few numbers.

A training row must not see its own target in them, so it gets the encoding that the other folds give.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from slfn.core.protocols import Block
from slfn.core.rows.blocks import Identified, Source
from slfn.core.rows.hashing import draws
from slfn.core.rows.weights import given_weights
from slfn.data.splits.outline import keys_of

FOLDS = 5
_MOST_DIRECTIONS = 8
_SIGNIFICANCE = 0.02
_UNKNOWN_PRIOR = 30  # rows: those with an unknown category are of many, which need have nothing in common


def folds_of(rows: Identified) -> np.ndarray:
    """Give each row its fold for cross-fitting. The rows of a group share one."""
    units = rows.numbers if rows.groups is None else keys_of(rows.groups)
    return (FOLDS * draws(units, 0, "level effects")).astype(np.intp)


@dataclass(frozen=True)
class TargetDirections:
    """The first few principal components of the coded targets. A missing target counts as the mean."""

    mean: np.ndarray
    basis: np.ndarray

    @classmethod
    def of(cls, sample: Block) -> "TargetDirections":
        known = ~np.isnan(sample.T)
        mean = np.where(known, sample.T, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        _, sizes, directions = np.linalg.svd(np.where(known, sample.T - mean, 0), full_matrices=False)
        count = np.clip((sizes > 1e-4 * sizes[0]).sum(), 1, _MOST_DIRECTIONS)
        return cls(mean, directions[:count].T)

    def __call__(self, T: np.ndarray) -> np.ndarray:
        return np.nan_to_num(T - self.mean) @ self.basis


def target_encodings(
    blocks: Source, sample: Block, category_counts: dict[int, int], numbers: np.ndarray
) -> dict[int, np.ndarray]:
    """Encode each column of `category_counts` as (1 + folds) × (1 + its categories) × directions.

    The first table comes from all the rows, and each other from the rows outside one fold. They explain what
    a linear model of the columns `numbers`, and the earlier encodings, leave over.
    """
    directions = TargetDirections.of(sample)
    linear_model = ridge_regression(sample.X[:, numbers], directions(sample.T), given_weights(sample))
    encodings: dict[int, np.ndarray] = {}

    def residuals(block: Block) -> np.ndarray:
        folds = 1 + folds_of(block)
        earlier = sum(table[folds, block.X[:, column].astype(np.intp)] for column, table in encodings.items())
        return directions(block.T) - linear_model(block.X[:, numbers]) - earlier

    for column, count in category_counts.items():
        sums = blocks.reduce(partial(_category_sums, residuals=residuals, column=column, count=count))
        encodings[column] = _shrunk_means(*sums)
    return encodings


def ridge_regression(X: np.ndarray, T: np.ndarray, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Fit standardised columns to centred targets, and return the function that predicts them."""
    weights = weights / weights.mean()
    center = weights @ X / len(X)
    scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    Z = (X - center) / scale
    slopes = np.linalg.solve((weights * Z.T) @ Z + Z.shape[1] * np.eye(Z.shape[1]), (weights * Z.T) @ T)
    return lambda rows: ((rows - center) / scale) @ slopes


def _category_sums(
    block: Block, residuals: Callable[[Block], np.ndarray], column: int, count: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Sum the weights and the residuals by fold and category, and count the rows."""
    cells = (count + 1) * folds_of(block) + block.X[:, column].astype(np.intp)
    R, weights = residuals(block), given_weights(block)
    summed = [np.bincount(cells, values, FOLDS * (count + 1)) for values in (weights, *(weights * R.T))]
    table = np.stack(summed, axis=-1).reshape(FOLDS, count + 1, -1)
    return table[..., :1], table[..., 1:], len(R)


def _shrunk_means(weights: np.ndarray, sums: np.ndarray, rows: int) -> np.ndarray:
    """Shrink by empirical Bayes: the overall mean counts as (variance within ÷ between categories) rows."""
    to_rows = rows / weights.sum()
    weights, sums = weights * to_rows, sums * to_rows
    sums = sums - weights * sums.sum(axis=(0, 1)) / rows
    sizes, totals = weights.sum(axis=0), sums.sum(axis=0)
    prior = _variance_ratio(weights, sums) + _UNKNOWN_PRIOR * (np.arange(len(sizes)) == 0)[:, None]
    return np.concatenate([[totals / (sizes + prior)], (totals - sums) / (sizes - weights + prior)])


def _variance_ratio(weights: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Estimate the variance within categories ÷ that between them; infinite if chance explains the latter.

    It is an analysis of variance of the folds' sums, which are independent even if a group's rows are not.
    """

    def squares_of_means(weights: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return (sums**2 / np.where(weights > 0, weights, 1)).reshape(-1, sums.shape[-1]).sum(axis=0)

    sizes = weights.sum(axis=0)
    between_freedom = np.count_nonzero(sizes) - 1
    within_freedom = np.count_nonzero(weights) - np.count_nonzero(sizes)
    if min(between_freedom, within_freedom) < 1:
        return np.full(sums.shape[-1], np.inf)
    explained = squares_of_means(sizes, sums.sum(axis=0))
    within = np.maximum(squares_of_means(weights, sums) - explained, 0) / within_freedom
    by_chance = within * special.fdtri(between_freedom, within_freedom, 1 - _SIGNIFICANCE)
    between = (explained - between_freedom * within) / (sizes.sum() - (sizes**2).sum() / sizes.sum())
    # Even a much shrunken encoding is scaled up again, and would let a network tell the groups apart.
    is_real = explained / between_freedom > by_chance
    return np.maximum(np.divide(within, between, out=np.full_like(within, np.inf), where=is_real), 1e-3)
