"""Weighted column statistics, which can be merged across blocks of rows."""

from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from slfn.core.kernels.statistics import LANES, column_statistics


@dataclass(frozen=True)
class Moments:
    """Each column's weighted mean, sum of squares and range. `a + b` gives those of both sets of rows."""

    weight: float | np.ndarray  # an array if the columns have missing values in different rows
    mean: np.ndarray
    squares: np.ndarray  # about the mean
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, weights: np.ndarray) -> "Moments":
        X = np.ascontiguousarray(X)
        weights = np.ascontiguousarray(weights, np.float64)
        rows, columns = X.shape
        weight = float(weights.sum())
        if X.dtype not in (np.float32, np.float64) or weights.shape != (rows,):  # the kernel checks nothing
            raise TypeError(f"Cannot weigh {X.shape} of {X.dtype} by {weights.shape}.")
        out = np.zeros((5, columns + -columns % LANES))
        origin, sums, squares, low, high = out[:, :columns]
        origin[:] = X[weights.argmax()]
        low[:] = np.inf
        high[:] = -np.inf
        column_statistics(
            X.ctypes.data, rows, columns, X.itemsize, weights.ctypes.data, out.ctypes.data, out.shape[1]
        )
        with np.errstate(all="ignore"):  # the caller reports what is not finite
            offset = sums / (weight or 1)
            return cls(weight, origin + offset, np.maximum(squares - offset * sums, 0), low, high)

    @classmethod
    def skipping_missing(cls, X: np.ndarray, weights: np.ndarray) -> "Moments":
        """Compute each column's statistics on the rows where it is not missing."""
        missing = np.isnan(X)
        if not missing.any():
            return cls.of(X, weights)
        columns = (cls.of(np.nan_to_num(X[:, [j]]), weights * ~missing[:, j]) for j in range(X.shape[1]))
        return cls(*map(np.hstack, zip(*map(astuple, columns), strict=True)))

    def of_columns(self, kept: np.ndarray) -> "Moments":
        """Return the moments of the columns where `kept` is true."""
        weight = self.weight[kept] if isinstance(self.weight, np.ndarray) else self.weight
        return Moments(weight, self.mean[kept], self.squares[kept], self.low[kept], self.high[kept])

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        difference = other.mean - self.mean
        share = other.weight / (weight + (weight == 0))
        squares = self.squares + other.squares + difference**2 * self.weight * share
        low = np.minimum(self.low, other.low)
        high = np.maximum(self.high, other.high)
        return Moments(weight, self.mean + share * difference, squares, low, high)

    @cached_property
    def deviation(self) -> np.ndarray:
        """The standard deviation, which is zero for a column that is constant but for rounding."""
        varies = self.high - self.low > 1e-14 * np.abs(self.mean)
        return np.sqrt(self.squares / self.weight) * varies
