from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from slfn import SLFNClassifier, SLFNRegressor
from slfn.export import export_model

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
ACTIVATIONS = ["sigmoid", "tanh", "relu", "sine", "gaussian"]
RNG = np.random.default_rng(0)
PLAIN = RNG.normal(size=(600, 5))
X = (PLAIN * [1, 1e-3, 50, 1, 0] + [0, 0, 1e5, -3e3, 7]).astype(np.float32)
Y = np.sin(PLAIN[:, 0]) + PLAIN[:, 1] * PLAIN[:, 2] + PLAIN[:, 3]
THIRDS = np.digitize(Y, [-0.6, 0.6])


@pytest.fixture
def exported(tmp_path):
    def export(estimator, precision=None, **options):
        estimator.save(tmp_path / "model.npz")
        export_model(tmp_path / "model.npz", tmp_path / "model.onnx", precision, **options)
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        return onnxruntime.InferenceSession(tmp_path / "model.onnx")

    return export


def elm(kind, **keys):
    return kind(**{"algo": "elm", "hidden": 40, "random_state": 0} | keys)


def feed(session, frame):
    def tensor(column):
        if column.dtype.kind == "M":
            return (column - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        return column.to_numpy(float) if column.dtype.kind in "biuf" else column.fillna("").to_numpy(object)

    return {given.name: tensor(frame[given.name])[:, None] for given in session.get_inputs()}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("dtype", "subspace"), [("float32", None), ("float64", 3)])
def test_values_agree_far_from_zero(exported, activation, dtype, subspace):
    fitted = elm(SLFNRegressor, activation=activation, dtype=dtype, subspace=subspace).fit(X, 1e8 + Y)
    session = exported(fitted)
    assert [(given.name, given.type) for given in session.get_inputs()] == [("X", "tensor(float)")]
    (values,) = session.run(None, {"X": X})
    np.testing.assert_allclose(values, fitted.predict(X), rtol=0, atol=1e-4 * Y.std(), strict=True)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "sine", "gaussian"])
def test_values_agree_when_the_output_weights_are_huge(exported, activation):
    line = X[:, :1]
    fitted = elm(SLFNRegressor, activation=activation, solver="qr", ridge=1e-16, dtype="float64").fit(line, Y)
    assert np.abs(fitted.model_.network.U).max() > 1e4
    (values,) = exported(fitted).run(None, {"X": line})
    np.testing.assert_allclose(values, fitted.predict(line), rtol=0, atol=1e-4 * Y.std())


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_float32_needs_no_float64_and_few_nodes(exported, tmp_path, activation):
    fitted = elm(SLFNRegressor, activation=activation, ridge=1.0).fit(X, Y)
    (values,) = exported(fitted, "float32").run(None, {"X": X})
    np.testing.assert_allclose(values, fitted.predict(X), rtol=0, atol=1e-4 * Y.std())
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert values.dtype == np.float32
    assert onnx.TensorProto.DOUBLE not in {constant.data_type for constant in graph.initializer}
    assert [node.op_type for node in graph.node].count(
        "IsNaN"
    ) == 2  # with a Where, each fills missing values
    assert len(graph.node) - 4 <= (20 if activation == "gaussian" else 12)


def test_the_nodes_do_not_multiply_with_the_columns(exported, tmp_path, make_table):
    frame, y = make_table(300)
    counts = []
    for copies in (2, 6):
        wide = pd.concat([frame.add_suffix(str(copy)) for copy in range(copies)], axis=1)
        exported(elm(SLFNRegressor, hidden=2).fit(wide, y))
        counts.append(len(onnx.load(tmp_path / "model.onnx").graph.node))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_a_unix_time_in_an_array_comes_in_float64(exported, precision):
    times = np.column_stack([1.7e9 + 100 * PLAIN[:, 0], PLAIN[:, 1]])
    fitted = elm(SLFNRegressor, ridge=1.0).fit(times, times[:, 0] - 1.7e9)
    session = exported(fitted, precision)
    assert [given.type for given in session.get_inputs()] == ["tensor(double)"]
    np.testing.assert_allclose(session.run(None, {"X": times})[0], fitted.predict(times), atol=1e-2)


@pytest.mark.parametrize("unit", [1e-50, 1e50])
def test_an_array_beyond_the_range_of_float32_comes_in_float64(exported, unit):
    fitted = elm(SLFNRegressor).fit(PLAIN * unit, Y)
    (values,) = exported(fitted).run(None, {"X": PLAIN * unit})
    np.testing.assert_allclose(values, fitted.predict(PLAIN * unit), atol=1e-4)


@pytest.mark.parametrize(
    "towns", [[" Oslo", " Lima"], ["New York  ", "  NEW DELHI"], ["CM7", "Cm7"], ["01", "x"]]
)
def test_a_category_means_what_it_does_in_python_however_it_is_spelled(exported, towns):
    table = pd.DataFrame({"town": RNG.choice(towns, 300), "size": PLAIN[:300, 0]})
    fitted = elm(SLFNRegressor).fit(table, 100.0 * (table.town == towns[0]) + table["size"])
    session = exported(fitted)
    forms = (str, str.strip, str.lower, str.upper, "   {} ".format)
    for asked in ([form(town) for town in towns for form in forms] + ["elsewhere", "NA", ""], ["", "  "]):
        new = pd.DataFrame({"town": asked, "size": 0.5})
        np.testing.assert_allclose(session.run(None, feed(session, new))[0], fitted.predict(new), atol=1e-2)


