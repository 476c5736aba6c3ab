"""Yu and Deng's A-USA and WA-USA: FISTA on the hidden weights, without and with row weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from slfn.toolkit import AUTO, Point, Problem, RowWeights, check_number, natural_step

_GROWTH, _SHRINKAGE = 1.1, 0.7
_SETBACK = 1.05  # a rise of the error by this factor
_CLASS_ALPHA_GROWTH, _REGRESSION_ALPHA_GROWTH = 0.2, 5.0
_NOISY = 0.4  # labels count as noisy if this share of a constant's loss is left


@dataclass
class AUSA:
    """Accelerated USA (equations 10 to 12). A number for `step` is the paper's fixed learning rate.

    With `auto` the rate grows while the error falls, and shrinks while it rises. After a setback it halves,
    and the momentum restarts.
    """

    step: float | str = AUTO

    def __post_init__(self) -> None:
        check_number("algo.step", self.step, positive=True, also=(AUTO,))

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        point = problem.at(problem.sample(rng))
        yield point
        gradient = problem.gradient(point)
        error = problem.data_loss(point)
        adaptive = self.step == AUTO
        step = natural_step(point, gradient) if adaptive else float(self.step)
        previous = point.W
        momentum = 1.0
        for epoch in count():
            W = point.W - step * gradient
            next_momentum = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            ahead = W + (momentum - 1) / next_momentum * (W - previous)
            trial = problem.at(ahead, weights=self._row_weights(problem, point, epoch))
            yield trial
            trial_gradient = problem.gradient(trial)
            trial_error = problem.data_loss(trial)
            if adaptive and trial_error > _SETBACK * error:
                step /= 2
                W = trial.W
                next_momentum = 1.0
            elif adaptive:
                step *= _GROWTH if trial_error < error else _SHRINKAGE
            point = trial
            gradient = trial_gradient
            error = trial_error
            previous = W
            momentum = next_momentum

    def _row_weights(self, problem: Problem, point: Point, epoch: int) -> RowWeights | None:
        return None


@dataclass
class WAUSA(AUSA):
    """Weighted A-USA: rows count more the worse they were fitted (equation 13), less so as α grows.

    With `auto`, α grows slowly while classes are fitted well, and fast where the errors look like noise.
    """

    alpha: float = 1.0
    alpha_growth: float | str = AUTO

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("algo.alpha", self.alpha)
        check_number("algo.alpha_growth", self.alpha_growth, also=(AUTO,))

    def _row_weights(self, problem: Problem, point: Point, epoch: int) -> RowWeights:
        growth = _natural_growth(problem, point) if self.alpha_growth == AUTO else float(self.alpha_growth)
        alpha = self.alpha + growth * epoch
        return problem.error_weights(point, lambda relative_error: (relative_error + alpha) / (alpha + 1))


def _natural_growth(problem: Problem, point: Point) -> float:
    """Return how fast α grows: weighting hard rows widens margins between classes, but also chases noise."""
    if not problem.class_bounds:
        return _REGRESSION_ALPHA_GROWTH
    examples = problem.examples
    Y = problem.loss.with_offsets(np.broadcast_to(problem.constant, examples.T.shape), examples)
    constant_loss = float(problem.loss.value(Y, examples.T).mean()) or 1.0
    unexplained = problem.data_loss(point) / problem.weight / constant_loss
    return _CLASS_ALPHA_GROWTH * min(1.0, unexplained / _NOISY) ** 4
