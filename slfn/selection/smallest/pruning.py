"""Taking units and inputs out of a network, so that those that stay make up for them by least squares."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from slfn.core.network import outputs
from slfn.core.problem import Problem
from slfn.core.protocols import Point
from slfn.core.rows.weights import given_weights
from slfn.training.problem import network_at

# As shares of the mean variance: they keep a near copy from standing in with huge weights.
_UNIT_RIDGE, _INPUT_RIDGE = 1e-6, 1e-3
MOST_INPUTS = 2048  # among which to look for needless columns
_RANKING_ROWS = 512
_MISSES = 3  # columns that prove needed, after which those that rank higher are taken to be needed too


class _Regression:
    """Weighted least squares on some of the columns of A."""

    def __init__(
        self, A: np.ndarray, weights: np.ndarray, bias: bool, share: float, ridge: float = 0
    ) -> None:
        self.shares, self.bias = weights / weights.sum(), bias
        self.mean = self.shares @ A * bias
        self.centred = A - self.mean
        self.gram = (self.centred.T * self.shares) @ self.centred
        self.gram += max(ridge, share * (self.gram.diagonal().mean() or 1)) * np.eye(len(self.gram))

    def moments(self, Y: np.ndarray) -> np.ndarray:
        return self.centred.T @ (self.shares[:, None] * Y)

    def solved(self, kept: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """The weights, bias last, that best make Y of these columns."""
        B = np.linalg.solve(self.gram[np.ix_(kept, kept)], self.moments(Y)[kept])
        return np.vstack([B, self.shares @ Y * self.bias - self.mean[kept] @ B])


def _on_units(problem: Problem, H: np.ndarray, Y: np.ndarray) -> _Regression:
    """Rows count by how much the loss minds a change in their outputs Y."""
    rows = problem.examples
    curvature = np.nan_to_num(problem.loss.curvature(Y, rows.T), posinf=0).clip(0).mean(axis=1)
    weights = given_weights(rows) * (curvature + (0.1 * curvature.mean() or 1))
    ridge = problem.ridge / problem.weight
    return _Regression(H.astype(np.float64), weights, problem.output_bias, _UNIT_RIDGE, ridge)


def with_units(problem: Problem, point: Point, units: int) -> Point:
    """Drops, one at a time, the unit that the others best make up for, as Optimal Brain Surgeon does."""
    H = problem.hidden_outputs(problem.examples.X, point.W)
    regression = _on_units(problem, H, Y := outputs(H, point.U))
    inverse, kept = np.linalg.inv(regression.gram), np.arange(H.shape[1])
    U, diagonal = inverse @ regression.moments(Y), inverse.diagonal().copy()
    # For the units that are still kept, the inverse is that less updatesᵀ·updates.
    updates = np.empty((len(kept) - units, len(kept)))
    for step in range(len(updates)):
        least = kept[np.argmin((U[kept] ** 2).sum(axis=1) / diagonal[kept])]
        row = inverse[least] - updates[:step, least] @ updates[:step]
        U -= np.outer(row / row[least], U[least])
        updates[step] = row / np.sqrt(row[least])
        diagonal, kept = diagonal - updates[step] ** 2, kept[kept != least]
    return replace(point, W=point.W[:, kept], U=regression.solved(kept, Y))


def doubled(problem: Problem, point: Point, rng: np.random.Generator) -> Point:
    """With as many new units again, which the outputs do not read yet."""
    new, U = problem.sample(rng, point.W.shape[1]), point.U
    return replace(point, W=np.hstack([point.W, new]), U=np.vstack([U[:-1], np.zeros_like(U[:-1]), U[-1]]))


class InputPruner:
    """For one network. `columns` says which of the user's columns each of its inputs comes from."""

    def __init__(self, problem: Problem, point: Point, columns: np.ndarray) -> None:
        self.problem, self.point, self.columns = problem, point, columns
        rows = problem.examples
        self.regression = _Regression(rows.X.astype(np.float64), given_weights(rows), True, _INPUT_RIDGE)

    @cached_property
    def _hidden(self) -> np.ndarray:
        return self.problem.hidden_outputs(self.problem.examples.X, self.point.W)

    def without(self, dropped: list[int]) -> Point:
        """The network on the inputs of the other columns."""
        problem, point, X = self.problem, self.point, self.problem.examples.X
        kept = np.flatnonzero(~(lost := np.isin(self.columns, dropped)))
        W, U = point.W[np.r_[kept, -1]], point.U.copy()
        if not problem.radial:
            W += self.regression.solved(kept, X[:, lost]) @ point.W[:-1][lost]
        if problem.radial or problem.loss.least_squares:  # a solved U suits its very units alone
            H, Y = problem.hidden_outputs(X[:, kept], W), outputs(self._hidden, point.U)
            # The change alone is solved for, since the ridge has shrunk Y once already.
            U += _on_units(problem, H, Y).solved(np.arange(H.shape[1]), Y - outputs(H, U))
        return replace(point, W=W, U=U)

    def needless(self, can_spare: Callable[[list[int]], bool]) -> list[int]:
        """Columns that can go together, tried from the least useful on, in runs that double."""
        waiting, dropped, run, misses = self.ranked()[:-1], list[int](), 1, 0
        while waiting and misses < _MISSES:
            if can_spare(dropped + waiting[:run]):
                dropped, waiting, run = dropped + waiting[:run], waiting[run:], 2 * run
            elif run > 1:
                run = 1
            else:
                waiting, misses = waiting[1:], misses + 1
        return dropped

    def ranked(self) -> list[int]:
        """By how far the outputs move when a column gives way to its regression on the others."""
        network, X = network_at(self.problem, self.point), self.problem.examples.X[:_RANKING_ROWS]
        inverse = np.linalg.inv(self.regression.gram)
        Y, unexplained = network.outputs(X), self.regression.centred[:_RANKING_ROWS] @ inverse

        def change(column: int) -> float:
            own, guessed = np.flatnonzero(self.columns == column), X.copy()
            guessed[:, own] -= unexplained[:, own] @ np.linalg.inv(inverse[np.ix_(own, own)])
            return float(((network.outputs(guessed) - Y) ** 2).sum())

        return sorted(np.unique(self.columns).tolist(), key=change)
