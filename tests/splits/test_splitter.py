"""Holding out rows in memory, by class, group, time and copies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from slfn.core.protocols import Block
from slfn.core.rows.blocks import chunks_of
from slfn.data.splits import SplitConfig, Subset, copies, grouping, hold_out, inner_folds, with_copies_grouped


@pytest.fixture(params=["exact", "sampled"])
def any_size(request, monkeypatch):
    if request.param == "sampled":
        for module in (copies, grouping):
            monkeypatch.setattr(module, "EXACT_ROWS", 300)


def numbers(rows):
    return np.concatenate(getattr(rows, "rows", rows).reduce(lambda chunk: [chunk.numbers]))


def folds_of(rows, count, classify=False, seed=0):
    subset = Subset.of(with_copies_grouped(rows)[0])
    return [tuple(map(numbers, subset.fold(SplitConfig(count, k), seed, classify))) for k in range(count)]


@pytest.mark.parametrize("seed", range(4))
def test_folds_test_every_row_once_and_share_each_class_evenly(seed):
    rng = np.random.default_rng(seed)
    rows, count = rng.integers(50, 5000), int(rng.integers(2, 8))
    y = rng.choice(list("abcd"), rows, p=[0.7, 0.2, 0.08, 0.02])
    folds = folds_of(chunks_of(rng.normal(size=(rows, 2)), y), count, classify=True, seed=seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(rows))
    assert all(sorted([*train, *test]) == list(range(rows)) for train, test in folds)
    assert np.ptp([[(y[test] == label).sum() for label in "abcd"] for _, test in folds], axis=0).max() <= 1


def test_groups_stay_whole_in_folds_and_held_out_rows(rng, any_size):
    groups = np.array([f"patient {i}" for i in rng.integers(400, size=3000)])
    rows = chunks_of(rng.normal(size=(3000, 2)), rng.integers(3, size=3000), groups=groups)
    folds = folds_of(rows, 4, classify=True)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(3000))
    for train, held in [*folds, tuple(map(numbers, hold_out(rows, 0.25, 0, True)))]:
        assert len(train) + len(held) == 3000
        assert 550 < len(held) < 950
        assert not set(groups[train]) & set(groups[held])


@pytest.mark.parametrize("count", [2, 3, 7])
def test_a_few_groups_leave_neither_side_empty(rng, count):
    rows = chunks_of(rng.normal(size=(100, 2)), np.zeros(100), groups=np.arange(100) % count)
    assert all(hold_out(rows, 0.1, seed, False)[1] for seed in range(10))


@pytest.mark.parametrize("dtype", ["float64", "datetime64[D]"])
def test_held_out_rows_come_after_the_training_rows(rng, any_size, dtype):
    times = rng.integers(200, size=3000).astype(dtype)
    rows = chunks_of(rng.normal(size=(3000, 2)), np.zeros(3000), times=times)
    folds = folds_of(rows, 4)
    for train, held in [*folds, tuple(map(numbers, hold_out(rows, 0.2, 0, False)))]:
        assert times[train].max() < times[held].min()
        assert 450 < len(held) < 750
    assert sorted([*folds[0][0], *np.concatenate([test for _, test in folds])]) == list(range(3000))


def test_groups_in_time_order_are_whole_and_ordered_by_their_first_rows(rng):
    groups = rng.integers(50, size=600)
    times = groups + rng.random(600) / 2 + 3 * (rng.random(600) < 0.1)
    rows = chunks_of(rng.normal(size=(600, 2)), np.zeros(600), groups=groups, times=times)
    train, held = map(numbers, hold_out(rows, 0.2, 0, False))
    assert groups[train].max() < groups[held].min()


@pytest.mark.parametrize("blind", [False, True])
def test_every_class_reaches_the_training_rows(rng, any_size, blind):
    y = np.c_[np.r_[np.arange(1000) % 2, 2 + np.arange(80) // 2], np.r_[np.arange(30), np.zeros(1050, int)]]
    subset = Subset.of(chunks_of(rng.normal(size=(1080, 2)), y))
    for seed in range(3):
        trained = y[numbers(subset.hold_out(0.4, seed, True, blind=blind)[0])]
        assert [len(set(column)) for column in trained.T] == [42, 30]


def test_rows_of_no_weight_do_not_stand_in_for_their_class(rng):
    y, weights = np.repeat(np.arange(20), 5), np.tile([1.0, 0, 0, 0, 0], 20)
    train = numbers(hold_out(chunks_of(rng.normal(size=(100, 2)), y, weights), 0.5, 0, True)[0])
    assert weights[train].sum() == 20


def _oversampled(rng):
    return rng.normal(size=(520, 4))[np.r_[np.arange(500), 500 + rng.integers(20, size=480)]]


COPIED = {
    "measurements": lambda rng: np.tile(rng.normal(size=(600, 3)), (2, 1)),
    "categories": lambda rng: np.tile(rng.integers(4, size=(200, 9)), (3, 1)),
    "oversampled": _oversampled,
}


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_matrix, lambda X: pd.DataFrame(X).astype(str)])
@pytest.mark.parametrize("name", COPIED)
def test_copies_stay_on_one_side(rng, any_size, name, kind):
    X = COPIED[name](rng)
    original = np.unique(X, axis=0, return_inverse=True)[1]
    rows = chunks_of(kind(X), rng.integers(2, size=len(X))[original])
    for train, held in [tuple(map(numbers, hold_out(rows, 0.2, 0, True))), *folds_of(rows, 3, True)]:
        assert not set(original[train]) & set(original[held])


ALIKE = {
    "two flags": lambda rng: rng.integers(2, size=(2000, 2)),
    "a grid": lambda rng: np.tile(np.indices((8, 6, 5)).reshape(3, -1).T, (3, 1)),
    "one-hot categories": lambda rng: np.eye(30)[rng.integers(30, size=3000)],
    "one column of many categories": lambda rng: rng.integers(300, size=(3000, 1)),
}


@pytest.mark.parametrize("name", ALIKE)
def test_rows_alike_by_chance_are_no_copies(rng, name):
    X = ALIKE[name](rng)
    assert with_copies_grouped(chunks_of(X, X.argmax(axis=1)))[1] == 0


def test_repeated_measurements_are_no_copies(rng):
    shops = rng.normal(size=(200, 4))[rng.integers(200, size=2000)]
    assert with_copies_grouped(chunks_of(shops, rng.normal(size=2000)))[1] == 0


def test_inner_folds_follow_copies_groups_and_times(rng):
    X = rng.normal(size=(200, 4))
    block, keys = Block(0, X, X[:, :1]), rng.integers(40, size=200)
    assert [list(held) for _, held in inner_folds(block, 5)] == [list(range(k, 200, 5)) for k in range(5)]
    for grouped in (replace(block, groups=keys), Block(0, X[keys], X[keys, :1])):
        assert [set(keys[a]) & set(keys[b]) for a, b in inner_folds(grouped, 5)] == [set()] * 5
    assert [keys[a].max() < keys[b].min() for a, b in inner_folds(replace(block, times=keys), 5)] == [
        True
    ] * 5
    assert inner_folds(replace(block, groups=np.zeros(200)), 5) == []
