"""A stream's first rows. They are held, and fitted afresh as they grow, until they can fix the scaling."""

import warnings
from dataclasses import replace

import numpy as np

from slfn.core.rows.blocks import Chunk, chunks_of
from slfn.errors import SlfnWarning
from slfn.fit.fitting import Fit, TrainingData, fit
from slfn.fit.settings import Settings
from slfn.fit.streams import learning, memories
from slfn.model.inputs import dense, refuse_infinite
from slfn.model.model import Model
from slfn.model.stream import joined
from slfn.model.targets import Classes, united

HELD_ROWS = 500
_FEWEST_TO_TYPE = 32  # rows, before which any row may change what kind a column is
_GROWTH = 1.5  # of the held rows, between two fits


def start(settings: Settings, data: TrainingData) -> Fit:
    held = None
    if data.train.place == "memory" and (count := data.train.reduce(_count)) < HELD_ROWS:
        held = joined(data.train.reduce(lambda chunk: [chunk]))
    with warnings.catch_warnings():
        if held:  # what so few rows suggest is not yet worth telling
            warnings.simplefilter("ignore", SlfnWarning)
        done = fit(settings, data)
    model = done.model
    stream = model.stream
    if model.sums is not None:
        stream = memories.begin(None, settings.ridge, model.sums, model.targets)
    if stream is None:  # the next call says why it cannot go on
        return done
    if held:
        stream.holding, stream.recent, stream.rows = True, [held], count
        stream.review_at = min(int(np.ceil(_GROWTH * count)), HELD_ROWS)
    return replace(done, model=learning.with_stream(model, stream))


def to_start_from(model: Model, data: TrainingData) -> TrainingData | None:
    """The held rows and these, if it is time to fit them afresh."""
    stream, rows = model.stream, data.train
    if stream is None or not stream.holding:
        return None
    count = rows.reduce(_count)
    unsure = not model.takes_arrays and stream.rows < _FEWEST_TO_TYPE
    if count <= learning.FEW_ROWS and stream.rows + count < stream.review_at and not unsure:
        return None
    if rows.place != "memory":
        stream.review_at = stream.rows
        return None
    chunks = rows.reduce(lambda chunk: [chunk])
    for chunk in chunks:  # while messages can still speak of these rows alone
        learning.labels_with(model.targets, chunk.y)
        if model.takes_arrays:
            refuse_infinite(dense(chunk.X), chunk.numbers)
    whole = joined([*stream.recent, *chunks])
    known = model.targets.labels if isinstance(model.targets, Classes) else []
    return replace(
        data,
        train=chunks_of(whole.X, whole.y, whole.weights),
        target_names=model.targets.names,
        later_labels=united(known, data.later_labels or known),
    )


def _count(chunk: Chunk) -> int:
    return len(chunk.y)
