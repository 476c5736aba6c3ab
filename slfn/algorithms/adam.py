"""Back-propagation with Adam (Kingma and Ba, 2015) on shuffled mini-batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slfn.algorithms.stepping import Stepper
from slfn.core.checks import AUTO, check_count, check_number
from slfn.core.kernels.steps import BETAS
from slfn.core.problem import Problem
from slfn.core.protocols import Point

_WARM_UP = 0.03


@dataclass
class Adam:
    """Trains both layers: a softmax for classes, squared error for values, and a step that falls to zero.

    `decay` adds decay·(‖W‖² + ‖U‖²) to the summed loss. `noise` is added to the inputs, as a share of their
    typical standard deviation. `dropout` is the share of hidden outputs that each row leaves out.
    """

    step: float | str = AUTO
    batch: int | str = AUTO
    decay: float | str = AUTO
    noise: float | str = AUTO
    dropout: float = 0.0

    def __post_init__(self) -> None:
        check_number("algo.step", self.step, positive=True, also=(AUTO,))
        check_count("algo.batch", self.batch, also=(AUTO,))
        check_number("algo.decay", self.decay, also=(AUTO,))
        check_number("algo.noise", self.noise, also=(AUTO,))
        check_number("algo.dropout", self.dropout, below=1)

    def completed(self, rows: int, inputs: int, units: int) -> "Adam":
        """With the step and the batch from the problem's size, and only the regularisation asked for."""
        batch = int(np.clip(2 ** round(np.log2(rows**0.5)), 32, 256)) if self.batch == AUTO else self.batch
        # Every weight moves by about one step, and the moves add up over the inputs and over the units.
        natural = 0.02 * min(1, 64 / inputs) ** 0.5 * min(1, 128 / units) ** 0.5
        step = float(f"{natural:.2g}") if self.step == AUTO else self.step
        decay, noise = (0.0 if value == AUTO else value for value in (self.decay, self.noise))
        return Adam(step, batch, decay, noise, self.dropout)

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        options = self.completed(problem.rows, problem.inputs, problem.hidden)
        size = min(int(options.batch), problem.rows)
        stepper = Stepper(problem, rng, size, float(options.decay), float(options.noise), options.dropout)
        yield stepper.point(stepper.starting_loss())
        rows_done = steps_done = 0
        for _ in range(problem.epochs):
            loss = 0.0
            for pool, order in problem._pools.shuffled(rng):
                cuts = _cuts(len(order), size)
                progress = (rows_done + (cuts[:-1] + cuts[1:]) / 2) / (problem.epochs * problem.rows)
                rates = float(options.step) * np.minimum(progress / _WARM_UP, 1 - progress)
                numbers = steps_done + np.arange(1, len(cuts))
                rates *= (1 - BETAS[1] ** numbers) ** 0.5 / (1 - BETAS[0] ** numbers)
                loss += stepper.train(pool, order, cuts, rates)
                rows_done, steps_done = rows_done + len(order), steps_done + len(rates)
            yield stepper.point(loss)


def _cuts(rows: int, size: int) -> np.ndarray:
    """The bounds of the fewest batches of at most this size, which differ by one row at most."""
    count = -(-rows // size)
    batches = np.arange(count + 1)
    return batches * (rows // count) + np.minimum(batches, rows % count)
