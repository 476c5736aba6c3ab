"""What the training rows are like: all that is learned of them before any default is settled."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.facts import Facts
from slfn.core.parts import trait
from slfn.core.rows.blocks import Chunk, Source, uncut
from slfn.core.rows.examples import Examples
from slfn.core.rows.threads import use_threads
from slfn.core.training_set import Image
from slfn.data.splits import count_rows
from slfn.errors import SlfnError
from slfn.fit import auto
from slfn.fit.coded_inputs import encoded_once
from slfn.fit.fencing import fences_for, warn_of_wild
from slfn.fit.positive import class_totals, positive_setting, require_two_classes, with_positive
from slfn.fit.sampling import examples
from slfn.fit.settings import Settings
from slfn.fit.survey import Survey, encoded, survey
from slfn.model.fences import Fences
from slfn.model.inputs import InputMap, MissingValues, has_missing
from slfn.model.targets import Classes, Values, united

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

FEWEST_TO_HOLD_OUT = 40
_NARROW_COLUMNS = 128  # one look at a chunk of fewer takes less time than handing it to a thread


@dataclass
class TrainingData:
    """Sources of chunks. Without `val`, rows are held out of `train` if the algorithm needs them."""

    train: Source
    val: Source | None
    task: str
    target_names: list[str] | None = None
    image_shape: tuple[int, int] | None = None
    later_labels: list[np.ndarray] | None = None  # set, if only to [], when more rows will follow


@dataclass(frozen=True)
class Description:
    asked: Settings  # with the kind of network settled
    train: Source  # perhaps encoded already
    threads: int | str  # that are worth using to prepare these rows
    encoder: "TableEncoder | None"
    found: Survey
    examples: Callable[[], Examples]  # encoded, and no more
    fences: Fences | None
    has_wild: bool  # whether some training row lies beyond the fences
    inputs: InputMap
    targets: Classes | Values
    image: Image | None
    facts: Facts


class _Form(NamedTuple):
    is_table: bool
    columns: int

    @classmethod
    def of(cls, chunk: Chunk) -> "_Form":
        return cls(hasattr(chunk.X, "iloc"), chunk.X.shape[1])


def describe(asked: Settings, data: TrainingData, train: Source) -> Description:
    """`train` holds those of the data's training rows that have weight."""
    form = train.first(_Form.of)
    if form is None:
        raise SlfnError("No training row has a weight above zero. Give at least two.")
    if form.is_table:
        return _described(asked, data, train, form, _encoder(train, data.later_labels is None))
    if data.val is None or not data.val.reduce(_has_missing):
        with suppress(MissingValues):  # which the first pass finds, so that complete arrays pay nothing
            return _described(asked, data, train, form, None)
    return _described(asked, data, train, form, _array_encoder(train, data.image_shape is not None))


def _described(
    asked: Settings, data: TrainingData, train: Source, form: _Form, encoder: "TableEncoder | None"
) -> Description:
    classify = data.task == "classification"
    is_narrow = encoder is None and train.place == "memory" and form.columns < _NARROW_COLUMNS
    threads, count = 1 if is_narrow else asked.threads, cache(partial(count_rows, uncut(train)))
    columns = encoder.indexed().width if encoder else form.columns
    asked = auto.whole_network(asked, count, columns, train.place, data.image_shape is not None)
    if (learned := auto.learns_code(asked)) and encoder:
        encoder = encoder.indexed()
        train = encoded_once(train, encoder, count())
    with use_threads(threads):
        found, lazily = (
            survey(train, encoder, classify),
            train.place == "memory" and trait(asked.algo, "single_pass"),
        )
        columns, encode = len(found.inputs.mean), partial(encoded, encoder=encoder)
        drawn = cache(partial(examples, train, encode, found.size, columns, asked.seed, lazily))
        fences, ordinary = fences_for(found.inputs, encoder, drawn) if asked.scaling == AUTO else (None, None)
        moments = found.inputs
        if has_wild := fences is not None and warn_of_wild(found.inputs, fences, encoder):
            found = survey(train, encoder, classify, fences)
            moments = survey(train, encoder, classify, ordinary).inputs  # outliers would inflate the scale
    inputs, targets = InputMap.fit(moments, asked.scaling), _targets(found, asked, data)
    if isinstance(targets, Classes):  # so that trial fits and a refit keep the same class
        asked = asked.changed(positive_setting(targets))
    image = _image(data.image_shape, inputs)
    sizes, network = (
        (found.size.count, columns, targets.outputs),
        (auto.width(asked), auto.usual_activation()),
    )
    facts = Facts(
        data.task,
        *sizes,
        train.place,
        bool(image),
        *network,
        {},
        learns_code=learned,
    )
    return Description(
        asked, train, threads, encoder, found, drawn, fences, has_wild, inputs, targets, image, facts
    )


def _encoder(rows: Source, is_whole: bool) -> "TableEncoder":
    from slfn.data.columns.encoding import TableEncoder  # pandas is slow to import, and arrays do without it

    return TableEncoder.fit(rows) if is_whole else TableEncoder.begin(rows)


def _has_missing(chunk: Chunk) -> bool:
    return has_missing(chunk.X)


def _array_encoder(rows: Source, is_image: bool) -> "TableEncoder":
    from slfn.model.array_encoder import ArrayEncoder

    encoder = ArrayEncoder.fit(rows)
    return encoder.without_indicators() if is_image else encoder


def _targets(found: Survey, asked: Settings, data: TrainingData) -> Classes | Values:
    targets, later = found.targets(data.target_names, asked.scaling), data.later_labels
    if isinstance(targets, Values):
        return targets
    if later is None and max(map(len, targets.labels)) < 2:
        raise SlfnError(
            f"The training rows hold only one class, {targets.labels[0][0]}. Give rows of at least two."
        )
    classes = replace(targets, labels=united(targets.labels, later)) if later else targets
    if asked.threshold != AUTO:
        require_two_classes(classes)
    if later is None and found.one_hot and len(classes.names) > 2 and found.size.count >= FEWEST_TO_HOLD_OUT:
        raise SlfnError(
            f"Every row has a 1 in just one of the {len(classes.names)} targets, so they look like one "
            "target, one-hot encoded. Give one column of labels, such as y.argmax(axis=1)."
        )
    # Class weights shape the training, and do not change which class is the rarer.
    totals = found.class_totals if asked.class_weight is None else data.train.reduce(class_totals)
    return with_positive(classes, asked.positive, totals)


def _image(shape: tuple[int, int] | None, inputs: InputMap) -> Image | None:
    if shape is not None and (np.shape(shape) != (2,) or np.prod(shape) != len(inputs.center)):
        raise SlfnError(
            f"image_shape={shape} must be a height and a width that make the {len(inputs.center)} columns."
        )
    return None if shape is None else Image(shape, inputs.used)
