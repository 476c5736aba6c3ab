"""The few kinds of step that every model is made of, and that every format renders.

A step takes a vector for each row to another. Calling it on rows × width, in NumPy, defines it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from slfn.core.expression import Expression, evaluate, parse
from slfn.export.inputs import Inputs
from slfn.model.targets import Classes, Values


@dataclass(frozen=True, eq=False)
class Take:
    """The elements at these positions, which may repeat."""

    positions: np.ndarray

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return Z[:, self.positions]

    def keeps_all(self, width: int) -> bool:
        return np.array_equal(self.positions, np.arange(width))


@dataclass(frozen=True, eq=False)
class Map:
    """An expression of each element z, and of tables that have a number for each element."""

    meaning: str
    expression: Expression
    tables: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, meaning: str, text: str, **constants: np.ndarray | float) -> "Map":
        """A constant that is the same for every element takes no table."""
        shared = {name: float(np.ravel(c)[0]) for name, c in constants.items() if len(np.unique(c)) == 1}
        tables = {name: np.asarray(c) for name, c in constants.items() if name not in shared}
        return cls(meaning, parse(text, {name: shared.get(name, name) for name in ("z", *constants)}), tables)

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return evaluate(self.expression, {"z": Z, **self.tables}, Z.dtype.type)


@dataclass(frozen=True, eq=False)
class Dense:
    """z @ weights + bias. With int8 weights, each column is in multiples of its `step`."""

    name: str
    weights: np.ndarray
    bias: np.ndarray
    step: np.ndarray | None = None

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return self.finish(Z @ self.weights.astype(Z.dtype))

    @cached_property
    def finish(self) -> Map:
        if self.step is None:
            return Map.of("the bias", "z + bias", bias=self.bias)
        return Map.of("the weights' step, and the bias", "z * step + bias", step=self.step, bias=self.bias)


@dataclass(frozen=True, eq=False)
class Distances:
    """The squared distance from z to each column of `centres`, which in int8 are in multiples of `step`."""

    centres: np.ndarray
    step: float = 1.0

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        centres = (self.step * self.centres.T).astype(Z.dtype)
        return np.column_stack([((Z - centre) ** 2).sum(axis=1) for centre in centres])


@dataclass(frozen=True, eq=False)
class Softmax:
    """Within each run of elements between two `bounds`."""

    bounds: tuple[int, ...]

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return np.hstack([softmax(Z[:, start:stop], axis=1) for start, stop in pairwise(self.bounds)])


Step = Take | Map | Dense | Distances | Softmax


@dataclass(frozen=True, eq=False)
class Branch:
    """Some of the inputs, and the steps that make features of them."""

    meaning: str
    take: Take
    steps: list[Step]

    @property
    def width(self) -> int:
        return width_after(self.steps, len(self.take.positions))


@dataclass(frozen=True, eq=False)
class Plan:
    """A whole model. The branches' features, side by side, pass through the layers to the outputs.

    The outputs are the targets' values or their classes' probabilities.
    """

    inputs: Inputs
    branches: list[Branch]
    layers: list[Step]
    targets: Classes | Values

    def features(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([run(branch.steps, branch.take(X)) for branch in self.branches])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return run(self.layers, self.features(X))


def run(steps: Iterable[Step], Z: np.ndarray) -> np.ndarray:
    return reduce(lambda Z, step: step(Z), steps, Z)


def width_after(steps: Iterable[Step], width: int) -> int:
    return run(steps, np.zeros((0, width))).shape[1]
