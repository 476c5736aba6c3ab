"""Putting a code before the scaling, where `encoding` or a category of many levels asks for one."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.moments import Moments
from slfn.core.rows.weights import given_weights
from slfn.fit import memory
from slfn.fit.auto import Shape
from slfn.fit.coding import coding_for
from slfn.fit.sampling import sample
from slfn.fit.settings import Settings
from slfn.fit.survey import Preparer, Size, Survey, numeric
from slfn.fit.target_scale import skewness
from slfn.model.inputs import InputMap, sharing_a_unit, two_valued

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

_SAMPLE_ROWS = 2**14


def encoded_once(rows: Source, encoder: "TableEncoder", count: int) -> Source:
    """Making a code takes several passes, and encoding a table would be most of the work in each."""
    rows = rows.map(lambda chunk: replace(chunk, X=numeric(chunk, encoder)))
    return (
        rows.cached() if rows.place != "memory" or memory.can_keep_rows(8 * count * encoder.width) else rows
    )


def shape_of(rows: Source, found: Survey) -> Shape:
    shared = sharing_a_unit(found.inputs)[0] & ~two_valued(found.inputs)
    counts = found.size.count, len(shared), int(shared.sum())
    if found.values is None or (found.values.low < 0).any():
        return Shape(*counts)
    return Shape(*counts, found.values.low.min(), skewness(rows, found.values).min())


def with_code(
    plain: Preparer, settings: Settings, learned: bool, rows: Source, size: Size, found: Survey
) -> Preparer:
    """The preparer for these training rows. `found` surveyed their encoded columns."""
    encoder, fences, piecewise = plain.encoder, plain.fences, settings.encoding == "piecewise"
    if not (piecewise or (encoder and encoder.cardinalities)):
        return plain
    ranges = np.array([found.inputs.low, found.inputs.high])
    columns = ranges.shape[1]
    encoded = Preparer(encoder, InputMap.identity(columns), plain.targets, np.float64, fences)
    drawn = sample(rows, encoded, size, columns, settings.seed, _SAMPLE_ROWS)
    levels = encoder.cardinalities if encoder else {}
    coding = coding_for(rows.map(encoded), drawn, ranges, levels, piecewise, learned)
    coded = replace(encoded, inputs=InputMap.identity(coding.code.width), dtype=plain.dtype, coding=coding)
    if learned:
        return coded
    moments = rows.reduce(partial(_moments, preparer=coded))
    return replace(coded, inputs=InputMap.fit(moments, settings.scaling))


def _moments(chunk: Chunk, preparer: Preparer) -> Moments:
    return Moments.of(preparer.unscaled_inputs(chunk), given_weights(chunk))
