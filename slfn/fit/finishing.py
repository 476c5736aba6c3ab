"""What a trained model gains from held-out rows: honest probabilities, a threshold, or intervals."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.network import Network
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source, uncut
from slfn.core.rows.examples import Examples
from slfn.core.rows.weights import given_weights
from slfn.data.splits.outline import among, taken
from slfn.fit import calibration, conformal
from slfn.fit.calibration import HeldOut
from slfn.fit.scoring import label_positions
from slfn.fit.settings import Settings
from slfn.fit.survey import numeric
from slfn.fit.target_scale import shift_to_the_mean
from slfn.model.intervals import Intervals
from slfn.model.model import Model
from slfn.model.targets import Classes

_THRESHOLD_METRICS = ("f1", "balanced_accuracy")  # the error is least at ½, and the others ignore labels
_INTERVAL_ROWS, _INTERVAL_CELLS = 4096, 2**22


def tunes_decision(settings: Settings, classes: Classes) -> bool:
    """Whether held-out rows choose a threshold for two classes, or decision weights for more."""
    if classes.is_binary:
        return settings.threshold == AUTO and settings.metric in _THRESHOLD_METRICS
    return settings.metric == "balanced_accuracy"


def with_tuned_decision(
    classes: Classes,
    metric: str,
    probabilities: list[np.ndarray],
    held_out: Block,
    training: Block,
) -> Classes:
    """Tune the decision on the held-out rows' probabilities. The training rows give the classes' priors."""
    truth, weights = label_positions(classes, held_out.T), given_weights(held_out)
    if classes.is_binary:
        P, is_positive = probabilities[0][:, classes.positive], truth[:, 0] == classes.positive
        return replace(classes, threshold=calibration.best_threshold(metric, P, is_positive, weights))
    priors = np.exp(calibration.log_shares(classes, training))
    decision_weights = calibration.best_decision_weights(classes, probabilities, truth, weights, priors)
    return replace(classes, decision_weights=decision_weights)


def finished(
    model: Model, settings: Settings, held: HeldOut | None, examples: Examples, sources: Sequence[Source]
) -> Model:
    """`examples` are some training rows, and `sources` have the chunks that the held-out rows came from."""
    if isinstance(model.targets, Classes):
        return _decided(model, settings, held, examples, sources)
    if held is not None and (shift := shift_to_the_mean(held, settings)).any():
        U = model.network.U.copy()
        U[-1] += shift
        model = replace(model, network=replace(model.network, U=U))
        held = replace(held, outputs=held.outputs + shift)
    if held is None or not sources:
        return model
    most = min(_INTERVAL_ROWS, max(256, _INTERVAL_CELLS // model.width))
    held = held.take(slice(None, None, -(-len(held.rows.T) // most)))
    X = _looked_up(held.rows.numbers, sources, partial(numeric, encoder=model.encoder, fences=model.fences))
    return replace(model, intervals=partial(_intervals, model, X, held))


def _intervals(model: Model, X: np.ndarray, held: HeldOut) -> Intervals | None:
    predictions, truth = (
        held.targets.decode(part.astype(np.float64)) for part in (held.outputs, held.rows.T)
    )
    return conformal.intervals_from(X * _is_read(model), predictions, truth, given_weights(held.rows))


def _is_read(model: Model) -> np.ndarray:
    """For each encoded column. Intervals must not need one that the network ignores."""
    used = model.inputs.used
    return np.isin(np.arange(model.width), model.code.sources[used] if model.code else used)


def _decided(
    model: Model, settings: Settings, held: HeldOut | None, examples: Examples, sources: Sequence[Source]
) -> Model:
    classes, network = model.targets, model.network
    assert isinstance(classes, Classes)
    threshold = None if settings.threshold == AUTO else float(settings.threshold)
    if held is not None and network.link == "softmax":
        network, held = _tempered(network, held, calibration.log_shares(classes, examples.all), settings)
    elif held is not None:
        classes = replace(classes, threshold=threshold, sharpness=partial(_sharpness, held))
    if held is not None and tunes_decision(settings, classes):
        rows = held.rows
        if settings.class_weight is not None and sources:  # it shapes training, and not the metric
            rows = replace(rows, weights=_looked_up(rows.numbers, sources, given_weights))
        probabilities = classes.probabilities(held.outputs)
        classes = with_tuned_decision(classes, settings.metric, probabilities, rows, examples.all)
        threshold = classes.threshold
    if threshold != classes.threshold:
        classes = replace(classes, threshold=threshold)
    params = model.params | ({} if threshold is None else {"threshold": threshold})
    return replace(model, network=network, targets=classes, params=params)


def _sharpness(held: HeldOut) -> float:
    assert isinstance(held.targets, Classes)
    return calibration.sharpness(held.targets, held.outputs, held.rows)


def _tempered(
    network: Network, held: HeldOut, log_shares: np.ndarray, settings: Settings
) -> tuple[Network, HeldOut]:
    """Drawn towards the classes' shares, as far as the held-out rows say."""
    assert isinstance(held.targets, Classes)
    share = calibration.trust(held.targets, held.outputs, held.rows)
    if settings.members != 1:  # each row met one member, and their mean is less rash than that
        share *= 2 - share
    Y = share * held.outputs + (1 - share) * calibration.log_shares(held.targets, held.rows)
    return calibration.tempered(network, share, log_shares), replace(held, outputs=Y)


def _looked_up(
    numbers: np.ndarray, sources: Sequence[Source], read: Callable[[Chunk], np.ndarray]
) -> np.ndarray:
    """`read` of the rows with these numbers, in this order. Later sources are spared if they can be."""
    wanted = np.sort(numbers)
    pieces: list[tuple[np.ndarray, np.ndarray]] = []
    for source in sources:
        if sum(len(found) for found, _ in pieces) < len(wanted):
            pieces += uncut(source).reduce(partial(_read_wanted, wanted=wanted, read=read)) or []
    found, values = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(found, kind="stable")
    return values[order[found[order].searchsorted(numbers)]]


def _read_wanted(
    chunk: Chunk, wanted: np.ndarray, read: Callable[[Chunk], np.ndarray]
) -> list[tuple[np.ndarray, np.ndarray]] | None:
    kept = taken(chunk, among(chunk.numbers, wanted))
    return None if kept is None else [(kept.numbers, read(kept))]
