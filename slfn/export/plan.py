"""A whole model as operations, which every format renders. Calling a plan, in NumPy, defines its result."""

from dataclasses import dataclass

import numpy as np

from slfn.export.inputs import Inputs
from slfn.model.decoders import Decoder
from slfn.operations import Join, Operation, run


@dataclass(frozen=True, eq=False)
class Program:
    """Operations in sequence. Only `encoding` meets inputs that may lie far from 0, and it centres them."""

    encoding: Join
    layers: list[Operation]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return run([self.encoding, *self.layers], X)


@dataclass(frozen=True, eq=False)
class Interval:
    """A prediction interval. `bounds` takes the inputs and the predictions to the lower and upper bounds."""

    coverage: float
    bounds: Program


@dataclass(frozen=True, eq=False)
class ExportPlan:
    """A whole model. `predict` gives the targets' values, or their classes' probabilities."""

    inputs: Inputs
    predict: Program
    decoder: Decoder
    interval: Interval | None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the outputs, followed by any lower and upper bounds."""
        Y = self.predict(X)
        if not self.interval:
            return Y
        return np.hstack([Y, self.interval.bounds(np.hstack([X, Y]))])


def label_text(label: object) -> str:
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)
