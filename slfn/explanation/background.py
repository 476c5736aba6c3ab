"""Rows like the training rows, drawn column by column from what a model stores of each."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from slfn.model.model import Model
from slfn.model.quantiles import count_simple_columns, simple_columns

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder


def draw_rows(model: Model, count: int, seed: int) -> np.ndarray:
    """Return encoded rows. Each column takes evenly spaced quantiles, in a random order of its own."""
    pipeline = model.pipeline
    levels = np.repeat((np.arange(count)[:, None] + 0.5) / count, count_simple_columns(pipeline), axis=1)
    levels = np.random.default_rng(seed).permuted(levels, axis=0)
    numbers = model.quantiles.at(levels) if model.quantiles else _estimated_quantiles(model, levels)
    return numbers if pipeline.encoder is None else _encoded(numbers, pipeline.encoder)


def _estimated_quantiles(model: Model, levels: np.ndarray) -> np.ndarray:
    """Estimate quantiles from the preprocessing, for a model that stores none. Numbers count as normal."""
    pipeline = model.pipeline
    center, scale = model.input_spread()
    scale = np.where(np.isfinite(scale), scale, 0)
    if pipeline.encoder is None:
        return center + scale * ndtri(levels)
    from slfn.data.columns.kinds import Category  # it imports pandas, which arrays do without

    numbers = []
    for (column, place), column_levels in zip(simple_columns(pipeline.encoder), levels.T, strict=True):
        if isinstance(column, Category):
            shares = center[place].clip(0)
            if column.indexed or not shares.any():  # only their order of frequency is known: Zipf's law
                shares = 1 / np.arange(1, column.n_categories + 1)
            numbers.append(np.searchsorted(shares.cumsum()[:-1] / shares.sum(), column_levels))
        else:
            numbers.append(center[place.start] + scale[place.start] * ndtri(column_levels))
    return np.column_stack(numbers)


def _encoded(numbers: np.ndarray, encoder: "TableEncoder") -> np.ndarray:
    """Encode rows that have one number for each simple column."""
    from slfn.data.columns.kinds import Number

    X = np.empty((len(numbers), encoder.width))
    for (column, place), values in zip(simple_columns(encoder), numbers.T, strict=True):
        if isinstance(column, Number):
            inputs = np.column_stack([np.nan_to_num(values, nan=column.fill), np.isnan(values)])
            X[:, place] = inputs[:, : column.width]
        else:
            X[:, place] = column.encode(values)
    return X
