"""Screening wide and sparse input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

from slfn import SLFNClassifier, SLFNRegressor, load
from slfn.core.rows.blocks import chunks_of
from slfn.errors import SlfnError
from slfn.export.exporting import export_model
from slfn.fit.fitting import TrainingData, fit, refit
from slfn.settings.settings import Settings
from slfn.training.screening import with_screening

QUICK = {"algo": "elm", "hidden": 40, "ridge": 0.1, "screening": True}


def wide(rows=200, columns=500):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, [3, 70, 400]] @ [3, 2, 1] + rng.normal(0, 0.5, rows)


def bags_of_words(rows, columns, known=400):
    """Return rows with 20 of the `known` columns, each of which has a small effect, and 5 of any."""
    rng = np.random.default_rng(0)
    words = np.hstack([rng.integers(known, size=(rows, 20)), rng.integers(columns, size=(rows, 5))])
    X = sparse.csr_array((np.ones(words.size), words.ravel(), 25 * np.arange(rows + 1)), (rows, columns))
    X.sum_duplicates()
    return X, X[:, :known] @ rng.normal(size=known) + rng.normal(size=rows)


def screened(X, y, task="regression"):
    return with_screening(Settings(), TrainingData(chunks_of(X, y), None, task))


@pytest.mark.parametrize("as_table", [False, True])
def test_three_columns_are_found_among_five_hundred(as_table, tmp_path):
    X, y = wide(700)
    X[::9, 3:20] += np.where(np.arange(17) == 0, 0, np.nan)
    X = pd.DataFrame(X).add_prefix("c") if as_table else X
    model = SLFNRegressor().fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.95
    assert model.n_features_in_ == 500
    assert model.model_.params["screening"] is True
    assert len(model.model_.encoder.describe()) < 10
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(load(tmp_path / "model.npz").predict(X), model.predict(X))


def test_a_u_shape_and_an_interaction_are_kept():
    X, _ = wide(2000)
    y = 2 * X[:, 0] + X[:, 1] ** 2 + 1.5 * X[:, 2] * X[:, 3]
    kept = set(screened(X, y).encoder.screen.kept)
    assert kept >= {0, 1, 2, 3}
    assert len(kept) < 12


def test_a_signal_in_all_the_columns_or_in_none_is_not_screened():
    X, _ = wide()
    assert not screened(X[:, :100], X[:, :100].sum(axis=1)).is_screened
    assert not screened(X[:, 1:], X[:, 0]).is_screened
    pixels, digits = load_digits(return_X_y=True)
    assert not screened(pixels[:250], digits[:250], "classification").is_screened
    assert not screened(sparse.csr_array(np.tile(pixels, 6)), digits, "classification").is_screened


def test_a_sparse_matrix_is_never_dense():
    X, y = bags_of_words(3000, 200_000)
    SLFNRegressor().fit(X[:400], y[:400])  # so that compiling is not traced
    tracemalloc.start()
    model = SLFNRegressor().fit(X[:2000], y[:2000])
    low, high = model.predict_interval(X[2000:], 0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * 200_000 / 20
    assert model.score(X[2000:], y[2000:]) > 0.85
    assert 0.85 < np.mean((low < y[2000:]) & (y[2000:] < high)) < 0.97


def test_sparse_classes_survive_a_refit_and_any_matrix_format():
    X, y = bags_of_words(1500, 1000)
    data = TrainingData(chunks_of(X[:1200], y[:1200] > 0), None, "classification")
    model = refit(fit(Settings(), data), data).model
    assert model.pipeline.screen is not None
    assert np.mean(model.predict(X[1200:])[:, 0] == (y[1200:] > 0)) > 0.75
    np.testing.assert_allclose(model.outputs(X[:9].toarray()), model.outputs(X[:9].tocoo()), atol=1e-5)


@pytest.mark.parametrize("suffix", [".c", ".onnx"])
@pytest.mark.parametrize("make", [wide, bags_of_words])
def test_an_export_takes_all_the_columns(make, suffix, tmp_path):
    X, y = make(300, 500)
    model = SLFNRegressor(**QUICK).fit(X, y)
    export = export_model(model.model_, tmp_path / f"model{suffix}", rows=X, interval=0.8)
    assert export.difference.largest < 1e-3
    export_model(model.model_, tmp_path / f"probed{suffix}")


def test_the_ordinary_matrices_take_all_the_columns():
    X, y = bags_of_words(300, 500)
    model = SLFNRegressor(**QUICK, activation="tanh", scaling="standard").fit(X, y)
    W, U = model.model_.ordinary_layers()
    np.testing.assert_allclose(np.tanh(X @ W[:-1] + W[-1]) @ U[:-1, 0] + U[-1], model.predict(X), atol=1e-3)


@pytest.mark.parametrize("make", [wide, bags_of_words])
def test_explanations_cover_all_the_columns(make):
    X, y = make(1000, 500)
    model = SLFNRegressor(**QUICK).fit(X, y)
    explanation = model.explain(X[:200])
    total = explanation.base_values + explanation.values.sum(axis=1)
    np.testing.assert_allclose(total, model.predict(X[:200]), atol=1e-3)
    X = sparse.csr_array(X).toarray()
    true_terms = (X[:200] - X.mean(axis=0)) * np.linalg.lstsq(X - X.mean(axis=0), y, rcond=0.01)[0]
    assert np.corrcoef(explanation.values.ravel(), true_terms.ravel())[0, 1] > 0.8
    assert np.corrcoef(model.feature_importances_, true_terms.std(axis=0))[0, 1] > 0.8


def test_bad_input_is_refused_by_its_own_position():
    X, y = wide()
    model = SLFNRegressor(**QUICK).fit(X, y)
    X[5, 321] = np.inf
    for use in model.predict, lambda X: SLFNRegressor().fit(X, y):
        with pytest.raises(SlfnError, match="row 5, column 321"):
            use(X)
    with pytest.raises(SlfnError, match="screening=true cannot go with partial_fit"):
        SLFNClassifier(**QUICK).partial_fit(X[:, :9], y > 0)
