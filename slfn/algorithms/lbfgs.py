"""L-BFGS on the hidden weights alone, with U solved at every point: variable projection."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from slfn.algorithms.line_search import natural_step
from slfn.core.checks import AUTO, check_count, check_number
from slfn.core.problem import Problem
from slfn.core.protocols import Point

_SUFFICIENT_DECREASE = 1e-4
_TRIALS = 12
_STALL_EPOCHS = 10

Pair = tuple[np.ndarray, np.ndarray, float]  # a move, the gradient's change, and their product


@dataclass
class LBFGS:
    """Minimises the loss plus decay·‖W‖², biases aside, until ten epochs gain under `tolerance` of it."""

    decay: float | str = AUTO
    memory: int = 20
    tolerance: float = 1e-5

    def __post_init__(self) -> None:
        check_number("algo.decay", self.decay, also=(AUTO,))
        check_count("algo.memory", self.memory, high=1000)
        check_number("algo.tolerance", self.tolerance)

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        decay = problem.ridge if self.decay == AUTO else float(self.decay)
        point = problem.at(problem.sample(rng))
        yield point
        gradient = _gradient(problem, point, decay)
        pairs: deque[Pair] = deque(maxlen=self.memory)
        values = deque([_value(point, decay)], maxlen=_STALL_EPOCHS + 1)
        while len(values) <= _STALL_EPOCHS or values[0] - values[-1] > self.tolerance * values[-1]:
            direction = _direction(gradient, pairs) if pairs else -natural_step(point, gradient) * gradient
            found = _backtrack(problem, point, gradient, direction, decay)
            if found is None:
                if not pairs:
                    return
                pairs.clear()  # the curvature estimate misled: try once more along the gradient
                continue
            yield found
            new_gradient = _gradient(problem, found, decay)
            move, change = found.W - point.W, new_gradient - gradient
            if (curvature := np.vdot(move, change)) > 1e-10 * np.linalg.norm(move) * np.linalg.norm(change):
                pairs.append((move, change, float(curvature)))
            point, gradient = found, new_gradient
            values.append(_value(point, decay))


def _value(point: Point, decay: float) -> float:
    return point.loss + decay * float(np.vdot(point.W[:-1], point.W[:-1]))


def _gradient(problem: Problem, point: Point, decay: float) -> np.ndarray:
    gradient = problem.gradient(point)
    gradient[:-1] += 2 * decay * point.W[:-1]
    return gradient


def _direction(gradient: np.ndarray, pairs: Sequence[Pair]) -> np.ndarray:
    """The two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
    direction, shares = -gradient, []
    for move, change, curvature in reversed(pairs):
        shares.append(np.vdot(move, direction) / curvature)
        direction -= shares[-1] * change
    _, change, curvature = pairs[-1]
    direction *= curvature / np.vdot(change, change)
    for move, change, curvature in pairs:
        direction += (shares.pop() - np.vdot(change, direction) / curvature) * move
    return direction


def _backtrack(
    problem: Problem, point: Point, gradient: np.ndarray, direction: np.ndarray, decay: float
) -> Point | None:
    """Shorten the step, by quadratic interpolation, until it meets Armijo's condition."""
    start, slope, step = _value(point, decay), float(np.vdot(gradient, direction)), 1.0
    for _ in range(_TRIALS if slope < 0 else 0):
        trial = problem.at(point.W + step * direction)
        rise = _value(trial, decay) - start
        if rise < _SUFFICIENT_DECREASE * step * slope:
            return trial
        step *= min(max(-slope * step / (2 * (rise - slope * step)), 0.1), 0.5) if np.isfinite(rise) else 0.1
    return None
