"""How a stepper keeps to a problem's `patches` and `bits`."""

import numpy as np

from slfn.core.network import Layer, WindowLayer
from slfn.core.patches import compact, expanded
from slfn.core.problem import Problem
from slfn.core.rounding import rounded_hidden, rounded_output


class Constraints:
    """The map from the weights that Adam trains to those of the network, which starts at W.

    With patches, Adam holds only the weights within each unit's square. With bits, it holds them unrounded,
    and moves them by the gradient at the rounded ones (the straight-through estimator).
    """

    def __init__(self, problem: Problem, W: np.ndarray) -> None:
        self._problem = problem
        self._windows = problem.patches.windows(W) if problem.patches else None

    def __bool__(self) -> bool:
        return self._windows is not None or self._problem.bits is not None

    @property
    def inputs_per_unit(self) -> int:
        return self._problem.inputs if self._windows is None else self._windows.shape[1]

    def trained(self, W: np.ndarray) -> np.ndarray:
        """Return the weights that Adam trains, of a network's hidden layer."""
        return W if self._windows is None else compact(W, self._windows)

    def layer(self, trained: np.ndarray) -> Layer:
        """Return the hidden layer for a batch. Its gradient is that for the trained weights."""
        problem = self._problem
        if self._windows is None:
            return Layer(problem.activation, self._rounded(trained), trained.dtype)
        return WindowLayer(problem.activation, self._rounded(trained), trained.dtype, self._windows)

    def hidden_weights(self, trained: np.ndarray) -> np.ndarray:
        W = self._rounded(trained)
        return W if self._windows is None else expanded(W, self._windows, self._problem.inputs)

    def output_weights(self, trained: np.ndarray) -> np.ndarray:
        bits = self._problem.bits
        return rounded_output(trained, bits) if bits else trained

    def _rounded(self, trained: np.ndarray) -> np.ndarray:
        bits = self._problem.bits
        return rounded_hidden(trained, bits) if bits else trained
