"""Back-propagation with Adam (Kingma and Ba, 2015) on shuffled mini-batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slfn.toolkit import (
    AUTO,
    AdamStepper,
    Block,
    CodedStepper,
    Facts,
    Keys,
    LogUniform,
    Point,
    Problem,
    check_count,
    check_number,
    distorted,
)

_WARM_UP = 0.03  # the share of the run over which the learning rate rises
_USUAL_STEPS = 3000
# The grid of (weight decay, input noise), from the weakest to the strongest.
_PENALTIES = ((0.003, 0.0), (0.03, 0.05), (0.1, 0.15), (0.2, 0.3), (0.3, 0.5), (2.0, 0.5), (10.0, 0.5))
_CAUTIOUS_GRID_POINT = 3
_DISTORTED_DECAY = 0.1
_FEWEST_EPOCHS = 10  # a shorter run has no time to overfit
# With a learned embedding:
_EMBEDDING_PASSES = 2150  # ÷ √rows is the number of passes in the whole run
_EMBEDDING_BATCH = 180  # × √rows is the square of the batch size
_MOST_EMBEDDING_EPOCHS = 12


@dataclass
class Adam:
    """Trains both layers, by default with a softmax for classes, at a learning rate that falls to zero.

    `step` is the highest learning rate, and `batch` the batch size. `decay`, the weight decay, adds
    decay·(‖W‖² + ‖U‖²) to the summed loss. `noise` is added to the inputs, as a share of their typical
    standard deviation. `dropout` is the share of hidden outputs that each row leaves out. `adversarial` is
    like `noise`, but goes in the direction that raises each row's loss most (Goodfellow et al., 2015). An
    epoch goes through the rows `passes` times. `distort` turns, stretches, shifts and bends each training
    image at random, and 1 suits handwriting.
    """

    step: float | str = AUTO
    batch: int | str = AUTO
    decay: float | str = AUTO
    noise: float | str = AUTO
    dropout: float = 0.0
    passes: int | str = AUTO
    adversarial: float = 0.0
    distort: float = 0.0
    mini_batches: ClassVar[bool] = True
    learns_code: ClassVar[bool] = True
    rounds_weights: ClassVar[bool] = True
    keeps_monotone: ClassVar[bool] = True
    ordered_ladder: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("algo.step", self.step, positive=True, also=(AUTO,))
        check_count("algo.batch", self.batch, also=(AUTO,))
        check_number("algo.decay", self.decay, also=(AUTO,))
        check_number("algo.noise", self.noise, also=(AUTO,))
        check_number("algo.dropout", self.dropout, below=1)
        check_number("algo.adversarial", self.adversarial)
        check_number("algo.distort", self.distort, below=10)
        check_count("algo.passes", self.passes, also=(AUTO,))

    def defaults(self, facts: Facts) -> Keys:
        # Monotone ReLU units cannot level off at both ends. An embedding does that for them, or else tanh.
        must_saturate = facts.settings.get("monotone") and not facts.learns_code
        return {
            "activation": "tanh" if must_saturate else "relu",
            **({"loss": "cross_entropy"} if facts.task == "classification" else {}),
            "init.gain": 0.5,
            "ridge": 0.0,
            **(self._with_embedding(facts) if facts.learns_code else self._without_embedding(facts)),
        }

    def _with_embedding(self, facts: Facts) -> Keys:
        """Return the defaults for a learned embedding, where early stopping replaces a grid of penalties."""
        all_passes = float(np.clip(_EMBEDDING_PASSES / facts.rows**0.5, 12, 200))
        # A short epoch would take less time than its validation.
        passes = int(np.ceil(all_passes / _MOST_EMBEDDING_EPOCHS))
        epochs = facts.settings["epochs"]
        if epochs == AUTO:
            epochs = round(all_passes / passes)
        return {
            "epochs": epochs,
            "patience": max(epochs // 6, 3 if passes == 1 else 2),
            "algo.passes": passes,
            "algo.batch": min(8 * round((_EMBEDDING_BATCH * facts.rows**0.5) ** 0.5 / 8), 512),
            "algo.step": self._learning_rate(1, facts.hidden),
            "algo.decay": 0.3 * facts.penalty_unit,
            "algo.noise": 0.0,
        }

    def _without_embedding(self, facts: Facts) -> Keys:
        batch = self._batch_size(facts.rows)
        grid = self.ladder(facts)
        return {
            "epochs": int(np.clip(_USUAL_STEPS * batch / facts.rows, 30, 200)),
            "patience": None,
            "algo.batch": batch,
            "algo.step": self._learning_rate(_inputs_per_unit(facts), facts.hidden),
            **grid[min(_CAUTIOUS_GRID_POINT, len(grid) - 1)],
        }

    def ladder(self, facts: Facts) -> list[Keys]:
        if facts.learns_code:
            return []
        if self.distort:  # which leaves little to overfit, and a search on a sample would overrate that
            return [{"algo.decay": facts.penalty_unit * _DISTORTED_DECAY, "algo.noise": 0.0}]
        epochs = facts.settings["epochs"]
        penalties = _PENALTIES[:1] if epochs != AUTO and epochs < _FEWEST_EPOCHS else _PENALTIES
        return [{"algo.decay": facts.penalty_unit * decay, "algo.noise": noise} for decay, noise in penalties]

    def proxy(self, facts: Facts) -> Keys:
        return {"epochs": max(facts.settings["epochs"] // 2, 8), "hidden": min(facts.hidden, 256)}

    def space(self, facts: Facts) -> Keys:
        rate = self._learning_rate(_inputs_per_unit(facts), facts.hidden)
        return {
            "algo.step": LogUniform(rate / 5, 3 * rate),
            "algo.decay": LogUniform(1e-3 * facts.penalty_unit, 10 * facts.penalty_unit),
            "algo.noise": [0.0, 0.0, 0.05, 0.15, 0.3, 0.5],
            "algo.dropout": [0.0, 0.0, 0.1, 0.3],
        }

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        size = min(self._batch_size(problem.rows), problem.rows)
        highest_rate = self._learning_rate(problem.inputs, problem.hidden)
        decay, noise = (0.0 if value == AUTO else float(value) for value in (self.decay, self.noise))
        passes = 1 if self.passes == AUTO else int(self.passes)
        all_rows = problem.epochs * passes * problem.rows
        penalties = decay, noise, self.dropout, self.adversarial
        if problem.knots is None:
            stepper = AdamStepper(problem, rng, size, *penalties)
        else:
            stepper = CodedStepper(problem, rng, size, all_rows // size, *penalties)
        yield stepper.point(stepper.starting_loss())
        rows_done = 0
        for _ in range(problem.epochs):
            loss = 0.0
            for pool, order in self._pools(problem, size, passes, rng):
                cuts = _cuts(len(order), size)
                progress = (rows_done + (cuts[:-1] + cuts[1:]) / 2) / all_rows
                rates = highest_rate * np.minimum(progress / _WARM_UP, 1 - progress)
                loss += stepper.train(pool, order, cuts, rates)
                rows_done += len(order)
            yield stepper.point(loss / passes)

    def _pools(
        self, problem: Problem, size: int, passes: int, rng: np.random.Generator
    ) -> Iterator[tuple[Block, np.ndarray]]:
        for pool, order in problem.pools(rng, passes):
            if self.distort and problem.image:
                yield from distorted(pool, order, problem.image.shape, self.distort, size, rng)
            else:
                yield pool, order

    def _batch_size(self, rows: int) -> int:
        if self.batch != AUTO:
            return int(self.batch)
        return int(np.clip(2 ** round(np.log2(rows**0.5)), 32, 256))

    def _learning_rate(self, inputs: int, units: int) -> float:
        # Every weight moves by about the learning rate, and the moves add up over inputs and units.
        natural = 0.02 * min(1, 64 / inputs) ** 0.5 * min(1, 128 / units) ** 0.5
        return float(f"{natural:.2g}" if self.step == AUTO else self.step)


def _inputs_per_unit(facts: Facts) -> int:
    return (facts.settings.get("patch") or 0) ** 2 or facts.inputs


def _cuts(rows: int, size: int) -> np.ndarray:
    """Return the bounds of the fewest batches of at most this size, which differ by one row at most."""
    count = -(-rows // size)
    batches = np.arange(count + 1)
    return batches * (rows // count) + np.minimum(batches, rows % count)
