"""Weights rounded to a few bits, for training and for the integer export.

A weight of b bits is an odd multiple of its scale, from −(2ᵇ − 1) to 2ᵇ − 1. So every code is used, and the
levels are symmetric. Each hidden unit has a scale, and the output layer has one. Biases are not rounded.
"""

import numpy as np

from slfn.errors import SlfnError

# Half the spacing of the uniform quantiser with the least squared error on a standard normal (Max, 1960).
# At 8 bits it is twice that, since trained weights have heavier tails and the spacing is fine anyway.
_SCALES = {2: 0.498, 3: 0.293, 4: 0.168, 8: 0.031}
BITS = tuple(_SCALES)
SCALE_LEVELS = 255  # the units' scales are whole multiples of this share of the largest, and so fit a byte
_TOLERANCE = 1e-5  # as a share: a model may hold its weights in float32


def largest_level(bits: int) -> int:
    return 2**bits - 1


def rounded_hidden(W: np.ndarray, bits: int) -> np.ndarray:
    """Round a hidden layer whose last row is the bias."""
    scales = _SCALES[bits] * np.sqrt(np.mean(np.square(W[:-1]), axis=0))
    unit = scales.max() / SCALE_LEVELS or 1
    return _rounded(W, unit * np.maximum(np.round(scales / unit), 1), bits)


def rounded_output(U: np.ndarray, bits: int) -> np.ndarray:
    """Round an output layer whose last row is the bias."""
    return _rounded(U, _SCALES[bits] * np.sqrt(np.mean(np.square(U[:-1]))) or 1e-12, bits)


def factorised(weights: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Recover the odd levels and the scale of each row of rounded weights.

    Where a row's levels share a factor, several scales fit it. The one nearest to rounding's own is taken.
    """
    largest = np.abs(weights).max(axis=1)
    expected = _SCALES[bits] * np.sqrt(np.mean(np.square(weights), axis=1))
    scales = np.full(len(weights), np.inf)
    with np.errstate(all="ignore"):
        for top in range(1, largest_level(bits) + 1, 2):  # the level of a row's largest weight
            scale = largest / top
            ratios = weights / scale[:, None]
            fits = (np.abs(ratios - _nearest_odd(ratios)) <= _TOLERANCE * top).all(axis=1)
            is_nearer = np.abs(np.log(scale / expected)) < np.abs(np.log(scales / expected))
            scales = np.where(fits & is_nearer, scale, scales)
    if not np.isfinite(scales).all():
        raise SlfnError(f"The model's weights do not have {bits} bits, as it says they do. Train it again.")
    return _nearest_odd(weights / scales[:, None]).astype(np.int64), scales


def _nearest_odd(values: np.ndarray) -> np.ndarray:
    return 2 * np.floor(values / 2) + 1


def _rounded(layer: np.ndarray, scales: np.ndarray | float, bits: int) -> np.ndarray:
    limit = largest_level(bits)
    levels = np.clip(_nearest_odd(layer / scales), -limit, limit)
    result = (levels * scales).astype(layer.dtype, copy=False)
    result[-1] = layer[-1]
    return result
