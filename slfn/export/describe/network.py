"""The operations of the hidden layer, with the scaling folded into its weights."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from slfn.core.expression import declared_expression
from slfn.core.network import Network
from slfn.model.model import Model
from slfn.operations import Branch, Dense, Distances, Features, Join, Map, Operation, Windows

_MAX_BLOCKS = 64
_WORTHWHILE_SHARE = 0.75  # of a layer's weights, at most, in its blocks


def used_inputs(model: Model) -> np.ndarray:
    """Tell which of the scaled columns have any effect. If none has, the first stands in."""
    scaling, network = model.pipeline.scaling, model.network
    used = np.isfinite(scaling.scale)
    if scaling.basis is not None:
        used &= scaling.basis.any(axis=1)
    elif not (network.layer.radial or network.patches):
        used &= network.W[:-1].any(axis=1)
    used[0] |= not used.any()
    return used


def hidden_layer(network: Network, features: Features) -> list[Operation]:
    assert features.pending is not None
    center, scale, basis = features.pending
    W, bias = network.W[:-1].astype(np.float64), network.W[-1].astype(np.float64)
    W = W[features.columns] if basis is None else W

    def folded(name: str, weights: np.ndarray, bias: np.ndarray | float) -> Dense:
        return Dense(name, weights / scale[:, None], bias - (center / scale) @ weights)

    operations: list[Operation]
    if network.layer.radial:
        scaled = Map.of("scale", "(z - center) * factor", center=center, factor=1 / scale)
        widths = Map.of("the units' widths", "z * width", width=np.exp(bias))
        operations = [scaled if basis is None else folded("subspace", basis, 0), Distances(W), widths]
    elif network.patches:
        layer = folded("hidden", W, bias)
        positions = np.argsort(features.columns)[network.patches.windows(network.W)]
        operations = [
            Windows(positions, replace(layer, weights=np.take_along_axis(layer.weights, positions.T, 0)))
        ]
    elif basis is None:
        operations = [_in_blocks(folded("hidden", W, bias))]
    elif basis.size + W.size < len(basis) * W.shape[1]:
        operations = [folded("subspace", basis, 0), Dense("hidden", W, bias)]
    else:
        operations = [folded("hidden", basis @ W, bias)]
    return [*operations, Map("the activation", declared_expression(network.activation))]


def _in_blocks(layer: Dense) -> Operation:
    """Split off runs of units that read only some inputs, as an ensemble's members do, to skip the zeros."""
    starts: list[int] = []
    inputs_read: list[np.ndarray] = []
    for unit, is_read in enumerate(layer.weights.T != 0):
        if inputs_read and ((is_read <= inputs_read[-1]).all() or (is_read >= inputs_read[-1]).all()):
            inputs_read[-1] = inputs_read[-1] | is_read
        else:
            starts.append(unit)
            inputs_read.append(is_read)
        if len(starts) > _MAX_BLOCKS:
            return layer
    branches, size = [], 0
    for number, (is_read, (start, stop)) in enumerate(
        zip(inputs_read, pairwise([*starts, None]), strict=True), 1
    ):
        block = Dense(f"block_{number}", layer.weights[is_read, start:stop], layer.bias[start:stop])
        branches.append(Branch(block.name, np.flatnonzero(is_read), [block]))
        size += block.weights.size
    return Join(layer.name, branches) if 0 < size <= _WORTHWHILE_SHARE * layer.weights.size else layer
