"""The outputs of networks for rows that they were not trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from slfn.core.lazy import Lazy
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import Chunk, Source, uncut
from slfn.data.splits.outline import among, taken
from slfn.model.decoders import Decoder


@dataclass(frozen=True)
class HeldOut:
    """Held-out rows, and their outputs after the link. `decoder` is the one that coded their targets."""

    rows: Block  # without their inputs
    decoder: Decoder
    outputs: Lazy[np.ndarray] = Lazy()  # noqa: RUF009  A descriptor.

    @classmethod
    def of(cls, outputs: np.ndarray | Callable[[], np.ndarray], rows: Block, decoder: Decoder) -> "HeldOut":
        """The outputs may be a function, which is called only if they are ever needed."""
        without_inputs = Block(0, np.empty((len(rows.T), 0)), rows.T, rows.weights, numbers=rows.numbers)
        return cls(without_inputs, decoder, outputs)

    def __add__(self, other: "HeldOut") -> "HeldOut":
        return HeldOut(
            batches.join([self.rows, other.rows]), self.decoder, np.vstack([self.outputs, other.outputs])
        )

    @property
    def count(self) -> int:
        return len(self.rows.T)

    @property
    def truth(self) -> np.ndarray:
        """The targets, in the user's units."""
        return self.decoder.decode(self.rows.T.astype(np.float64))

    @property
    def predictions(self) -> np.ndarray:
        return self.decoder.decode(self.outputs.astype(np.float64))

    def take(self, rows: np.ndarray | slice) -> "HeldOut":
        return HeldOut(batches.take(self.rows, rows), self.decoder, lambda: self.outputs[rows])

    def look_up(self, sources: tuple[Source, ...], read: Callable[[Chunk], np.ndarray]) -> np.ndarray:
        """Find these rows among the user's, and apply `read`. Later sources are spared if they can be."""
        wanted = np.sort(self.rows.numbers)
        pieces: list[tuple[np.ndarray, np.ndarray]] = []
        for source in sources:
            if sum(len(numbers) for numbers, _ in pieces) < len(wanted):
                pieces += uncut(source).reduce(partial(_read_wanted, wanted=wanted, read=read)) or []
        numbers, values = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(numbers, kind="stable")
        return values[order[numbers[order].searchsorted(self.rows.numbers)]]


def _read_wanted(
    chunk: Chunk, wanted: np.ndarray, read: Callable[[Chunk], np.ndarray]
) -> list[tuple[np.ndarray, np.ndarray]] | None:
    kept = taken(chunk, among(chunk.numbers, wanted))
    return None if kept is None else [(kept.numbers, read(kept))]
