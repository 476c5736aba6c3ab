"""The prepared training rows, and how a network is laid over them for a pass."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slfn.core.code import Knots
from slfn.core.folding import FoldedLayer, Scaling
from slfn.core.loss import AppliedLoss
from slfn.core.network import Layer, hidden_layer, is_radial
from slfn.core.passes import Evaluation
from slfn.core.patches import Patches
from slfn.core.protocols import Activation, RowWeights
from slfn.core.rows.batches import take
from slfn.core.rows.blocks import Source
from slfn.core.rows.examples import Examples

_SHIFT_ROWS = 128


class Image(NamedTuple):
    """The height and width, and the pixel behind each scaled column."""

    shape: tuple[int, int]
    pixels: np.ndarray


@dataclass(frozen=True)
class TrainingSet:
    blocks: Source
    examples: Examples
    count: int
    weight: float
    repeats: float  # the number of observations: see `are_counts`
    class_bounds: tuple[int, ...] = ()
    gaps: bool = False  # whether some target is missing in some row
    image: Image | None = None
    basis: np.ndarray | None = None  # of the subspace
    folded: Scaling | None = None  # set if the blocks are `UnscaledBlock`s, which leave it to the layer
    knots: tuple[Knots, ...] | None = None  # set if X holds positions, for a code to be learned

    def __getstate__(self) -> dict[str, object]:
        # A function for `reduce` may mention the problem; the rows must not travel with it.
        none = Examples.of(take(self.examples.few, np.arange(0)))
        return {**vars(self), "blocks": None, "examples": none, "basis": None}


@dataclass(eq=False)
class Evaluator:
    """Turns weights into what a pass sends to the blocks, in the working precision."""

    rows: TrainingSet
    activation: Activation
    loss: AppliedLoss
    output_bias: bool
    dtype: np.dtype  # becomes float64 if float32 cannot resolve U
    kept_units: int  # the widest layer whose outputs the blocks may keep between passes
    patches: Patches | None = None

    def evaluation(
        self, W: np.ndarray, U: np.ndarray | None, weights: RowWeights | None, key: int
    ) -> Evaluation:
        U = None if U is None else U.astype(self.dtype)
        return Evaluation(key, self.layer(W), U, weights, W.shape[1] <= self.kept_units, self.loss)

    def layer(self, W: np.ndarray) -> Layer:
        if self.rows.folded is None or is_radial(self.activation):
            return self.unfolded_layer(W)
        return FoldedLayer(self.activation, W, self.dtype, self.rows.folded)

    def unfolded_layer(self, W: np.ndarray) -> Layer:
        """Return the layer for rows that are already scaled."""
        return hidden_layer(self.activation, W, self.dtype, self.patches)

    def shift(self, W: np.ndarray) -> np.ndarray:
        """Roughly the units' means. Taking them off saves float32's digits; the output bias absorbs it."""
        H = self.unfolded_layer(W).forward(self.rows.examples.few.X[:_SHIFT_ROWS]).H
        return H.mean(axis=0).astype(np.float64) * self.output_bias
