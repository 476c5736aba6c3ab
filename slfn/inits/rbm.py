"""A hidden layer pre-trained as a restricted Boltzmann machine."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slfn.toolkit import Facts, Keys, Problem, check_count, check_number

_MOMENTUM = 0.9
_SPARSITY_COST = 0.5


@dataclass
class RBM:
    """A restricted Boltzmann machine, trained by one-step contrastive divergence.

    Each input's range is read as probabilities from 0 to 1. `sparsity` is the share of rows on which each
    unit should be on. The weights end up multiplied by `gain`.
    """

    epochs: int = 10
    step: float = 0.05
    batch: int = 128
    decay: float = 2e-4
    gain: float = 1.0
    sparsity: float | None = None
    additive_only: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_count("init.epochs", self.epochs)
        check_count("init.batch", self.batch)
        check_number("init.step", self.step, positive=True)
        check_number("init.decay", self.decay)
        check_number("init.gain", self.gain, positive=True)
        check_number("init.sparsity", self.sparsity, positive=True, below=1, also=(None,))

    def defaults(self, facts: Facts) -> Keys:
        return {"activation": "sigmoid", "subspace": None}  # it models the inputs one by one

    def sample(self, problem: Problem, rng: np.random.Generator, units: int) -> np.ndarray:
        X = problem.examples.X
        low = X.min(axis=0)
        span = np.ptp(X, axis=0)
        span = np.where(span > 0, span, span.max() or 1)
        mean = np.clip(((X - low) / span).mean(axis=0), 1e-3, 1 - 1e-3)
        W = 0.01 * rng.standard_normal((problem.inputs, units), np.float32)
        parameters = W, _logit(np.full(units, self.sparsity or 0.5)), _logit(mean)
        velocities = [np.zeros_like(parameter) for parameter in parameters]
        for epoch in range(self.epochs):
            step = self.step * (1 - epoch / self.epochs)
            for batch in problem.batches(self.batch, rng):
                visible = np.clip((batch.X - low) / span, 0, 1).astype(np.float32)
                changes = self._contrast(visible, *parameters, step, rng)
                for parameter, velocity, change in zip(parameters, velocities, changes, strict=True):
                    velocity *= _MOMENTUM
                    velocity += change
                    parameter += velocity
            W *= np.exp(-self.decay * step / (1 - _MOMENTUM) * problem.rows / self.batch)
        weights = W / span[:, None]
        return self.gain * np.vstack([weights, parameters[1] - low @ weights]).astype(np.float64)

    def _contrast(
        self,
        visible: np.ndarray,
        W: np.ndarray,
        hidden_bias: np.ndarray,
        visible_bias: np.ndarray,
        step: float,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, ...]:
        """Return the step towards the data's statistics and away from those of its reconstruction."""
        hidden = _sigmoid(visible @ W + hidden_bias)
        states = (rng.random(hidden.shape, np.float32) < hidden).astype(np.float32)
        reconstruction = _sigmoid(states @ W.T + visible_bias)
        if self.sparsity:
            hidden += _SPARSITY_COST * (self.sparsity - hidden.mean(axis=0))
        rate = np.float32(step / self.batch)
        signed = rate * np.vstack([hidden, -_sigmoid(reconstruction @ W + hidden_bias)])
        return (
            np.vstack([visible, reconstruction]).T @ signed,
            signed.sum(axis=0),
            rate * (visible - reconstruction).sum(axis=0),
        )


def _logit(share: np.ndarray) -> np.ndarray:
    return np.log(share / (1 - share)).astype(np.float32)


def _sigmoid(Z: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(Z / 2)) / 2
