"""Following inputs that leave their first range, or that begin to vary. No scale ever shrinks."""

from dataclasses import replace

import numpy as np

from slfn.core.network import Network
from slfn.model.forward import unscaled_weights
from slfn.preprocessing.scaling import Scaling

_FAR = 3  # scales from the centre, for most of the recent rows
_FEWEST_TO_VARY = 3
_NORMAL_MEDIAN_DEVIATION = 0.6745


def adapted(scaling: Scaling, recent: np.ndarray) -> Scaling | None:
    """Return a scaling that suits both the earlier rows and these; or None if this one does."""
    distance = np.abs(recent - scaling.center)
    differs = distance > 1e-9 * np.abs(scaling.center)
    begins_to_vary = np.isinf(scaling.scale) & (differs.sum(axis=0) >= _FEWEST_TO_VARY)
    has_moved = (distance > _FAR * scaling.scale).mean(axis=0) > 0.5
    if not (begins_to_vary | has_moved).any():
        return None
    center, scale = scaling.center.copy(), scaling.scale.copy()
    for column in np.flatnonzero(begins_to_vary):
        scale[column] = np.median(distance[differs[:, column], column]) / _NORMAL_MEDIAN_DEVIATION
    median = np.median(recent[:, has_moved], axis=0)
    spread = np.median(np.abs(recent[:, has_moved] - median), axis=0) / _NORMAL_MEDIAN_DEVIATION
    half_move = (median - center[has_moved]) / 2
    scale[has_moved] = np.sqrt((scale[has_moved] ** 2 + spread**2) / 2 + half_move**2)
    center[has_moved] = (center[has_moved] + median) / 2
    return Scaling(center, scale)


def without_projection(network: Network, scaling: Scaling) -> np.ndarray:
    """Return W, bias last, with any principal components folded in."""
    return np.vstack([unscaled_weights(scaling, network), network.W[-1]])


def weights_like(W: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw weights for `count` more inputs, of the size of those that there are."""
    size = np.sqrt(np.mean(W[:-1][W[:-1].any(axis=1)] ** 2))
    return size * rng.standard_normal((count, W.shape[1]))


def with_new_inputs(network: Network, old: Scaling, new: Scaling, rng: np.random.Generator) -> Network:
    """Draw weights for the inputs that have begun to vary. Each unit's total input keeps its spread."""
    W = without_projection(network, old)
    added = np.flatnonzero(np.isinf(old.scale) & np.isfinite(new.scale))
    W[added] = weights_like(W, len(added), rng)
    old_share = max(np.isfinite(old.scale).sum(), 1) / len(new.used)
    if network.layer.radial:
        W[-1] += np.log(old_share)
    else:
        W[:-1] *= np.sqrt(old_share)
    return replace(network, W=W)


def probes(scaling: Scaling, recent: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Make up rows like the earlier ones: `count` about the centre, and as many about recent rows."""
    scale = np.where(np.isinf(scaling.scale), 0, scaling.scale)
    noise = scale * rng.standard_normal((2, count, len(scale)))
    drawn = np.where(scale > 0, recent[rng.integers(len(recent), size=count)], scaling.center)
    return np.vstack([scaling.center + noise[0], drawn + 0.3 * noise[1]])
