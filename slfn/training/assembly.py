"""Putting the fitted preprocessing, the trained network and the decoder together, as a model."""

from dataclasses import replace

import numpy as np

from slfn.core.network import Network
from slfn.model.classification import ClassDecoder
from slfn.model.decoders import Decoder
from slfn.model.model import Model
from slfn.training.epochs import Trained
from slfn.training.summary import SKEWED


def assemble(trained: Trained) -> Model:
    """Return the model as training left it, before any calibration."""
    pipeline = trained.prepared.pipeline.with_learned_embedding(trained.point.code)
    network = trained.network
    W = pipeline.scaling.widened(network.W)
    network = Network(
        network.activation, W, network.U, network.link, patches=network.patches, bits=network.bits
    )
    return Model(pipeline, network, _decoder(trained), online_state=trained.online_state)


def _decoder(trained: Trained) -> Decoder:
    prepared = trained.prepared
    decoder, targets = prepared.decoder, prepared.summary.statistics.targets
    if isinstance(decoder, ClassDecoder):
        state = trained.online_state
        return replace(decoder, inverse_temperature=state.inverse_temperature) if state else decoder
    # A learned embedding is flat beyond the inputs that it saw, and keeps to the targets' range likewise.
    if prepared.settings.learns_embedding and targets:
        return replace(decoder, low=targets.low, high=targets.high)
    return replace(decoder, low=np.array(0.0)) if prepared.summary.skewness > SKEWED else decoder
