"""Building blocks of gradient descent: a first step size, the direction of L-BFGS, and a line search."""

from collections import deque
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from slfn.core.protocols import Point

Result = TypeVar("Result")

_SUFFICIENT_DECREASE = 1e-4
_MAX_TRIALS = 12


def natural_step(point: Point, gradient: np.ndarray) -> float:
    """Return a step size that, to first order, takes a tenth off the loss, at any scale and number of rows.

    It moves W by at most W's own length.
    """
    length = float(np.linalg.norm(gradient))
    if length <= 1e-150:
        return 0.0
    return min(0.1 * abs(point.loss) / length**2, float(np.linalg.norm(point.W)) / length)


class InverseHessian:
    """The L-BFGS estimate of the inverse Hessian, from the latest moves and their changes of the gradient."""

    def __init__(self, memory: int) -> None:
        self._pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=memory)

    def __len__(self) -> int:
        return len(self._pairs)

    def clear(self) -> None:
        self._pairs.clear()

    def update(self, move: np.ndarray, change: np.ndarray) -> None:
        """Remember a move and its change of the gradient, unless the curvature along it is not positive."""
        curvature = np.vdot(move, change)
        if curvature > 1e-10 * np.linalg.norm(move) * np.linalg.norm(change):
            self._pairs.append((move, change, float(curvature)))

    def direction(
        self, gradient: np.ndarray, precondition: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> np.ndarray:
        """Return the direction of descent, by the two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        direction = -gradient
        shares = []
        for move, change, curvature in reversed(self._pairs):
            shares.append(np.vdot(move, direction) / curvature)
            direction -= shares[-1] * change
        direction = precondition(direction)
        if self._pairs:
            _, change, curvature = self._pairs[-1]
            direction *= curvature / np.vdot(change, precondition(change))
        for move, change, curvature in self._pairs:
            direction += (shares.pop() - np.vdot(change, direction) / curvature) * move
        return direction


def backtrack(trial: Callable[[float], tuple[float, Result]], start: float, slope: float) -> Result | None:
    """Shorten a step of 1, by quadratic interpolation, until it meets Armijo's condition.

    `trial(step)` gives the value there and what to return for it. `start` and `slope` are those at 0.
    """
    step = 1.0
    for _ in range(_MAX_TRIALS if slope < 0 else 0):
        value, result = trial(step)
        rise = value - start
        if rise < _SUFFICIENT_DECREASE * step * slope:
            return result
        to_minimum = -slope * step / (2 * (rise - slope * step)) if np.isfinite(rise) else 0
        step *= min(max(to_minimum, 0.1), 0.5)
    return None
