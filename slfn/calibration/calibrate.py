"""Calibrating a trained model on held-out outputs: its probabilities and decision, or its intervals."""

from dataclasses import replace
from functools import partial

import numpy as np

from slfn.calibration import temperature
from slfn.calibration.decision import tunes_decision, with_tuned_decision
from slfn.calibration.held_out import HeldOut
from slfn.calibration.intervals import TrainingRanges, lazy_intervals
from slfn.core.checks import AUTO
from slfn.core.loss import is_squared
from slfn.core.rows.blocks import Source
from slfn.core.rows.examples import Examples
from slfn.core.rows.weights import given_weights
from slfn.model.classification import ClassDecoder
from slfn.model.model import Model
from slfn.model.regression import RegressionDecoder
from slfn.settings.defaults import Resolved

# A member stops at the epoch that suits its held-out rows, which flatters it there by about this many nats.
_LUCK_OF_A_MEMBER = 0.25
_LEAST_FACTOR = 0.01  # which keeps the order of the rows


def calibrate(
    model: Model,
    settings: Resolved,
    held_out: HeldOut | None,
    examples: Examples,
    sources: tuple[Source, ...],
    ranges: TrainingRanges,
) -> Model:
    """Return the calibrated model. `examples` are some training rows, and `ranges` describes them all.

    `sources` have the user's rows, among which the held-out ones are looked up. Without any, the model gets
    no intervals.
    """
    if not isinstance(model.decoder, ClassDecoder):
        return _calibrated_regressor(model, settings, held_out, sources, ranges) if held_out else model
    if settings.threshold != AUTO:
        model = replace(model, decoder=replace(model.decoder, threshold=float(settings.threshold)))
    return _calibrated_classifier(model, settings, held_out, examples, sources) if held_out else model


def calibrated_score(held_out: HeldOut, settings: Resolved, metric: str) -> float:
    """Score out-of-fold outputs after calibrating them as the final model will be."""
    rows = held_out.rows
    decoder = temperature.with_temperature(held_out.decoder, held_out.outputs, rows)
    Y = held_out.outputs + _retransformation_shift(held_out, settings)
    return decoder.tally(Y, rows.T, rows.weights, (metric,)).value(metric)


def _calibrated_classifier(
    model: Model, settings: Resolved, held_out: HeldOut, examples: Examples, sources: tuple[Source, ...]
) -> Model:
    decoder, network, rows = model.decoder, model.network, held_out.rows
    assert isinstance(decoder, ClassDecoder)
    assert isinstance(held_out.decoder, ClassDecoder)
    if network.link == "softmax":  # it gives probabilities already, which can only be too sure
        factor = temperature.shrinkage_factor(held_out.decoder, held_out.outputs, rows)
        if settings.members != 1:
            luck = _LUCK_OF_A_MEMBER * settings.members
            share = temperature.earned_share(held_out.decoder, held_out.outputs, rows, factor, luck)
            factor = max(factor * share, _LEAST_FACTOR)
            factor *= 2 - factor  # each row met one member, and their mean is less rash than that
        if settings.offset is not None:  # which must count in full
            factor = 1.0
        U = factor * network.U
        U[-1] += (1 - factor) * temperature.log_priors(decoder, examples.all)
        network = replace(network, U=U)
        model = replace(model, linear_term=model.linear_term and model.linear_term.scaled(factor))
        priors = temperature.log_priors(held_out.decoder, rows)
        held_out = replace(held_out, outputs=factor * held_out.outputs + (1 - factor) * priors)
    else:  # computed when probabilities are first asked for
        decoder = replace(decoder, inverse_temperature=partial(_inverse_temperature, held_out))

    if tunes_decision(settings, decoder):
        if settings.class_weight is not None and sources:  # class weights shape training, and not the metric
            rows = replace(rows, weights=held_out.look_up(sources, given_weights))
        probabilities = decoder.probabilities(held_out.outputs)
        decoder = with_tuned_decision(decoder, settings.metric, probabilities, rows, examples.all)
    return replace(model, network=network, decoder=decoder)


def _inverse_temperature(held_out: HeldOut) -> float:
    assert isinstance(held_out.decoder, ClassDecoder)
    return temperature.inverse_temperature(held_out.decoder, held_out.outputs, held_out.rows)


def _calibrated_regressor(
    model: Model, settings: Resolved, held_out: HeldOut, sources: tuple[Source, ...], ranges: TrainingRanges
) -> Model:
    if (shift := _retransformation_shift(held_out, settings)).any():
        U = model.network.U.copy()
        U[-1] += shift
        model = replace(model, network=replace(model.network, U=U))
        held_out = replace(held_out, outputs=held_out.outputs + shift)
    assert isinstance(model.decoder, RegressionDecoder)
    if not sources or model.decoder.has_several_levels:
        return model
    return replace(model, intervals=lazy_intervals(model, held_out, sources, ranges))


def _retransformation_shift(held_out: HeldOut, settings: Resolved) -> np.ndarray:
    """Compute what to add to the outputs of a model that learned logarithms, so that it predicts the mean.

    The mean of logarithms suits the absolute error, but gives too low a mean. These rows show by what factor.
    """
    decoder = held_out.decoder
    needs_mean = is_squared(settings.loss) and settings.metric != "mae"
    if not (isinstance(decoder, RegressionDecoder) and decoder.has_logs and needs_mean):
        return np.zeros(decoder.outputs)
    truth, predictions = held_out.truth, held_out.predictions
    weights = given_weights(held_out.rows)[:, None] * ~np.isnan(truth)
    with np.errstate(all="ignore"):
        log_factor = np.log(np.nansum(weights * truth, axis=0) / (weights * predictions).sum(axis=0))
        if held_out.rows.times is not None:  # the level has drifted since training, which a refit will see
            drift = np.nan_to_num(np.log(truth / predictions), posinf=0, neginf=0)
            log_factor -= np.average(drift, axis=0, weights=weights * predictions)
    return np.where(np.isfinite(log_factor), log_factor, 0) / decoder.scale
