"""Calibrating a model with a log link, so that it predicts the total that was observed."""

from dataclasses import replace
from functools import partial

import numpy as np

from slfn.calibration.held_out import HeldOut
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.weights import given_weights
from slfn.data.splits import weighted
from slfn.data.target_arrays import as_values
from slfn.model.model import Model


def with_observed_total(model: Model, held_out: HeldOut | None, rows: Source) -> tuple[Model, HeldOut | None]:
    """Move the output bias so that the predictions for these rows add up to their targets.

    A mean of members' logarithms, a penalty and early stopping each leave the total a little off.
    """
    observed, predicted = rows.map(weighted).reduce(partial(_totals, model=model))
    factor = np.where((observed > 0) & (predicted > 0), observed / np.maximum(predicted, 1e-300), 1)
    U = model.network.U.copy()
    U[-1] += np.log(factor)
    model = replace(model, network=replace(model.network, U=U))
    return model, held_out and replace(held_out, outputs=held_out.outputs * factor)


def _totals(chunk: Chunk, model: Model) -> tuple[np.ndarray, np.ndarray]:
    values, weights = as_values(chunk.y), given_weights(chunk)
    predictions = model.answer(chunk.X, threads=1).predictions
    return weights @ np.nan_to_num(values), weights @ np.where(np.isnan(values), 0, predictions)
