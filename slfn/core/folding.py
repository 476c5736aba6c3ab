"""Input scaling folded into the weights, so that passes make no scaled copy and a zero stays a zero."""

from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike

from slfn.core.network import Layer
from slfn.core.protocols import Activation, Block


class Scaling(Protocol):
    """The map from the user's columns to the network's inputs."""

    def scaled(self, X: np.ndarray, dtype: np.dtype) -> np.ndarray: ...

    def widened(self, W: np.ndarray) -> np.ndarray: ...

    def folded(self, A: np.ndarray, bias: np.ndarray) -> np.ndarray: ...

    def unfolded_gradient(self, gradient: np.ndarray) -> np.ndarray: ...


class UnscaledBlock(Block):
    """A block that holds the user's columns, and computes its scaled X only if that is asked for."""

    unscaled: np.ndarray
    _scaling: Scaling

    @classmethod
    def of(
        cls,
        start: int,
        X: np.ndarray,
        T: np.ndarray,
        weights: np.ndarray | None,
        scaling: Scaling,
        **identity: Any,
    ) -> Self:
        block = cls(start, X, T, weights, **identity)
        attributes = vars(block)  # the dataclass is frozen
        attributes["unscaled"] = attributes.pop("X")
        attributes["_scaling"] = scaling
        return block

    def __getstate__(self) -> dict[str, object]:
        state = vars(self).copy()
        if "unscaled" in state:  # `dataclasses.replace` makes blocks that hold X alone
            state.pop("X", None)
        return state

    @cached_property
    def X(self) -> np.ndarray:  # type: ignore[override]
        return self._scaling.scaled(self.unscaled, self.unscaled.dtype)


class FoldedLayer(Layer):
    """An additive layer for `UnscaledBlock`s. Its W and its `chain` are those of the scaled columns."""

    def __init__(self, activation: Activation, W: np.ndarray, dtype: DTypeLike, scaling: Scaling) -> None:
        folded = scaling.folded(scaling.widened(W)[:-1], W[-1])
        super().__init__(activation, folded, dtype)
        self._scaling = scaling

    def inputs(self, block: Block) -> np.ndarray:
        assert isinstance(block, UnscaledBlock)
        return block.unscaled

    def chain(self, gradient: np.ndarray) -> np.ndarray:
        return self._scaling.unfolded_gradient(gradient)
