"""Adam's state and steps: in one compiled loop, or from Python where a plugin has no kernel."""

import threading
from itertools import count

import numpy as np

from slfn.core.kernels import NO_KERNEL
from slfn.core.kernels.vectors import aligned_zeros
from slfn.core.network import outputs
from slfn.core.passes import output_gradient, times_transposed
from slfn.core.problem import Problem
from slfn.core.protocols import Block, Point
from slfn.core.rows.batches import take
from slfn.core.rows.threads import helped_by
from slfn.core.rows.weights import given_weights
from slfn.minibatch import monotone
from slfn.minibatch.constraints import Constraints
from slfn.minibatch.kernels.batch import Objective, adam_step, noisy_rows, output_layer
from slfn.minibatch.kernels.losses import LOSS_CODES, LOSS_PARAMETERS
from slfn.minibatch.kernels.steps import BETAS, IDLE, OVER, Batches, NetworkState, Workspace, take_steps

_NOISE_POOL = 2**18
# Work is rows × weights. A smaller batch loses more by being cut in two than a second thread gains.
_HALVED_ROWS, _HALVED_WORK = 128, 2**20
_WORK_PER_CALL = 2**30  # about a tenth of a second, for which Ctrl-C must wait
_MIN_WORK = 2**16  # however small, a step takes about this long
_FIRST_PAUSE = 1e-4  # seconds


