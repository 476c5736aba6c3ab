"""Files as they were saved when format 2 was released, with what they predicted then. Never rewrite them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from slfn import SlfnWarning, load

FIXTURES = Path(__file__).parents[1] / "fixtures" / "model-format-2"


def opened(name):
    stored = pd.read_csv(FIXTURES / f"{name}.csv")
    expected = stored.filter(like="expected")
    return load(FIXTURES / f"{name}.npz"), stored.drop(columns=expected.columns), expected


def test_a_learned_embedding_with_clipping_a_logarithm_and_intervals():
    model, rows, stored = opened("table")
    with pytest.warns(SlfnWarning, match="'size' lies far outside"):
        actual = [model.predict(rows), *model.predict_interval(rows, coverage=0.9)]
    np.testing.assert_allclose(actual, stored[["expected", "expected_low", "expected_high"]].T, rtol=1e-4)


def test_radial_units_in_a_subspace_with_a_threshold():
    model, rows, stored = opened("threshold")
    np.testing.assert_array_equal(model.predict(rows), stored["expected"])
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], stored["expected_probability"], atol=1e-6)


def test_sums_go_on_learning():
    model, rows, stored = opened("sums")
    X = rows.to_numpy()
    np.testing.assert_array_equal(model.predict(X), stored["expected"])
    np.testing.assert_allclose(model.predict_proba(X)[:, 2], stored["expected_probability"], atol=1e-6)
    model.partial_fit(X, np.arange(len(X)) % 3)
    np.testing.assert_allclose(model.predict_proba(X)[:, 2], stored["expected_later"], atol=1e-3)


def test_a_stream_goes_on_from_the_rows_that_it_holds():
    model, rows, stored = opened("stream")
    X = rows.to_numpy()
    np.testing.assert_allclose(model.predict(X), stored["expected"], atol=1e-6)
    assert model.model_.online_state.holding
    assert model.partial_fit(X, X.sum(axis=1)).model_.online_state.rows == 60 + len(X)
    assert model.score(X, X.sum(axis=1)) > 0.9
