"""The integer export: against Python, on extreme inputs under the sanitisers, and in emulators."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from benchmarks import emulators
from slfn import SLFNClassifier, SlfnError, SLFNRegressor
from slfn.core.rounding import BITS, rounded_hidden, rounded_output
from slfn.export import export_model, exported_bytes
from slfn.export.inputs import Inputs
from slfn.export.integer.network import Encoded, integer_network
from slfn.export.integer.rendering import IntegerRendering

pytestmark = [
    pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler"),
    pytest.mark.filterwarnings("ignore::slfn.SlfnWarning"),
]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow"]
SANITISED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
MAIN = """
#include <stdio.h>
#include "net.h"
int main(void)
{
    %s x[NET_INPUTS];
    int32_t y[NET_OUTPUTS];
    while (fread(x, sizeof x, 1, stdin)) {
        net_predict(x, y);
        %s
        fwrite(y, sizeof y, 1, stdout);
    }
    return 0;
}
"""
QUICK = {"hidden": 24, "epochs": 5, "algo": "adam", "random_state": 0}
_DIGITS, DIGIT_LABELS = load_digits(return_X_y=True)
PIXELS = np.round(_DIGITS * 255 / 16).astype(np.uint8)


def needs(tools):
    return pytest.mark.skipif(not all(map(shutil.which, tools)), reason=f"needs {', '.join(tools)}")


def run(folder, X, statement=""):
    """Compile the export strictly, and run it under the sanitisers, which stop at any overflow."""
    (folder / "main.c").write_text(MAIN % (f"{X.dtype}_t", statement))
    subprocess.run(["cc", *STRICT, *SANITISED, "main.c", "net.c"], cwd=folder, check=True)
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # it needs ptrace, which containers deny
    printed = subprocess.check_output(folder / "a.out", input=X.tobytes(), env=environment)
    return np.frombuffer(printed, np.int32).reshape(len(X), -1)


def classify(folder, X):
    return run(folder, X, "y[0] = net_classify(x);")[:, 0]


def replayed(fitted, X):
    return IntegerRendering(Inputs(fitted.model_), "integer", None, Path("net.c")).replay(X)


def constants(folder):
    defined = re.findall(r"^#define NET_(\w+) \(?([-+\de.]+)", (folder / "net.h").read_text(), re.MULTILINE)
    return {name: float(value) for name, value in defined}


def as_integers(frame, defined):
    """Return the rows as the header says to give them."""
    X = np.zeros((len(frame), int(defined["INPUTS"])))
    for name, column in frame.items():
        name = name.upper()
        if f"SCALE_{name}" in defined:
            values = (column.to_numpy(float) - defined.get(f"ORIGIN_{name}", 0)) * defined[f"SCALE_{name}"]
        elif f"IN_{name}" in defined:
            codes = {
                value: defined.get(f"{name}_IS_{value.upper()}", -1) for value in column.dropna().unique()
            }
            values = column.map(codes).to_numpy(float)
        else:
            continue
        X[:, int(defined[f"IN_{name}"])] = values
    return np.nan_to_num(X.round(), nan=-(2**31)).astype(np.int32)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "constant": 1.0,
            "grams": rng.normal(0, 1e-3, 900),
            "meter": rng.normal(1e9, 3, 900),
            "colour": rng.choice(["red", "green", "blue"], 900),
            "is_new": rng.random(900) < 0.3,
            "price": rng.lognormal(12, 1, 900),
        }
    )
    y = 1e3 * frame.grams + np.abs(frame.meter - 1e9) / 3 + (frame.colour == "red") + frame.is_new
    for name in ("grams", "colour"):
        frame[name] = frame[name].mask(rng.random(900) < 0.05)
    return frame, y.to_numpy(float)


@pytest.fixture(scope="module")
def of_images():
    return SLFNClassifier(**QUICK, image_shape=(8, 8), image_side=6, patch=3, bits=3).fit(
        PIXELS, DIGIT_LABELS
    )


@pytest.mark.parametrize(
    ("shape", "keys", "white"),
    [
        ((8, 8), {"bits": 4, "patch": 2, "image_side": 4}, 1),
        ((8, 8), {"bits": 3, "patch": 5, "image_side": 7}, 255),
        ((8, 8), {"bits": 3, "patch": 8, "scaling": "none"}, 1),
        ((4, 16), {"bits": 2, "patch": 3}, 255),
        ((8, 8), {"bits": 8}, 1),
    ],
)
def test_images_of_bytes_get_pythons_labels(tmp_path, shape, keys, white):
    X = PIXELS / 255 * white
    fitted = SLFNClassifier(**QUICK, image_shape=shape, **keys).fit(X, DIGIT_LABELS)
    export = export_model(fitted.model_, tmp_path / "net.c", "integer", X)
    assert export.difference.largest < 0.005
    assert np.mean(classify(tmp_path, PIXELS) == fitted.predict(X)) >= 0.998
    extremes = (255 * np.random.default_rng(0).integers(2, size=(300, 64))).astype(np.uint8)
    extremes[:2] = [[0], [255]]
    np.testing.assert_array_equal(run(tmp_path, extremes), replayed(fitted, extremes))


@pytest.mark.parametrize(("bits", "origin"), [(2, 0), (8, 1e10)])
def test_a_tables_values_agree_and_no_input_overflows(tmp_path, table, bits, origin):
    frame, y = table
    fitted = SLFNRegressor(**QUICK, bits=bits).fit(frame, pd.DataFrame({"a": origin + y, "b": y / 1e4}))
    export_model(fitted.model_, tmp_path / "net.c", "integer")
    new = frame[:200].copy()
    new.loc[0, "colour"], new.loc[1, "price"], new.loc[2, "grams"] = "unseen", np.nan, 50
    defined = constants(tmp_path)
    values = run(tmp_path, as_integers(new, defined)) / [defined["OUT_SCALE_A"], defined["OUT_SCALE_B"]]
    values[:, 0] += defined.get("OUT_ORIGIN_A", 0)
    assert (np.abs(values - fitted.predict(new)) < 0.01 * y.std() * np.array([1, 1e-4])).all()
    extremes = np.random.default_rng(0).choice(
        [-(2**31), 1 - 2**31, -1, 0, 2, 3, 2**31 - 1], (500, frame.shape[1])
    )
    extremes = extremes.astype(np.int32)
    np.testing.assert_array_equal(run(tmp_path, extremes), replayed(fitted, extremes))


@pytest.mark.parametrize(
    ("cuts", "keys"), [([2], {"threshold": 0.15}), ([0.5, 3], {"metric": "balanced_accuracy"})]
)
def test_the_models_own_decision_is_followed(tmp_path, table, cuts, keys):
    frame, y = table
    fitted = SLFNClassifier(**QUICK, bits=4, **keys).fit(frame, np.digitize(y, cuts))
    assert np.mean(fitted.predict(frame) != fitted.predict_proba(frame).argmax(axis=1)) > 0.01
    export_model(fitted.model_, tmp_path / "net.c", "integer")
    assert (
        np.mean(classify(tmp_path, as_integers(frame, constants(tmp_path))) == fitted.predict(frame)) >= 0.997
    )


@given(st.sampled_from(BITS), st.integers(1, 100), st.integers(1, 40), st.integers(-3, 3), st.integers(0, 99))
@settings(derandomize=True, max_examples=150, deadline=None)
def test_the_worst_inputs_stay_within_32_bits_and_usual_ones_stay_precise(bits, inputs, units, size, seed):
    rng = np.random.default_rng(seed)
    W = rng.standard_t(3, (inputs + 1, units)) * 10.0**size * rng.uniform(0.3, 1, units)
    W, U = rounded_hidden(W, bits), rounded_output(rng.normal(size=(units + 1, 3)), bits)
    encoded = Encoded(np.full(inputs, -30_000), np.full(inputs, 32_767), np.zeros(inputs), 2**-10)
    network = integer_network(np.float32(W).astype(float), U, bits, None, encoded)

    worst = np.where(np.vstack([network.levels, -network.levels]) > 0, encoded.high, encoded.low)
    z = (worst @ network.levels.T >> network.sum_shift) * network.multipliers + network.bias.values
    largest_h = z.max(axis=0).clip(0) >> network.unit_shift
    assert np.abs(z).max() < 2**31
    assert (largest_h @ np.abs(network.output_levels) + np.abs(network.output_bias.values)).max() < 2**30

    X = rng.normal(0, 1024, (50, inputs)).round()
    expected = np.maximum(X / 1024 @ W[:-1] + W[-1], 0) @ U[:-1] + U[-1]
    np.testing.assert_allclose(
        network(X) * network.score_resolution, expected, atol=0.01 * np.abs(expected).max()
    )


def test_the_source_has_no_float_no_division_and_no_call_to_a_library(tmp_path, of_images):
    export_model(of_images.model_, tmp_path / "net.c", "integer")
    code = subprocess.check_output(["cc", "-fpreprocessed", "-dD", "-E", "-P", tmp_path / "net.c"], text=True)
    assert not re.search(r"float|double|[/%]|\d\.", code.replace("avr/pgmspace", ""))
    subprocess.run(["cc", "-c", "-fno-stack-protector", "net.c"], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["nm", "-S", tmp_path / "net.o"], text=True)
    assert " U " not in symbols
    table_bytes = sum(int(size, 16) for size in re.findall(r"(\w+) r \w+", symbols))
    assert table_bytes == exported_bytes(of_images.model_, "integer")


@needs(emulators.CORTEX_M0_TOOLS)
def test_a_cortex_m0_gives_the_same_labels(tmp_path, of_images):
    export_model(of_images.model_, tmp_path / "net.c", "integer")
    emulated = emulators.run_on_cortex_m0(tmp_path, PIXELS[:50])
    np.testing.assert_array_equal(emulated.labels, replayed(of_images, PIXELS[:50]).argmax(axis=1))


@needs(emulators.AVR_TOOLS)
def test_an_avr_with_its_16_bit_int_gives_the_same_numbers_from_flash(tmp_path, table, of_images):
    frame, y = table
    of_table = SLFNRegressor(**QUICK | {"hidden": 100}, bits=8).fit(frame, y)
    export_model(of_table.model_, tmp_path / "net.c", "integer")
    for fitted, X in (of_table, as_integers(frame[:30], constants(tmp_path))), (of_images, PIXELS[:10]):
        export_model(fitted.model_, tmp_path / "net.c", "integer")
        outputs, sizes = emulators.run_on_avr(tmp_path, X, np.int32)
        np.testing.assert_array_equal(outputs, replayed(fitted, X))
        assert sizes.static_ram < 150


@needs(emulators.AVR_TOOLS)
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_an_avr_reads_a_float_exports_tables_from_flash(tmp_path, precision):
    X = np.random.default_rng(0).normal(size=(400, 6)).astype(np.float32)
    fitted = SLFNRegressor(**QUICK, encoding="piecewise").fit(X, X[:, 0] * X[:, 1])
    export_model(fitted.model_, tmp_path / "net.c", precision)
    outputs, sizes = emulators.run_on_avr(tmp_path, X[:5], np.float32)
    np.testing.assert_allclose(
        outputs[:, 0], fitted.predict(X[:5]), atol=1e-4 if precision == "float32" else 0.05
    )
    assert sizes.static_ram < 100 < 2048 < exported_bytes(fitted.model_, "float32")


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"activation": "tanh"}, {}, "algo=adam bits=4 .* activation=relu"),
        ({"bits": 4, "loss": "poisson"}, {}, "loss=squared"),
        ({"bits": 4, "target_scale": "log"}, {}, "target_scale=linear"),
        ({"bits": 4, "scaling": "none"}, {}, "scaling=auto"),
        ({"bits": 4, "direct": True}, {}, "direct=false"),
        ({"bits": 4, "patience": 5}, {"interval": 0.9}, "no intervals"),
    ],
)
def test_a_model_that_integers_cannot_compute_is_refused_with_the_cure(
    tmp_path, table, keys, options, message
):
    frame, y = table
    fitted = SLFNRegressor(**QUICK, **keys).fit(frame, np.exp(y / 3))
    with pytest.raises(SlfnError, match=message):
        export_model(fitted.model_, tmp_path / "net.c", "integer", **options)
    assert not list(tmp_path.iterdir())


def test_a_dates_cycles_and_unusual_pixels_are_refused(tmp_path, make_table):
    with pytest.raises(SlfnError, match="column 'sold'"):
        export_model(
            SLFNRegressor(**QUICK, bits=4).fit(*make_table(300)).model_, tmp_path / "net.c", "integer"
        )
    fitted = SLFNClassifier(**QUICK, bits=4, image_shape=(8, 8)).fit(PIXELS * 4.0, DIGIT_LABELS)
    with pytest.raises(SlfnError, match="from 0 to 1020"):
        export_model(fitted.model_, tmp_path / "net.c", "integer")


def test_without_a_compiler_the_same_integers_are_checked_in_numpy(tmp_path, of_images, monkeypatch):
    compiled = export_model(of_images.model_, tmp_path / "net.c", "integer")
    monkeypatch.setenv("PATH", "")
    in_numpy = export_model(of_images.model_, tmp_path / "net.c", "integer")
    assert "for want of a C compiler" in in_numpy.checked
    assert in_numpy.difference == compiled.difference
