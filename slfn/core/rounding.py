"""Weights rounded to a few bits, for training and for the integer export.

A weight of b bits is an odd multiple of its scale, from −(2ᵇ − 1) to 2ᵇ − 1. So every code is used, and the
levels are symmetric. Each hidden unit has a scale, and the output layer has one. Biases are not rounded.
"""

import numpy as np

# Half the spacing of the uniform quantiser with the least squared error on a standard normal (Max, 1960).
# At 8 bits it is twice that, since trained weights have heavier tails and the spacing is fine anyway.
_SCALES = {2: 0.498, 3: 0.293, 4: 0.168, 8: 0.031}
BITS = tuple(_SCALES)
SCALE_LEVELS = 255  # the units' scales are whole multiples of this share of the largest, and so fit a byte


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


def _rounded(layer: np.ndarray, scales: np.ndarray | float, bits: int) -> np.ndarray:
    limit = largest_level(bits)
    levels = np.clip(2 * np.floor(layer / (2 * scales)) + 1, -limit, limit)
    result = (levels * scales).astype(layer.dtype, copy=False)
    result[-1] = layer[-1]
    return result
