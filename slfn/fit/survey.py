"""The passes that learn what the training rows are like, and turn them into blocks."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slfn.core.folding import UnscaledBlock
from slfn.core.passes import are_counts
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.hashing import row_draws
from slfn.core.rows.moments import Moments
from slfn.errors import SlfnError
from slfn.model.inputs import InputMap, dense, refuse_gaps
from slfn.model.targets import Classes, Values, as_values, sorted_labels, united

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

EXAMPLE_ROWS = 4096
_EXAMPLE_VALUES = 2**24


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

    def __add__(self, other: "Survey") -> "Survey":
        values = self.values + other.values if self.values and other.values else None
        labels = united(self.labels, other.labels)
        return Survey(self.size + other.size, self.inputs + other.inputs, values, labels)

    def targets(self, names: list[str] | None, scaling: str) -> Classes | Values:
        count = len(self.labels) if self.values is None else len(self.values.mean)
        names = names or (["target"] if count == 1 else [f"target_{i}" for i in range(count)])
        if self.values is None:
            return Classes(names, self.labels)
        if scaling == "none":
            return Values(names, np.zeros(count), np.ones(count))
        return Values(names, self.values.mean, np.where(self.values.deviation > 0, self.values.deviation, 1))


def numeric(chunk: Chunk, encoder: "TableEncoder | None") -> np.ndarray:
    return dense(chunk.X if encoder is None else encoder.transform(chunk.X))


def survey(rows: Source, encoder: "TableEncoder | None", classify: bool) -> Survey:
    found = rows.reduce(partial(_survey_chunk, encoder=encoder, classify=classify))
    if found.size.weight <= 0:
        raise SlfnError("Every sample weight is zero. Give at least one row a weight above zero.")
    if not all(np.isfinite(moments.squares).all() for moments in (found.inputs, found.values) if moments):
        raise SlfnError(
            "Some values are too large to square (above 1e150). Rescale them, or drop those rows."
        )
    return found


def _survey_chunk(chunk: Chunk, encoder: "TableEncoder | None", classify: bool) -> Survey:
    X = numeric(chunk, encoder)
    weights = np.ones(len(X)) if chunk.weights is None else np.ascontiguousarray(chunk.weights, np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise SlfnError("Some sample or class weights are negative or not finite. Make each at least zero.")
    inputs = Moments.of(X, weights)
    if not np.isfinite(inputs.mean).all():
        refuse_gaps(X, chunk.start)
    if classify:
        return Survey(Size.of(chunk), inputs, None, [sorted_labels(column) for column in chunk.y.T])
    return Survey(Size.of(chunk), inputs, Moments.of(as_values(chunk.y), weights), [])


class Preparer:
    """Turns a chunk of the user's rows into a block."""

    def __init__(
        self, encoder: "TableEncoder | None", inputs: InputMap, targets: Classes | Values, dtype: Any
    ) -> None:
        self.encoder, self.inputs, self.targets, self.dtype = encoder, inputs, targets, np.dtype(dtype)
        self.project = inputs.affine(inputs.basis, dtype)

    def __call__(self, chunk: Chunk) -> Block:
        X = self.project(numeric(chunk, self.encoder))
        return Block(
            chunk.start, X, self.targets.encode(chunk.y, self.dtype), chunk.weights, **chunk.identity()
        )

    def unscaled(self, chunk: Chunk) -> Block:
        """For a `FoldedLayer`."""
        X = numeric(chunk, self.encoder).astype(self.dtype, copy=False)
        T = self.targets.encode(chunk.y, self.dtype)
        return UnscaledBlock.of(chunk.start, X, T, chunk.weights, self.inputs, **chunk.identity())

    def checked(self, chunk: Chunk) -> Block:
        """For rows that no survey has looked at."""
        X = numeric(chunk, self.encoder)
        refuse_gaps(X)
        return Block(
            chunk.start,
            self.project(X),
            self.targets.encode(chunk.y, self.dtype),
            chunk.weights,
            **chunk.identity(),
        )


def examples(rows: Source, prepare: Preparer, size: Size, columns: int, seed: int) -> Block:
    """A random sample of the rows that have weight, in random order; the same wherever the rows live."""
    rate = min(EXAMPLE_ROWS, max(256, _EXAMPLE_VALUES // columns)) / size.weighted_rows
    pieces = rows.reduce(partial(_draw, prepare=prepare, rate=rate, seed=seed))
    pieces = pieces or rows.reduce(partial(_draw, prepare=prepare, rate=1, seed=seed))
    if not pieces:
        raise SlfnError("No training row has a weight above zero. Give more rows a weight.")
    order = np.argsort(np.concatenate([draws for draws, _ in pieces]))
    return batches.join([block for _, block in pieces], order)


def _draw(chunk: Chunk, prepare: Preparer, rate: float, seed: int) -> list[tuple[np.ndarray, Block]] | None:
    draws = row_draws(chunk.start, len(chunk.y), seed, "examples")
    kept = np.flatnonzero((draws < rate) & (chunk.weights is None or chunk.weights > 0))
    return [(draws[kept], prepare(chunk.take(kept)))] if len(kept) else None
