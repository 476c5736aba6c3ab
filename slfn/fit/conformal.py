"""Intervals from held-out errors: split conformal prediction, with each error scaled by its row's spread.

The spread is fitted to the same errors, so each row is scored by the spread that the other rows give it.
"""

import numpy as np

from slfn.model.intervals import Intervals, Spread

FEWEST_ROWS = 9  # for a coverage of 0.9
_KNOTS = (0.02, 0.35, 0.65, 0.98)  # as quantiles of a column
_CANDIDATES, _MOST_CURVES = 16, 6
_RIDGE = 2.0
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
    sizes = np.log(errors + (_FLOOR * errors.mean() or 1))
    sizes -= sizes.mean()
    knots = {j: _knots(features[:, j]) for j in _promising(features, sizes)}
    bases = {j: _hats(features[:, j], own) for j, own in knots.items() if (np.diff(own) > 0).all()}
    columns = _selected(bases, sizes, features.shape[1])
    values, left_out = _ridge_fit(np.hstack([np.empty((len(sizes), 0)), *(bases[j] for j in columns)]), sizes)
    curves = np.reshape([knots[j] for j in columns], (-1, len(_KNOTS))), values.reshape(-1, len(_KNOTS))
    return Spread(np.array(columns, np.int64), *curves, *_quantiles(errors / np.exp(left_out), weights))


def _promising(features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The columns along which, or away from whose middle, the errors grow the most."""
    centred = features - features.mean(axis=0)
    with np.errstate(all="ignore"):  # a constant column gives NaN, which sorts last
        slopes = [np.abs(sizes @ own) / own.std(axis=0) for own in (centred, np.abs(centred))]
    return np.argsort(-np.fmax(*slopes), kind="stable")[:_CANDIDATES]


def _knots(column: np.ndarray) -> np.ndarray:
    knots = np.quantile(column, _KNOTS)
    return knots if (np.diff(knots) > 0).all() else np.linspace(column.min(), column.max(), len(knots))


def _hats(column: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(column, knots, unit) for unit in np.eye(len(knots))])


def _selected(bases: dict[int, np.ndarray], sizes: np.ndarray, width: int) -> list[int]:
    """Greedily, while a curve explains more than the best of so many columns would by chance."""
    chosen: list[int] = []
    while len(chosen) < min(_MOST_CURVES, len(bases)) and sizes.any():
        rests = {
            j: sizes - basis @ _solved(basis, basis.T @ sizes)
            for j, basis in bases.items()
            if j not in chosen
        }
        best = min(rests, key=lambda j: rests[j] @ rests[j])
        if len(sizes) * (1 - rests[best] @ rests[best] / (sizes @ sizes)) < 6 + 2 * np.log(width):
            break
        chosen, sizes = [*chosen, best], rests[best]
    return chosen


def _solved(basis: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.linalg.solve(basis.T @ basis + _RIDGE * np.eye(basis.shape[1]), right)


def _ridge_fit(basis: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and each row's fitted value had it been left out."""
    solver = _solved(basis, basis.T)
    values, leverage = solver @ sizes, np.einsum("ij,ji->i", basis, solver)
    return values, (basis @ values - leverage * sizes) / (1 - leverage)


def _quantiles(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coverages and their scores. A new row lies below the k-th of n with probability k / (n + 1)."""
    order = np.argsort(scores)
    coverages = weights[order].cumsum() / (weights.sum() + weights.mean())
    kept = np.unique(coverages.searchsorted(_COVERAGES - 1e-9).clip(max=len(scores) - 1))
    return coverages[kept], scores[order][kept]
