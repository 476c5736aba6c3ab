"""What a model keeps so that it can go on learning, row by row."""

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
    """A chunk without its identity, which would cost a tenth of the time that learning one row takes."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


def joined(chunks: Sequence[Chunk | Rows]) -> Chunk:
    """A copy of the rows, as one chunk."""
    parts: list[Any] = [chunk.X.toarray() if hasattr(chunk.X, "toarray") else chunk.X for chunk in chunks]
    if isinstance(parts[0], np.ndarray):
        X = np.concatenate(parts)
    else:
        import pandas as pd

        X = pd.concat([part.rename(columns=str) for part in parts], ignore_index=True)
    weights = None
    if any(chunk.weights is not None for chunk in chunks):
        weights = np.concatenate(
            [np.ones(len(own.y)) if own.weights is None else own.weights for own in chunks]
        )
    return Chunk(0, X, np.concatenate([chunk.y for chunk in chunks]), weights)


@dataclass(eq=False)
class OnlineState:
    half_life: float | str | None  # these two as they were asked for
    ridge: float | str
    memories: OnlineLayers
    shift: np.ndarray  # taken off the hidden outputs in the sums
    eps: float  # the rounding unit of the coarsest product in them
    observations: float
    solved_at: float = 0.0  # the observations when the ridge was last chosen
    rows: int = 0
    review_at: int = 0  # the rows at which to look again at the columns and their scaling
    leader: int = 0  # these two as `report` last found them
    inverse_temperature: float = 1.0
    holding: bool = False  # whether `recent` has every row so far, to start afresh from
    recent: list[Chunk | Rows] = field(default_factory=list)

    def write(self, store: Store, held_rows: Decoder | None) -> None:
        """An array's held rows are written only given their targets' coding, and if none has NaN.

        A table's never are.
        """
        store.header["stream"] = {name: getattr(self, name) for name in _SCALARS}
        own = {f"stream_{name}": array for name, array in self.memories._asdict().items() if name != "bounds"}
        store.put(stream_shift=self.shift, **own)
        is_plain = all(isinstance(chunk.X, np.ndarray) and not has_missing(chunk.X) for chunk in self.recent)
        if held_rows and self.holding and is_plain:
            held = joined(self.recent)
            y = held_rows.encode(held.y, np.dtype(float)) if isinstance(held_rows, ClassDecoder) else held.y
            store.put(held_X=held.X.astype(float), held_y=y.astype(float), held_weights=given_weights(held))

    @classmethod
    def read(cls, store: Store, columns: int, units: int, targets: Decoder) -> "OnlineState":
        count, side = len(store.floats("stream_decay", None)), 1 + units + targets.outputs
        shapes = dict.fromkeys(("decay", "ridge", "ridge_left", "losses"), (count,)) | {
            "sums": (count, side, side),
            "inverses": (count, side, side),
            "layers": (count, targets.outputs, side),
            "log_losses": INVERSE_TEMPERATURES.shape,
        }
        arrays = {name: store.floats(f"stream_{name}", *shape) for name, shape in shapes.items()}
        require(count and ((arrays["decay"] > 0) & (arrays["decay"] <= 1)).all(), "its rates are not valid")
        memories = OnlineLayers(
            **{name: np.array(own, float, order="C") for name, own in arrays.items()},
            bounds=bounds_of(targets),
        )
        scalars = {name: store.header["stream"][name] for name in _SCALARS}
        stream = cls(memories=memories, shift=store.floats("stream_shift", units), **scalars)
        if "held_X" in store:
            X = store.floats("held_X", None, columns)
            y, weights = store.floats("held_y", len(X), targets.outputs), store.floats("held_weights", len(X))
            if isinstance(targets, ClassDecoder):
                y = ClassDecoder(targets.names, targets.labels).decode(y)
            stream.holding, stream.recent = True, [Chunk(0, X, y, weights)]
        return stream


def bounds_of(targets: Decoder) -> np.ndarray:
    return np.array(targets.class_bounds, np.int64)
