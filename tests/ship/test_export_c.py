"""The C is compiled strictly and run under the sanitisers, by a program that knows only the header."""

import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slfn import SLFNClassifier, SlfnError, SLFNRegressor
from slfn.data.config import DataConfig
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.export import export_model, exported_bytes
from slfn.export.c import text

pytestmark = [
    pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler"),
    pytest.mark.filterwarnings("ignore::slfn.SlfnWarning"),
]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wdouble-promotion", "-Wshadow"]
SANITISED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
MAIN = """
#include <stdio.h>
#include "net.h"
int main(void)
{
    float x[NET_INPUTS], y[NET_OUTPUTS];
    while (fread(x, sizeof x, 1, stdin)) {
        net_predict(x, y);
        %s
    }
    return 0;
}
"""
RNG = np.random.default_rng(0)
PLAIN = RNG.normal(size=(600, 5))
X = (PLAIN * [1, 1e-3, 50, 1, 0] + [0, 0, 1e4, -3e2, 7]).astype(np.float32)
Y = np.sin(PLAIN[:, 0]) + PLAIN[:, 1] * PLAIN[:, 2] + PLAIN[:, 3]
THIRDS = np.digitize(Y, [-0.6, 0.6])


class Exported:
    def __init__(self, folder, model, precision=None, **options):
        self.folder = folder
        self.export = export_model(getattr(model, "model_", model), folder / "net.c", precision, **options)
        self.header = (folder / "net.h").read_text(encoding="utf-8")
        actual = re.findall(r"^#define NET_(\w+) \(?([-+\de.]+)", self.header, re.MULTILINE)
        self.constants = {name: float(value) for name, value in actual}

    def printed(self, rows, statement):
        (self.folder / "main.c").write_text(MAIN % statement)
        subprocess.run(["cc", *STRICT, *SANITISED, "main.c", "net.c", "-lm"], cwd=self.folder, check=True)
        return subprocess.run(
            [self.folder / "a.out"],
            input=np.asarray(rows, np.float32).tobytes(),
            stdout=subprocess.PIPE,
            check=True,
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},  # it needs ptrace, which containers deny
        ).stdout

    def __call__(self, rows):
        outputs = self.printed(rows, "fwrite(y, sizeof y, 1, stdout);")
        return np.frombuffer(outputs, np.float32).reshape(len(rows), -1)

    def labels(self, rows, target=0):
        printed = self.printed(rows, f'printf("%s%c", net_labels[net_choose(y, {target})], 0);')
        return printed.decode().split("\0")[:-1]

    def numbers(self, frame):
        """The rows as the header says to give them."""
        rows = np.zeros((len(frame), int(self.constants["INPUTS"])))
        for name, column in frame.items():
            key = text.identifier(name).upper()
            if column.dtype.kind == "M":
                column = (column - pd.Timestamp(0)).dt.total_seconds()
            elif column.dtype.kind not in "biuf":
                macros = {
                    category: f"{key}_IS_{text.identifier(category).upper()}"
                    for category in column.dropna().unique()
                }
                unseen = self.constants["UNSEEN"]
                column = column.map(
                    {category: self.constants.get(macro, unseen) for category, macro in macros.items()}
                )
            if f"IN_{key}" in self.constants:
                origin = self.constants.get(f"ORIGIN_{key}", 0)
                rows[:, int(self.constants[f"IN_{key}"])] = column.to_numpy(float) - origin
        return rows


def elm(kind, **keys):
    return kind(**{"algo": "elm", "hidden": 40, "ridge": 0.1, "random_state": 0} | keys)


@pytest.mark.parametrize(
    ("activation", "subspace"),
    [("sigmoid", None), ("tanh", 2), ("relu", 4), ("sine", None), ("gaussian", None), ("gaussian", 3)],
)
@pytest.mark.parametrize(("precision", "share"), [("float32", 1e-4), ("int8", 0.1)])
def test_values_agree(tmp_path, activation, subspace, precision, share):
    targets = np.column_stack([Y, 900 - 50 * Y])
    fitted = elm(SLFNRegressor, activation=activation, subspace=subspace, ridge=3.0).fit(X, targets)
    difference = Exported(tmp_path, fitted, precision)(X) - fitted.predict(X)
    assert (np.abs(difference) <= share * targets.std(axis=0)).all()


def test_several_targets_have_their_own_probabilities_and_labels(tmp_path):
    fitted = elm(SLFNClassifier, algo="adam", epochs=3).fit(X, np.column_stack([THIRDS, 5 * (Y > 0)]))
    net = Exported(tmp_path, fitted)
    np.testing.assert_allclose(net(X), np.hstack(fitted.predict_proba(X)), atol=1e-4)
    assert net.labels(X, target=1) == list(map(str, fitted.predict(X)[:, 1]))


