"""The preprocessed training rows, and how a network's weights are made ready for a pass over them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slfn.core.code import Knots
from slfn.core.folding import FoldedLayer, Scaling
from slfn.core.loss import AppliedLoss
from slfn.core.network import Layer, hidden_layer, is_radial, with_direct_links
from slfn.core.passes import Evaluation
from slfn.core.patches import Patches
from slfn.core.protocols import Activation, RowWeights
from slfn.core.rows.batches import take
from slfn.core.rows.blocks import Source
from slfn.core.rows.examples import Examples

_SHIFT_ROWS = 128


class Image(NamedTuple):
    """An image's height and width, and the pixel behind each scaled column."""

    shape: tuple[int, int]
    pixels: np.ndarray


@dataclass(frozen=True)
class TrainingSet:
    """The training rows as blocks, with what is known of them and asked of a network on them."""

    blocks: Source
    examples: Examples
    count: int
    weight: float  # the sum of the row weights
    observations: float  # the number of rows, with repeats counted: see `are_counts`
    class_bounds: tuple[int, ...] = ()
    has_missing_targets: bool = False
    image: Image | None = None
    basis: np.ndarray | None = None  # of the subspace
    folded: Scaling | None = None  # set if the blocks are `UnscaledBlock`s, which leave it to the layer
    knots: tuple[Knots, ...] | None = None  # set if X holds positions, for an embedding to be learned
    direct: bool = False  # whether U is fitted on [H, X], and so also has a row for each input
    monotone: np.ndarray | None = None  # for each input, +1 or −1 if the outputs must rise or fall, else 0

    def __getstate__(self) -> dict[str, object]:
        # A function for `reduce` may mention the problem; the rows must not travel with it.
        no_examples = Examples(take(self.examples.few, np.arange(0)))
        return {**vars(self), "blocks": None, "examples": no_examples, "basis": None}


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
        keep_hidden = W.shape[1] <= self.kept_units
        return Evaluation(key, self.layer(W), U, weights, keep_hidden, self.loss, self.rows.direct)

    def layer(self, W: np.ndarray) -> Layer:
        if self.rows.folded is None or is_radial(self.activation):
            return self.unfolded_layer(W)
        return FoldedLayer(self.activation, W, self.dtype, self.rows.folded)

    def unfolded_layer(self, W: np.ndarray) -> Layer:
        """Return the layer for rows that are already scaled."""
        return hidden_layer(self.activation, W, self.dtype, self.patches)

    def shift(self, W: np.ndarray) -> np.ndarray:
        """Return rough means of the columns that U multiplies.

        Subtracting them saves float32's digits, and the output bias absorbs the change.
        """
        X = self.rows.examples.few.X[:_SHIFT_ROWS]
        H = self.unfolded_layer(W).forward(X).H
        features = with_direct_links(H, X) if self.rows.direct else H
        return features.mean(axis=0).astype(np.float64) * self.output_bias
