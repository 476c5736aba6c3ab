"""The interface of a preprocessing step. To add one, subclass `Step` and list it in `pipeline.STEPS`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np

from slfn.core.rows.blocks import Identified
from slfn.core.rows.moments import Moments
from slfn.data.drift import DriftCounts
from slfn.operations import Features
from slfn.preprocessing.columns import Columns
from slfn.preprocessing.step_input import StepInput
from slfn.settings.defaults import Resolved
from slfn.store import Store


@dataclass(frozen=True, eq=False)
class Step(ABC):
    """A fitted transformation of a matrix of numbers, which training, prediction and the exports share.

    A subclass is a frozen dataclass with `fit`, `transform` and `export`. The other methods suit a step that
    changes each column by itself, and whose fields are arrays of floats with an entry for each column.
    """

    name: ClassVar[str]  # in a model file
    learns_from_targets: ClassVar[bool] = False  # if so, no later step may see the validation rows either

    @classmethod
    @abstractmethod
    def fit(cls, rows: StepInput, settings: Resolved) -> Self | None:
        """Fit the step to the rows as the earlier steps leave them. Return None to leave it out."""

    @abstractmethod
    def transform(self, X: np.ndarray) -> np.ndarray:
        """Transform a block of rows, in float32 or float64. X itself must stay as it is."""

    @abstractmethod
    def export(self, features: Features, wanted: np.ndarray) -> Features:
        """Add the step's operations to an export, usually by `features.map`.

        The result must hold the output columns `wanted`, and `features` holds the inputs that they need.
        """

    def write(self, store: Store) -> None:
        """Put the step's arrays into a model file."""
        store.put(**{f"{self.name}_{field.name}": getattr(self, field.name) for field in fields(self)})

    @classmethod
    def read(cls, store: Store, columns: int) -> Self:
        """Read what `write` stored, and check it against the number of input columns."""
        arrays = (store.floats(f"{cls.name}_{field.name}", columns, infinite=True) for field in fields(cls))
        return cls(*arrays)

    def transform_training_rows(self, X: np.ndarray, rows: Identified) -> np.ndarray:
        """Transform training rows. A step that learned from the targets must hide each row's own from it."""
        return self.transform(X)

    def output_moments(self, rows: StepInput) -> Moments | None:
        """Return the statistics that later steps are fitted on, or None to have them measured.

        `rows.moments` itself says that no training row changes, and lets training skip the step.
        """
        return None

    @property
    def sources(self) -> np.ndarray | None:
        """The input column behind each output column; None if every column keeps its place."""
        return None

    def inputs_needed(self, outputs: np.ndarray) -> np.ndarray:
        """Return the input columns that it takes to compute these output columns."""
        return outputs if self.sources is None else np.unique(self.sources[outputs])

    def on_columns(self, kept: np.ndarray) -> Self | None:
        """Return the step for the input columns where `kept` is true, or None if it then does nothing."""
        return replace(self, **{field.name: getattr(self, field.name)[kept] for field in fields(self)})

    def input_spread(self, center: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Estimate each input's centre and scale from the outputs'. An export is checked on such rows."""
        return center, scale

    def drift(self, X: np.ndarray, columns: Columns) -> DriftCounts | None:
        """Count the rows of X that differ from the training rows in a way that deserves a warning."""
        return None
