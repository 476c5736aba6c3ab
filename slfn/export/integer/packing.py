"""Weights of a few bits packed into bytes, and the C that unpacks them.

The C is unrolled, so that every shift and mask is a constant. A small processor then spends about seven
instructions on a weight.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slfn.core.patches import Patches
from slfn.export.c.tables import read
from slfn.export.c.text import block, loop

_GROUP = 8  # weights, which fill whole bytes however many bits each has
_MAX_UNROLLED_SQUARE = 49


class _Run(NamedTuple):
    """A loop over groups of weights. Group k's are for the values at `first` + k · `stride` + `offsets`."""

    groups: int
    offsets: tuple[int, ...]
    stride: int = 0
    first: int = 0


@dataclass(frozen=True)
class Packing:
    """The layout of one unit's weights in a row of bytes. Each group starts a byte, lowest bits first."""

    bits: int
    runs: tuple[_Run, ...]

    @classmethod
    def of_vector(cls, length: int, bits: int) -> "Packing":
        groups = length // _GROUP if length >= 2 * _GROUP else 0
        looped = _Run(groups, tuple(range(_GROUP)), _GROUP)
        rest = _Run(1, tuple(range(length - groups * _GROUP)), first=groups * _GROUP)
        return cls(bits, tuple(run for run in (looped, rest) if run.groups and run.offsets))

    @classmethod
    def of_square(cls, patches: Patches, bits: int) -> "Packing":
        """Loop over the square's lines, unless it is small and padding each line would waste bits."""
        side = patches.side
        if side * bits % 8 and side**2 <= _MAX_UNROLLED_SQUARE:
            return cls(bits, (_Run(1, tuple(patches.offsets.tolist())),))
        return cls(bits, (_Run(side, tuple(range(side)), patches.shape[1]),))

    def packed(self, codes: np.ndarray) -> np.ndarray:
        """Pack codes (units × weights), each from 0 to 2ᵇⁱᵗˢ − 1, into a row of bytes for each unit."""
        sizes = [run.groups * len(run.offsets) for run in self.runs]
        rows = []
        for run, part in zip(self.runs, np.split(codes, np.cumsum(sizes)[:-1], axis=1), strict=True):
            single_bits = (part[..., None] >> np.arange(self.bits) & 1).astype(np.uint8)
            groups = np.packbits(single_bits.reshape(len(codes), run.groups, -1), axis=2, bitorder="little")
            rows.append(groups.reshape(len(codes), -1))
        return np.hstack(rows)

    def statements(self, row: str, value_type: str, values: str, use: Callable[[str, str], str]) -> list[str]:
        """Return the C that does `use(code, value)` for each weight in `row` and its value in `values`."""
        lines = []
        first_byte = 0
        for run in self.runs:
            group_bytes = -(-len(run.offsets) * self.bits // 8)
            is_loop = run.groups > 1
            body = [
                f"const uint8_t *w = {_advanced(row, first_byte, group_bytes * is_loop)};",
                f"{value_type} *v = {_advanced(values, run.first, run.stride * is_loop)};",
                *(use(self._code(place), f"v[{offset}]") for place, offset in enumerate(run.offsets)),
            ]
            lines += block(loop("k", run.groups) if is_loop else "", body)
            first_byte += run.groups * group_bytes
        return lines

    def _code(self, place: int) -> str:
        """Return the C for the code at this place in the group that `w` points to."""
        byte, shift = divmod(place * self.bits, 8)
        code = read(np.dtype(np.uint8), f"w[{byte}]")
        if shift + self.bits > 8:
            code = f"({code} | (unsigned){read(np.dtype(np.uint8), f'w[{byte + 1}]')} << 8)"
        if shift:
            code += f" >> {shift}"
        return code if shift + self.bits == 8 else f"{code} & {2**self.bits - 1}"


def _advanced(pointer: str, start: int, step: int) -> str:
    return " + ".join([pointer, *[str(start)] * bool(start), *[f"{step} * k"] * bool(step)])
