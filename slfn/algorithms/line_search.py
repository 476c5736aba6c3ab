"""Yu and Deng's gradient descents, USUA and USA, with their line search that doubles or halves the step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from slfn.toolkit import AUTO, Point, Problem, check_number, natural_step

_HALVINGS = 30


def search(
    trial: Callable[[float], Point], loss: float, step: float, min_step: float
) -> tuple[Point, float] | None:
    """Halve the step until the loss falls. Return that point and the next step, or None if it never does.

    The next step is twice as long if the first trial succeeded.
    """
    growth = 2
    while step >= min_step > 0:
        point = trial(step)
        if point.loss < loss:
            return point, growth * step
        step = step / 2
        growth = 1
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
        while True:
            trials = self._trials(problem, point, gradient)
            result = search(trials, self._loss_to_beat(problem, point), step, min_step)
            if result is None:
                return
            trial, step = result
            point = self._accepted(problem, trial)
            yield point
            gradient = problem.gradient(point)

    def _trials(self, problem: Problem, point: Point, gradient: np.ndarray) -> Callable[[float], Point]:
        return lambda step: problem.at(point.W - step * gradient)

    def _loss_to_beat(self, problem: Problem, point: Point) -> float:
        return point.loss

    def _accepted(self, problem: Problem, trial: Point) -> Point:
        return trial


@dataclass
class USUA(USA):
    """Upper-layer-solution-unaware descent: U stays fixed during the line search, and is solved after it."""

    def _trials(self, problem: Problem, point: Point, gradient: np.ndarray) -> Callable[[float], Point]:
        return lambda step: problem.at(point.W - step * gradient, point.U)

    def _loss_to_beat(self, problem: Problem, point: Point) -> float:
        # A trial calls no solver, and so lacks any penalty of the solver's own that `point.loss` holds.
        return problem.data_loss(point) + problem.ridge * float((point.U[:-1] ** 2).sum())

    def _accepted(self, problem: Problem, trial: Point) -> Point:
        return problem.at(trial.W)
