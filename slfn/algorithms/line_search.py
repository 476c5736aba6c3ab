"""Yu and Deng's gradient descents, USUA and USA, with their line search that doubles or halves the step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from slfn.core.checks import AUTO, check_number
from slfn.core.problem import Problem
from slfn.core.protocols import Point

_HALVINGS = 30


def natural_step(point: Point, gradient: np.ndarray) -> float:
    """A step that suits any number of rows and any scale: to first order it takes a tenth off the loss.

    It moves W by at most its own length.
    """
    length = float(np.linalg.norm(gradient))
    return (
        min(0.1 * point.loss / length**2, float(np.linalg.norm(point.W)) / length) if length > 1e-150 else 0.0
    )


def search(
    trial: Callable[[float], Point], loss: float, step: float, min_step: float
) -> tuple[Point, float] | None:
    """Halve the step until the loss falls; double the next if it fell at once. None if it never does."""
    growth = 2
    while step >= min_step > 0:
        point = trial(step)
        if point.loss < loss:
            return point, growth * step
        step, growth = step / 2, 1
    return None


@dataclass
class USA:
    """Upper-layer-solution-aware descent: each trial of the line search solves for U again."""

    step: float | str = AUTO
    min_step: float | str = AUTO

    def __post_init__(self) -> None:
        check_number("algo.step", self.step, positive=True, also=(AUTO,))
        check_number("algo.min_step", self.min_step, positive=True, also=(AUTO,))

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        point = problem.at(problem.sample(rng))
        yield point
        gradient = problem.gradient(point)
        step = natural_step(point, gradient) if self.step == AUTO else float(self.step)
        min_step = step / 2**_HALVINGS if self.min_step == AUTO else float(self.min_step)
        while found := search(self._trials(problem, point, gradient), point.loss, step, min_step):
            point, step = self._accepted(problem, found[0]), found[1]
            yield point
            gradient = problem.gradient(point)

    def _trials(self, problem: Problem, point: Point, gradient: np.ndarray) -> Callable[[float], Point]:
        return lambda step: problem.at(point.W - step * gradient)

    def _accepted(self, problem: Problem, trial: Point) -> Point:
        return trial


@dataclass
class USUA(USA):
    """Upper-layer-solution-unaware descent: U stays fixed during the line search, and is solved after it."""

    def _trials(self, problem: Problem, point: Point, gradient: np.ndarray) -> Callable[[float], Point]:
        return lambda step: problem.at(point.W - step * gradient, point.U)

    def _accepted(self, problem: Problem, trial: Point) -> Point:
        return problem.at(trial.W)
