"""Every so many rows, adapting an online model's inputs to the recent rows: new columns, and new scales."""

from dataclasses import replace
from typing import Any

import numpy as np

from slfn.model.model import Model
from slfn.model.online_state import OnlineState, joined
from slfn.online import rescaling
from slfn.preprocessing.scaling import Scaling
from slfn.training import output_layers

REVIEW_ROWS = 64  # between two reviews
SAMPLE_ROWS = 1024  # the most that a review looks at
_PROBES_PER_UNIT, _FEWEST_PROBES = 4, 256
# Rows that were learned without a date's cycle mislead. At this weight, a third of their precision remains.
_WEIGHT_BEFORE_CYCLE = 0.1


def reviewed(model: Model, state: OnlineState, new_rows: int) -> Model:
    """Return the model with the inputs that the recent rows call for. Any step but scaling fixes them."""
    recent = joined(state.recent)
    rng = np.random.default_rng([model.params.get("seed", 0), state.rows])
    state.review_at, state.holding, state.recent = state.rows + REVIEW_ROWS, False, []
    if len(model.pipeline.steps) > 1 or (
        model.network.layer.radial and model.pipeline.scaling.basis is not None
    ):
        return model
    if model.encoder is not None:
        model = _with_new_columns(model, state, recent.X, rng)
        state.recent = [recent.take(slice(-SAMPLE_ROWS, None))]  # a category may take many rows to repeat
    if model.params.get("scaling") == "none":
        return model
    X = model.pipeline.encode(recent.take(slice(-max(new_rows, REVIEW_ROWS), None)).X)
    old = model.pipeline.scaling
    if (new := rescaling.adapted(old, X)) is None:
        return model
    network = rescaling.with_new_inputs(model.network, old, new, rng)
    rescaled = replace(model, pipeline=model.pipeline.with_steps(new), network=network)
    probes = rescaling.probes(old, X, max(_PROBES_PER_UNIT * len(state.shift), _FEWEST_PROBES), rng)
    output_layers.carry_over(state, _hidden_outputs(model, probes), _hidden_outputs(rescaled, probes))
    return rescaled


def _hidden_outputs(model: Model, encoded: np.ndarray) -> np.ndarray:
    return replace(model, pipeline=replace(model.pipeline, encoder=None)).hidden_block(encoded)


def _with_new_columns(model: Model, state: OnlineState, recent: Any, rng: np.random.Generator) -> Model:
    """Add inputs. Each is centred on the value that it had on the earlier rows, so their sums still hold."""
    from slfn.online.growing import grown  # it imports pandas, which arrays do without

    encoder, scaling = model.encoder, model.pipeline.scaling
    assert encoder is not None
    growth = grown(encoder, encoder.read(recent) if encoder.takes_arrays else recent)
    if growth is None:
        return model
    if growth.adds_cycle:
        output_layers.discount(state, _WEIGHT_BEFORE_CYCLE)
    kept = growth.kept
    center = np.empty(len(kept))
    center[kept], center[~kept] = scaling.center, growth.earlier
    # A number waits for its scale to be measured. Indicators span 2, as in a fit.
    scale = np.where(growth.encoder.measured, np.inf, 0.5)
    scale[kept] = scaling.scale

    old_W = rescaling.without_projection(model.network, scaling)
    W = np.zeros((len(kept) + 1, old_W.shape[1]))
    W[np.append(kept, True)] = old_W
    added = np.flatnonzero(~kept & np.isfinite(scale))
    W[added] = 0 if model.network.layer.radial else rescaling.weights_like(old_W, len(added), rng)
    pipeline = replace(
        model.pipeline, encoder=growth.encoder, width=len(kept), steps=(Scaling(center, scale),)
    )
    return replace(model, pipeline=pipeline, network=replace(model.network, W=W))
