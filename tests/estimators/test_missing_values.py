"""Arrays take NaN as tables do."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from slfn import SLFNRegressor, SlfnWarning, load
from slfn.baselines.fitting import fit as fit_baseline
from slfn.core.rows.blocks import chunks_of
from slfn.export import export_model
from slfn.registry import create
from slfn.settings.settings import Settings
from slfn.training.data import TrainingData

rng = np.random.default_rng(0)
COMPLETE = rng.normal(5, 1, size=(1200, 3))
X = COMPLETE.copy()
X[rng.random(1200) < 0.1, 0] = np.nan
Y = np.nan_to_num(X[:, 0], nan=9) + X[:, 1]


def rmse(predictions):
    return np.sqrt(np.mean((predictions - Y) ** 2))


def assert_exports_agree(model, folder):
    model.save(folder / "model.npz")
    expected = model.predict(X)
    np.testing.assert_array_equal(load(folder / "model.npz").predict(X), expected)
    for name in "model.c", "model.onnx":
        export_model(folder / "model.npz", folder / name, rows=X)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    np.testing.assert_allclose(session.run(None, {"X": X.astype(np.float32)})[0], expected, atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"members": 2, "epochs": 10},
        {"algo": "elm", "hidden": 16},
        {"algo": "wa_usa", "hidden": 8, "epochs": 5},
        {"algo": "lbfgs", "hidden": "smallest", "epochs": 10},
    ],
)
def test_an_array_with_nan_fits_as_its_table_does(settings, tmp_path):
    model, table = SLFNRegressor(**settings).fit(X, Y), pd.DataFrame(X)
    expected = SLFNRegressor(**settings).fit(table, Y).predict(table)
    np.testing.assert_allclose(model.predict(X), expected, atol=0.05)
    assert model.n_features_in_ == 3
    assert not hasattr(model, "feature_names_in_")
    assert_exports_agree(model, tmp_path)


@pytest.mark.parametrize("settings", [{"members": 2, "epochs": 5}, {"algo": "elm", "scaling": "none"}])
def test_nan_that_training_never_saw_is_the_mean(settings, tmp_path):
    model = SLFNRegressor(**settings).fit(COMPLETE, COMPLETE.sum(axis=1))
    filled = np.where(np.isnan(X), COMPLETE.mean(axis=0), X)
    with pytest.warns(SlfnWarning, match="never was in training"):  # noqa: PT031
        np.testing.assert_allclose(model.predict_interval(X), model.predict_interval(filled), atol=1e-3)
        assert_exports_agree(model, tmp_path)


def test_a_column_transformer_or_a_sparse_matrix_can_bring_nan():
    scaler = make_column_transformer((StandardScaler(), [0, 1]))
    assert rmse(make_pipeline(scaler, SLFNRegressor("elm", hidden=32)).fit(X, Y).predict(X)) < 0.1
    assert rmse(SLFNRegressor("elm", hidden=32).fit(sp.csr_array(X), Y).predict(sp.csr_array(X))) < 0.1


@pytest.mark.parametrize(("complete_rows", "batch"), [(0, 10), (600, 10), (600, 100)])
def test_a_stream_learns_what_nan_means(complete_rows, batch, tmp_path):
    model = SLFNRegressor("elm", hidden=32)
    if complete_rows:
        model.partial_fit(COMPLETE[:complete_rows], COMPLETE[:complete_rows, :2].sum(axis=1))
    for start in range(0, len(X), batch):
        model.partial_fit(X[start : start + batch], Y[start : start + batch])
        if start == 100:
            model.save(tmp_path / "model.npz", sums=True)
            model = load(tmp_path / "model.npz")
    assert rmse(model.predict(X)) < 0.3


@pytest.mark.parametrize("algo", ["linear", "boosted_trees"])
def test_a_baseline_takes_nan(algo):
    data = TrainingData(chunks_of(X, Y), None, "regression")
    predictor = fit_baseline(Settings(create("algo", algo)), data).predictor
    assert rmse(predictor.answer(X).predictions[:, 0]) < 0.3


def test_scikit_learns_conventions_for_bare_arrays_and_booleans():
    model = SLFNRegressor("elm", hidden=4, output_bias=np.True_).fit(pd.DataFrame(X, columns=[*"abc"]), Y)
    assert model.params_["output_bias"] is True
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        model.predict(X)
