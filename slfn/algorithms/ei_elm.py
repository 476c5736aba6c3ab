"""Enhanced incremental ELM (Huang and Chen, 2008), in groups of units as Yu and Deng ran it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar
from uuid import uuid4

import numpy as np
from scipy.linalg import solve_triangular

from slfn.core.checks import check_count
from slfn.core.linalg import sums
from slfn.core.network import Layer
from slfn.core.passes import design_of, given_weights
from slfn.core.problem import Problem
from slfn.core.protocols import Block, Point


@dataclass
class EIELM:
    """Grows the layer: each step draws `candidates` groups of `group` units and keeps the best group."""

    candidates: int = 50
    group: int = 16
    grows: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_count("algo.candidates", self.candidates, high=10_000)
        check_count("algo.group", self.group, high=10_000)

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        grown = _Grown(problem)
        while (missing := problem.hidden - grown.W.shape[1]) > 0:
            size = min(self.group, missing)
            grown.add_best(problem.sample(rng, self.candidates * size), size)
            yield grown.point() if size < missing else problem.at(grown.W)


@dataclass(frozen=True)
class _Chosen:
    """The units so far, as the blocks need them."""

    run: int
    layer: Layer
    shift: np.ndarray
    output_bias: bool
    keep: bool

    def design(self, block: Block, roots: np.ndarray, newest: Layer | None) -> np.ndarray:
        """√λ·[T, 1, H − shift]. A block that kept the last one computes only the newest units."""
        run, kept = block.memo.get("grown", (None, None))
        width = block.T.shape[1] + self.output_bias + len(self.shift)
        if newest is not None and run == self.run and kept.shape[1] + newest.A.shape[1] == width:
            added = design_of(newest, block, self.shift[-newest.A.shape[1] :], roots, False)
            design = np.hstack([kept, added])
        else:
            H = design_of(self.layer, block, self.shift, roots, self.output_bias)
            design = np.hstack([roots[:, None] * block.T, H], dtype=H.dtype)
        if self.keep:
            block.memo["grown"] = self.run, design
        return design


def _candidate_sums(
    block: Block, chosen: _Chosen, newest: Layer | None, candidates: Layer, shift: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates' products with the targets and the chosen units, and each group's with itself."""
    roots = np.sqrt(given_weights(block)).astype(candidates.A.dtype)
    C = design_of(candidates, block, shift, roots, False)
    groups = C.reshape(len(C), -1, size).transpose(1, 0, 2)
    return C.T @ chosen.design(block, roots, newest), groups.transpose(0, 2, 1) @ groups


def _target_sums(block: Block) -> tuple[np.ndarray, float]:
    weights, T = given_weights(block), block.T.astype(np.float64)
    return weights @ T, float(weights @ (T**2).sum(axis=1))


class _Grown:
    """The chosen units with the Cholesky factor of their system, which gains one block of rows a step."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.ridge, self.run = problem, problem.ridge, uuid4().int
        self.W, self.shift = np.zeros((problem.inputs + 1, 0)), np.zeros(0)
        self.newest: Layer | None = None
        totals, self.total_square = problem.reduce(_target_sums)
        first = int(problem.output_bias)
        self.factor = np.sqrt(problem._rows.weight) * np.eye(first)
        self.projected = (totals / np.sqrt(problem._rows.weight))[None][:first]  # factor⁻¹·HᵀT

    def add_best(self, W: np.ndarray, size: int) -> None:
        problem = self.problem
        layer, shift = problem._layer(W), problem._shift(W)
        chosen = _Chosen(
            self.run, problem._layer(self.W), self.shift, problem.output_bias, problem._keep_hidden
        )
        cross, own = problem.reduce(
            partial(
                _candidate_sums, chosen=chosen, newest=self.newest, candidates=layer, shift=shift, size=size
            )
        )
        moments, cross = np.split(cross.T.astype(np.float64), [problem.outputs])
        overlap = solve_triangular(self.factor, cross, lower=True).T.reshape(len(own), size, len(cross))
        unexplained = moments.T.reshape(len(own), size, -1) - overlap @ self.projected
        # Each group's Schur complement, kept clear of rounding so that a dependent group gains nothing.
        values, vectors = np.linalg.eigh(own - overlap @ overlap.transpose(0, 2, 1))
        noise = max(sums.rounding_noise(problem.hidden, np.finfo(problem.dtype).eps), 1e-10) * (
            own.max() or 1
        )
        values = np.maximum(values, 0) + max(self.ridge, noise)
        gains = ((vectors.transpose(0, 2, 1) @ unexplained) ** 2).sum(axis=2) / values
        best = int(gains.sum(axis=1).argmax())
        corner = np.linalg.cholesky(vectors[best] * values[best] @ vectors[best].T)
        self.factor = np.block([[self.factor, np.zeros((len(cross), size))], [overlap[best], corner]])
        self.projected = np.vstack([self.projected, solve_triangular(corner, unexplained[best], lower=True)])
        units = slice(best * size, (best + 1) * size)
        self.W, self.shift = np.hstack([self.W, W[:, units]]), np.r_[self.shift, shift[units]]
        self.newest = problem._layer(W[:, units])

    def point(self) -> Point:
        solution = solve_triangular(self.factor, self.projected, lower=True, trans="T")
        U = sums.unshifted(solution, self.shift, self.problem.output_bias)
        return Point(self.W, U, max(self.total_square - float((self.projected**2).sum()), 0.0))
