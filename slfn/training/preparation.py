"""From the user's rows and settings to rows that an algorithm can train on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slfn.core.clock import Clock
from slfn.core.facts import Keys
from slfn.core.loss import AppliedLoss
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.threads import use_threads
from slfn.core.training_set import Image, TrainingSet
from slfn.model.decoders import Decoder
from slfn.model.linear_term import LinearTerm
from slfn.model.quantiles import ColumnQuantiles
from slfn.preprocessing.downsampling import Downsampling
from slfn.preprocessing.embedding import Embedding
from slfn.preprocessing.pipeline import Pipeline, fit_steps
from slfn.preprocessing.step_input import BlockMaker, StepInput
from slfn.settings.compatibility import check_against_data, with_plugins
from slfn.settings.defaults import Resolved, resolve, resolve_options
from slfn.settings.settings import Settings
from slfn.training import blocks, memory
from slfn.training.data import TrainingData, validation_split
from slfn.training.linear_terms import TargetCoding, solves_links_jointly, with_linear_terms
from slfn.training.monotone import input_signs, monotone_signs
from slfn.training.problem import penalty_unit, revisits_rows
from slfn.training.summary import DataSummary, summarise
from slfn.training.targets import rescaled_decoder


@dataclass(frozen=True)
class Prepared:
    """Resolved settings, fitted preprocessing, and the rows that it gives."""

    settings: Resolved
    summary: DataSummary
    pipeline: Pipeline
    linear_term: LinearTerm | None  # whose outputs are the offsets of the rows
    decoder: Decoder
    rows: TrainingSet
    validation: Source | None  # of blocks
    to_block: Callable[[Chunk], Block]  # preprocesses more training rows
    seconds: float  # of training time so far
    quantiles: ColumnQuantiles | None

    def with_settings(self, changes: Keys) -> "Prepared":
        """Change settings that have no say in the preprocessing."""
        return replace(self, settings=with_plugins(self.settings.changed(changes)))


def prepare(asked: Settings, data: TrainingData) -> Prepared:
    """Summarise the rows, resolve the settings, hold out any validation rows, and fit the preprocessing."""
    clock = Clock()
    summary = summarise(asked, data)
    settings = resolve(summary.asked, summary.facts)
    has_missing_targets = summary.statistics.has_missing_targets
    check_against_data(settings, summary.facts, has_missing_targets)
    memory.require_for(settings, summary.facts.rows, summary.facts.inputs)

    training, validation = summary.training, summary.validation
    if validation is None and settings.patience is not None and settings.members == 1:
        training, validation = validation_split(training, summary.facts.rows, settings.seed, data.classify)

    with use_threads(summary.threads):
        decoder = rescaled_decoder(summary.decoder, summary.statistics, settings, training)
        coding = TargetCoding(decoder, AppliedLoss(settings.loss, decoder.class_bounds, has_missing_targets))
        encoded = summary.step_input(settings, coding, training)
        is_joint = solves_links_jointly(settings, encoded)
        coding, encoded = with_linear_terms(coding, encoded, settings, bool(settings.direct) and not is_joint)
        steps, unscaled = fit_steps(encoded, settings)
        pipeline = Pipeline(summary.encoder, summary.facts.inputs, steps, summary.fills)
        quantiles = ColumnQuantiles.of(encoded.without_validation, pipeline)
        rows = _training_set(settings, summary, pipeline, decoder, unscaled.without_validation)
        rows = replace(
            rows,
            direct=is_joint,
            monotone=input_signs(monotone_signs(settings, encoded.columns), pipeline),
        )
    if _is_worth_keeping(settings, rows, pipeline):
        rows = replace(rows, blocks=rows.blocks.cached())

    inputs = rows.examples.few.X.shape[1]
    facts = replace(summary.facts, rows=rows.count, inputs=inputs, penalty_unit=penalty_unit(settings, rows))
    has_links = rows.direct or coding.direct_links is not None
    settings = settings.changed({"subspace": None if rows.basis is None else inputs, "direct": has_links})
    settings = resolve_options(settings, facts)

    transforms = tuple(step.transform_training_rows for step in steps[:-1])
    to_block = BlockMaker(summary.encoder, transforms, coding, np.dtype(settings.dtype))
    if validation:
        is_encoded = summary.is_encoded and summary.validation is None  # as it was cut from encoded rows
        as_new_rows = replace(pipeline, encoder=None) if is_encoded else pipeline
        with clock.paused():
            validation = _kept(validation.map(blocks.validation_blocks(as_new_rows, to_block)))
    preprocess = blocks.scaled_blocks(to_block, pipeline.scaling)
    return Prepared(
        settings,
        summary,
        pipeline,
        coding.linear_term,
        coding.decoder,
        rows,
        validation,
        preprocess,
        clock.seconds,
        quantiles,
    )


def _training_set(
    settings: Resolved, summary: DataSummary, pipeline: Pipeline, decoder: Decoder, unscaled: StepInput
) -> TrainingSet:
    scaling, embedding = pipeline.scaling, pipeline.find(Embedding)
    to_unscaled = replace(unscaled.to_block, dtype=np.dtype(settings.dtype))
    is_folded = blocks.can_fold_scaling(settings, scaling)
    if is_folded:
        to_block: Callable[[Chunk], Block] = partial(
            blocks.unscaled_block, unscaled=to_unscaled, scaling=scaling
        )
    else:
        to_block = blocks.scaled_blocks(to_unscaled, scaling)
    image = _image(summary.data.image_shape, pipeline)
    return TrainingSet(
        blocks=unscaled.chunks.map(to_block),
        examples=blocks.scaled_examples(unscaled.examples, scaling, to_unscaled.dtype),
        count=unscaled.size.count,
        weight=unscaled.size.weight,
        observations=unscaled.size.observations,
        class_bounds=decoder.class_bounds,
        has_missing_targets=summary.statistics.has_missing_targets,
        image=None if embedding else image,
        basis=None if scaling.basis is None else scaling.basis[scaling.used],
        folded=scaling if is_folded else None,
        knots=embedding.knots if embedding else None,
    )


def _image(shape: tuple[int, int] | None, pipeline: Pipeline) -> Image | None:
    if downsampling := pipeline.find(Downsampling):
        shape = downsampling.new_shape
    return None if shape is None else Image(shape, pipeline.scaling.used)


def _is_worth_keeping(settings: Resolved, rows: TrainingSet, pipeline: Pipeline) -> bool:
    """Tell whether to keep the preprocessed rows: in memory if they fit, or on disk if they came from it."""
    sample = rows.examples.few.X
    columns = pipeline.scaling.width if rows.folded else sample.shape[1]
    has_room = rows.blocks.place != "memory" or memory.can_keep_rows(rows.count * columns * sample.itemsize)
    return has_room and revisits_rows(settings, rows)


def _kept(validation: Source) -> Source | None:
    """Compute the validation blocks once. Return None if they have no rows."""
    validation = validation.cached()
    return validation if validation.reduce(lambda block: len(block.T)) else None
