"""A model as a plan of operations: its encoder's, each preprocessing step's, the network's, the decoder's."""

import numpy as np

from slfn.export.describe.encoding import Encoding
from slfn.export.describe.interval import interval
from slfn.export.describe.linear_term import with_linear_term
from slfn.export.describe.network import hidden_layer, used_inputs
from slfn.export.inputs import Inputs
from slfn.export.plan import ExportPlan, Program
from slfn.export.screened import ScreenedInputs
from slfn.operations import Features
from slfn.preprocessing.pipeline import Pipeline


def describe(inputs: Inputs, coverage: float | None, from_origins: bool) -> ExportPlan:
    """Describe a model. With `from_origins`, an input comes less its origin. `coverage` adds an interval."""
    if isinstance(inputs, ScreenedInputs):
        return inputs.widened(describe(inputs.narrow, coverage, from_origins), from_origins)
    model = inputs.model
    encoding = Encoding(inputs, inputs.origins if from_origins else np.zeros(len(inputs)))
    features = preprocessing(model.pipeline, encoding, np.flatnonzero(used_inputs(model)))
    first, *later = features.joins
    hidden = Program(first, [*later, *hidden_layer(model.network, features)])
    if model.linear_term:
        predict = with_linear_term(model, encoding, hidden)
    else:
        output_layer = model.decoder.export(model.network.U.astype(np.float64), model.network.link)
        predict = Program(first, [*hidden.layers, *output_layer])
    return ExportPlan(
        inputs, predict, model.decoder, None if coverage is None else interval(encoding, coverage)
    )


def preprocessing(pipeline: Pipeline, encoding: Encoding, wanted: np.ndarray) -> Features:
    """Describe the encoder and the steps, as far as the scaled columns `wanted` need them."""
    needed = pipeline.needed_columns(wanted)
    features = encoding.of(needed[0])
    for step, outputs in zip(pipeline.steps, [*needed[1:], wanted], strict=True):
        features = step.export(features, outputs)
    return features
