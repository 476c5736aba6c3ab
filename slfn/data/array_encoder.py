"""Imputing an array's missing values, with indicator columns, as is done for a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Chunk, Source
from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Column, Number
from slfn.data.columns.names import positional_names
from slfn.data.columns.statistics import fit_columns
from slfn.data.matrices import dense, refuse_infinite
from slfn.errors import SlfnError


class ArrayEncoder(TableEncoder):
    """An encoder whose columns are all numbers, and are matched by position."""

    takes_arrays = True

    @classmethod
    def fit(cls, rows: Source) -> "ArrayEncoder":
        """Learn each column's fill value, and which columns need an indicator."""
        columns, _ = fit_columns(rows.map(_as_table))
        # An array has no column to leave out: one that is empty so far becomes a constant.
        return cls([_as_number(column) for column in columns])

    @classmethod
    def filling(cls, fills: np.ndarray) -> "ArrayEncoder":
        """Return an encoder that fills missing values with these, and adds no indicator."""
        names = positional_names(len(fills))
        return cls([Number(name, fill, False) for name, fill in zip(names, fills.tolist(), strict=True)])

    @classmethod
    def by_position(cls, columns: list[Column]) -> "ArrayEncoder":
        """Make an encoder of these columns, named by their positions."""
        names = positional_names(len(columns))
        return cls([replace(column, name=name) for column, name in zip(columns, names, strict=True)])

    def without_indicators(self) -> "ArrayEncoder":
        """Return an encoder that only fills, so that an image keeps its shape."""
        columns: list[Column] = [replace(_as_number(column), add_indicator=False) for column in self.used]
        return replace(self, columns=columns)

    def read(self, table: Any) -> pd.DataFrame:
        if np.ndim(table) != 2 or np.shape(table)[1] != len(self.columns):
            raise SlfnError(
                f"X has shape {np.shape(table)}, but the model needs rows of {len(self.columns)} columns."
            )
        return _frame(table)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"array": True}


def _frame(X: Any, row_numbers: np.ndarray | None = None) -> pd.DataFrame:
    values = dense(X).astype(np.float64, copy=False)
    refuse_infinite(values, range(len(values)) if row_numbers is None else row_numbers)
    return pd.DataFrame(values, columns=positional_names(values.shape[1]), copy=False)


def _as_table(chunk: Chunk) -> Chunk:
    return replace(chunk, X=_frame(chunk.X, chunk.numbers))


def _as_number(column: Column) -> Number:
    return column if isinstance(column, Number) else Number(column.name, 0.0, True)
