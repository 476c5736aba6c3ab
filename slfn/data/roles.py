"""Which of a file's columns are targets, and taking them out of its chunks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Chunk
from slfn.data.columns.cells import Origin
from slfn.data.columns.encoding import find_columns, listed, loose_name
from slfn.data.columns.kinds import without_words
from slfn.data.config import DataConfig, as_list
from slfn.data.readers.matrices import check_finite
from slfn.data.readers.table import Table
from slfn.data.target_columns import Target
from slfn.errors import SlfnError


@dataclass(frozen=True)
class Roles:
    """Columns by position. `targets` is empty where the format keeps them apart."""

    names: list[str]
    target_names: list[str]
    targets: tuple[int, ...]
    categorical: tuple[int, ...]
    ignored: tuple[int, ...]
    origin: Origin

    def check(self, table: Table, chunk: Chunk) -> None:
        if table.matrix:
            check_finite(table, chunk, self.targets)

    def target_columns(self, chunk: Chunk) -> list[pd.Series]:
        if not isinstance(chunk.X, pd.DataFrame):
            rows = pd.RangeIndex(chunk.start, chunk.start + len(chunk.y))
            pairs = zip(self._target_arrays(chunk), self.target_names, strict=True)
            return [pd.Series(values, rows, name=name) for values, name in pairs]
        columns = [chunk.X[self.names[index]] for index in self.targets]
        if not self.origin.missing:
            return columns
        return [without_words(column.to_frame(), self.origin.missing).iloc[:, 0] for column in columns]

    def _target_arrays(self, chunk: Chunk) -> np.ndarray:
        values = chunk.X[:, list(self.targets)] if self.targets else chunk.y
        return (values.astype(np.float32) if values.dtype == np.float16 else values).T

    def size(self, chunk: Chunk, targets: list[Target]) -> list[tuple[int, int]]:
        return [(chunk.start, int(self._read_targets(chunk, targets)[1].sum()))]

    def separate(self, chunk: Chunk, targets: list[Target]) -> Chunk | None:
        """The inputs and the targets of the rows that have every target."""
        y, present = self._read_targets(chunk, targets)
        labelled = Chunk(chunk.start, self._inputs(chunk.X), y)
        if present.all():
            return labelled
        return labelled.take(present.nonzero()[0]) if present.any() else None

    def _read_targets(self, chunk: Chunk, targets: list[Target]) -> tuple[np.ndarray, np.ndarray]:
        # A streamed matrix comes this way on every pass, and pandas would cost as much as the training.
        columns = (
            self.target_columns(chunk) if isinstance(chunk.X, pd.DataFrame) else self._target_arrays(chunk)
        )
        pairs = zip(targets, columns, strict=True)
        values, present = zip(*(target.read(column, self.origin) for target, column in pairs), strict=True)
        mixed = len({column.dtype.kind for column in values}) > 1
        y = np.column_stack([column.astype(object) if mixed else column for column in values])
        return y, np.all(present, axis=0)

    def _inputs(self, X: Any) -> Any:
        if not isinstance(X, pd.DataFrame):
            return without_columns(X, self.targets)
        frame = X.iloc[:, np.delete(np.arange(X.shape[1]), self.targets)]
        changed = {self.names[index]: X.iloc[:, index].astype("category") for index in self.categorical}
        changed |= {self.names[index]: np.nan for index in self.ignored}
        return self.origin.mark(frame.assign(**changed) if changed else frame)


def without_columns(X: Any, columns: tuple[int, ...]) -> Any:
    """The other columns of a matrix: a view if they are side by side."""
    if not columns:
        return X
    kept = np.delete(np.arange(X.shape[1]), columns)
    return X[:, kept[0] : kept[-1] + 1] if kept[-1] - kept[0] + 1 == len(kept) else X[:, kept]


def origin_of(table: Table, options: Any) -> Origin:
    order = options.date_order if options.date_order in ("dmy", "mdy") else None
    return Origin(str(table.path), order, options.missing_words)


def assign_roles(table: Table, config: DataConfig) -> Roles:
    origin = origin_of(table, config)
    if table.matrix and (config.categorical is not None or config.ignore is not None or origin.missing):
        raise SlfnError(
            f"data.categorical, data.ignore and data.missing need a table, and {table.path} is a matrix. "
            "Remove them, or save it as CSV or Parquet."
        )
    if table.labels:
        if config.target is not None and config.target not in (
            table.labels[0],
            table.labels[0].removesuffix("_0"),
        ):
            raise SlfnError(f"The target of {table.path} is {listed(table.labels)}. Leave data.target unset.")
        return Roles(table.names, table.labels, (), (), (), origin)
    targets = _positions(table, "target", as_list(config.target) or [-1])
    if len(targets) == len(table.names):
        raise SlfnError(
            f"{table.path} has no column besides the target ({table.description}). "
            "Add inputs or, if the columns were not told apart, set data.separator."
        )
    target_names = [table.names[index] for index in targets]
    find_columns(target_names, table.names, origin)  # refuses a name that two columns have
    categorical = _positions(table, "categorical", as_list(config.categorical))
    ignored = _positions(table, "ignore", as_list(config.ignore))
    if both := [table.names[index] for index in targets if index in categorical + ignored]:
        raise SlfnError(
            f"{listed(both)} is the target. Take it out of data.categorical and data.ignore, "
            "or set data.target."
        )
    origin = replace(origin, ignored=tuple(table.names[index] for index in ignored))
    return Roles(table.names, target_names, targets, categorical, ignored, origin)


def _positions(table: Table, key: str, columns: list[Any]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(_position(table, key, column) for column in columns))


def _position(table: Table, key: str, column: Any) -> int:
    """A name comes first: a column called 2024 is not the 2,025th."""
    names, text = table.names, str(column)
    alike = [index for index, name in enumerate(names) if loose_name(name) == loose_name(text)]
    if text in names or len(alike) == 1:
        return names.index(text) if text in names else alike[0]
    if text.removeprefix("-").isdecimal() and -len(names) <= int(text) < len(names):
        return int(text) % len(names)
    positions = f"a position from 0 to {len(names) - 1}"
    choices = (
        f"one of {listed(names)}, or {positions}" if table.named else f"{positions}: the file has no header"
    )
    raise SlfnError(f"{table.path} has no column {column!r}. Set data.{key} to {choices}.")


def roles_in_test_file(main: Table, roles: Roles, test: Table) -> tuple[Table, Roles]:
    """The same columns, by name; or by position where either file has no header."""
    origin = replace(roles.origin, file=str(test.path))
    by_position = not (main.named and test.named)
    if (test.matrix, len(test.labels)) != (main.matrix, len(main.labels)) or (
        by_position and len(test.names) != len(main.names)
    ):
        raise SlfnError(
            f"{test.path} ({test.description}; {len(test.names)} columns) does not match {main.path} "
            f"({main.description}; {len(main.names)} columns). Save them in the same way."
        )
    if by_position:
        return test.renamed(main.names), replace(roles, origin=origin)

    def moved(indices: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(find_columns([main.names[index] for index in indices], test.names, origin))

    return test, Roles(
        test.names, roles.target_names, moved(roles.targets), moved(roles.categorical), (), origin
    )
