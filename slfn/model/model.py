"""A trained model: everything from the user's columns to the user's labels or units."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from slfn.core import kernels
from slfn.core.code import Code
from slfn.core.kernels.forward import forward
from slfn.core.lazy import Lazy
from slfn.core.linalg.sums import Sums
from slfn.core.network import Network, outputs
from slfn.core.rows.blocks import CHUNK_ROWS
from slfn.core.rows.threads import ordered_map, use_threads
from slfn.data.drift import DriftCounts, warn_of_drift
from slfn.errors import SlfnError
from slfn.model.fences import Fences
from slfn.model.inputs import InputMap, MissingValues, dense, refuse_gaps
from slfn.model.intervals import Intervals
from slfn.model.stream import Stream
from slfn.model.targets import Classes, Values

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

_THREADED_ROWS, _THREADED_WORK = 512, 2**23
_FEW_ROWS, _FUSED_WEIGHTS = 4, 2**18

T = TypeVar("T")
Layers = Callable[["Model", np.ndarray, int], np.ndarray]  # of encoded rows, and the first one's number


@dataclass(eq=False)
class Model:
    """Rows go through the encoder, the fences, the code, the inputs' map, the network and the targets."""

    encoder: "TableEncoder | None"
    inputs: InputMap
    network: Network
    targets: Classes | Values
    params: dict[str, Any] = field(default_factory=dict)
    sums: Sums | None = None
    fences: Fences | None = None
    intervals: Lazy[Intervals | None] = Lazy()  # noqa: RUF009  A descriptor.
    stream: Stream | None = None
    code: Code | None = None
    fills: np.ndarray | None = None  # without an encoder: what stands in for NaN in each column

    def __getstate__(self) -> dict[str, Any]:
        """No caches; and the intervals themselves, never the held-out rows that they come from."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def takes_arrays(self) -> bool:
        """Whether its columns are matched by position, and not by name."""
        return self.encoder is None or self.encoder.takes_arrays

    @property
    def n_features(self) -> int:
        """The number of the user's columns."""
        return self.width if self.encoder is None else len(self.encoder.names)

    def imputing(self) -> "Model":
        """This model with an encoder that fills NaN, if it has none yet and knows what to fill it with."""
        if self.encoder is not None or self.fills is None:
            return self
        from slfn.model.array_encoder import ArrayEncoder  # pandas is slow to import

        return replace(
            self, encoder=ArrayEncoder.filling(self.fills), fills=None, intervals=lambda: self.intervals
        )

    def predict(self, X: Any, threads: int | str = "auto") -> np.ndarray:
        """Rows × targets."""
        return self.answer(X, threads).warned().predictions

    def probabilities(self, X: Any, threads: int | str = "auto") -> list[np.ndarray]:
        """For each target, rows × its labels."""
        if not isinstance(self.targets, Classes):
            raise SlfnError("A regression model has no probabilities. Ask for its predictions alone.")
        return self.answer(X, threads).warned().probabilities

    def answer(self, X: Any, threads: int | str = "auto") -> "Answer":
        """All that the model has to say of these rows. It warns of nothing by itself."""
        if layers := self._of_few_rows(X):
            return Answer(self, X, layers[1], None, threads)
        return self._answer(Model._outputs, X, threads)

    def outputs(self, X: Any, threads: int | str = "auto") -> np.ndarray:
        """The network's outputs, before the link."""
        return self.answer(X, threads).outputs

    def hidden_outputs(self, X: Any, threads: int | str = "auto") -> np.ndarray:
        """Rows × units."""
        return (
            self._answer(lambda model, rows, first: model._hidden(rows, first), X, threads).warned().outputs
        )

    def hidden_layer(self, X: Any) -> np.ndarray:
        """The same for one block, on this thread and with no warning."""
        if layers := self._of_few_rows(X):
            return layers[0]
        with np.errstate(all="ignore"):
            return self._hidden(self.encoded(X)[0], 0)

    def warm_up(self) -> None:
        """Compile what it takes to answer for one row, and for many."""
        for rows in 1, _THREADED_ROWS:
            with suppress(SlfnError):
                replace(self, encoder=None).answer(np.zeros((rows, self.width)))

    def require_intervals(self) -> Intervals:
        if isinstance(self.targets, Classes):
            raise SlfnError("A classifier has no intervals. Ask for its probabilities.")
        if self.intervals is None:
            raise SlfnError(
                "This model has no intervals, which come from rows that were held out of its training. "
                "Train it again with patience=20, on 50 rows or more."
            )
        return self.intervals

    def encoded(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """One block's numbers, within the fences; and how many of each column were not, if any."""
        X = dense(X if self.encoder is None else self.encoder.transform(X))
        return (X, None) if self.fences is None else self.fences.held(X)

    def _of_few_rows(self, X: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """H and the outputs by one kernel. None for rows that are many, or that call for any message."""
        if type(X) is not np.ndarray or X.ndim != 2 or len(X) > _FEW_ROWS or not self._fused:
            return None
        scaling, activation, W, spans, columns = self._fused
        if X.shape[1] != columns or X.dtype.kind != "f":
            return None
        X, U = np.ascontiguousarray(X, np.float64), self.network.U
        if self.fences is not None and self.fences.held(X)[1] is not None:
            return None
        if self.code is not None:
            if not math.isfinite(X.sum()):  # a curve is flat out to infinity
                return None
            X = self.code(X)
        H, Y = np.empty((len(X), len(U) - 1), W.dtype), np.empty((len(X), U.shape[1]), W.dtype)
        return (H, Y) if forward(X, scaling, activation, W, spans, U, H, Y) else None

    @cached_property
    def _fused(self) -> tuple[np.ndarray, int, np.ndarray, np.ndarray, int] | None:
        """What that kernel needs, if it suits this model, and the number of columns."""
        network, inputs, layer = self.network, self.inputs, self.network.layer
        is_plain = self.encoder is None and network.link != "exp" and not layer.radial
        is_small = self.width * len(network.U) <= _FUSED_WEIGHTS
        is_laid_out = network.U.dtype == network.W.dtype and network.U.flags.c_contiguous
        if not (is_plain and is_small and is_laid_out) or layer.code == kernels.NO_KERNEL:
            return None
        W = np.ascontiguousarray(np.vstack([self._scaled_weights, network.W[-1]]), network.W.dtype)
        used = W[:-1] != 0
        spans = np.column_stack([used.argmax(axis=1), W.shape[1] - used[:, ::-1].argmax(axis=1)]).astype(
            np.int64
        )
        return np.array([inputs.center, 1 / inputs.scale], np.float64), layer.code, W, spans, self.width

    def _answer(self, layers: Layers, X: Any, threads: int | str) -> "Answer":
        """Arrays skip the encoder, which is slow, until they turn out to hold NaN."""
        try:
            return self._answer_in_blocks(layers, X, threads)
        except MissingValues:
            if self.fills is None:
                raise
        return self.imputing()._answer_in_blocks(layers, X, threads)

    def _answer_in_blocks(self, layers: Layers, X: Any, threads: int | str) -> "Answer":
        if self.encoder is not None:
            X = self.encoder.read(X)
        elif np.ndim(X) != 2 or X.shape[1] != self.width:
            raise SlfnError(f"X has shape {np.shape(X)}, but the model needs rows of {self.width} columns.")

        def one_block(block: Any, rows: slice) -> tuple[np.ndarray, np.ndarray | None]:
            encoded, outside = self.encoded(block)
            with np.errstate(all="ignore"):
                return layers(self, encoded, rows.start), outside

        found, counts = zip(*_in_blocks(one_block, X, self.network.W.size, threads), strict=True)
        outside = sum((own for own in counts if own is not None), np.zeros(self.width, np.int64))
        return Answer(self, X, found[0] if len(found) == 1 else np.vstack(found), outside, threads)

    def _outputs(self, X: np.ndarray, first_row: int) -> np.ndarray:
        Y = outputs(self._hidden(X, first_row), self.network.U)
        if not np.isfinite(self.network.linked(Y)).all():
            raise SlfnError(
                "Some inputs are so far beyond the training range that the outputs overflow. Check the units."
            )
        return Y

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return len(self.inputs.center) if self.code is None else self.code.columns

    def ordinary_layers(self) -> tuple[np.ndarray, np.ndarray]:
        """W and U, biases last, from unscaled columns to the user's units or to class scores."""
        if self.code or (isinstance(self.targets, Values) and self.targets.has_logs):
            raise AttributeError(
                "This model has a code before its hidden layer, or learned a logarithm, so two matrices "
                "cannot describe it. Name algo or hidden for the ordinary network."
            )
        if self.network.layer.radial:
            raise AttributeError("Radial units have centres and widths, not weights that scaling folds into.")
        U = self.network.U.astype(np.float64)
        if isinstance(self.targets, Values):
            U = np.vstack([U[:-1] * self.targets.scale, U[-1] * self.targets.scale + self.targets.center])
        return self.inputs.folded(self._scaled_weights, self.network.W[-1]), U

    @property
    def _scaled_weights(self) -> np.ndarray:
        """The additive layer's weights for every scaled column, with the subspace folded back."""
        W = self.network.W[:-1].astype(np.float64)
        return W if self.inputs.basis is None else self.inputs.basis @ W

    @cached_property
    def _hidden(self) -> Callable[[np.ndarray, int], np.ndarray]:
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

        def hidden(X: np.ndarray, first_row: int) -> np.ndarray:
            Z = first(X)
            # A folded product carries a gap to its first column, which is far less to search than X.
            if not np.isfinite((Z[:, 0] if spreads_gaps and X.dtype == dtype else X).sum()):
                refuse_gaps(X, range(first_row, first_row + len(X)))
            return rest(Z).H

        if (code := self.code) is None:
            return hidden
        precision = np.float64 if len(code.passed) else dtype

        def coded(X: np.ndarray, first_row: int) -> np.ndarray:
            if not np.isfinite(X.sum()):
                refuse_gaps(X, range(first_row, first_row + len(X)))
            return rest(first(code(X, precision))).H

        return coded


@dataclass(eq=False, slots=True)
class Answer:
    """A model's outputs for the rows X, before the link, and all that follows from them."""

    model: Model
    X: Any
    outputs: np.ndarray
    outside: np.ndarray | None  # for each encoded column, the rows its fences held; None if nothing is amiss
    threads: int | str

    @property
    def predictions(self) -> np.ndarray:
        """Rows × targets, in the user's labels or units."""
        network, Y = self.model.network, self.outputs
        return self.model.targets.decode(network.linked(Y) if network.link == "exp" else Y)

    @property
    def probabilities(self) -> list[np.ndarray]:
        """For each target, rows × its labels. Regression has none."""
        targets = self.model.targets
        return targets.probabilities(self.outputs) if isinstance(targets, Classes) else []

    def interval(self, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        """The lower and the upper bounds, each rows × targets."""
        intervals, predictions = self.model.require_intervals(), self.predictions
        multipliers = intervals.multipliers(coverage)

        def spreads(block: Any, rows: slice) -> np.ndarray:
            return intervals.spreads_at(self.model.encoded(block)[0], predictions[rows])

        half = multipliers * np.vstack(_in_blocks(spreads, self.X, self.model.network.W.size, self.threads))
        return predictions - half, predictions + half

    @property
    def drift(self) -> DriftCounts:
        encoder, fences = self.model.encoder, self.model.fences
        found = DriftCounts() if encoder is None else encoder.drift(self.X)
        if fences is None or self.outside is None:
            return found
        # What is amiss in every row, such as a lost time zone, explains the column's range too.
        explained = {name for (name, _), rows in found.items() if rows == len(self.outputs)}
        fenced = fences.drift(self.outside, encoder)
        return found + DriftCounts({key: rows for key, rows in fenced.items() if key[0] not in explained})

    def warned(self) -> "Answer":
        if self.outside is not None and (found := self.drift):
            warn_of_drift(found, len(self.outputs))
        return self


def _in_blocks(fn: Callable[[Any, slice], T], X: Any, weights: int, threads: int | str) -> list[T]:
    """`weights` is the network's number of them."""
    rows = X.shape[0]
    if rows < _THREADED_ROWS:
        return [fn(X, slice(0, rows))]
    if rows * weights < _THREADED_WORK:
        size, threads = 2 * CHUNK_ROWS, 1
    else:
        size = -(-rows // (2 * -(-rows // CHUNK_ROWS)))  # an even number of equal blocks
    view, spans = X.iloc if hasattr(X, "iloc") else X, (slice(at, at + size) for at in range(0, rows, size))
    with use_threads(threads):
        return list(ordered_map(lambda span: fn(view[span], span), spans))
