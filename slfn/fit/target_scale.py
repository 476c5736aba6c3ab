"""The scale on which quantities are learned: as the loss wants them, or as logarithms."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slfn import registry
from slfn.core.loss import coding_of, is_squared, link_of
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.moments import Moments
from slfn.core.rows.weights import given_weights
from slfn.errors import SlfnError, quoted
from slfn.fit.calibration import HeldOut
from slfn.fit.settings import Settings
from slfn.fit.survey import Survey
from slfn.model.targets import Values, as_values

_NORMAL_QUARTILE_RANGE = 1.349


def skewness(rows: Source, found: Moments) -> np.ndarray:
    """Of each target. `found` are their moments."""
    mean, deviation = found.mean, np.where(found.deviation > 0, found.deviation, 1)

    def cubes(chunk: Chunk) -> np.ndarray:
        return given_weights(chunk) @ np.nan_to_num((as_values(chunk.y) - mean) / deviation) ** 3

    return rows.reduce(cubes) / found.weight


def unscaled(targets: Values) -> Values:
    return replace(targets, center=np.zeros_like(targets.center), scale=np.ones_like(targets.scale))


def as_the_loss_wants(
    targets: Values, settings: Settings, found: Survey, sample: Callable[[], np.ndarray]
) -> Values:
    """`sample` gives some rows' targets, in the user's units."""
    if link_of(settings.loss) == "exp" and found.values and (found.values.low < 0).any():
        raise SlfnError(
            f"loss={registry.name_of('loss', settings.loss)} needs targets of at least 0, but "
            f"{targets.names[found.values.low.argmin()]} goes down to "
            f"{quoted(float(found.values.low.min()))}. Use another loss."
        )
    if coding_of(settings.loss) == "raw":
        return unscaled(targets)
    if coding_of(settings.loss) == "standard" or settings.scaling == "none":
        return targets
    low, median, high = np.nan_to_num(np.nanpercentile(sample(), [25, 50, 75], axis=0))
    spread = np.where(high > low, (high - low) / _NORMAL_QUARTILE_RANGE, targets.scale)
    return replace(targets, center=median, scale=spread)


def as_logarithms(targets: Values, settings: Settings, rows: Source, survey: Survey) -> Values:
    assert survey.values is not None
    found = survey.values
    if coding_of(settings.loss) == "raw":
        raise SlfnError(
            f"loss={registry.name_of('loss', settings.loss)} takes the targets as they are, so it cannot go "
            "with target_scale=log. Leave one of them at auto."
        )
    if (found.low <= 0).any():
        raise SlfnError(
            f"target_scale=log needs targets above 0, but {targets.names[found.low.argmin()]} goes down to "
            f"{quoted(float(found.low.min()))}. Use target_scale=linear, or loss=poisson for counts."
        )
    if settings.scaling == "none":
        return replace(targets, log=np.array(True))
    logs = rows.reduce(lambda chunk: Moments.around_gaps(np.log(as_values(chunk.y)), given_weights(chunk)))
    return Values(targets.names, logs.mean, np.where(logs.deviation > 0, logs.deviation, 1), np.array(True))


def shift_to_the_mean(held: HeldOut, settings: Settings) -> np.ndarray:
    """What to add to the outputs.

    The mean of logarithms suits the absolute error, but gives too low a mean. These rows show by what factor.
    """
    targets = held.targets
    if (
        not (isinstance(targets, Values) and targets.has_logs and is_squared(settings.loss))
        or settings.metric == "mae"
    ):
        return np.zeros(targets.outputs)
    truth, predicted = (targets.decode(own.astype(np.float64)) for own in (held.rows.T, held.outputs))
    weights = given_weights(held.rows)[:, None] * ~np.isnan(truth)
    with np.errstate(all="ignore"):
        factor = np.nansum(weights * truth, axis=0) / (weights * predicted).sum(axis=0)
        return np.where(np.isfinite(np.log(factor)), np.log(factor), 0) / targets.scale
