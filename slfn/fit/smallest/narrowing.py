"""Prepared rows that change under a trained network: fewer columns, a code held still, or more rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from slfn.core.code import Code
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Source, through
from slfn.data.splits import weighted
from slfn.errors import SlfnError
from slfn.fit import memory
from slfn.fit.class_weights import weighed
from slfn.fit.preparation import Prepared
from slfn.fit.sampling import examples
from slfn.fit.survey import Size
from slfn.model.fences import Fences
from slfn.model.inputs import InputMap

NOT_NEEDED = "the smallest network does without it"


def input_columns(prepared: Prepared) -> np.ndarray:
    """For each of the network's inputs, the position of the user's column that it comes from."""
    return _positions(prepared)[_sources(prepared)[prepared.inputs.used]]


def _sources(prepared: Prepared) -> np.ndarray:
    """The encoded column behind each scaled one."""
    return prepared.code.sources if prepared.code else np.arange(len(prepared.inputs.center))


def _positions(prepared: Prepared) -> np.ndarray:
    """The user's column behind each encoded one."""
    if prepared.encoder is None:
        return np.arange(prepared.code.columns if prepared.code else len(prepared.inputs.center))
    widths = [column.width for column in prepared.encoder.columns]
    return np.repeat(np.arange(len(widths)), widths)


def without_columns(prepared: Prepared, dropped: list[int]) -> Prepared:
    """A table's encoder no longer reads them. An array keeps its shape, and they are ignored."""
    encoder, fences, code, inputs = prepared.encoder, prepared.fences, prepared.code, prepared.inputs
    kept, read = ~np.isin(input_columns(prepared), dropped), ~np.isin(_positions(prepared), dropped)
    scaled = read[_sources(prepared)]
    if encoder is None or encoder.takes_arrays:
        inputs = InputMap(inputs.center, np.where(scaled, inputs.scale, np.inf))
        fences = fences and Fences(np.where(read, fences.low, -np.inf), np.where(read, fences.high, np.inf))
    else:
        encoder, code = encoder.ignoring(dropped, NOT_NEEDED), code and _on_columns(code, read)
        inputs = InputMap(inputs.center[scaled], inputs.scale[scaled])
        fences = fences and Fences(fences.low[read], fences.high[read])
    image = prepared.rows.image
    rows = replace(prepared.rows, image=image and image._replace(pixels=image.pixels[kept]))
    prepared = replace(prepared, encoder=encoder, fences=fences, code=code, inputs=inputs, rows=rows)
    return _mapped(prepared, partial(np.compress, kept, axis=1))


def _on_columns(code: Code, read: np.ndarray) -> Code | None:
    places = read.cumsum() - 1
    curves = tuple(replace(own, column=int(places[own.column])) for own in code.curves if read[own.column])
    return Code(int(read.sum()), curves, places[code.passed[read[code.passed]]]) if curves else None


def behind(prepared: Prepared, learned: Code) -> Prepared:
    """With a learned code held still, so that its curves are ordinary inputs."""
    assert prepared.code is not None
    rows, inputs = replace(prepared.rows, knots=None), InputMap.identity(learned.width)
    prepared = replace(prepared, code=learned.after(prepared.code), inputs=inputs, rows=rows)
    return _mapped(prepared, partial(learned, dtype=rows.examples.few.X.dtype))


def on_rows(prepared: Prepared, chunks: Source) -> Prepared:
    """Other training rows, encoded and scaled as these were, and none to validate on."""
    weighty = weighed(prepared.settings.class_weight, chunks, None)[0].map(weighted)
    size, rows, to_block = weighty.reduce(Size.of), prepared.rows, prepared.to_block
    blocks = weighty.map(to_block)
    if rows.class_bounds and blocks.reduce(partial(_unknown_labels, bounds=rows.class_bounds)):
        raise SlfnError("Some rows have a class that the pruned network was not trained on.")
    sample = examples(weighty, to_block, size, len(prepared.inputs.center), prepared.settings.seed)
    rows = replace(rows, blocks=blocks, examples=sample, folded=None)
    rows = replace(rows, count=size.count, weight=size.weight, repeats=size.repeats)
    return _cached(replace(prepared, rows=rows, val=None, sources=(chunks,)))


def _unknown_labels(block: Block, bounds: tuple[int, ...]) -> int:
    return int((np.maximum.reduceat(block.T, bounds[:-1], axis=1) < 0).sum())


def with_inputs(block: Block, change: Callable[[np.ndarray], np.ndarray]) -> Block:
    return Block(
        block.start, np.ascontiguousarray(change(block.X)), block.T, block.weights, **block.identity()
    )


def _mapped(prepared: Prepared, change: Callable[[np.ndarray], np.ndarray]) -> Prepared:
    step, rows = partial(with_inputs, change=change), prepared.rows
    rows = replace(rows, blocks=rows.blocks.map(step), examples=rows.examples.map(step), folded=None)
    val, to_block = prepared.val and prepared.val.map(step), partial(through, (prepared.to_block, step))
    return _cached(replace(prepared, rows=rows, val=val, to_block=to_block))


def _cached(prepared: Prepared) -> Prepared:
    rows = prepared.rows
    copies = (
        4 * rows.count * rows.examples.few.X[0].nbytes
    )  # the search holds a few networks, each with its rows
    if rows.blocks.place == "memory" and not memory.can_keep_rows(copies):
        return prepared
    return replace(prepared, rows=replace(rows, blocks=rows.blocks.cached()))
