"""Calibrating a model with a log link: no rate collapses, and the predictions have the observed total."""

from dataclasses import replace
from functools import partial

import numpy as np

from slfn.calibration.held_out import HeldOut
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.weights import given_weights
from slfn.data.splits import weighted
from slfn.data.target_arrays import as_values
from slfn.model.model import Model
from slfn.model.regression import RegressionDecoder

# Rows without an event cannot show that fewer than this many were to be expected: the rule of three.
_UNSEEN_EVENTS = 3
_MOST_ADDED = 0.01  # of the total
_SMALL_EVENT = 0.1  # as a quantile of the targets above zero; among counts it is 1


def rate_floor(Y: np.ndarray, sample: Block, share_of_rows: float) -> np.ndarray:
    """Find each output's lowest credible value, from the network's outputs on a sample of the training rows.

    A few rows that all have zero pull their rate down without end. Raising the lowest rates to the floor
    gives them three expected events among all the training rows.
    """
    sizes = given_weights(sample)[:, None] * np.exp(0 * Y if sample.offsets is None else sample.offsets)
    floors = np.full(Y.shape[1], -np.inf)
    for output, (outputs, size, targets) in enumerate(zip(Y.T, sizes.T, sample.T.T, strict=True)):
        if not ((targets == 0).any() and (targets > 0).any()):
            continue
        order = np.argsort(outputs)
        rates, sizes_below = np.exp(outputs[order], dtype=np.float64), size[order].cumsum()
        event = np.quantile(targets[targets > 0], _SMALL_EVENT) * given_weights(sample).mean()
        events = min(_UNSEEN_EVENTS * event * share_of_rows, _MOST_ADDED * (size[order] @ rates))
        floors[output] = np.log(np.interp(events, rates * sizes_below, rates))
    return floors


def with_floor(model: Model, floor: np.ndarray) -> Model:
    """Keep the network's outputs from falling below `floor`."""
    if model.linear_term:
        return replace(model, linear_term=replace(model.linear_term, floor=floor))
    assert isinstance(model.decoder, RegressionDecoder)
    return replace(model, decoder=replace(model.decoder, low=np.exp(floor)))


def calibrate_rates(
    model: Model, floor: np.ndarray, held_out: HeldOut | None, rows: Source
) -> tuple[Model, HeldOut | None]:
    """Set the floor, and move the output bias so that the predictions for these rows add up to their targets.

    A mean of members' logarithms, a penalty and early stopping each leave the total a little off.
    """
    assert isinstance(model.decoder, RegressionDecoder)
    model = replace(model, decoder=replace(model.decoder, low=np.array(0.0), high=np.array(np.inf)))
    observed, predicted = rows.map(weighted).reduce(partial(_totals, model=with_floor(model, floor)))
    factor = np.where((observed > 0) & (predicted > 0), observed / np.maximum(predicted, 1e-300), 1)
    U = model.network.U.copy()
    U[-1] += np.log(factor)
    model = with_floor(replace(model, network=replace(model.network, U=U)), floor + np.log(factor))
    return model, held_out and replace(held_out, outputs=held_out.outputs * factor)


def _totals(chunk: Chunk, model: Model) -> tuple[np.ndarray, np.ndarray]:
    values, weights = as_values(chunk.y), given_weights(chunk)
    predictions = model.answer(chunk.X, threads=1).predictions
    return weights @ np.nan_to_num(values), weights @ np.where(np.isnan(values), 0, predictions)
