"""Many mini-batch steps in one call, for the built-in additive units.

A large batch is cut in two. The leading thread offers the second half to a helper thread, and takes it back
if no helper has come for it, so a busy machine slows a fit down but cannot stall it. Either way the result is
the same to the last bit.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INNER, kernel
from slfn.core.kernels.units import SINE, activate, back_propagate
from slfn.minibatch.kernels.atomic import read, swap
from slfn.minibatch.kernels.batch import Objective, adam_step, keep_signs, noisy_rows, output_layer

BETAS = 0.9, 0.999
# The threads share a mailbox, which holds one of these or the number of the step on offer.
IDLE, TAKEN, OVER = -1, -2, -3
_MIN_PATIENCE = 2**21  # looks at the mailbox: about a millisecond


class Batches(NamedTuple):
    """A run of steps on a pool of rows.

    Step s takes the rows order[cuts[s]:cuts[s + 1]], and reads the noise and the masks from pool_starts[s].
    """

    X: np.ndarray
    objective: Objective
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
    """A network's weights, and what Adam keeps for each of them."""

    activation_code: int
    W: np.ndarray  # a view of `weights`
    U: np.ndarray  # likewise
    weights: np.ndarray
    gradients: np.ndarray  # a row for each half of a batch
    losses: np.ndarray  # one for each half
    first_moment: np.ndarray  # these three end before the output bias if that is not trained
    second_moment: np.ndarray
    penalties: np.ndarray
    signs: np.ndarray  # see `keep_signs`


@njit(**INNER)
def _half_gradient(net: NetworkState, batches: Batches, step: int, half: int) -> None:
    halves = len(net.losses)
    first = batches.cuts[step]
    count = batches.cuts[step + 1] - first
    skipped = count * half // halves
    rows = batches.order[first + skipped : first + count * (half + 1) // halves]
    X = np.empty((len(rows), len(net.W) - 1), net.W.dtype)
    noise_start = batches.pool_starts[step, 0] + skipped * X.shape[1]
    mask_start = batches.pool_starts[step, 1] + skipped * net.W.shape[1]
    noisy_rows(batches.X, rows, batches.noise[noise_start:], X)
    both_layers(net, batches, X, rows, mask_start, half)


@njit(inline="always")
def both_layers(
    net: NetworkState, batches: Batches, X: np.ndarray, rows: np.ndarray, mask_start: int, half: int
) -> np.ndarray:
    """Set a half's loss and gradients, for its rows' inputs X. Return the gradient for the units' inputs."""
    W, U = net.W, net.U
    H = np.empty((len(rows), W.shape[1]), W.dtype)
    np.dot(X, W[:-1], H)
    saved = H
    if net.activation_code == SINE:  # its slope does not follow from its value
        saved = H.copy()
        for i in range(len(H)):
            for j in range(H.shape[1]):
                saved[i, j] += W[-1, j]
    activate(net.activation_code, H, np.int64(0), W[-1], W[-1, :0])
    W_gradient = net.gradients[half, : W.size].reshape(W.shape)
    U_gradient = net.gradients[half, W.size :].reshape(U.shape)
    E, loss = output_layer(H, batches.masks[mask_start:], U, batches.objective, rows, U_gradient)
    net.losses[half] = loss
    back_propagate(net.activation_code, E, saved, W_gradient[-1])
    np.dot(X.T, E, W_gradient[:-1])
    return E


@njit(inline="always")
def update_network(net: NetworkState, rate: float, beta1: float, beta2: float) -> None:
    """Take an Adam step along the first row of gradients, and restore any constrained signs."""
    trained = net.weights[: len(net.penalties)]
    adam_step(
        trained, net.gradients[0], net.first_moment, net.second_moment, net.penalties, rate, beta1, beta2
    )
    keep_signs(net.weights, net.signs)


@njit(inline="always")
def _lead(net: NetworkState, batches: Batches, mailbox: np.ndarray) -> float:
    loss = 0.0
    gradient = net.gradients[0]
    second_half = net.gradients[-1]
    halved = len(net.gradients) == 2
    for step in range(len(batches.rates)):
        if halved:
            swap(mailbox, IDLE, step)
        for half in range(len(net.gradients)):
            if half == 0 or swap(mailbox, step, IDLE):
                _half_gradient(net, batches, step, half)
        while read(mailbox) == TAKEN:
            pass
        loss += net.losses[0]
        if halved:
            loss += net.losses[1]
            for j in range(len(gradient)):
                gradient[j] += second_half[j]
        update_network(net, batches.rates[step], BETAS[0], BETAS[1])
    return loss


@njit(inline="always")
def _help(net: NetworkState, batches: Batches, mailbox: np.ndarray) -> float:
    """Work on the halves on offer, until they end or the leader seems to have lost its core."""
    patience = _MIN_PATIENCE + len(net.weights) * (batches.cuts[1] - batches.cuts[0]) // 8
    waited = 0
    while waited < patience:
        step = read(mailbox)
        waited += 1
        if step == OVER:
            break
        if step >= 0 and swap(mailbox, step, TAKEN):
            _half_gradient(net, batches, step, np.int64(1))
            swap(mailbox, TAKEN, IDLE)
            waited = 0
    return 0.0


@kernel
def take_steps(net: NetworkState, batches: Batches, mailbox: np.ndarray, leads: bool) -> float:
    """Take all the steps, as the leading thread or as its helper. The leader gets the summed loss."""
    if leads:  # one kernel for both threads compiles faster than two
        return _lead(net, batches, mailbox)
    return _help(net, batches, mailbox)
