"""Sampled weights, "sample where it matters" (Bolager, Burak, Datar, Sun and Dietrich, 2023)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slfn.toolkit import Facts, Keys, LogUniform, Point, Problem, SlfnError, check_count

_MIN_DISTANCE = 1e-10


@dataclass
class SampledWeights:
    """An init: each unit rises from one training row to another, chosen where the targets change fastest."""

    candidates: int = 32  # pairs drawn for each unit
    additive_only: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_count("candidates", self.candidates, high=1000)

    def sample(self, problem: Problem, rng: np.random.Generator, units: int) -> np.ndarray:
        X = problem.examples.X
        T = problem.examples.T
        pairs = np.unique(rng.integers(len(X), size=(self.candidates * units, 2)), axis=0)
        squares = np.concatenate([((X[a] - X[b]) ** 2).sum(axis=1) for a, b in _in_pieces(pairs)])
        differ = squares > _MIN_DISTANCE**2
        pairs = pairs[differ]
        squares = squares[differ]
        if not len(pairs):
            raise SlfnError("swim needs training rows that differ. Check the input columns.")
        rises = np.nan_to_num(np.abs(T[pairs[:, 1]] - T[pairs[:, 0]])).max(axis=1)
        steepness = rises / np.sqrt(squares, dtype=np.float64)
        steepness += 1e-12 * (steepness.max() or 1)  # pairs with equal targets are a last resort
        chosen = rng.choice(len(pairs), units, replace=len(pairs) < units, p=steepness / steepness.sum())
        first, second = X[pairs[chosen].T].astype(np.float64)
        low, high = active_range(problem.activation.value)
        weights = (high - low) * (second - first) / squares[chosen, None]
        return np.vstack([weights.T, low - (weights * first).sum(axis=1)])


def _in_pieces(pairs: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the pairs a thousand at a time, so that the differences of wide rows need little memory."""
    return (pairs[start : start + 1024].T for start in range(0, len(pairs), 1024))


def active_range(activation: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float]:
    """Return a unit's inputs at its two rows: halfway to each limit if it is bounded, and else 0 and 1."""
    Z = np.linspace(0, 20, 20_001)
    rise = activation(Z[None].copy())[0]
    rise = np.maximum.accumulate(rise - rise[0])
    if rise[-1] > 1.5 * rise[len(Z) // 2] or not rise[-1]:
        return 0.0, 1.0
    halfway = float(np.interp(rise[-1] / 2, rise, Z))
    return -halfway, halfway


@dataclass
class SWIM(SampledWeights):
    """An algorithm: sampled weights, and one fit of the output weights."""

    single_pass: ClassVar[bool] = True

    def defaults(self, facts: Facts) -> Keys:
        return {"activation": "tanh", "patience": None}

    def space(self, facts: Facts) -> Keys:
        ridge = LogUniform(1e-7 * facts.penalty_unit, 10 * facts.penalty_unit)
        return {"ridge": ridge, "activation": ["tanh", "relu"]}

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        yield problem.at(self.sample(problem, rng, problem.hidden))
