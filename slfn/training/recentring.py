"""Moving the output bias to suit new rows, for a loss whose fit lies too close to its own rows."""

import numpy as np

from slfn.core.loss import AppliedLoss
from slfn.core.newton import best_constant
from slfn.core.protocols import Block
from slfn.core.rows.weights import given_weights
from slfn.training.cross_predict import OutOfFold

# On a held-out row, one member errs by more than the ensemble would on a new row. The ensemble itself errs by
# less, since most of its members saw that row. This mix of the two came closest on ten tables.
_ENSEMBLE_SHARE = 0.25


def best_shift(loss: AppliedLoss, rows: Block, outputs: np.ndarray) -> np.ndarray:
    """Return what to add to a network's outputs on these rows, to make their loss least."""
    levels = getattr(loss.plugin, "quantile_levels", ())
    if not levels:
        return best_constant(loss, rows, outputs)
    # The exact quantile, since the loss's rounded kink would push it outwards where the errors are small.
    residuals = rows.T - loss.with_offsets(outputs, rows)
    weights, shift = given_weights(rows), np.zeros(residuals.shape[1])
    for output, level in enumerate(np.broadcast_to(levels, len(shift))):
        is_known = ~np.isnan(residuals[:, output])
        if weights[is_known].any():
            known = residuals[is_known, output]
            shift[output] = np.quantile(known, level, weights=weights[is_known], method="inverted_cdf")
    return shift


def ensemble_shift(loss: AppliedLoss, members: OutOfFold, has_own_folds: bool) -> np.ndarray:
    """Return the best shift for the mean of these members. Without folds, all held the same rows out."""
    rows = members.rows if has_own_folds else members.folds[0].held_out
    outputs = _mean_outputs(members, rows)
    if has_own_folds:
        outputs = _ENSEMBLE_SHARE * outputs + (1 - _ENSEMBLE_SHARE) * members.outputs
    return best_shift(loss, rows, outputs)


def training_shift(loss: AppliedLoss, members: OutOfFold) -> np.ndarray:
    """Return the best shift on the training rows, for members that all trained on the same ones."""
    rows = members.folds[0].prepared.rows.examples.all
    return best_shift(loss, rows, _mean_outputs(members, rows))


def extra_shift(loss: AppliedLoss, members: OutOfFold) -> np.ndarray:
    """Return what the held-out rows add to `training_shift`, apart from a change of the targets' level."""
    fold, shifts = members.folds[0], []
    for rows in fold.held_out, fold.prepared.rows.examples.all:
        outputs = _mean_outputs(members, rows)
        level = np.nan_to_num(np.nanmedian(rows.T - loss.with_offsets(outputs, rows), axis=0))
        shifts.append(best_shift(loss, rows, outputs) - level)
    return shifts[0] - shifts[1]


def _mean_outputs(members: OutOfFold, rows: Block) -> np.ndarray:
    return np.mean([network.outputs(rows.X) for network in members.networks], axis=0)
