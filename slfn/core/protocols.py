"""What a plugin provides, and the values that it is handed. A plugin is a dataclass; it inherits nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol
from uuid import uuid4

import numpy as np

from slfn.core.rows.blocks import Identified

if TYPE_CHECKING:
    from slfn.core.problem import Problem


@dataclass(frozen=True, eq=False)
class Block(Identified):
    """Consecutive training rows as the network sees them. Classes are coded ±1 in T."""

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
    # Names the point in the blocks' memos, on whichever machine they are.
    _key: int = field(default_factory=lambda: uuid4().int, init=False, repr=False)


class Algorithm(Protocol):
    """A generator of points. The first is the start; each later one is an epoch.

    Optional class attribute: `grows = True` runs it to its end and keeps its last point.
    """

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]: ...


class Activation(Protocol):
    """An elementwise function. With the class attribute `radial = True`, Z is γ‖x − μ‖² and not xW + b."""

    def value(self, Z: np.ndarray) -> np.ndarray: ...

    def slope(self, Z: np.ndarray) -> np.ndarray: ...


class Solver(Protocol):
    """Minimises ‖HU − T‖² + Σⱼ penalty[j]·‖U[j]‖². Row weights and the constant column are already in H.

    With the class attribute `needs_all_rows = True` it has only `solve`, and the summary is (H, T).
    """

    def summarise(self, H: np.ndarray, T: np.ndarray) -> Any: ...

    def merge(self, a: Any, b: Any) -> Any: ...

    def solve(self, summary: Any, penalty: np.ndarray) -> tuple[np.ndarray, float]:
        """U, and the minimum that it reaches."""


class Init(Protocol):
    """Draws W, (inputs + 1) × units. The class attribute `additive_only = True` refuses radial units."""

    def sample(self, problem: Problem, rng: np.random.Generator, units: int) -> np.ndarray: ...
