"""Cross-fitted ridge regression, which sums up very many columns as a score for each target.

As in target encoding, a training row must not see its own target, so it gets the score of the other folds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.hashing import draws
from slfn.core.rows.weights import given_weights
from slfn.data.splits import weighted, with_copies_grouped
from slfn.data.splits.outline import among, keys_of, taken
from slfn.data.target_arrays import as_values, missing_targets, sorted_labels
from slfn.preprocessing.target_encoding import FOLDS, folds_of

MOST_SCORES = 32
_MOST_ITERATIONS, _TOLERANCE = 50, 0.02


@dataclass(frozen=True, eq=False)
class LinearSample:
    """The rows that a linear model is fitted to. The rows of a group are drawn together, and share a fold."""

    chunks: list[Chunk]
    classify: bool

    @classmethod
    def draw(cls, rows: Source, rate: float, classify: bool) -> "LinearSample":
        """Draw a share of the rows that have weight. Copies of a row count as a group."""
        grouped, _ = with_copies_grouped(rows.map(weighted))
        drawn = grouped.reduce(partial(_draw, rate=rate)) if rate < 1 else None
        return cls(drawn or grouped.reduce(lambda chunk: [chunk]), classify)

    def joined(self, read: Callable[[Chunk], np.ndarray]) -> np.ndarray:
        return np.concatenate([read(chunk) for chunk in self.chunks])

    @cached_property
    def folds(self) -> np.ndarray:
        return self.joined(folds_of)

    @cached_property
    def weights(self) -> np.ndarray:
        """The rows' weights, with a mean of 1."""
        weights = self.joined(given_weights)
        return weights / weights.mean()

    @cached_property
    def targets(self) -> np.ndarray:
        """The targets as at most `MOST_SCORES` centred columns. A missing target counts as the mean."""
        y = self.joined(lambda chunk: chunk.y)
        T = np.hstack([*map(_indicators, y.T)]) if self.classify else _robustly_scaled(as_values(y))
        known = self.weights[:, None] * ~np.isnan(T)
        mean = (known * np.nan_to_num(T)).sum(axis=0) / np.maximum(known.sum(axis=0), 1e-300)
        T = np.nan_to_num(T - mean)
        if T.shape[1] > MOST_SCORES:  # a random projection keeps rare classes apart, which PCA would merge
            T = T @ np.random.default_rng(0).normal(0, MOST_SCORES**-0.5, (T.shape[1], MOST_SCORES))
        return T

    def evidence(self, scores: np.ndarray, T: np.ndarray) -> float:
        """Return the z-score for out-of-fold scores rising with the targets. A group counts once."""
        scores = scores - np.average(scores, axis=0, weights=self.weights)
        _, groups = np.unique(self.joined(_units), return_inverse=True)
        products = np.bincount(groups, self.weights * (scores * T).sum(axis=1))
        # Each pair of rows enters twice, as either one helps to score the other. That doubles the variance.
        return float(products.sum() / (np.sqrt(2 * products @ products) or np.inf))

    def by_row(self, scores: np.ndarray) -> "RowScores":
        numbers = self.joined(lambda chunk: chunk.numbers)
        order = np.argsort(numbers)
        return RowScores(numbers[order], scores[order])


@dataclass(frozen=True, eq=False)
class RowScores:
    """The out-of-fold scores of a sample's rows, by the rows' numbers."""

    numbers: np.ndarray  # rising
    scores: np.ndarray

    def of(self, chunk: Chunk, score_new_rows: Callable[[Any], np.ndarray]) -> np.ndarray:
        """Score training rows. Those outside the sample are as good as new rows."""
        scores = self.scores.take(self.numbers.searchsorted(chunk.numbers), axis=0, mode="clip")
        is_new = ~among(chunk.numbers, self.numbers)
        if is_new.any():
            scores[is_new] = score_new_rows(chunk.take(np.flatnonzero(is_new)).X)
        return scores


def cross_fitted_ridge(
    X: Any, T: np.ndarray, sample: LinearSample, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a ridge regression without each fold. Return their mean weights, and the out-of-fold scores.

    X is a matrix or a linear operator, and there is no intercept.
    """
    rows, scores = T.shape
    is_training = sample.folds[:, None] != np.arange(FOLDS)
    row_weights = np.repeat(sample.weights[:, None] * is_training, scores, axis=1).astype(np.float32)
    weights = _conjugate_gradients(X, np.tile(T.astype(np.float32), FOLDS), row_weights, penalty)
    out_of_fold = (X @ weights).reshape(rows, FOLDS, scores)[np.arange(rows), sample.folds]
    return weights.reshape(-1, FOLDS, scores).mean(axis=1), out_of_fold.astype(np.float64)


def _conjugate_gradients(X: Any, T: np.ndarray, row_weights: np.ndarray, penalty: float) -> np.ndarray:
    """Solve a weighted ridge regression for each column of T.

    SciPy's solvers take one column at a time. Here all the folds and targets share each pass over X.
    """
    residual = X.T @ (row_weights * T)
    solution, direction = np.zeros_like(residual), residual.copy()
    size = first_size = _column_products(residual, residual)
    for _ in range(_MOST_ITERATIONS):
        if (size <= _TOLERANCE**2 * first_size).all():
            break
        image = X.T @ (row_weights * (X @ direction)) + penalty * direction
        step = _ratio(size, _column_products(direction, image))
        solution += step * direction
        residual -= step * image
        last_size, size = size, _column_products(residual, residual)
        direction = residual + _ratio(size, last_size) * direction
    return solution


def _column_products(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", A, B)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _units(chunk: Chunk) -> np.ndarray:
    return keys_of(chunk.numbers if chunk.groups is None else chunk.groups)


def _draw(chunk: Chunk, rate: float) -> list[Chunk] | None:
    drawn = taken(chunk, draws(_units(chunk), 0, "linear scores") < rate)
    return None if drawn is None else [drawn]


def _indicators(labels: np.ndarray) -> np.ndarray:
    """Code one target's labels as a column for each class, or as one column for two classes."""
    is_missing = missing_targets(labels[:, None])[:, 0]
    classes = sorted_labels(labels[~is_missing])
    indicators = np.full((len(labels), len(classes)), np.nan, np.float32)
    indicators[~is_missing] = labels[~is_missing, None] == classes
    return indicators[:, 1:] if len(classes) == 2 else indicators


def _robustly_scaled(values: np.ndarray) -> np.ndarray:
    """Clip each regression target's far tails, and scale it to a standard deviation of 1."""
    scaled = np.zeros(values.shape)
    for column in np.flatnonzero(np.isfinite(values).any(axis=0)):
        low, high = np.nanquantile(values[:, column], [0.01, 0.99])
        reach = (high - low) or np.inf
        clipped = np.clip(values[:, column], low - reach, high + reach)
        scaled[:, column] = clipped / (np.nanstd(clipped) or np.inf)
    return scaled
