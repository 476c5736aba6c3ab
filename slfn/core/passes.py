"""What the objective computes on one block of rows. The block's memo only ever saves time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from slfn.core import kernels
from slfn.core.linalg.products import product
from slfn.core.loss import AppliedLoss
from slfn.core.network import Hidden, Layer, outputs, with_direct_links
from slfn.core.protocols import Block, RowWeights
from slfn.core.rows.weights import given_weights

Value = TypeVar("Value")


def _memoised(block: Block, slot: str, key: int, compute: Callable[[], Value]) -> Value:
    if slot not in block.memo or block.memo[slot][0] != key:
        block.memo[slot] = key, compute()
    return block.memo[slot][1]


def weighted_design(
    H: np.ndarray, shift: np.ndarray, weights: np.ndarray, output_bias: bool, T: np.ndarray | None = None
) -> np.ndarray:
    """Return √λ·[1, H − shift, T], side by side so that one product gives their Gram matrix."""
    T = H[:, :0] if T is None else T
    design = np.empty((len(H), output_bias + len(shift) + T.shape[1]), H.dtype)
    _fill_design(design, H, shift, T, weights, output_bias)
    return design


def _design_in_place(
    layer: Layer, block: Block, shift: np.ndarray, weights: np.ndarray, output_bias: bool, T: np.ndarray
) -> np.ndarray:
    """Return `weighted_design` of a layer's outputs, which are computed straight into it and not kept."""
    X = layer.inputs(block)
    if layer.code == kernels.NO_KERNEL:
        return weighted_design(layer.forward(X).H, shift, weights, output_bias, T)
    first = int(output_bias)
    design = np.empty((len(X), first + len(shift) + T.shape[1]), layer.A.dtype)
    layer.product(X, out=design[:, first : first + len(shift)])
    kernels.activate(layer.code, design, first, layer.bias, shift.astype(design.dtype))
    _fill_design(design, design[:0], shift, T, weights, output_bias)
    return design


def _fill_design(
    design: np.ndarray,
    H: np.ndarray,
    shift: np.ndarray,
    T: np.ndarray,
    weights: np.ndarray,
    output_bias: bool,
) -> None:
    dtype = design.dtype
    roots = np.sqrt(weights, dtype=dtype)
    kernels.fill_design(
        design, H, shift.astype(dtype), np.ascontiguousarray(T, dtype), roots, int(output_bias)
    )


@dataclass(frozen=True)
class Design:
    """A function that gives √λ·(H − shift) of a hidden layer on any block. It can be sent to the blocks."""

    layer: Layer
    shift: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        return _design_in_place(self.layer, block, self.shift, given_weights(block), False, block.T[:, :0])


@dataclass(frozen=True)
class Evaluation:
    """One point's weights in working precision, and what they give on a block. It is sent to the blocks."""

    key: int
    layer: Layer
    U: np.ndarray | None
    row_weights: RowWeights | None
    keep_hidden: bool
    loss: AppliedLoss
    direct: bool = False  # whether U also has a row for each input

    def weights(self, block: Block) -> np.ndarray:
        """Return the user's row weights times the point's."""

        def compute() -> np.ndarray:
            factors = 1.0 if self.row_weights is None else self.row_weights(block)
            return (given_weights(block) * factors).astype(self.layer.A.dtype)

        return _memoised(block, "weights", self.key, compute)

    def hidden(self, block: Block) -> Hidden:
        """Return the hidden layer's outputs, from the memo if they are kept."""
        layer = self.layer
        if not self.keep_hidden:
            return layer.forward(layer.inputs(block))
        key, kept = block.memo.pop("hidden", (None, None))
        if key != self.key:
            reusable = kept is not None and kept.H.shape[1] == layer.units and kept.H.dtype == layer.A.dtype
            kept = layer.forward(layer.inputs(block), out=kept.H if reusable else None)
        block.memo["hidden"] = self.key, kept
        return kept

    def features(self, block: Block, hidden: Hidden | None = None) -> np.ndarray:
        """Return the columns that U multiplies: H, and then the inputs if there are direct links."""
        H = (hidden or self.hidden(block)).H
        return with_direct_links(H, block.X) if self.direct else H

    def outputs(self, block: Block, hidden: Hidden | None = None) -> np.ndarray:
        """Return the outputs that the loss compares with the block's T."""
        assert self.U is not None
        return self.loss.with_offsets(outputs(self.features(block, hidden), self.U), block)

    def design(self, block: Block, shift: np.ndarray, output_bias: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return √λ·[1, features − shift] and √λ·T, as the two parts of one array."""
        weights = self.weights(block)
        if self.keep_hidden or self.direct:
            joined = weighted_design(self.features(block), shift, weights, output_bias, block.T)
        else:
            joined = _design_in_place(self.layer, block, shift, weights, output_bias, block.T)
        targets = block.T.shape[1]
        return joined[:, :-targets], joined[:, -targets:]

    def row_losses(self, block: Block) -> np.ndarray:
        return _memoised(block, "losses", self.key, lambda: self.loss.value(self.outputs(block), block.T))

    def data_loss(self, block: Block) -> float:
        """Return the summed loss under the user's row weights alone."""
        return float(self.row_losses(block) @ given_weights(block))

    def weighted_loss(self, block: Block) -> float:
        """Return the summed loss under the user's row weights and the point's."""
        weights = self.weights(block)
        return float(self.row_losses(block) @ weights)

    def slopes(self, block: Block) -> tuple[Hidden, np.ndarray]:
        """Return the hidden layer's outputs, and the weighted loss's derivative by the network's."""
        weights = self.weights(block)  # first: deriving them may use the memo of an earlier point
        hidden = self.hidden(block)
        Y = self.outputs(block, hidden)
        block.memo["losses"] = self.key, self.loss.value(Y, block.T)
        return hidden, np.multiply(self.loss.slope(Y, block.T), weights[:, None], out=Y)

    def gradient(self, block: Block) -> tuple[np.ndarray, float]:
        """Return the gradient for the layer's weights, and the data loss that comes with it for free."""
        return self.backward(block, *self.slopes(block)), self.data_loss(block)

    def backward(self, block: Block, hidden: Hidden, slopes: np.ndarray) -> np.ndarray:
        """Return Xᵀ[g′ ∘ SUᵀ] for the slopes S."""
        assert self.U is not None
        H_gradient = times_transposed(slopes, self.U[: self.layer.units])
        return self.layer.backward(self.layer.inputs(block), hidden, H_gradient)


def output_gradient(H: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the gradient for U, with its bias last."""
    return np.vstack([H.T @ slopes, slopes.sum(axis=0, dtype=np.float64)])


def times_transposed(R: np.ndarray, U: np.ndarray) -> np.ndarray:
    """Return RUᵀ."""
    # With one output it is an outer product, for which `@` does not call BLAS.
    multiply = np.dot if U.shape[1] == 1 else product
    return multiply(R, U.T.copy())


@dataclass(frozen=True)
class ErrorWeights:
    """Row weights that are a function of each row's loss at a point."""

    point: Evaluation
    of_losses: Callable[[np.ndarray], np.ndarray]

    def __call__(self, block: Block) -> np.ndarray:
        return self.of_losses(self.point.row_losses(block))
