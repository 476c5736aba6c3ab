"""Many mini-batch steps in one call, for the built-in additive units.

A large batch is cut in two. The leading thread offers the second half to a helper thread, and takes it back
if no helper has come for it, so a busy machine slows a fit down but cannot stall it. Either way the result is
the same to the last bit.
"""

import operator
from typing import NamedTuple

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INNER, kernel
from slfn.core.kernels.elementwise import in_place
from slfn.core.kernels.units import SINE, apply_activation, times_slope
from slfn.minibatch.kernels.atomic import read, swap
from slfn.minibatch.kernels.batch import Objective, adam_step, noisy_rows, output_layer

BETAS = 0.9, 0.999
# The threads share a mailbox, which holds one of these or the number of the step on offer.
IDLE, TAKEN, OVER = -1, -2, -3
_MIN_PATIENCE = 2**21  # looks at the mailbox: about a millisecond
_multiply = in_place(operator.mul)
_copy = in_place(lambda _, source: source)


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
    W_gradients: tuple[np.ndarray, np.ndarray]  # views of its first and its last row
    U_gradients: tuple[np.ndarray, np.ndarray]
    losses: np.ndarray  # one for each half
    first_moment: np.ndarray  # these three end before the output bias if that is not trained
    second_moment: np.ndarray
    penalties: np.ndarray
    signs: np.ndarray  # see `adam_step`


class Workspace(NamedTuple):
    """The arrays that a step overwrites. The first five have a row for each row of a batch."""

    inputs: np.ndarray  # and a column of ones after them, for the biases
    H: np.ndarray
    saved: np.ndarray  # what the activation's slope is a function of, where H cannot keep it
    E: np.ndarray  # the gradient for the units' inputs
    Y: np.ndarray
    transposed: np.ndarray  # halves × outputs × units


@njit(**INNER)
def _half_gradient(net: NetworkState, space: Workspace, batches: Batches, step: int, half: int) -> None:
    halves = len(net.losses)
    first = batches.cuts[step]
    count = batches.cuts[step + 1] - first
    top = count * half // halves
    bottom = count * (half + 1) // halves
    rows = batches.order[first + top : first + bottom]
    inputs = space.inputs[top:bottom]
    noise = batches.noise[batches.pool_starts[step, 0] + top * batches.X.shape[1] :]
    mask = batches.masks[batches.pool_starts[step, 1] + top * net.W.shape[1] :]
    noisy_rows(batches.X, rows, noise, inputs)
    np.dot(inputs, net.W, space.H[top:bottom])  # by BLAS, since this layer may be large
    net.losses[half] = forward_and_back(net, space, batches.objective, rows, mask, top, half)
    np.dot(inputs.T, space.E[top:bottom], net.W_gradients[half])


@njit(inline="always")
def forward_and_back(
    net: NetworkState,
    space: Workspace,
    objective: Objective,
    rows: np.ndarray,
    mask: np.ndarray,
    top: int,
    half: int,
) -> float:
    """Go from the units' inputs, in `space.H`, to their gradient and that for U. Return the loss.

    These rows lie in the workspace from `top` on. `mask` is dropout's, and may be empty.
    """
    bottom = top + len(rows)
    H = space.H[top:bottom]
    E = space.E[top:bottom]
    saves_inputs = net.activation_code == SINE  # its slope does not follow from its value
    saved = space.saved[top:bottom] if saves_inputs or len(mask) else H
    if saves_inputs:
        _copy(0, (saved, H))
    apply_activation(net.activation_code, (H,))
    if len(mask):
        if not saves_inputs:
            _copy(0, (saved, H))
        _multiply(0, (H, mask))
    Y = space.Y[top:bottom]
    loss = output_layer(H, net.U, objective, rows, E, net.U_gradients[half], Y, space.transposed[half])
    if len(mask):
        _multiply(0, (E, mask))
    times_slope(net.activation_code, (E, saved))
    return loss


@njit(inline="always")
def _lead(net: NetworkState, space: Workspace, batches: Batches, mailbox: np.ndarray) -> float:
    loss = 0.0
    gradient = net.gradients[0]
    second_half = net.gradients[-1]
    halved = len(net.gradients) == 2
    for step in range(len(batches.rates)):
        if halved:
            swap(mailbox, IDLE, step)
        for half in range(len(net.gradients)):
            if half == 0 or swap(mailbox, step, IDLE):
                _half_gradient(net, space, batches, step, half)
        while read(mailbox) == TAKEN:
            pass
        loss += net.losses[0]
        if halved:
            loss += net.losses[1]
            for j in range(len(gradient)):
                gradient[j] += second_half[j]
        rate = batches.rates[step]
        adam_step(
            net.weights, gradient, net.first_moment, net.second_moment, net.penalties, net.signs, rate, BETAS
        )
    return loss


@njit(inline="always")
def _help(net: NetworkState, space: Workspace, batches: Batches, mailbox: np.ndarray) -> float:
    """Work on the halves on offer, until they end or the leader seems to have lost its core."""
    patience = _MIN_PATIENCE + len(net.weights) * (batches.cuts[1] - batches.cuts[0]) // 8
    waited = 0
    while waited < patience:
        step = read(mailbox)
        waited += 1
        if step == OVER:
            break
        if step >= 0 and swap(mailbox, step, TAKEN):
            _half_gradient(net, space, batches, step, np.int64(1))
            swap(mailbox, TAKEN, IDLE)
            waited = 0
    return 0.0


@kernel
def take_steps(
    net: NetworkState, space: Workspace, batches: Batches, mailbox: np.ndarray, leads: bool
) -> float:
    """Take all the steps, as the leading thread or as its helper. The leader gets the summed loss."""
    if leads:  # one kernel for both threads compiles faster than two
        return _lead(net, space, batches, mailbox)
    return _help(net, space, batches, mailbox)
