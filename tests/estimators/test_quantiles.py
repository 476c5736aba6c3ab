"""Several quantiles in one fit: each covers its share, they never cross, and every way to predict agrees."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.base import clone
from sklearn.metrics import r2_score

from slfn import SlfnError, SLFNRegressor, load
from slfn.export import export_model
from slfn.model.answer_table import AnswerTable

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")

LEVELS = [0.1, 0.5, 0.9]


def growing_noise(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(size=(rows, 3)), columns=["a", "b", "c"])
    return X, 20 + 4 * X.a + (0.2 + 2 * X.b) * rng.normal(size=rows)


def regressor(levels=LEVELS, **settings):
    return SLFNRegressor(loss="quantile", **settings).set_params(loss__level=levels)


@pytest.fixture(scope="module")
def crowded():
    """A model whose levels are so close that its raw outputs cross."""
    X, y = growing_noise(200, 0)
    return regressor([0.48, 0.5, 0.52], algo="adam", hidden=16, epochs=3).fit(X, y)


@pytest.mark.parametrize("settings", [{}, {"algo": "lbfgs", "hidden": 8}, {"target_scale": "log"}])
def test_each_level_follows_its_true_quantile(settings):
    (X, y), (new, truth) = growing_noise(3000, 0), growing_noise(8000, 1)
    predicted = regressor(**settings).fit(X, y).predict(new)
    expected = (20 + 4 * new.a).to_numpy()[:, None] + np.outer(0.2 + 2 * new.b, norm.ppf(LEVELS))
    assert np.abs(predicted - expected).mean() < 0.2  # a band of constant width is 0.43 off
    assert (truth.to_numpy()[:, None] <= predicted).mean(axis=0) == pytest.approx(LEVELS, abs=0.025)


def test_quantiles_hold_on_later_rows():
    """The refit on the latest rows holds none out, and would put the quantiles too close together."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 12))).add_prefix("x")
    X["hour"] = pd.date_range("2020", periods=4000, freq="h")
    y = (X.x0 + rng.normal(size=4000)).to_numpy()
    predicted = regressor().fit(X[:1500], y[:1500]).predict(X[1500:])
    lowest, _, highest = (y[1500:, None] <= predicted).mean(axis=0)
    assert [lowest, highest] == pytest.approx([0.1, 0.9], abs=0.025)


def test_quantiles_never_cross(crowded):
    X = 6 * growing_noise(500, 1)[0] - 3
    assert (np.diff(crowded.model_.outputs(X)) < 0).any()
    assert (np.diff(crowded.predict(X)) >= 0).all()


def test_a_model_file_keeps_the_levels(tmp_path, crowded):
    X, y = growing_noise(100, 1)
    crowded.save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    np.testing.assert_array_equal(model.predict(X), crowded.predict(X))
    assert AnswerTable(model.model_).header == ["prediction_0.48", "prediction_0.5", "prediction_0.52"]
    assert clone(model).fit(X, y).predict(X).shape == (100, 3)


@pytest.mark.parametrize("name", ["model.c", "model.onnx"])
def test_an_export_sorts_its_quantiles_too(tmp_path, crowded, name):
    rows = 6 * growing_noise(500, 1)[0] - 3
    assert export_model(crowded.model_, tmp_path / name, rows=rows).difference.largest < 1e-4


def test_the_score_is_that_of_the_level_nearest_the_median():
    X, y = growing_noise(200, 0)
    model = regressor([0.1, 0.2, 0.6], algo="lbfgs", hidden=4, epochs=5).fit(X, y)
    assert model.score(X, y) == pytest.approx(r2_score(y, model.predict(X)[:, 2]))


def test_what_several_quantiles_cannot_do_is_refused(crowded):
    X, y = growing_noise(100, 0)
    with pytest.raises(SlfnError, match="two of its levels"):
        crowded.predict_interval(X)
    with pytest.raises(SlfnError, match="one target, but there are 2"):
        regressor().fit(X, np.c_[y, y])
