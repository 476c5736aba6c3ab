"""The error on new groups: on values of a category, such as customers, that training did not see.

A random split tests on rows of the customers that the model knows, which says little about the next one.
"""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slfn.calibration.categories import MANY_CATEGORIES, encoded_categories, variances_between
from slfn.core import metrics
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.hashing import draws
from slfn.data.columns.encoding import TableEncoder
from slfn.data.dataset import Dataset
from slfn.data.splits import count_rows
from slfn.data.splits.outline import taken
from slfn.errors import SlfnError, SlfnWarning
from slfn.fit import fitting
from slfn.fit.evaluation import evaluate, predictor_of
from slfn.model.model import Model

_MUCH_OF_THE_VARIANCE = 0.15
_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2**22
_HELD_OUT_SHARE, _MOST_TRAINING_ROWS = 0.2, 50_000


@dataclass(frozen=True)
class NewGroups:
    """How a model did on the values of `column` that were kept from its training."""

    column: str
    groups: int
    rows: int
    tally: metrics.Tally

    def describe(self, classify: bool) -> str:
        error = self.tally.value("error")
        score = f"accuracy {1 - error:.2%}" if classify else f"RMSE {error:.4g}"
        return (
            f"New groups: {self.column} explains much of the target. A model that saw none of "
            f"{self.groups:,} of its values has {score} on their {self.rows:,} rows. "
            f"If new rows will bring new values, set split.group={self.column}"
        )


def score_new_groups(fit: fitting.Fit, data: fitting.TrainingData, dataset: Dataset) -> NewGroups | None:
    """Train the fit's model again without some values of the leading category, and score it on those.

    Return None if no category of many values explains much of the target, or the rows are too few.
    """
    seed, encoder = fit.settings.seed, fit.model.encoder
    column = leading_category(fit.model, dataset.train, dataset.train_rows, seed)
    if encoder is None or column is None:
        return None
    values = _Values(encoder.indexed(), column, seed)
    # Values are left out of a large table, and not rows, so that each keeps its number of rows.
    training_share = min(1 - _HELD_OUT_SHARE, _MOST_TRAINING_ROWS / dataset.train_rows)
    training = dataset.train.map(partial(values.between, low=1 - training_share, high=1)).cached()
    # In time order, earlier rows would be no forecast.
    candidates = [dataset.test] if dataset.time_column else [dataset.test, dataset.train]
    held_out = [
        rows.map(partial(values.between, low=0, high=_HELD_OUT_SHARE)).cached() for rows in candidates
    ]
    held_out = [rows for rows in held_out if count_rows(rows)]
    if not held_out or not count_rows(training):
        return None

    uncalibrated = replace(fit, held_out=None)  # those rows are not among the new training rows
    with warnings.catch_warnings(action="ignore", category=SlfnWarning):  # the job's own fit has said it all
        try:
            model = fitting.refit(uncalibrated, replace(data, train=training, val=None)).model
        except SlfnError:  # as when the other values hold only one class
            return None
    names = metrics.applicable(data.classify)
    first, *others = (
        evaluate(predictor_of(model), rows, names, fit.settings.threads)[0] for rows in held_out
    )
    groups = set().union(*(rows.reduce(values.distinct, set.union) for rows in held_out))
    return NewGroups(column, len(groups), sum(map(count_rows, held_out)), sum(others, first))


def leading_category(model: Model, rows: Source, count: int, seed: int) -> str | None:
    """Name the category of many values that explains the most of a target's variance, if that is much."""
    if model.encoder is None:
        return None
    encoder = model.encoder.indexed()
    categories = encoded_categories(encoder)
    if all(category.count < MANY_CATEGORIES for category in categories):
        return None
    rate = min(_SAMPLE_ROWS, _SAMPLE_CELLS / encoder.width) / count

    def sample(chunk: Chunk) -> list[tuple[np.ndarray, np.ndarray]] | None:
        kept = taken(chunk, draws(chunk.numbers, seed, "new groups") < rate)
        if kept is None:
            return None
        return [(encoder.transform(kept.X), model.decoder.encode(kept.y, np.dtype(np.float64)))]

    X, T = map(np.vstack, zip(*rows.reduce(sample), strict=True))
    T = np.nan_to_num(T - np.nanmean(T, axis=0))
    variances = variances_between(X, T, categories)
    column = max(variances, key=lambda name: variances[name].sum())
    return column if variances[column].sum() > _MUCH_OF_THE_VARIANCE * T.var(axis=0).sum() else None


@dataclass(frozen=True)
class _Values:
    """Selects rows by a random draw for each value of a category."""

    encoder: TableEncoder
    column: str
    seed: int

    def indices(self, chunk: Chunk) -> np.ndarray:
        category = next(found for found in encoded_categories(self.encoder) if found.name == self.column)
        return category.indices(self.encoder.transform(chunk.X))

    def between(self, chunk: Chunk, low: float, high: float) -> Chunk | None:
        # A value that the encoder does not know is too rare to share: each such row is drawn by itself.
        indices = self.indices(chunk)
        by_value, by_row = (
            draws(indices, self.seed, "new groups"),
            draws(chunk.numbers, self.seed, "rare groups"),
        )
        drawn = np.where(indices > 0, by_value, by_row)
        return taken(chunk, (low <= drawn) & (drawn < high))

    def distinct(self, chunk: Chunk) -> set[int]:
        return set(self.indices(chunk).tolist())
