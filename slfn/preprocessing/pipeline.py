"""The preprocessing of a model: a table encoder, and then a list of fitted steps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from slfn.core.code import Code
from slfn.data.drift import DriftCounts
from slfn.data.matrices import encoded
from slfn.data.screen import Screen
from slfn.errors import SlfnError
from slfn.preprocessing.clipping import Clipping
from slfn.preprocessing.columns import Columns
from slfn.preprocessing.downsampling import Downsampling
from slfn.preprocessing.embedding import Embedding
from slfn.preprocessing.scaling import Scaling
from slfn.preprocessing.step import Step
from slfn.preprocessing.step_input import StepInput
from slfn.settings.defaults import Resolved
from slfn.store import Store, require

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

# Every kind of step, in the order in which they are fitted and applied. A new one goes after Clipping, and
# before the last two: the network learns the embedding with its own weights, and folds the scaling into them.
STEPS: tuple[type[Step], ...] = (Downsampling, Clipping, Embedding, Scaling)

AnyStep = TypeVar("AnyStep", bound=Step)


def fit_steps(rows: StepInput, settings: Resolved) -> tuple[tuple[Step, ...], StepInput]:
    """Fit each kind of step in turn. Also return the rows as they reach the scaling."""
    steps = []
    for kind in STEPS:
        if step := kind.fit(rows, settings):
            steps.append(step)
            rows = rows if kind is Scaling else _after(step, rows)
    return tuple(steps), rows


def only_clips_and_scales(rows: StepInput, settings: Resolved) -> bool:
    """Tell whether every other kind of step would leave itself out."""
    return not any(kind.fit(rows, settings) for kind in STEPS if kind not in (Clipping, Scaling))


def _after(step: Step, rows: StepInput) -> StepInput:
    """Return the rows as a step leaves them, and keep what is still known of them."""
    rows = rows.without_validation if step.learns_from_targets else rows
    moments = step.output_moments(rows)
    if moments is not None and moments is rows.moments:
        return rows
    after = replace(rows.through(step.transform_training_rows), known_moments=moments)
    return after if step.sources is None else replace(after, columns=rows.columns.derived(step.sources))


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Everything between the user's columns and the network. An array needs no `encoder`."""

    encoder: "TableEncoder | None"
    width: int  # the number of encoded columns, which the first step takes
    steps: tuple[Step, ...]
    fills: np.ndarray | None = None  # without an encoder: what is to stand in for NaN in each column

    @property
    def table_encoder(self) -> "TableEncoder | None":
        """The encoder, if columns are matched by name."""
        return None if self.encoder is None or self.encoder.takes_arrays else self.encoder

    @cached_property
    def takes_arrays(self) -> bool:
        """Whether columns are matched by position."""
        return self.table_encoder is None

    @cached_property
    def n_features(self) -> int:
        """The number of the user's columns."""
        return self.width if self.encoder is None else self.encoder.n_features

    @property
    def screen(self) -> Screen | None:
        """What reduces a wide matrix to the encoder's columns, if anything does."""
        return getattr(self.encoder, "screen", None)

    @property
    def scaling(self) -> Scaling:
        """The last step."""
        assert isinstance(self.steps[-1], Scaling)
        return self.steps[-1]

    def find(self, kind: type[AnyStep]) -> AnyStep | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    def with_steps(self, *steps: Step) -> "Pipeline":
        """Return a pipeline in which these steps replace any of their kinds."""
        by_kind = {type(step): step for step in (*self.steps, *steps)}
        return replace(self, steps=tuple(by_kind[kind] for kind in STEPS if kind in by_kind))

    def without(self, kind: type[Step]) -> "Pipeline":
        return replace(self, steps=tuple(step for step in self.steps if not isinstance(step, kind)))

    def with_learned_embedding(self, learned: Code | None) -> "Pipeline":
        """Return the pipeline for new rows, with any embedding that the algorithm learned."""
        embedding = self.find(Embedding)
        if embedding is None:
            return self
        scaling = Scaling.identity(learned.width) if learned else self.scaling
        return self.with_steps(embedding.with_learned(learned), scaling)

    @cached_property
    def columns(self) -> list[Columns]:
        """For each step, the columns that it takes."""
        described = [Columns.of_table(self.encoder) if self.encoder else Columns.of_array(self.width)]
        for step in self.steps[:-1]:
            described.append(described[-1] if step.sources is None else described[-1].derived(step.sources))
        return described

    def imputing(self) -> "Pipeline":
        """Return the pipeline with an encoder that fills an array's NaN, if it needs and can have one."""
        if self.fills is None:
            return self
        from slfn.data.array_encoder import ArrayEncoder  # it imports pandas, which is slow

        return replace(self, encoder=ArrayEncoder.filling(self.fills), fills=None)

    def read_table(self, X: Any) -> Any:
        """Check all the rows to predict, and type a table's columns, so that blocks can be encoded apart."""
        if self.encoder is not None:
            return self.encoder.read(X)
        if np.ndim(X) != 2 or X.shape[1] != self.width:
            raise SlfnError(f"X has shape {np.shape(X)}, but the model needs rows of {self.width} columns.")
        return X

    def encode(self, X: Any) -> np.ndarray:
        """Turn a block of the user's rows into the numbers that the first step takes."""
        return encoded(X, self.encoder)

    def unscaled(self, X: np.ndarray, drift: DriftCounts | None = None) -> np.ndarray:
        """Apply every step but the scaling to encoded rows. What deserves a warning is added to `drift`."""
        for position, step in enumerate(self.steps[:-1]):
            transformed = step.transform(X)
            if drift is not None and transformed is not X:
                drift.update(step.drift(X, self.columns[position]))
            X = transformed
        return X

    def needed_columns(self, wanted: np.ndarray) -> list[np.ndarray]:
        """For each step, the input columns that it takes to compute these scaled ones."""
        needed = [wanted]
        for step in reversed(self.steps[:-1]):
            needed.insert(0, step.inputs_needed(needed[0]))
        return needed

    def write(self, store: Store) -> None:
        store.header["encoder"] = self.encoder and self.encoder.to_json()
        store.header["columns"] = self.width
        store.header["steps"] = [step.name for step in self.steps]
        store.put(input_fills=self.fills, **self.encoder.arrays() if self.encoder else {})
        for step in self.steps:
            step.write(store)

    @classmethod
    def read(cls, store: Store) -> "Pipeline":
        header = store.header
        encoder = None if header["encoder"] is None else _read_encoder(header["encoder"], store)
        width = header["columns"]
        require(type(width) is int and width > 0, "it has no columns")
        require(encoder is None or encoder.width == width, f"its encoder does not give {width} columns")
        kinds = [kind for kind in STEPS if kind.name in header["steps"]]
        is_known = [kind.name for kind in kinds] == header["steps"] and Scaling in kinds
        require(is_known, "its preprocessing steps are unknown")
        steps, columns = [], width
        for kind in kinds:
            steps.append(step := kind.read(store, columns))
            columns = columns if step.sources is None else len(step.sources)
        fills = store.floats("input_fills", width) if "input_fills" in store else None
        return cls(encoder, width, tuple(steps), fills)


def _read_encoder(stored: dict[str, Any], store: Store) -> "TableEncoder":
    from slfn.data.array_encoder import ArrayEncoder  # these import pandas, which arrays do without
    from slfn.data.columns.encoding import TableEncoder
    from slfn.data.screened_encoder import ScreenedEncoder

    kind = ScreenedEncoder if "screened" in stored else ArrayEncoder if "array" in stored else TableEncoder
    return kind.from_json(stored, store.arrays)
