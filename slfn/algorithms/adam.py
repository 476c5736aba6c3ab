"""Back-propagation with Adam (Kingma and Ba, 2015) on shuffled mini-batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slfn.core import kernels
from slfn.core.checks import AUTO, check_count, check_number
from slfn.core.network import Layer
from slfn.core.passes import times_transposed
from slfn.core.problem import Problem
from slfn.core.protocols import Block, Point

_BETAS = 0.9, 0.999
_WARM_UP = 0.03
_NOISE_POOL = 2**18


@dataclass
class Adam:
    """Trains both layers: a softmax for classes, squared error for values, and a step that falls to zero.

    `decay` adds decay·(‖W‖² + ‖U‖²) to the summed loss. `noise` is added to the inputs, as a share of their
    typical standard deviation. `dropout` is the share of hidden outputs that each row leaves out.
    """

    step: float | str = AUTO
    batch: int | str = AUTO
    decay: float | str = AUTO
    noise: float | str = AUTO
    dropout: float = 0.0

    def __post_init__(self) -> None:
        check_number("algo.step", self.step, positive=True, also=(AUTO,))
        check_count("algo.batch", self.batch, also=(AUTO,))
        check_number("algo.decay", self.decay, also=(AUTO,))
        check_number("algo.noise", self.noise, also=(AUTO,))
        check_number("algo.dropout", self.dropout, below=1)

    def completed(self, rows: int, inputs: int, units: int) -> "Adam":
        """With the step and the batch from the problem's size, and only the regularisation asked for."""
        batch = int(np.clip(2 ** round(np.log2(rows**0.5)), 32, 256)) if self.batch == AUTO else self.batch
        # Every weight moves by about one step, and the moves add up over the inputs and over the units.
        natural = 0.02 * min(1, 64 / inputs) ** 0.5 * min(1, 128 / units) ** 0.5
        step = float(f"{natural:.2g}") if self.step == AUTO else self.step
        decay, noise = (0.0 if value == AUTO else value for value in (self.decay, self.noise))
        return Adam(step, batch, decay, noise, self.dropout)

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        options = self.completed(problem.rows, problem.inputs, problem.hidden)
        size = min(int(options.batch), problem.rows)
        state = _State(problem, rng, options, size)
        yield state.point(state.starting_loss())
        done = 0
        for _ in range(problem.epochs):
            loss = 0.0
            for pool, order in problem._pools.shuffled(rng):
                with np.errstate(all="ignore"):  # the loop reports divergence
                    for rows in np.array_split(order, -(-len(order) // size)):
                        progress = (done + len(rows) / 2) / (problem.epochs * problem.rows)
                        rate = float(options.step) * min(progress / _WARM_UP, 1 - progress)
                        loss += state.update(pool, rows, rate)
                        done += len(rows)
            yield state.point(loss)


class _State:
    """Both layers in one vector, so that a single kernel call updates them."""

    def __init__(self, problem: Problem, rng: np.random.Generator, options: Adam, size: int) -> None:
        self.problem, self.rng, self.updates = problem, rng, 0
        dtype, units, W = problem.dtype, problem.hidden, problem.sample(rng)
        U = np.vstack(
            [rng.standard_normal((units, problem.outputs)) * 0.3 / units**0.5, np.zeros(problem.outputs)]
        )
        self.weights = np.concatenate([W.ravel(), U.ravel()]).astype(dtype)
        self.slope, self.mean, self.square, self.pull = np.zeros((4, len(self.weights)), dtype)
        self.W, self.U = self._layers(self.weights)
        self.W_slope, self.U_slope = self._layers(self.slope)
        # Each row's loss counts 1/size, so a batch's gradient estimates that of the mean loss.
        self.share = 1 / size * problem.rows / problem._rows.weight
        self.unit_weights = np.full(size, self.share, dtype)
        W_pull, U_pull = self._layers(self.pull)
        W_pull[:-1] = 2 * float(options.decay) / problem._rows.weight
        U_pull[:-1] = 2 * (float(options.decay) + (problem._ridge or 0)) / problem._rows.weight
        self.bounds = np.array(problem._rows.class_bounds, np.int64)
        self.layer = Layer(problem.activation, self.W, dtype)  # an additive layer is a view of the vector
        self.X = np.empty((size, problem.inputs), dtype)
        # Fresh normal numbers would cost more than the step itself, so batches read a pool at random places.
        deviation = float(options.noise) * np.sqrt(problem._input_moments[1] / problem.inputs)
        spare = min(_NOISE_POOL, 4 * problem.rows * problem.inputs) if deviation else 0
        self.noise = (deviation * rng.standard_normal(self.X.size + spare, np.float32)).astype(dtype)
        kept = 1 - options.dropout
        self.masks = (
            ((rng.random(size * units + _NOISE_POOL) < kept) / kept).astype(dtype) if kept < 1 else None
        )

    def _layers(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        W, U = np.split(vector, [(self.problem.inputs + 1) * self.problem.hidden])
        return W.reshape(-1, self.problem.hidden), U.reshape(-1, self.problem.outputs)

    def _stretch(self, pool: np.ndarray, length: int) -> np.ndarray:
        start = int(self.rng.random() * (len(pool) - length))
        return pool[start : start + length]

    def _output_error(self, H: np.ndarray, pool: Block, rows: np.ndarray) -> tuple[np.ndarray, float]:
        weights = (
            self.unit_weights if pool.weights is None else (self.share * pool.weights[rows]).astype(H.dtype)
        )
        R = np.dot(H, self.U[:-1])
        loss = kernels.output_error(
            R, self.U[-1], pool.T.take(rows, axis=0), weights, self.bounds, self.U_slope[-1]
        )
        return R, loss / self.share

    def starting_loss(self) -> float:
        """Estimated from one batch."""
        examples, rows = self.problem.examples, np.arange(min(len(self.X), len(self.problem.examples.X)))
        loss = self._output_error(self.layer.forward(examples.X[rows]).H, examples, rows)[1]
        return loss * self.problem.rows / len(rows)

    def update(self, pool: Block, rows: np.ndarray, rate: float) -> float:
        """One step on these rows. Returns their loss."""
        X = self.X[: len(rows)]
        kernels.noisy_rows(pool.X, rows, self._stretch(self.noise, X.size), X)
        layer = Layer(self.problem.activation, self.W, X.dtype) if self.layer.radial else self.layer
        hidden = layer.forward(X)
        mask = (
            None if self.masks is None else self._stretch(self.masks, hidden.H.size).reshape(hidden.H.shape)
        )
        H = hidden.H if mask is None else hidden.H * mask
        R, loss = self._output_error(H, pool, rows)
        np.dot(H.T, R, out=self.U_slope[:-1])
        E = times_transposed(R, self.U[:-1])
        if mask is not None:
            E *= mask
        if layer.radial:
            self.W_slope[:] = layer.chain(layer.backward(X, hidden, E))
        else:
            layer.backward(X, hidden, E, out=self.W_slope)
        if not self.problem.output_bias:
            self.U_slope[-1] = 0
        self.updates += 1
        rate *= (1 - _BETAS[1] ** self.updates) ** 0.5 / (1 - _BETAS[0] ** self.updates)
        kernels.adam_step(self.weights, self.slope, self.mean, self.square, self.pull, rate, *_BETAS)
        return loss

    def point(self, loss: float) -> Point:
        link = "softmax" if len(self.bounds) else "identity"
        return Point(self.W.astype(np.float64), self.U.astype(np.float64), loss, link)
