import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

from slfn import SLFNClassifier, SlfnError, SLFNRegressor, SlfnWarning, load

X, Y = load_digits(return_X_y=True)
X = X / 16
# A hidden layer and a scaling that do not depend on the rows.
FIXED = {"algo": "elm", "init": "uniform", "scaling": "none", "subspace": None, "hidden": 40}


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.integers(0, 100), st.integers(2, 6), st.sampled_from(["auto", 0.1]))
def test_batches_in_any_order_equal_one_fit(seed, batches, ridge):
    rng = np.random.default_rng(seed)
    weights, model = rng.uniform(0.5, 2, len(X)), SLFNRegressor(ridge=ridge, **FIXED)
    for rows in np.split(
        rng.permutation(len(X)), np.sort(rng.choice(np.arange(1, len(X)), batches, replace=False))
    ):
        model.partial_fit(X[rows], Y[rows], sample_weight=weights[rows])
    expected = SLFNRegressor(ridge=ridge, **FIXED).fit(X, Y, weights).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-7)


def test_classes_may_come_late_after_fit_and_after_loading(tmp_path):
    labels, first = np.array(list("qwertyuiop"))[Y], np.isin(Y, [3, 4])
    SLFNClassifier(**FIXED).fit(X[first], labels[first]).save(tmp_path / "model.npz", sums=True)
    model = load(tmp_path / "model.npz")
    for digit in [9, 0, 1, 2, 5, 6, 7, 8]:
        model.partial_fit(X[digit == Y], labels[digit == Y])
    whole = SLFNClassifier(**FIXED).fit(X, labels)
    np.testing.assert_array_equal(model.classes_, whole.classes_)
    np.testing.assert_allclose(model.model_.outputs(X), whole.model_.outputs(X), atol=1e-8)


@pytest.mark.filterwarnings("ignore:.*constant in the first rows")
def test_probabilities_stay_calibrated_over_batches():
    model = SLFNClassifier("elm", hidden=256)
    order = np.random.default_rng(0).permutation(len(X))
    for rows in np.array_split(order[:1400], 14):
        model.partial_fit(X[rows], Y[rows], classes=np.arange(10))
    assert log_loss(Y[order[1400:]], model.predict_proba(X[order[1400:]])) < 0.2


def test_what_partial_fit_cannot_do_is_said(tmp_path):
    assert not hasattr(SLFNClassifier("adam"), "partial_fit")
    SLFNClassifier("elm").fit(X, Y).save(tmp_path / "model.npz")
    with pytest.raises(SlfnError, match="sums=True"):
        load(tmp_path / "model.npz").partial_fit(X, Y)
    with pytest.warns(SlfnWarning, match="constant in the first rows"):
        SLFNClassifier("elm").partial_fit(X[:5], Y[:5]).partial_fit(X, Y)
