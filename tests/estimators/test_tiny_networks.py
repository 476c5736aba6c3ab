"""`patch`, `image_side`, `bits`, `algo.distort` and `max_bytes`, as a user meets them."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.datasets import load_digits, make_friedman1

import slfn
from slfn import SLFNClassifier, SlfnError, SLFNRegressor
from slfn.export import export_model, exported_bytes

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
IMAGES, LABELS = load_digits(return_X_y=True)
TRAIN, TEST = slice(1200), slice(1200, None)
TABLE, VALUES = make_friedman1(1200, 12, noise=0.5, random_state=0)


def for_digits(algo="adam", **keys):
    keys = {"image_shape": (8, 8), "hidden": 64, "epochs": 8, "random_state": 0} | keys
    return SLFNClassifier(algo).set_params(**keys)


@pytest.mark.parametrize(
    ("algo", "keys"),
    [
        ("adam", {"algo__adversarial": 0.1, "algo__dropout": 0.1}),
        ("adam", {"members": 2}),
        ("adam", {"hidden": "smallest", "bits": 4}),
        ("elm", {"init": "difference"}),
        ("ei_elm", {"algo__candidates": 3}),
        ("lbfgs", {"algo__decay": 0.1, "ridge": 0.1}),
        ("wa_usa", {}),
    ],
)
def test_every_algorithm_keeps_each_unit_to_one_square(algo, keys):
    fitted = for_digits(algo, patch=3, **keys).fit(IMAGES[TRAIN], LABELS[TRAIN])
    for unit in fitted.coefs_[0].T:
        rows, columns = np.nonzero(unit.reshape(8, 8))
        assert not len(rows) or max(np.ptp(rows), np.ptp(columns)) < 3
    assert fitted.score(IMAGES[TEST], LABELS[TEST]) > 0.8


@pytest.mark.parametrize("algo", ["elm", "adam"])
def test_image_side_is_the_same_as_averaging_the_images_first(algo):
    averaged = IMAGES.reshape(-1, 4, 2, 4, 2).mean(axis=(2, 4)).reshape(-1, 16)
    direct = for_digits(algo, image_shape=(4, 4), patch=3).fit(averaged, LABELS)
    fitted = for_digits(algo, image_side=4, patch=3).fit(IMAGES, LABELS)
    np.testing.assert_allclose(fitted.predict_proba(IMAGES), direct.predict_proba(averaged), atol=1e-6)


@pytest.mark.parametrize("keys", [{"image_side": 5}, {"patch": 4}, {"image_side": 6, "patch": 3, "bits": 4}])
def test_the_model_file_and_the_float_exports_agree(tmp_path, keys):
    fitted = for_digits(**keys).fit(IMAGES, LABELS)
    fitted.save(tmp_path / "model.npz")
    loaded = slfn.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_proba(IMAGES), fitted.predict_proba(IMAGES))
    np.testing.assert_allclose(loaded.predict_proba(IMAGES[:2]), fitted.predict_proba(IMAGES)[:2], atol=1e-5)
    for name, precision in ("a.c", "float32"), ("a.c", "int8"), ("a.onnx", "float32"):
        export = export_model(tmp_path / "model.npz", tmp_path / name, precision, IMAGES[:200])
        assert export.difference.largest < (0.05 if precision == "int8" else 1e-4)
    weights_per_unit = keys.get("patch", keys.get("image_side")) ** 2 + 10
    assert exported_bytes(fitted.model_) < 4 * 64 * (weights_per_unit + 4)  # no zeros are stored


@pytest.mark.parametrize("bits", [2, 3, 4])
def test_predictions_are_those_of_weights_with_so_many_bits(bits):
    fitted = for_digits(bits=bits, epochs=9).fit(IMAGES[TRAIN], LABELS[TRAIN])
    (W, U), (bias, output_bias) = fitted.coefs_, fitted.intercepts_
    assert max(len(np.unique(weights)) for weights in [*W.T, U]) <= 2**bits
    by_hand = np.maximum(IMAGES @ W + bias, 0) @ U + output_bias
    np.testing.assert_array_equal(by_hand.argmax(axis=1), fitted.predict(IMAGES))
    assert fitted.score(IMAGES[TEST], LABELS[TEST]) > 0.88


def test_distortions_teach_shifts_that_the_training_images_lack():
    padded = np.pad(IMAGES.reshape(-1, 8, 8), ((0, 0), (4, 4), (4, 4)))
    shifted = ndimage.shift(padded[TEST], (0, 0, 1)).reshape(-1, 256)

    def accuracy(strength):
        network = for_digits(image_shape=(16, 16), epochs=9, algo__distort=strength)
        return network.fit(padded[TRAIN].reshape(-1, 256), LABELS[TRAIN]).score(shifted, LABELS[TEST])

    assert accuracy(1) > accuracy(0) + 0.15


def test_max_bytes_takes_the_best_that_fits_and_exports_it_so(tmp_path):
    frame = pd.DataFrame(TABLE).add_prefix("x")
    fitted = SLFNRegressor(max_bytes=300, epochs=30, random_state=0).fit(frame[:1000], VALUES[:1000])
    tried = pd.DataFrame(fitted.widths_)
    assert set(tried["bits"]) >= {4, 8}
    assert 270 < tried["bytes"].max() <= 300
    best = tried.loc[tried["val_score"].idxmin()]
    assert (best["hidden"], best["bits"]) == (fitted.params_["hidden"], fitted.params_["bits"])
    fitted.save(tmp_path / "model.npz")  # with intervals, on the columns that are left
    export = export_model(tmp_path / "model.npz", tmp_path / "a.c")
    assert export.precision == "integer"
    assert exported_bytes(fitted.model_) == best["bytes"]
    assert fitted.score(frame[1000:], VALUES[1000:]) > 0.85


def test_max_bytes_drops_needed_columns_to_fit_and_counts_floats_where_integers_cannot_be():
    fitted = SLFNRegressor(max_bytes=50, epochs=10, random_state=0).fit(TABLE, VALUES)
    assert exported_bytes(fitted.model_) <= 50
    assert 0 < fitted.coefs_[0].any(axis=1).sum() < 5
    floats = SLFNRegressor("elm", max_bytes=1000, random_state=0).fit(TABLE, VALUES)
    assert floats.params_.get("bits") is None
    assert exported_bytes(floats.model_, "float32") <= 1000


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"bits": 5}, "bits=5 .* 2 or 3 or 4 or 8"),
        ({"bits": 4, "algo": "elm"}, "algo=elm cannot train rounded weights"),
        ({"bits": 4, "members": 3}, "bits=4 cannot work with members=3"),
        ({"patch": 9}, "patch=9 is larger than the images, which have 8 × 8"),
        ({"patch": 5, "image_side": 4}, "patch=5 is larger than the image"),
        ({"image_side": 9}, "image_side=9 is larger"),
        ({"patch": 0}, "patch=0"),
        ({"patch": 3, "image_shape": None}, "patch=3 is for images"),
        ({"algo__distort": 1, "image_shape": None}, "algo.distort=1 is for images"),
        ({"algo__distort": -1}, "algo.distort=-1"),
        ({"patch": 3, "activation": "gaussian"}, "radial"),
        ({"max_bytes": 20, "hidden": "auto"}, "cannot hold even one hidden unit"),
        ({"max_bytes": 5, "hidden": "auto", "image_shape": None}, "cannot hold even one hidden unit"),
    ],
)
def test_what_cannot_work_gets_one_clear_message(keys, message):
    with pytest.raises(SlfnError, match=message):
        for_digits(**keys).fit(IMAGES, LABELS)
