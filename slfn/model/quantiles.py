"""A few quantiles of each input column, from which rows like the training rows can be drawn."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from slfn.preprocessing.pipeline import Pipeline
from slfn.preprocessing.step_input import StepInput
from slfn.store import Store, require

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder
    from slfn.data.columns.kinds import Category, Date, Number

_BINS = 32
# The bins narrow towards both ends, so that a long tail or a rare flag still has one.
_EDGES = (1 - np.cos(np.linspace(0, np.pi, _BINS + 1))) / 2
_LEVELS = (_EDGES[:-1] + _EDGES[1:]) / 2
_MOST_COLUMNS = 256  # a wider model does without, to stay small
_FLOAT32_OFFSET = 1e4  # how many times its range a column may lie from zero, and still be kept in float32


@dataclass(frozen=True, eq=False)
class ColumnQuantiles:
    """Bins × the columns that `simple_columns` lists. Each is sorted by itself, so they hold no row.

    A date is in seconds, a category is its code or −1 if unknown, and a missing value is infinite.
    """

    values: np.ndarray

    @classmethod
    def of(cls, rows: StepInput, pipeline: Pipeline) -> "ColumnQuantiles | None":
        """Measure them on a sample of the rows that the pipeline's first step takes."""
        if count_simple_columns(pipeline) > _MOST_COLUMNS:
            return None
        X = rows.examples.few.X
        numbers, is_category = _decoded(X, pipeline.encoder) if pipeline.encoder else (X, False)
        ranks = (_LEVELS * len(X)).astype(int) + np.array([[-1], [0], [1]])
        below, values, above = np.sort(numbers, axis=0)[ranks.clip(0, len(X) - 1)].astype(np.float64)
        # A number that only one row has may be private, so it is averaged with its neighbours.
        is_repeated = ((below == values) & (ranks[0, :, None] >= 0)) | (
            (above == values) & (ranks[2, :, None] < len(X))
        )
        means = (below + values + np.where(np.isinf(above), values, above)) / 3
        values = np.sort(np.where(is_repeated | is_category, values, means), axis=0)
        return cls(values.astype(np.float32) if _suits_float32(values) else values)

    def at(self, levels: np.ndarray) -> np.ndarray:
        """Return the values at rows × columns of levels between 0 and 1, with NaN for a missing one."""
        bins = np.searchsorted(_EDGES[1:-1], levels)
        values = np.take_along_axis(self.values, bins, axis=0).astype(np.float64)
        return np.where(np.isinf(values), np.nan, values)

    def of_inputs(self, is_kept: np.ndarray, encoder: "TableEncoder") -> "ColumnQuantiles":
        """Keep the columns whose encoded inputs are marked in `is_kept`."""
        return ColumnQuantiles(self.values[:, [is_kept[place].all() for _, place in simple_columns(encoder)]])

    def write(self, store: Store) -> None:
        store.put(column_quantiles=self.values)

    @classmethod
    def read(cls, store: Store, pipeline: Pipeline) -> "ColumnQuantiles | None":
        if "column_quantiles" not in store:
            return None
        values = store.floats("column_quantiles", _BINS, count_simple_columns(pipeline), infinite=True)
        require((values[:-1] <= values[1:]).all(), "column_quantiles do not rise")
        return cls(values)


def simple_columns(encoder: "TableEncoder") -> list[tuple["Number | Category | Date", slice]]:
    """List the columns that one number describes, each with its place among the encoded inputs.

    A text counts as its category, if it has one, and a number for each of its scores.
    """
    from slfn.data.columns.kinds import Number, Text  # it imports pandas, which arrays do without

    columns: list[Number | Category | Date] = []
    for column in encoder.used:
        if isinstance(column, Text):
            columns += [column.category] if column.category else []
            columns += [Number(name, 0.0, add_indicator=False) for name in column.score_names]
        else:
            columns.append(column)
    stops = np.cumsum([column.width for column in columns]).tolist()
    return [(column, slice(stop - column.width, stop)) for column, stop in zip(columns, stops, strict=True)]


def count_simple_columns(pipeline: Pipeline) -> int:
    return len(simple_columns(pipeline.encoder)) if pipeline.encoder else pipeline.width


def _decoded(X: np.ndarray, encoder: "TableEncoder") -> tuple[np.ndarray, np.ndarray]:
    """Turn encoded rows back into one number for each simple column. Also tell which are categories."""
    from slfn.data.columns.kinds import Category

    numbers, columns = [], simple_columns(encoder)
    for column, place in columns:
        inputs = X[:, place]
        if not isinstance(column, Category):
            numbers.append(np.where(column.add_indicator & (inputs[:, -1] == 1), np.inf, inputs[:, 0]))
        else:
            numbers.append((inputs[:, 0] if column.indexed else inputs @ np.arange(1, column.width + 1)) - 1)
    return np.column_stack(numbers), np.array([isinstance(column, Category) for column, _ in columns])


def _suits_float32(values: np.ndarray) -> bool:
    present = np.where(np.isinf(values), values[0], values)[:, np.isfinite(values[0])]
    largest, span = np.abs(present).max(axis=0), np.ptp(present, axis=0)
    is_in_range = (largest == 0) | ((largest > 1e-30) & (largest < 1e30))
    return bool((is_in_range & ((span == 0) | (largest <= _FLOAT32_OFFSET * span))).all())
