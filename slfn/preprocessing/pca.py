"""Principal component analysis of the scaled inputs, for `subspace`, and how many components to keep."""

import operator
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from slfn.core.linalg.products import product
from slfn.core.protocols import Block
from slfn.core.rows.threads import ordered_map
from slfn.core.rows.weights import given_weights

_COMPONENT_COUNTS = (64, 96, 128, 192, 256)
FEWEST_COLUMNS_TO_REDUCE = 2 * _COMPONENT_COUNTS[0]
_VARIANCE_KEPT = 0.85
_ALLOWED_ERROR_RATIO = 1.1
_EXTRA_COMPONENTS = 16
_RIDGE_SHARE = 1e-6  # of all the variance: it keeps the linear fits clear of rounding


def principal_components(sample: Block, count: int) -> np.ndarray:
    """Return the first `count` principal components, as columns × components."""
    return _Covariance(sample).top(count)[1]


def automatic_components(sample: Block) -> np.ndarray | None:
    """Return the fewest components that halve the inputs, hold most variance and hide no signal, if any do.

    They hide signal if a linear fit on every input clearly beats one on them, on held-out rows.
    """
    rows, columns = sample.X.shape
    counts = [count for count in _COMPONENT_COUNTS if 2 * count <= columns and 4 * count <= rows]
    if not counts:
        return None
    covariance = _Covariance(sample)
    if not covariance.total > 0:
        return None
    tasks = (
        partial(covariance.top, counts[0]),
        partial(covariance.held_out_error, covariance.X, covariance.training_gram),
    )
    first, error_on_all = ordered_map(operator.call, tasks)
    wanted_variance = _VARIANCE_KEPT * covariance.total
    for count in counts:
        variances, components = first if count == counts[0] else covariance.top(count)
        if variances.sum() >= wanted_variance:
            projected = _centred(product(sample.X, components), sample)
            if covariance.held_out_error(projected) <= _ALLOWED_ERROR_RATIO * error_on_all:
                return components
        if variances.sum() + variances[-1] * (counts[-1] - count) < wanted_variance:
            break
    return None


class _Covariance:
    """XᵀX of a centred sample, as an operator. The matrix is formed only where that is the cheaper way."""

    def __init__(self, sample: Block) -> None:
        self.sample = sample
        self.X = X = _centred(sample.X, sample)
        self.training_rows = len(X) * 3 // 4  # the rest are held out, to judge the components
        self.total = float(np.einsum("ij,ij->i", X, X).sum(dtype=np.float64))
        self.gram = self.training_gram = None
        if X.shape[1] <= min(len(X), 2048):
            pieces = np.split(X, [len(X) // 2, self.training_rows])
            half, quarter, held_out = ordered_map(lambda piece: piece.T @ piece, pieces)
            self.training_gram = np.add(half, quarter, out=half)
            self.gram = np.add(held_out, half, out=held_out)

    def times(self, V: np.ndarray) -> np.ndarray:
        V = np.ascontiguousarray(V)
        return product(self.X.T, product(self.X, V)) if self.gram is None else product(self.gram, V)

    def top(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Find the largest eigenpairs, by subspace iteration (Halko, Martinsson and Tropp, 2011).

        Unlike scikit-learn's `randomized_svd`, this reuses the Gram matrix where there is one.
        """
        columns = self.X.shape[1]
        shape = columns, min(columns, count + _EXTRA_COMPONENTS)
        V = np.random.default_rng(0).standard_normal(shape, self.X.dtype)
        for _ in range(3):
            V = linalg.lu(self.times(V), permute_l=True, check_finite=False)[0]
        V = linalg.qr(self.times(V), mode="economic", check_finite=False)[0]
        values, vectors = np.linalg.eigh(V.T @ self.times(V))
        return values[::-1][:count], V @ vectors[:, ::-1][:, :count]

    @cached_property
    def _targets(self) -> np.ndarray:
        return _centred(np.nan_to_num(self.sample.T), self.sample)

    def held_out_error(self, Z: np.ndarray, gram: np.ndarray | None = None) -> float:
        """Score a linear fit on the centred inputs Z. `gram` is its training rows', and is overwritten."""
        train, test = np.split(Z, [self.training_rows])
        train_targets, test_targets = np.split(self._targets, [self.training_rows])
        solve = partial(_ridge_solve, ridge=_RIDGE_SHARE * self.total)
        if Z.shape[1] > len(train):
            slopes = train.T @ solve(train @ train.T, train_targets)
        else:
            slopes = solve(train.T @ train if gram is None else gram, train.T @ train_targets)
        return float(((test @ slopes - test_targets) ** 2).sum())


def _centred(A: np.ndarray, sample: Block) -> np.ndarray:
    """Centre the columns, and multiply each row by the root of its weight."""
    weights = given_weights(sample)
    A = A - (weights / weights.sum()).astype(A.dtype) @ A
    return A if sample.weights is None else np.sqrt(weights).astype(A.dtype)[:, None] * A


def _ridge_solve(gram: np.ndarray, moments: np.ndarray, ridge: float) -> np.ndarray:
    np.fill_diagonal(gram, gram.diagonal() + ridge)
    return linalg.lu_solve(linalg.lu_factor(gram.T, check_finite=False), moments, check_finite=False)
