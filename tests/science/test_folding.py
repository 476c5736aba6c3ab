"""Passes on the user's own columns, against passes on scaled ones."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from slfn import SLFNRegressor, SlfnWarning
from slfn.errors import SlfnError
from slfn.training import memory


def with_zeros(rng, rows, columns, share=0.07):
    return (rng.uniform(1, 5, (rows, columns)) * (rng.random((rows, columns)) < share)).astype(np.float32)


def test_nan_among_zeros_is_filled_and_infinity_is_named():
    X = with_zeros(np.random.default_rng(0), 400, 80)
    X[:, 70] = 0
    model = SLFNRegressor("elm", hidden=64, dtype="float32").fit(X, X[:, 0])
    expected = model.predict(X)
    X[399, 70] = np.nan
    with pytest.warns(SlfnWarning, match="In 1 of 400 rows, '70'"):
        np.testing.assert_allclose(model.predict(X), expected, atol=1e-3)
    X[399, 70] = np.inf
    with pytest.raises(SlfnError, match="row 399, column 70"):
        model.predict(X)


@pytest.fixture(params=[0.07, 1.0], ids=["zeros", "dense"])
def table(request):
    X = with_zeros(np.random.default_rng(0), 2300, 80, request.param) * np.geomspace(1e-3, 1e3, 80)
    X[:, 5] = 9
    return X, np.sin(X[:, 40]) + X[:, 41]


@pytest.mark.parametrize("activation", ["sigmoid", "sine"])
def test_folded_passes_match_scaled_ones(problem_of, table, activation):
    overrides = {"scaling": "standard", "ridge": 0.1, "activation": activation}
    folded, scaled = (problem_of(*table, dtype=dtype, **overrides) for dtype in ("float32", "float64"))
    assert folded._rows.folded is not None
    assert scaled._rows.folded is None
    W = scaled.sample(np.random.default_rng(0))
    ours, exact = folded.at(W), scaled.at(W)
    assert folded.dtype == np.float32
    assert ours.loss == pytest.approx(exact.loss, rel=1e-5)
    expected = scaled.gradient(exact)
    np.testing.assert_allclose(folded.gradient(ours), expected, atol=1e-4 * np.abs(expected).max())


def test_a_plugin_still_sees_scaled_rows(problem_of, table):
    varying = np.delete(table[0], 5, axis=1)
    blocks = problem_of(*table, scaling="standard", dtype="float32").reduce(lambda block: [block])
    for seen in ([pickle.loads(pickle.dumps(block)) for block in blocks], map(replace, blocks)):
        X = np.vstack([block.X for block in seen])
        np.testing.assert_allclose(X, (varying - varying.mean(axis=0)) / varying.std(axis=0), atol=1e-5)


def test_mostly_constant_columns_are_dropped_rather_than_folded(problem_of, table):
    X = np.pad(table[0], ((0, 0), (0, 100)))
    assert problem_of(X, table[1], scaling="standard", dtype="float32")._rows.folded is None


def test_rows_that_cannot_be_kept_are_made_again(problem_of, table, monkeypatch):
    overrides, room = {"scaling": "standard", "dtype": "float32", "ridge": 0.1}, 2 * table[0].size
    kept = problem_of(*table, **overrides)
    monkeypatch.setattr(memory, "can_keep_rows", lambda size: size < room)
    remade = problem_of(*table, **overrides)
    assert remade._rows.blocks.steps
    assert not kept._rows.blocks.steps
    W = kept.sample(np.random.default_rng(0))
    np.testing.assert_array_equal(remade.gradient(remade.at(W)), kept.gradient(kept.at(W)))


@pytest.mark.parametrize(("column", "offset"), [(0, 1e4), (5, 1e300)])
def test_a_far_centre_is_not_folded(problem_of, table, column, offset):
    X, y = table
    near = problem_of(X, y, scaling="standard", dtype="float32", ridge=0.1)
    far = problem_of(
        X + offset * (np.arange(80) == column), y, scaling="standard", dtype="float32", ridge=0.1
    )
    W = near.sample(np.random.default_rng(0))
    assert far.at(W).loss == pytest.approx(near.at(W).loss, rel=1e-5)
