"""Keeping a regressor's predictions within the bounds that its targets evidently cannot cross."""

from dataclasses import replace

from slfn.calibration.bounds import real_bounds
from slfn.model.regression import RegressionDecoder
from slfn.training.preparation import Prepared
from slfn.training.problem import applied_loss


def with_real_bounds(decoder: RegressionDecoder, prepared: Prepared) -> RegressionDecoder:
    """Return the decoder with the bounds that the training rows show."""
    moments, sample = prepared.summary.statistics.targets, prepared.rows.examples.all
    assert moments is not None
    _, coded = applied_loss(prepared.settings, prepared.rows).scored(sample.T, sample)
    low, high = real_bounds(decoder.point_predictions(prepared.decoder.decode(coded)), moments)
    return replace(decoder, low=low, high=high)
