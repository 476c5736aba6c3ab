"""Intervals from held-out errors: split conformal prediction, with each error scaled by its row's spread.

The spread is chosen and fitted on the same errors, so each row is scored by a spread from the other folds.
"""

from dataclasses import replace

import numpy as np

from slfn.model.intervals import Intervals, Spread

FEWEST_ROWS = 9  # for a coverage of 0.9
_KNOTS = (0.02, 0.35, 0.65, 0.98)  # as quantiles of a column
_CANDIDATES, _MOST_CURVES = 16, 6
_RIDGE = 2.0
_FOLDS = 5
_FLOOR = 0.05  # of the mean error: one that is nearly zero says little about the spread
_COVERAGES = np.r_[np.arange(1, 100) / 100, 0.975, 0.995, 0.999, 1]


def intervals_from(
    X: np.ndarray, predictions: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> Intervals | None:
    """X holds the encoded rows. The truth may have gaps."""
    known = ~np.isnan(truth)
    if known.sum(axis=0).min() < FEWEST_ROWS or not np.isfinite(predictions).all():
        return None
    features, errors = np.hstack([X, predictions]), np.abs(truth - predictions)
    targets = zip(errors.T, known.T, strict=True)
    return Intervals(tuple(_spread(features[rows], own[rows], weights[rows]) for own, rows in targets))


def _spread(features: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> Spread:
    """Cross-fitting covers the choice of columns too: a curve that was picked by chance flatters its rows."""
    folds, scores = np.arange(len(errors)) % _FOLDS, np.empty(len(errors))
    for fold in range(_FOLDS):
        held_out = folds == fold
        spread = _curves(features[~held_out], errors[~held_out])
        scores[held_out] = errors[held_out] / spread.at(features[held_out][:, spread.columns])
    # These rows also chose a ridge or an epoch. Akaike's factor for one parameter undoes that optimism.
    scores *= np.sqrt((len(errors) + 1) / (len(errors) - 1))
    coverages, multipliers = _quantiles(scores, weights)
    return replace(_curves(features, errors), coverages=coverages, multipliers=multipliers)


def _curves(features: np.ndarray, errors: np.ndarray) -> Spread:
    """The spread that suits these errors, without its multipliers."""
    sizes = np.log(errors + (_FLOOR * errors.mean() or 1))
    sizes -= sizes.mean()
    columns = _promising(features, sizes)
    knots = _knots(features[:, columns])
    columns, knots = (own[(np.diff(knots) > 0).all(axis=1)] for own in (columns, knots))
    bases = _hats(features.T[columns], knots)
    chosen = _selected(bases, sizes, features.shape[1])
    values = _ridge_solver(bases[chosen].reshape(-1, len(sizes))) @ sizes
    return Spread(columns[chosen], knots[chosen], values.reshape(-1, len(_KNOTS)), np.empty(0), np.empty(0))


def _promising(features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The columns along which, or away from whose middle, the errors grow the most."""
    centred = features - features.mean(axis=0)
    with np.errstate(all="ignore"):  # a constant column gives NaN, which sorts last
        slopes = [np.abs(sizes @ own) / own.std(axis=0) for own in (centred, np.abs(centred))]
    return np.argsort(-np.fmax(*slopes), kind="stable")[:_CANDIDATES]


def _knots(features: np.ndarray) -> np.ndarray:
    """Columns × knots: quantiles, or even steps where those would coincide."""
    ordered = np.sort(features.T)
    knots = ordered[:, np.round(np.multiply(_KNOTS, len(features) - 1)).astype(int)]
    even = np.linspace(ordered[:, 0], ordered[:, -1], len(_KNOTS), axis=1)
    return np.where((np.diff(knots) > 0).all(axis=1, keepdims=True), knots, even)


def _hats(columns: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Columns × knots × rows: the weight that linear interpolation gives each knot."""
    ramps = ((columns[:, None] - knots[:, :-1, None]) / np.diff(knots)[:, :, None]).clip(0, 1)
    return -np.diff(ramps, axis=1, prepend=1, append=0)


def _selected(bases: np.ndarray, sizes: np.ndarray, width: int) -> list[int]:
    """Greedily, while a curve explains more than the best of so many columns would by chance."""
    chosen: list[int] = []
    solvers = _ridge_solver(bases)
    while len(chosen) < min(_MOST_CURVES, len(bases)) and sizes.any():
        rests = sizes - np.einsum("jk,jki->ji", solvers @ sizes, bases)
        left = np.einsum("ji,ji->j", rests, rests) / (sizes @ sizes)
        left[chosen] = np.inf
        if len(sizes) * (1 - left.min()) < 6 + 2 * np.log(width):
            break
        chosen.append(int(left.argmin()))
        sizes = rests[chosen[-1]]
    return chosen


def _ridge_solver(basis: np.ndarray) -> np.ndarray:
    """What turns targets into coefficients, for a basis of functions × rows, or for a stack of those."""
    return np.linalg.inv(basis @ basis.swapaxes(-1, -2) + _RIDGE * np.eye(basis.shape[-2])) @ basis


def _quantiles(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coverages and their scores. A new row lies below the k-th of n with probability k / (n + 1)."""
    order = np.argsort(scores)
    coverages = weights[order].cumsum() / (weights.sum() + weights.mean())
    kept = np.unique(coverages.searchsorted(_COVERAGES - 1e-9).clip(max=len(scores) - 1))
    return coverages[kept], scores[order][kept]
