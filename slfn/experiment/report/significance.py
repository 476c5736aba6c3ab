"""Significance tests: whether a difference between methods is beyond noise."""

from typing import NamedTuple

import numpy as np

ALPHA = 0.05  # the significance level
MIN_REPEATS = 3
_MAX_ENUMERATED = 13  # differences whose signs are enumerated, as SciPy does where there are ties
_ROUNDING_ERROR = 1e-9


class PairedTest(NamedTuple):
    """The outcome of paired t-tests, with an entry for each pair of methods.

    `low` and `high` bound the confidence interval. They and `p` are NaN where noise cannot be estimated.
    """

    repeats: np.ndarray
    difference: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray


def corrected_t_test(differences: np.ndarray, test_ratio: float) -> PairedTest:
    """Run Nadeau and Bengio's corrected t-test on each row of an array of pairs × repeats.

    NaN marks a repeat that a pair lacks. Repeats share their rows, so the variance of the mean is that of
    the differences times 1/n + `test_ratio`, the ratio of test rows to training rows.
    """
    from scipy.special import stdtr, stdtrit

    n = np.isfinite(differences).sum(axis=1)
    with np.errstate(all="ignore"):
        mean = np.nansum(differences, axis=1) / n
        variance = np.nansum((differences - mean[:, None]) ** 2, axis=1) / (n - 1)
        has_spread = (n >= MIN_REPEATS) & (np.sqrt(variance) > _ROUNDING_ERROR * np.abs(mean))
        standard_error = np.where(has_spread, np.sqrt(variance * (1 / n + test_ratio)), np.nan)
        degrees, inverse = np.unique(n - 1, return_inverse=True)  # the quantile is slow to compute
        margin = stdtrit(degrees, 1 - ALPHA / 2)[inverse] * standard_error
        p = 2 * stdtr(n - 1, -np.abs(mean) / standard_error)
    return PairedTest(n, mean, mean - margin, mean + margin, p)


def holm(p: np.ndarray, n_hypotheses: int) -> np.ndarray:
    """Adjust p-values by Holm's method. Hypotheses that have no p-value count as not rejected."""
    order = np.argsort(p)
    multipliers = n_hypotheses - np.arange(len(p))
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * multipliers))
    return adjusted


def wilcoxon(differences: np.ndarray) -> float:
    """Return the two-sided p-value of the signed-rank test, as `scipy.stats.wilcoxon` gives it."""
    from scipy import stats

    if len(differences) > _MAX_ENUMERATED and differences.any():
        return float(stats.wilcoxon(differences).pvalue)
    # SciPy takes seconds to go through the signs of tied differences, and a report has dozens of pairs.
    differences = differences[differences != 0]
    ranks = stats.rankdata(np.abs(differences))
    sign_patterns = np.arange(2 ** len(ranks))[:, None] >> np.arange(len(ranks)) & 1
    rank_sums = sign_patterns @ ranks
    observed = ranks[differences > 0].sum()
    smaller_tail = min(np.mean(rank_sums <= observed), np.mean(rank_sums >= observed))
    return float(min(1, 2 * smaller_tail))


def friedman(ranks: np.ndarray) -> tuple[float, float]:
    """Return Friedman's statistic and p-value for ranks of data sets × methods.

    Both are NaN with two methods, or if all the methods tie.
    """
    from scipy import stats

    if ranks.shape[1] < 3 or np.ptp(ranks) == 0:
        return np.nan, np.nan
    statistic, p = stats.friedmanchisquare(*ranks.T)
    return float(statistic), float(p)


def data_sets_needed(n_pairs: int) -> int:
    """Return the fewest data sets on which Wilcoxon's test can reject, after Holm's correction.

    The least p-value on n data sets is 2 / 2^n.
    """
    return int(np.log2(2 * n_pairs / ALPHA)) + 1


def round_for_ties(values: np.ndarray) -> np.ndarray:
    """Round off the last bits, in which the means of equal scores can differ, so that ties stay ties."""
    return np.vectorize(lambda value: float(f"{value:.12g}"), otypes=[float])(values)


def pareto_front(seconds: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the positions of the points that no other beats in both time and cost, the quickest first."""
    order = np.lexsort((costs, seconds))
    best_so_far = np.minimum.accumulate(np.append(np.inf, costs[order]))[:-1]
    return order[costs[order] < best_so_far]
