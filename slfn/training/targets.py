"""Fitting the decoder: the classes of a classifier, or the scale on which a regressor learns."""

from dataclasses import replace

import numpy as np

from slfn import registry
from slfn.core.checks import AUTO
from slfn.core.loss import coding_of, link_of
from slfn.core.metrics import tweedie_power
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.moments import Moments
from slfn.core.rows.weights import given_weights
from slfn.core.traits import trait
from slfn.data.target_arrays import as_values, union_of_labels
from slfn.errors import SlfnError, quoted
from slfn.model.classification import ClassDecoder
from slfn.model.decoders import Decoder
from slfn.model.positive import class_totals, require_two_classes, with_positive
from slfn.model.regression import RegressionDecoder
from slfn.preprocessing.sampling import Size, draw_sample
from slfn.settings.defaults import Resolved
from slfn.settings.settings import Settings
from slfn.training.data import FEWEST_TO_HOLD_OUT, TrainingData
from slfn.training.statistics import Statistics

NORMAL_QUARTILE_RANGE = 1.349


def standard_decoder(statistics: Statistics, asked: Settings, data: TrainingData) -> Decoder:
    """Return the decoder with the targets' classes, or with their means and standard deviations."""
    moments = statistics.targets
    count = len(moments.mean) if moments else len(statistics.labels)
    names = data.target_names or (["target"] if count == 1 else [f"target_{at}" for at in range(count)])
    has_values = np.broadcast_to(moments.weight, count) if moments else list(map(len, statistics.labels))
    if not all(has_values):
        name = names[np.argmin(has_values)]
        raise SlfnError(f"The target {name!r} is missing in every training row. Leave it out.")
    if moments is None:
        return _class_decoder(names, statistics, asked, data)
    if asked.scaling == "none":
        return RegressionDecoder(names, np.zeros(count), np.ones(count))
    return _standardising(names, moments)


def _class_decoder(
    names: list[str], statistics: Statistics, asked: Settings, data: TrainingData
) -> ClassDecoder:
    labels, later = list(statistics.labels), data.later_labels
    if later is None and max(map(len, labels)) < 2:
        only = quoted(labels[0].tolist()[0])
        raise SlfnError(f"The training rows hold only one class, {only}. Give rows of at least two.")
    decoder = ClassDecoder(names, union_of_labels(labels, later) if later else labels)
    if asked.threshold != AUTO:
        require_two_classes(decoder)
    if (
        later is None
        and statistics.is_one_hot
        and len(names) > 2
        and statistics.size.count >= FEWEST_TO_HOLD_OUT
    ):
        raise SlfnError(
            f"Every row has a 1 in just one of the {len(names)} targets, so they look like one "
            "target, one-hot encoded. Give one column of labels, such as y.argmax(axis=1)."
        )
    # Class weights shape the training, and do not change which class is the rarer.
    totals = statistics.class_totals if asked.class_weight is None else data.train.reduce(class_totals)
    return with_positive(decoder, asked.positive, totals)


def _standardising(names: list[str], moments: Moments) -> RegressionDecoder:
    return RegressionDecoder(names, moments.mean, np.where(moments.deviation > 0, moments.deviation, 1))


def rescaled_decoder(decoder: Decoder, statistics: Statistics, settings: Resolved, rows: Source) -> Decoder:
    """Return the decoder on the scale that `target_scale` and the loss call for."""
    return _with_levels(_on_scale(decoder, statistics, settings, rows), settings)


def _with_levels(decoder: Decoder, settings: Resolved) -> Decoder:
    """Give the decoder an output for each of the loss's quantile levels, if it has any."""
    levels = tuple(getattr(settings.loss, "quantile_levels", ()))
    if not (levels and isinstance(decoder, RegressionDecoder)):
        return decoder
    if len(levels) > 1 and len(decoder.names) > 1:
        raise SlfnError(
            f"Several quantile levels need one target, but there are {len(decoder.names)}. "
            "Fit each target by itself, or give one level."
        )
    return replace(decoder, levels=levels)


def _on_scale(decoder: Decoder, statistics: Statistics, settings: Resolved, rows: Source) -> Decoder:
    moments = statistics.targets
    if moments is None or not isinstance(decoder, RegressionDecoder):
        return decoder
    loss, coding = registry.name_of("loss", settings.loss), coding_of(settings.loss)
    lowest = f"{decoder.names[moments.low.argmin()]} goes down to {quoted(float(moments.low.min()))}"
    if settings.target_scale == "log":
        if coding == "raw":
            raise SlfnError(
                f"loss={loss} takes the targets as they are, so it cannot go with target_scale=log. "
                "Leave one of them at auto."
            )
        if (moments.low <= 0).any():
            raise SlfnError(
                f"target_scale=log needs targets above 0, but {lowest}. "
                "Use target_scale=linear, or loss=poisson for counts."
            )
        if settings.scaling != "none":
            decoder = _standardising(decoder.names, rows.reduce(_moments_of_logarithms))
        decoder = replace(decoder, log=np.array(True))
    if link_of(settings.loss) == "exp" and (moments.low < 0).any():
        raise SlfnError(f"loss={loss} needs targets of at least 0, but {lowest}. Use another loss.")
    if trait(settings.loss, "positive_targets") and (moments.low <= 0).any():
        raise SlfnError(
            f"loss={loss} needs targets above 0, but {lowest}. Use loss=tweedie, which takes zeros."
        )
    if coding == "raw":
        return replace(_unscaled(decoder), tweedie_power=tweedie_power(settings.loss))
    if coding == "standard" or settings.scaling == "none":
        return decoder
    return _robust(decoder, rows, len(statistics.inputs.mean))


def _moments_of_logarithms(chunk: Chunk) -> Moments:
    return Moments.skipping_missing(np.log(as_values(chunk.y)), given_weights(chunk))


def _unscaled(decoder: RegressionDecoder) -> RegressionDecoder:
    return replace(decoder, center=np.zeros_like(decoder.center), scale=np.ones_like(decoder.scale))


def _robust(decoder: RegressionDecoder, rows: Source, columns: int) -> RegressionDecoder:
    """Centre on the median, and scale by the quartiles, of a sample."""
    unscaled = _unscaled(decoder)

    def targets_alone(chunk: Chunk) -> Block:
        T = unscaled.encode(chunk.y, np.dtype(np.float64))
        return Block(chunk.start, T[:, :0], T)

    sample = draw_sample(rows, targets_alone, rows.reduce(Size.of), columns, seed=0)
    low, median, high = np.nan_to_num(np.nanpercentile(sample.T, [25, 50, 75], axis=0))
    spread = np.where(high > low, (high - low) / NORMAL_QUARTILE_RANGE, decoder.scale)
    return replace(decoder, center=median, scale=spread)
