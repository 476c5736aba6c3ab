"""Additive and radial hidden layers, forwards and backwards, and the network that they make."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from slfn.core import kernels
from slfn.core.code import Code
from slfn.core.kernels.windows import add_window_gradient, window_product
from slfn.core.linalg.products import product
from slfn.core.patches import Patches, compact, expanded
from slfn.core.protocols import Activation, Block
from slfn.core.traits import fused, trait


def is_radial(activation: Activation) -> bool:
    """Tell whether an activation takes γ‖x − μ‖², and not xW + b."""
    return trait(activation, "radial")


class Hidden(NamedTuple):
    """The hidden layer's outputs for some rows, and its inputs where the slope needs them."""

    H: np.ndarray
    Z: np.ndarray | None


class Layer:
    """A hidden layer in working precision, whose weights and biases are the matrix `A`.

    A radial unit is an additive one on the features (x, ‖x‖²), so both kinds share one product.
    """

    def __init__(self, activation: Activation, W: np.ndarray, dtype: DTypeLike) -> None:
        self.activation = activation
        self.radial = is_radial(activation)
        self.units = W.shape[1]
        self.code = kernels.CODES.get(fused(activation) or "", kernels.NO_KERNEL)
        if self.radial:
            self.centres = W[:-1]
            self.widths = np.exp(W[-1])
            W = self.widths * np.vstack([-2 * W[:-1], np.ones(W.shape[1]), (W[:-1] ** 2).sum(axis=0)])
        self.A = np.ascontiguousarray(W, dtype)
        self.bias = self.A[-1].copy()  # kernels would be compiled again for a read-only one

    def inputs(self, block: Block) -> np.ndarray:
        """Return the block's rows as this layer's other methods take them."""
        return block.X

    def _augmented(self, X: np.ndarray) -> np.ndarray:
        X = X.astype(self.A.dtype, copy=False)
        return np.column_stack([X, np.einsum("ij,ij->i", X, X)]) if self.radial else X

    def forward(self, X: np.ndarray, out: np.ndarray | None = None) -> Hidden:
        return self.activate(self.product(X, out))

    def product(self, X: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the units' inputs, without their bias."""
        return product(self._augmented(X), self.A[:-1], out)

    def activate(self, Z: np.ndarray) -> Hidden:
        """Add the bias to the result of `product`, and apply the activation. Z is overwritten."""
        if self.code == kernels.NO_KERNEL:
            Z += self.bias
            Z = np.maximum(Z, 0) if self.radial else Z  # rounding can make a distance negative
            return Hidden(np.ascontiguousarray(self.activation.value(Z.copy()), Z.dtype), Z)
        saved = Z + self.bias if self.code == kernels.SINE else None
        kernels.activate(self.code, Z, 0, self.bias, self.bias[:0])
        return Hidden(Z, saved)

    def backward(self, X: np.ndarray, hidden: Hidden, E: np.ndarray) -> np.ndarray:
        """Return the gradient for `A`, summed over the rows. E, the gradient for H, is overwritten."""
        out = np.empty_like(self.A)
        if self.code == kernels.NO_KERNEL and hidden.Z is not None:
            E *= self.activation.slope(hidden.Z.copy())
        kernels.back_propagate(self.code, E, hidden.H if hidden.Z is None else hidden.Z, out[-1])
        self._transposed_product(X, E, out[:-1])
        return out

    def _transposed_product(self, X: np.ndarray, E: np.ndarray, out: np.ndarray) -> None:
        product(self._augmented(X).T, E, out)

    def input_gradient(self, X: np.ndarray, E: np.ndarray) -> np.ndarray:
        """Return the gradient for X, from E as `backward` leaves it."""
        gradient = E @ self.A[:-1].T
        return gradient[:, :-1] + 2 * X * gradient[:, -1:] if self.radial else gradient

    def chain(self, gradient: np.ndarray) -> np.ndarray:
        """Turn the gradient for `A` into the one for W."""
        if not self.radial:
            return gradient
        centres = 2 * self.widths * (self.centres * gradient[-1] - gradient[:-2])
        return np.vstack([centres, (gradient * self.A).sum(axis=0)])


class WindowLayer(Layer):
    """An additive layer whose units each read the few inputs of their `windows`, and cost no more.

    Its weights, and so its gradient, have a row for each place in a window.
    """

    def __init__(self, activation: Activation, W: np.ndarray, dtype: DTypeLike, windows: np.ndarray) -> None:
        super().__init__(activation, W, dtype)
        self.windows = windows

    def product(self, X: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(X), len(self.windows)), self.A.dtype) if out is None else out
        window_product(np.ascontiguousarray(X, self.A.dtype), self.windows, self.A[:-1], out)
        return out

    def _transposed_product(self, X: np.ndarray, E: np.ndarray, out: np.ndarray) -> None:
        out[:] = 0
        add_window_gradient(np.ascontiguousarray(X, self.A.dtype), self.windows, E, out)

    def input_gradient(self, X: np.ndarray, E: np.ndarray) -> np.ndarray:
        return E @ expanded(self.A, self.windows, X.shape[1])[:-1].T


