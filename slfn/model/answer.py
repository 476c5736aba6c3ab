"""A model's outputs for some rows, and all that follows from them: predictions, intervals and warnings."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from slfn.core.network import Network
from slfn.data.drift import DriftCounts, warn_of_drift
from slfn.model.decoders import Decoder
from slfn.model.forward import in_blocks
from slfn.model.intervals import Intervals
from slfn.preprocessing.pipeline import Pipeline


class Answering(Protocol):
    """What an answer needs of its model."""

    pipeline: Pipeline
    network: Network
    decoder: Decoder

    def require_intervals(self) -> Intervals: ...


@dataclass(eq=False, slots=True)
class Answer:
    """A model's outputs for the rows X, before the link."""

    model: Answering
    X: Any
    outputs: np.ndarray
    step_drift: DriftCounts | None  # that the preprocessing steps met; None if nothing at all is amiss
    threads: int | str

    @property
    def predictions(self) -> np.ndarray:
        """The predictions in the user's labels or units, as rows × targets or rows × quantile levels."""
        network, Y = self.model.network, self.outputs
        return self.model.decoder.decode(network.linked(Y) if network.link == "exp" else Y)

    @property
    def probabilities(self) -> list[np.ndarray]:
        """Each target's probabilities, as rows × labels. Regression has none."""
        return self.model.decoder.probabilities(self.outputs)

    def interval(self, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and the upper bounds, each rows × targets."""
        model, predictions = self.model, self.predictions
        intervals = model.require_intervals()

        def bounds_of(block: Any, rows: slice) -> np.ndarray:
            return intervals.bounds(model.pipeline.encode(block), predictions[rows], coverage)

        lower, upper = np.concatenate(
            in_blocks(bounds_of, self.X, model.network.W.size, self.threads), axis=1
        )
        return lower, upper

    @property
    def drift(self) -> DriftCounts:
        """The number of rows that deserve each drift warning."""
        encoder = self.model.pipeline.encoder
        drift = DriftCounts() if encoder is None else encoder.drift(self.X)
        # What is amiss in every row, such as a lost time zone, explains the column's range too.
        explained = {name for (name, _), rows in drift.items() if rows == len(self.outputs)}
        for (name, message), rows in (self.step_drift or {}).items():
            if name not in explained:
                drift[name, message] += rows
        return drift

    def warned(self) -> "Answer":
        """Warn of any drift, and return the answer."""
        if self.step_drift is not None and (drift := self.drift):
            warn_of_drift(drift, len(self.outputs))
        return self
