"""`half_life` in a whole fit: the output layer learns the training rows again, in their order."""

from dataclasses import replace
from functools import partial

import numpy as np

from slfn.core.network import Layer
from slfn.core.protocols import Block
from slfn.training import output_layers
from slfn.training.epochs import Trained


def with_forgetting(trained: Trained) -> Trained:
    """Return the result with an output layer in which earlier rows count for less."""
    prepared, problem, point = trained.prepared, trained.problem, trained.point
    asked, sums = prepared.settings.asked, problem.output_layer.sums_at(point)
    state = output_layers.begin(asked.half_life, asked.ridge, sums, prepared.decoder)
    layer = Layer(problem.activation, point.W, np.float64)
    output_layers.replay(state, prepared.rows.blocks.map(partial(_hidden_block, layer=layer)))
    U = np.empty(point.U.shape)
    output_layers.report(state, U)
    return replace(trained.with_point(replace(point, U=U)), online_state=state)


def _hidden_block(block: Block, layer: Layer) -> Block:
    H, T = layer.forward(block.X).H, block.T.astype(np.float64)
    return Block(block.start, H, T, block.weights, **block.identity())
