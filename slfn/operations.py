"""The few kinds of operation that an exported model is made of, and that every format renders.

An operation takes a vector for each row to another. Calling it on rows × width, in NumPy, defines it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from slfn.core.expression import Expression, evaluate, parse


@dataclass(frozen=True, eq=False)
class Map:
    """An expression of each element z, and of tables that have a number for each element."""

    meaning: str
    expression: Expression
    tables: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, meaning: str, text: str, **constants: np.ndarray | float) -> "Map":
        """Parse a formula. A constant that is the same for every element becomes a number, not a table."""
        shared = {
            name: float(np.ravel(values)[0])
            for name, values in constants.items()
            if len(np.unique(values)) == 1
        }
        tables = {name: np.asarray(values) for name, values in constants.items() if name not in shared}
        return cls(meaning, parse(text, {name: shared.get(name, name) for name in ("z", *constants)}), tables)

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return evaluate(self.expression, {"z": Z, **self.tables}, Z.dtype.type)


@dataclass(frozen=True, eq=False)
class Dense:
    """A dense layer, z @ weights + bias. With int8 weights, each column is in multiples of its `scale`."""

    name: str
    weights: np.ndarray
    bias: np.ndarray
    scale: np.ndarray | None = None

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return self.finish(Z @ self.weights.astype(Z.dtype))

    @cached_property
    def finish(self) -> Map:
        if self.scale is None:
            return Map.of("the bias", "z + bias", bias=self.bias)
        return Map.of("the weights' scale and the bias", "z * scale + bias", scale=self.scale, bias=self.bias)


@dataclass(frozen=True, eq=False)
class Windows:
    """A `layer` whose output j reads only the elements `positions[j]`, and has a weight for each of those."""

    positions: np.ndarray
    layer: Dense

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return self.dense(Z.shape[1])(Z)

    def dense(self, inputs: int) -> Dense:
        """Return the same layer with a weight, mostly 0, for each of so many inputs."""
        weights = np.zeros((inputs, len(self.positions)), self.layer.weights.dtype)
        np.put_along_axis(weights, self.positions.T, self.layer.weights, axis=0)
        return replace(self.layer, weights=weights)


@dataclass(frozen=True, eq=False)
class Distances:
    """The squared distance from z to each column of `centres`, which in int8 are in multiples of `scale`."""

    centres: np.ndarray
    scale: float = 1.0

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        centres = (self.scale * self.centres.T).astype(Z.dtype)
        return np.column_stack([((Z - centre) ** 2).sum(axis=1) for centre in centres])


@dataclass(frozen=True, eq=False)
class Softmax:
    """A softmax over each run of elements between two `bounds`, which is one target's classes."""

    bounds: tuple[int, ...]

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return np.hstack([softmax(Z[:, start:stop], axis=1) for start, stop in pairwise(self.bounds)])


@dataclass(frozen=True, eq=False)
class Sort:
    """The elements, of which there are `width`, in rising order."""

    width: int

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return np.sort(Z, axis=1)


@dataclass(frozen=True, eq=False)
class Interpolate:
    """A piecewise-linear embedding: each element becomes a row of its `values`.

    It is linear between the element's `knots`, and flat beyond them. Every element has two knots or more, and
    as many values at each as the others have.
    """

    knots: list[np.ndarray]
    values: list[np.ndarray]

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        elements = zip(Z.T, self.knots, self.values, strict=True)
        curves = [np.interp(z, x.astype(Z.dtype), y) for z, x, values in elements for y in values.T]
        return np.column_stack(curves).astype(Z.dtype)


@dataclass(frozen=True, eq=False)
class Lookup:
    """A table lookup: each element is an index into its own one of the `tables`."""

    tables: list[np.ndarray]

    @property
    def starts(self) -> np.ndarray:
        """Where each table begins, when they are laid end to end."""
        return np.cumsum([0, *map(len, self.tables[:-1])])

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return np.concatenate(self.tables)[self.starts + Z.astype(np.int64)].astype(Z.dtype)


@dataclass(frozen=True, eq=False)
class Branch:
    """Some of a vector's elements, and the operations that they go through."""

    name: str
    positions: np.ndarray
    operations: list["Operation"]

    @property
    def width(self) -> int:
        return run(self.operations, np.zeros((0, len(self.positions)))).shape[1]


@dataclass(frozen=True, eq=False)
class Join:
    """The results of the branches, side by side."""

    name: str
    branches: list[Branch]

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return np.hstack([run(branch.operations, Z[:, branch.positions]) for branch in self.branches])


Operation = Map | Dense | Windows | Distances | Softmax | Sort | Interpolate | Lookup | Join


def run(operations: Iterable[Operation], Z: np.ndarray) -> np.ndarray:
    """Apply operations in turn to rows × width."""
    for operation in operations:
        Z = operation(Z)
    return Z


def clip(meaning: str, low: np.ndarray, high: np.ndarray) -> list[Operation]:
    """Return the operation that clips each element, or none if every bound is infinite."""
    if np.isinf(low).all() and np.isinf(high).all():
        return []
    return [Map.of(meaning, "min(max(z, low), high)", low=low, high=high)]


class Standardisation(NamedTuple):
    """((z − center) / scale) @ basis, which the first layer folds into its weights."""

    center: np.ndarray
    scale: np.ndarray
    basis: np.ndarray | None


@dataclass(frozen=True)
class Features:
    """The operations so far, which compute some of the columns that the next preprocessing step takes.

    Element i of the result of `joins` is the column `columns[i]`, less `shifts[i]`: a value that lies far
    from 0, such as a date, is shifted so that float32 can resolve it.
    """

    joins: list[Join]
    columns: np.ndarray
    shifts: np.ndarray
    category_columns: frozenset[int] = frozenset()  # those that hold a category's index
    pending: Standardisation | None = None

    @cached_property
    def places(self) -> dict[int, int]:
        """The position in the result of each column."""
        return {column: place for place, column in enumerate(self.columns.tolist())}

    def map(self, meaning: str, formula: str, where: np.ndarray, **tables: np.ndarray) -> "Features":
        """Apply a formula of z to the columns where `where` is true, as in `map("log", "log(z)", chosen)`.

        `where`, and each table that the formula names, has an entry for each of the step's columns. The
        formula is in the language of `slfn.core.expression`, and `meaning` becomes a comment in C.
        """

        def operations(columns: np.ndarray, shifts: np.ndarray) -> list[Operation]:
            applies = where[columns].astype(bool)
            if not applies.any():
                return []
            constants = {name: table[columns] for name, table in tables.items()}
            if applies.all():
                mapped = Map.of(meaning, formula, **constants)
            else:
                mapped = Map.of(meaning, f"({formula}) if applies else z", applies=1.0 * applies, **constants)
            unshifted = Map.of("undo the shift", "z + shift", shift=shifts * applies)
            return [unshifted, mapped] if shifts[applies].any() else [mapped]

        return replace(self.extended(operations), shifts=np.where(where[self.columns], 0, self.shifts))

    def extended(self, operations: Callable[[np.ndarray, np.ndarray], list[Operation]]) -> "Features":
        """Add elementwise operations. `operations` is given the columns and the shifts of each branch."""
        last = self.joins[-1]
        branches = []
        start = 0
        for branch in last.branches:
            elements = slice(start, start + branch.width)
            added = operations(self.columns[elements], self.shifts[elements])
            branches.append(replace(branch, operations=[*branch.operations, *added]))
            start = elements.stop
        return replace(self, joins=[*self.joins[:-1], replace(last, branches=branches)])