def test_a_table_has_missing_values_categories_and_dates(tmp_path, make_table):
    frame, y = make_table(500)
    new, _ = make_table(100, seed=1)
    new.loc[0, "colour"] = "unseen"
    fitted = elm(SLFNRegressor).fit(frame, y)
    net = Exported(tmp_path, fitted)
    assert {name for name in net.constants if name.startswith("ORIGIN")} == {"ORIGIN_METER", "ORIGIN_SOLD"}
    np.testing.assert_allclose(net(net.numbers(new))[:, 0], fitted.predict(new), rtol=0, atol=1e-4 * y.std())


def test_a_number_that_stands_for_missing_is_missing(tmp_path, make_table):
    frame, y = make_table(300)
    model = elm(SLFNRegressor).fit(frame, y).model_
    pipeline = replace(model.pipeline, encoder=replace(model.encoder, missing=["-999"]))
    net = Exported(tmp_path, replace(model, pipeline=pipeline))
    rows = net.numbers(frame.fillna({"size (m²)": -999}))
    np.testing.assert_allclose(net(rows), model.predict(frame), atol=1e-4 * y.std())


def test_a_unix_time_in_an_array_is_given_from_its_origin(tmp_path):
    times = np.column_stack([PLAIN[:, 1], 1.7e9 + 100 * PLAIN[:, 0]])
    fitted = elm(SLFNRegressor).fit(times, times[:, 1] - 1.7e9)
    net = Exported(tmp_path, fitted)
    actual = net(times - [0, net.constants["ORIGIN_1"]])
    np.testing.assert_allclose(actual[:, 0], fitted.predict(times), atol=1e-2)


def test_a_row_that_is_not_finite_gets_no_answer(tmp_path):
    rows = X[:3].copy()
    rows[1, 0], rows[2, 4] = -np.inf, np.inf
    net = Exported(tmp_path, elm(SLFNClassifier, activation="relu").fit(X, THIRDS))
    assert np.isnan(net(rows)).all(axis=1).tolist() == [False, True, True]
    assert net.printed(rows[1:], 'printf("%d ", net_choose(y, 0));') == b"-1 -1 "


@pytest.mark.parametrize("flag", ["-Ofast", "-ffast-math", "-ffinite-math-only"])
def test_a_flag_that_hides_nan_stops_the_compiler(tmp_path, flag):
    Exported(tmp_path, elm(SLFNRegressor).fit(X, Y))
    stopped = subprocess.run(["cc", flag, "-c", "net.c"], cwd=tmp_path, capture_output=True, text=True)
    assert stopped.returncode
    assert "-fno-fast-math" in stopped.stderr
    subprocess.run(["cc", flag, "-fno-fast-math", "-c", "net.c"], cwd=tmp_path, check=True)


def test_outliers_are_clipped(tmp_path):
    fitted = elm(SLFNRegressor, activation="relu").fit(X, Y)
    outliers = np.vstack([X[:20] * [1e6, 1, 1, -1, 1], X[:20] - [0, 50, 1e9, 0, 3]]).astype(np.float32)
    assert np.abs(fitted.predict(outliers)).max() < 1e3
    np.testing.assert_allclose(
        Exported(tmp_path, fitted)(outliers)[:, 0], fitted.predict(outliers), atol=1e-3
    )


def test_the_threshold_chooses_the_class(tmp_path):
    fitted = elm(SLFNClassifier, threshold=0.2).fit(X, np.where(Y > 0, "yes", "no"))
    assert (fitted.predict(X) == "yes").sum() > (fitted.predict_proba(X)[:, 1] > 0.5).sum()
    assert Exported(tmp_path, fitted).labels(X) == fitted.predict(X).tolist()


@pytest.mark.parametrize(("precision", "share"), [("float32", 1e-4), ("int8", 0.1)])
def test_intervals_agree(tmp_path, make_table, precision, share):
    frame, y = make_table(2000)
    noise = np.random.default_rng(1).normal(size=2000) * (0.1 + (frame["colour"] == "red").to_numpy(float))
    fitted = SLFNRegressor("adam", hidden=8, epochs=5, patience=20, random_state=0).fit(
        frame, np.column_stack([y + noise, y])
    )
    net = Exported(tmp_path, fitted, precision, interval=0.9)
    statement = (
        "float b[2][NET_OUTPUTS]; net_predict_interval(x, y, b[0], b[1]); fwrite(b, sizeof b, 1, stdout);"
    )
    actual = np.frombuffer(net.printed(net.numbers(frame), statement), np.float32).reshape(-1, 4)
    expected = np.hstack(fitted.predict_interval(frame, 0.9))
    assert np.ptp(expected[:, 2] - expected[:, 0]) > 0.5
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2 * share * y.std())


