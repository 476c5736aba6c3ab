"""The statistics of the training rows that one pass collects."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from slfn.core.rows.blocks import Chunk, Source, add
from slfn.core.rows.moments import Moments
from slfn.core.rows.weights import check_weights, given_weights
from slfn.data.matrices import encoded, refuse_non_finite
from slfn.data.target_arrays import as_values, missing_targets, sorted_labels, union_of_labels
from slfn.errors import SlfnError
from slfn.model.positive import ClassTotals, class_totals
from slfn.preprocessing.sampling import Size

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder


@dataclass(frozen=True)
class Statistics:
    """Those of some rows. They add, so that each chunk can have its own."""

    size: Size
    inputs: Moments  # of the encoded columns
    has_missing_targets: bool
    targets: Moments | None = None  # in regression; the rest are for classification
    labels: tuple[np.ndarray, ...] = ()
    class_totals: ClassTotals = ()
    is_one_hot: bool = False  # whether every row's targets are a single 1 among 0s

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            size=self.size + other.size,
            inputs=self.inputs + other.inputs,
            has_missing_targets=self.has_missing_targets or other.has_missing_targets,
            targets=self.targets + other.targets if self.targets and other.targets else None,
            labels=tuple(union_of_labels(list(self.labels), list(other.labels))),
            class_totals=add(self.class_totals, other.class_totals),
            is_one_hot=self.is_one_hot and other.is_one_hot,
        )


def collect_statistics(rows: Source, encoder: "TableEncoder | None", classify: bool) -> Statistics:
    """Make the pass, which also checks every value. An array with NaN raises `MissingValues`."""
    total = rows.reduce(partial(_of_chunk, encoder=encoder, classify=classify))
    if total is None or total.size.weight <= 0:
        raise SlfnError("Every sample weight is zero. Give at least one row a weight above zero.")
    if not all(np.isfinite(moments.squares).all() for moments in (total.inputs, total.targets) if moments):
        raise SlfnError(
            "Some values are too large to square (above 1e150). Rescale them, or drop those rows."
        )
    return total


def _of_chunk(chunk: Chunk, encoder: "TableEncoder | None", classify: bool) -> Statistics:
    X = encoded(chunk.X, encoder)
    check_weights(chunk)
    weights = given_weights(chunk)
    inputs = Moments.of(X, weights)
    if not np.isfinite(inputs.mean).all():
        refuse_non_finite(X, chunk.numbers)
    y, missing = chunk.y, missing_targets(chunk.y)
    shared = Size.of(chunk), inputs, bool(missing.any())
    if not classify:
        return Statistics(*shared, targets=Moments.skipping_missing(as_values(y), weights))
    labels = tuple(
        sorted_labels(column[~is_missing]) for column, is_missing in zip(y.T, missing.T, strict=True)
    )
    may_be_one_hot = y.shape[1] > 1 and y.dtype.kind in "biuf" and np.count_nonzero(y) == len(y)
    is_one_hot = may_be_one_hot and ((y == 1).sum(axis=1) == 1).all()
    totals = class_totals(chunk, labels)
    return Statistics(*shared, labels=labels, class_totals=totals, is_one_hot=bool(is_one_hot))


def skewness(rows: Source, targets: Moments) -> np.ndarray:
    """Compute each regression target's skewness in another pass, given the targets' moments."""
    mean, deviation = targets.mean, np.where(targets.deviation > 0, targets.deviation, 1)

    def cubes(chunk: Chunk) -> np.ndarray:
        return given_weights(chunk) @ np.nan_to_num((as_values(chunk.y) - mean) / deviation) ** 3

    return rows.reduce(cubes) / targets.weight
