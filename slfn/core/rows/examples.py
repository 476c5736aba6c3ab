"""A random sample of the training rows, in random order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from slfn.core.protocols import Block
from slfn.core.rows.batches import take

FEW_EXAMPLES = 1000


@dataclass(frozen=True)
class Examples:
    """A sample of rows, `all`, which is drawn only when asked for: many fits need just the first `few`."""

    few: Block
    draw_all: Callable[[], Block]

    @classmethod
    def of(cls, sample: Block) -> "Examples":
        return cls(take(sample, slice(FEW_EXAMPLES)), lambda: sample)

    @cached_property
    def all(self) -> Block:
        return self.draw_all()

    def map(self, change: Callable[[Block], Block]) -> "Examples":
        """Transform the sample with a function that treats each row by itself."""
        if len(self.few.T) < FEW_EXAMPLES:
            return Examples.of(change(self.few))
        return Examples(change(self.few), lambda: change(self.all))
