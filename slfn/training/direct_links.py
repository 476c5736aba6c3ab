"""Direct links from the inputs to the outputs: a linear model that is solved before the network trains.

The network learns what the line leaves. Beyond the training range it levels off, and the line goes on.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slfn.core.loss import AppliedLoss
from slfn.core.newton import best_constant
from slfn.core.protocols import Block
from slfn.core.rows.weights import given_weights
from slfn.model.linear_term import LinearTerm
from slfn.preprocessing.outliers import range_without_outliers
from slfn.preprocessing.step_input import StepInput
from slfn.preprocessing.target_encoding import TargetDirections

_RIDGES = np.logspace(-12, 1, 27)  # as shares of the rows' weight
# How far the line goes on, as a multiple of a column's range. Under a logarithm it grows too fast for more.
_REACH, _REACH_IN_LOGS = 4.0, 1.0
_MOST_COLUMNS_TO_TEST, _FEWEST_ROWS_TO_TEST = 300, 50
_EDGE_SHARE = 0.15  # of the rows, at each end of a column
# The slope at an edge, as a multiple of the slope inside: for a number, and at the least for a date.
_SLOWEST_PACE, _FASTEST_PACE, _SLOWEST_TREND = 0.6, 1.7, 0.2
# In standard errors. Rows in time order resemble their neighbours, and columns that drift together mislead.
_CLEAR, _CLEAR_IN_TIME_ORDER = 4.0, 12.0
_MOST_ITERATIONS, _PRIOR_VARIANCE = 60, 100.0


def fit_direct_links(
    rows: StepInput, loss: AppliedLoss, only_where_tested: bool, is_in_logs: bool, signs: np.ndarray
) -> LinearTerm | None:
    """Solve the line on a sample of the rows. `signs` has the direction that a column must keep, or 0.

    With `only_where_tested`, a column is linked only if the rows at its edges continue its line.
    """
    columns, moments = rows.columns, rows.moments
    usable = np.flatnonzero((columns.category_counts == 0) & ~columns.is_offset & (moments.deviation > 0))
    is_measured = columns.is_measured[usable]
    if not len(usable) or (only_where_tested and not _can_test(rows, is_measured)):
        return None
    low, high = range_without_outliers(rows, columns.is_measured & (moments.deviation > 0))
    low, high, sample = low[usable], high[usable], rows.without_validation.examples.all
    X = sample.X[:, usable].astype(np.float64).clip(low, high)
    regression = _RidgeRegression(X, given_weights(sample))
    targets = _working_targets(loss, sample, regression)
    slopes, ridge = regression.solve(targets)
    categories = sample.X[:, columns.category_counts > 0].astype(np.intp)
    if categories.size:  # their effects would hide a trend, or pass for one
        targets = targets - _category_effects(categories, targets - regression.predict(slopes, targets))
        slopes, ridge = regression.solve(targets)

    shares = np.ones(len(usable))
    if only_where_tested:
        direction = TargetDirections.of(replace(sample, T=targets)).basis[:, 0]
        residuals = (targets - regression.predict(slopes, targets)) @ direction
        clear = _CLEAR if sample.times is None else _CLEAR_IN_TIME_ORDER
        is_date = columns.is_date[usable]
        shares = is_measured * _followed_shares(X, residuals, slopes @ direction, is_date, clear)
    is_linked = shares > 0
    if is_linked.any() and not loss.least_squares:
        slopes, _ = regression.minimise(loss, sample, ridge)
    slopes = slopes * shares[:, None]
    if signs.any():  # a classifier's constraint is on its second output less its first
        rises = slopes[:, 1:] - slopes[:, :1] if loss.class_bounds else slopes
        is_linked &= (signs[usable, None] * rises >= 0).all(axis=1)
    if not is_linked.any():
        return None

    margin = (_REACH_IN_LOGS if is_in_logs else _REACH) * (high - low)
    term = LinearTerm.of(usable[is_linked], regression.center[is_linked], slopes[is_linked])
    # On a side with outliers, the line stops before them.
    low = np.where(moments.low[usable] < low, low, low - margin)
    high = np.where(moments.high[usable] > high, high, high + margin)
    return replace(term, low=low[is_linked], high=high[is_linked])


def _can_test(rows: StepInput, is_measured: np.ndarray) -> bool:
    has_rows = rows.size.count >= max(_FEWEST_ROWS_TO_TEST, 3 * len(is_measured))
    return has_rows and bool(is_measured.any()) and len(is_measured) <= _MOST_COLUMNS_TO_TEST


def _working_targets(loss: AppliedLoss, sample: Block, regression: "_RidgeRegression") -> np.ndarray:
    """Return targets that are linear in the columns if the outputs should be. Least squares judges those."""
    offsets = loss.pending_offsets(sample)
    if loss.link == "exp":  # the working response of a generalised linear model
        _, outputs = regression.minimise(loss, sample, _RIDGES[0])
        return outputs + np.nan_to_num(sample.T / np.exp(loss.with_offsets(outputs, sample)) - 1)
    is_shifted = offsets is not None and loss.link == "identity"
    return np.nan_to_num(sample.T - offsets if is_shifted else sample.T.astype(np.float64))


def _category_effects(categories: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Explain residuals by each column of category indices in turn, with means that are shrunk a little."""
    effects = np.zeros_like(residuals)
    for indices in categories.T:
        sums = np.column_stack([np.bincount(indices, rest) for rest in (residuals - effects).T])
        effects += (sums / (np.bincount(indices) + 1)[:, None])[indices]
    return effects


