"""The metrics against scikit-learn's."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as reference

from slfn.core import metrics, ranking
from slfn.errors import SlfnError

QUICK = settings(max_examples=25, deadline=None, derandomize=True)


def classes(seed, labels, rows=200):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(rows) % labels)
    scores = np.eye(labels)[truth] + rng.normal(size=(rows, labels)).round()  # rounded, so that some tie
    return truth, softmax(scores, axis=1), rng.uniform(0.1, 2, rows)


def in_blocks(tally, rows, blocks):
    return reduce(add, map(tally, np.array_split(np.arange(rows), blocks)))


@QUICK
@given(st.integers(0, 99), st.integers(2, 5), st.integers(1, 7))
def test_classes_match_scikit_learn_however_the_rows_are_cut(seed, labels, blocks):
    y, P, w = classes(seed, labels)
    guess, binary = P.argmax(axis=1), labels == 2
    squares = ((P - np.eye(labels)[y]) ** 2).sum(axis=1)
    expected = {
        "error": 1 - reference.accuracy_score(y, guess, sample_weight=w),
        "log_loss": reference.log_loss(y, P, sample_weight=w),
        "brier": reference.brier_score_loss(y, P[:, 1], sample_weight=w) if binary else w @ squares / w.sum(),
        "auc": reference.roc_auc_score(y, P[:, 1] if binary else P, multi_class="ovr", sample_weight=w),
        "average_precision": reference.average_precision_score(y, P[:, 1] if binary else P, sample_weight=w),
        "f1": reference.f1_score(y, guess, average="binary" if binary else "macro", sample_weight=w),
        "balanced_accuracy": reference.balanced_accuracy_score(y, guess, sample_weight=w),
    }
    tally = in_blocks(lambda at: metrics.tally_classes(y[at, None], [P[at]], w[at]), len(y), blocks)
    assert {name: tally.value(name) for name in metrics.FOR_CLASSES} == pytest.approx(expected)


@QUICK
@given(st.integers(0, 99), st.integers(1, 3), st.integers(1, 7), st.sampled_from([0, 1e9]))
def test_values_match_scikit_learn_however_the_rows_are_cut(seed, targets, blocks, offset):
    rng = np.random.default_rng(seed)
    y, w = offset + rng.normal(size=(50, targets)), rng.uniform(0.1, 2, 50)
    guess = y + rng.normal(size=y.shape)
    expected = {
        "error": reference.mean_squared_error(y, guess, sample_weight=w) ** 0.5,
        "rmse": reference.root_mean_squared_error(y, guess, sample_weight=w),
        "mae": reference.mean_absolute_error(y, guess, sample_weight=w),
        "r2": reference.r2_score(y, guess, sample_weight=w),
    }
    tally = in_blocks(lambda at: metrics.tally_values(y[at], guess[at], w[at]), len(y), blocks)
    assert {name: tally.value(name) for name in metrics.FOR_VALUES} == pytest.approx(expected, abs=1e-6)


@QUICK
@given(st.integers(0, 99), st.integers(1, 7), st.floats(1.01, 1.99))
def test_deviances_match_scikit_learn_however_the_rows_are_cut(seed, blocks, power):
    rng = np.random.default_rng(seed)
    guess, sizes = rng.gamma(2, size=(2, 50, 1))
    w = rng.uniform(0.1, 2, 50)
    for name, y, p in zip(
        metrics.DEVIANCES, (sizes.round(), sizes, sizes.round()), (1, 2, power), strict=True
    ):
        pieces = np.array_split(np.arange(50), blocks)
        tally = reduce(add, (metrics.tally_values(y[at], guess[at], w[at], [name], power) for at in pieces))
        expected = reference.mean_tweedie_deviance(y, guess, sample_weight=w, power=p)
        assert tally.value(name) == pytest.approx(expected)


@pytest.mark.parametrize(("truth", "guess"), [(1.0, 0.0), (-1.0, 1.0), (0.0, -1.0)])
def test_a_deviance_outside_its_domain_is_the_worst_score(truth, guess):
    tally = metrics.tally_values(np.array([[truth]]), np.array([[guess]]), names=metrics.DEVIANCES)
    assert [metrics.cost(name, tally.value(name)) for name in metrics.DEVIANCES] == [np.inf] * 3


def test_a_missing_value_costs_only_its_own_target_the_row():
    truth = np.array([[1.0, np.nan], [2.0, 5.0], [6.0, np.nan]])
    assert metrics.tally_values(truth, np.zeros((3, 2))).values("mae") == [3, 5]
    P = np.array([[0.9, 0.1]] * 2)
    assert metrics.tally_classes(np.array([[0, metrics.MISSING_LABEL], [1, 0]]), [P, P]).values("error") == [
        0.5,
        0,
    ]


def test_an_unknown_label_is_an_error_and_one_class_has_no_auc():
    P = np.array([[0.9, 0.1], [0.2, 0.8]])
    assert metrics.tally_classes(np.array([[0], [2]]), [P]).value("error") == 0.5
    auc = metrics.tally_classes(np.array([[1], [1]]), [P]).value("auc")
    assert metrics.cost("auc", auc) == np.inf


@pytest.mark.parametrize("labels", [2, 3])
def test_auc_of_many_rows_is_kept_in_bins(monkeypatch, labels):
    monkeypatch.setattr(ranking, "MAX_RANKED", 20_000)
    rng = np.random.default_rng(0)
    y = rng.integers(labels, size=60_000)
    P = softmax(np.eye(labels)[y] + rng.normal(size=(len(y), labels)), axis=1)
    tally = in_blocks(lambda at: metrics.tally_classes(y[at, None], [P[at]]), len(y), 31)
    exact = reference.roc_auc_score(y, P[:, 1] if labels == 2 else P, multi_class="ovr")
    assert tally.value("auc") == pytest.approx(exact, abs=1e-5)
    assert sum(P.size for _, P, _ in tally.targets[0].ranking.blocks) <= 20_000


def test_a_metric_of_the_other_task_is_refused():
    with pytest.raises(SlfnError, match="metric=auc does not apply to regression"):
        metrics.resolve("auc", classification=False)
