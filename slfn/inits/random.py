"""Hidden layers drawn without looking at the targets."""

from dataclasses import dataclass

import numpy as np

from slfn.toolkit import AUTO, Facts, Keys, Problem, check_number

_DEFAULTS = {"init.gain": 1.0, "init.offset": 0.5}


@dataclass
class Scaled:
    """Random weights, scaled so that each unit's input has a standard deviation of about `gain`.

    That input's mean is drawn about zero, with the standard deviation `offset`·`gain`.
    A radial unit sits near a training row, and γ‖x − μ‖² is about `gain` at a typical distance.
    """

    gain: float | str = AUTO
    offset: float | str = AUTO

    def __post_init__(self) -> None:
        check_number("init.gain", self.gain, positive=True, also=(AUTO,))
        check_number("init.offset", self.offset, also=(AUTO,))

    def defaults(self, facts: Facts) -> Keys:
        """Return the defaults, but leave an algorithm's own choice for additive units alone."""
        radial = getattr(facts.activation, "radial", False)
        return {key: value for key, value in _DEFAULTS.items() if radial or facts.settings[key] == AUTO}

    def sample(self, problem: Problem, rng: np.random.Generator, units: int) -> np.ndarray:
        mean, variance = problem.input_moments
        given = zip((self.gain, self.offset), _DEFAULTS.values(), strict=True)
        gain, offset = (default if value == AUTO else float(value) for value, default in given)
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
    """Weights, biases and centres uniform in ±scale, and γ uniform in (0, max_gamma), as in the papers."""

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
