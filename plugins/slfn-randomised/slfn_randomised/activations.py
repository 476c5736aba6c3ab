"""Three activations of additive units, under their MATLAB names, as in Zhang and Suganthan (2016)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass
class Radbas:
    """The bell exp(−z²) of a weighted sum. `gaussian` is the unit that measures a distance."""

    expression: ClassVar[str] = "exp(-z * z)"

    def value(self, Z: np.ndarray) -> np.ndarray:
        return np.exp(-Z * Z)

    def slope(self, Z: np.ndarray) -> np.ndarray:
        return -2 * Z * self.value(Z)


@dataclass
class Tribas:
    """The triangle max(1 − |z|, 0)."""

    expression: ClassVar[str] = "max(1 - abs(z), 0)"

    def value(self, Z: np.ndarray) -> np.ndarray:
        return np.maximum(1 - np.abs(Z), 0)

    def slope(self, Z: np.ndarray) -> np.ndarray:
        return -np.sign(Z) * (np.abs(Z) < 1)


@dataclass
class Hardlim:
    """The step: 1 where z ≥ 0, and else 0. Its slope is zero, so no gradient can move its units."""

    expression: ClassVar[str] = "1 if z >= 0 else 0"
    increasing: ClassVar[bool] = True

    def value(self, Z: np.ndarray) -> np.ndarray:
        return np.heaviside(Z, 1, dtype=Z.dtype)

    def slope(self, Z: np.ndarray) -> np.ndarray:
        return np.zeros_like(Z)
