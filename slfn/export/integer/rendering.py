"""A model as C with packed weights, and no floating point, division, library or allocation."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from slfn import registry
from slfn.core.patches import compact
from slfn.core.traits import fused
from slfn.errors import SlfnError
from slfn.export.c.compiler import compiled_outputs, find_compiler
from slfn.export.c.files import CFiles
from slfn.export.c.header import Header
from slfn.export.c.text import function
from slfn.export.inputs import Inputs, Rows
from slfn.export.integer.columns import ColumnInputs
from slfn.export.integer.network import integer_network
from slfn.export.integer.outputs import ClassOutputs, ValueOutputs
from slfn.export.integer.pixels import PixelInputs
from slfn.export.integer.source import ADD_MACRO, layers
from slfn.model.classification import ClassDecoder
from slfn.model.model import Model
from slfn.model.regression import RegressionDecoder
from slfn.preprocessing.downsampling import Downsampling
from slfn.preprocessing.pipeline import Pipeline


class IntegerRendering(CFiles):
    """The source and the header of an integer export."""

    how_to_compile = "Compile it as C99 or later. No input can make it overflow, and an int may have 16 bits."

    def __init__(self, inputs: Inputs, precision: str, coverage: float | None, path: Path) -> None:
        super().__init__(path, precision)
        model = inputs.model
        bits = _require_integers(model, coverage)
        self._inputs = inputs
        self._encoder = encoder = _input_encoder(inputs, bits)

        patches, W = model.network.patches, model.network.W.astype(np.float64)
        windows = patches.windows(W) if patches else None
        W = (
            W[np.append(model.pipeline.scaling.used[encoder.order], -1)]
            if windows is None
            else compact(W, windows)
        )
        U, decoder = model.network.U.astype(np.float64), model.decoder
        convert = partial(integer_network, W, bits=bits, windows=windows, encoded=encoder.encoded)
        self._outputs: ClassOutputs | ValueOutputs
        if isinstance(decoder, ClassDecoder):
            self._network = convert(ClassOutputs.output_layer(decoder, U))
            self._outputs = ClassOutputs(decoder, self._network.score_resolution)
        else:
            self._network = convert(U)
            self._outputs = ValueOutputs(decoder, self._network.score_resolution)

        self._predict = f"void {self.name}_predict({encoder.parameter}, int32_t *y)"
        self._statements = [
            *encoder.statements(self.tables),
            *layers(self._network, patches, self.tables, encoder.c_type, encoder.array),
            *self._outputs.statements,
        ]
        self._functions = self._outputs.functions(self.name, encoder.parameter, encoder.argument)
        self.stack_bytes = encoder.stack_bytes + 4 * decoder.outputs

    def received(self, numbers: np.ndarray) -> np.ndarray:
        return self._encoder.received(numbers)

    def spacing(self, numbers: np.ndarray) -> np.ndarray:
        return np.zeros(numbers.shape)  # integers lose nothing more, once they are received

    def run(self, rows: Rows) -> np.ndarray:
        X, compiler = self._encoder.given(rows.numbers), find_compiler()
        if not compiler:
            return self._outputs.answers(self.replay(X))
        outputs = self._inputs.model.decoder.outputs
        y = compiled_outputs(compiler, self.files, f"{self.name}_predict(x, y);", X, outputs, np.int32)
        return self._outputs.answers(y)

    def replay(self, X: np.ndarray) -> np.ndarray:
        """Compute in NumPy the very integers that `NAME_predict` does."""
        return self._outputs(self._network(self._encoder(X)))

    def source_sections(self) -> Iterator[str]:
        yield from self.tables.definitions()
        yield ADD_MACRO
        yield from self._outputs.helpers
        yield function(self._predict, self._statements)
        yield from (definition for _, _, definition in self._functions)

    def header_sections(self) -> list[str]:
        header = Header(self.name, self._inputs)
        paragraphs = [
            ["#include <stdint.h>"],
            *self._encoder.paragraphs(header),
            self._outputs.paragraph(header),
        ]
        declarations = {signature: meaning for signature, meaning, _ in self._functions}
        return header.sections(paragraphs, {self._predict: self._outputs.meaning} | declarations)


def _require_integers(model: Model, coverage: float | None) -> int:
    """Refuse a model that integers cannot compute, with the settings that would allow it. Return its bits."""
    network, decoder = model.network, model.decoder
    obstacles = {}
    if network.bits is None:
        obstacles["its weights are not rounded"] = "algo=adam bits=4 (or 2, 3 or 8)"
    if fused(network.activation) != "relu":
        obstacles[f"its activation is {registry.name_of('activation', network.activation)}"] = (
            "activation=relu"
        )
    if network.link == "exp":
        obstacles["its loss has a log link"] = "loss=squared"
    if isinstance(decoder, RegressionDecoder) and decoder.has_logs:
        obstacles["it learned the logarithm of a target"] = "target_scale=linear"
    if isinstance(decoder, RegressionDecoder) and decoder.has_several_levels:
        obstacles["it sorts several quantiles"] = "loss.level=0.5 (or another single level)"
    if model.linear_term:
        obstacles["it has direct links, an offset or an exposure"] = "direct=false offset=null exposure=null"
    if _knows_no_ranges(model.pipeline):
        obstacles["it does not know its columns' ranges"] = "scaling=auto"
    if obstacles or network.bits is None:
        raise SlfnError(
            f"Integers cannot compute this model: {', and '.join(obstacles)}. "
            f"Train it with {' '.join(obstacles.values())}, or use --precision int8."
        )
    if coverage is not None:
        raise SlfnError("An integer export has no intervals. Remove --interval, or use --precision int8.")
    return network.bits


def _knows_no_ranges(pipeline: Pipeline) -> bool:
    """Tell whether the columns of a table reach the network unscaled, as with `scaling=none`."""
    scaling = pipeline.scaling
    is_identity = not scaling.center.any() and (scaling.scale[scaling.used] == 1).all()
    return bool(is_identity) and len(pipeline.steps) == 1


def _input_encoder(inputs: Inputs, bits: int) -> PixelInputs | ColumnInputs:
    pipeline = inputs.model.pipeline
    image = pipeline.find(Downsampling)
    return PixelInputs(image, pipeline.scaling) if image else ColumnInputs(inputs, bits)
