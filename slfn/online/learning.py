"""Adding rows to a fitted ELM. The model changes in place, once the rows have passed every check."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.weights import check_weights
from slfn.data.class_weights import with_class_weights
from slfn.data.matrices import MissingValues, refuse_non_finite
from slfn.data.splits import weighted
from slfn.data.target_arrays import as_values, missing_targets, sorted_labels, union_of_labels
from slfn.errors import SlfnError
from slfn.model.classification import ClassDecoder
from slfn.model.decoders import Decoder
from slfn.model.model import Model
from slfn.model.online_state import OnlineState, Rows, joined
from slfn.model.positive import with_positive
from slfn.online.review import SAMPLE_ROWS, reviewed
from slfn.preprocessing.clipping import Clipping
from slfn.settings.settings import Settings
from slfn.training import output_layers

FEW_ROWS = 16  # up to this many are learned one after the other
_FLOAT64 = np.dtype(np.float64)


def add_rows(model: Model, rows: Source, settings: Settings, labels: list[np.ndarray]) -> Model:
    """Learn a batch of rows, and return the model that takes this one's place. `labels` may come later."""
    model = _online(model, settings)
    state = model.online_state
    assert state is not None
    try:
        batch = rows.reduce(partial(_Batch.of, model=model))
    except MissingValues:  # an array's first; the next review adds their indicators
        model = model.imputing()
        batch = rows.reduce(partial(_Batch.of, model=model))
    known = union_of_labels(batch.labels, labels or batch.labels)
    rows = with_class_weights(settings.class_weight, rows, None, known)[0].map(weighted)
    if isinstance(model.decoder, ClassDecoder) and sum(map(len, known)) > model.decoder.outputs:
        model = _with_classes(model, model.decoder, known, settings)

    state.rows += batch.count
    state.recent.append(joined(batch.sample))
    if state.rows >= state.review_at:
        model = reviewed(model, state, batch.count)
    blocks = rows.map(partial(_hidden_block, model=replace(model, online_state=None)))
    if batch.count > FEW_ROWS:
        output_layers.add(state, blocks)
    else:
        for block in blocks.reduce(lambda block: [block]) or ():
            output_layers.step(state, block.X, block.T, block.weights, model.network.U)
    output_layers.report(state, model.network.U)
    _follow_leader(model, state)
    return model


def add_routine_rows(
    model: Model,
    X: object,
    y: object,
    labels: list[np.ndarray],
    half_life: float | str | None,
    ridge: float | str,
) -> Model | None:
    """Learn a few rows of an array by the shortest way. Return None if they need anything of `add_rows`."""
    state, decoder = model.online_state, model.decoder
    if state is None or (state.half_life, state.ridge) != (half_life, ridge):
        return None
    if type(X) is not np.ndarray or not isinstance(y, np.ndarray | list) or len(X) > FEW_ROWS:
        return None
    y = np.asarray(y)
    y = y[:, None] if y.ndim == 1 else y
    is_review_due = state.rows + len(X) >= state.review_at
    if (is_review_due and (state.holding or not state.review_at)) or y.shape != (len(X), len(decoder.names)):
        return None
    if labels and _as_lists(labels) != _as_lists(decoder.labels or []):
        return None
    T = _routine_targets(decoder, y)
    if T is None:
        return None
    try:
        H = model.hidden_block(X)  # which refuses infinity
    except MissingValues:
        return None
    state.rows += len(X)
    state.recent.append(Rows(X.copy(), y.copy(), None))
    if is_review_due:
        model = reviewed(model, state, len(X))
        H = model.hidden_block(X)
    output_layers.step(state, H, T, None, model.network.U)
    _follow_leader(model, state)
    return model


def _as_lists(per_target: list[np.ndarray]) -> list[list[object]]:
    return [labels.tolist() for labels in per_target]


def _routine_targets(decoder: Decoder, y: np.ndarray) -> np.ndarray | None:
    """Code the targets, unless they hold a new label, a missing value, or text for a number."""
    if not isinstance(decoder, ClassDecoder):
        return decoder.encode(y, _FLOAT64) if y.dtype.kind in "iuf" and np.isfinite(y).all() else None
    try:
        return np.array([decoder.encoded_labels[label] for label in y.ravel().tolist()])
    except (KeyError, TypeError):
        return None


