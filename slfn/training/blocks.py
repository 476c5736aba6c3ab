"""Turning the user's rows into the blocks of numbers that an algorithm trains on."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from slfn.core.folding import UnscaledBlock
from slfn.core.network import is_radial
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.examples import Examples
from slfn.core.traits import trait
from slfn.data.matrices import refuse_non_finite
from slfn.preprocessing.pipeline import Pipeline
from slfn.preprocessing.scaling import ScaledProduct, Scaling
from slfn.preprocessing.step_input import BlockMaker
from slfn.settings.defaults import Resolved

_THINNED_ROWS = 8192


def scaled_blocks(unscaled: BlockMaker, scaling: Scaling) -> Callable[[Chunk], Block]:
    """Return the function that takes training rows through every step."""
    return partial(unscaled, scale=scaling.times(scaling.basis, unscaled.dtype))


def scaled_examples(unscaled: Examples, scaling: Scaling, dtype: np.dtype) -> Examples:
    scale = scaling.times(scaling.basis, dtype)
    return unscaled.map(lambda block: replace(block, X=scale(block.X), T=block.T.astype(dtype), memo={}))


def can_fold_scaling(settings: Resolved, scaling: Scaling) -> bool:
    """Tell whether passes can run on unscaled rows, with the scaling folded into the weights."""
    uses_scaled_rows = (
        trait(settings.algo, "mini_batches") or settings.members != 1 or is_radial(settings.activation)
    )
    is_mostly_constant = 2 * len(scaling.used) < len(scaling.center)  # only scaling drops those columns
    is_possible = settings.dtype == "float32" and scaling.basis is None and scaling.folds_safely
    return is_possible and not uses_scaled_rows and not is_mostly_constant and not settings.patch


def unscaled_block(chunk: Chunk, unscaled: BlockMaker, scaling: Scaling) -> Block:
    """Make a block that leaves the scaling to the hidden layer."""
    block = unscaled(chunk, lambda X: X.astype(unscaled.dtype, copy=False))
    return UnscaledBlock.of(block.start, block.X, block.T, block.weights, scaling, **block.identity())


def validation_blocks(pipeline: Pipeline, unscaled: BlockMaker) -> Callable[[Chunk], Block]:
    """Return the function that takes rows through every step as prediction does."""
    scale = pipeline.scaling.times(pipeline.scaling.basis, unscaled.dtype)
    return partial(_validation_block, pipeline=pipeline, unscaled=unscaled, scale=scale)


def _validation_block(chunk: Chunk, pipeline: Pipeline, unscaled: BlockMaker, scale: ScaledProduct) -> Block:
    X = pipeline.encode(chunk.X)
    refuse_non_finite(X)
    return unscaled.block(chunk, X, scale(pipeline.unscaled(X)))


def thinned(blocks: Source) -> Block:
    """Return enough rows to calibrate on, from all parts of what may be a sorted file."""
    return batches.join(blocks.reduce(lambda block: [block], _joined_and_thinned))


def _joined_and_thinned(first: list[Block], second: list[Block]) -> list[Block]:
    joined = batches.join(first + second)
    return [batches.take(joined, slice(None, None, 1 + len(joined.T) // _THINNED_ROWS))]
