"""Turning least-squares outputs into probabilities, by one factor that cannot change a label."""

import numpy as np
from scipy import linalg, optimize

from slfn.core.linalg import sums
from slfn.core.network import Network, outputs
from slfn.core.passes import are_counts, given_weights, weighted_design
from slfn.core.protocols import Block
from slfn.fit.survey import Size
from slfn.model.targets import Classes, log_softmax

ROWS = 1000
_LIMITS = 1e-3, 1e3
# With this many rows per unit, a row's own pull on its output is too small to matter.
_PLENTY_OF_ROWS = 20


def is_optimistic(rows: float, units: int) -> bool:
    """Whether the training rows' own outputs would make the model too sure of itself."""
    return rows < _PLENTY_OF_ROWS * units


def left_out_outputs(network: Network, rows: Block, total: sums.Sums, penalty: np.ndarray) -> np.ndarray:
    """Each training row's outputs had it been left out of the solve, so that no row need be held back."""
    H = network.layer.forward(rows.X).H
    Y = outputs(H, network.U)
    gram, output_bias = sums.Gram(total.gram, total.eps), len(penalty) > H.shape[1]
    factor = sums.factorise(gram, np.maximum(penalty, _floor(gram, H.shape[1], output_bias)))
    if factor is None:
        return Y
    design = weighted_design(H, total.shift, np.ones(len(H), H.dtype), output_bias)
    solved = linalg.solve_triangular(factor.astype(H.dtype), design.T, lower=True, check_finite=False)
    weights = given_weights(rows)
    leverage = (1 if are_counts(weights) else weights) * np.einsum("ij,ij->j", solved, solved)
    return rows.T + (Y - rows.T) / np.maximum(1 - leverage, 1e-6)[:, None]


def _floor(gram: sums.Gram, units: int, output_bias: bool) -> np.ndarray:
    return sums.penalties(sums.smallest_ridge(gram, units, output_bias), units, output_bias)


def sharpness(classes: Classes, Y: np.ndarray, rows: Block) -> float:
    """The factor s that gives softmax(s·Y) the least log-loss on these rows."""
    # In Fortran order, because NumPy is slow to reduce many short rows.
    Y, targets = (np.asfortranarray(part, np.float64) for part in (Y, rows.T))
    weights, parts = given_weights(rows), classes.split(Y)
    # Platt's smoothing: rows that are all classified correctly must not send the factor to infinity.
    doubt = 1 / (Size.of(rows).repeats + 2)
    wanted = [(1 - doubt) * (T > 0) + doubt / T.shape[1] for T in classes.split(targets)]

    def slope(log_factor: float) -> float:
        gaps = (
            np.exp(log_softmax(np.exp(log_factor) * part)) - t for part, t in zip(parts, wanted, strict=True)
        )
        return sum(weights @ (gap * part).sum(axis=1) for gap, part in zip(gaps, parts, strict=True))

    low, high = np.log(_LIMITS)
    if slope(low) >= 0 or slope(high) <= 0:
        return _LIMITS[int(slope(low) < 0)]
    return float(np.exp(optimize.brentq(slope, low, high, xtol=1e-10)))
