"""A random sample of the training rows, in random order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from slfn.core.protocols import Block
from slfn.core.rows.batches import take

FEW_EXAMPLES = 1000


@dataclass(frozen=True)
class Examples:
    """A sample of rows, `all`. For many purposes its first `few` are enough."""

    all: Block

    @cached_property
    def few(self) -> Block:
        return take(self.all, slice(FEW_EXAMPLES))

    def map(self, change: Callable[[Block], Block]) -> "Examples":
        """Transform the sample with a function that treats each row by itself."""
        return Examples(change(self.all))
