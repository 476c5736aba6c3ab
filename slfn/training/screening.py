"""Screening a wide table or matrix, so that the default model meets few columns. docs/text.md has the rules.

A matrix's training rows are replaced by their screened columns, with any scores out of fold.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.rows.blocks import Chunk
from slfn.data.matrices import dense
from slfn.data.screen import Screen, is_sparse, refuse_infinite_entries, zero_for_nan
from slfn.data.splits import count_rows
from slfn.preprocessing.forward_selection import select_columns, significant_columns, with_intercept
from slfn.preprocessing.linear_scores import LinearSample, RowScores, cross_fitted_ridge
from slfn.preprocessing.target_encoding import FOLDS
from slfn.settings import defaults
from slfn.settings.settings import Settings
from slfn.training.data import TrainingData

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

_SAMPLE_ROWS, _DENSE_CELLS, _SPARSE_ENTRIES = 200_000, 2**24, 2**24
_MOST_DENSE_COLUMNS, _MOST_SPARSE_COLUMNS, _MOST_WEIGHTS = 64, 16, 2**22
_ROWS_PER_KEPT_COLUMN = 4
_FREQUENCY_POWER = 0.2  # frequent columns count for less, as under TF-IDF; their units do not count at all
_PENALTIES = 0.3, 2, 12  # for rows whose mean squared length is 1
_CLEAR_GAIN = 0.97  # of the kept columns' squared error, as a share of that of a ridge regression on all


def with_screening(asked: Settings, data: TrainingData) -> TrainingData:
    """Screen the columns if that is asked for or pays, and record in `is_screened` whether it was done."""
    unscreened = replace(data, is_screened=False)
    encoder = data.encoder
    columns, has_sparse_rows = data.train.first(lambda chunk: (chunk.X.shape[1], is_sparse(chunk.X)))
    columns = len(encoder.used) if encoder else columns
    if not defaults.may_screen(asked, columns, data.image_shape is not None, data.later_labels is not None):
        return unscreened
    rows = count_rows(data.train)
    entries = data.train.reduce(lambda chunk: chunk.X.nnz) if has_sparse_rows else None
    if asked.screening == AUTO and not defaults.suits_screening(rows, columns, entries):
        return unscreened
    if encoder is None:
        data.train.reduce(lambda chunk: refuse_infinite_entries(chunk.X, chunk.numbers))
    rate = _DENSE_CELLS / (rows * columns) if entries is None else _SPARSE_ENTRIES / max(entries, 1)
    sample = LinearSample.draw(data.train, min(rate, _SAMPLE_ROWS / rows), data.classify)
    if has_sparse_rows:
        return _with_screen(data, *_sparse_screen(sample))

    X = sample.joined(lambda chunk: encoder.transform(chunk.X) if encoder else dense(chunk.X))
    kept = _columns_with_effect(X, sample, must_gain=asked.screening == AUTO)
    if not len(kept):
        return unscreened
    if encoder:
        return replace(data, encoder=_keeping_numbers(encoder, kept), is_screened=True)
    return _with_screen(data, Screen.keeping(columns, kept), None)


def _columns_with_effect(X: np.ndarray, sample: LinearSample, must_gain: bool) -> np.ndarray:
    """Select dense columns. With `must_gain`, select none unless they clearly beat all the columns."""
    T, weights, columns = sample.targets, sample.weights, X.shape[1]
    X = _standardised(X, weights)
    squares = _standardised(X * X, weights)
    terms = np.hstack([X, squares])  # a U-shaped effect shows only in the square
    most = min(_MOST_DENSE_COLUMNS, len(X) // _ROWS_PER_KEPT_COLUMN)
    selected, coefficients = select_columns(terms, T, weights, most)
    if must_gain and not (0 < len(selected) < most and _beats_all_columns(terms, X, sample, most)):
        return selected[:0]
    # Two columns that act only together show in the size of the residuals.
    sizes = np.linalg.norm(T - with_intercept(terms, selected) @ coefficients, axis=1, keepdims=True)
    interacting = significant_columns(squares, squares**2, weights[:, None] * _standardised(sizes, weights))
    return np.union1d(selected % columns, interacting[:most])


def _beats_all_columns(terms: np.ndarray, X: np.ndarray, sample: LinearSample, most: int) -> bool:
    """Compare the selection, repeated without each fold, with a ridge regression on all the columns."""
    T, predictions = sample.targets, np.zeros(sample.targets.shape)
    for fold in range(FOLDS):
        is_held_out = sample.folds == fold
        selected, coefficients = select_columns(terms, T, sample.weights * ~is_held_out, most)
        predictions[is_held_out] = with_intercept(terms, selected)[is_held_out] @ coefficients
    _, scores = _best_ridge(X / np.float32(X.shape[1] ** 0.5), sample)
    return _squared_error(predictions, sample) < _CLEAR_GAIN * _squared_error(scores, sample)


def _sparse_screen(sample: LinearSample) -> tuple[Screen, RowScores]:
    """Sum up a sparse matrix in ridge scores, and keep the columns with the clearest effects beside them."""
    from scipy import sparse

    X = sparse.csr_array(zero_for_nan(sparse.vstack([chunk.X for chunk in sample.chunks])))
    rows, n_features = X.shape
    frequencies = np.bincount(X.indices[X.data != 0], minlength=n_features)
    scored = np.argsort(-frequencies, kind="stable")[: _MOST_WEIGHTS // sample.targets.shape[1]]
    scored = np.sort(scored[frequencies[scored] > 1])
    X = X[:, scored]
    center, squares = X.mean(axis=0), (X * X).sum(axis=0)
    beyond_zero = np.abs(X.data - center[X.indices]) - np.abs(center[X.indices])
    spread = np.abs(center) + np.bincount(X.indices, beyond_zero, len(scored)) / rows
    scale = np.sqrt(squares / frequencies[scored]) * frequencies[scored] ** _FREQUENCY_POWER
    scale *= np.linalg.norm(X.data / scale[X.indices]) / np.sqrt(rows)
    X.data /= scale[X.indices]
    X = sparse.hstack([X, np.ones((rows, 1))], format="csr", dtype=np.float32)

    weights, out_of_fold = _best_ridge(X, sample)
    selected, _ = select_columns(X, sample.targets, sample.weights, _MOST_SPARSE_COLUMNS)
    kept = scored[np.sort(selected[selected < len(scored)])]
    unscaled = (weights[:-1] / scale[:, None]).astype(np.float32)
    screen = Screen(n_features, kept, scored, unscaled, weights[-1], *np.array([center, spread], np.float32))
    return screen, sample.by_row(out_of_fold)


def _best_ridge(X: Any, sample: LinearSample) -> tuple[np.ndarray, np.ndarray]:
    fits = (cross_fitted_ridge(X, sample.targets, sample, penalty) for penalty in _PENALTIES)
    return min(fits, key=lambda fit: _squared_error(fit[1], sample))


def _squared_error(predictions: np.ndarray, sample: LinearSample) -> float:
    return float(sample.weights @ ((sample.targets - predictions) ** 2).sum(axis=1))


def _standardised(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Standardise columns as float32, with 0 for a missing value and in a constant column."""
    is_known = ~np.isnan(X)
    X = np.where(is_known, X - np.fmin.reduce(X), 0)
    X = (X / np.where(X.any(axis=0), X.max(axis=0), 1)).astype(np.float32)
    weights = weights.astype(np.float32)
    X -= (weights @ X) / np.maximum(weights @ is_known, 1e-9)
    X *= is_known
    deviation = np.sqrt(weights @ (X * X) / len(X))
    return X / np.where(deviation > 0, deviation, np.inf)


