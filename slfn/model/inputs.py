"""From the user's numeric columns to the network's inputs: centring, scaling and the subspace."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slfn.core import kernels
from slfn.core.linalg.products import product
from slfn.core.rows.moments import Moments
from slfn.errors import SlfnError
from slfn.model.store import Store, require

_MIN_SHARED_COLUMNS = 16
# Folding the centre into the weights costs digits in proportion to center/scale.
_MAX_FOLDED_OFFSET = 16


def dense(X: Any) -> np.ndarray:
    """A C-ordered array of float32 or float64."""
    X = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
    exact_in_float32 = X.dtype == np.float32 or X.dtype.itemsize <= 2
    return np.ascontiguousarray(X, np.float32 if exact_in_float32 else np.float64)


class MissingValues(SlfnError):
    """An array holds NaN, and so has to go through an `ArrayEncoder`."""


def has_missing(X: Any) -> bool:
    """Whether an array or a sparse matrix holds NaN."""
    values = X.data if hasattr(X, "toarray") else np.asarray(X)
    return values.dtype.kind == "f" and bool(np.isnan(values).any())


def refuse_infinite(X: np.ndarray, numbers: np.ndarray | range | None = None) -> None:
    """Name the first infinite value, if there is one. `numbers` are those of the rows."""
    if place := _first_place(np.isinf(X), numbers):
        raise SlfnError(f"The input X contains infinity in {place}. Drop that row, or put NaN there.")


def refuse_gaps(X: np.ndarray, numbers: np.ndarray | range | None = None) -> None:
    """Refuse infinite values, and raise `MissingValues` for NaN."""
    refuse_infinite(X, numbers)
    if place := _first_place(np.isnan(X), numbers):
        raise MissingValues(
            f"The input X contains NaN in {place}, and this model has no value to fill it with: it is "
            "for images, or from an earlier release. Fill it, or train on rows with missing values."
        )


def _first_place(cells: np.ndarray, numbers: np.ndarray | range | None) -> str | None:
    if not cells.any():
        return None
    row, column = np.argwhere(cells)[0]
    place = f"column {column}" if numbers is None else f"row {numbers[row]}, column {column}"
    return f"{place} (counting from 0)"


def two_valued(moments: Moments) -> np.ndarray:
    widest = (moments.mean - moments.low) * (moments.high - moments.mean)
    return (moments.deviation**2 > (1 - 1e-9) * widest) & (moments.deviation > 0)


def sharing_a_unit(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """The columns that evidently share a unit, such as pixels, and those of them that fill its range."""
    deviation, span = moments.deviation, moments.high - moments.low
    varies = deviation > 0
    if varies.sum() >= _MIN_SHARED_COLUMNS:
        low, high = np.median(moments.low[varies]), np.median(moments.high[varies])
        margin = 0.01 * (high - low)
        inside = varies & (moments.low >= low - margin) & (moments.high <= high + margin)
        full = inside & (span >= high - low - margin)
        if full.sum() > varies.sum() / 2:
            return inside & ((span > (high - low) / 2) | (deviation < 0.15 * span)), full
    return np.zeros_like(varies), np.zeros_like(varies)


def automatic_scale(moments: Moments) -> np.ndarray:
    """Standard deviations, except where those would blow up a column that is nearly always the same.

    Columns that share a unit share a scale. A two-valued one gets half its range.
    """
    scale = np.where(two_valued(moments), (moments.high - moments.low) / 2, moments.deviation)
    shared, full = sharing_a_unit(moments)
    if shared.any():
        scale[shared] = np.sqrt(np.mean(moments.deviation[full] ** 2))
    return scale


@dataclass(frozen=True, eq=False)
class InputMap:
    """((X − center) / scale) @ basis. A constant column has an infinite scale, and is ignored."""

    center: np.ndarray
    scale: np.ndarray
    basis: np.ndarray | None = None

    @classmethod
    def identity(cls, columns: int) -> "InputMap":
        return cls(np.zeros(columns), np.ones(columns))

    @classmethod
    def fit(cls, moments: Moments, scaling: str) -> "InputMap":
        if scaling == "none":
            return cls.identity(len(moments.mean))
        scale = moments.deviation if scaling == "standard" else automatic_scale(moments)
        return cls(moments.mean, np.where(scale > 0, scale, np.inf))

    def write(self, store: Store) -> None:
        store.put(input_center=self.center, input_scale=self.scale, input_basis=self.basis)

    @classmethod
    def read(cls, store: Store) -> "InputMap":
        center = store.floats("input_center", None)
        scale = store.floats("input_scale", len(center), infinite=True)
        require(len(scale) and (scale >= np.finfo(scale.dtype).tiny).all(), "input_scale is not positive")
        basis = store.floats("input_basis", len(center), None) if "input_basis" in store else None
        return cls(center, scale, basis)

    @property
    def width(self) -> int:
        """The number of the network's inputs, ignored ones included."""
        return len(self.center) if self.basis is None else self.basis.shape[1]

    def within(self, directions: np.ndarray) -> "InputMap":
        """With a subspace, given on the used columns."""
        basis = np.zeros((len(self.center), directions.shape[1]))
        basis[self.used] = directions
        return InputMap(self.center, self.scale, basis)

    @cached_property
    def used(self) -> np.ndarray:
        """The columns that count; if none varies, the first stands in, as zeros."""
        used = np.flatnonzero(np.isfinite(self.scale))
        return used if len(used) else np.zeros(1, np.int64)

    @cached_property
    def trained_rows(self) -> np.ndarray:
        """Which rows of a model's W, the bias included, training works on."""
        return np.append(self.used if self.basis is None else np.arange(self.width), self.width)

    def widened(self, W: np.ndarray) -> np.ndarray:
        """A trained W with rows of zeros for the ignored columns."""
        wide = np.zeros((self.trained_rows[-1] + 1, W.shape[1]), W.dtype)
        wide[self.trained_rows] = W
        return wide

    @cached_property
    def _runs(self) -> np.ndarray:
        pieces = np.split(self.used, np.flatnonzero(np.diff(self.used) > 1) + 1)
        return np.array([(piece[0], piece[-1] + 1) for piece in pieces], np.int64)

    def scaled(self, X: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The used columns, centred and scaled."""
        out = np.empty((len(X), len(self.used)), dtype)
        kernels.standardise(X, self._runs, self.center, 1 / self.scale, out)
        return out

    @cached_property
    def folds_safely(self) -> bool:
        moderate = (self.scale[self.used] > 1e-15) & (self.scale[self.used] < 1e15)
        near = np.abs(self.center) <= _MAX_FOLDED_OFFSET * np.minimum(self.scale, 1e15)
        return bool(moderate.all() and near.all())

    def folded(self, A: np.ndarray, bias: np.ndarray | float = 0.0) -> np.ndarray:
        """Weights, bias last, that do to the user's columns what A and this bias do to the scaled ones."""
        W = np.empty((len(A) + 1, A.shape[1]))
        np.divide(A, self.scale[:, None], out=W[:-1])
        W[-1] = bias - self.center @ W[:-1]
        return W

    def unfolded_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient for the used columns' weights and the bias, from the one for `folded`'s."""
        centred = gradient[self.used] - np.outer(self.center[self.used], gradient[-1])
        return np.vstack([centred / self.scale[self.used, None], gradient[-1]])

    def affine(self, A: np.ndarray | None, dtype: np.dtype) -> "Affine":
        """The product with A, given for all the columns; None is the identity."""
        return Affine(self, A, np.dtype(dtype))


class Affine:
    """((X − center) / scale) @ A in working precision: one product on X itself where that loses no digits."""

    def __init__(self, inputs: InputMap, A: np.ndarray | None, dtype: np.dtype) -> None:
        self.inputs, self.dtype = inputs, dtype
        self.A = None if A is None else A[inputs.used].astype(dtype)
        self.folded = inputs.folded(A).astype(dtype) if A is not None and inputs.folds_safely else None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if self.folded is not None and X.dtype == self.dtype:
            Z = product(X, self.folded[:-1])
            Z += self.folded[-1]
            return Z
        scaled = self.inputs.scaled(X, self.dtype)
        return scaled if self.A is None else product(scaled, self.A)

    @property
    def spreads_gaps(self) -> bool:
        """Whether a NaN in any column, constant ones too, shows in every output."""
        return self.folded is not None
