"""The passes that learn what the training rows are like, and turn them into blocks."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slfn.core.folding import UnscaledBlock
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source, add
from slfn.core.rows.moments import Moments
from slfn.core.rows.weights import are_counts, check_weights, given_weights
from slfn.errors import SlfnError
from slfn.fit.coding import Coding
from slfn.fit.positive import ClassTotals, class_totals
from slfn.model.fences import Fences
from slfn.model.inputs import InputMap, dense, refuse_gaps
from slfn.model.targets import Classes, Values, as_values, gaps_in, sorted_labels, united

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder


@dataclass(frozen=True)
class Size:
    count: int
    weight: float
    weighted_rows: int  # those above zero
    whole: bool  # whether every weight is a count of repeats

    @classmethod
    def of(cls, rows: Chunk | Block) -> "Size":
        count, weights = rows.X.shape[0], rows.weights
        if weights is None:
            return cls(count, count, count, True)
        return cls(count, float(weights.sum()), int((weights > 0).sum()), are_counts(weights))

    @property
    def repeats(self) -> float:
        """The number of observations."""
        return self.weight if self.whole else self.weighted_rows

    def __add__(self, other: "Size") -> "Size":
        weighted_rows, whole = self.weighted_rows + other.weighted_rows, self.whole and other.whole
        return Size(self.count + other.count, self.weight + other.weight, weighted_rows, whole)


@dataclass(frozen=True)
class Survey:
    size: Size
    inputs: Moments
    values: Moments | None
    labels: list[np.ndarray]
    gaps: bool  # in the targets
    one_hot: bool  # whether every row's targets are a single 1 among 0s
    class_totals: ClassTotals = ()

    def __add__(self, other: "Survey") -> "Survey":
        values = self.values + other.values if self.values and other.values else None
        labels = united(self.labels, other.labels)
        gaps, one_hot = self.gaps or other.gaps, self.one_hot and other.one_hot
        totals = add(self.class_totals, other.class_totals)
        return Survey(
            self.size + other.size, self.inputs + other.inputs, values, labels, gaps, one_hot, totals
        )

    def targets(self, names: list[str] | None, scaling: str) -> Classes | Values:
        count = len(self.labels) if self.values is None else len(self.values.mean)
        names = names or (["target"] if count == 1 else [f"target_{i}" for i in range(count)])
        filled = (
            list(map(len, self.labels)) if self.values is None else np.broadcast_to(self.values.weight, count)
        )
        if not all(filled):
            name = names[np.argmin(filled)]
            raise SlfnError(f"The target {name!r} is a gap in every training row. Leave it out.")
        if self.values is None:
            return Classes(names, self.labels)
        if scaling == "none":
            return Values(names, np.zeros(count), np.ones(count))
        return Values(names, self.values.mean, np.where(self.values.deviation > 0, self.values.deviation, 1))


def numeric(chunk: Chunk, encoder: "TableEncoder | None", fences: Fences | None = None) -> np.ndarray:
    """The chunk may be encoded already."""
    X = chunk.X
    if encoder is not None:
        # An array keeps its width only if no indicator is added, and filling it twice does no harm.
        is_raw_array = encoder.takes_arrays and X.shape[1] == len(encoder.names)
        if is_raw_array or not isinstance(X, np.ndarray):
            X = encoder.transform(X)
    X = dense(X)
    return X if fences is None else fences.held(X)[0]


def survey(
    rows: Source, encoder: "TableEncoder | None", classify: bool, fences: Fences | None = None
) -> Survey:
    found = rows.reduce(partial(_survey_chunk, encoder=encoder, classify=classify, fences=fences))
    if found is None or found.size.weight <= 0:
        raise SlfnError("Every sample weight is zero. Give at least one row a weight above zero.")
    if not all(np.isfinite(moments.squares).all() for moments in (found.inputs, found.values) if moments):
        raise SlfnError(
            "Some values are too large to square (above 1e150). Rescale them, or drop those rows."
        )
    return found


def _survey_chunk(
    chunk: Chunk, encoder: "TableEncoder | None", classify: bool, fences: Fences | None
) -> Survey:
    X = numeric(chunk, encoder, fences)
    check_weights(chunk)
    weights = given_weights(chunk)
    inputs = Moments.of(X, weights)
    if not np.isfinite(inputs.mean).all():
        refuse_gaps(X, chunk.numbers)
    y, size, gaps = chunk.y, Size.of(chunk), gaps_in(chunk.y)
    if not classify:
        return Survey(size, inputs, Moments.around_gaps(as_values(y), weights), [], bool(gaps.any()), False)
    labels = [sorted_labels(column[~own]) for column, own in zip(y.T, gaps.T, strict=True)]
    one_hot = y.dtype.kind in "biuf" and np.count_nonzero(y) == len(y) and ((y == 1).sum(axis=1) == 1).all()
    return Survey(size, inputs, None, labels, bool(gaps.any()), bool(one_hot), class_totals(chunk, labels))


@dataclass
class Preparer:
    """Turns a chunk of the user's rows into a block."""

    encoder: "TableEncoder | None"
    inputs: InputMap
    targets: Classes | Values
    dtype: Any
    fences: Fences | None = None
    coding: Coding | None = None

    def __post_init__(self) -> None:
        self.dtype = np.dtype(self.dtype)
        self.project = self.inputs.affine(self.inputs.basis, self.dtype)

    def __call__(self, chunk: Chunk) -> Block:
        return self._block(chunk, self.unscaled_inputs(chunk))

    def of_encoded(self, rows: Block) -> Block:
        return self(Chunk(0, rows.X, rows.T, rows.weights, **rows.identity()))

    def unscaled_inputs(self, chunk: Chunk) -> np.ndarray:
        X = numeric(chunk, self.encoder, self.fences)
        return X if self.coding is None else self.coding.of_training_rows(X, chunk)

    def checked(self, chunk: Chunk) -> Block:
        """For rows that no survey has looked at."""
        X = numeric(chunk, self.encoder, self.fences)
        refuse_gaps(X)
        return self._block(chunk, X if self.coding is None else self.coding.code(X))

    def unscaled(self, chunk: Chunk) -> Block:
        """For a `FoldedLayer`."""
        X = self.unscaled_inputs(chunk).astype(self.dtype, copy=False)
        T = self.targets.encode(chunk.y, self.dtype)
        return UnscaledBlock.of(chunk.start, X, T, chunk.weights, self.inputs, **chunk.identity())

    def _block(self, chunk: Chunk, X: np.ndarray) -> Block:
        T = self.targets.encode(chunk.y, self.dtype)
        return Block(chunk.start, self.project(X), T, chunk.weights, **chunk.identity())


def encoded(chunk: Chunk, encoder: "TableEncoder | None") -> Block:
    """With the inputs encoded and no more: T still holds the user's labels or values."""
    return Block(chunk.start, numeric(chunk, encoder), chunk.y, chunk.weights, **chunk.identity())
