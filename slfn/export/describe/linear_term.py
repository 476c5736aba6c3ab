"""The operations of a linear term, which run beside the network's and are then added to its outputs."""

from dataclasses import replace

import numpy as np

from slfn.export.describe.encoding import Encoding
from slfn.export.plan import Program
from slfn.model.model import Model
from slfn.operations import Branch, Dense, Join, Map, Operation, clip


def with_linear_term(model: Model, encoding: Encoding, hidden: Program) -> Program:
    """Complete a program that ends in the hidden outputs, for a model with a linear term."""
    term, U = model.linear_term, model.network.U.astype(np.float64)
    assert term is not None
    encoded = encoding.of(np.unique(term.columns))
    own_branches = [replace(branch, name=f"linear_{branch.name}") for branch in encoded.joins[0].branches]
    network_width = sum(branch.width for branch in hidden.encoding.branches)

    # An element for each column and output. The weights are a table, which int8 leaves unrounded.
    entries, outputs = np.nonzero(np.ones_like(term.weights))
    places = np.array([encoded.places[column] for column in term.columns[entries]])
    shifts, is_exposure = encoded.shifts[places], term.is_exposure[entries]
    operations: list[Operation] = clip(
        "where the line stops", term.low[entries] - shifts, term.high[entries] - shifts
    )
    if is_exposure.any():
        formula = "(log(z + shift) if z + shift > 0 else nan) if is_exposure else z"
        operations.append(
            Map.of("log exposure", formula, shift=shifts, is_exposure=1.0 * is_exposure, nan=np.nan)
        )
    center, weights = term.center[entries] - shifts * ~is_exposure, term.weights[entries, outputs]
    operations.append(Map.of("the linear term", "(z - center) * weight", center=center, weight=weights))

    layers = [*hidden.layers, Dense("units", U[:-1], U[-1])]
    if term.floor is not None:
        layers.append(Map.of("the lowest rate", "max(z, floor)", floor=term.floor))
    network = Branch("network", np.arange(network_width), layers)
    both = Join("both", [network, Branch("linear", network_width + places, operations)])
    identity = np.eye(U.shape[1])
    summing = np.vstack([identity, identity[outputs], np.zeros(U.shape[1])])
    first = replace(hidden.encoding, branches=[*hidden.encoding.branches, *own_branches])
    return Program(first, [both, *model.decoder.export(summing, model.network.link)])
