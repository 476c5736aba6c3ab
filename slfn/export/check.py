"""How far an export's answers lie from the model's, and whether that spoils them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from slfn.data.columns.kinds import Category
from slfn.errors import SlfnError
from slfn.export.inputs import Inputs, Rows
from slfn.model.classification import ClassDecoder
from slfn.model.model import Model

# Differences are in probability, or in shares of the target's spread.
MAX_LARGEST = 1e-4
MAX_INT8_TYPICAL = 0.03
# A precise model gets a lower limit, down to this one: a third of its own error adds 5% to that error.
MIN_INT8_LIMIT, _SHARE_OF_ERROR = 0.01, 1 / 3
MAX_INT8_ACCURACY_LOST = 0.001
_ONE_SIGMA = 0.68  # the coverage of one standard deviation each way


@dataclass(frozen=True)
class Difference:
    """How an export's answers differ from the model's. `typical` is the RMS of the rows' largest errors."""

    largest: float
    typical: float
    labels_changed: int | None = None  # None for values
    accuracy_lost: float = 0.0  # to be expected, if the model's probabilities are right

    def __str__(self) -> str:
        if self.labels_changed is None:
            return f"the largest difference is {self.largest:.2g} of the target's spread"
        changed = f"{self.labels_changed:,} label{'s differ' if self.labels_changed != 1 else ' differs'}"
        return f"the largest difference is {self.largest:.2g} in a probability, and {changed}"


def _regret(expected: np.ndarray, exported: np.ndarray) -> np.ndarray:
    """Return for each row how much less likely the model thinks the export's class than its own."""
    return expected.max(axis=1) - expected[np.arange(len(exported)), exported.argmax(axis=1)]


def _decision_scores(classes: ClassDecoder, probabilities: np.ndarray) -> list[np.ndarray]:
    """Return each target's probabilities, adjusted so that the largest is that of the class to predict."""
    scores = probabilities.astype(np.float64)
    if classes.threshold is not None:
        scores[:, 1 - classes.positive] += 2 * classes.threshold - 1
    elif classes.decision_weights is not None:
        scores *= classes.decision_weights / classes.decision_weights.max()
    return classes.split(scores)


class Runnable(Protocol):
    """An export that can be run on rows."""

    def received(self, numbers: np.ndarray) -> np.ndarray:
        """Return the inputs as the export receives them, rounded to its type, in the user's units."""

    def spacing(self, numbers: np.ndarray) -> np.ndarray:
        """Return the distance from each of these inputs to the next value that the export's type holds."""

    def run(self, rows: Rows) -> np.ndarray:
        """Return the probabilities or the predictions, followed by any lower and upper bounds."""


