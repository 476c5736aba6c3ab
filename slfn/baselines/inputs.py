"""Preprocessing for the baselines, which is fitted on the training rows alone."""

from dataclasses import dataclass, replace

import numpy as np

from slfn.core.machine import available_memory
from slfn.core.rows.blocks import Chunk, Source
from slfn.data.array_encoder import ArrayEncoder
from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Category, Date, Text
from slfn.data.frames import is_table
from slfn.data.matrices import dense, has_missing
from slfn.data.splits import count_rows, weighted
from slfn.errors import SlfnError
from slfn.fit.evaluation import chunks, join
from slfn.training.data import TrainingData
from slfn.training.text_scores import with_fitted_encoder

_MAX_CODES = 255  # as many as histogram boosting takes; the rarer ones share the last code
_COPIES = 3  # of the matrix that a fit may hold


@dataclass(frozen=True)
class Inputs:
    """Turns the user's rows into a baseline's matrix.

    If `raw`, missing values stay NaN and categories are ordinal codes, as trees want them. Otherwise missing
    values are imputed with indicators, categories are one-hot, and numbers are standardised.
    """

    encoder: TableEncoder | None
    raw: bool
    center: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0

    @property
    def categorical(self) -> list[int]:
        """The positions of the columns that hold ordinal codes."""
        used = self.encoder.used if self.encoder and self.raw else []
        return [position for position, column in enumerate(used) if isinstance(column, Category | Text)]

    def __call__(self, X: object) -> np.ndarray:
        if self.encoder is None:
            matrix = np.asarray(dense(X), np.float64)
        else:
            matrix = self._raw(self.encoder, X) if self.raw else _one_hot(self.encoder, X)
        if self.raw:
            return matrix
        scaled = (matrix - self.center) / self.scale
        scaled[np.isnan(scaled)] = 0  # the mean, in an array whose training rows had no NaN
        return scaled

    def _raw(self, encoder: TableEncoder, table: object) -> np.ndarray:
        numbers = encoder.numbers(table)
        codes = numbers[:, self.categorical]
        numbers[:, self.categorical] = np.where(codes < 0, np.nan, np.minimum(codes, _MAX_CODES - 1))
        numbers[:, [isinstance(column, Text) and not column.category for column in encoder.used]] = 0
        # A date's cycles and a text's scores are more than one number can hold.
        derived = (
            np.array([isinstance(column, Date | Text) for column in encoder.sources]) & ~encoder.measured
        )
        derived[list(encoder.cardinalities)] = False
        return np.hstack([numbers, encoder.transform(table)[:, derived]]) if derived.any() else numbers

    def standardising(self, matrix: np.ndarray, image: bool) -> "Inputs":
        """Fit the scaling. Indicators keep their scale, and an image's pixels share one."""
        is_indicator = ((matrix == 0) | (matrix == 1)).all(axis=0)
        varies = np.ptp(matrix, axis=0) > 0
        scale = np.where(varies & ~is_indicator, matrix.std(axis=0), 1)
        return replace(self, center=matrix.mean(axis=0), scale=(matrix.std() or 1) if image else scale)


def _one_hot(encoder: TableEncoder, table: object) -> np.ndarray:
    matrix = encoder.transform(table)
    indicators = [
        np.minimum(matrix[:, [position]], _MAX_CODES) == np.arange(1, min(categories, _MAX_CODES) + 1)
        for position, categories in encoder.cardinalities.items()
    ]
    return np.hstack([np.delete(matrix, list(encoder.cardinalities), axis=1), *indicators])


def gather(rows: Source, task: str, raw: bool, image: bool) -> tuple[Inputs, Chunk]:
    """Fit the preprocessing, and return it with all the rows as one preprocessed chunk."""
    rows = rows.map(weighted)
    is_frame = rows.first(lambda chunk: is_table(chunk.X))
    if is_frame is None:
        raise SlfnError("Every training row has the weight 0. Give some a weight above it.")
    encoder = None
    if is_frame:
        scored = with_fitted_encoder(TrainingData(rows, None, task), rows, keep_rare=True)
        assert scored.encoder is not None
        rows, encoder = scored.train, scored.encoder.indexed()
    elif rows.reduce(lambda chunk: has_missing(chunk.X)):
        encoder = ArrayEncoder.fit(rows)
    inputs = Inputs(encoder, raw)
    width = rows.first(lambda chunk: inputs(chunk.take(slice(1)).X).shape[1])
    need = _COPIES * 8 * width * count_rows(rows)
    if need > available_memory():
        raise SlfnError(
            f"A baseline holds all its training rows in memory, and these need about {need / 2**30:.1f} GiB, "
            "which is more than is free. Use fewer rows, or a network, which can stream them."
        )
    whole = join(list(chunks(rows.map(lambda chunk: replace(chunk, X=inputs(chunk.X))))))
    if not raw:
        inputs = inputs.standardising(whole.X, image)
        np.divide(np.subtract(whole.X, inputs.center, out=whole.X), inputs.scale, out=whole.X)
    return inputs, whole
