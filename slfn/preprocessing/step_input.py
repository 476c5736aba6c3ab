"""The rows that a preprocessing step is fitted on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Identified, Source
from slfn.core.rows.examples import Examples
from slfn.core.rows.moments import Moments
from slfn.core.rows.weights import given_weights
from slfn.data.matrices import encoded
from slfn.preprocessing.columns import Columns
from slfn.preprocessing.sampling import EXAMPLE_ROWS, Size, draw_sample

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

Transform = Callable[[np.ndarray, Identified], np.ndarray]  # a step's, of training rows


@dataclass(frozen=True)
class BlockMaker:
    """Turns a chunk of the user's training rows into a block. It holds no rows, so it can go to a worker."""

    encoder: "TableEncoder | None"
    transforms: tuple[Transform, ...]  # of the steps so far
    # From a chunk's targets and encoded inputs to the block's T, in the type given, and its offsets.
    code_targets: Callable[[np.ndarray, np.ndarray, np.dtype], tuple[np.ndarray, np.ndarray | None]]
    dtype: np.dtype = field(default=np.dtype(np.float64))  # of the targets

    def __call__(self, chunk: Chunk, scale: Callable[[np.ndarray], np.ndarray] | None = None) -> Block:
        X = numbers = encoded(chunk.X, self.encoder)
        for transform in self.transforms:
            X = transform(X, chunk)
        return self.block(chunk, numbers, scale(X) if scale else X)

    def block(self, chunk: Chunk, numbers: np.ndarray, X: np.ndarray) -> Block:
        """Make the block of a chunk, from its encoded `numbers` and the inputs X that they became."""
        T, offsets = self.code_targets(chunk.y, numbers, self.dtype)
        return Block(chunk.start, X, T, chunk.weights, offsets=offsets, **chunk.identity())


@dataclass(frozen=True, eq=False)
class StepInput:
    """The rows as the earlier steps leave them. They may be larger than memory, so they come as summaries.

    Most steps need only `columns`, `moments` or `examples`, each of which is computed when first read.
    """

    chunks: Source  # as the user gave them
    size: Size
    columns: Columns
    to_block: BlockMaker
    seed: int
    # If early stopping takes its validation rows out of `chunks`: the rest, and their size.
    training_part: tuple[Source, Size] | None = None
    image_shape: tuple[int, int] | None = None  # of the user's rows, if each is an image
    known_moments: Moments | None = None

    @cached_property
    def moments(self) -> Moments:
        """Each column's `mean`, `deviation`, `low` and `high`, over all the rows."""
        return self.known_moments or self.chunks.reduce(partial(_moments_of, to_block=self.to_block))

    @cached_property
    def examples(self) -> Examples:
        """A random sample: `.all` is a block of a few thousand rows, and `.few` its first thousand."""
        return Examples(self.sample(EXAMPLE_ROWS))

    def sample(self, count: int) -> Block:
        """Draw a random sample of about this many rows."""
        return draw_sample(self.chunks, self.to_block, self.size, len(self.columns), self.seed, count)

    @property
    def blocks(self) -> Source:
        """All the rows, for a pass of the step's own."""
        return self.chunks.map(self.to_block)

    @cached_property
    def without_validation(self) -> "StepInput":
        """The rows that the network trains on. Whatever reads the targets must use these."""
        if self.training_part is None:
            return self
        return StepInput(*self.training_part, self.columns, self.to_block, self.seed)

    def through(self, transform: Transform) -> "StepInput":
        """Return the rows after one more transformation, of which nothing is known yet."""
        to_block = replace(self.to_block, transforms=(*self.to_block.transforms, transform))
        return replace(self, to_block=to_block, known_moments=None)


def _moments_of(chunk: Chunk, to_block: BlockMaker) -> Moments:
    return Moments.of(to_block(chunk).X, given_weights(chunk))