@pytest.mark.parametrize(("precision", "share"), [("float32", 1e-4), ("int8", 0.1)])
def test_an_embedding_agrees(tmp_path, coded, precision, share):
    fitted, new = coded
    net, expected = Exported(tmp_path, fitted, precision), fitted.predict(new)
    rows = net.numbers(new)
    np.testing.assert_allclose(net(rows)[:, 0], expected, rtol=0, atol=share * expected.mean())
    # No number, however unlike a macro, reads outside a table.
    rows[:6, int(net.constants["IN_SHOP"])] = [-7, 1e9, 119.99999, 0.5, 120, np.nan]
    assert np.isfinite(net(rows)).all()


def test_members_store_no_zeros_for_each_others_embeddings(coded):
    model = coded[0].model_
    zeros = 4 * np.count_nonzero(model.network.W == 0)
    dense = replace(model, network=replace(model.network, W=model.network.W + 1e-9))
    assert exported_bytes(dense) - exported_bytes(model) >= 0.8 * zeros


def test_the_link_of_a_poisson_model(tmp_path):
    counts = np.random.default_rng(1).poisson(100 * np.exp(PLAIN[:, 0]))
    fitted = SLFNRegressor("adam", loss="poisson", hidden=8, epochs=5, random_state=0).fit(X, counts)
    np.testing.assert_allclose(Exported(tmp_path, fitted)(X)[:, 0], fitted.predict(X), rtol=1e-4)


@pytest.mark.skipif("SLFN_DATA" not in os.environ, reason="needs the real data")
@pytest.mark.parametrize(("name", "hidden"), [("mnist", 16), ("magic", 32)])
def test_int8_keeps_the_accuracy(tmp_path, name, hidden):
    data = load(DataConfig(name=name), SplitConfig(), 0)
    (rows, labels), (new, truth) = (
        (np.vstack([chunk.X for chunk in chunks]), np.vstack([chunk.y for chunk in chunks])[:, 0])
        for chunks in (list(data.train.results()), list(data.test.results()))
    )
    fitted = SLFNClassifier("adam", hidden=hidden, epochs=3, random_state=0).fit(rows, labels)
    net = Exported(tmp_path, fitted, "int8")
    assert abs(np.mean(fitted.classes_[net(new).argmax(axis=1)] == truth) - fitted.score(new, truth)) <= 0.003
    assert exported_bytes(fitted.model_, "int8") < 14_000


AWKWARD = [
    "*/ int x; /*",
    "why??/",
    'a"b\\',
    "line\nbreak\r",
    "名前",
    "住所",
    "a b",
    "a-b",
    "A_B",
    "%s%n",
    "\u202e1",
]


def test_names_and_labels_stay_text(tmp_path):
    names = [*AWKWARD, "inputs", "1", "x" * 300, "x" * 301]
    frame = pd.DataFrame(RNG.normal(size=(600, len(names))), columns=names)
    chosen = RNG.integers(len(AWKWARD), size=600)
    frame["level"] = np.array(AWKWARD, object)[chosen]
    fitted = elm(SLFNClassifier, hidden=64).fit(frame, np.array(AWKWARD, object)[chosen])
    net = Exported(tmp_path, fitted)
    macros = [value for name, value in net.constants.items() if name.startswith("LEVEL_IS_")]
    rows = np.column_stack([np.zeros((len(macros), len(names))), macros])
    assert sorted(net.labels(rows)) == sorted(AWKWARD)
    assert sum(name.startswith("IN_") for name in net.constants) == frame.shape[1]


@given(st.text('/*?\\"\n\r ax\0é', max_size=12))
@settings(derandomize=True, max_examples=300)
def test_no_text_ends_a_comment_or_a_string(users):
    assert not re.search(r"\*/|/\*|\?\?|[\n\r\0]", text.quoted(users))
    assert re.fullmatch(r'"([^"\\?]|\\["\\?]|\\[0-7]{3})*"', text.string(users), re.ASCII)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_the_counted_bytes_are_the_objects_constants_and_only_the_maths_library_is_linked(
    tmp_path, precision
):
    fitted = elm(SLFNRegressor, ridge=3.0, activation="tanh").fit(X, Y)
    net = Exported(tmp_path, fitted, precision)
    subprocess.run(["cc", "-c", "-fno-stack-protector", "net.c"], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["nm", "-S", tmp_path / "net.o"], text=True)
    counted = exported_bytes(fitted.model_, precision)
    assert counted == sum(int(size, 16) for size in re.findall(r"(\w+) r \w+", symbols))
    assert f"{counted:,} bytes" in str(net.export)
    assert set(re.findall(r" U (\w+)", symbols)) <= {"tanhf", "memset"}


def test_an_estimator_exports_as_its_model_does_once_it_is_fitted(tmp_path):
    estimator, path = elm(SLFNRegressor), tmp_path / "net.c"
    with pytest.raises(SlfnError, match="Give a fitted estimator"):
        export_model(estimator, path)
    export_model(estimator.fit(X, Y), path)
    source = path.read_text()
    export_model(estimator.model_, path)
    assert path.read_text() == source
