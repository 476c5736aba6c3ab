import io
import itertools
import json
import pickle
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from slfn import SLFNClassifier, SlfnError, SLFNRegressor, load
from slfn.activations import Tanh
from slfn.model import file as modelfile

FIXTURES = Path(__file__).parents[1] / "fixtures" / "model-format-1"
X = np.random.default_rng(0).normal(size=(200, 4))
SIDE = (X[:, 0] > 0).astype(int)


def elm(kind=SLFNClassifier, **keys):
    return kind(algo="elm", hidden=8, random_state=0, **keys)


@pytest.fixture
def saved(tmp_path):
    elm().fit(X, SIDE).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, header=None, **changes):
    with np.load(path) as stored:
        arrays = dict(stored)
    edited = json.loads(arrays["header"].tobytes()) | (header or {})
    arrays |= {"header": np.frombuffer(json.dumps(edited).encode(), np.uint8)} | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 7], np.int8),
        np.array([-1.0, 2.0]),
        np.array([False, True]),
        np.array(["3", "é\n"]),
        np.array(["no", "yes"], object),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_with_their_type(tmp_path, labels):
    fitted = elm().fit(X, labels[SIDE])
    fitted.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X), strict=True)
    np.testing.assert_array_equal(loaded.classes_, labels, strict=True)
    np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))


def test_a_table_model_predicts_the_same_from_exactly_the_path_given(tmp_path, make_table):
    frame, y = make_table(300)
    fitted = elm(SLFNRegressor, activation="gaussian", subspace=4).fit(frame, np.column_stack([y, 1e6 - y]))
    fitted.save(tmp_path / "no extension")
    assert [path.name for path in tmp_path.iterdir()] == ["no extension"]
    np.testing.assert_array_equal(load(tmp_path / "no extension").predict(frame), fitted.predict(frame))


def test_sums_are_saved_only_on_request(tmp_path):
    fitted = elm().fit(X, SIDE)
    fitted.save(tmp_path / "without")
    fitted.save(tmp_path / "with", sums=True)
    assert modelfile.load_model(tmp_path / "without").sums is None
    np.testing.assert_array_equal(modelfile.load_model(tmp_path / "with").sums.gram, fitted.model_.sums.gram)


@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_files_of_format_1_still_give_their_predictions(name):
    rows = pd.read_csv(FIXTURES / f"{name}.csv")
    expected = rows.pop("expected").to_numpy()
    if name == "classifier":
        model = load(FIXTURES / "classifier.npz")
        np.testing.assert_array_equal(model.predict(rows), expected)
        np.testing.assert_allclose(model.predict_proba(rows).max(axis=1), rows["confidence"], atol=1e-6)
    else:
        model = load(FIXTURES / "regressor.npz")
        np.testing.assert_allclose(model.predict(rows.to_numpy()), expected, atol=1e-6)
        assert model.model_.sums.rows == 200


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(where=st.floats(0, 1, exclude_max=True), flip=st.integers(1, 255))
def test_a_cut_file_is_refused_and_a_changed_byte_never_changes_a_prediction(saved, where, flip):
    content, broken = bytearray(saved.read_bytes()), saved.with_name("broken.npz")
    place = int(where * len(content))
    broken.write_bytes(content[:place])
    with pytest.raises(SlfnError, match="cut short"):
        load(broken)
    content[place] ^= flip
    broken.write_bytes(content)
    try:
        loaded = load(broken)
    except SlfnError:
        return
    np.testing.assert_array_equal(loaded.predict_proba(X), load(saved).predict_proba(X))


@pytest.mark.parametrize("version", [2, 3])
def test_no_flipped_bit_in_the_zip_directory_hides_an_array(tmp_path, version):
    path = tmp_path / "model.npz"
    elm(SLFNRegressor).fit(X, X[:, 0]).save(path)
    rewrite(path, slfn_format=np.array(version))
    content, arrays = path.read_bytes(), set(modelfile._read(path))
    entries = [match.start() for match in re.finditer(b"PK\x01\x02", content)]
    lengths = [entry + offset for entry in entries for offset in range(28, 34)]
    name_endings = [content.index(b".npy", entry) + 3 for entry in entries]
    for place, bit in itertools.product(lengths + name_endings, range(8)):
        flipped = bytearray(content)
        flipped[place] ^= 1 << bit
        path.write_bytes(flipped)
        with suppress(SlfnError):
            load(path)
            assert set(modelfile._read(path)) == arrays


