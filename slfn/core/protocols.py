"""The plugins that work on arrays, and the values that pass between plugins. A plugin inherits nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol
from uuid import uuid4

import numpy as np

from slfn.core.rows.blocks import Identified

if TYPE_CHECKING:
    from slfn.core.code import Code  # it loads Numba, which `slfn --help` does without


@dataclass(frozen=True, eq=False)
class Block(Identified):
    """Some training rows as the network sees them. In T, classes are ±1 and a missing value is NaN."""

    X: np.ndarray
    T: np.ndarray
    weights: np.ndarray | None = None
    # Stays with the rows between passes, but only as a cache: it may be empty on any pass.
    memo: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self._number(len(self.T))


RowWeights = Callable[[Block], np.ndarray]


@dataclass(frozen=True, eq=False)
class Point:
    """A network and its loss. The last rows of W and U are the biases (in a radial W, the log-widths)."""

    W: np.ndarray
    U: np.ndarray
    loss: float
    link: str = "identity"
    weights: RowWeights | None = field(default=None, repr=False)
    code: "Code | None" = field(default=None, repr=False)  # a learned embedding of a block's X
    # Names the point in the blocks' memos, on whichever machine they are.
    key: int = field(default_factory=lambda: uuid4().int, init=False, repr=False)


class Activation(Protocol):
    """An elementwise function. With the trait `radial`, Z is γ‖x − μ‖² and not xW + b."""

    def value(self, Z: np.ndarray) -> np.ndarray: ...

    def slope(self, Z: np.ndarray) -> np.ndarray: ...


class Loss(Protocol):
    """The cost of a row, from the network's outputs Y before the link and the coded targets T."""

    def value(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        """Return each row's loss."""

    def slope(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        """Return the derivative by Y."""


class Solver(Protocol):
    """A method that minimises ‖HU − T‖² + Σⱼ penalty[j]·‖U[j]‖², from summaries of blocks of rows.

    Row weights and the constant column are already in H. With the trait `needs_all_rows` a solver has only
    `solve`, and the summary is (H, T).
    """

    def summarise(self, H: np.ndarray, T: np.ndarray) -> Any: ...

    def merge(self, a: Any, b: Any) -> Any: ...

    def solve(self, summary: Any, penalty: np.ndarray) -> tuple[np.ndarray, float]:
        """Return U, and the minimum that it reaches."""
