"""The hidden layer, the output layer and the decoding."""

from itertools import pairwise

import numpy as np

from slfn.core.expression import declared_expression
from slfn.core.network import is_radial
from slfn.export.describe.encoding import Features
from slfn.export.steps import Branch, Dense, Distances, Join, Map, Softmax, Step, clip
from slfn.model.model import Model
from slfn.model.targets import Classes, Values

_MAX_BLOCKS = 64
_WORTHWHILE_SHARE = 0.75  # of a layer's weights, at most, in its blocks


def used_inputs(model: Model) -> np.ndarray:
    """Which of the network's inputs have any effect. If none has, the first stands in."""
    used, basis = np.isfinite(model.inputs.scale), model.inputs.basis
    if basis is not None:
        used &= basis.any(axis=1)
    elif not is_radial(model.network.activation):
        used &= model.network.W[:-1].any(axis=1)
    used[0] |= not used.any()
    return used


def hidden(model: Model, features: Features) -> list[Step]:
    network, columns = model.network, features.columns
    center, scale = model.inputs.center[columns] - features.shifts, model.inputs.scale[columns]
    W, bias = network.W[:-1].astype(np.float64), network.W[-1].astype(np.float64)
    basis = None if model.inputs.basis is None else model.inputs.basis[columns]

    def folded(name: str, weights: np.ndarray, bias: np.ndarray | float) -> Dense:
        return Dense(name, weights / scale[:, None], bias - (center / scale) @ weights)

    steps: list[Step]
    if is_radial(network.activation):
        scaling = Map.of("scale", "(z - center) * factor", center=center, factor=1 / scale)
        steps = (
            [scaling, Distances(W[columns])]
            if basis is None
            else [folded("subspace", basis, 0), Distances(W)]
        )
        steps.append(Map.of("the units' widths", "z * width", width=np.exp(bias)))
    elif basis is None:
        steps = [_in_blocks(folded("hidden", W[columns], bias))]
    elif basis.size + W.size < len(basis) * W.shape[1]:
        steps = [folded("subspace", basis, 0), Dense("hidden", W, bias)]
    else:
        steps = [folded("hidden", basis @ W, bias)]
    return [*steps, Map("the activation", declared_expression(network.activation))]


def _in_blocks(layer: Dense) -> Step:
    """Runs of units that read only some inputs, as each member's do, are spared the zeros for the others."""
    starts: list[int] = []
    reads: list[np.ndarray] = []
    for unit, own in enumerate(layer.weights.T != 0):
        if reads and ((own <= reads[-1]).all() or (own >= reads[-1]).all()):
            reads[-1] = reads[-1] | own
        else:
            starts, reads = [*starts, unit], [*reads, own]
        if len(starts) > _MAX_BLOCKS:
            return layer
    blocks = [
        Dense(f"block_{number}", layer.weights[read, start:stop], layer.bias[start:stop])
        for number, (read, (start, stop)) in enumerate(zip(reads, pairwise([*starts, None]), strict=True), 1)
    ]
    if (
        not layer.weights.any()
        or sum(own.weights.size for own in blocks) > _WORTHWHILE_SHARE * layer.weights.size
    ):
        return layer
    pairs = zip(blocks, reads, strict=True)
    return Join(layer.name, [Branch(own.name, np.flatnonzero(read), [own]) for own, read in pairs])


def outputs(model: Model) -> list[Step]:
    U, targets = model.network.U.astype(np.float64), model.targets
    if isinstance(targets, Classes):
        U *= targets.sharpness
        return [Dense("output", U[:-1], U[-1]), Softmax(targets.bounds)]
    if model.network.link == "exp":
        link = Map.of("the link", "exp(z) * scale + center", scale=targets.scale, center=targets.center)
        return [Dense("output", U[:-1], U[-1]), link, *_decoding(targets)]
    return [
        Dense("output", U[:-1] * targets.scale, U[-1] * targets.scale + targets.center),
        *_decoding(targets),
    ]


def _decoding(targets: Values) -> list[Step]:
    logs = [Map.of("from a log scale", "exp(z) if is_log else z", is_log=targets.log * 1.0)]
    return [*logs * bool(targets.log.any()), *clip("the targets' range", targets.low, targets.high)]
