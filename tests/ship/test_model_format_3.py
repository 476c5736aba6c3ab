"""Files as they were saved when format 3 was released, with what they predicted then. Never rewrite them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from slfn import load

FIXTURES = Path(__file__).parents[1] / "fixtures" / "model-format-3"


def opened(name):
    stored = pd.read_csv(FIXTURES / f"{name}.csv")
    expected = stored.filter(like="expected")
    return load(FIXTURES / f"{name}.npz"), stored.drop(columns=expected.columns), expected


@pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")  # the rows are unlike the training rows
def test_a_trend_with_widening_intervals_and_a_background():
    model, rows, stored = opened("trend")
    actual = [model.predict(rows), *model.predict_interval(rows, coverage=0.9)]
    np.testing.assert_allclose(actual, stored[["expected", "expected_low", "expected_high"]].T, rtol=1e-4)
    np.testing.assert_allclose(model.explain(rows).values[:, 1], stored["expected_shapley_price"], atol=0.05)


def test_counts_with_an_exposure():
    model, rows, stored = opened("claims")
    np.testing.assert_allclose(model.predict(rows), stored["expected"], rtol=1e-4)


def test_several_quantiles_of_an_array_with_missing_values():
    model, rows, stored = opened("quantiles")
    expected = stored[["expected_low", "expected", "expected_high"]]
    np.testing.assert_allclose(model.predict(rows.to_numpy()), expected, atol=1e-4)


def test_a_column_of_text():
    model, rows, stored = opened("text")
    np.testing.assert_array_equal(model.predict(rows), stored["expected"])
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], stored["expected_probability"], atol=1e-5)


def test_patches_with_weights_of_four_bits():
    model, rows, stored = opened("patches")
    X = rows.to_numpy()
    np.testing.assert_array_equal(model.predict(X), stored["expected"])
    np.testing.assert_allclose(model.predict_proba(X)[:, 3], stored["expected_probability"], atol=1e-5)
