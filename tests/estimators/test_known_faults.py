"""One test for each kind of fault that ELM packages are known for."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from slfn import SLFNClassifier, SlfnError, SLFNRegressor

X, NEW_X, Y, NEW_Y = train_test_split(*load_digits(return_X_y=True), random_state=0)


@pytest.fixture(params=["elm", "wa_usa", "adam"])
def model(request):
    return SLFNClassifier(request.param, hidden=64, epochs=8)


def test_instances_share_nothing_and_a_second_fit_forgets_the_first(model):
    other = SLFNClassifier(**model.get_params(deep=False))
    expected = other.fit(X, Y).predict_proba(NEW_X)
    model.fit(pd.DataFrame(X[:300, :20]).add_prefix("x"), Y[:300] % 2)
    np.testing.assert_array_equal(other.predict_proba(NEW_X), expected)
    np.testing.assert_array_equal(model.fit(X, Y).predict_proba(NEW_X), expected)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("labels", [[3, 7], [7, 3], ["yes", "no"], [True, False], [-1.5, 2.5]])
def test_any_two_labels_come_back_and_agree_with_the_probabilities(model, labels):
    y, new_y = (np.array(labels)[(digits > 4) * 1] for digits in (Y, NEW_Y))
    predicted, probabilities = model.fit(X, y).predict(NEW_X), model.predict_proba(NEW_X)
    assert predicted.dtype == y.dtype
    assert (predicted == new_y).mean() > 0.85
    np.testing.assert_array_equal(model.classes_[probabilities.argmax(axis=1)], predicted)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize(
    "settings", [{}, {"algo": "wa_usa"}, {"algo": "elm"}, {"algo": "elm", "hidden": 2000}]
)
def test_probabilities_are_calibrated(settings):
    assert log_loss(NEW_Y, SLFNClassifier(**settings).fit(X, Y).predict_proba(NEW_X)) <= 0.15


def test_weights_count(model):
    noise, y = np.random.default_rng(0).normal(size=(2000, 2)), np.arange(2000) % 2
    with warnings.catch_warnings(action="ignore"):
        assert model.fit(noise, y, sample_weight=1 + 9 * y).predict(noise).mean() > 0.95
        assert model.set_params(class_weight={0: 10}).fit(noise, y).predict(noise).mean() < 0.05
    with pytest.raises(SlfnError, match="negative"):
        model.fit(noise, y, sample_weight=1 - 2 * y)
    with pytest.raises(SlfnError, match="class_weight names"):
        model.set_params(class_weight={"zero": 10}).fit(noise, y)


@pytest.mark.parametrize("column", [0, 20])  # the first is constant
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_one_infinity_is_named_not_spread(model, column, dtype):
    spoilt = X.astype(dtype)
    spoilt[700, column] = np.inf
    for call in (lambda: model.fit(spoilt, Y), lambda: model.fit(X, Y).predict(spoilt)):
        with pytest.raises(SlfnError, match=f"infinity in row 700, column {column}"):
            call()


def test_a_missing_value_in_a_table_touches_its_own_row_only(model):
    frame = pd.DataFrame(X).add_prefix("pixel ")
    expected = model.fit(frame, Y).predict_proba(frame)
    frame.iloc[0, 20] = np.nan
    probabilities = model.predict_proba(frame[frame.columns[::-1]])
    assert np.isfinite(probabilities).all()
    np.testing.assert_array_equal(probabilities[1:], expected[1:])


@pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
@pytest.mark.parametrize("ridge", ["auto", 1e-4])
def test_a_wide_float32_fit_with_more_units_than_rows_does_not_collapse(ridge):
    model = SLFNClassifier("elm", hidden=2048, dtype="float32", ridge=ridge).fit(X.astype(np.float32), Y)
    assert model.score(NEW_X, NEW_Y) > 0.95


def test_constant_and_duplicate_columns_and_sparse_rows_do_no_harm(model):
    def padded(X):
        return np.c_[X, X, np.full(len(X), 0.1)]

    expected = model.fit(padded(X), Y).predict_proba(padded(NEW_X))
    assert model.score(padded(NEW_X), NEW_Y) > 0.9
    probabilities = model.fit(sparse.coo_matrix(padded(X)), Y).predict_proba(sparse.csc_array(padded(NEW_X)))
    np.testing.assert_array_equal(probabilities, expected)


@pytest.mark.parametrize("algo", ["elm", "ei_elm", "usa", "wa_usa", "lbfgs"])
def test_constant_inputs_or_targets_give_the_mean(algo):
    y = np.arange(30.0)
    model = SLFNRegressor(algo, hidden=20)
    np.testing.assert_allclose(model.fit(X[:30], np.full(30, 4.2)).predict(NEW_X), 4.2)
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_allclose(
            model.fit(np.ones((30, 2)), y).predict(np.ones((1, 2))), y.mean(), rtol=1e-3
        )


def test_several_targets(model):
    labels = np.c_[Y, Y % 2]
    assert model.fit(X, labels).score(NEW_X, np.c_[NEW_Y, NEW_Y % 2]) > 0.8
    assert [part.shape[1] for part in model.predict_proba(NEW_X)] == [10, 2]
    values = np.c_[X[:, 20] * 1e6, X[:, 30] * 1e-6]
    assert SLFNRegressor(model.algo, hidden=128, epochs=9).fit(X, values).score(X, values) > 0.9


def test_a_faint_column_among_pixels_keeps_its_say():
    faint = np.random.default_rng(0).random(len(X)) * 1e-4
    assert (
        SLFNClassifier("elm").fit(np.c_[X, faint], faint > 5e-5).score(np.c_[X, faint], faint > 5e-5) > 0.85
    )


@pytest.mark.parametrize(
    "settings",
    [{"algo": "elm"}, {"algo": "elm", "subspace": 2}, {"members": 2, "epochs": 2, "algo__passes": 1}],
)
def test_a_row_alone_gets_the_answer_that_it_gets_among_others(settings):
    rng = np.random.default_rng(0)
    X = 5 + rng.normal(size=(400, 4))
    model = SLFNRegressor("adam", hidden=8, encoding="piecewise" if "members" in settings else "plain")
    model.set_params(**settings).fit(X, X[:, 0] * X[:, 1])
    np.testing.assert_allclose([model.predict(row[None])[0] for row in X[:20]], model.predict(X)[:20], 1e-5)
    with pytest.raises(ValueError, match="row 0, column 2"):
        model.predict(np.array([[5, 5, np.inf, 5]]))
    missing, mean = (model.predict(np.array([[5, 5, value, 5]])) for value in (np.nan, X[:, 2].mean()))
    np.testing.assert_allclose(missing, mean, 1e-5)
