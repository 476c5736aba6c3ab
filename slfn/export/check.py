"""How far an export's answers lie from the model's, and whether that spoils them."""

import warnings
from dataclasses import dataclass

import numpy as np

from slfn.errors import SlfnError, SlfnWarning
from slfn.export.inputs import Rows
from slfn.model.model import Model
from slfn.model.targets import Classes

# Differences are in probability, or in shares of the target's spread.
MAX_LARGEST = 1e-4
MAX_INT8_TYPICAL = 0.02
MAX_INT8_ACCURACY_LOST = 0.001


@dataclass(frozen=True)
class Difference:
    """`typical` is the root mean square over the rows, of each one's largest."""

    largest: float
    typical: float
    labels_changed: int | None  # None for values
    accuracy_lost: float  # to be expected, if the model's probabilities are right

    def __str__(self) -> str:
        if self.labels_changed is None:
            return f"the largest difference is {self.largest:.2g} of the target's spread"
        changed = f"{self.labels_changed:,} label{'s differ' if self.labels_changed != 1 else ' differs'}"
        return f"the largest difference is {self.largest:.2g} in a probability, and {changed}"

    def fault(self, precision: str) -> str | None:
        """The limit that it passes, if any. NaN passes them all."""
        if precision != "int8":
            return None if self.largest <= MAX_LARGEST else f"{self}, where the limit is {MAX_LARGEST:g}"
        if not self.typical <= MAX_INT8_TYPICAL:
            unit = "of the target's spread" if self.labels_changed is None else "in a probability"
            return f"a typical difference is {self.typical:.2g} {unit}, where the limit is {MAX_INT8_TYPICAL}"
        if self.accuracy_lost > MAX_INT8_ACCURACY_LOST:
            lost, limit = 100 * self.accuracy_lost, 100 * MAX_INT8_ACCURACY_LOST
            return f"it would lose about {lost:.2g} points of accuracy, where the limit is {limit:g}"
        return None


def answers(model: Model, rows: Rows) -> np.ndarray:
    """The model's own answers, laid out as a plan's outputs."""
    with warnings.catch_warnings(action="ignore", category=SlfnWarning):  # unusual rows are welcome here
        if isinstance(model.targets, Classes):
            return np.hstack(model.probabilities(rows.table))
        return model.predict(rows.table)


def difference(model: Model, expected: np.ndarray, found: np.ndarray) -> Difference:
    targets = model.targets
    gaps = np.abs(found - expected) / (1 if isinstance(targets, Classes) else targets.scale)
    gaps = np.where(np.isnan(gaps), np.inf, gaps).max(axis=1)
    largest, typical = float(gaps.max()), float(np.sqrt(np.mean(gaps**2)))
    if not isinstance(targets, Classes):
        return Difference(largest, typical, None, 0)
    rows, changed, lost = np.arange(len(found)), 0, 0.0
    for theirs, ours in zip(targets.split(expected), targets.split(found), strict=True):
        regret = theirs.max(axis=1) - theirs[rows, ours.argmax(axis=1)]
        changed, lost = changed + int(np.count_nonzero(regret)), max(lost, float(regret.mean()))
    return Difference(largest, typical, changed, lost)


def refusal(model: Model, expected: np.ndarray, precision: str, fault: str) -> SlfnError:
    with np.errstate(over="ignore"):
        stored = difference(model, expected, expected.astype(np.float32))
    weights = f"its output weights reach {np.abs(model.network.U[:-1]).max():.3g}"
    if precision != "float64" and stored.largest > MAX_LARGEST / 2:
        cure = (
            "The targets lie too far from 0 for a float32 to tell them apart. "
            "Subtract a round number from them and train again, or export to ONNX in float64."
        )
    else:
        finer = {
            "int8": "Use --precision float32, or train",
            "float32": "Export to ONNX in float64, or train",
        }
        cure = f"{finer.get(precision, 'Train')} with a larger ridge ({weights}, and magnify rounding)."
    return SlfnError(f"In {precision} this model's answers would be spoilt: {fault}. {cure}")
