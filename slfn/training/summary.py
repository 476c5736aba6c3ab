"""The summary of the data: all that a fit learns of its rows before it resolves the settings."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from slfn.core.facts import Facts
from slfn.core.rows.blocks import LocalSource, Source, uncut
from slfn.core.rows.threads import use_threads
from slfn.data.class_weights import with_class_weights
from slfn.data.matrices import MissingValues, encoded, has_missing
from slfn.data.splits import count_rows, weighted
from slfn.errors import SlfnError
from slfn.model.decoders import Decoder
from slfn.preprocessing.columns import Columns
from slfn.preprocessing.sampling import Size
from slfn.preprocessing.scaling import is_two_valued, sharing_a_unit
from slfn.preprocessing.step_input import BlockMaker, StepInput
from slfn.settings import defaults
from slfn.settings.settings import Settings
from slfn.settings.small_networks import check_images
from slfn.training import memory
from slfn.training.data import TrainingData
from slfn.training.linear_terms import TargetCoding
from slfn.training.offsets import with_offset_columns, without_offset_inputs
from slfn.training.screening import with_screening
from slfn.training.statistics import Statistics, collect_statistics, skewness
from slfn.training.targets import standard_decoder

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

_NARROW_COLUMNS = 128  # one look at a chunk of fewer takes less time than handing it to a thread


@dataclass(frozen=True)
class DataSummary:
    """The rows with their weights, the table's encoder, and their statistics."""

    data: TrainingData  # as it was given, with the encoder and any out-of-fold scores
    asked: Settings  # with the kind of model chosen
    training: Source  # the rows that have weight, class weights included
    validation: Source | None
    encoder: "TableEncoder | None"
    is_encoded: bool  # whether `training` has been through the encoder already
    threads: int | str  # that are worth using to preprocess these rows
    statistics: Statistics
    decoder: Decoder  # of standardised targets; a loss may then scale them its own way
    facts: Facts
    is_model_open: bool  # whether slfn chooses the whole model
    skewness: float  # the least of the targets'; 0 if one can be negative, or if the user chose the model

    @property
    def fills(self) -> np.ndarray | None:
        """What is to stand in for NaN in an array that had none. Images do without, to stay small."""
        return None if self.encoder or self.facts.image else self.statistics.inputs.mean

    @property
    def lowest_target(self) -> float:
        return float(self.statistics.targets.low.min()) if self.statistics.targets else -np.inf

    @property
    def columns_sharing_a_unit(self) -> int:
        """How many columns look like pixels."""
        moments = self.statistics.inputs
        return int((sharing_a_unit(moments)[0] & ~is_two_valued(moments)).sum())

    def step_input(self, settings: Settings, coding: TargetCoding, training: Source) -> StepInput:
        """Return the rows for the first preprocessing step. `training` has those not held out to validate."""
        shape = self.data.image_shape
        columns = Columns.of_table(self.encoder) if self.encoder else Columns.of_array(self.facts.inputs)
        return StepInput(
            chunks=self.training,
            size=self.statistics.size,
            columns=without_offset_inputs(columns, settings),
            to_block=BlockMaker(None if self.is_encoded else self.encoder, (), coding),
            seed=settings.seed,
            training_part=None if training is self.training else (training, training.reduce(Size.of)),
            image_shape=None if shape is None else (int(shape[0]), int(shape[1])),
            known_moments=self.statistics.inputs,
        )


