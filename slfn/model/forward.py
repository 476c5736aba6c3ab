"""The forward pass of a fitted model: for blocks of rows on the threads, or for a few rows in one kernel."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from slfn.core import kernels
from slfn.core.kernels.forward import forward
from slfn.core.network import Network
from slfn.core.rows.blocks import CHUNK_ROWS
from slfn.core.rows.threads import ordered_map, use_threads
from slfn.data.drift import DriftCounts
from slfn.data.matrices import refuse_non_finite
from slfn.preprocessing.pipeline import Pipeline
from slfn.preprocessing.scaling import Scaling

THREADED_ROWS, _THREADED_WORK = 512, 2**23
_FEW_ROWS, _MOST_FUSED_WEIGHTS = 4, 2**18

Result = TypeVar("Result")


def unscaled_weights(scaling: Scaling, network: Network) -> np.ndarray:
    """Return an additive layer's weights for every column that the scaling takes, with any PCA folded in."""
    W = network.W[:-1].astype(np.float64)
    return W if scaling.basis is None else scaling.basis @ W


def unit_spans(weights: np.ndarray) -> np.ndarray:
    """Return, for each input, the start and the stop of the run of units that read it."""
    is_read = weights != 0
    stops = weights.shape[1] - is_read[:, ::-1].argmax(axis=1)
    return np.column_stack([is_read.argmax(axis=1), stops]).astype(np.int64)


class HiddenLayer:
    """Takes encoded rows through the steps and the hidden layer, with the scaling folded in if that pays."""

    def __init__(self, pipeline: Pipeline, network: Network) -> None:
        self.pipeline, self.layer = pipeline, network.layer
        scaling, units = pipeline.scaling, network.W.shape[1]
        basis = scaling.basis
        is_cheaper_apart = basis is not None and basis.size + basis.shape[1] * units < len(basis) * units
        self.is_folded = not (is_cheaper_apart or self.layer.radial or network.patches)
        matrix = unscaled_weights(scaling, network) if self.is_folded else basis
        self.product = None if matrix is None else scaling.times(matrix, network.W.dtype)

    @np.errstate(all="ignore")
    def __call__(self, X: np.ndarray, first_row: int = 0, drift: DriftCounts | None = None) -> np.ndarray:
        refuse_non_finite(X, range(first_row, first_row + len(X)))
        unscaled, scaling = self.pipeline.unscaled(X, drift), self.pipeline.scaling
        Z = self.product(unscaled) if self.product else (unscaled - scaling.center) / scaling.scale
        return (self.layer.activate(Z) if self.is_folded else self.layer.forward(Z)).H


@dataclass(frozen=True, eq=False)
class FewRows:
    """Both layers as one kernel call, for a few rows of an array, where Python's overhead is what counts."""

    pipeline: Pipeline
    network: Network
    scaling: np.ndarray  # the centres, and the reciprocals of the scales
    W: np.ndarray
    spans: np.ndarray  # for each input, the first and the last unit that reads it

    @classmethod
    def of(cls, pipeline: Pipeline, network: Network) -> "FewRows | None":
        """Return None unless the kernel suits this model."""
        layer, scaling = network.layer, pipeline.scaling
        is_plain = pipeline.encoder is None and network.link != "exp" and not layer.radial
        is_small = pipeline.width * len(network.U) <= _MOST_FUSED_WEIGHTS
        is_laid_out = network.U.dtype == network.W.dtype and network.U.flags.c_contiguous
        if not (is_plain and is_small and is_laid_out) or layer.code == kernels.NO_KERNEL:
            return None
        W = np.vstack([unscaled_weights(scaling, network), network.W[-1]])
        W = np.ascontiguousarray(W, network.W.dtype)
        factors = np.array([scaling.center, 1 / scaling.scale], np.float64)
        return cls(pipeline, network, factors, W, unit_spans(W[:-1]))

    def __call__(self, X: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the hidden outputs and the outputs; or None for rows that are many, or need any message."""
        if type(X) is not np.ndarray or X.ndim != 2 or len(X) > _FEW_ROWS:
            return None
        if X.shape[1] != self.pipeline.width or X.dtype.kind != "f":
            return None
        unscaled = X = np.ascontiguousarray(X, np.float64)
        for position, step in enumerate(self.pipeline.steps[:-1]):
            given, unscaled = unscaled, step.transform(unscaled)
            if unscaled is not given and step.drift(given, self.pipeline.columns[position]):
                return None
        if unscaled is not X and not math.isfinite(X.sum()):  # a step may have hidden an infinity
            return None
        U = self.network.U
        H = np.empty((len(X), len(U) - 1), U.dtype)
        Y = np.empty((len(X), U.shape[1]), U.dtype)
        is_finite = forward(unscaled, self.scaling, self.network.layer.code, self.W, self.spans, U, H, Y)
        return (H, Y) if is_finite else None


def in_blocks(fn: Callable[[Any, slice], Result], X: Any, weights: int, threads: int | str) -> list[Result]:
    """Apply `fn` to blocks of rows, on the threads if a network of so many weights makes that pay."""
    rows = X.shape[0]
    if rows < THREADED_ROWS:
        return [fn(X, slice(0, rows))]
    if rows * weights < _THREADED_WORK:
        size, threads = 2 * CHUNK_ROWS, 1
    else:
        size = math.ceil(rows / (2 * math.ceil(rows / CHUNK_ROWS)))  # an even number of equal blocks
    by_position = X.iloc if hasattr(X, "iloc") else X
    spans = (slice(start, start + size) for start in range(0, rows, size))
    with use_threads(threads):
        return list(ordered_map(lambda span: fn(by_position[span], span), spans))