class AdamStepper:
    """Trains both layers of a network with Adam, on batches of up to `size` rows.

    All weights lie in one vector, so that a single kernel call updates them. The penalties are those of
    `slfn.algorithms.adam.Adam`.
    """

    betas = BETAS
    shares_batches = True  # with a second thread

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        size: int,
        decay: float = 0.0,
        noise: float = 0.0,
        dropout: float = 0.0,
        adversarial: float = 0.0,
    ) -> None:
        self.problem = problem
        self.rng = rng
        self.size = size
        self.steps_taken = 0
        W = problem.sample(rng)
        self.constraints = Constraints(problem, W)
        weights, signs = self._initial_weights(self.constraints.trained(W))
        layer = self.constraints.layer(self._layers(weights)[0])
        has_kernels = layer.code != NO_KERNEL and not layer.radial and problem.loss.kernel is not None
        self.compiled = has_kernels and not adversarial and not self.constraints
        self.net = self._initial_state(weights, signs, layer.code, decay)
        self.space = self._workspace(problem.inputs + 1)
        self.adversarial_radius = adversarial * problem.input_moments[1] ** 0.5
        # Each row's loss counts 1/size, so a batch's gradient estimates that of the mean loss.
        self.loss_scale = 1 / size * problem.rows / problem.weight
        self.noise = self._noise_pool(noise)
        self.masks = self._dropout_pool(dropout)

    @np.errstate(all="ignore")  # the training loop reports a start that is not finite
    def starting_loss(self) -> float:
        """Estimate the summed loss of all rows from one batch."""
        problem = self.problem
        batch = take(problem.examples, slice(self.size))
        H = self.constraints.layer(self.net.W).forward(batch.X).H
        Y = problem.loss.with_offsets(outputs(H, self.constraints.output_weights(self.net.U)), batch)
        return float(given_weights(batch) @ problem.loss.value(Y, batch.T)) * problem.rows / len(Y)

    def train(self, pool: Block, order: np.ndarray, cuts: np.ndarray, rates: np.ndarray) -> float:
        """Take a step at each learning rate, on the rows of `order` between two cuts. Return their loss."""
        sizes = np.diff(cuts)
        if sizes.max(initial=0) > self.size:  # the kernels check no bounds
            raise ValueError(f"A batch has more than the {self.size} rows that the stepper was made for.")
        step_numbers = self.steps_taken + np.arange(1, len(rates) + 1)
        self.steps_taken += len(rates)
        beta1, beta2 = self.betas
        bias_correction = (1 - beta2**step_numbers) ** 0.5 / (1 - beta1**step_numbers)
        rates = rates * bias_correction
        starts = self._pool_starts(sizes)
        batches = Batches(pool.X, self._objective(pool), order, cuts, rates, self.noise, self.masks, starts)
        steps_per_call = max(1, _WORK_PER_CALL // max(self.size * len(self.net.weights), _MIN_WORK))
        run = self._compiled_steps if self.compiled else self._python_steps
        loss = 0.0
        for first in range(0, len(rates), steps_per_call):
            loss += run(batches.between(first, first + steps_per_call))
        return loss / self.loss_scale

    def point(self, loss: float) -> Point:
        """Return a copy of the network so far."""
        W, U = self._layers(self.net.weights.astype(np.float64))
        W, U = self.constraints.hidden_weights(W), self.constraints.output_weights(U)
        return Point(W, U, loss, self.problem.loss.link)

    def _initial_weights(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the vector of weights, and the signs that they must keep: none, without a constraint."""
        problem = self.problem
        # The fused losses have targets that are centred on zero; a count or a quantile may lie far from it.
        is_centred = problem.loss.fused and problem.examples.offsets is None
        bias = np.zeros(problem.outputs) if is_centred else problem.constant * problem.output_bias
        normal = self.rng.standard_normal((problem.hidden, problem.outputs))
        U = problem.start.U if problem.start else np.vstack([normal * 0.3 / problem.hidden**0.5, bias])
        signs = np.zeros(0)
        if monotone.is_constrained(problem):
            W, U, signs = monotone.constrained_start(problem, W, U)
        weights = aligned_zeros((W.size + U.size,), problem.dtype)
        weights[:] = np.append(W, U)
        return weights, signs.astype(problem.dtype)

    def _initial_state(
        self, weights: np.ndarray, signs: np.ndarray, activation_code: int, decay: float
    ) -> NetworkState:
        problem = self.problem
        first_moment, second_moment, penalties = np.zeros((3, len(weights)), weights.dtype)
        W_penalties, U_penalties = self._layers(penalties)
        W_penalties[:-1] = 2 * decay / problem.weight
        U_penalties[:-1] = 2 * (decay + problem.ridge) / problem.weight
        trained = slice(None if problem.output_bias else -problem.outputs)
        is_large = self.size >= _HALVED_ROWS and self.size * len(weights) >= _HALVED_WORK
        halves = 2 if self.compiled and self.shares_batches and is_large else 1
        W, U = self._layers(weights)
        gradients = aligned_zeros((halves, len(weights)), weights.dtype)
        first_half, last_half = self._layers(gradients[0]), self._layers(gradients[-1])
        return NetworkState(
            activation_code=activation_code,
            W=W,
            U=U,
            weights=weights,
            gradients=gradients,
            W_gradients=(first_half[0], last_half[0]),
            U_gradients=(first_half[1], last_half[1]),
            losses=np.zeros(halves),
            first_moment=first_moment[trained],
            second_moment=second_moment[trained],
            penalties=penalties[trained],
            signs=signs,
        )

    def _workspace(self, columns: int) -> Workspace:
        """Make the arrays that the kernels overwrite, with this many columns for the inputs."""
        problem, dtype = self.problem, self.problem.dtype
        inputs = aligned_zeros((self.size, columns), dtype)
        inputs[:, problem.inputs] = 1
        H, saved, E = (aligned_zeros((self.size, problem.hidden), dtype) for _ in range(3))
        Y = np.zeros((self.size, problem.outputs), dtype)
        transposed = aligned_zeros((len(self.net.gradients), problem.outputs, problem.hidden), dtype)
        return Workspace(inputs, H, saved, E, Y, transposed)

    def _layers(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """View a vector that is laid out like the weights as W and U."""
        problem = self.problem
        cut = len(vector) - (problem.hidden + 1) * problem.outputs
        return vector[:cut].reshape(-1, problem.hidden), vector[cut:].reshape(-1, problem.outputs)

    def _noise_pool(self, noise: float) -> np.ndarray:
        """Draw the input noise once: fresh normal numbers would cost more than the step itself."""
        problem = self.problem
        deviation = noise * np.sqrt(problem.input_moments[1] / problem.inputs)
        count = self.size * problem.inputs + min(_NOISE_POOL, 4 * problem.rows * problem.inputs)
        normal = self.rng.standard_normal(count if deviation else 0, np.float32)
        return (deviation * normal).astype(problem.dtype)

    def _dropout_pool(self, dropout: float) -> np.ndarray:
        draws = self.rng.random(self.size * self.problem.hidden + _NOISE_POOL if dropout else 0)
        return ((draws < 1 - dropout) / (1 - dropout)).astype(self.problem.dtype)

    def _pool_starts(self, sizes: np.ndarray) -> np.ndarray:
        """Draw the places at which batches of these sizes start to read the noise and the dropout masks."""
        starts = np.zeros((len(sizes), 2), np.int64)
        pools = (self.noise, self.problem.inputs), (self.masks, self.problem.hidden)
        for column, (pool, width) in enumerate(pools):
            if len(pool):
                starts[:, column] = self.rng.random(len(sizes)) * (len(pool) - sizes * width)
        return starts

    def _objective(self, pool: Block) -> Objective:
        problem = self.problem
        dtype = self.net.W.dtype
        name, values = problem.loss.kernel or (None, ())
        parameters = np.zeros((LOSS_PARAMETERS, problem.outputs))
        for index, value in enumerate(values):
            parameters[index] = value
        offsets = problem.loss.pending_offsets(pool)
        return Objective(
            loss_code=NO_KERNEL if name is None else LOSS_CODES[name],
            parameters=parameters,
            class_bounds=np.array(problem.class_bounds, np.int64),
            T=pool.T,
            offsets=np.zeros((0, 0), dtype) if offsets is None else np.ascontiguousarray(offsets, dtype),
            row_weights=(self.loss_scale * given_weights(pool)).astype(dtype),
        )

    def _compiled_steps(self, batches: Batches) -> float:
        mailbox = np.full(1, IDLE)
        if len(self.net.gradients) == 1:
            return take_steps(self.net, self.space, batches, mailbox, True)

        finished = threading.Event()

        def helper() -> None:
            # The kernel returns if the leader seems to have no core, as when both woke on the same one.
            pauses = (_FIRST_PAUSE * 2**attempt for attempt in count())
            while not finished.wait(next(pauses)):
                take_steps(self.net, self.space, batches, mailbox, False)

        with helped_by(helper):
            try:
                return take_steps(self.net, self.space, batches, mailbox, True)
            finally:
                finished.set()
                mailbox[0] = OVER

    def _python_steps(self, batches: Batches) -> float:
        loss = 0.0
        for step, (noise_start, mask_start) in enumerate(batches.pool_starts):
            rows = batches.order[batches.cuts[step] : batches.cuts[step + 1]]
            noise = self.noise[noise_start:]
            mask = self.masks[mask_start:]
            loss += self._step(batches, rows, noise, mask, batches.rates[step])
        return loss

    def _step(
        self, batches: Batches, rows: np.ndarray, noise: np.ndarray, mask: np.ndarray, rate: float
    ) -> float:
        X = np.empty((len(rows), self.problem.inputs), self.problem.dtype)
        noisy_rows(batches.X, rows, noise, X)
        loss, _ = self._adversarial_gradient(X, mask, batches, rows)
        net = self.net
        moments = net.first_moment, net.second_moment
        adam_step(net.weights, net.gradients[0], *moments, net.penalties, net.signs, rate, BETAS)
        return loss

    @np.errstate(all="ignore")
    def _adversarial_gradient(
        self, X: np.ndarray, mask: np.ndarray, batches: Batches, rows: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Move each row of X in the direction that raises its loss most, and then call `_gradient`."""
        if self.adversarial_radius:
            _, E = self._gradient(X, mask, batches, rows)
            layer = self.constraints.layer(self.net.W)
            ascent = layer.input_gradient(X, E).astype(np.float64)
            X += self.adversarial_radius * ascent / (np.linalg.norm(ascent, axis=1, keepdims=True) + 1e-300)
        return self._gradient(X, mask, batches, rows)

    @np.errstate(all="ignore")  # the training loop reports divergence
    def _gradient(
        self, X: np.ndarray, mask: np.ndarray, batches: Batches, rows: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Set the weights' gradients for a batch. Return its loss, and the gradient for the units' inputs."""
        net = self.net
        layer = self.constraints.layer(net.W)
        hidden = layer.forward(X)
        kept = mask[: hidden.H.size].reshape(hidden.H.shape) if len(mask) else None
        H = np.require(hidden.H, requirements="W") if kept is None else hidden.H * kept
        loss, E = self._output_layer(H, self.constraints.output_weights(net.U), batches.objective, rows)
        if kept is not None:
            E *= kept
        net.W_gradients[0][:] = layer.chain(layer.backward(X, hidden, E))
        return loss, E

    def _output_layer(
        self, H: np.ndarray, U: np.ndarray, objective: Objective, rows: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Set the gradient for U. Return the loss, and the gradient for H."""
        U_gradient = self.net.U_gradients[0]
        if objective.loss_code != NO_KERNEL:
            E, Y = self.space.E[: len(H)], self.space.Y[: len(H)]
            return output_layer(H, U, objective, rows, E, U_gradient, Y, self.space.transposed[0]), E
        loss = self.problem.loss
        T = objective.T[rows]
        row_weights = objective.row_weights[rows]
        Y = outputs(H, U)
        if len(objective.offsets):
            Y += objective.offsets[rows]
        Y_gradient = (row_weights[:, None] * loss.slope(Y, T)).astype(H.dtype)
        U_gradient[:] = output_gradient(H, Y_gradient)
        return float(row_weights @ loss.value(Y, T)), times_transposed(Y_gradient, U[:-1])