@pytest.mark.parametrize("name", ["stream", "sums", "table", "threshold"])
def test_a_file_of_format_2_that_lost_any_one_array_is_refused(tmp_path, name):
    with np.load(FIXTURES.with_name("model-format-2") / f"{name}.npz") as stored:
        arrays = dict(stored)
    for lost in arrays:
        np.savez(tmp_path / "model.npz", **{name: arrays[name] for name in arrays if name != lost})
        with pytest.raises(SlfnError):
            load(tmp_path / "model.npz")


def test_foreign_and_missing_files_are_refused(tmp_path):
    np.savez(tmp_path / "data.npz", X=X)
    np.save(tmp_path / "array.npy", X)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({}))
    for path in tmp_path.iterdir():
        with pytest.raises(SlfnError, match=f"{path.name} is not a slfn model"):
            load(path)
    with pytest.raises(SlfnError, match="No such file"):
        load(tmp_path / "absent.npz")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slfn_format": np.array(4), "W": None}, "version 4.*Upgrade slfn"),
        ({"W": None}, "'W' is missing"),
        ({"fence_low": None, "fence_high": None}, "'fence_high' is missing"),
        ({"target_log": np.array([True])}, "'target_log' does not belong"),
        ({"W": np.zeros((3, 8))}, "W has shape"),
        ({"U": np.full((9, 2), np.nan)}, "not finite"),
        ({"U": np.array([{}], object)}, "damaged.*pickle"),
        ({"input_scale": np.ones(1)}, "input_scale has shape"),
        ({"labels_0": np.arange(3)}, "U has shape"),
        ({"header": {"sharpness": -1}}, "sharpness"),
        (
            {"header": {"activation": {"name": "os", "options": {}, "origin": "pack 1.0"}}},
            "os, from pack 1.0",
        ),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_in_one_line(saved, changes, message):
    rewrite(saved, **changes)
    with pytest.raises(SlfnError, match=message) as refusal:
        load(saved)
    assert "\n" not in str(refusal.value)


def test_sizes_are_checked_before_anything_is_unpacked(saved, monkeypatch):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(claim, {"descr": "<f8", "fortran_order": False, "shape": (2**50,)})
    rewrite(saved, W=None)
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("W.npy", claim.getvalue())
    with pytest.raises(SlfnError, match="damaged"):
        load(saved)
    monkeypatch.setattr(modelfile, "MAX_BYTES", 100)
    with pytest.raises(SlfnError, match="too large"):
        load(saved)


def test_only_the_activation_need_be_installed(saved):
    expected, params = load(saved).predict(X), modelfile.load_model(saved).params
    rewrite(saved, {"params": params | {"algo": "gone", "algo.rate": 2, "solver": "gone", "init": "gone"}})
    np.testing.assert_array_equal(load(saved).predict(X), expected)


def test_an_activation_that_is_not_installed_is_refused_at_save(saved):
    @dataclass
    class Steeper(Tanh):
        def value(self, Z):
            return np.tanh(2 * Z)

    before = saved.read_bytes()
    with pytest.raises(SlfnError, match="Steeper is not an installed plugin"):
        elm(activation=Steeper()).fit(X, SIDE).save(saved)
    assert saved.read_bytes() == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fence_low": np.zeros(3)}, "fence_low has shape"),
        ({"fence_low": np.full(4, 1e9)}, "fence_high leave no room"),
        ({"spread_0_columns": np.array([5])}, "points outside 0 to 4"),
        ({"spread_0_coverages": np.array([0.9, 0.1])}, "do not rise"),
        ({"sums_shift": np.zeros(3)}, "sums_shift has shape"),
    ],
)
def test_each_part_checks_its_own_arrays(tmp_path, changes, message):
    elm(SLFNRegressor).fit(X, X[:, 0]).save(tmp_path / "model.npz", sums=True)
    rewrite(tmp_path / "model.npz", **changes)
    with pytest.raises(SlfnError, match=message):
        load(tmp_path / "model.npz")


def test_a_file_of_format_1_is_saved_in_the_current_format_and_predicts_the_same(tmp_path):
    rows, model = pd.read_csv(FIXTURES / "classifier.csv"), load(FIXTURES / "classifier.npz")
    model.save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as stored:
        assert stored["slfn_format"] == 3
    np.testing.assert_array_equal(load(tmp_path / "model.npz").predict_proba(rows), model.predict_proba(rows))
