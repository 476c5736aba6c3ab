"""Pruning a network's units and inputs. Those that stay make up for the others, by least squares."""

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
_MOST_FAILURES = 3  # columns that prove needed, after which those that rank higher are taken to be needed too


class _Regression:
    """Weighted least squares on some of the columns of A."""

    def __init__(
        self, A: np.ndarray, weights: np.ndarray, bias: bool, share: float, ridge: float = 0
    ) -> None:
        self.shares = weights / weights.sum()
        self.bias = bias
        self.mean = self.shares @ A * bias
        self.centred = A - self.mean
        self.gram = (self.centred.T * self.shares) @ self.centred
        self.gram += max(ridge, share * (self.gram.diagonal().mean() or 1)) * np.eye(len(self.gram))

    def moments(self, Y: np.ndarray) -> np.ndarray:
        """Return the weighted covariance of each column of A with each column of Y."""
        return self.centred.T @ (self.shares[:, None] * Y)

    def solved(self, kept: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Return the weights, with the bias last, that best predict Y from the columns `kept`."""
        B = np.linalg.solve(self.gram[np.ix_(kept, kept)], self.moments(Y)[kept])
        return np.vstack([B, self.shares @ Y * self.bias - self.mean[kept] @ B])


def _on_units(problem: Problem, H: np.ndarray, Y: np.ndarray) -> _Regression:
    """Set up a regression on the hidden outputs, with rows weighted by the loss's curvature at Y."""
    rows = problem.examples
    curvature = np.nan_to_num(problem.loss.curvature(Y, rows.T), posinf=0).clip(0).mean(axis=1)
    weights = given_weights(rows) * (curvature + (0.1 * curvature.mean() or 1))
    ridge = problem.ridge / problem.weight
    return _Regression(H.astype(np.float64), weights, problem.output_bias, _UNIT_RIDGE, ridge)


def with_units(problem: Problem, point: Point, units: int) -> Point:
    """Prune to this many units, by dropping the one that the others best replace (Optimal Brain Surgeon)."""
    H = problem.hidden_outputs(problem.examples.X, point.W)
    Y = outputs(H, point.U)
    regression = _on_units(problem, H, Y)
    inverse = np.linalg.inv(regression.gram)
    diagonal = inverse.diagonal().copy()
    U = inverse @ regression.moments(Y)
    kept = np.arange(H.shape[1])
    # For the units that are still kept, the inverse is that less updatesᵀ·updates.
    updates = np.empty((len(kept) - units, len(kept)))
    for step in range(len(updates)):
        saliency = (U[kept] ** 2).sum(axis=1) / diagonal[kept]
        dropped = kept[np.argmin(saliency)]
        row = inverse[dropped] - updates[:step, dropped] @ updates[:step]
        U -= np.outer(row / row[dropped], U[dropped])
        updates[step] = row / np.sqrt(row[dropped])
        diagonal -= updates[step] ** 2
        kept = kept[kept != dropped]
    return replace(point, W=point.W[:, kept], U=regression.solved(kept, Y))


def doubled(problem: Problem, point: Point, rng: np.random.Generator) -> Point:
    """Double the number of units. The new ones start with output weights of 0."""
    new, U = problem.sample(rng, point.W.shape[1]), point.U
    return replace(point, W=np.hstack([point.W, new]), U=np.vstack([U[:-1], np.zeros_like(U[:-1]), U[-1]]))


class InputPruner:
    """Prunes one network's inputs. `columns` gives the user's column behind each of them."""

    def __init__(self, problem: Problem, point: Point, columns: np.ndarray) -> None:
        self.problem = problem
        self.point = point
        self.columns = columns
        rows = problem.examples
        self.regression = _Regression(rows.X.astype(np.float64), given_weights(rows), True, _INPUT_RIDGE)

    @cached_property
    def _hidden(self) -> np.ndarray:
        return self.problem.hidden_outputs(self.problem.examples.X, self.point.W)

    def without(self, dropped: list[int]) -> Point:
        """Return the weights of the network without these columns."""
        problem, point, X = self.problem, self.point, self.problem.examples.X
        lost = np.isin(self.columns, dropped)
        kept = np.flatnonzero(~lost)
        W = point.W[np.r_[kept, -1]]
        U = point.U.copy()
        if not problem.radial:
            W += self.regression.solved(kept, X[:, lost]) @ point.W[:-1][lost]
        if problem.radial or problem.loss.least_squares:  # a solved U suits its very units alone
            H = problem.hidden_outputs(X[:, kept], W)
            Y = outputs(self._hidden, point.U)
            # The change alone is solved for, since the ridge has shrunk Y once already.
            U += _on_units(problem, H, Y).solved(np.arange(H.shape[1]), Y - outputs(H, U))
        return replace(point, W=W, U=U)

    def needless(self, can_spare: Callable[[list[int]], bool]) -> list[int]:
        """Find columns that can be dropped together. The least useful go first, in batches that double."""
        untried = self.ranked()[:-1]
        dropped: list[int] = []
        batch = 1
        failures = 0
        while untried and failures < _MOST_FAILURES:
            if can_spare(dropped + untried[:batch]):
                dropped += untried[:batch]
                untried = untried[batch:]
                batch *= 2
            elif batch > 1:
                batch = 1
            else:
                untried = untried[1:]
                failures += 1
        return dropped

    def ranked(self) -> list[int]:
        """Sort the columns by how far the outputs move when each is predicted from the others."""
        network, X = network_at(self.problem, self.point), self.problem.examples.X[:_RANKING_ROWS]
        inverse = np.linalg.inv(self.regression.gram)
        Y = network.outputs(X)
        unexplained = self.regression.centred[:_RANKING_ROWS] @ inverse

        def change(column: int) -> float:
            inputs = np.flatnonzero(self.columns == column)
            guessed = X.copy()
            guessed[:, inputs] -= unexplained[:, inputs] @ np.linalg.inv(inverse[np.ix_(inputs, inputs)])
            return float(((network.outputs(guessed) - Y) ** 2).sum())

        return sorted(np.unique(self.columns).tolist(), key=change)
