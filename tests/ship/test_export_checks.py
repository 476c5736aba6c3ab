"""What an export says, what it refuses, and the activations that it takes."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from slfn import SLFNClassifier, SlfnError, SLFNRegressor
from slfn.activations import Tanh
from slfn.core.expression import FUNCTIONS, declared_expression
from slfn.export import check, export_model
from slfn.export.c import body
from slfn.model.intervals import Intervals, Widening

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
X = np.random.default_rng(0).normal(size=(400, 3))
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]


def elm(kind=SLFNRegressor, **keys):
    return kind(**{"algo": "elm", "hidden": 20, "ridge": 1.0, "random_state": 0} | keys)


@pytest.fixture(scope="module")
def model():
    return elm(activation="tanh").fit(X, Y).model_


def test_the_command_prints_the_size_and_the_largest_difference(cli):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(town=np.where(X[:, 0] > 0, " Oslo", "Lima"))
    elm(SLFNClassifier).fit(frame, Y > 0).save("model.npz")
    frame.to_csv("rows.csv", index=False)
    for words in (["a.c"], ["a.c", "--precision", "int8"], ["a.onnx"], ["a.onnx", "--precision", "float32"]):
        for rows, checked in (([], "2,000 probes"), (["--rows", "rows.csv"], "400 rows")):
            said = cli("export", "model.npz", "-o", *words, *rows).ok().out
            assert all(part in said for part in (" bytes", checked, "the largest difference is"))


@pytest.mark.parametrize(
    ("name", "precision", "message"),
    [
        ("model.tflite", None, r"\.c for C or \.onnx for ONNX"),
        ("model", None, r"\.c for C or \.onnx for ONNX"),
        ("model.onnx", "int8", "ONNX has no precision int8"),
        ("model.c", "float64", "float32 or int8 or integer for C"),
        ('a"b.c', None, "cannot include"),
        ("math.c", None, "cannot include"),
    ],
)
def test_a_name_or_a_precision_that_cannot_be_is_refused(tmp_path, model, name, precision, message):
    with pytest.raises(SlfnError, match=message):
        export_model(model, tmp_path / name, precision)
    assert not list(tmp_path.iterdir())


def test_any_plain_file_name_gives_an_identifier(tmp_path, model):
    export_model(model, tmp_path / "2nd try-é.c")
    assert "void model_2nd_try_e_predict(" in (tmp_path / "2nd try-é.h").read_text()


@pytest.mark.parametrize(("name", "users_file"), [("a.c", "a.h"), ("a.c", "a.c"), ("a.onnx", "a.onnx")])
def test_only_an_earlier_export_is_replaced(tmp_path, model, name, users_file):
    (tmp_path / users_file).write_text("/* mine */")
    with pytest.raises(SlfnError, match=users_file):
        export_model(model, tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {users_file: "/* mine */"}
    (tmp_path / users_file).unlink()
    assert export_model(model, tmp_path / name) == export_model(model, tmp_path / name)


@pytest.mark.parametrize(
    ("name", "precision", "cure"),
    [
        ("a.c", "float32", "ONNX in float64"),
        ("a.onnx", "float32", "ONNX in float64"),
        ("a.c", "int8", "float32"),
    ],
)
@pytest.mark.parametrize("compiler", [True, False])
def test_large_output_weights_are_refused_a_low_precision(
    tmp_path, monkeypatch, name, precision, cure, compiler
):
    fitted = elm(hidden=60, solver="qr", ridge=1e-16, dtype="float64").fit(X[:, :1], Y)
    if not compiler:
        monkeypatch.setenv("PATH", "")
    with pytest.raises(SlfnError, match=f"{cure}.*larger ridge"):
        export_model(fitted.model_, tmp_path / name, precision)
    assert not list(tmp_path.iterdir())


def test_int8_is_held_to_a_precise_models_own_error(tmp_path, model, monkeypatch):
    (target,) = model.intervals.targets
    precise = replace(
        model,
        intervals=Intervals((replace(target, multipliers=target.multipliers / 1000, widening=Widening()),)),
    )
    monkeypatch.setattr(check, "MIN_INT8_LIMIT", 0)
    export_model(model, tmp_path / "a.c", "int8")
    with pytest.raises(SlfnError, match="a typical difference"):
        export_model(precise, tmp_path / "a.c", "int8")


@pytest.mark.parametrize("name", ["a.c", "a.onnx"])
def test_rows_or_an_interval_that_the_model_cannot_take_are_refused(tmp_path, model, name):
    for options, message in [
        ({"rows": X[:, :2]}, "3 columns"),
        ({"rows": X[:0]}, "no rows"),
        ({"rows": X + np.inf}, "infinity"),
        ({"interval": 90}, "coverage"),
    ]:
        with pytest.raises(SlfnError, match=message):
            export_model(model, tmp_path / name, **options)


@pytest.mark.parametrize("kind", ["classifier", "regressor"])
@pytest.mark.parametrize("name", ["a.c", "a.onnx"])
def test_a_model_of_format_1_is_exported(tmp_path, kind, name):
    stored = Path(__file__).parents[1] / "fixtures" / "model-format-1" / kind
    assert export_model(stored.with_suffix(".npz"), tmp_path / name).difference.largest < 1e-4


@pytest.mark.parametrize("unit", ["D", "h"])
def test_a_code_of_whole_days_or_hours_has_no_cliff_that_rounding_decides(tmp_path, unit):
    rng = np.random.default_rng(0)
    sold = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=1500), unit)
    frame = pd.DataFrame({"sold": sold, "opens": pd.to_timedelta(rng.integers(24, size=1500), "h")})
    y = (sold.day_of_week > 4) + rng.normal(size=1500)
    fitted = elm(encoding="piecewise", ridge=10.0).fit(frame, y)
    for name in ("a.c", "a.onnx"):
        assert export_model(fitted.model_, tmp_path / name, rows=frame).difference.largest < 1e-4


def test_ten_years_of_timestamps_are_exported(tmp_path):
    rng = np.random.default_rng(0)
    sold = pd.Timestamp("2012-01-01") + pd.to_timedelta(rng.integers(3650 * 86400, size=3000), "s")
    y = 2 * (sold.day_of_week > 4) + ((sold.hour > 8) & (sold.hour < 17)) + 0.2 * rng.normal(size=3000)
    frame = pd.DataFrame({"sold": sold})
    fitted = SLFNRegressor("adam", hidden=16, encoding="piecewise", random_state=0).fit(frame, y)
    for rows in (None, frame):
        export_model(fitted.model_, tmp_path / "a.c", rows=rows)
    held_exactly = pd.DataFrame({"sold": sold.floor("16s")})  # by a float, this far from its origin
    assert export_model(fitted.model_, tmp_path / "a.c", rows=held_exactly).difference.largest < 1e-4


def test_targets_that_a_float_cannot_resolve_are_refused(tmp_path):
    with pytest.raises(SlfnError, match="too far from 0"):
        export_model(elm().fit(X, 1e8 + Y).model_, tmp_path / "a.c")


def test_the_check_runs_the_code_that_is_written(tmp_path, model, monkeypatch):
    monkeypatch.setitem(body._FORMS, "tanh", "sinf({})")
    with pytest.raises(SlfnError, match="largest difference"):
        export_model(model, tmp_path / "a.c")


def test_without_a_compiler_that_runs_here_the_steps_are_checked_in_numpy(tmp_path, model, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cross-compiler")
    compiled = export_model(model, tmp_path / "a.c")
    written = (tmp_path / "a.c").read_bytes()
    monkeypatch.setenv("PATH", "")
    replayed = export_model(model, tmp_path / "a.c")
    assert "compiled by cc" in compiled.checked
    assert "for want of a C compiler" in replayed.checked
    assert 0 < replayed.difference.largest < 1e-5
    assert (tmp_path / "a.c").read_bytes() == written


def test_onnx_is_not_written_unchecked(tmp_path, model, monkeypatch):
    monkeypatch.delitem(sys.modules, "slfn.export.onnx.rendering", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SlfnError, match="pip install onnx onnxruntime"):
        export_model(model, tmp_path / "a.onnx")


@dataclass
class Everything:
    """Every function of the grammar."""

    leak: float = 0.1
    expression = (
        "(z if z > 0 else leak * expm1(z)) + log1p(exp(-abs(z))) + erf(z / sqrt(2))"
        " + min(z, 1) * max(0, z) / 9"
        " + sin(pi * z) * cos(z) - tanh(-z) + sigmoid(z) + log(1 + z ** 2) + 0 * fmod(z, 3) + isnan(z)"
        " + 0.1 * z * ((z < 0) + 2 * (z <= 0) + (z >= 0) + (z == 0))"
    )

    def value(self, Z):
        from scipy.special import erf, expit

        elu = np.where(Z > 0, Z, self.leak * np.expm1(np.minimum(Z, 0)))
        smooth = np.sin(np.pi * Z) * np.cos(Z) + np.tanh(Z) + expit(Z) + np.log(1 + Z**2) + erf(Z / 2**0.5)
        return (
            elu
            + np.log1p(np.exp(-abs(Z)))
            + np.clip(Z, None, 1) * Z.clip(0) / 9
            + smooth
            + Z * np.where(Z < 0, 0.3, 0.1)
        )


def with_activation(model, activation):
    return replace(model, network=replace(model.network, activation=activation))


@pytest.mark.parametrize(("name", "precision"), [("a.c", None), ("a.onnx", None), ("a.onnx", "float32")])
def test_an_outside_activation_is_exported_by_its_expression(tmp_path, model, name, precision):
    assert all(function in Everything.expression for function in FUNCTIONS.keys() - {"negative"})
    done = export_model(with_activation(model, Everything(leak=0.3)), tmp_path / name, precision, X)
    assert done.difference.largest < 1e-4


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (None, "declares no expression"),
        ("tanh(z", "cannot be read"),
        ("np.tanh(z)", r"np.tanh\(z\) is no part"),
        ("open('made', 'w')", "is no part"),
        ("tanh(z, z)", "is no part"),
        ("tanh(gain * z)", "gain is no part"),
        ("tanh(2 * z)", "differs from its value"),
    ],
)
def test_an_expression_must_be_readable_and_true(expression, message):
    with pytest.raises(SlfnError, match=message):
        declared_expression(type("Mine", (Tanh,), {"expression": expression})())
