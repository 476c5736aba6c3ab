"""Hidden layers drawn without looking at the targets."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING

import numpy as np

from slfn.core.checks import AUTO, check_number

if TYPE_CHECKING:
    from slfn.core.problem import Problem


@dataclass
class Scaled:
    """From the data's spread: each unit's input has a standard deviation of about `gain`.

    Its mean is drawn about zero, with the deviation `offset`·`gain`.
    A radial unit sits near a training row, and γ‖x − μ‖² is about `gain` at a typical distance.
    """

    gain: float | str = AUTO
    offset: float | str = AUTO

    def __post_init__(self) -> None:
        check_number("init.gain", self.gain, positive=True, also=(AUTO,))
        check_number("init.offset", self.offset, also=(AUTO,))

    def completed(self, gain: float = 1.0, offset: float = 0.5) -> Scaled:
        """With these values for whichever are `auto`."""
        return Scaled(
            gain if self.gain == AUTO else self.gain, offset if self.offset == AUTO else self.offset
        )

    def sample(self, problem: Problem, rng: np.random.Generator, units: int) -> np.ndarray:
        mean, variance = problem._input_moments
        gain, offset = map(float, astuple(self.completed()))
        W = rng.standard_normal((problem.inputs + 1, units), np.float32).astype(np.float64)
        if problem.radial:
            rows = problem.examples.X[rng.permutation(units) % len(problem.examples.X)]
            W[:-1] = rows.T + 0.1 * np.sqrt(variance / problem.inputs) * W[:-1]
            W[-1] = np.log(gain / (2 * variance)) + 0.3 * W[-1]
        else:
            W[:-1] *= gain / np.sqrt(variance)
            W[-1] = offset * gain * W[-1] - mean @ W[:-1]
        return W


@dataclass
class Uniform:
    """The papers' start: weights, biases and centres uniform in ±scale, and γ uniform in (0, max_gamma)."""

    scale: float = 1.0
    max_gamma: float = 0.5

    def __post_init__(self) -> None:
        check_number("init.scale", self.scale, positive=True)
        check_number("init.max_gamma", self.max_gamma, positive=True)

    def sample(self, problem: Problem, rng: np.random.Generator, units: int) -> np.ndarray:
        W = rng.uniform(-self.scale, self.scale, (problem.inputs + 1, units))
        if problem.radial:
            W[-1] = np.log(self.max_gamma * (1 - rng.random(units)))
        return W
