"""Probabilities and thresholds must hold on new rows."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss

from slfn import SLFNClassifier, SlfnError, load

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")


def coin_flips(rows, offset, signal, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 12))
    return X, rng.random(rows) < 1 / (1 + np.exp(-offset - signal * X[:, 0]))


@pytest.mark.parametrize("offset", [-0.8, -2])
def test_a_small_noisy_table_gives_no_false_confidence(offset):
    X, y = coin_flips(3200, offset, 0.3)
    found = SLFNClassifier().fit(X[:200], y[:200]).predict_proba(X[200:])
    assert log_loss(y[200:], found) < 1.05 * log_loss(y[200:], np.full(3000, y[:200].mean()))


@pytest.mark.parametrize(
    ("metric", "score"), [("f1", f1_score), ("balanced_accuracy", balanced_accuracy_score)]
)
@pytest.mark.parametrize("keys", [{"algo": "elm"}, {"algo": "adam", "epochs": 10}])
def test_a_tuned_threshold_comes_near_the_best_on_new_rows(keys, metric, score):
    X, y = coin_flips(8000, -3, 1.5)
    model = SLFNClassifier(hidden=16, metric=metric, **keys).fit(X[:3000], y[:3000])
    P = model.predict_proba(X[3000:])[:, 1]
    best = max(score(y[3000:], cut <= P) for cut in np.quantile(P, np.linspace(0.5, 0.99, 15)))
    assert score(y[3000:], model.predict(X[3000:])) > best - 0.03 > score(y[3000:], P >= 0.5)


def test_a_threshold_is_saved_and_leaves_the_probabilities_alone(tmp_path):
    X, y = coin_flips(300, 0, 1)
    labels = np.array(["no", "yes"])[y * 1]
    SLFNClassifier("elm", hidden=8, threshold=0.3).fit(X, labels).save(tmp_path / "model.npz")
    model, P = load(tmp_path / "model.npz"), SLFNClassifier("elm", hidden=8).fit(X, labels).predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(X), P)
    np.testing.assert_array_equal(model.predict(X) == "yes", P[:, 1] >= 0.3)
    with pytest.raises(SlfnError, match="threshold is for one target with two classes"):
        model.fit(X, np.arange(300) % 3)
