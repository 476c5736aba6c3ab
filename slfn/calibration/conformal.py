"""Split conformal prediction: intervals from held-out errors, each in units of its row's spread.

The spread is chosen and fitted on the same errors, so each row is scored by a spread from the other folds.
"""

import numpy as np

from slfn.data.splits.outline import keys_of
from slfn.model.intervals import ColumnCurves, TargetIntervals

FEWEST_ROWS = 9  # for a coverage of 0.9
_KNOT_QUANTILES = (0.02, 0.35, 0.65, 0.98)
_CANDIDATE_COLUMNS, _MOST_CURVES = 16, 6
_RIDGE = 2.0
_FOLDS, _PERIODS = 5, 20
_ERROR_FLOOR = 0.05  # of the mean error: one that is nearly zero says little about the spread
_STORED_COVERAGES = np.r_[np.arange(1, 100) / 100, 0.975, 0.995, 0.999, 1]


def conformal_intervals(
    features: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> TargetIntervals:
    """Fit one target's spread and multipliers. An error is the truth less the prediction.

    `times` says that the rows came after the training rows, and so may share a bias that will not last.
    """
    clusters = _clusters(len(errors), groups, times)
    scores = np.empty(len(errors))
    for fold in range(_FOLDS):  # this covers the choice of columns too, as a chance pick flatters its rows
        is_held_out = clusters % _FOLDS == fold
        log_spread = _fit_log_spread(features[~is_held_out], errors[~is_held_out], clusters[~is_held_out])
        scores[is_held_out] = errors[is_held_out] / np.exp(log_spread.at(features[is_held_out]).sum(axis=0))
    # These rows also chose a ridge or an epoch. Akaike's factor for one parameter undoes that optimism.
    independent_rows = max(_independent_rows(scores - scores.mean(), clusters), _FOLDS)
    scores *= np.sqrt((independent_rows + 1) / (independent_rows - 1))

    row_weight = weights.mean()
    if times is not None:  # the next period's bias is as likely to have the other sign
        scores = np.r_[scores, scores - 2 * np.median(scores)]
        weights = np.r_[weights, weights] / 2
    coverages, multipliers = _nested_intervals(scores, weights, row_weight)
    return TargetIntervals(_fit_log_spread(features, errors, clusters), coverages, multipliers)


def periods_of(times: np.ndarray) -> np.ndarray:
    """Number consecutive periods that hold about equally many rows, from 0."""
    return np.sort(times).searchsorted(times) * _PERIODS // len(times)


def _clusters(count: int, groups: np.ndarray | None, times: np.ndarray | None) -> np.ndarray:
    """Number the sets of rows whose errors may be alike: periods, groups, or else single rows."""
    if times is not None:
        groups = periods_of(times)
    if groups is not None:
        clusters = np.unique(keys_of(groups) if times is None else groups, return_inverse=True)[1]
        if clusters.max() + 1 >= _FOLDS:
            return clusters
    return np.arange(count)


def _independent_rows(deviations: np.ndarray, clusters: np.ndarray) -> float:
    """Estimate how many independent rows these are worth, from how far a cluster's deviations agree."""
    squared_sums = np.sum(np.bincount(clusters, deviations) ** 2)
    return (
        len(deviations) * min(deviations @ deviations / squared_sums, 1) if squared_sums else len(deviations)
    )


def _nested_intervals(
    scores: np.ndarray, weights: np.ndarray, row_weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return rising coverages, and how far below and above 0 each one reaches.

    The interval grows from 0, always on the side that leaves more rows out. A new row lies between the ends
    of k out of n scores with probability (k − 1) / (n + 1), and within the largest size with n / (n + 1).
    """
    rising = np.argsort(scores)
    scores, weights = scores[rising], weights[rising]
    tail_weights = np.where(scores < 0, weights.cumsum(), weights[::-1].cumsum()[::-1])
    outwards = np.argsort(-tail_weights, kind="stable")
    scores, weights = scores[outwards], weights[outwards]

    reach = np.maximum.accumulate([np.maximum(-scores, 0), np.maximum(scores, 0)], axis=1)
    reach = np.column_stack([reach, np.full(2, reach.max())])
    coverages = np.r_[weights.cumsum() - row_weight, weights.sum()] / (weights.sum() + row_weight)
    kept = np.unique(coverages.searchsorted(_STORED_COVERAGES - 1e-9).clip(max=len(scores)))
    return coverages[kept], reach[:, kept]


def _fit_log_spread(features: np.ndarray, errors: np.ndarray, clusters: np.ndarray) -> ColumnCurves:
    """Fit curves of a few columns, whose sum follows the logarithm of the errors' sizes."""
    sizes = np.abs(errors)
    log_sizes = np.log(sizes + (_ERROR_FLOOR * sizes.mean() or 1))
    log_sizes -= log_sizes.mean()

    columns = _candidate_columns(features, log_sizes)
    knots = _knots(features[:, columns])
    varies = (np.diff(knots) > 0).all(axis=1)
    columns, knots = columns[varies], knots[varies]

    bases = _hat_functions(features.T[columns], knots)
    chosen = _forward_selection(bases, log_sizes, clusters, features.shape[1])
    values = _ridge_solver(bases[chosen].reshape(-1, len(errors))) @ log_sizes
    return ColumnCurves(columns[chosen], knots[chosen], values.reshape(-1, len(_KNOT_QUANTILES)))


def _candidate_columns(features: np.ndarray, log_sizes: np.ndarray) -> np.ndarray:
    """Return the columns along which, or away from whose mean, the errors grow the most."""
    centred = features - features.mean(axis=0)
    with np.errstate(all="ignore"):  # a constant column gives NaN, which sorts last
        slopes = [np.abs(log_sizes @ X) / X.std(axis=0) for X in (centred, np.abs(centred))]
    return np.argsort(-np.fmax(*slopes), kind="stable")[:_CANDIDATE_COLUMNS]


def _knots(features: np.ndarray) -> np.ndarray:
    """Return columns × knots: quantiles, or even steps where those would coincide."""
    ordered = np.sort(features.T)
    quantiles = ordered[:, np.round(np.multiply(_KNOT_QUANTILES, len(features) - 1)).astype(int)]
    even_steps = np.linspace(ordered[:, 0], ordered[:, -1], len(_KNOT_QUANTILES), axis=1)
    return np.where((np.diff(quantiles) > 0).all(axis=1, keepdims=True), quantiles, even_steps)


def _hat_functions(columns: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return columns × knots × rows: the weight that linear interpolation gives each knot."""
    ramps = ((columns[:, None] - knots[:, :-1, None]) / np.diff(knots)[:, :, None]).clip(0, 1)
    return -np.diff(ramps, axis=1, prepend=1, append=0)


def _forward_selection(
    bases: np.ndarray, residuals: np.ndarray, clusters: np.ndarray, width: int
) -> list[int]:
    """Choose curves greedily, while one explains more than the best of `width` columns would by chance."""
    chosen: list[int] = []
    solvers = _ridge_solver(bases)
    while len(chosen) < min(_MOST_CURVES, len(bases)) and residuals.any():
        residuals_after = residuals - np.einsum("jk,jki->ji", solvers @ residuals, bases)
        unexplained = np.einsum("ji,ji->j", residuals_after, residuals_after) / (residuals @ residuals)
        unexplained[chosen] = np.inf
        if _independent_rows(residuals, clusters) * (1 - unexplained.min()) < 6 + 2 * np.log(width):
            break
        chosen.append(int(unexplained.argmin()))
        residuals = residuals_after[chosen[-1]]
    return chosen


def _ridge_solver(basis: np.ndarray) -> np.ndarray:
    """Return the matrix from targets to coefficients, for a basis of functions × rows or a stack of those."""
    return np.linalg.inv(basis @ basis.swapaxes(-1, -2) + _RIDGE * np.eye(basis.shape[-2])) @ basis