@dataclass(frozen=True)
class Check:
    """The comparison of an export with its model, by the limits of its precision."""

    inputs: Inputs
    precision: str
    coverage: float | None

    @np.errstate(all="ignore")  # an overflow shows as a difference
    def __call__(self, rows: Rows, export: Runnable) -> Difference:
        """Run the export on these rows, and refuse it if it is too far off."""
        expected = self._answers(self.inputs.model, rows)
        exported = export.run(rows)
        difference = self._difference(expected, exported)
        if self._excess(difference):  # unless the rounding of the inputs explains it
            nearest = np.clip(exported, *self._range(rows.numbers, export))
            if excess := self._excess(self._difference(nearest, exported)):
                remedy = self._remedy(expected)
                raise SlfnError(f"In {self.precision} the answers would be spoilt: {excess}. {remedy}")
        return difference

    def _range(self, numbers: np.ndarray, export: Runnable) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's least and greatest answers to rows that the export cannot tell apart."""
        model = self.inputs.model
        spacing = np.where(np.isnan(numbers), 0, export.spacing(numbers))
        if not np.isfinite(spacing).all():
            raise SlfnError("Some inputs are too large for a float32. Train on them in a larger unit.")
        if self.precision == "float64":  # which is not to be blamed for the model's own rounding in float32
            W, U = model.network.W.astype(np.float64), model.network.U.astype(np.float64)
            model = replace(model, network=replace(model.network, W=W, U=U))
        spacing[:, self.inputs.of_kind(Category)] = 0
        # Any two inputs move together in one of these directions, and against each other in another.
        count = len(self.inputs)
        directions = [(np.arange(count) >> bit & 1) * 2 - 1 for bit in range(count.bit_length() + 1)]
        moved = (numbers + sign * direction * spacing for direction in directions for sign in (-1, 1))
        # An embedding may turn between those corners, so the rounded row itself counts too.
        nearby = [export.received(numbers), *moved]
        answers = [self._answers(model, self.inputs.from_numbers(rows)) for rows in nearby]
        return np.min(answers, axis=0), np.max(answers, axis=0)

    def _answers(self, model: Model, rows: Rows) -> np.ndarray:
        answer = model.answer(rows.table)
        bounds = () if self.coverage is None else answer.interval(self.coverage)
        return np.hstack(answer.probabilities or [answer.predictions, *bounds])

    @cached_property
    def _scale(self) -> np.ndarray:
        """Each target's scale or, where that is not in the target's units, the size of its predictions."""
        model = self.inputs.model
        if isinstance(model.decoder, ClassDecoder):
            return np.ones(1)
        sizes = np.sqrt(np.mean(model.answer(self.inputs.probes.table).predictions ** 2, axis=0))
        return np.where(model.decoder.log | (model.network.link == "exp"), sizes, model.decoder.scale)

    def _spread(self, answers: np.ndarray) -> np.ndarray:
        """Return each target's spread. With a linear term, the scale is only that of what the term leaves."""
        if self.inputs.model.linear_term is None:
            return self._scale
        return np.maximum(self._scale, answers[:, : len(self._scale)].std(axis=0))

    def _difference(self, expected: np.ndarray, exported: np.ndarray) -> Difference:
        scales = np.resize(self._spread(expected), exported.shape)
        if self.coverage is not None:  # a bound far from its prediction is only as precise as that distance
            predictions = np.tile(expected[:, : len(self._scale)], 3)
            scales = np.maximum(scales, np.abs(expected - predictions))
        errors = np.abs(exported - expected) / scales
        errors = np.where(np.isnan(errors), np.inf, errors).max(axis=1)
        largest, typical = float(errors.max()), float(np.sqrt(np.mean(errors**2)))
        decoder = self.inputs.model.decoder
        if not isinstance(decoder, ClassDecoder):
            return Difference(largest, typical)
        regrets = np.array(
            list(map(_regret, _decision_scores(decoder, expected), _decision_scores(decoder, exported)))
        )
        return Difference(largest, typical, int(np.count_nonzero(regrets)), float(regrets.mean(axis=1).max()))

    def _excess(self, difference: Difference) -> str | None:
        """Say which limit the difference exceeds, if any."""
        if self.precision.startswith("float"):
            return (
                f"{difference}, where the limit is {MAX_LARGEST:g}"
                if difference.largest > MAX_LARGEST
                else None
            )
        if difference.typical > (limit := self._typical_limit()):
            unit = "of the target's spread" if difference.labels_changed is None else "in a probability"
            return f"a typical difference is {difference.typical:.2g} {unit}, where the limit is {limit:.2g}"
        if difference.accuracy_lost > MAX_INT8_ACCURACY_LOST:
            lost, limit = 100 * difference.accuracy_lost, 100 * MAX_INT8_ACCURACY_LOST
            return f"it would lose about {lost:.2g} points of accuracy, where the limit is {limit:g}"
        return None

    def _typical_limit(self) -> float:
        model = self.inputs.model
        if model.intervals is None:
            return MAX_INT8_TYPICAL
        lower, upper = model.answer(self.inputs.probes.table).interval(_ONE_SIGMA)
        error = np.min(np.median(upper - lower, axis=0) / 2 / self._spread((lower + upper) / 2))
        return float(np.clip(_SHARE_OF_ERROR * error, MIN_INT8_LIMIT, MAX_INT8_TYPICAL))

    def _remedy(self, expected: np.ndarray) -> str:
        stored = self._difference(expected, expected.astype(np.float32))
        if self.precision != "float64" and stored.largest > MAX_LARGEST / 2:
            return (
                "The targets lie too far from 0 for a float32 to tell them apart. "
                "Subtract a round number from them and train again, or export to ONNX in float64."
            )
        finer = {
            "int8": "Use --precision float32, or train",
            "integer": "Use --precision float32, or train",
            "float32": "Export to ONNX in float64, or train",
        }
        largest = np.abs(self.inputs.model.network.U[:-1]).max()
        return (
            f"{finer.get(self.precision, 'Train')} with a larger ridge or algo.decay: "
            f"large weights magnify rounding, and the output layer's reach {largest:.3g}."
        )
