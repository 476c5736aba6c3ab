"""What the objective computes on one block. Each is pure, and uses the block's memo only to save time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from slfn.core import kernels
from slfn.core.loss import AppliedLoss
from slfn.core.network import Hidden, Layer, outputs
from slfn.core.protocols import Block, RowWeights

Value = TypeVar("Value")


def _remembered(block: Block, slot: str, key: int, compute: Callable[[], Value]) -> Value:
    if slot not in block.memo or block.memo[slot][0] != key:
        block.memo[slot] = key, compute()
    return block.memo[slot][1]


def given_weights(block: Block) -> np.ndarray:
    """The user's row weights, or ones."""
    return np.ones(len(block.T)) if block.weights is None else block.weights


def are_counts(weights: np.ndarray) -> bool:
    """Whole weights count repeated rows. Others only say which rows matter more, at any scale."""
    return bool((weights == np.round(weights)).all())


def weighted_design(
    H: np.ndarray, shift: np.ndarray, roots: np.ndarray, output_bias: bool, spare_columns: int = 0
) -> np.ndarray:
    design = np.empty((len(H), output_bias + H.shape[1] + spare_columns), H.dtype)
    kernels.weighted_design(H, shift.astype(H.dtype, copy=False), roots, int(output_bias), design)
    return design


def design_of(
    layer: Layer,
    block: Block,
    shift: np.ndarray,
    roots: np.ndarray,
    output_bias: bool,
    spare_columns: int = 0,
) -> np.ndarray:
    """`weighted_design` of a hidden layer that nothing needs again, and so is made where it is used."""
    X = layer.inputs(block)
    if layer.code == kernels.NO_KERNEL:
        return weighted_design(layer.forward(X).H, shift, roots, output_bias, spare_columns)
    first, end = int(output_bias), output_bias + len(shift)
    design = np.empty((len(roots), end + spare_columns), roots.dtype)
    layer.product(X, out=design[:, first:end])
    kernels.activate_design(layer.code, design, layer.A[-1], shift.astype(roots.dtype), roots, first)
    return design


def least_squares_system(
    layer: Layer,
    block: Block,
    shift: np.ndarray,
    weights: np.ndarray,
    output_bias: bool = True,
    H: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """√λ·[1, H − shift] and √λ·T, side by side in one array so that one product can sum them."""
    roots, outputs = np.sqrt(weights), block.T.shape[1]
    if H is None:
        joined = design_of(layer, block, shift, roots, output_bias, outputs)
    else:
        joined = weighted_design(H, shift, roots, output_bias, outputs)
    joined[:, -outputs:] = roots[:, None] * block.T
    return joined[:, :-outputs], joined[:, -outputs:]


@dataclass(frozen=True)
class Design:
    """√λ·(H − shift) on any block, for a hidden layer. It can be sent to the blocks."""

    layer: Layer
    shift: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        roots = np.sqrt(given_weights(block)).astype(self.layer.A.dtype)
        return design_of(self.layer, block, self.shift, roots, False)


@dataclass(frozen=True)
class Evaluation:
    """One point's weights, in working precision, ready to be sent to the blocks."""

    key: int
    layer: Layer
    U: np.ndarray | None
    row_weights: RowWeights | None
    keep_hidden: bool
    loss: AppliedLoss

    def weights(self, block: Block) -> np.ndarray:
        def compute() -> np.ndarray:
            derived = 1.0 if self.row_weights is None else self.row_weights(block)
            return (given_weights(block) * derived).astype(self.layer.A.dtype)

        return _remembered(block, "weights", self.key, compute)

    def hidden(self, block: Block) -> Hidden:
        if not self.keep_hidden:
            return self.layer.forward(self.layer.inputs(block))
        key, kept = block.memo.pop("hidden", (None, None))
        if key != self.key:
            fits = kept is not None and (kept.H.shape[1], kept.H.dtype) == (
                self.layer.A.shape[1],
                self.layer.A.dtype,
            )
            kept = self.layer.forward(self.layer.inputs(block), out=kept.H if fits else None)
        block.memo["hidden"] = self.key, kept
        return kept

    def design(self, block: Block, shift: np.ndarray, output_bias: bool) -> tuple[np.ndarray, np.ndarray]:
        weights, H = self.weights(block), self.hidden(block).H if self.keep_hidden else None
        return least_squares_system(self.layer, block, shift, weights, output_bias, H)

    def row_losses(self, block: Block) -> np.ndarray:
        assert self.U is not None
        loss, U = self.loss, self.U
        return _remembered(
            block, "losses", self.key, lambda: loss.value(outputs(self.hidden(block).H, U), block.T)
        )

    def data_loss(self, block: Block) -> float:
        """Under the user's weights alone."""
        return float(self.row_losses(block) @ given_weights(block))

    def weighted_loss(self, block: Block) -> float:
        weights = self.weights(block)
        return float(self.row_losses(block) @ weights)

    def slopes(self, block: Block) -> tuple[Hidden, np.ndarray]:
        """The hidden layer, and the weighted loss's derivative by the outputs."""
        assert self.U is not None
        weights = self.weights(block)  # first: deriving them may use the memo of an earlier point
        hidden = self.hidden(block)
        Y = outputs(hidden.H, self.U)
        block.memo["losses"] = self.key, self.loss.value(Y, block.T)
        return hidden, np.multiply(self.loss.slope(Y, block.T), weights[:, None], out=Y)

    def gradient(self, block: Block) -> tuple[np.ndarray, float]:
        """Xᵀ[g′ ∘ SUᵀ] for the slopes S, and the data loss that comes with it for free."""
        return self.backward(block, *self.slopes(block)), self.data_loss(block)

    def backward(self, block: Block, hidden: Hidden, slopes: np.ndarray) -> np.ndarray:
        assert self.U is not None
        return self.layer.backward(self.layer.inputs(block), hidden, times_transposed(slopes, self.U[:-1]))


def output_gradient(H: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The gradient for U, with its bias last."""
    return np.vstack([H.T @ slopes, slopes.sum(axis=0, dtype=np.float64)])


def times_transposed(R: np.ndarray, U: np.ndarray) -> np.ndarray:
    """RUᵀ. With one output it is an outer product, for which `@` does not call BLAS."""
    return np.dot(R, U.T.copy())  # BLAS is quickest on small factors if neither is transposed


@dataclass(frozen=True)
class ErrorWeights:
    """Row weights that are a function of each row's loss at a point."""

    point: Evaluation
    fn: Callable[[np.ndarray], np.ndarray]

    def __call__(self, block: Block) -> np.ndarray:
        return self.fn(self.point.row_losses(block))
