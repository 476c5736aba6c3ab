"""Adding rows to a fitted ELM. The model changes in place, once the rows have passed every check."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.weights import check_weights
from slfn.data.splits import weighted
from slfn.errors import SlfnError
from slfn.fit.class_weights import weighed
from slfn.fit.positive import with_positive
from slfn.fit.settings import Settings
from slfn.fit.streams import memories, rescaling
from slfn.model.inputs import InputMap, MissingValues, has_missing, refuse_gaps
from slfn.model.model import Model
from slfn.model.stream import Rows, Stream, joined
from slfn.model.targets import Classes, Values, as_values, gaps_in, sorted_labels, united

FEW_ROWS = 16  # up to this many are learned one after the other
REVIEW_ROWS = 64  # between two looks at the columns and their scaling
_SAMPLE_ROWS = 1024
_PROBES_PER_UNIT = 4
# Rows that were learned without a date's cycle mislead. At this weight, a third of their precision remains.
_WEIGHT_BEFORE_CYCLE = 0.1
_FLOAT64 = np.dtype(np.float64)


def add_routine_rows(
    model: Model,
    X: object,
    y: object,
    labels: list[np.ndarray],
    half_life: float | str | None,
    ridge: float | str,
) -> Model | None:
    """The short way, for a few rows of an array that need nothing but the kernel. None if they need more."""
    stream, targets = model.stream, model.targets
    if stream is None or (stream.half_life, stream.ridge) != (half_life, ridge):
        return None
    if type(X) is not np.ndarray or not isinstance(y, np.ndarray | list) or len(X) > FEW_ROWS:
        return None
    y = np.asarray(y)
    y = y[:, None] if y.ndim == 1 else y
    is_due = stream.rows + len(X) >= stream.review_at
    if (is_due and (stream.holding or not stream.review_at)) or y.shape != (len(X), len(targets.names)):
        return None
    if labels and [own.tolist() for own in labels] != [
        own.tolist() for own in getattr(targets, "labels", ())
    ]:
        return None
    T = _coded(targets, y)
    if T is None or (model.encoder is None and has_missing(X)):
        return None
    H = model.hidden_layer(X)  # which refuses infinity
    stream.rows += len(X)
    stream.recent.append(Rows(X.copy(), y.copy(), None))
    if is_due:
        model = _reviewed(model, stream, len(X))
        H = model.hidden_layer(X)
    memories.step(stream, H, T, None, model.network.U)
    _follow_leader(model, stream)
    return model


def _coded(targets: Classes | Values, y: np.ndarray) -> np.ndarray | None:
    """None if y has anything to look into: a new label, a gap, or text for a number."""
    if isinstance(targets, Values):
        return targets.encode(y, _FLOAT64) if y.dtype.kind in "iuf" and np.isfinite(y).all() else None
    try:
        return np.array([targets.codes[label] for label in y.ravel().tolist()])
    except (KeyError, TypeError):
        return None


class Outline(NamedTuple):
    """What one pass tells of a batch."""

    rows: int
    labels: list[np.ndarray]
    sample: list[Chunk]

    def __add__(self, other: Any) -> "Outline":
        sample = self.sample + other.sample
        stride = 1 + sum(len(chunk.y) for chunk in sample) // _SAMPLE_ROWS
        sample = [joined(sample).take(slice(None, None, stride))] if stride > 1 else sample
        return Outline(self.rows + other.rows, united(self.labels, other.labels), sample)

    @classmethod
    def of(cls, chunk: Chunk, model: Model) -> "Outline":
        refuse_gaps(model.encoded(chunk.X)[0], chunk.numbers)
        check_weights(chunk)
        return cls(len(chunk.y), labels_with(model.targets, chunk.y), [chunk])


def labels_with(targets: Classes | Values, y: np.ndarray) -> list[np.ndarray]:
    """The model's labels and those of y, which is checked. Quantities have none."""
    if y.shape[1] != len(targets.names):
        raise SlfnError(f"The model was fitted on {len(targets.names)} targets. Give y as many columns.")
    if gaps_in(y).any():
        raise SlfnError("partial_fit needs every target of a row. Drop the rows with gaps in y.")
    if isinstance(targets, Classes):
        return united(targets.labels, [sorted_labels(column) for column in y.T])
    as_values(y)
    return []


