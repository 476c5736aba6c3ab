"""Putting the fitted preprocessing, the trained network and the decoder together, as a model."""

from dataclasses import replace

import numpy as np

from slfn.core.network import Network
from slfn.model.classification import ClassDecoder
from slfn.model.decoders import Decoder
from slfn.model.linear_term import LinearTerm, sum_of
from slfn.model.model import Model
from slfn.preprocessing.clipping import Clipping
from slfn.preprocessing.pipeline import Pipeline
from slfn.training.epochs import Trained
from slfn.training.target_bounds import with_real_bounds


def assemble(trained: Trained) -> Model:
    """Return the model as training left it, before any calibration."""
    pipeline = trained.prepared.pipeline.with_learned_embedding(trained.point.code)
    network, units = trained.network, trained.hidden
    linear_term = trained.prepared.linear_term
    if network.direct:
        linear_term = sum_of(linear_term, _on_encoded_columns(network.U[units:-1], pipeline))
    network = Network(
        network.activation,
        pipeline.scaling.widened(network.W),
        np.vstack([network.U[:units], network.U[-1]]),
        network.link,
        patches=network.patches,
        bits=network.bits,
    )
    return Model(
        pipeline, network, _decoder(trained), online_state=trained.online_state, linear_term=linear_term
    )


def _on_encoded_columns(weights: np.ndarray, pipeline: Pipeline) -> LinearTerm:
    """Turn the output weights of the network's inputs into a term on the columns before their scaling."""
    scaling, used = pipeline.scaling, pipeline.scaling.used
    weights = weights if scaling.basis is None else scaling.basis[used] @ weights
    term = LinearTerm.of(used, scaling.center[used], weights / scaling.scale[used, None])
    if clipping := pipeline.find(Clipping):
        is_date = pipeline.columns[0].is_date[used]  # whose trend goes on
        term = replace(term, low=clipping.low[used], high=np.where(is_date, np.inf, clipping.high[used]))
    return term


def _decoder(trained: Trained) -> Decoder:
    prepared = trained.prepared
    decoder = prepared.decoder
    if isinstance(decoder, ClassDecoder):
        state = trained.online_state
        return replace(decoder, inverse_temperature=state.inverse_temperature) if state else decoder
    if prepared.summary.is_model_open or prepared.settings.learns_embedding:
        return with_real_bounds(decoder, prepared)
    return decoder
