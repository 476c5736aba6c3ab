"""Tuning which class is predicted: a threshold for two classes, or a weight for each of more."""

from dataclasses import replace

import numpy as np

from slfn.calibration.temperature import log_priors
from slfn.core import metrics
from slfn.core.checks import AUTO
from slfn.core.protocols import Block
from slfn.core.rows.weights import given_weights
from slfn.model.classification import ClassDecoder
from slfn.settings.settings import Settings

_THRESHOLD_METRICS = ("f1", "balanced_accuracy")  # the error is least at ½, and the others ignore labels
_THRESHOLDS_PER_CLASS = 40
_PRIOR_POWERS = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2)


def tunes_decision(settings: Settings, decoder: ClassDecoder) -> bool:
    """Tell whether the metric calls for another decision than the likeliest class."""
    if decoder.is_binary:
        return settings.threshold == AUTO and settings.metric in _THRESHOLD_METRICS
    return settings.metric == "balanced_accuracy"


def with_tuned_decision(
    decoder: ClassDecoder, metric: str, probabilities: list[np.ndarray], held_out: Block, training: Block
) -> ClassDecoder:
    """Tune the decision on the held-out rows' probabilities. The training rows give the classes' priors."""
    truth, weights = decoder.true_positions(held_out.T), given_weights(held_out)
    if decoder.is_binary:
        positive = decoder.positive
        threshold = best_threshold(metric, probabilities[0][:, positive], truth[:, 0] == positive, weights)
        return replace(decoder, threshold=threshold)
    priors = np.exp(log_priors(decoder, training))

    def cost(power: float) -> tuple[float, float]:
        predicted = np.column_stack(replace(decoder, decision_weights=priors**-power).decide(probabilities))
        tally = metrics.tally_classes(truth, probabilities, weights, [metric], predicted)
        return metrics.cost(metric, tally.value(metric)), abs(power - 1)  # 1 is best for exact probabilities

    return replace(decoder, decision_weights=priors ** -min(_PRIOR_POWERS, key=cost))


def best_threshold(metric: str, P: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> float:
    """Find the best threshold for the positive class's probabilities P. A tie goes to the one nearest ½."""
    if is_positive.all() or not is_positive.any():
        return 0.5
    levels = np.linspace(0, 1, _THRESHOLDS_PER_CLASS)
    edges = np.unique([np.quantile(P[rows], levels) for rows in (is_positive, ~is_positive)])
    thresholds = np.r_[0.5, (edges[1:] + edges[:-1]) / 2].clip(1e-12, 1 - 1e-12)
    truth, both_classes = is_positive.astype(int)[:, None], np.column_stack([1 - P, P])

    def cost(threshold: float) -> tuple[float, float]:
        predicted = (P[:, None] >= threshold).astype(int)
        tally = metrics.tally_classes(truth, [both_classes], weights, [metric], predicted)
        return metrics.cost(metric, tally.value(metric)), abs(threshold - 0.5)

    return float(min(thresholds, key=cost))
