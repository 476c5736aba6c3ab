"""Temperature scaling: making a classifier's probabilities agree with rows that it was not trained on."""

from dataclasses import replace
from functools import cache

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows.weights import given_weights
from slfn.model.classification import ClassDecoder
from slfn.model.decoders import Decoder
from slfn.preprocessing.sampling import Size

_LOWEST, _HIGHEST = 1e-3, 1e3


def inverse_temperature(decoder: ClassDecoder, Y: np.ndarray, rows: Block) -> float:
    """Find the factor s that gives softmax(s·Y) the least log-loss on these rows. It changes no label."""
    return _best_factor(decoder, Y, np.zeros(Y.shape[1]), rows, _HIGHEST)


def with_temperature(decoder: Decoder, Y: np.ndarray, rows: Block) -> Decoder:
    """Return a classifier's decoder with the temperature that suits these outputs; a regressor's as it is."""
    if not isinstance(decoder, ClassDecoder):
        return decoder
    return replace(decoder, inverse_temperature=inverse_temperature(decoder, Y, rows))


def shrinkage_factor(decoder: ClassDecoder, Y: np.ndarray, rows: Block) -> float:
    """Find the factor s, at most 1, that gives s·Y + (1 − s)·`log_priors` the least log-loss."""
    priors = log_priors(decoder, rows)
    return _best_factor(decoder, Y - priors, priors, rows, 1.0)


def earned_share(decoder: ClassDecoder, Y: np.ndarray, rows: Block, factor: float, luck: float) -> float:
    """Return how much of the shrunk outputs' gain over `log_priors` is more than `luck`, which is in nats."""
    priors = log_priors(decoder, rows)
    constant, shrunk = (
        decoder.tally(priors + s * (Y - priors), rows.T, rows.weights, ("log_loss",)).value("log_loss")
        for s in (0, factor)
    )
    gain = (constant - shrunk) * Size.of(rows).observations
    return 1 - luck / gain if gain > luck else 0.0


def log_priors(decoder: ClassDecoder, rows: Block) -> np.ndarray:
    """Return the logarithm of each class's share of these rows, with half a row more of each."""
    weights = given_weights(rows)
    counts = weights @ (rows.T > 0) + weights.mean() / 2
    return np.log(np.hstack([of_target / of_target.sum() for of_target in decoder.split(counts[None])]))[0]


def _best_factor(
    decoder: ClassDecoder, Y: np.ndarray, offset: np.ndarray, rows: Block, highest: float
) -> float:
    """Find the factor s that gives softmax(s·Y + offset) the least log-loss, as the root of its slope."""
    # In Fortran order, because NumPy is slow to reduce many short rows.
    Y, T = np.asfortranarray(Y, np.float64), np.asfortranarray(rows.T, np.float64)
    # Platt's smoothing: rows that are all classified correctly must not send the factor to infinity.
    doubt = 1 / (Size.of(rows).observations + 2)
    targets, observed = [], 0.0
    for scores, base, coded in zip(*map(decoder.split, (Y, offset[None], T)), strict=True):
        weighted = scores * (given_weights(rows) * ~np.isnan(coded[:, 0]))[:, None]
        observed += (weighted * ((1 - doubt) * (coded > 0) + doubt / coded.shape[1])).sum()
        targets.append((scores, base, weighted))

    @cache  # the root finder asks for the ends again
    def slope(log_factor: float) -> float:
        total = -observed
        for scores, base, weighted in targets:
            Z = np.exp(log_factor) * scores + base
            odds = np.exp(Z - Z.max(axis=1, keepdims=True))
            total += ((odds * weighted).sum(axis=1) / odds.sum(axis=1)).sum()
        return total

    from scipy.optimize import brentq  # slow to import, and many fits need no calibration

    low, high = np.log([_LOWEST, highest])
    if slope(low) >= 0:
        return _LOWEST
    if slope(high) <= 0:
        return highest
    return float(np.exp(brentq(slope, low, high, xtol=1e-10)))