def add_rows(model: Model, rows: Source, settings: Settings, labels: list[np.ndarray]) -> Model:
    """`labels` are classes that may come. The model that is returned takes this one's place."""
    model = _streaming(model, settings)
    stream = model.stream
    assert stream is not None
    try:
        found = rows.reduce(partial(Outline.of, model=model), Outline.__add__)
    except MissingValues:  # an array's first; the next review adds their indicators
        model = model.imputing()
        found = rows.reduce(partial(Outline.of, model=model), Outline.__add__)
    known = united(found.labels, labels or found.labels)
    counted = weighed(settings.class_weight, rows, None, known)[0].map(weighted)
    if isinstance(model.targets, Classes) and sum(map(len, known)) > model.targets.outputs:
        if settings.threshold != AUTO:
            raise SlfnError("threshold is for two classes, and these rows bring another. Remove it.")
        wider = replace(model.targets, labels=known, threshold=None, decision_weights=None)
        earlier = tuple(
            Counter(labels.tolist()) for labels in model.targets.labels
        )  # a new class is the rarer
        if any(len(labels) < 2 for labels in model.targets.labels):
            wider = with_positive(wider, settings.positive, earlier)
        memories.with_classes(stream, model.targets, wider)
        U = np.zeros((len(model.network.U), wider.outputs))
        model = replace(model, targets=wider, network=replace(model.network, U=U))
    stream.rows += found.rows
    stream.recent.append(joined(found.sample))
    if stream.rows >= stream.review_at:
        model = _reviewed(model, stream, found.rows)
    blocks = counted.map(partial(_hidden_block, model=replace(model, stream=None)))
    if found.rows > FEW_ROWS:
        memories.add(stream, blocks)
    else:
        for block in blocks.reduce(lambda block: [block]) or ():
            memories.step(stream, block.X, block.T, block.weights, model.network.U)
    memories.report(stream, model.network.U)
    _follow_leader(model, stream)
    return model


def _streaming(model: Model, settings: Settings) -> Model:
    """With memories for the half-life and the ridge that are now asked for."""
    old = model.stream
    if old is not None and (old.half_life, old.ridge) == (settings.half_life, settings.ridge):
        return model if old.review_at else with_stream(model, old)  # that of a `fit` has had no review
    so_far = model.sums if old is None else memories.leading_sums(old)
    if so_far is None:
        raise SlfnError(
            "partial_fit needs the sums of one ELM with an output bias and loss=squared, and this model has "
            "none. Fit it with algo='elm', and save it with sums=True."
        )
    return with_stream(model, memories.begin(settings.half_life, settings.ridge, so_far, model.targets))


def with_stream(model: Model, stream: Stream) -> Model:
    """Fences and intervals describe the rows of one fit, which a stream leaves behind."""
    network = replace(
        model.network, W=model.network.W.astype(np.float64), U=model.network.U.astype(np.float64)
    )
    params = model.params | {"dtype": "float64"}
    return replace(
        model, network=network, params=params, stream=stream, sums=None, fences=None, intervals=None
    )


def _hidden_block(chunk: Chunk, model: Model) -> Block:
    T = model.targets.encode(chunk.y, _FLOAT64)
    return Block(chunk.start, model.hidden_layer(chunk.X), T, chunk.weights, **chunk.identity())


def _follow_leader(model: Model, stream: Stream) -> None:
    model.params.update(memories.leading_keys(stream))
    if isinstance(model.targets, Classes) and stream.sharpness != model.targets.sharpness:
        model.targets = replace(model.targets, sharpness=stream.sharpness)


def _reviewed(model: Model, stream: Stream, new_rows: int) -> Model:
    """With the inputs that the recent rows call for."""
    recent, rng = joined(stream.recent), np.random.default_rng([model.params.get("seed", 0), stream.rows])
    stream.review_at, stream.holding, stream.recent = stream.rows + REVIEW_ROWS, False, []
    if model.code or (model.network.layer.radial and model.inputs.basis is not None):
        return model
    if model.encoder is not None:  # a level may take many rows to repeat
        model, stream.recent = _grown(model, recent.X, rng), [recent.take(slice(-_SAMPLE_ROWS, None))]
    X = model.encoded(recent.take(slice(-max(new_rows, REVIEW_ROWS), None)).X)[0]
    if model.params.get("scaling") == "none" or (inputs := rescaling.followed(model.inputs, X)) is None:
        return model
    moved = replace(model, inputs=inputs, network=rescaling.woken(model.network, model.inputs, inputs, rng))
    probes = rescaling.probes(model.inputs, X, _PROBES_PER_UNIT * max(len(stream.shift), 64), rng)
    memories.carry_over(stream, *(replace(own, encoder=None).hidden_layer(probes) for own in (model, moved)))
    return moved


def _grown(model: Model, recent: Any, rng: np.random.Generator) -> Model:
    """Each new input is centred on the value that it had on the earlier rows, so their sums still hold."""
    from slfn.fit.streams.growing import grown

    assert model.encoder is not None
    if model.takes_arrays:
        recent = model.encoder.read(recent)
    if (growth := grown(model.encoder, recent)) is None:
        return model
    if growth.adds_cycle and model.stream is not None:
        memories.discount(model.stream, _WEIGHT_BEFORE_CYCLE)
    kept, old = growth.kept, rescaling.on_every_input(model.network, model.inputs)
    # A quantity waits for its scale to be measured. Marks and levels span 2, as in a fit.
    center, scale = np.empty(len(kept)), np.where(growth.encoder.measured, np.inf, 0.5)
    center[kept], center[~kept], scale[kept] = model.inputs.center, growth.earlier, model.inputs.scale
    W = np.zeros((len(kept) + 1, old.shape[1]))
    W[np.append(kept, True)] = old
    late = np.flatnonzero(~kept & np.isfinite(scale))
    W[late] = 0 if model.network.layer.radial else rescaling.drawn_like(old, len(late), rng)
    network = replace(model.network, W=W)
    return replace(model, encoder=growth.encoder, inputs=InputMap(center, scale), network=network)
