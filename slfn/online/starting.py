"""The first rows of online learning. They are held, and fitted afresh, until they can fix the scaling."""

import math
import warnings
from dataclasses import replace

from slfn.core.rows.blocks import chunks_of
from slfn.data.matrices import dense, refuse_infinite
from slfn.data.splits import count_rows
from slfn.data.target_arrays import union_of_labels
from slfn.errors import SlfnWarning
from slfn.fit.fitting import Fit, TrainingData, fit
from slfn.model.model import Model
from slfn.model.online_state import joined
from slfn.online import learning
from slfn.settings.settings import Settings
from slfn.training import output_layers

HELD_ROWS = 500
_FEWEST_TO_TYPE = 32  # rows, before which any row may change what kind a column is
_GROWTH = 1.5  # of the held rows, between two fits


def start(settings: Settings, data: TrainingData) -> Fit:
    """Fit the first rows, and make the model ready to learn more."""
    held = None
    if data.train.place == "memory" and count_rows(data.train) < HELD_ROWS:
        held = joined(data.train.reduce(lambda chunk: [chunk]))
    with warnings.catch_warnings():
        if held:  # what so few rows suggest is not yet worth telling
            warnings.simplefilter("ignore", SlfnWarning)
        done = fit(settings, data)
    model, state = done.model, done.model.online_state
    if model.sums is not None:
        state = output_layers.begin(None, settings.ridge, model.sums, model.decoder)
    if state is None:  # the next call says why it cannot go on
        return done
    if held:
        state.holding, state.recent, state.rows = True, [held], len(held.y)
        state.review_at = min(math.ceil(_GROWTH * state.rows), HELD_ROWS)
    return replace(done, model=learning.with_online_state(model, state))


def rows_to_restart_from(model: Model, data: TrainingData) -> TrainingData | None:
    """Return the held rows and these together, if it is time to fit them afresh."""
    state, rows = model.online_state, data.train
    if state is None or not state.holding:
        return None
    count, takes_arrays = count_rows(rows), model.pipeline.takes_arrays
    are_types_settled = takes_arrays or state.rows >= _FEWEST_TO_TYPE
    if count <= learning.FEW_ROWS and state.rows + count < state.review_at and are_types_settled:
        return None
    if rows.place != "memory":
        state.review_at = state.rows
        return None
    chunks = rows.reduce(lambda chunk: [chunk])
    for chunk in chunks:  # checked now, while messages can still speak of these rows alone
        learning.checked_labels(model.decoder, chunk.y)
        if takes_arrays:
            refuse_infinite(dense(chunk.X), chunk.numbers)
    whole, known = joined([*state.recent, *chunks]), model.decoder.labels or []
    return replace(
        data,
        train=chunks_of(whole.X, whole.y, whole.weights),
        target_names=model.decoder.names,
        later_labels=union_of_labels(known, data.later_labels or known),
    )
