"""A trained model: everything from the user's columns to the user's labels or units."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slfn.core import kernels
from slfn.core.linalg.sums import Sums
from slfn.core.network import Network, outputs
from slfn.core.rows.blocks import CHUNK_ROWS
from slfn.core.rows.threads import ordered_map, use_threads
from slfn.errors import SlfnError
from slfn.model.inputs import InputMap, dense, refuse_gaps
from slfn.model.targets import Classes, Values

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

_THREADED_ROWS = 512


@dataclass(eq=False)
class Model:
    encoder: "TableEncoder | None"
    inputs: InputMap
    network: Network
    targets: Classes | Values
    params: dict[str, Any] = field(default_factory=dict)
    sums: Sums | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_hidden"}

    def predict(self, X: Any, threads: int | str = "auto") -> np.ndarray:
        """Rows × targets."""
        return self.targets.decode(self.network.linked(self.outputs(X, threads)))

    def probabilities(self, X: Any, threads: int | str = "auto") -> list[np.ndarray]:
        """For each target, rows × its labels."""
        if not isinstance(self.targets, Classes):
            raise SlfnError("A regression model has no probabilities. Ask for its predictions alone.")
        return self.targets.probabilities(self.outputs(X, threads))

    def outputs(self, X: Any, threads: int | str = "auto") -> np.ndarray:
        """The network's outputs, before the link."""
        if self.encoder is None and (np.ndim(X) != 2 or X.shape[1] != len(self.inputs.center)):
            raise SlfnError(
                f"X has shape {np.shape(X)}, but the model needs rows of {len(self.inputs.center)} columns."
            )
        kernels.load()
        rows = X.shape[0]
        if rows < _THREADED_ROWS:
            return self.block_outputs(X)
        size = -(-rows // (2 * -(-rows // CHUNK_ROWS)))  # an even number of equal blocks
        view = X.iloc if hasattr(X, "iloc") else X
        with use_threads(threads):
            blocks = ordered_map(
                lambda at: self.block_outputs(view[at : at + size], at), range(0, rows, size)
            )
            return np.vstack(list(blocks))

    def block_outputs(self, X: Any, first_row: int | None = 0) -> np.ndarray:
        X = dense(X if self.encoder is None else self.encoder.transform(X))
        with np.errstate(all="ignore"):
            Y = outputs(self._hidden(X, first_row), self.network.U)
        if not np.isfinite(Y).all():
            raise SlfnError(
                "Some inputs are so far beyond the training range that the outputs overflow. Check the units."
            )
        return Y

    def ordinary_layers(self) -> tuple[np.ndarray, np.ndarray]:
        """W and U, biases last, from unscaled columns to the user's units or to class scores."""
        if self.network.layer.radial:
            raise AttributeError("Radial units have centres and widths, not weights that scaling folds into.")
        U = self.network.U.astype(np.float64)
        if isinstance(self.targets, Values):
            U = np.vstack([U[:-1] * self.targets.scale, self.targets.decode(U[-1])])
        return self.inputs.folded(self._scaled_weights, self.network.W[-1]), U

    @property
    def _scaled_weights(self) -> np.ndarray:
        """The additive layer's weights for every scaled column, with the subspace folded back."""
        W = self.network.W[:-1].astype(np.float64)
        return W if self.inputs.basis is None else self.inputs.basis @ W

    @cached_property
    def _hidden(self) -> Callable[[np.ndarray, int | None], np.ndarray]:
        """X to H by the cheapest route: through the subspace, or by one folded product."""
        layer, basis, dtype = self.network.layer, self.inputs.basis, self.network.W.dtype
        units = self.network.W.shape[1]
        factored = basis is not None and basis.size + basis.shape[1] * units < len(basis) * units
        if layer.radial and basis is None:
            scale, center = self.inputs.scale, self.inputs.center
            first: Callable[[np.ndarray], np.ndarray] = lambda X: (X - center) / scale  # noqa: E731
        else:
            first = self.inputs.affine(basis if factored or layer.radial else self._scaled_weights, dtype)
        rest = layer.forward if factored or layer.radial else layer.activate
        spreads_gaps = getattr(first, "spreads_gaps", False)

        def hidden(X: np.ndarray, first_row: int | None) -> np.ndarray:
            Z = first(X)
            # A folded product carries a gap to its first column, which is far less to search than X.
            if not np.isfinite((Z[:, 0] if spreads_gaps and X.dtype == dtype else X).sum()):
                refuse_gaps(X, first_row)
            return rest(Z).H

        return hidden
