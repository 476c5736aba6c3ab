"""Online learning, one row at a time, in several output layers with different forgetting factors.

The sums are exact, and the ridge is not forgotten with them. An inverse follows them by the rank-one update
of recursive least squares, in which the ridge does shrink. So the inverse only guides a refinement towards
the exact solution, and is made afresh before it strays: constant inputs cannot blow the weights up.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INNER, kernel

INVERSE_TEMPERATURES = 2.0 ** np.arange(-4, 6.1, 0.25)  # the inverse temperatures to choose from
SCORE, UPDATE, SOLVE = range(3)  # efforts: learn nothing; leave the ridge within the slack; or be exact
_LOSS_FORGETTING = 0.999  # the forgetting factor of the recorded losses
_HANDICAP = 1.05  # so that luck alone seldom puts a layer that forgets ahead of one that keeps every row
_SLACK = 1.4  # the inverse's ridge is within this factor of the true one, so a refinement gains 60% or more
_MAX_REFINEMENTS, _CONVERGED = 12, 1e-10
_DEPENDENT = 1e-11  # the share of its square below which a unit adds nothing to the earlier ones


class OnlineLayers(NamedTuple):
    """An output layer for each forgetting factor, along the first axis of each array.

    For a row r = [1, H − shift, T], `layers` @ r is Y − T. The leader has the least recent loss.
    """

    decay: np.ndarray  # the forgetting factor: what is left of the sums after one row
    ridge: np.ndarray
    sums: np.ndarray  # of rrᵀ
    layers: np.ndarray  # [Uᵀ, −I]
    inverses: np.ndarray  # of the penalised sums, padded with zeros for T
    ridge_left: np.ndarray  # the share of it in the inverse; 0 asks for a new inverse
    losses: np.ndarray  # on recent rows, before they were learned
    log_losses: np.ndarray  # likewise the leader's, at each inverse temperature
    bounds: np.ndarray  # of each target's classes among the outputs; empty in regression


@njit(**INNER)
def _rank_one(A: np.ndarray, kept: float, share: float, v: np.ndarray) -> None:
    """Set A to kept·A + share·vvᵀ."""
    for i in range(len(v)):
        scaled = share * v[i]
        for j in range(len(v)):
            A[i, j] = kept * A[i, j] + scaled * v[j]


@njit(**INNER)
def _invert(sums: np.ndarray, ridge: float, k: int, P: np.ndarray, v: np.ndarray) -> None:
    """Invert the first k rows of the penalised sums into P, by Gauss-Jordan sweeps.

    A dependent unit gets zeros, and so keeps its weights.
    """
    for i in range(len(P)):
        for j in range(len(P)):
            P[i, j] = -(sums[i, j] + (ridge if i == j > 0 else 0.0)) if i < k and j < k else 0.0
    for i in range(k):
        pivot = -P[i, i]
        for j in range(len(P)):
            v[j] = P[i, j]
            P[i, j] = P[j, i] = 0.0
        if pivot > _DEPENDENT * sums[i, i]:
            v[i] = 1.0
            _rank_one(P, 1.0, 1 / pivot, v)


@njit(**INNER)
def _refine(memories: OnlineLayers, m: int, times: int, slope: np.ndarray, move: np.ndarray) -> None:
    """Move layer m towards the exact solution of its sums, by iterative refinement."""
    sums = memories.sums[m]
    k = memories.layers.shape[2] - memories.layers.shape[1]
    for output in range(memories.layers.shape[1]):
        u = memories.layers[m, output]
        for _ in range(times):
            np.dot(sums, u, slope)
            for j in range(1, k):
                slope[j] += memories.ridge[m] * u[j]
            np.dot(memories.inverses[m], slope, move)
            for j in range(k):
                u[j] -= move[j]
            if np.dot(slope, move) * sums[0, 0] <= _CONVERGED * sums[k + output, k + output]:
                break


@njit(**INNER)
def _learn(memories: OnlineLayers, m: int, row: np.ndarray, weight: float, scratch: np.ndarray) -> bool:
    """Take a step of recursive least squares. Return False if it only made a new inverse instead."""
    decay = memories.decay[m]
    P = memories.inverses[m]
    layer = memories.layers[m]
    _rank_one(memories.sums[m], decay, weight, row)
    memories.ridge_left[m] *= decay
    if memories.ridge_left[m] * _SLACK < 1:
        memories.ridge_left[m] = _SLACK if decay < 1 else 1.0
        ridge = memories.ridge_left[m] * memories.ridge[m]
        _invert(memories.sums[m], ridge, len(row) - len(layer), P, scratch)
        return False
    np.dot(P, row, scratch)
    gain = weight / (decay + weight * np.dot(row, scratch))
    _rank_one(P, 1 / decay, -gain / decay, scratch)
    for output in range(len(layer)):
        error = np.dot(layer[output], row)
        for j in range(len(row)):
            layer[output, j] -= gain * error * scratch[j]
    return True


@njit(**INNER)
def _loss(y: np.ndarray, t: np.ndarray, bounds: np.ndarray) -> float:
    """Return a row's number of wrong classes or, in regression, its squared error."""
    loss = 0.0
    for target in range(len(bounds) - 1):
        predicted = bounds[target]
        for j in range(predicted, bounds[target + 1]):
            predicted = j if y[j] > y[predicted] else predicted
        loss += t[predicted] < 0
    for j in range(0 if len(bounds) else len(y)):
        loss += (y[j] - t[j]) ** 2
    return loss


