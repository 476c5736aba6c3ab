"""A network in fixed-point arithmetic, with shifts chosen so that no input can make it overflow.

For inputs x and a unit with the weights `levels`, which are odd integers:

    sum   = Σ levels · x
    z     = (sum >> sum_shift) · multiplier + bias
    h     = max(z, 0) >> unit_shift
    score = output bias + Σ output levels · h

Every bound below is taken over all the inputs that the C accepts, in exact integers, and covers the
intermediate results of the C as it is written. So the shifts are a proof, not an estimate.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slfn.core.rounding import SCALE_LEVELS, factorised, largest_level
from slfn.errors import SlfnError

LIMIT = 2**30 - 1  # of any magnitude: the sum of two such still fits an int32
_INT16 = 2**15 - 1


class Encoded(NamedTuple):
    """How integers x, from `low` to `high`, stand for the network's inputs: (x − `zero`) · `resolution`."""

    low: np.ndarray
    high: np.ndarray
    zero: np.ndarray
    resolution: float


class Shifted(NamedTuple):
    """Large integers, stored in 16 bits as multiples of 2 ** `shift`."""

    stored: np.ndarray
    shift: int

    @classmethod
    def of(cls, values: np.ndarray) -> "Shifted":
        shift = _shift_to_fit(np.abs(values).max(), _INT16 - 1)  # leaving room to round up
        return cls(np.round(values / 2.0**shift).astype(np.int64), shift)

    @property
    def values(self) -> np.ndarray:
        return self.stored << self.shift


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    """One hidden layer of ReLU units. The outputs before the link are its scores times `score_resolution`."""

    bits: int
    windows: np.ndarray | None  # the inputs of each unit, if it does not read them all
    levels: np.ndarray  # units × the inputs of a unit
    sum_shift: int
    multipliers: np.ndarray
    bias: Shifted
    unit_shift: int
    output_levels: np.ndarray  # units × outputs
    output_bias: Shifted
    score_resolution: float

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the very scores that the C does."""
        levels = self.levels
        if self.windows is not None:
            levels = np.zeros((len(levels), X.shape[1]))
            np.put_along_axis(levels, self.windows, self.levels, axis=1)
        sums = (X.astype(np.float64) @ levels.T).astype(np.int64)  # exact, and far quicker in floats
        Z = (sums >> self.sum_shift) * self.multipliers + self.bias.values
        return (np.maximum(Z, 0) >> self.unit_shift) @ self.output_levels + self.output_bias.values


def integer_network(
    W: np.ndarray, U: np.ndarray, bits: int, windows: np.ndarray | None, encoded: Encoded
) -> IntegerNetwork:
    """Convert a rounded network. W has a row for each input or, with `windows`, for each place in one."""
    top = largest_level(bits)
    levels, scales = factorised(W[:-1].T, bits)
    output_levels, (output_scale,) = factorised(U[:-1].reshape(1, -1), bits)
    output_levels = output_levels.reshape(len(levels), -1)
    scale_unit = scales.max() / SCALE_LEVELS
    multipliers = np.round(scales / scale_unit).astype(np.int64)

    reads = np.s_[None] if windows is None else windows
    low, high, zero = encoded.low[reads], encoded.high[reads], encoded.zero[reads]
    # The C forms each sum as 2·Σ code·x − top·Σ x, where a code is from 0 to top.
    if top * np.maximum(-low, high).sum(axis=1).max() > LIMIT:
        raise SlfnError(
            f"A unit reads {levels.shape[1]:,} inputs, so its sum could overflow 32 bits. "
            "Train with fewer bits, fewer columns or, for images, with patch or image_side."
        )
    largest_sums = np.maximum(levels * low, levels * high).sum(axis=1)
    least_sums = np.minimum(levels * low, levels * high).sum(axis=1)
    bias = W[-1] / (scale_unit * encoded.resolution) - multipliers * (levels * zero).sum(axis=1)

    reach = np.maximum(largest_sums, -least_sums) * multipliers + np.abs(bias)
    sum_shift = _shift_to_fit(reach.max(), LIMIT)
    # A shift rounds down, which half a step in the bias makes up for.
    hidden_bias = Shifted.of(bias / 2.0**sum_shift + multipliers * (1 - 2.0**-sum_shift) / 2)
    largest_z = np.maximum((largest_sums >> sum_shift) * multipliers + hidden_bias.values, 0)

    z_resolution = scale_unit * encoded.resolution * 2.0**sum_shift
    output_bias = U[-1] / (z_resolution * output_scale)
    largest_scores = largest_z @ np.abs(output_levels) + np.abs(output_bias)
    # The C adds each product as code·2h − top·h. Half the limit leaves room for the bias's rounding.
    unit_shift = _shift_to_fit(max(largest_scores.max(), top * largest_z.max()), LIMIT // 2)
    if max(sum_shift, unit_shift) > 30:
        raise SlfnError("The biases dwarf the weights, so 32 bits cannot hold both. Use --precision float32.")
    return IntegerNetwork(
        bits=bits,
        windows=windows,
        levels=levels,
        sum_shift=sum_shift,
        multipliers=multipliers,
        bias=hidden_bias,
        unit_shift=unit_shift,
        output_levels=output_levels,
        output_bias=Shifted.of(output_bias / 2.0**unit_shift),
        score_resolution=float(z_resolution * output_scale * 2.0**unit_shift),
    )


def _shift_to_fit(magnitude: float, limit: int) -> int:
    """Return the least shift to the right that brings a magnitude within the limit."""
    return (int(np.ceil(magnitude)) // (limit + 1)).bit_length()
