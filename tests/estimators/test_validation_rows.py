"""`X_val` and `y_val` take the place of the rows that a fit would hold out."""

import numpy as np
import pandas as pd
import pytest

from slfn import SLFNClassifier, SlfnError, SLFNRegressor

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")


def wave(rows, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(-3, 3, rows), "kind": rng.choice(["a", "b"], rows)})
    return X, 3 * np.sin(X.x) + (X.kind == "a") + rng.normal(0, noise, rows)


@pytest.mark.parametrize("algo", ["auto", "adam"])
def test_they_govern_early_stopping(algo):
    """Validation rows that contradict the training rows stop training before it has learned the wave."""
    (X, y), (X_val, y_val) = wave(600, 0), wave(200, 1)
    model = SLFNRegressor(algo, encoding="piecewise", direct=False)
    agreeing = model.fit(X, y, X_val=X_val, y_val=y_val).score(X, y)
    opposed = model.fit(X, y, X_val=X_val, y_val=-y_val).score(X, y)
    assert agreeing > 0.95
    assert opposed < agreeing - 0.005
    assert model.stop_reason_ == "patience"


def test_the_history_has_their_error():
    (X, y), (X_val, y_val) = wave(300, 0), wave(200, 1, noise=2)
    model = SLFNRegressor("lbfgs", hidden=8, epochs=10).fit(X, y, X_val=X_val, y_val=y_val)
    error = np.sqrt(np.mean((model.predict(X_val) - y_val) ** 2))
    assert pytest.approx(error, rel=1e-6) in [epoch["val_error"] for epoch in model.history_]


def test_they_set_the_intervals():
    (X, y), (X_val, y_val), (new, truth) = wave(600, 0), wave(1000, 1, noise=2), wave(2000, 2, noise=2)
    lower, upper = SLFNRegressor().fit(X, y, X_val=X_val, y_val=y_val).predict_interval(new)
    assert np.mean((lower <= truth) & (truth <= upper)) == pytest.approx(0.9, abs=0.03)


def test_their_weights_count():
    (X, y), (X_val, y_val) = wave(400, 0), wave(400, 1)
    is_sound = np.arange(400) < 200
    weighted = SLFNRegressor().fit(
        X, y, X_val=X_val, y_val=y_val + 9 * ~is_sound, sample_weight_val=1.0 * is_sound
    )
    plain = SLFNRegressor().fit(X, y, X_val=X_val[:200], y_val=y_val[:200])
    np.testing.assert_allclose(weighted.predict(X), plain.predict(X), atol=1e-3)


def test_a_classifier_matches_their_columns_by_name():
    (X, y), (X_val, y_val) = wave(400, 0), wave(200, 1)
    model = SLFNClassifier().fit(X, y > 0, X_val=X_val[["kind", "x"]], y_val=y_val > 0)
    assert model.score(X_val, y_val > 0) > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_val": None}, "X_val and y_val go together"),
        ({"X_val": None}, "X_val and y_val go together"),
        ({"y_val": np.zeros(7)}, "X_val has 50, y_val has 7"),
        ({"y_val": np.zeros((50, 2))}, "y_val has 2 targets"),
        ({"X_val": np.zeros((50, 5))}, "X_val has 5 columns"),
    ],
)
def test_rows_that_do_not_match_are_refused(change, message):
    X, y = np.random.default_rng(0).normal(size=(50, 2)), np.arange(50.0)
    with pytest.raises(SlfnError, match=message):
        SLFNRegressor().fit(X, y, **({"X_val": X, "y_val": y} | change))
