"""Enhanced incremental ELM (Huang and Chen, 2008), in groups of units as Yu and Deng ran it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar
from uuid import uuid4

import numpy as np
from scipy.linalg import solve_triangular

from slfn.toolkit import (
    Block,
    Design,
    Facts,
    Keys,
    Point,
    Problem,
    check_count,
    given_weights,
    rounding_noise,
    unshifted,
)


@dataclass
class EIELM:
    """An ELM that grows: each step draws `candidates` groups of `group` units, and keeps the best group."""

    candidates: int = 50
    group: int = 16
    grows: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_count("algo.candidates", self.candidates, high=10_000)
        check_count("algo.group", self.group, high=10_000)

    def defaults(self, facts: Facts) -> Keys:
        bend = getattr(facts.activation, "bend", None)  # no training will move the units there
        return {"init.gain": 1.5, **({"init.offset": bend} if bend else {})}

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        grown = _GrowingLayer(problem)
        solved = problem.loss.least_squares
        point = Point(grown.W, problem.constant[None] * problem.output_bias, np.nan)
        while grown.W.shape[1] < problem.hidden:
            missing = problem.hidden - grown.W.shape[1]
            size = min(self.group, missing)
            goal = _targets if solved else partial(_descent, problem, point)
            grown.add_best(problem.sample(rng, self.candidates * size), size, goal)
            point = grown.point() if solved and size < missing else problem.at(grown.W)
            yield point


def _targets(block: Block) -> np.ndarray:
    return block.T


def _descent(problem: Problem, point: Point, block: Block) -> np.ndarray:
    """Return minus the loss's slope, which the next group should fit if the loss is not squared error."""
    Y = problem.hidden_outputs(block.X, point.W) @ point.U[:-1] + point.U[-1]
    return -problem.loss.slope(problem.loss.with_offsets(Y, block), block.T)


@dataclass(frozen=True)
class _Chosen:
    """The units that were chosen so far, in the form that is sent to the blocks."""

    run: int
    every: Design
    newest: Design
    output_bias: bool
    keep: bool

    def beside(self, goal: np.ndarray, block: Block) -> np.ndarray:
        """Return √λ·[goal, 1, H − shift]. A block that kept the last H computes only the newest units."""
        run, kept = block.memo.get("grown", (None, None))
        units = len(self.every.shift)
        roots = np.sqrt(given_weights(block))[:, None]
        grows = run == self.run and kept.shape[1] + len(self.newest.shift) == units
        H = [kept, self.newest(block)] if grows else [self.every(block)]
        design = np.hstack([roots * goal, roots[:, : int(self.output_bias)], *H], dtype=H[-1].dtype)
        if self.keep:
            block.memo["grown"] = self.run, design[:, design.shape[1] - units :]
        return design


def _candidate_sums(
    chosen: _Chosen, candidates: Design, size: int, goal: Callable[[Block], np.ndarray], block: Block
) -> tuple[np.ndarray, np.ndarray]:
    """Return the candidates' products with the goal and the chosen units, and each group's Gram matrix."""
    C = candidates(block)
    groups = C.reshape(len(C), -1, size).transpose(1, 0, 2)
    return C.T @ chosen.beside(goal(block), block), groups.transpose(0, 2, 1) @ groups


def _target_sums(block: Block) -> tuple[np.ndarray, float]:
    weights = given_weights(block)
    T = block.T.astype(np.float64)
    return weights @ T, float(weights @ (T**2).sum(axis=1))


class _GrowingLayer:
    """The chosen units with the Cholesky factor of their system, which gains one block of rows a step."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.ridge = problem.ridge
        self.run = uuid4().int
        self.W = np.zeros((problem.inputs + 1, 0))
        self.shift = np.zeros(0)
        self.newest = 0
        totals, self.total_square = problem.reduce(_target_sums)
        first = int(problem.output_bias)
        self.factor = np.sqrt(problem.weight) * np.eye(first)
        self.projected = (totals / np.sqrt(problem.weight))[None][:first]  # factor⁻¹·HᵀT

    def _design(self, first: int) -> Design:
        return replace(self.problem.design(self.W[:, first:]), shift=self.shift[first:])

    def add_best(self, W: np.ndarray, size: int, goal: Callable[[Block], np.ndarray]) -> None:
        """Add the group of `size` columns of W that explains the most of the goal."""
        problem = self.problem
        candidates = self.problem.design(W)
        every = self._design(0)
        newest = self._design(self.newest)
        chosen = _Chosen(self.run, every, newest, problem.output_bias, problem.keeps_hidden)
        cross, grams = problem.reduce(partial(_candidate_sums, chosen, candidates, size, goal))
        moments, cross = np.split(cross.T.astype(np.float64), [problem.outputs])
        overlap = solve_triangular(self.factor, cross, lower=True).T.reshape(len(grams), size, len(cross))
        unexplained = moments.T.reshape(len(grams), size, -1)
        if problem.loss.least_squares:  # a slope is already all that the chosen units leave
            unexplained = unexplained - overlap @ self.projected
        # Each group's Schur complement, kept clear of rounding so that a dependent group gains nothing.
        values, vectors = np.linalg.eigh(grams - overlap @ overlap.transpose(0, 2, 1))
        noise = max(rounding_noise(problem.hidden, np.finfo(problem.dtype).eps), 1e-10) * (grams.max() or 1)
        values = np.maximum(values, 0) + max(self.ridge, noise)
        gains = ((vectors.transpose(0, 2, 1) @ unexplained) ** 2).sum(axis=2) / values
        best = int(gains.sum(axis=1).argmax())
        corner = np.linalg.cholesky(vectors[best] * values[best] @ vectors[best].T)
        self.factor = np.block([[self.factor, np.zeros((len(cross), size))], [overlap[best], corner]])
        self.projected = np.vstack([self.projected, solve_triangular(corner, unexplained[best], lower=True)])
        units = slice(best * size, (best + 1) * size)
        self.newest = len(self.shift)
        self.W = np.hstack([self.W, W[:, units]])
        self.shift = np.r_[self.shift, candidates.shift[units]]

    def point(self) -> Point:
        solution = solve_triangular(self.factor, self.projected, lower=True, trans="T")
        U = unshifted(solution, self.shift, self.problem.output_bias)
        return Point(self.W, U, max(self.total_square - float((self.projected**2).sum()), 0.0))
