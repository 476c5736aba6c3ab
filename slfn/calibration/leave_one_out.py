"""Leave-one-out outputs of a least-squares output layer, by formula, so that no row need be held back."""

import numpy as np
from scipy import linalg

from slfn.core.linalg import sums
from slfn.core.network import outputs
from slfn.core.passes import weighted_design
from slfn.core.protocols import Block
from slfn.core.rows.weights import are_counts, given_weights

# With this many rows for each unit, a row's own pull on its output is too small to matter.
_PLENTY_OF_ROWS = 20


def is_optimistic(rows: float, units: int) -> bool:
    """Tell whether the training rows' own outputs would make a model too sure of itself."""
    return rows < _PLENTY_OF_ROWS * units


def leave_one_out_outputs(
    H: np.ndarray, U: np.ndarray, rows: Block, total: sums.Sums, penalty: np.ndarray
) -> np.ndarray:
    """Compute each training row's outputs had it been left out of `total`, the sums behind U."""
    Y, units = outputs(H, U), H.shape[1]
    gram, output_bias = sums.Gram(total.gram, total.eps), len(penalty) > units
    least_penalty = sums.penalties(sums.smallest_ridge(gram, units, output_bias), units, output_bias)
    factor = sums.factorise(gram, np.maximum(penalty, least_penalty))
    if factor is None:
        return Y
    design = weighted_design(H, total.shift, np.ones(len(H)), output_bias)
    solved = linalg.solve_triangular(factor.astype(H.dtype), design.T, lower=True, check_finite=False)
    weights = given_weights(rows)
    leverage = (1 if are_counts(weights) else weights) * np.einsum("ij,ij->j", solved, solved)
    return rows.T + (Y - rows.T) / np.maximum(1 - leverage, 1e-6)[:, None]