@dataclass(frozen=True)
class _Batch:
    """What one pass over a batch of rows tells. It also checks them."""

    count: int
    labels: list[np.ndarray]
    sample: list[Chunk]

    @classmethod
    def of(cls, chunk: Chunk, model: Model) -> "_Batch":
        refuse_non_finite(model.pipeline.encode(chunk.X), chunk.numbers)
        check_weights(chunk)
        return cls(len(chunk.y), checked_labels(model.decoder, chunk.y), [chunk])

    def __add__(self, other: "_Batch") -> "_Batch":
        sample = self.sample + other.sample
        stride = 1 + sum(len(chunk.y) for chunk in sample) // SAMPLE_ROWS
        if stride > 1:
            sample = [joined(sample).take(slice(None, None, stride))]
        return _Batch(self.count + other.count, union_of_labels(self.labels, other.labels), sample)


def checked_labels(decoder: Decoder, y: np.ndarray) -> list[np.ndarray]:
    """Check new targets. Return the labels of the model and of y together; for regression, none."""
    if y.shape[1] != len(decoder.names):
        raise SlfnError(f"The model was fitted on {len(decoder.names)} targets. Give y as many columns.")
    if missing_targets(y).any():
        raise SlfnError("partial_fit needs every target of a row. Drop the rows with missing values in y.")
    if decoder.labels:
        return union_of_labels(decoder.labels, [sorted_labels(column) for column in y.T])
    as_values(y)
    return []


def _with_classes(model: Model, old: ClassDecoder, labels: list[np.ndarray], settings: Settings) -> Model:
    """Give the model an output for each of these labels, some of which are new."""
    if settings.threshold != AUTO:
        raise SlfnError("threshold is for two classes, and these rows bring another. Remove it.")
    new = replace(old, labels=labels, threshold=None, decision_weights=None)
    if any(len(known) < 2 for known in old.labels):  # a second class that comes late is the rarer
        new = with_positive(new, settings.positive, tuple(Counter(known.tolist()) for known in old.labels))
    assert model.online_state is not None
    output_layers.add_classes(model.online_state, old, new)
    U = np.zeros((len(model.network.U), new.outputs))
    return replace(model, decoder=new, network=replace(model.network, U=U))


def _online(model: Model, settings: Settings) -> Model:
    """Return the model with an online state for the half-life and the ridge that are now asked for."""
    state = model.online_state
    if state is not None and (state.half_life, state.ridge) == (settings.half_life, settings.ridge):
        return model if state.review_at else with_online_state(model, state)  # a `fit` has had no review
    sums = model.sums if state is None else output_layers.leading_sums(state)
    if sums is None:
        raise SlfnError(
            "partial_fit needs the sums of one ELM with an output bias and loss=squared, and this model has "
            "none. Fit it with algo='elm', without direct, offset or exposure, and save it with sums=True."
        )
    return with_online_state(
        model, output_layers.begin(settings.half_life, settings.ridge, sums, model.decoder)
    )


def with_online_state(model: Model, state: OnlineState) -> Model:
    """Make a model ready to learn online. Its clipping and intervals describe one fit's rows, and so go."""
    network = model.network
    network = replace(network, W=network.W.astype(np.float64), U=network.U.astype(np.float64))
    params = model.params | {"dtype": "float64"}
    return Model(model.pipeline.without(Clipping), network, model.decoder, params, online_state=state)


def _hidden_block(chunk: Chunk, model: Model) -> Block:
    T = model.decoder.encode(chunk.y, _FLOAT64)
    return Block(chunk.start, model.hidden_block(chunk.X), T, chunk.weights, **chunk.identity())


def _follow_leader(model: Model, state: OnlineState) -> None:
    """Take over the settings and the temperature of the output layer that now predicts best."""
    model.params.update(output_layers.leading_settings(state))
    decoder = model.decoder
    if isinstance(decoder, ClassDecoder) and state.inverse_temperature != decoder.inverse_temperature:
        model.decoder = replace(decoder, inverse_temperature=state.inverse_temperature)
