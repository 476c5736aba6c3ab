"""Weighted column statistics that merge."""

from dataclasses import astuple, dataclass

import numpy as np

from slfn.core import kernels


@dataclass(frozen=True)
class Moments:
    weight: float | np.ndarray  # an array if the columns have gaps in different rows
    mean: np.ndarray
    squares: np.ndarray  # about the mean
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, weights: np.ndarray) -> "Moments":
        out = np.zeros((5, X.shape[1]))
        kernels.column_statistics(X, weights, out)
        weight = float(weights.sum())
        if not weight:
            out[3], out[4] = np.inf, -np.inf
        with np.errstate(all="ignore"):  # the caller reports what is not finite
            offset = out[1] / (weight or 1)
            return cls(weight, out[0] + offset, np.maximum(out[2] - offset * out[1], 0), out[3], out[4])

    @classmethod
    def around_gaps(cls, X: np.ndarray, weights: np.ndarray) -> "Moments":
        """Each column's, of the rows where it is not NaN."""
        if not (gaps := np.isnan(X)).any():
            return cls.of(X, weights)
        columns = (cls.of(np.nan_to_num(X[:, [j]]), weights * ~gaps[:, j]) for j in range(X.shape[1]))
        return cls(*map(np.hstack, zip(*map(astuple, columns), strict=True)))

    def __add__(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / (weight + (weight == 0))
        squares = self.squares + other.squares + gap**2 * self.weight * share
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(weight, self.mean + share * gap, squares, low, high)

    @property
    def deviation(self) -> np.ndarray:
        """Zero for a column that is constant but for rounding."""
        varies = self.high - self.low > 1e-14 * np.abs(self.mean)
        return np.sqrt(self.squares / self.weight) * varies