def summarise(asked: Settings, data: TrainingData) -> DataSummary:
    """Fit the encoder, choose the kind of model from the table's size, and collect the statistics."""
    asked.check_task(data.classify)
    memory.require_streaming(asked.solver, defaults.expected_hidden(asked), data.train.place)
    training, validation = with_class_weights(
        asked.class_weight, data.train, data.val, data.later_labels or ()
    )
    training, validation = _with_weight(training), validation and _with_weight(validation)
    form = training.first(lambda chunk: (hasattr(chunk.X, "iloc"), chunk.X.shape[1]))
    if form is None:
        raise SlfnError("No training row has a weight above zero. Give at least two.")
    is_table, columns = form
    if is_table and data.encoder is None:
        return summarise(asked, _with_table_encoder(data, training))
    if data.is_screened is None and (data := with_screening(asked, data)).is_screened:
        return summarise(asked, data)
    asked = asked.changed({"screening": data.is_screened})
    summary_with = partial(_summary, asked, data, training, validation, columns)
    if is_table:
        return summary_with(data.encoder)
    if data.val is None or not data.val.reduce(lambda chunk: has_missing(chunk.X)):
        with suppress(MissingValues):  # which the first pass finds, so that complete arrays pay nothing
            return summary_with(None)
    return summary_with(_array_encoder(training, is_image=data.image_shape is not None))


def _summary(
    asked: Settings,
    data: TrainingData,
    training: Source,
    validation: Source | None,
    columns: int,
    encoder: "TableEncoder | None",
) -> DataSummary:
    if encoder and (asked.offset is not None or asked.exposure is not None):
        encoder = with_offset_columns(encoder, asked)
    is_narrow = encoder is None and training.place == "memory" and columns < _NARROW_COLUMNS
    threads = 1 if is_narrow else asked.threads
    count = cache(partial(count_rows, uncut(training)))
    is_open, is_image = defaults.leaves_model_open(asked), data.image_shape is not None
    columns = encoder.indexed().width if encoder else columns
    check_images(asked, data.image_shape, columns, is_online=data.later_labels is not None)
    asked = defaults.choose_model(asked, count, columns, training.place, is_image)

    learns_embedding = defaults.learns_embedding(asked)
    if encoder and learns_embedding:
        encoder = encoder.indexed()
        training = _encoded_once(training, encoder, count())
    with use_threads(threads):
        statistics = collect_statistics(training, None if learns_embedding else encoder, data.classify)
        targets = statistics.targets
        is_measured = is_open and targets is not None and (targets.low >= 0).all()
        least_skewness = float(skewness(training, targets).min()) if targets and is_measured else 0.0
    decoder = standard_decoder(statistics, asked, data)
    facts = Facts(
        task=data.task,
        rows=statistics.size.count,
        inputs=len(statistics.inputs.mean),
        outputs=decoder.outputs,
        place=training.place,
        image=is_image,
        hidden=defaults.expected_hidden(asked),
        activation=defaults.usual_activation(),
        settings={},
        learns_code=learns_embedding,
    )
    asked = asked.changed(decoder.settings)  # so that trial fits and a refit keep the same positive class
    return DataSummary(
        data,
        asked,
        training,
        validation,
        encoder,
        learns_embedding,
        threads,
        statistics,
        decoder,
        facts,
        is_open,
        least_skewness,
    )


def _with_weight(rows: Source) -> Source:
    """Leave out the rows of weight 0."""
    is_unweighted = isinstance(rows, LocalSource) and rows.whole is not None and rows.whole.weights is None
    return rows if is_unweighted else rows.map(weighted)


def _with_table_encoder(data: TrainingData, rows: Source) -> TrainingData:
    from slfn.data.columns.encoding import TableEncoder  # pandas is slow to import, and arrays do without it
    from slfn.training.text_scores import with_fitted_encoder

    is_online = data.later_labels is not None
    return replace(data, encoder=TableEncoder.begin(rows)) if is_online else with_fitted_encoder(data, rows)


def _array_encoder(rows: Source, is_image: bool) -> "TableEncoder":
    from slfn.data.array_encoder import ArrayEncoder

    encoder = ArrayEncoder.fit(rows)
    return encoder.without_indicators() if is_image else encoder


def _encoded_once(rows: Source, encoder: "TableEncoder", count: int) -> Source:
    """Keep the encoded rows: fitting an embedding takes several passes, and encoding would dominate each."""
    rows = rows.map(lambda chunk: replace(chunk, X=encoded(chunk.X, encoder)))
    has_room = rows.place != "memory" or memory.can_keep_rows(8 * count * encoder.width)
    return rows.cached() if has_room else rows
