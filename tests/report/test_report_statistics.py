"""Checks of the significance tests against SciPy, scikit-posthocs and the printed formulas."""

import math
import statistics
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scikit_posthocs
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import job, over_seeds, report_on, suite
from scipy import stats

from slfn.experiment.report import significance

seeded = settings(derandomize=True, max_examples=25, deadline=None)


def nadeau_bengio(differences, ratio):
    """Return the interval's ends and the p-value, by the printed formula."""
    n = len(differences)
    mean = statistics.mean(differences)
    error = math.sqrt((1 / n + ratio) * statistics.variance(differences))
    return *stats.t.interval(0.95, n - 1, mean, error), 2 * stats.t.sf(abs(mean) / error, n - 1)


def test_without_overlap_the_corrected_test_is_students():
    a, b = np.random.default_rng(0).normal(size=(2, 7))
    result = significance.corrected_t_test((a - b)[None], 0)
    expected = stats.ttest_rel(a, b)
    assert (*result.low, *result.high, *result.p) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )


def test_seeds_are_paired_where_both_finished_and_corrected_by_the_ratio_of_rows():
    elm = [0.31, 0.25, 0.28, 0.35, 0.99]
    usa = [0.22, 0.20, 0.27, 0.24]
    numbers = report_on(over_seeds(elm, seconds=2) + over_seeds(usa, algo="usa", seconds=5)[::-1]).numbers
    low, high, p = nadeau_bengio([a - b for a, b in zip(elm, usa, strict=False)], 200 / 800)
    behind = numbers["methods"].iloc[1]
    pair = numbers["pairs"].iloc[0]
    assert tuple(behind[["low", "high", "p_holm"]]) == pytest.approx((low, high, p))
    shown = pair[["seeds", "difference", "low", "high", "train_time_ratio"]]
    assert tuple(shown) == pytest.approx((4, -0.065, -high, -low, 2.5))


def test_folds_and_seeds_both_repeat_and_holm_covers_every_pair():
    errors = np.random.default_rng(1).normal([[[0.1]], [[0.12]], [[0.2]], [[0.13]]], 0.01, (4, 2, 3))
    jobs = [
        job(error, algo=f"m{algo}", seed=seed, split__folds=3, split__fold=fold)
        for (algo, seed, fold), error in np.ndenumerate(errors)
    ]
    p = {
        (a, b): nadeau_bengio(list((errors[b] - errors[a]).flat), 1 / 2)[2]
        for a, b in combinations(range(4), 2)
    }
    ordered = sorted(p, key=p.get)
    holm = {
        pair: max(min(1, (6 - j) * p[ordered[j]]) for j in range(index + 1))
        for index, pair in enumerate(ordered)
    }
    methods = report_on(jobs).numbers["methods"].set_index("method")
    assert list(methods["runs"]) == [6] * 4
    assert [methods["p_holm"][f"m{b}"] for b in (1, 2, 3)] == pytest.approx([holm[0, b] for b in (1, 2, 3)])


@seeded
@given(st.lists(st.integers(-4, 4), min_size=2, max_size=7) | st.lists(st.integers(-9, 9), min_size=14))
def test_wilcoxon_is_scipys_with_ties_and_zeros(differences):
    expected = stats.wilcoxon(differences).pvalue if any(differences) else 1
    assert significance.wilcoxon(np.array(differences, float)) == pytest.approx(expected)


@pytest.mark.parametrize("count", [9, 20])
def test_ranks_friedman_and_holm_across_data_sets(count):
    errors = np.random.default_rng(2).normal([[0.10], [0.11], [0.13], [0.2]], 0.02, (count, 4, 2))
    means = errors.mean(axis=2)
    numbers = report_on(suite(errors)).numbers
    ranks = numbers["ranks"].set_index("method").sort_index()
    mean_ranks = stats.rankdata(means, axis=1).mean(axis=0)
    demsar = 12 * count / (4 * 5) * ((mean_ranks**2).sum() - 4 * 5**2 / 4)
    assert list(ranks["mean_rank"]) == pytest.approx(mean_ranks)
    assert tuple(ranks.iloc[0][["friedman", "friedman_p"]]) == pytest.approx(
        (demsar, stats.chi2.sf(demsar, 3))
    )
    holm = scikit_posthocs.posthoc_wilcoxon(means.T, p_adjust="holm").to_numpy()
    assert len(numbers["wilcoxon"]) == 6
    for pair in numbers["wilcoxon"].itertuples():
        a, b = int(pair.a[1]), int(pair.b[1])
        assert (pair.p, pair.p_holm) == pytest.approx((stats.wilcoxon(*means.T[[a, b]]).pvalue, holm[a, b]))
        assert (pair.wins, pair.losses) == (
            (means[:, a] < means[:, b]).sum(),
            (means[:, a] > means[:, b]).sum(),
        )


