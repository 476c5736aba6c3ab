"""Changing prepared rows under a trained network: fewer columns, a frozen embedding, or more rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from slfn.core.protocols import Block, Point
from slfn.core.rows.blocks import through
from slfn.core.rows.examples import Examples
from slfn.data.class_weights import with_class_weights
from slfn.data.splits import weighted
from slfn.errors import SlfnError
from slfn.preprocessing.clipping import Clipping
from slfn.preprocessing.downsampling import Downsampling
from slfn.preprocessing.pipeline import Pipeline
from slfn.preprocessing.sampling import Size, draw_sample
from slfn.selection.smallest.pruning import MOST_INPUTS
from slfn.training import memory
from slfn.training.data import TrainingData
from slfn.training.epochs import Trained
from slfn.training.folds import with_rows
from slfn.training.preparation import Prepared

NOT_NEEDED = "the smallest network does without it"
_NETWORKS_AT_ONCE = 4  # that the search holds, each with its own copy of the rows


def input_columns(pipeline: Pipeline) -> np.ndarray:
    """For each of the network's inputs, return the position of the user's column that it comes from."""
    return pipeline.columns[-1].origins[pipeline.scaling.used]


def can_drop_columns(prepared: Prepared) -> bool:
    """Tell whether leaving out a column leaves out inputs, and whether they are few enough to rank."""
    reads_all = prepared.rows.basis is not None or prepared.pipeline.find(Downsampling)
    return not reads_all and len(prepared.pipeline.scaling.used) < MOST_INPUTS


def without_columns(prepared: Prepared, dropped: list[int]) -> Prepared:
    """Leave out some of the user's columns."""
    kept = ~np.isin(input_columns(prepared.pipeline), dropped)
    image = prepared.rows.image
    rows = replace(prepared.rows, image=image and image._replace(pixels=image.pixels[kept]))
    pipeline, term = _pipeline_without(prepared.pipeline, dropped), prepared.linear_term
    summary = prepared.summary
    if pipeline.table_encoder:  # the later columns move up, an offset's among them
        is_read = ~np.isin(prepared.pipeline.columns[0].origins, dropped)
        term = term and replace(term, columns=is_read.cumsum()[term.columns] - 1)
        moments = summary.statistics.inputs.of_columns(is_read)
        summary = replace(summary, statistics=replace(summary.statistics, inputs=moments))
        if prepared.quantiles and (encoder := prepared.pipeline.table_encoder):
            prepared = replace(prepared, quantiles=prepared.quantiles.of_inputs(is_read, encoder))
    prepared = replace(prepared, summary=summary, pipeline=pipeline, linear_term=term, rows=rows)
    return _with_changed_inputs(prepared, partial(np.compress, kept, axis=1))


def _pipeline_without(pipeline: Pipeline, dropped: list[int]) -> Pipeline:
    """A table's encoder no longer reads the dropped columns. An array keeps its shape, and ignores them."""
    kept = [~np.isin(columns.origins, dropped) for columns in pipeline.columns]
    if pipeline.table_encoder:
        steps = (step.on_columns(mask) for step, mask in zip(pipeline.steps, kept, strict=True))
        encoder = pipeline.table_encoder.ignoring(dropped, NOT_NEEDED)
        return Pipeline(encoder, encoder.width, tuple(filter(None, steps)))
    scaling = pipeline.scaling
    pipeline = pipeline.with_steps(replace(scaling, scale=np.where(kept[-1], scaling.scale, np.inf)))
    if clipping := pipeline.find(Clipping):
        pipeline = pipeline.with_steps(clipping.only_of(kept[pipeline.steps.index(clipping)]))
    return pipeline


def with_frozen_embedding(trained: Trained) -> tuple[Prepared, Point]:
    """Move a learned embedding from the network into the preprocessing, so that its curves are inputs."""
    prepared, point = trained.prepared, trained.point
    network = Point(point.W, point.U, point.loss, point.link)
    if point.code is None:
        return prepared, network
    pipeline = prepared.pipeline.with_learned_embedding(point.code)
    prepared = replace(prepared, pipeline=pipeline, rows=replace(prepared.rows, knots=None))
    embed = partial(point.code, dtype=prepared.rows.examples.few.X.dtype)
    return _with_changed_inputs(prepared, embed), network


def on_other_rows(prepared: Prepared, data: TrainingData) -> Prepared:
    """Preprocess other training rows as these were, with none to validate on."""
    settings, class_bounds = prepared.settings, prepared.rows.class_bounds
    if (encoder := prepared.summary.encoder) and encoder.texts:
        from slfn.training.text_scores import with_new_scores  # it imports pandas, which arrays do without

        data = with_new_scores(data, encoder)
    chunks = with_class_weights(settings.class_weight, data.train, None)[0].map(weighted)
    size, blocks = chunks.reduce(Size.of), chunks.map(prepared.to_block)
    if class_bounds and blocks.reduce(partial(_count_unknown_labels, bounds=class_bounds)):
        raise SlfnError("Some rows have a class that the pruned network was not trained on.")
    columns = len(prepared.pipeline.scaling.center)
    examples = Examples(draw_sample(chunks, prepared.to_block, size, columns, settings.seed))
    rows = with_rows(prepared.rows, blocks, examples, size)
    summary = replace(prepared.summary, data=replace(data, val=None))
    return _cached(replace(prepared, summary=summary, rows=rows, validation=None, seconds=0.0))


def _count_unknown_labels(block: Block, bounds: tuple[int, ...]) -> int:
    return int((np.maximum.reduceat(block.T, bounds[:-1], axis=1) < 0).sum())


def with_inputs(block: Block, change: Callable[[np.ndarray], np.ndarray]) -> Block:
    X = np.ascontiguousarray(change(block.X))
    return Block(block.start, X, block.T, block.weights, **block.identity())


def _with_changed_inputs(prepared: Prepared, change: Callable[[np.ndarray], np.ndarray]) -> Prepared:
    step, rows = partial(with_inputs, change=change), prepared.rows
    return _cached(
        replace(
            prepared,
            rows=replace(rows, blocks=rows.blocks.map(step), examples=rows.examples.map(step), folded=None),
            validation=prepared.validation and prepared.validation.map(step).cached(),
            to_block=partial(through, (prepared.to_block, step)),
        )
    )


def _cached(prepared: Prepared) -> Prepared:
    rows = prepared.rows
    needed_bytes = _NETWORKS_AT_ONCE * rows.count * rows.examples.few.X[0].nbytes
    if rows.blocks.place == "memory" and not memory.can_keep_rows(needed_bytes):
        return prepared
    return replace(prepared, rows=replace(rows, blocks=rows.blocks.cached()))
