"""L-BFGS on the hidden weights alone, with U solved at every point: variable projection."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from slfn.toolkit import (
    AUTO,
    Facts,
    InverseHessian,
    Keys,
    LogUniform,
    Point,
    Problem,
    backtrack,
    check_count,
    check_number,
    natural_step,
)

_STALL_EPOCHS = 10
_PENALTIES = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_DEFAULT_PENALTY = 3.0


@dataclass
class LBFGS:
    """L-BFGS on the loss plus the weight decay decay·‖W‖², biases aside.

    It stops when ten epochs gain less than the share `tolerance` of that objective.
    """

    decay: float | str = AUTO
    memory: int = 20
    tolerance: float = 1e-5
    descends: ClassVar[bool] = True
    ordered_ladder: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("algo.decay", self.decay, also=(AUTO,))
        check_count("algo.memory", self.memory, high=1000)
        check_number("algo.tolerance", self.tolerance)

    def defaults(self, facts: Facts) -> Keys:
        patience = 50 if facts.task == "classification" else None
        penalties = _grid_point(facts, _DEFAULT_PENALTY)
        return {"activation": "tanh", "epochs": 300, "patience": patience, **penalties}

    def ladder(self, facts: Facts) -> list[Keys]:
        return [_grid_point(facts, penalty) for penalty in _PENALTIES]

    def proxy(self, facts: Facts) -> Keys:
        # Weight decay, more than the width, sets how smooth the network is.
        return {"epochs": min(facts.settings["epochs"], 100), "hidden": min(facts.hidden, 32)}

    def space(self, facts: Facts) -> Keys:
        penalties = LogUniform(1e-3 * facts.penalty_unit, 30 * facts.penalty_unit)
        return {"algo.decay": penalties, "ridge": penalties}

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        decay = problem.ridge if self.decay == AUTO else float(self.decay)
        point = problem.at(problem.sample(rng))
        yield point
        gradient = _gradient(problem, point, decay)
        inverse = InverseHessian(self.memory)
        values = deque([_value(point, decay)], maxlen=_STALL_EPOCHS + 1)
        while len(values) <= _STALL_EPOCHS or values[0] - values[-1] > self.tolerance * abs(values[-1]):
            direction = inverse.direction(gradient) if inverse else -natural_step(point, gradient) * gradient
            trial = partial(_trial, problem, point.W, direction, decay)
            accepted = backtrack(trial, values[-1], float(np.vdot(gradient, direction)))
            if accepted is None:
                if not inverse:
                    return
                inverse.clear()  # the curvature estimate misled: try once more along the gradient
                continue
            yield accepted
            new_gradient = _gradient(problem, accepted, decay)
            inverse.update(accepted.W - point.W, new_gradient - gradient)
            point = accepted
            gradient = new_gradient
            values.append(_value(point, decay))


def _grid_point(facts: Facts, penalty: float) -> Keys:
    return dict.fromkeys(("algo.decay", "ridge"), facts.penalty_unit * penalty)


def _value(point: Point, decay: float) -> float:
    """Return the objective with its weight decay."""
    return point.loss + decay * float(np.vdot(point.W[:-1], point.W[:-1]))


def _gradient(problem: Problem, point: Point, decay: float) -> np.ndarray:
    gradient = problem.gradient(point)
    gradient[:-1] += 2 * decay * point.W[:-1]
    return gradient


def _trial(
    problem: Problem, W: np.ndarray, direction: np.ndarray, decay: float, step: float
) -> tuple[float, Point]:
    point = problem.at(W + step * direction)
    return _value(point, decay), point