def _keeping_numbers(encoder: "TableEncoder", inputs: np.ndarray) -> "TableEncoder":
    """Ignore each numeric column that gives none of these encoded inputs. Columns of other types stay."""
    from slfn.data.columns.encoding import SCREENED_OUT  # these import pandas, which arrays do without
    from slfn.data.columns.kinds import Number

    kept = {encoder.sources[position].name for position in inputs}
    dropped = [
        position
        for position, column in enumerate(encoder.columns)
        if isinstance(column, Number) and column.name not in kept
    ]
    return encoder.ignoring(dropped, SCREENED_OUT)


def _with_screen(data: TrainingData, screen: Screen, out_of_fold: RowScores | None) -> TrainingData:
    from slfn.data.array_encoder import ArrayEncoder  # these import pandas, which other arrays do without
    from slfn.data.screened_encoder import ScreenedEncoder

    rows = data.train.map(partial(_screened, screen=screen, out_of_fold=out_of_fold)).cached()
    numbers = ArrayEncoder.fit(rows).columns
    columns = [replace(column, name=name) for column, name in zip(numbers, screen.names, strict=True)]
    return replace(data, train=rows, encoder=ScreenedEncoder(list(columns), screen=screen), is_screened=True)


def _screened(chunk: Chunk, screen: Screen, out_of_fold: RowScores | None) -> Chunk:
    import pandas as pd

    scores = out_of_fold.of(chunk, screen.scores) if out_of_fold else screen.scores(chunk.X)
    return replace(chunk, X=pd.DataFrame(np.hstack([screen.columns(chunk.X), scores]), columns=screen.names))
