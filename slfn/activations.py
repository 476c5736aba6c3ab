"""The built-in activations. The methods define them; training runs the fused kernel that `fused` names."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass
class Sigmoid:
    """The logistic function, 1 / (1 + exp(−z))."""

    fused: ClassVar[str] = "sigmoid"
    expression: ClassVar[str] = "sigmoid(z)"
    increasing: ClassVar[bool] = True
    bend: ClassVar[float] = 1.3  # it is nearly straight at zero, and curves most here

    def value(self, Z: np.ndarray) -> np.ndarray:
        return (1 + np.tanh(Z / 2)) / 2

    def slope(self, Z: np.ndarray) -> np.ndarray:
        H = self.value(Z)
        return H * (1 - H)


@dataclass
class Tanh:
    """The hyperbolic tangent."""

    fused: ClassVar[str] = "tanh"
    expression: ClassVar[str] = "tanh(z)"
    increasing: ClassVar[bool] = True

    def value(self, Z: np.ndarray) -> np.ndarray:
        return np.tanh(Z)

    def slope(self, Z: np.ndarray) -> np.ndarray:
        return 1 - np.tanh(Z) ** 2


@dataclass
class ReLU:
    """The rectifier, max(z, 0)."""

    fused: ClassVar[str] = "relu"
    expression: ClassVar[str] = "max(z, 0)"
    increasing: ClassVar[bool] = True

    def value(self, Z: np.ndarray) -> np.ndarray:
        return np.maximum(Z, 0)

    def slope(self, Z: np.ndarray) -> np.ndarray:
        return (Z > 0).astype(Z.dtype)


@dataclass
class Sine:
    """The sine, sin(z)."""

    fused: ClassVar[str] = "sine"
    expression: ClassVar[str] = "sin(z)"

    def value(self, Z: np.ndarray) -> np.ndarray:
        return np.sin(Z)

    def slope(self, Z: np.ndarray) -> np.ndarray:
        return np.cos(Z)


@dataclass
class Gaussian:
    """The radial unit exp(−γ‖x − μ‖²), whose centres and widths train."""

    fused: ClassVar[str] = "gaussian"
    expression: ClassVar[str] = "exp(-z)"
    radial: ClassVar[bool] = True

    def value(self, Z: np.ndarray) -> np.ndarray:
        return np.exp(-Z)

    def slope(self, Z: np.ndarray) -> np.ndarray:
        return -np.exp(-Z)
