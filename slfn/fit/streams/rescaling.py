"""Following inputs that leave their first range, or that begin to vary. No scale ever shrinks."""

from dataclasses import replace

import numpy as np

from slfn.core.network import Network
from slfn.model.inputs import InputMap

_FAR = 3  # scales from the centre, for most of the recent rows
_FEWEST_TO_VARY = 3
_NORMAL_MEDIAN_DEVIATION = 0.6745


def followed(inputs: InputMap, recent: np.ndarray) -> InputMap | None:
    """A map that suits both the earlier rows and these; None if this one does."""
    distance = np.abs(recent - inputs.center)
    varies = distance > 1e-9 * np.abs(inputs.center)
    waking = np.isinf(inputs.scale) & (varies.sum(axis=0) >= _FEWEST_TO_VARY)
    far = (distance > _FAR * inputs.scale).mean(axis=0) > 0.5
    if not (waking | far).any():
        return None
    center, scale = inputs.center.copy(), inputs.scale.copy()
    for j in np.flatnonzero(waking):
        scale[j] = np.median(distance[varies[:, j], j]) / _NORMAL_MEDIAN_DEVIATION
    middle = np.median(recent[:, far], axis=0)
    spread = np.median(np.abs(recent[:, far] - middle), axis=0) / _NORMAL_MEDIAN_DEVIATION
    scale[far] = np.sqrt((scale[far] ** 2 + spread**2) / 2 + ((middle - center[far]) / 2) ** 2)
    center[far] = (center[far] + middle) / 2
    return InputMap(center, scale)


def on_every_input(network: Network, inputs: InputMap) -> np.ndarray:
    """W with the subspace folded back."""
    W = network.W.astype(np.float64)
    return W if inputs.basis is None else np.vstack([inputs.basis @ W[:-1], W[-1]])


def drawn_like(W: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Weights for more inputs, of the size of those that there are."""
    size = np.sqrt(np.mean(W[:-1][W[:-1].any(axis=1)] ** 2))
    return size * rng.standard_normal((count, W.shape[1]))


def woken(network: Network, old: InputMap, new: InputMap, rng: np.random.Generator) -> Network:
    """With weights for the inputs that now count. A unit's input keeps its spread."""
    W, late = on_every_input(network, old), np.flatnonzero(np.isinf(old.scale) & np.isfinite(new.scale))
    W[late] = drawn_like(W, len(late), rng)
    kept = max(np.isfinite(old.scale).sum(), 1) / len(new.used)
    if network.layer.radial:
        W[-1] += np.log(kept)
    else:
        W[:-1] *= np.sqrt(kept)
    return replace(network, W=W)


def probes(inputs: InputMap, recent: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Made-up rows, as the model saw its earlier ones: half about the centre, and half about recent rows."""
    scale = np.where(np.isinf(inputs.scale), 0, inputs.scale)
    noise = scale * rng.standard_normal((2, count, len(scale)))
    near = np.where(scale > 0, recent[rng.integers(len(recent), size=count)], inputs.center)
    return np.vstack([inputs.center + noise[0], near + 0.3 * noise[1]])
