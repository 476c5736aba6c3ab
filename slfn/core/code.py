"""An embedding: piecewise-linear curves that turn columns into the hidden layer's inputs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from slfn.core.kernels.curves import Packed, interpolate


@dataclass(frozen=True, eq=False)
class Curves:
    """Piecewise-linear functions of one column, with a row of `values` at each knot, and flat beyond them.

    A categorical column holds whole numbers, and has a knot at each.
    """

    column: int
    knots: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Code:
    """An embedding of rows that have `columns` columns.

    Its outputs are the `passed` columns as they are, and then every curve in order.
    """

    columns: int
    curves: tuple[Curves, ...]
    passed: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @cached_property
    def width(self) -> int:
        """The number of outputs."""
        return len(self.passed) + sum(curves.values.shape[1] for curves in self.curves)

    @cached_property
    def sources(self) -> np.ndarray:
        """The column behind each output."""
        embedded = [curves.column for curves in self.curves for _ in curves.values.T]
        return np.array([*self.passed, *embedded], np.int64)

    def __call__(self, X: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        out = np.empty((len(X), self.width))
        if len(self.passed):
            out[:, : len(self.passed)] = X[:, self.passed]
        # Always in float64, so that the kernel is compiled once.
        interpolate(np.require(X, np.float64, ["C", "W"]), self.packed, len(self.passed), out)
        return out.astype(dtype, copy=False)

    def after(self, first: "Code") -> "Code":
        """Return one embedding that does what this one does to the outputs of `first`.

        Each curve of `first` must give a position among this one's knots, as `Knots` describes.
        """
        sources = [(curves, values) for curves in first.curves for values in curves.values.T]
        composed = tuple(_composed(curves, *sources[curves.column]) for curves in self.curves)
        return Code(first.columns, composed)

    @cached_property
    def packed(self) -> Packed:
        """The curves as flat arrays, for the kernel."""
        shapes = [(curves.column, *curves.values.shape) for curves in self.curves]
        knots = np.concatenate([[], *(curves.knots for curves in self.curves)])
        values = np.concatenate([[], *(curves.values.ravel() for curves in self.curves)])
        return Packed(np.array(shapes, np.int64).reshape(-1, 3), knots, values)


def _composed(curves: Curves, source: Curves, positions: np.ndarray) -> Curves:
    values = np.column_stack([np.interp(positions, curves.knots, curve) for curve in curves.values.T])
    return Curves(source.column, source.knots, values.astype(np.float32))


@dataclass(frozen=True, eq=False)
class Knots:
    """What is known of an input that is a position among knots, where 2.25 lies between knots 2 and 3.

    `shares` is the share of the rows at each knot. `scaled` is the column's value there, centred and
    scaled, or None for categories, which have no order.
    """

    shares: np.ndarray
    scaled: np.ndarray | None
