"""How a number in the user's units is written as an int32."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slfn.export.c.header import Header
from slfn.export.integer.network import LIMIT


class FixedPoint(NamedTuple):
    """Each value is written as (value − `origin`) · 10 ** `decimals`, rounded."""

    origin: np.ndarray
    decimals: np.ndarray

    @classmethod
    def around(cls, center: np.ndarray, decimals: np.ndarray) -> "FixedPoint":
        """Choose origins of 0, or round numbers where the centres would lie too far out for an int32."""
        unit = 10.0 ** (4 - decimals)
        is_far = np.abs(center) * 10.0**decimals > LIMIT / 2
        return cls(np.where(is_far, np.round(center / unit) * unit, 0), decimals.astype(np.int64))

    @property
    def factor(self) -> np.ndarray:
        return 10.0**self.decimals

    def integers(self, values: np.ndarray) -> np.ndarray:
        """Return values as whole floats within the range of an int32. NaN stays NaN."""
        return np.clip(np.round((values - self.origin) * self.factor), -LIMIT, LIMIT)

    def values(self, integers: np.ndarray) -> np.ndarray:
        return integers / self.factor + self.origin

    def constants(self, header: Header, position: int, name: str) -> Iterator[str]:
        """Define the scale, and any origin, of one value. `name` has {} in place of SCALE or ORIGIN."""
        decimals, origin = int(self.decimals[position]), float(self.origin[position])
        yield header.define(name.format("SCALE"), 10**decimals if 0 <= decimals < 10 else f"1e{decimals}")
        if origin:
            yield header.define(
                name.format("ORIGIN"), f"({int(origin) if origin.is_integer() else origin!r})"
            )
