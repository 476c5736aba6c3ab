"""A file that is streamed gives the model of the same file in memory."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from slfn.core.rows.watching import watching_passes
from slfn.data.config import DataConfig
from slfn.data.loading import load
from slfn.data.readers import parquet
from slfn.data.splits import SplitConfig
from slfn.errors import SlfnError
from slfn.fit import fitting
from slfn.settings.settings import Settings

FULL_BATCH = ["elm", "ei_elm", "usua", "usa", "a_usa", "wa_usa", "lbfgs"]
X = np.random.default_rng(0).normal(size=(12_000, 3))
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=np.sin(X[:, 0]) + X[:, 1] * X[:, 2])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streamed")
    np.save(folder / "rows.npy", TABLE.to_numpy())
    TABLE.to_csv(folder / "rows.csv", index=False)
    TABLE.to_parquet(folder / "rows.parquet", row_group_size=5000)
    (folder / "parts").mkdir()
    for number, (start, stop) in enumerate([(0, 700), (700, 9000), (9000, None)]):
        TABLE[start:stop].to_parquet(folder / "parts" / f"part-{number}.parquet", index=False)
    return folder


def predictions(path, stream, rows=X, **keys):
    data = load(DataConfig(name="file", path=str(path), stream=stream), SplitConfig(), seed=0)
    assert data.train.place == ("disk" if stream else "memory")
    settings = Settings(**{"hidden": 8, "epochs": 3, "dtype": "float64"} | keys)
    model = fitting.fit(settings, fitting.TrainingData(data.train, data.val, data.task)).model
    return model.predict(TABLE if model.encoder else rows)[:, 0]


@pytest.mark.parametrize("solver", ["cholesky", "qr"])
@pytest.mark.parametrize("algo", FULL_BATCH)
def test_every_full_batch_algorithm(folder, algo, solver):
    streamed, held = (predictions(folder / "rows.npy", s, algo=algo, solver=solver) for s in (True, False))
    np.testing.assert_allclose(streamed, held, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "parts"])
def test_every_format(folder, name):
    expected = predictions(folder / "rows.parquet", False, algo="wa_usa")
    np.testing.assert_allclose(predictions(folder / name, True, algo="wa_usa"), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("free_bytes", [10**12, 10**6])
def test_parquet_is_decoded_once_if_the_disk_has_room(folder, tmp_path, monkeypatch, free_bytes):
    expected = predictions(folder / "rows.parquet", False, algo="elm")
    path = shutil.copy(folder / "rows.parquet", tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_bytes))
    load(DataConfig(name="file", path=path, stream=True), SplitConfig(), seed=0)
    decoded, decode = [], parquet.from_arrow
    monkeypatch.setattr(parquet, "from_arrow", lambda batch: decoded.append(batch) or decode(batch))
    np.testing.assert_allclose(predictions(path, True, algo="elm"), expected, rtol=0, atol=1e-6)
    assert bool(decoded) == (free_bytes == 10**6)


def test_passes_over_a_file_are_reported_and_a_split_is_made_once(folder, tmp_path):
    config = DataConfig(name="file", path=shutil.copy(folder / "rows.npy", tmp_path), stream=True)
    reports = []
    with watching_passes(lambda *report: reports.append(report)):
        data = load(config, SplitConfig(), seed=0)
    assert reports[:7] == [*((1, block) for block in range(1, 7)), (2, 1)]
    assert load(config, SplitConfig(), seed=0) is data
    assert load(config, SplitConfig(), seed=1) is not data


@pytest.mark.parametrize("algo", ["ei_elm", "wa_usa"])
def test_rows_of_mostly_zeros_in_float32(tmp_path, algo):
    rows = np.random.default_rng(0).poisson(0.05, (5000, 80)).astype(np.float64)
    np.save(tmp_path / "counts.npy", np.c_[rows, np.sqrt(rows[:, :9].sum(axis=1))])
    keys = {"algo": algo, "rows": rows, "dtype": "float32", "hidden": 24}
    np.testing.assert_array_equal(*(predictions(tmp_path / "counts.npy", s, **keys) for s in (True, False)))


@pytest.mark.parametrize("solver", ["cholesky", "qr"])
def test_adam_learns_from_a_stream(folder, solver):
    streamed = predictions(folder / "rows.npy", True, algo="adam", solver=solver, hidden=32, epochs=20)
    assert np.std(streamed - TABLE["y"]) < 0.3 * TABLE["y"].std()


def test_a_solver_that_needs_all_rows_is_refused(folder):
    with pytest.raises(SlfnError, match="svd"):
        predictions(folder / "rows.npy", True, algo="elm", solver="svd")