class PatchLayer(WindowLayer):
    """A `WindowLayer` for a W that has a row for every pixel, with zeros outside the units' squares."""

    def __init__(self, activation: Activation, W: np.ndarray, dtype: DTypeLike, patches: Patches) -> None:
        windows = patches.windows(W)
        super().__init__(activation, compact(W, windows), dtype, windows)
        self._pixels = len(W) - 1

    def chain(self, gradient: np.ndarray) -> np.ndarray:
        return expanded(gradient, self.windows, self._pixels)


def hidden_layer(activation: Activation, W: np.ndarray, dtype: DTypeLike, patches: Patches | None) -> Layer:
    return PatchLayer(activation, W, dtype, patches) if patches else Layer(activation, W, dtype)


def with_direct_links(H: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return [H, X], the columns that U multiplies in a network with direct links."""
    return np.hstack([H, X], dtype=H.dtype)


def outputs(H: np.ndarray, U: np.ndarray) -> np.ndarray:
    """Apply the output layer U, whose last row is the bias."""
    Y = product(H, U[:-1])
    Y += U[-1]
    return Y


@dataclass(frozen=True, eq=False)
class Network:
    """The function link(g(X, W) @ U), in the precision of W.

    With `direct` links from the inputs to the outputs, U has a row for each unit, each input, and the bias.
    """

    activation: Activation
    W: np.ndarray
    U: np.ndarray
    link: str
    patches: Patches | None = field(default=None, kw_only=True)
    bits: int | None = field(default=None, kw_only=True)  # to which training has rounded the weights
    direct: bool = field(default=False, kw_only=True)

    @cached_property
    def layer(self) -> Layer:
        return hidden_layer(self.activation, self.W, self.W.dtype, self.patches)

    def features(self, X: np.ndarray) -> np.ndarray:
        """Return the columns that U multiplies: the units' outputs, and then any directly linked inputs."""
        H = self.layer.forward(X).H
        return with_direct_links(H, X) if self.direct else H

    def outputs(self, X: np.ndarray) -> np.ndarray:
        """Return the outputs before the link."""
        return outputs(self.features(X), self.U)

    def linked(self, Y: np.ndarray) -> np.ndarray:
        """Apply the link. A softmax is left to the target decoder, since it cannot change a label."""
        with np.errstate(over="ignore"):
            return np.exp(Y, dtype=np.float64) if self.link == "exp" else Y


@dataclass(frozen=True, eq=False)
class EmbeddedNetwork(Network):
    """A network behind a learned embedding of its inputs."""

    code: Code

    def features(self, X: np.ndarray) -> np.ndarray:
        return super().features(self.code(X, self.W.dtype))