@pytest.mark.parametrize(
    ("activation", "labels"),
    [
        ("sigmoid", [3, 7, 9]),
        ("tanh", ["a", "é", "c"]),
        ("relu", [True, False, True]),
        ("sine", [1.0, 2.0, 5.0]),
        ("gaussian", np.array(["x", "y", "z"], object)),
    ],
)
def test_labels_come_first_and_probabilities_second(exported, activation, labels):
    fitted = elm(SLFNClassifier, activation=activation).fit(X, np.asarray(labels)[THIRDS])
    chosen, probabilities = exported(fitted).run(None, {"X": X})
    assert list(map(repr, chosen.tolist())) == list(map(repr, fitted.predict(X).tolist()))
    np.testing.assert_allclose(probabilities, fitted.predict_proba(X), atol=1e-4)


def test_several_targets(exported):
    classes = elm(SLFNClassifier, algo="adam", epochs=3).fit(X, np.column_stack([THIRDS, 5 * (Y > 0)]))
    chosen, *probabilities = exported(classes).run(None, {"X": X})
    np.testing.assert_array_equal(chosen, classes.predict(X))
    for ours, expected in zip(probabilities, classes.predict_proba(X), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)
    values = elm(SLFNRegressor).fit(X, np.column_stack([Y, 9 - Y]))
    np.testing.assert_allclose(exported(values).run(None, {"X": X})[0], values.predict(X), atol=1e-4)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_a_table_model_takes_its_columns_by_name(exported, make_table, precision):
    frame, y = make_table(500)
    new, _ = make_table(100, seed=1)
    new.loc[:4, "colour"] = ["unseen", "RED", "crème", "NA", "?"]
    names = {"flag": "prediction", "meter": "Concat_0"}  # the graph's own names are not reserved
    fitted = elm(SLFNRegressor).fit(frame.rename(columns=names), y)
    session, new = exported(fitted, precision), new.rename(columns=names)
    (values,) = session.run(None, feed(session, new))
    np.testing.assert_allclose(values, fitted.predict(new), rtol=0, atol=1e-4 * y.std())


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_intervals_follow_the_prediction_and_outliers_are_clipped(exported, make_table, precision):
    frame, y = make_table(2000)
    noise = np.random.default_rng(1).normal(size=2000) * np.exp(frame["size (m²)"].fillna(0) / 2)
    fitted = SLFNRegressor("adam", hidden=8, epochs=5, patience=20, random_state=0).fit(frame, y + noise)
    frame.loc[:2, ["meter", "sold"]] = 0.0, pd.Timestamp("2200-01-01")
    session = exported(fitted, precision, interval=0.8)
    assert [output.name for output in session.get_outputs()] == ["prediction", "lower", "upper"]
    expected = [fitted.predict(frame), *fitted.predict_interval(frame, 0.8)]
    np.testing.assert_allclose(session.run(None, feed(session, frame)), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_an_embedding_agrees(exported, coded, precision):
    fitted, new = coded
    session, expected = exported(fitted, precision), fitted.predict(new)
    (values,) = session.run(None, feed(session, new))
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-4 * expected.mean())


def test_the_threshold_chooses_the_class(exported):
    fitted = elm(SLFNClassifier, threshold=0.2).fit(X, Y > 0)
    chosen, probabilities = exported(fitted).run(None, {"X": X})
    assert chosen.sum() > (probabilities[:, 1] > 0.5).sum()
    np.testing.assert_array_equal(chosen, fitted.predict(X), strict=True)


def test_a_number_that_stands_for_missing_is_missing(tmp_path, make_table):
    frame, y = make_table(300)
    model = elm(SLFNRegressor).fit(frame, y).model_
    pipeline = replace(model.pipeline, encoder=replace(model.encoder, missing=["-999"]))
    export_model(replace(model, pipeline=pipeline), tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (values,) = session.run(None, feed(session, frame.fillna({"size (m²)": -999, "colour": "-999"})))
    np.testing.assert_allclose(values, model.predict(frame)[:, 0], atol=1e-4)


@pytest.mark.parametrize("flaw", [-np.inf, np.inf])
def test_a_row_that_is_not_finite_gets_no_answer(exported, flaw):
    rows = X[:3].copy()
    rows[1, 0] = flaw
    (values,) = exported(elm(SLFNRegressor, activation="tanh").fit(X, Y)).run(None, {"X": rows})
    assert np.isnan(values).tolist() == [False, True, False]
    with pytest.raises(Exception, match="an input is NaN or infinite"):
        exported(elm(SLFNClassifier).fit(X, THIRDS)).run(None, {"X": rows})
