"""Fitting a table's encoder together with a linear model of each text column. docs/text.md explains them.

The training rows then carry their out-of-fold scores as further columns, which the encoder takes in place of
its own. So every later pass and trial fit finds the text scored already, and no row sees its own target.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Chunk, Source
from slfn.data.columns.cells import Cells
from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Category, Column, Date, Ignored, Number, Text
from slfn.data.columns.names import names_of
from slfn.data.columns.text import MAX_CHARACTERS, is_free_text, ngram_counts
from slfn.data.columns.text_scorer import BUCKETS, TextScorer, bucket_idf, tf_idf
from slfn.preprocessing.linear_scores import LinearSample, RowScores, cross_fitted_ridge
from slfn.preprocessing.target_encoding import ridge_regression
from slfn.training.data import TrainingData

NO_EFFECT = "its text shows no effect on the target"  # a reason for ignoring a column
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 100_000, 10_000_000
_MOST_NUMBERS, _ROWS_PER_NUMBER = 200, 10  # for the text to learn only what they leave unexplained
_PENALTY = 1.5
_LEAST_EVIDENCE = 2.5  # a z-score


class _FittedText(NamedTuple):
    scorer: TextScorer
    out_of_fold: RowScores
    has_effect: bool


def with_fitted_encoder(data: TrainingData, rows: Source, keep_rare: bool = False) -> TrainingData:
    """Fit the encoder to `rows`, which are the training rows with their final weights."""
    encoder, statistics = TableEncoder.draft(rows, keep_rare)
    origin = statistics.origin
    names = [name for name, counts in statistics.spellings.items() if is_free_text(name, counts, origin)]
    fitted = _fit_texts(data, encoder, names)
    if encoder.width or any(text.has_effect for text in fitted.values()):
        kept = {name: text for name, text in fitted.items() if text.has_effect or name in origin.free_text}
    else:
        kept = fitted  # the table has nothing else

    def final(column: Column) -> Column:
        category = column if isinstance(column, Category) else None
        if column.name in kept:
            return Text(column.name, kept[column.name].scorer, category)
        return Ignored(column.name, NO_EFFECT) if column.name in fitted and not category else column

    encoder = replace(encoder, columns=list(map(final, encoder.columns))).checked(origin)
    return _with_scores(data, encoder, kept)


def with_new_scores(data: TrainingData, encoder: TableEncoder) -> TrainingData:
    """Give other training rows, among which are those that fitted the encoder, their out-of-fold scores."""
    return _with_scores(data, encoder, _fit_texts(data, encoder, [text.name for text in encoder.texts]))


def _fit_texts(data: TrainingData, encoder: TableEncoder, names: list[str]) -> dict[str, _FittedText]:
    if not names:
        return {}
    rows, characters = data.train.reduce(partial(_size, names=names))
    rate = min(_SAMPLE_ROWS / rows, _SAMPLE_CHARACTERS / max(characters, 1))
    sample = LinearSample.draw(data.train, rate, data.classify)
    T = _unexplained(sample, encoder)
    return {name: _fit_text(name, sample, T, encoder.missing) for name in names}


def _unexplained(sample: LinearSample, encoder: TableEncoder) -> np.ndarray:
    """Return what a linear model of the table's numbers and dates leaves of the targets."""
    measured = [column for column in encoder.used if isinstance(column, Number | Date)]
    if not 0 < len(measured) <= min(_MOST_NUMBERS, len(sample.targets) / _ROWS_PER_NUMBER):
        return sample.targets
    numbers = replace(encoder, columns=list(measured))
    X = sample.joined(lambda chunk: numbers.transform(chunk.X))
    return sample.targets - ridge_regression(X, sample.targets, sample.weights)(X)


def _fit_text(name: str, sample: LinearSample, T: np.ndarray, missing: list[str]) -> _FittedText:
    column = pd.concat([_column(chunk.X, name) for chunk in sample.chunks])
    distinct = Cells.of(column, missing)
    counts = ngram_counts(distinct.spellings.to_pylist(), BUCKETS)[distinct.index]
    idf = bucket_idf(counts, T.shape[1])
    weights, out_of_fold = cross_fitted_ridge(tf_idf(counts, idf), T, sample, _PENALTY)
    has_effect = sample.evidence(out_of_fold, T) > _LEAST_EVIDENCE
    return _FittedText(TextScorer.of(idf, weights), sample.by_row(out_of_fold), has_effect)


def _column(frame: pd.DataFrame, name: str) -> pd.Series:
    return frame.iloc[:, names_of(frame).index(name)]


def _size(chunk: Chunk, names: list[str]) -> tuple[int, int]:
    """Count the rows, and the characters of these columns that will be read."""
    lengths = (_column(chunk.X, name).astype(str).str.len().clip(upper=MAX_CHARACTERS) for name in names)
    return len(chunk.y), int(sum(column.sum() for column in lengths))


def _with_scores(data: TrainingData, encoder: TableEncoder, fitted: dict[str, _FittedText]) -> TrainingData:
    if not fitted:
        return replace(data, encoder=encoder)
    out_of_fold = {name: text.out_of_fold for name, text in fitted.items()}
    scored = data.train.map(partial(_scored, encoder=encoder, out_of_fold=out_of_fold))
    return replace(data, train=scored.cached(), encoder=encoder)


def _scored(chunk: Chunk, encoder: TableEncoder, out_of_fold: dict[str, RowScores]) -> Chunk:
    frame = encoder.read(chunk.X).copy(deep=False)  # typed once, as it is kept anyway
    for text in encoder.texts:
        scores = out_of_fold[text.name].of(chunk, partial(_new_scores, text=text, missing=encoder.missing))
        frame[text.score_names] = scores
    return replace(chunk, X=frame)


def _new_scores(frame: pd.DataFrame, text: Text, missing: list[str]) -> np.ndarray:
    return text.scores(_column(frame, text.name), missing)
