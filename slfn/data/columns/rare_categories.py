"""Dropping the rare categories that say nothing about the target, so that no model stores them.

A value on a few rows may be private, as an address is. It earns its place only by an effect: its rows must
agree with each other on the part of the target that the other columns leave unexplained.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtri

from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.hashing import draws
from slfn.data.columns.cells import FEW_VALUES
from slfn.data.columns.kinds import Category, Column, Ignored
from slfn.data.columns.statistics import FittedColumns, categorical
from slfn.data.splits import weighted

NO_EFFECT = "its values are rare, and show no effect on the target"  # a reason for ignoring a column
COMMON_ROWS = 10
COMMON_SHARE = 0.05  # of the rows, which is less in a small table
_FALSE_ALARMS = 0.005  # the significance level of each test
_MOST_OUTPUTS = 8
_TILTS = np.outer([-1, 1], np.geomspace(0.1, 10, 12)).ravel()  # at which Chernoff's bound is tried
_SAMPLE_ROWS = 200_000
_SAMPLE_CELLS = 10_000_000


def drop_rare_categories(
    fitted: FittedColumns, rows: Source, to_numbers: Callable[[pd.DataFrame], np.ndarray]
) -> list[Column]:
    """Return the columns without their rare categories that show no effect.

    `to_numbers` gives a number for each used column of a chunk, as `TableEncoder.numbers` does.
    """
    used = [column for column in fitted.columns if not isinstance(column, Ignored)]
    rare = {at: _rare(column, fitted) for at, column in enumerate(used) if isinstance(column, Category)}
    if not any(mask.any() for mask in rare.values()):
        return fitted.columns
    rate = min(_SAMPLE_ROWS, _SAMPLE_CELLS / len(used)) / fitted.statistics.rows
    parts = rows.map(weighted).reduce(partial(_sample, to_numbers=to_numbers, rate=rate))
    X = np.vstack([numbers for numbers, _ in parts])
    outputs = _outputs(np.vstack([y for _, y in parts]))
    if not outputs.shape[1]:  # a constant target can tell nothing either way
        return fitted.columns
    X, outputs = _without_duplicates(X, outputs, list(rare))
    kept = _with_effect(X, outputs, rare)
    pruned = {}
    for position, column in enumerate(used):
        if isinstance(column, Category) and not kept[position].all():
            pruned[column.name] = _keeping(column, kept[position])
    return [pruned.get(column.name, column) for column in fitted.columns]


def _rare(column: Category, fitted: FittedColumns) -> np.ndarray:
    """Mark a column's rare categories, by code. The missing value is never one."""
    counts = fitted.statistics.spellings[column.name]
    sizes = np.bincount(list(column.codes.values()), [counts[spelling] for spelling in column.codes])
    is_rare = sizes < min(COMMON_ROWS, COMMON_SHARE * fitted.statistics.rows)
    if "" in column.codes:
        is_rare[column.codes[""]] = False
    return is_rare


def _keeping(column: Category, kept: np.ndarray) -> Column:
    new_codes = np.cumsum(kept) - 1
    codes = {spelling: int(new_codes[code]) for spelling, code in column.codes.items() if kept[code]}
    return categorical(column.name, codes) if codes else Ignored(column.name, NO_EFFECT)


def _sample(
    chunk: Chunk, to_numbers: Callable[[pd.DataFrame], np.ndarray], rate: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    drawn = draws(chunk.numbers, 0, "rare categories") < rate
    return [(to_numbers(chunk.X)[drawn], chunk.y.reshape(len(drawn), -1)[drawn])]


def _outputs(y: np.ndarray) -> np.ndarray:
    """Turn raw targets into standardised columns: values as they are, and indicators of frequent labels."""
    outputs = []
    for target in map(pd.Series, y.T):
        values = pd.to_numeric(target, errors="coerce").to_numpy(np.float64)
        labels = target.value_counts().index
        is_numeric = np.isfinite(values).any()
        if is_numeric:
            outputs.append(values)
        if not is_numeric or 2 < len(labels) <= FEW_VALUES:
            frequent = labels[: min(len(labels) - 1, _MOST_OUTPUTS)]
            outputs += [(target == label).to_numpy(np.float64) for label in frequent]
    return _standardised(np.array(outputs, np.float64).reshape(-1, len(y)).T)


def _standardised(values: np.ndarray) -> np.ndarray:
    """Clip, centre and scale the columns, with 0 for a missing value. Constant columns are dropped."""
    values = np.where(np.isfinite(values), values, np.nan)
    values = values[:, np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf)]
    if not values.size:
        return values
    low, high = np.nanquantile(values, [0.01, 0.99], axis=0)
    reach = np.where(high > low, high - low, np.inf)
    values = np.clip(values, low - reach, high + reach)
    values = values / np.nanmax(np.abs(values), axis=0)  # so that no square overflows
    return np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))


