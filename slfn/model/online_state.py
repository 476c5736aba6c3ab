"""The state of online learning: what a model keeps between calls of `partial_fit`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from slfn.core.kernels.online import INVERSE_TEMPERATURES, OnlineLayers
from slfn.core.rows.blocks import Chunk
from slfn.core.rows.weights import given_weights
from slfn.data.matrices import has_missing
from slfn.model.classification import ClassDecoder
from slfn.model.decoders import Decoder
from slfn.store import Store, require

_SCALARS = ("half_life", "ridge", "eps", "observations", "solved_at", "rows", "review_at")


class Rows(NamedTuple):
    """A batch of rows. Making a whole `Chunk` would add a tenth to the time of learning one row."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


def joined(chunks: Sequence[Chunk | Rows]) -> Chunk:
    """Copy several batches of rows into one chunk."""
    inputs: list[Any] = [chunk.X.toarray() if hasattr(chunk.X, "toarray") else chunk.X for chunk in chunks]
    if isinstance(inputs[0], np.ndarray):
        X = np.concatenate(inputs)
    else:
        import pandas as pd

        X = pd.concat([table.rename(columns=str) for table in inputs], ignore_index=True)
    weights = None
    if any(chunk.weights is not None for chunk in chunks):
        weights = np.concatenate(
            [np.ones(len(chunk.y)) if chunk.weights is None else chunk.weights for chunk in chunks]
        )
    return Chunk(0, X, np.concatenate([chunk.y for chunk in chunks]), weights)


@dataclass(eq=False)
class OnlineState:
    """An output layer and its sums for each forgetting factor, and the most recent rows."""

    half_life: float | str | None  # this and `ridge` are as the user gave them
    ridge: float | str
    online_layers: OnlineLayers
    shift: np.ndarray  # taken off the hidden outputs in the sums
    eps: float  # the rounding unit of the coarsest product in them
    observations: float
    solved_at: float = 0.0  # the observations when the ridge was last chosen
    rows: int = 0
    review_at: int = 0  # the rows at which to look again at the columns and their scaling
    leader: int = 0  # the output layer that predicts, as it has the least recent loss
    inverse_temperature: float = 1.0
    holding: bool = False  # whether `recent` has every row so far, to start afresh from
    recent: list[Chunk | Rows] = field(default_factory=list)

    def write(self, store: Store, held_rows: Decoder | None) -> None:
        """Put the state into a model file.

        The first rows, while they are still held, are written only if `held_rows` gives the targets' decoder,
        and only if they are arrays without NaN. A table's rows are never written.
        """
        store.header["stream"] = {name: getattr(self, name) for name in _SCALARS}
        arrays = self.online_layers._asdict()
        del arrays["bounds"]  # the decoder has them
        store.put(stream_shift=self.shift, **{f"stream_{name}": array for name, array in arrays.items()})
        is_plain = all(isinstance(chunk.X, np.ndarray) and not has_missing(chunk.X) for chunk in self.recent)
        if held_rows and self.holding and is_plain:
            held = joined(self.recent)
            y = held_rows.encode(held.y, np.dtype(float)) if isinstance(held_rows, ClassDecoder) else held.y
            store.put(held_X=held.X.astype(float), held_y=y.astype(float), held_weights=given_weights(held))

    @classmethod
    def read(cls, store: Store, columns: int, units: int, targets: Decoder) -> "OnlineState":
        """Read what `write` stored, and check it against the model's size."""
        count = len(store.floats("stream_decay", None))
        side = 1 + units + targets.outputs
        shapes = dict.fromkeys(("decay", "ridge", "ridge_left", "losses"), (count,)) | {
            "sums": (count, side, side),
            "inverses": (count, side, side),
            "layers": (count, targets.outputs, side),
            "log_losses": INVERSE_TEMPERATURES.shape,
        }
        arrays = {name: store.floats(f"stream_{name}", *shape) for name, shape in shapes.items()}
        factors = arrays["decay"]
        require(count and ((factors > 0) & (factors <= 1)).all(), "its forgetting factors are not valid")
        online_layers = OnlineLayers(
            **{name: np.array(array, float, order="C") for name, array in arrays.items()},
            bounds=bounds_of(targets),
        )
        scalars = {name: store.header["stream"][name] for name in _SCALARS}
        state = cls(online_layers=online_layers, shift=store.floats("stream_shift", units), **scalars)
        if "held_X" in store:
            X = store.floats("held_X", None, columns)
            y = store.floats("held_y", len(X), targets.outputs)
            weights = store.floats("held_weights", len(X))
            if isinstance(targets, ClassDecoder):
                y = ClassDecoder(targets.names, targets.labels).decode(y)
            state.holding = True
            state.recent = [Chunk(0, X, y, weights)]
        return state


def bounds_of(targets: Decoder) -> np.ndarray:
    """Return where each target's classes start and end among the outputs, as the kernels take it."""
    return np.array(targets.class_bounds, np.int64)
