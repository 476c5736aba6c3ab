"""What the objective computes on one block. Each is pure, and uses the block's memo only to save time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from slfn.core import kernels
from slfn.core.network import Hidden, Layer, outputs
from slfn.core.protocols import Block, RowWeights


def _remembered(block: Block, slot: str, key: int, compute: Callable[[], Any]) -> Any:
    if slot not in block.memo or block.memo[slot][0] != key:
        block.memo[slot] = key, compute()
    return block.memo[slot][1]


def given_weights(block: Block) -> np.ndarray:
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


@dataclass(frozen=True)
class Evaluation:
    """One point's weights, in working precision, ready to be sent to the blocks."""

    key: int
    layer: Layer
    U: np.ndarray | None
    row_weights: RowWeights | None
    keep_hidden: bool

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
        """√λ·[1, H − shift] and √λ·T, side by side in one array so that one product can sum them."""
        roots, outputs = np.sqrt(self.weights(block)), block.T.shape[1]
        if self.keep_hidden:
            joined = weighted_design(self.hidden(block).H, shift, roots, output_bias, outputs)
        else:
            joined = design_of(self.layer, block, shift, roots, output_bias, outputs)
        joined[:, -outputs:] = roots[:, None] * block.T
        return joined[:, :-outputs], joined[:, -outputs:]

    def residuals(self, block: Block, hidden: Hidden) -> np.ndarray:
        assert self.U is not None
        R = outputs(hidden.H, self.U)
        R -= block.T
        block.memo["errors"] = self.key, np.einsum("ij,ij->i", R, R).astype(np.float64)
        return R

    def errors(self, block: Block) -> np.ndarray:
        """Each row's squared error."""
        if block.memo.get("errors", (None,))[0] != self.key:
            self.residuals(block, self.hidden(block))
        return block.memo["errors"][1]

    def squared_error(self, block: Block) -> float:
        """Under the user's weights alone."""
        return float(self.errors(block) @ given_weights(block))

    def loss(self, block: Block) -> float:
        weights = self.weights(block)
        return float(self.errors(block) @ weights)

    def gradient(self, block: Block) -> tuple[np.ndarray, float]:
        """2·Xᵀ[g′ ∘ Λ(Y − T)Uᵀ], and the squared error that comes with it for free."""
        assert self.U is not None
        weights = self.weights(block)  # first: deriving them may use the memo of an earlier point
        hidden = self.hidden(block)
        R = self.residuals(block, hidden)
        R *= 2 * weights[:, None]
        E = times_transposed(R, self.U[:-1])
        return self.layer.backward(self.layer.inputs(block), hidden, E), self.squared_error(block)


def times_transposed(R: np.ndarray, U: np.ndarray) -> np.ndarray:
    """RUᵀ. With one output it is an outer product, for which `@` does not call BLAS."""
    return np.dot(R, U.T.copy())  # BLAS is quickest on small factors if neither is transposed


@dataclass(frozen=True)
class ErrorWeights:
    """Row weights that are a function of each row's squared error at a point."""

    point: Evaluation
    fn: Callable[[np.ndarray], np.ndarray]

    def __call__(self, block: Block) -> np.ndarray:
        return self.fn(self.point.errors(block))