def _without_duplicates(
    X: np.ndarray, outputs: np.ndarray, categorical_columns: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Drop duplicate rows, which would agree on any target, unless chance could have made them alike."""
    is_first = ~pd.DataFrame(np.hstack([X, outputs])).duplicated().to_numpy()
    if is_first.all():
        return X, outputs
    measured = pd.DataFrame(np.hstack([np.delete(X, categorical_columns, axis=1), outputs]))
    tells_rows_apart = (~measured.duplicated()).sum() > 0.9 * is_first.sum()
    return (X[is_first], outputs[is_first]) if tells_rows_apart else (X, outputs)


def _with_effect(X: np.ndarray, outputs: np.ndarray, rare: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """For each categorical column of X, mark the categories to keep. `rare` marks its rare ones."""
    codes = {position: X[:, position].astype(np.intp) for position in rare}
    in_rare = {position: np.append(mask, False)[codes[position]] for position, mask in rare.items()}
    numbers = _standardised(np.delete(X, list(rare), axis=1))
    gram = numbers.T @ numbers + numbers.shape[1] * np.eye(numbers.shape[1])

    kept = {position: ~mask for position, mask in rare.items()}
    residuals = outputs
    for sweep in range(3):  # backfitting: a strong effect, once removed, may uncover a weaker one
        residuals = residuals - numbers @ np.linalg.solve(gram, numbers.T @ residuals)
        for position, is_rare in rare.items():
            if sweep and not kept[position].all():
                rows = in_rare[position] & ~kept[position][codes[position]]
                kept[position] |= _significant(codes[position], residuals, rows, len(is_rare))
            rows = np.append(kept[position], False)[codes[position]]
            sums = _sums(codes[position][rows], residuals[rows], len(is_rare))
            sizes = np.bincount(codes[position][rows], minlength=len(is_rare))
            shrunk_means = sums / (sizes[:, None] + 1)
            residuals = residuals - rows[:, None] * shrunk_means[codes[position]]
    return kept


def _significant(codes: np.ndarray, residuals: np.ndarray, tested: np.ndarray, count: int) -> np.ndarray:
    """Mark which of `count` categories have an effect: all if they show one together, or else each alone.

    `tested` marks the rows of the categories in question.
    """
    sizes = np.bincount(codes[tested], minlength=count)
    repeated = np.count_nonzero(sizes > 1)
    if not repeated:
        return np.zeros(count, bool)
    level = _FALSE_ALARMS / residuals.shape[1]
    if _rows_agree(codes[tested], residuals[tested], sizes, level):
        return np.ones(count, bool)
    sums = _sums(codes[tested], residuals[tested], count)
    log_chances = [_log_chance(*output, sizes) for output in zip(residuals.T, sums.T, strict=True)]
    return (sizes > 1) & (np.min(log_chances, axis=0) < np.log(level / repeated))


def _rows_agree(codes: np.ndarray, residuals: np.ndarray, sizes: np.ndarray, level: float) -> bool:
    """Test whether the products of two residuals in one category average above 0, for any output.

    Their variance comes from the products themselves, so that a few outliers cannot pass for an effect.
    """
    centred = residuals - residuals.mean(axis=0)
    partners = np.maximum(sizes - 1, 1)[:, None]
    total = (_pair_products(codes, centred, len(sizes)) / partners).sum(axis=0)
    variance = 2 * (_pair_products(codes, centred**2, len(sizes)) / partners**2).sum(axis=0)
    return bool((total > -ndtri(level) * np.sqrt(np.maximum(variance, 0))).any())


def _log_chance(residuals: np.ndarray, sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Bound the log-probability that so many random residuals have a sum as extreme as each of `sums`.

    This is Chernoff's bound on the residuals' own distribution, so it holds for skewed targets too.
    """
    if np.ptp(residuals) < 1e-9:
        return np.zeros(len(sums))
    counts, edges = np.histogram(residuals, 256)
    tilts = _TILTS[:, None] / residuals.std()
    exponents = np.maximum(tilts * edges[:-1], tilts * edges[1:])
    log_moments = logsumexp(exponents, b=counts / len(residuals), axis=1, keepdims=True)
    return (sizes * log_moments - tilts * sums).min(axis=0)


def _pair_products(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Sum, for each category, the products of the values of every two different rows."""
    return _sums(codes, values, count) ** 2 - _sums(codes, values**2, count)


def _sums(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(codes, column, count) for column in values.T])
