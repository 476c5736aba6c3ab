"""The built-in losses. Y is the network's outputs before the link, and T the coded targets."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slfn.toolkit import check_number


@dataclass
class Squared:
    """The squared error, which a solver minimises at once."""

    fused: ClassVar[str] = "squared"

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return ((Y - T) ** 2).sum(axis=1)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * (Y - T)


@dataclass
class CrossEntropy:
    """Minus the logarithm of the probability that a softmax gives the right class."""

    fused: ClassVar[str] = "cross_entropy"
    link: ClassVar[str] = "softmax"

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return -(_log_softmax(Y) * (T > 0)).sum(axis=1)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return np.exp(_log_softmax(Y)) - (T > 0)

    def curvature(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        P = np.exp(_log_softmax(Y))
        return P * (1 - P)


def _log_softmax(Y: np.ndarray) -> np.ndarray:
    Y = Y - Y.max(axis=1, keepdims=True)
    return Y - np.log(np.exp(Y).sum(axis=1, keepdims=True))


@dataclass
class Huber:
    """The squared error up to a miss of `delta`, in units of the targets' spread, and straight beyond."""

    delta: float = 0.25
    task: ClassVar[str] = "regression"
    coding: ClassVar[str] = "robust"

    def __post_init__(self) -> None:
        check_number("loss.delta", self.delta, positive=True)

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        clipped = np.clip(Y - T, -self.delta, self.delta)
        return (clipped * (2 * (Y - T) - clipped)).sum(axis=1)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * np.clip(Y - T, -self.delta, self.delta)

    def curvature(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2.0 * (np.abs(Y - T) <= self.delta)


@dataclass
class Quantile:
    """The pinball loss, whose best prediction has the share `level` of the targets below it.

    Its kink is rounded over about `smoothing`, in units of the targets' spread.
    """

    level: float = 0.5
    smoothing: float = 0.01
    recentres: ClassVar[bool] = True  # a fit is too close to its own rows, which pulls it towards the median
    task: ClassVar[str] = "regression"
    coding: ClassVar[str] = "robust"

    def __post_init__(self) -> None:
        check_number("loss.level", self.level, positive=True, below=1)
        check_number("loss.smoothing", self.smoothing, positive=True)

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        rounding = self.smoothing * np.log1p(np.exp(-np.minimum(np.abs(Y - T) / self.smoothing, 40)))
        return (np.maximum(Y - T, 0) - self.level * (Y - T) + rounding).sum(axis=1)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return (1 + np.tanh((Y - T) / (2 * self.smoothing))) / 2 - self.level

    def curvature(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return (1 - np.tanh((Y - T) / (2 * self.smoothing)) ** 2) / (4 * self.smoothing)


@dataclass
class Poisson:
    """The deviance of counts, or of any targets of at least 0, about the rate exp(Y)."""

    link: ClassVar[str] = "exp"

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * (np.exp(Y) - T + T * (np.log(np.where(T > 0, T, 1)) - Y)).sum(axis=1)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * (np.exp(Y) - T)

    def curvature(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * np.exp(Y)
