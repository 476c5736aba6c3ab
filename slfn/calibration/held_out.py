"""The outputs of networks for rows that they were not trained on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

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
    horizons: np.ndarray | None = None  # in time order: how long after its network's training each row came

    @classmethod
    def of(cls, outputs: np.ndarray | Callable[[], np.ndarray], rows: Block, decoder: Decoder) -> "HeldOut":
        """Pair rows with their outputs, or with a function that is called only if those are ever needed."""
        without_inputs = Block(0, np.empty((len(rows.T), 0)), rows.T, rows.weights, **rows.identity())
        return cls(without_inputs, decoder, outputs)

    def in_periods(self, periods: Sequence[Block]) -> "HeldOut":
        """Add the horizons, if there are times. Each period of the rows directly followed some training."""
        if self.rows.times is None:
            return self
        horizons = np.concatenate(
            [_horizons(as_numbers(period.times)) for period in periods if period.times is not None]
        )
        return HeldOut(self.rows, self.decoder, lambda: self.outputs, horizons)

    def __add__(self, other: "HeldOut") -> "HeldOut":
        """Join two sets of rows. What only one of them knows, such as groups, is dropped."""
        unshared: dict[str, Any] = dict.fromkeys(self.rows.identity().keys() ^ other.rows.identity().keys())
        rows = batches.join([replace(part.rows, **unshared) for part in (self, other)])
        horizons = None
        if self.horizons is not None and other.horizons is not None:
            horizons = np.r_[self.horizons, other.horizons]
        return HeldOut(rows, self.decoder, np.vstack([self.outputs, other.outputs]), horizons)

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
        horizons = None if self.horizons is None else self.horizons[rows]
        return HeldOut(batches.take(self.rows, rows), self.decoder, lambda: self.outputs[rows], horizons)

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


def as_numbers(times: np.ndarray) -> np.ndarray:
    """Convert rows' times, which are numbers or dates, to floats."""
    return times.astype("datetime64[us]" if times.dtype.kind == "M" else times.dtype).astype(np.float64)


def _horizons(times: np.ndarray) -> np.ndarray:
    """Measure times from one step before the first, which is where the training rows ended."""
    steps = np.diff(np.unique(times))
    return times - times.min() + (np.median(steps) if len(steps) else 0)


def _read_wanted(
    chunk: Chunk, wanted: np.ndarray, read: Callable[[Chunk], np.ndarray]
) -> list[tuple[np.ndarray, np.ndarray]] | None:
    kept = taken(chunk, among(chunk.numbers, wanted))
    return None if kept is None else [(kept.numbers, read(kept))]
