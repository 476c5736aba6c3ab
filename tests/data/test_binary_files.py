import pickle
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file

from slfn.core.rows.blocks import CHUNK_ROWS
from slfn.fit.fitting import TrainingData, fit
from slfn.settings.settings import Settings

ROWS = 2 * CHUNK_ROWS + 77


@pytest.fixture(scope="module")
def matrix():
    X = np.random.default_rng(0).normal(size=(ROWS, 3)).round(4)
    return np.column_stack([X, X[:, 0] > X[:, 1]])


def write_folder(path, matrix):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for index, part in enumerate(np.array_split(matrix, 12)):
        pd.DataFrame(part, columns=list("abcy")).to_parquet(
            path / f"part.{index}.parquet", row_group_size=100
        )


WRITERS = {
    "rows.npy": np.save,
    "fortran.npy": lambda path, m: np.save(path, np.asfortranarray(m, ">f8")),
    "rows.csv": lambda path, m: pd.DataFrame(m, columns=list("abcy")).to_csv(path, index=False),
    "rows.parquet": lambda path, m: pd.DataFrame(m, np.arange(ROWS) ** 2, list("abcy")).to_parquet(path),
    "folder": write_folder,
    "rows.npz": lambda path, m: np.savez(path, X=m[:, :-1], y=m[:, -1]),
    "one.npz": np.savez,
    "one-based": lambda path, m: dump_svmlight_file(m[:, :-1], m[:, -1], str(path), zero_based=False),
    "zero-based.txt": lambda path, m: dump_svmlight_file(m[:, :-1], m[:, -1], str(path), comment="note"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(read, tmp_path, matrix, name):
    np.save(tmp_path / "reference.npy", matrix)
    WRITERS[name](tmp_path / name, matrix)
    loaded = read(tmp_path / name)
    loaded.assert_same(read(tmp_path / "reference.npy"))
    assert sorted(np.hstack([loaded.X, loaded.y]).tolist()) == sorted(matrix.tolist())


@pytest.mark.parametrize("name", ["rows.npy", "rows.csv", "folder"])
def test_a_streamed_fit_equals_one_in_memory(read, tmp_path, matrix, name):
    WRITERS[name](tmp_path / name, matrix)
    held, streamed = (read(tmp_path / name, stream=stream).dataset for stream in (False, True))
    assert (held.train.place, streamed.train.place) == ("memory", "disk")
    assert streamed.train.reduce(lambda chunk: [chunk.start]) == [0, CHUNK_ROWS, 2 * CHUNK_ROWS]
    pickle.dumps((streamed.train.steps, next(iter(streamed.train.read()))))
    settings = Settings(algo="usa", hidden=8, epochs=2)
    first, second = (
        fit(settings, TrainingData(d.train, d.val, d.task)).model.network for d in (held, streamed)
    )
    np.testing.assert_array_equal(first.U, second.U)


def test_a_file_that_is_large_for_the_machine_is_streamed(read, refusal, tmp_path, matrix, monkeypatch):
    monkeypatch.setattr("slfn.data.user_files.MEMORY_SHARE", 1e-9)
    for name in ("rows.npy", "rows.npz"):
        WRITERS[name](tmp_path / name, matrix)
    assert read(tmp_path / "rows.npy").dataset.train.place == "disk"
    assert "cannot be streamed" in refusal(tmp_path / "rows.npz", stream=True)


def test_parquet_keeps_types_and_partitions(read, save, orders, tmp_path):
    orders.assign(day=orders["day"].dt.date, tags=[[1]] * 80).to_parquet(tmp_path / "a.parquet")
    read(tmp_path / "a.parquet").assert_same(read(save(orders.to_csv(index=False))))
    orders.to_parquet(tmp_path / "parts", partition_cols=["city"])
    for stream in (False, True):
        assert sorted(read(tmp_path / "parts", target="city", stream=stream).y[:, 0]) == sorted(
            orders["city"]
        )


def test_a_folder_whose_files_differ_is_refused(refusal, orders, tmp_path):
    orders.to_parquet(tmp_path / "1.parquet")
    orders.drop(columns="city").to_parquet(tmp_path / "2.parquet")
    assert "2.parquet lacks 'city'" in refusal(tmp_path)


def test_a_target_in_the_middle_and_gaps_in_a_matrix(read, refusal, tmp_path, matrix):
    holed = matrix.copy()
    holed[3000, 1] = np.nan
    np.save(path := tmp_path / "a.npy", holed)
    loaded = read(path, target=1)
    assert sorted(loaded.X.tolist()) == sorted(np.delete(matrix[:, [0, 2, 3]], 3000, axis=0).tolist())
    holed[3000, 1] = np.inf
    np.save(path, holed)
    assert "row 3000, column 1" in refusal(path)


def test_npz_images_text_labels_and_objects(read, refusal, tmp_path):
    np.savez(tmp_path / "a.npz", images=np.ones((40, 2, 3), np.uint8), labels=["cat", "dog"] * 20)
    loaded = read(tmp_path / "a.npz")
    assert (loaded.X.shape, loaded.dataset.image_shape, set(loaded.y[:, 0])) == (
        (40, 6),
        (2, 3),
        {"cat", "dog"},
    )
    np.savez(tmp_path / "b.npz", X=np.array([[{}]]), y=[1])
    assert "without Python objects" in refusal(tmp_path / "b.npz")


def test_a_libsvm_test_file_takes_the_training_width(read, refusal, save):
    path = save("+1 0:1 2:3\n-1 1:2\n" * 20, "train")
    assert read(path, test_path=str(save("+1 1:5\n-1 2:6 9:1\n", "test"))).X[-2:].tolist() == [
        [0, 5, 0],
        [0, 0, 6],
    ]
    assert "bad, row 41 is not LIBSVM" in refusal(save(path.read_text() + "1 3:1 2:1\n", "bad"))


def test_wide_parquet_read_in_bands_of_columns(read, orders, tmp_path, monkeypatch):
    monkeypatch.setattr("slfn.data.readers.parquet.BAND_COLUMNS", 2)
    monkeypatch.setattr("slfn.data.readers.parquet.GROUP_BYTES", 1)
    orders.sample(ROWS, replace=True, random_state=0).to_parquet(tmp_path, partition_cols=["late"])
    read(tmp_path, stream=True).assert_same(read(tmp_path, stream=False))


def test_an_index_or_a_partition_key_is_never_the_default_target(read, orders, tmp_path):
    orders.set_index(["code", "day"]).to_parquet(tmp_path / "a.parquet")
    orders.to_parquet(tmp_path / "parts", partition_cols=["city"])
    for path in (tmp_path / "a.parquet", tmp_path / "parts"):
        loaded = read(path)
        assert (loaded.dataset.target_names, set(loaded.encoder.names)) == (["late"], set(orders) - {"late"})


def test_a_folder_that_gains_a_column_names_it(refusal, orders, tmp_path):
    orders.drop(columns="city").to_parquet(tmp_path / "1.parquet")
    orders.to_parquet(tmp_path / "2.parquet")
    assert "1.parquet lacks 'city'" in refusal(tmp_path)


def test_parquets_rarer_types(read, tmp_path):
    columns = {
        "photo": [b"\xff\xfe"] * 40,
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((40, 2, 2))),
        "ends": pa.array([datetime(9999, 12, 31), datetime(2024, 1, 1)] * 20, pa.timestamp("us")),
        "price": [Decimal("1.234"), Decimal("987.000")] * 20,
        "y": [2**60 + 1, 2**60 + 2, 2**60 + 3, None] * 10,
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    loaded = read(path)
    assert "without the nested or binary 'photo', 'tensor'" in loaded.notes
    assert (loaded.numbers["ends"].max(), loaded.numbers["price"][0]) == (253_402_214_400, 1.234)
    assert set(loaded.y[:, 0].tolist()) == set(columns["y"][:3])


def test_parquet_declares_categories_and_missing_values(read, tmp_path):
    frame = pd.DataFrame({"zone": pd.Categorical([1, 2, 3, 4] * 15), "y": ["NA", "EU", None] * 20})
    frame.to_parquet(path := tmp_path / "a.parquet")
    loaded = read(path)
    assert (loaded.encoder.width, set(loaded.y[:, 0])) == (4, {"NA", "EU"})


def test_libsvm_that_cannot_fit_is_refused_with_its_need(refusal, save, monkeypatch):
    monkeypatch.setattr("slfn.data.readers.libsvm.total_memory", lambda: 64e9)
    assert "9,999,999 features, which need about 480.0 GB" in refusal(
        save("1 1:1\n0 9999999:1\n" * 1000, "a")
    )
