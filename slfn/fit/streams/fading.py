"""`half_life` in a whole fit: the training rows are learned again, in their order."""

from dataclasses import replace
from functools import partial

import numpy as np

from slfn.core.network import Layer
from slfn.core.problem import Problem
from slfn.core.protocols import Block, Point
from slfn.fit.preparation import Prepared
from slfn.fit.streams import memories
from slfn.model.stream import Stream


def faded(point: Point, problem: Problem, prepared: Prepared) -> tuple[Point, Stream]:
    asked, so_far = prepared.asked, problem.output_layer.sums_at(point)
    stream = memories.begin(asked.half_life, asked.ridge, so_far, prepared.targets)
    layer = Layer(problem.activation, point.W, np.float64)
    memories.replay(stream, prepared.rows.blocks.map(partial(_hidden_block, layer=layer)))
    memories.report(stream, U := np.empty(point.U.shape))
    return replace(point, U=U), stream


def _hidden_block(block: Block, layer: Layer) -> Block:
    H, T = layer.forward(block.X).H, block.T.astype(np.float64)
    return Block(block.start, H, T, block.weights, **block.identity())
