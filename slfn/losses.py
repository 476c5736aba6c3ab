"""The built-in losses. Y is the network's outputs before the link, and T the coded targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from slfn.toolkit import SlfnError, check_number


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
    # Not SciPy's, which takes 1.6 times as long on a block of two classes, and 0.08 s to import.
    Y = Y - Y.max(axis=1, keepdims=True)
    return Y - np.log(np.exp(Y).sum(axis=1, keepdims=True))


@dataclass
class Huber:
    """The squared error up to a residual of `delta`, in units of the targets' spread, and linear beyond."""

    delta: float = 0.25
    task: ClassVar[str] = "regression"
    coding: ClassVar[str] = "robust"

    def __post_init__(self) -> None:
        check_number("loss.delta", self.delta, positive=True)

    def kernel(self) -> tuple[str, tuple[float]]:
        return "huber", (self.delta,)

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

    `level` may be a list of rising levels, one for each output. The loss's kink is rounded over about
    `smoothing`, in units of the targets' spread.
    """

    level: float | Sequence[float] = 0.5
    smoothing: float = 0.01
    recentres: ClassVar[bool] = True  # a fit is too close to its own rows, which pulls it towards the median
    task: ClassVar[str] = "regression"
    coding: ClassVar[str] = "robust"

    def __post_init__(self) -> None:
        is_list = isinstance(self.level, Sequence | np.ndarray) and not isinstance(self.level, str)
        levels = list(self.level) if is_list else [self.level]  # type: ignore[arg-type]
        for level in levels:
            check_number("loss.level", level, positive=True, below=1)
        if not levels or (np.diff(levels) <= 0).any():
            raise SlfnError(
                f"loss.level={np.array(levels).tolist()} is not valid: "
                "list the levels in rising order, each once, as in [0.1, 0.5, 0.9]."
            )
        check_number("loss.smoothing", self.smoothing, positive=True)

    @property
    def quantile_levels(self) -> tuple[float, ...]:
        return tuple(np.atleast_1d(self.level).tolist())

    def kernel(self) -> tuple[str, tuple[np.ndarray, float]]:
        return "quantile", (np.asarray(self.level), self.smoothing)

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        residuals = Y - T
        rounding = self.smoothing * np.log1p(np.exp(-np.minimum(np.abs(residuals) / self.smoothing, 40)))
        return (np.maximum(residuals, 0) - np.asarray(self.level) * residuals + rounding).sum(axis=1)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return (1 + np.tanh((Y - T) / (2 * self.smoothing))) / 2 - np.asarray(self.level)

    def curvature(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return (1 - np.tanh((Y - T) / (2 * self.smoothing)) ** 2) / (4 * self.smoothing)


@dataclass
class Poisson:
    """The Poisson deviance of counts, or of any targets of at least 0, about the mean exp(Y)."""

    link: ClassVar[str] = "exp"

    def kernel(self) -> tuple[str, tuple[()]]:
        return "poisson", ()

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * (np.exp(Y) - T + T * (np.log(np.where(T > 0, T, 1)) - Y)).sum(axis=1)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * (np.exp(Y) - T)

    def curvature(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * np.exp(Y)


@dataclass
class Gamma:
    """The gamma deviance of targets above 0, such as the sizes of claims, about the mean exp(Y)."""

    link: ClassVar[str] = "exp"
    positive_targets: ClassVar[bool] = True

    def kernel(self) -> tuple[str, tuple[()]]:
        return "gamma", ()

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * (Y - np.log(T) + T * np.exp(-Y) - 1).sum(axis=1)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * (1 - T * np.exp(-Y))

    def curvature(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return 2 * T * np.exp(-Y)


@dataclass
class Tweedie:
    """The Tweedie deviance of targets that are often 0 and otherwise positive, about the mean exp(Y).

    The variance grows as the mean to the `power`: 1 would be the Poisson loss, and 2 the gamma loss.
    """

    power: float = 1.5
    link: ClassVar[str] = "exp"

    def __post_init__(self) -> None:
        if not (isinstance(self.power, Real) and 1 < float(self.power) < 2):
            raise SlfnError(
                f"loss.power={self.power} is not valid: set loss.power to a number above 1 and below 2. "
                "For 1 use loss=poisson, and for 2 use loss=gamma."
            )

    def kernel(self) -> tuple[str, tuple[float]]:
        return "tweedie", (self.power,)

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        low, high = 1 - self.power, 2 - self.power
        return 2 * (T**high / (low * high) - T * np.exp(low * Y) / low + np.exp(high * Y) / high).sum(axis=1)

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        low, high = 1 - self.power, 2 - self.power
        return 2 * (np.exp(high * Y) - T * np.exp(low * Y))

    def curvature(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        low, high = 1 - self.power, 2 - self.power
        return 2 * (high * np.exp(high * Y) - low * T * np.exp(low * Y))