def _followed_shares(
    X: np.ndarray, residuals: np.ndarray, slopes: np.ndarray, is_date: np.ndarray, clear: float
) -> np.ndarray:
    """Return the share of each column's slope that its held-out edges bear out, by its partial residuals.

    A number needs both its edges to follow the line. A date has one edge that matters, the future, and
    a trend that has slowed there goes on at its later pace.
    """
    shares = np.zeros(len(slopes))
    for column, values in enumerate(X.T):
        order = np.argsort(values)
        x = values[order]
        partial = residuals[order] + slopes[column] * x
        top = _Edge.of(x, partial)
        if is_date[column] and top.clarity > _CLEAR and top.pace > _SLOWEST_TREND:
            shares[column] = top.pace if top.pace < 1 - 2 / top.clarity else 1
        elif not is_date[column] and top.follows(clear):
            shares[column] = _Edge.of(x[::-1], partial[::-1]).follows(clear)
    return shares


class _Edge(NamedTuple):
    """How the last of some sorted rows differ from those just before them, beside the other rows' line."""

    pace: float  # the difference, as a multiple of what the line predicts
    clarity: float  # what the line predicts, in standard errors

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray) -> "_Edge":
        count = round(_EDGE_SHARE * len(x))
        inside_x, inside_y = x[:-count] - x[:-count].mean(), y[:-count]
        slope = inside_x @ inside_y / (inside_x @ inside_x or np.inf)
        held_out, before = slice(-count, None), slice(-2 * count, -count)
        predicted = slope * (x[held_out].mean() - x[before].mean())
        observed = y[held_out].mean() - y[before].mean()
        standard_error = np.std((y - slope * x)[-2 * count :]) * np.sqrt(2 / count)
        return cls(observed / (predicted or np.inf), abs(predicted) / (standard_error + 1e-12))

    def follows(self, clear: float) -> bool:
        return self.clarity > clear and _SLOWEST_PACE < self.pace < _FASTEST_PACE


class _RidgeRegression:
    """Ridge regression on standardised columns, by one eigendecomposition for every ridge and loss."""

    def __init__(self, X: np.ndarray, weights: np.ndarray) -> None:
        self.shares = weights / weights.sum()
        self.center = self.shares @ X
        centred = X - self.center
        deviation = np.sqrt(self.shares @ centred**2)
        self.scale = np.where(deviation > 0, deviation, np.inf)
        standardised = centred / self.scale
        variances, self.directions = np.linalg.eigh((standardised.T * self.shares) @ standardised)
        self.variances = variances.clip(0)
        self.components = standardised @ self.directions

    def solve(self, T: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the slopes by least squares, and the ridge that generalised cross-validation chose."""
        centred = T - self.shares @ T
        moments = (self.components.T * self.shares) @ centred
        penalised = self.variances + _RIDGES[:, None]
        explained = ((self.variances + 2 * _RIDGES[:, None]) / penalised**2) @ (moments**2).sum(axis=1)
        errors = np.maximum(self.shares @ (centred**2).sum(axis=1) - explained, 0)
        free_share = 1 - (1 + (self.variances / penalised).sum(axis=1)) / len(T)
        best = np.argmin(np.where(free_share > 0, errors / np.maximum(free_share, 1e-9) ** 2, np.inf))
        return self._slopes(moments / penalised[best, :, None]), float(_RIDGES[best])

    def predict(self, slopes: np.ndarray, T: np.ndarray) -> np.ndarray:
        scale = np.where(np.isfinite(self.scale), self.scale, 0)
        return self.shares @ T + self.components @ (self.directions.T @ (slopes * scale[:, None]))

    def minimise(self, loss: AppliedLoss, sample: Block, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the slopes and the outputs for any loss. Whitening lets L-BFGS find faint directions too."""
        from scipy.optimize import minimize  # slow to import

        whitening = 1 / np.sqrt(self.variances + ridge)
        design = np.column_stack([self.components * whitening, np.ones(len(self.shares))])
        start = np.zeros((design.shape[1], sample.T.shape[1]))
        start[-1] = best_constant(loss, sample)
        # The second penalty keeps classes that a line separates from sending it to infinity.
        penalty = np.append(ridge * whitening**2 + 1 / (_PRIOR_VARIANCE * len(design)), 0)[:, None]

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            B = flat.reshape(start.shape)
            Y = loss.with_offsets(design @ B, sample)
            value = self.shares @ loss.value(Y, sample.T) + (penalty * B**2).sum()
            gradient = design.T @ (self.shares[:, None] * loss.slope(Y, sample.T)) + 2 * penalty * B
            return value, gradient.ravel()

        best = minimize(
            objective, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _MOST_ITERATIONS}
        )
        B = best.x.reshape(start.shape)
        return self._slopes(B[:-1] * whitening[:, None]), design @ B

    def _slopes(self, on_components: np.ndarray) -> np.ndarray:
        return self.directions @ on_components / self.scale[:, None]
