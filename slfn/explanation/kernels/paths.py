"""A network's outputs while a background row turns into another row, one column at a time."""

import numpy as np
from numba import njit

from slfn.core.kernels.compiling import INLINED, kernel
from slfn.core.kernels.units import CODES, activate_values

_RELU = CODES["relu"]
# Reordering a sum lets it be vectorised, and cannot hide a NaN.
_SUMMING = {**INLINED, "fastmath": {"contract", "reassoc"}}


@kernel
def player_terms(
    features: np.ndarray, players: np.ndarray, weights: np.ndarray, spans: np.ndarray, terms: np.ndarray
) -> None:
    """terms[p] gains features[i] · weights[i], for each feature of one row whose player is p.

    A feature reaches only the units in its span: each member of an ensemble has features of its own.
    """
    for i in range(len(features)):
        player, feature = np.uint64(players[i]), features[i]
        for unit in range(np.uint64(spans[i, 0]), np.uint64(spans[i, 1])):
            terms[player, unit] += feature * weights[i, unit]


@njit(**_SUMMING)
def _dot(H: np.ndarray, side: int, U: np.ndarray, output: int) -> float:
    total = H.dtype.type(0)
    for unit in range(H.shape[1]):
        total += H[side, unit] * U[output, unit]
    return total


@njit(**_SUMMING)
def _relu_step(
    Z: np.ndarray, terms: np.ndarray, background_terms: np.ndarray, path: int, player: int, U: np.ndarray
) -> tuple[float, float]:
    """Take a step for ReLU units and one output, in a single loop. Return the outputs of both its rows."""
    zero = Z.dtype.type(0)
    forward = backward = zero
    for unit in range(Z.shape[1]):
        moved = Z[0, unit] + (terms[player, unit] - background_terms[path, player, unit])
        mirrored = Z[1, unit] - moved
        Z[0, unit] = moved
        forward += (moved if moved > zero else zero) * U[0, unit]
        backward += (mirrored if mirrored > zero else zero) * U[0, unit]
    return forward, backward


@kernel
def outputs_along_paths(
    code: int,
    U: np.ndarray,
    orders: np.ndarray,
    background_terms: np.ndarray,
    starts: np.ndarray,
    terms: np.ndarray,
    end: np.ndarray,
    changes: np.ndarray,
    Y: np.ndarray,
) -> None:
    """Y[path, k, 0] ← the outputs once the path has taken k players from a row. Y[path, k, 1] takes the rest.

    U is outputs × units, without the bias. `starts` are the units' inputs for each path's background row,
    and `end` those for the row. The inputs of a step's two rows always add up to those two.
    `changes` is paths × players, and false where the two rows agree.
    """
    outputs, units = U.shape
    Z = np.empty((2, units), U.dtype)  # the first row's inputs, and the sum of both rows'
    H, zeros = np.empty((2, units), U.dtype), np.zeros((2, units), U.dtype)
    for path in range(len(orders)):
        for unit in range(units):
            Z[0, unit] = starts[path, unit]
        for unit in range(units):
            Z[1, unit] = starts[path, unit] + end[unit]
        for step in range(orders.shape[1] + 1):
            player = np.uint64(orders[path, step - 1])
            if step and not changes[path, player]:
                for output in range(outputs):
                    Y[path, step, 0, output] = Y[path, step - 1, 0, output]
                    Y[path, step, 1, output] = Y[path, step - 1, 1, output]
            elif step and code == _RELU and outputs == 1:
                Y[path, step, 0, 0], Y[path, step, 1, 0] = _relu_step(
                    Z, terms, background_terms, path, player, U
                )
            else:
                for unit in range(units if step else 0):
                    Z[0, unit] += terms[player, unit] - background_terms[path, player, unit]
                for unit in range(units):
                    H[0, unit] = Z[0, unit]
                for unit in range(units):
                    H[1, unit] = Z[1, unit] - Z[0, unit]
                activate_values(code, (H, zeros, zeros))
                for output in range(outputs):
                    Y[path, step, 0, output] = _dot(H, 0, U, output)
                    Y[path, step, 1, output] = _dot(H, 1, U, output)