def test_the_units_of_a_target_change_no_test():
    errors = np.random.default_rng(3).normal(1, 0.1, (8, 3, 1))
    rescaled = errors * 10.0 ** np.arange(8)[:, None, None]
    unscaled, other = (report_on(suite(e, regression=True)).numbers["wilcoxon"] for e in (errors, rescaled))
    pd.testing.assert_frame_equal(unscaled, other)


def wilcoxon_of_first_pair(jobs):
    pairs = report_on(jobs).numbers["wilcoxon"]
    is_first_pair = pairs["a"].isin(["m0", "m1"]) & pairs["b"].isin(["m0", "m1"])
    return pairs[is_first_pair].iloc[0]


@settings(seeded, max_examples=10)
@given(st.integers(0, 1000), st.integers(0, 4))
def test_a_third_method_changes_no_pairs_p_by_its_scores_or_by_its_failures(seed, n_failures):
    rng = np.random.default_rng(seed)
    pair_errors = rng.lognormal(0, 0.2, (10, 2, 1)) * 10.0 ** rng.integers(-2, 4, (10, 1, 1))
    third_errors = pair_errors[:, :1] * rng.lognormal(1, 3, (10, 1, 1))
    pair = suite(pair_errors, regression=True)
    third = suite(third_errors[n_failures:], ["third"], regression=True)
    a, b = pair_errors[:, :, 0].T
    expected = stats.wilcoxon((a - b) / (a + b)).pvalue
    for jobs in (pair, pair + third):
        test = wilcoxon_of_first_pair(jobs)
        assert test["p"] == pytest.approx(expected)
        assert test["wins"] + test["losses"] == 10


@pytest.mark.parametrize("methods", [2, 3, 10])
def test_the_data_sets_said_to_be_needed_are_just_enough(methods):
    needed = significance.data_sets_needed(math.comb(methods, 2))
    errors = np.arange(methods)[:, None] / 20 + np.random.default_rng(4).uniform(
        0, 0.01, (needed, methods, 1)
    )
    assert report_on(suite(errors)).winner == "m0"
    assert f"needs at least {needed}." in report_on(suite(errors[1:])).answer


def overlapping_errors(rng, folds, seeds):
    """Simulate two equally good methods on one sample of rows, which by chance favours one in every split."""
    wrong = rng.random((2, 300)) < 0.2
    orders = [rng.permutation(300) for _ in range(seeds)]
    tests = [fold for order in orders for fold in np.array_split(order, 5)[: folds or 1]]
    return np.array([wrong[:, test].mean(axis=1) for test in tests]).T + rng.normal(0, 0.01, (2, len(tests)))


@pytest.mark.parametrize(("folds", "seeds"), [(None, 10), (5, 2)])
def test_equal_methods_on_one_data_set_rarely_differ(folds, seeds):
    """benchmarks/report.py runs such sweeps through the whole report."""
    rng = np.random.default_rng(5)
    sweeps = np.array([np.subtract(*overlapping_errors(rng, folds, seeds)) for _ in range(200)])
    assert np.mean(significance.corrected_t_test(sweeps, 1 / 4).p < significance.ALPHA) <= 0.08


def test_equal_methods_across_data_sets_rarely_differ():
    sweeps = np.random.default_rng(6).normal(size=(200, 10))
    assert np.mean([significance.wilcoxon(sweep) < significance.ALPHA for sweep in sweeps]) <= 0.08


@seeded
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, unique=True))
def test_the_best_trade_offs_are_the_points_that_nothing_dominates(points):
    best = significance.pareto_front(*np.array(points, float).T)
    undominated = [p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)]
    assert [points[index] for index in best] == sorted(undominated)
