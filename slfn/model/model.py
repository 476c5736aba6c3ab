"""A fitted model: everything from the user's columns to the user's labels or units."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slfn.core.lazy import Lazy
from slfn.core.linalg.sums import Sums
from slfn.core.network import Network, outputs
from slfn.data.drift import DriftCounts
from slfn.data.matrices import MissingValues
from slfn.errors import SlfnError
from slfn.model.answer import Answer
from slfn.model.decoders import Decoder
from slfn.model.forward import THREADED_ROWS, FewRows, HiddenLayer, in_blocks, unscaled_weights
from slfn.model.intervals import Intervals
from slfn.model.linear_term import LinearTerm
from slfn.model.online_state import OnlineState
from slfn.model.quantiles import ColumnQuantiles
from slfn.model.regression import RegressionDecoder
from slfn.preprocessing.clipping import Clipping
from slfn.preprocessing.downsampling import Downsampling
from slfn.preprocessing.pipeline import Pipeline

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder


@dataclass(eq=False)
class Model:
    """Rows go through the `pipeline` of preprocessing steps, then the `network`, then the `decoder`.

    Any `linear_term` reads the encoded columns, before the steps, and adds to the network's outputs.
    """

    pipeline: Pipeline
    network: Network
    decoder: Decoder
    params: dict[str, Any] = field(default_factory=dict)  # the settings that had an effect
    intervals: Lazy[Intervals | None] = Lazy()  # noqa: RUF009  A descriptor.
    quantiles: ColumnQuantiles | None = None  # of the training rows, for the background of explanations
    sums: Sums | None = None  # of an ELM's least squares, from which online learning can start
    online_state: OnlineState | None = None  # once it has started
    linear_term: LinearTerm | None = None  # from the encoded columns straight to the outputs

    def __getstate__(self) -> dict[str, Any]:
        """Pickle no caches; and the intervals themselves, never the held-out rows that they come from."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def encoder(self) -> "TableEncoder | None":
        return self.pipeline.encoder

    def predict(self, X: Any, threads: int | str = "auto") -> np.ndarray:
        """Return rows × targets of labels or values."""
        return self.answer(X, threads).warned().predictions

    def probabilities(self, X: Any, threads: int | str = "auto") -> list[np.ndarray]:
        """Return each target's rows × labels of probabilities."""
        if not self.decoder.class_bounds:
            raise SlfnError("A regression model has no probabilities. Ask for its predictions alone.")
        return self.answer(X, threads).warned().probabilities

    def outputs(self, X: Any, threads: int | str = "auto") -> np.ndarray:
        """Return the network's outputs, before the link."""
        return self.answer(X, threads).outputs

    def answer(self, X: Any, threads: int | str = "auto") -> Answer:
        """Compute the outputs once, for all that may be asked about these rows. It warns of nothing."""
        if self._few_rows and (layers := self._few_rows(X)):
            return Answer(self, X, self._with_linear_term(layers[1], X), None, threads)
        return self._answer(X, threads, self._outputs)

    def hidden_outputs(self, X: Any, threads: int | str = "auto") -> np.ndarray:
        """Return rows × hidden units."""
        return self._answer(X, threads, lambda H, _: H).warned().outputs

    def hidden_block(self, X: Any) -> np.ndarray:
        """Return the hidden outputs of one block of rows, on this thread and with no warning."""
        if self._few_rows and (layers := self._few_rows(X)):
            return layers[0]
        return self._hidden_layer(self.pipeline.encode(X))

    def warm_up(self) -> None:
        """Compile what it takes to answer for one row, and for many."""
        of_encoded_rows = replace(self, pipeline=replace(self.pipeline, encoder=None))
        for rows in 1, THREADED_ROWS:
            with suppress(SlfnError):
                of_encoded_rows.answer(np.zeros((rows, self.pipeline.width)))

    def imputing(self) -> "Model":
        """Return the model with an encoder that fills an array's NaN, if it needs and can have one."""
        return replace(self, pipeline=self.pipeline.imputing(), intervals=lambda: self.intervals)

    def input_spread(self) -> tuple[np.ndarray, np.ndarray]:
        """Estimate each encoded column's centre and scale, from what the preprocessing steps have stored."""
        center = scale = np.zeros(0)
        for step in reversed(self.pipeline.steps):
            center, scale = step.input_spread(center, scale)
        fills = [getattr(column, "fill", 0) for column in self.encoder.sources] if self.encoder else 0
        center = np.where(np.isnan(center), fills, center)
        if term := self.linear_term:  # an exposure is known only to be positive
            center, scale = center.copy(), scale.copy()
            center[term.columns[term.is_exposure]], scale[term.columns[term.is_exposure]] = 1.0, 0.1
        return center, scale

    def behind_screen(self) -> "Model":
        """Return the model that takes the narrow matrix which the screening of a wide one gives, if any."""
        if self.encoder is None or self.pipeline.screen is None:
            return self
        from slfn.data.array_encoder import ArrayEncoder  # it imports pandas, which is slow

        pipeline = replace(self.pipeline, encoder=ArrayEncoder.by_position(self.encoder.columns))
        return replace(self, pipeline=pipeline, intervals=lambda: self.intervals)

    def require_intervals(self) -> Intervals:
        if self.decoder.class_bounds:
            raise SlfnError("A classifier has no intervals. Ask for its probabilities.")
        if isinstance(self.decoder, RegressionDecoder) and self.decoder.has_several_levels:
            raise SlfnError("This model predicts several quantiles. Take two of its levels as the interval.")
        if self.intervals is None:
            raise SlfnError(
                "This model has no intervals, which come from rows that were held out of its training. "
                "Train it again with patience=20, on 50 rows or more."
            )
        return self.intervals

    def ordinary_layers(self) -> tuple[np.ndarray, np.ndarray]:
        """Return W and U, biases last, from unscaled columns to the user's units or to class scores."""
        decoder, U = self.decoder, self.network.U.astype(np.float64)
        has_logs = isinstance(decoder, RegressionDecoder) and decoder.has_logs
        if len(self.pipeline.without(Clipping).without(Downsampling).steps) > 1 or has_logs:
            raise AttributeError(
                "This model has an embedding before its hidden layer, or learned a logarithm, so two "
                "matrices cannot describe it. Name algo or hidden for the ordinary network."
            )
        if self.linear_term:
            raise AttributeError(
                "This model has direct links, an offset or an exposure, so two matrices cannot describe it. "
                "Set direct=False for the ordinary network."
            )
        if self.network.layer.radial:
            raise AttributeError("Radial units have centres and widths, not weights that scaling folds into.")
        if isinstance(decoder, RegressionDecoder):
            U = np.vstack([U[:-1] * decoder.scale, U[-1] * decoder.scale + decoder.center])
        scaling = self.pipeline.scaling
        W = scaling.folded(unscaled_weights(scaling, self.network), self.network.W[-1])
        reduction = self.pipeline.screen or self.pipeline.find(Downsampling)
        return reduction.folded(W) if reduction else W, U

    def _answer(self, X: Any, threads: int | str, from_hidden: Callable[..., np.ndarray]) -> Answer:
        pipeline, X = self.pipeline, self.pipeline.read_table(X)

        def one_block(block: Any, rows: slice) -> tuple[np.ndarray, DriftCounts]:
            drift = DriftCounts()
            encoded = pipeline.encode(block)
            return from_hidden(self._hidden_layer(encoded, rows.start, drift), encoded), drift

        try:
            results, drifts = zip(*in_blocks(one_block, X, self.network.W.size, threads), strict=True)
        except MissingValues:  # an array skips the encoder, which is slow, until it turns out to hold NaN
            if pipeline.fills is None:
                raise
            return self.imputing()._answer(X, threads, from_hidden)
        joined = results[0] if len(results) == 1 else np.vstack(results)
        drift = sum(drifts[1:], drifts[0])
        if drift and self.linear_term:
            drift = self.linear_term.reworded(drift, pipeline.columns[0])
        return Answer(self, X, joined, drift, threads)

    @np.errstate(all="ignore")
    def _outputs(self, H: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        Y = self._with_linear_term(outputs(H, self.network.U), encoded)
        if not np.isfinite(self.network.linked(Y)).all():
            raise SlfnError(
                "Some inputs are so far beyond the training range that the outputs overflow. Check the units."
            )
        return Y

    def _with_linear_term(self, Y: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        term = self.linear_term
        return term.floored(Y) + term(encoded) if term else Y

    @cached_property
    def _hidden_layer(self) -> HiddenLayer:
        return HiddenLayer(self.pipeline, self.network)

    @cached_property
    def _few_rows(self) -> FewRows | None:
        return FewRows.of(self.pipeline, self.network)
