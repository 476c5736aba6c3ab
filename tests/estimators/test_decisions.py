"""Probabilities, thresholds and intervals must hold on new rows."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss

from slfn import SLFNClassifier, SlfnError, SLFNRegressor, load
from slfn.calibration import conformal
from slfn.calibration.conformal import intervals_from

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")


def coin_flips(rows, offset, signal, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 12))
    return X, rng.random(rows) < 1 / (1 + np.exp(-offset - signal * X[:, 0]))


def uneven_noise(rows, seed):
    """The noise follows a column that the mean does not depend on."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 4))
    return X, 3 * X[:, 0] + rng.normal(size=rows) * (0.2 + np.abs(X[:, 1]))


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


@pytest.mark.parametrize("algo", ["auto", "elm", "ei_elm", "wa_usa", "lbfgs"])
def test_intervals_cover_and_widen_with_the_noise(tmp_path, algo):
    (X, y), (new, truth) = uneven_noise(2500, 0), uneven_noise(4000, 1)
    SLFNRegressor(algo, hidden="auto" if algo == "auto" else 12).fit(X, y).save(tmp_path / "model.npz")
    lower, upper = load(tmp_path / "model.npz").predict_interval(new, coverage=0.9)
    assert 0.86 < ((lower <= truth) & (truth <= upper)).mean() < 0.94
    noisy, quiet = np.abs(new[:, 1]) > 0.7, np.abs(new[:, 1]) < 0.3
    assert (upper - lower)[noisy].mean() > 1.6 * (upper - lower)[quiet].mean()


def test_intervals_wait_until_needed_and_outlast_the_rows(monkeypatch):
    (X, y), (new, _) = uneven_noise(500, 0), uneven_noise(20, 1)
    expected = SLFNRegressor("elm", hidden=12).fit(X, y).predict_interval(new)
    with monkeypatch.context() as patch:
        patch.delattr(conformal, "intervals_from")
        model = SLFNRegressor("elm", hidden=12).fit(X, y)
        model.predict(new)
    X[:], y[:] = 0, 0
    np.testing.assert_array_equal(model.predict_interval(new), expected)


def test_a_pickle_has_the_intervals_and_none_of_the_rows():
    X, y = uneven_noise(500, 0)
    model = SLFNRegressor("elm", hidden=12).fit(X, y)
    pickled = pickle.dumps(model)
    assert sum(value.tobytes() in pickled for value in X.ravel()) < 30  # a few are knots
    np.testing.assert_array_equal(pickle.loads(pickled).predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_coverage_is_right_on_average_with_few_held_out_rows(coverage):
    new, truth = uneven_noise(2000, 0)
    shares = []
    for seed in range(1, 151):
        X, y = uneven_noise(59, seed)
        intervals = intervals_from(X, 3 * X[:, :1], y[:, None], np.ones(59))
        half = intervals.multipliers(coverage) * intervals.spreads_at(new, 3 * new[:, :1])
        shares.append(np.mean(np.abs(truth - 3 * new[:, 0]) <= half[:, 0]))
    assert np.mean(shares) == pytest.approx(coverage, abs=0.015)


def test_intervals_that_cannot_be_promised_are_refused():
    X, y = uneven_noise(60, 0)
    model = SLFNRegressor("elm", hidden=4).fit(X, np.c_[y, -y])
    assert [bound.shape for bound in model.predict_interval(X)] == [(60, 2)] * 2
    with pytest.raises(SlfnError, match=r"Ask for at most 0\.9836"):
        model.predict_interval(X, 0.99)
    with pytest.raises(SlfnError, match="coverage=90 is not valid"):
        model.predict_interval(X, 90)
    with pytest.raises(SlfnError, match="no intervals"):
        SLFNRegressor("wa_usa", hidden=4, epochs=2, patience=None).fit(X, y).predict_interval(X)


def test_a_spread_that_was_chosen_by_chance_does_not_narrow_the_intervals(monkeypatch):
    monkeypatch.setattr(conformal, "_selected", lambda bases, *_: list(range(3)))
    rng, shares = np.random.default_rng(0), []
    for _ in range(100):
        X, y, zeros = rng.normal(size=(1099, 40)), rng.normal(size=(1099, 1)), np.zeros((1099, 1))
        intervals = intervals_from(X[:99], zeros[:99], y[:99], np.ones(99))
        half = intervals.multipliers(0.9) * intervals.spreads_at(X[99:], zeros[99:])
        shares.append(np.mean(np.abs(y[99:]) <= half))
    assert 0.893 < np.mean(shares) < 0.93
