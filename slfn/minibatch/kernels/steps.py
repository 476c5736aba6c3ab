"""Many mini-batch steps in one call, for the built-in additive units.

A large batch is cut in two. The leading thread offers the second half to a helper, and takes it back if no
helper has come for it, so a busy machine slows a fit down but cannot stall it. Either way the result is the
same to the last bit.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INNER, kernel
from slfn.core.kernels.units import SINE, activate, back_propagate
from slfn.minibatch.kernels.atomic import read, swap
from slfn.minibatch.kernels.batch import adam_step, noisy_rows, output_layer

BETAS = 0.9, 0.999
# What the threads' shared mailbox holds, if not the number of the step on offer.
IDLE, TAKEN, OVER = -1, -2, -3
_LEAST_PATIENCE = 2**21  # looks at the mailbox: about a millisecond


class Batches(NamedTuple):
    """Step s takes the rows order[cuts[s]:cuts[s + 1]], and reads the noise and the masks from places[s]."""

    X: np.ndarray
    T: np.ndarray
    row_weights: np.ndarray
    order: np.ndarray
    cuts: np.ndarray
    rates: np.ndarray
    noise: np.ndarray
    masks: np.ndarray
    pool_starts: np.ndarray

    def between(self, first: int, last: int) -> "Batches":
        """Return the steps from `first` up to `last`."""
        steps = slice(first, last)
        cuts = self.cuts[first : last + 1]
        return self._replace(cuts=cuts, rates=self.rates[steps], pool_starts=self.pool_starts[steps])


class NetworkState(NamedTuple):
    """W and U are views of `weights`. Each half of a batch has a loss, and slopes laid out likewise."""

    activation_code: int
    class_bounds: np.ndarray
    W: np.ndarray
    U: np.ndarray
    weights: np.ndarray
    gradients: np.ndarray
    losses: np.ndarray
    first_moment: np.ndarray
    second_moment: np.ndarray
    penalties: np.ndarray


@njit(**INNER)
def _gradient(net: NetworkState, batches: Batches, step: int, half: int) -> None:
    parts, first = len(net.losses), batches.cuts[step]
    count = batches.cuts[step + 1] - first
    skipped = count * half // parts
    rows = batches.order[first + skipped : first + count * (half + 1) // parts]
    X = np.empty((len(rows), len(net.W) - 1), net.W.dtype)
    noisy_rows(batches.X, rows, batches.noise[batches.pool_starts[step, 0] + skipped * X.shape[1] :], X)
    both_layers(net, batches, X, rows, batches.pool_starts[step, 1] + skipped * net.W.shape[1], half)


@njit(inline="always")
def both_layers(
    net: NetworkState, batches: Batches, X: np.ndarray, rows: np.ndarray, mask_at: int, half: int
) -> np.ndarray:
    """Sets the half's loss and slopes, for these rows' inputs X. Returns the slope for the units' inputs."""
    W, U = net.W, net.U
    H = np.empty((len(rows), W.shape[1]), W.dtype)
    np.dot(X, W[:-1], H)
    saved = H
    if net.activation_code == SINE:
        saved = H.copy()
        for i in range(len(H)):
            for j in range(H.shape[1]):
                saved[i, j] += W[-1, j]
    activate(net.activation_code, H, np.int64(0), W[-1], W[-1, :0])
    W_gradient, U_gradient = (
        net.gradients[half, : W.size].reshape(W.shape),
        net.gradients[half, W.size :].reshape(U.shape),
    )
    mask = batches.masks[mask_at:]
    E, net.losses[half] = output_layer(
        H, mask, U, batches.T, batches.row_weights, rows, net.class_bounds, U_gradient
    )
    back_propagate(net.activation_code, E, saved, W_gradient[-1])
    np.dot(X.T, E, W_gradient[:-1])
    return E


@njit(inline="always")
def _lead(net: NetworkState, batches: Batches, mailbox: np.ndarray) -> float:
    loss, slope, other = 0.0, net.gradients[0], net.gradients[-1]
    trained, halved = net.weights[: len(net.first_moment)], len(net.gradients) == 2
    for step in range(len(batches.rates)):
        if halved:
            swap(mailbox, IDLE, step)
        for half in range(len(net.gradients)):
            if half == 0 or swap(mailbox, step, IDLE):
                _gradient(net, batches, step, half)
        while read(mailbox) == TAKEN:
            pass
        loss += net.losses[0]
        if halved:
            loss += net.losses[1]
            for j in range(len(slope)):
                slope[j] += other[j]
        adam_step(
            trained, slope, net.first_moment, net.second_moment, net.penalties, batches.rates[step], *BETAS
        )
    return loss


@njit(inline="always")
def _help(net: NetworkState, batches: Batches, mailbox: np.ndarray) -> float:
    """Works on the halves on offer, until they end or the leader seems to have lost its core."""
    waited, patience = 0, _LEAST_PATIENCE + len(net.weights) * (batches.cuts[1] - batches.cuts[0]) // 8
    while waited < patience:
        step, waited = read(mailbox), waited + 1
        if step == OVER:
            break
        if step >= 0 and swap(mailbox, step, TAKEN):
            _gradient(net, batches, step, np.int64(1))
            swap(mailbox, TAKEN, IDLE)
            waited = 0
    return 0.0


@kernel
def take_steps(net: NetworkState, batches: Batches, mailbox: np.ndarray, leads: bool) -> float:
    """Returns the summed loss to the leader. One kernel for both threads compiles faster than two."""
    if leads:
        return _lead(net, batches, mailbox)
    return _help(net, batches, mailbox)