@njit(**INNER)
def _calibrate(record: np.ndarray, bounds: np.ndarray, y: np.ndarray, t: np.ndarray, weight: float) -> None:
    for s in range(len(record)):
        record[s] *= _LOSS_FORGETTING
        for target in range(len(bounds) - 1):
            largest = -np.inf
            total = 0.0
            true_logit = 0.0
            for j in range(bounds[target], bounds[target + 1]):
                largest = max(largest, y[j])
            for j in range(bounds[target], bounds[target + 1]):
                total += np.exp(INVERSE_TEMPERATURES[s] * (y[j] - largest))
                true_logit += INVERSE_TEMPERATURES[s] * (y[j] - largest) * (t[j] > 0)
            record[s] += weight * (np.log(total) - true_logit)


@kernel
def calibrate(
    record: np.ndarray, bounds: np.ndarray, Y: np.ndarray, T: np.ndarray, weights: np.ndarray
) -> None:
    """Add to the record the log-loss that each inverse temperature gives these outputs."""
    for n in range(len(Y)):
        _calibrate(record, bounds, Y[n], T[n], weights[n])


@kernel
def report(memories: OnlineLayers, shift: np.ndarray, U: np.ndarray) -> tuple[int, float]:
    """Copy the leader's weights into U, with the bias last. Return the leader, and an inverse temperature.

    That is the least one within half a nat of the best, so that a run of right answers brings no certainty.
    """
    leader = memories.losses.argmin()
    record = memories.log_losses
    s = 0
    for output in range(U.shape[1]):
        layer = memories.layers[leader, output]
        U[-1, output] = layer[0]
        for j in range(len(shift)):
            U[j, output] = layer[1 + j]
            U[-1, output] -= shift[j] * layer[1 + j]
    enough = record.min() + 0.5
    while record[s] > enough:
        s += 1
    return int(leader), INVERSE_TEMPERATURES[s]


@kernel
def step(
    memories: OnlineLayers,
    shift: np.ndarray,
    H: np.ndarray,
    T: np.ndarray,
    weights: np.ndarray,
    effort: int,
    U: np.ndarray,
) -> tuple[int, float]:
    """Score every layer on each row in turn, learn the row unless the effort is SCORE, and `report`.

    The row weights may be empty.
    """
    outputs = T.shape[1]
    k = 1 + len(shift)
    losses = memories.losses
    y = np.empty(outputs)
    row = np.empty(k + outputs)
    slope = np.empty(k + outputs)
    move = np.empty(k + outputs)
    row[0] = 1.0
    leader = losses.argmin()
    for n in range(len(H)):
        t = T[n]
        weight = weights[n] if len(weights) else 1.0
        for j in range(1, len(row)):
            row[j] = H[n, j - 1] - shift[j - 1] if j < k else t[j - k]
        for m in range(len(losses)):
            for output in range(outputs):
                y[output] = np.dot(memories.layers[m, output], row) + t[output]
            handicap = _HANDICAP if memories.decay[m] < 1 else 1.0
            losses[m] = _LOSS_FORGETTING * losses[m] + handicap * weight * _loss(y, t, memories.bounds)
            if m == leader and len(memories.bounds):
                _calibrate(memories.log_losses, memories.bounds, y, t, weight)
        leader = losses.argmin()
        for m in range(0 if effort == SCORE else len(losses)):
            refinements = 0 if _learn(memories, m, row, weight, move) else 1
            if effort == SOLVE and m == leader:
                refinements = _MAX_REFINEMENTS
            if refinements:
                _refine(memories, m, refinements, slope, move)
    return report(memories, shift, U)
