"""The last step: centring and scaling each column, and any projection onto principal components."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from slfn.core import kernels
from slfn.core.checks import AUTO
from slfn.core.linalg.products import product
from slfn.core.rows.moments import Moments
from slfn.operations import Features, Standardisation
from slfn.preprocessing import pca
from slfn.preprocessing.step import Step
from slfn.preprocessing.step_input import StepInput
from slfn.settings.defaults import Resolved
from slfn.store import Store, require

_FEWEST_SHARING_COLUMNS = 16
# Folding the centre into the weights costs digits in proportion to center / scale.
MAX_FOLDED_CENTER = 16


@dataclass(frozen=True, eq=False)
class Scaling(Step):
    """Computes ((X − center) / scale) @ basis. A constant column has an infinite scale, and is ignored."""

    name: ClassVar[str] = "scaling"

    center: np.ndarray
    scale: np.ndarray
    basis: np.ndarray | None = None  # columns × principal components

    @classmethod
    def fit(cls, rows: StepInput, settings: Resolved) -> "Scaling":
        if settings.learns_embedding:  # the columns are positions among knots
            return cls.identity(len(rows.columns))
        if settings.scaling == "none":
            scaling = cls.identity(len(rows.columns))
        elif settings.keeps_pixel_grid:
            scaling = cls._shared(rows.moments)
        else:
            moments = rows.moments
            if settings.scaling == "minmax":
                center, scale = moments.low, moments.high - moments.low
            else:
                center = moments.mean
                scale = moments.deviation if settings.scaling == "standard" else automatic_scale(moments)
            scaling = cls(center, np.where(scale > 0, scale, np.inf))
        if rows.columns.is_offset.any():
            scaling = replace(scaling, scale=np.where(rows.columns.is_offset, np.inf, scaling.scale))
        return scaling._with_components(rows.without_validation, settings)

    @classmethod
    def identity(cls, columns: int) -> "Scaling":
        return cls(np.zeros(columns), np.ones(columns))

    @classmethod
    def _shared(cls, moments: Moments) -> "Scaling":
        """Give all columns the mean and the deviation of all their values together."""
        deviation = np.sqrt(np.mean(moments.deviation**2) + moments.mean.var()) or 1.0
        return cls(np.full(len(moments.mean), moments.mean.mean()), np.full(len(moments.mean), deviation))

    def _with_components(self, rows: StepInput, settings: Resolved) -> "Scaling":
        count = settings.subspace
        if count is None or len(self.used) < (
            pca.FEWEST_COLUMNS_TO_REDUCE if count == AUTO else int(count) + 1
        ):
            return self
        sample, dtype = rows.examples.all, np.dtype(settings.dtype)
        sample = replace(sample, X=self.scaled(sample.X, dtype), T=sample.T.astype(dtype))
        if count == AUTO:
            components = pca.automatic_components(sample)
        else:
            components = pca.principal_components(sample, int(count))
        if components is None:
            return self
        basis = np.zeros((len(self.center), components.shape[1]))
        basis[self.used] = components
        return replace(self, basis=basis)

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the inputs that training works on, which leave out the constant columns."""
        return self.times(self.basis, X.dtype)(X)

    def export(self, features: Features, wanted: np.ndarray) -> Features:
        """Leave the scaling for the first layer to fold into its weights."""
        columns = features.columns
        basis = None if self.basis is None else self.basis[columns]
        pending = Standardisation(self.center[columns] - features.shifts, self.scale[columns], basis)
        return replace(features, pending=pending)

    def input_spread(self, center: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.center, self.scale

    def on_columns(self, kept: np.ndarray) -> "Scaling":
        return Scaling(self.center[kept], self.scale[kept], None if self.basis is None else self.basis[kept])

    def write(self, store: Store) -> None:
        store.put(input_center=self.center, input_scale=self.scale, input_basis=self.basis)

    @classmethod
    def read(cls, store: Store, columns: int) -> "Scaling":
        center = store.floats("input_center", columns)
        scale = store.floats("input_scale", columns, infinite=True)
        require((scale >= np.finfo(scale.dtype).tiny).all(), "input_scale is not positive")
        basis = store.floats("input_basis", columns, None) if "input_basis" in store else None
        return cls(center, scale, basis)

    @property
    def width(self) -> int:
        """The number of the network's inputs, ignored ones included."""
        return len(self.center) if self.basis is None else self.basis.shape[1]

    @cached_property
    def used(self) -> np.ndarray:
        """The columns that are not constant. If all are, the first stands in, as zeros."""
        used = np.flatnonzero(np.isfinite(self.scale))
        return used if len(used) else np.zeros(1, np.int64)

    def widened(self, W: np.ndarray) -> np.ndarray:
        """Return a trained W with rows of zeros for the ignored columns."""
        if self.basis is not None:
            return W
        wide = np.zeros((self.width + 1, W.shape[1]), W.dtype)
        wide[np.append(self.used, self.width)] = W
        return wide

    @cached_property
    def _runs(self) -> np.ndarray:
        """The start and the stop of each run of neighbouring used columns."""
        runs = np.split(self.used, np.flatnonzero(np.diff(self.used) > 1) + 1)
        return np.array([(run[0], run[-1] + 1) for run in runs], np.int64)

    def scaled(self, X: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Centre and scale the used columns."""
        out = np.empty((len(X), len(self.used)), dtype)
        kernels.standardise(X, self._runs, self.center, 1 / self.scale, out)
        return out

    @cached_property
    def folds_safely(self) -> bool:
        """Whether the scaling can go into the weights without costing them their digits."""
        is_moderate = (self.scale[self.used] > 1e-15) & (self.scale[self.used] < 1e15)
        is_near_zero = np.abs(self.center) <= MAX_FOLDED_CENTER * np.minimum(self.scale, 1e15)
        return bool(is_moderate.all() and is_near_zero.all())

    def folded(self, A: np.ndarray, bias: np.ndarray | float = 0.0) -> np.ndarray:
        """Return weights, bias last, that do to unscaled columns what A and this bias do to scaled ones."""
        W = np.empty((len(A) + 1, A.shape[1]))
        np.divide(A, self.scale[:, None], out=W[:-1])
        W[-1] = bias - self.center @ W[:-1]
        return W

    def unfolded_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """Turn the gradient for `folded` weights into that for the used columns' weights and the bias."""
        centred = gradient[self.used] - np.outer(self.center[self.used], gradient[-1])
        return np.vstack([centred / self.scale[self.used, None], gradient[-1]])

    def times(self, A: np.ndarray | None, dtype: np.dtype) -> "ScaledProduct":
        """Return the function that scales rows and multiplies them by A. None is the identity."""
        return ScaledProduct(self, A, np.dtype(dtype))


class ScaledProduct:
    """Computes ((X − center) / scale) @ A, as one product on X itself where that loses no digits."""

    def __init__(self, scaling: Scaling, A: np.ndarray | None, dtype: np.dtype) -> None:
        self.scaling, self.dtype = scaling, dtype
        self.A = None if A is None else A[scaling.used].astype(dtype)
        self.folded = scaling.folded(A).astype(dtype) if A is not None and scaling.folds_safely else None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if self.folded is not None and X.dtype == self.dtype:
            Z = product(X, self.folded[:-1])
            Z += self.folded[-1]
            return Z
        scaled = self.scaling.scaled(X, self.dtype)
        return scaled if self.A is None else product(scaled, self.A)


def is_two_valued(moments: Moments) -> np.ndarray:
    """Tell which columns take just two values: no other column has so large a variance for its range."""
    largest_variance = (moments.mean - moments.low) * (moments.high - moments.mean)
    return (moments.deviation**2 > (1 - 1e-9) * largest_variance) & (moments.deviation > 0)


def sharing_a_unit(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Tell which columns evidently share a unit, as pixels do, and which of those fill its range."""
    deviation, span = moments.deviation, moments.high - moments.low
    varies = deviation > 0
    if varies.sum() >= _FEWEST_SHARING_COLUMNS:
        low, high = np.median(moments.low[varies]), np.median(moments.high[varies])
        margin = 0.01 * (high - low)
        is_inside = varies & (moments.low >= low - margin) & (moments.high <= high + margin)
        fills_range = is_inside & (span >= high - low - margin)
        if fills_range.sum() > varies.sum() / 2:
            return is_inside & ((span > (high - low) / 2) | (deviation < 0.15 * span)), fills_range
    return np.zeros_like(varies), np.zeros_like(varies)


def automatic_scale(moments: Moments) -> np.ndarray:
    """Return standard deviations, except where those would blow up a column that is nearly constant.

    Columns that share a unit share a scale. A two-valued one gets half its range.
    """
    scale = np.where(is_two_valued(moments), (moments.high - moments.low) / 2, moments.deviation)
    shares_unit, fills_range = sharing_a_unit(moments)
    if shares_unit.any():
        scale[shares_unit] = np.sqrt(np.mean(moments.deviation[fills_range] ** 2))
    return scale
