import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from slfn import load
from slfn.commands.predict import main
from slfn.core.rows.blocks import CHUNK_ROWS
from slfn.errors import SlfnError, SlfnWarning
from slfn.fit.fitting import TrainingData, fit
from slfn.model.file import save_model
from slfn.settings.settings import Settings


@pytest.fixture
def train(read, tmp_path):
    def train(path, **keys):
        data = read(path, split={"time": None}, **keys).dataset
        rows = TrainingData(data.train, data.val, data.task, data.target_names)
        model = fit(Settings(algo="elm", hidden=16, dtype="float64"), rows).model
        save_model(model, tmp_path / "model.npz")
        return model

    return train


@pytest.fixture
def predict(tmp_path):
    def predict(path, *flags, output="out.csv"):
        main([str(tmp_path / "model.npz"), str(path), "-o", str(tmp_path / output), *flags])
        return (pd.read_csv if output == "out.csv" else pd.read_parquet)(tmp_path / output)

    return predict


def test_predictions_are_the_models_however_the_input_is_laid_out(train, predict, save, orders, tmp_path):
    model = train(save(orders.to_csv(index=False, date_format="%d/%m/%Y")), target="price [€]")
    expected = model.predict(orders)[:, 0]
    shuffled = orders.iloc[:, ::-1].drop(columns=["price [€]", "customer"]).assign(note="1,234")
    shuffled.to_parquet(tmp_path / "a.parquet")
    for path in (save(shuffled.to_csv(sep=";", decimal=","), "a.csv"), tmp_path / "a.parquet"):
        assert list(predict(path)) == ["prediction"]
        np.testing.assert_allclose(predict(path)["prediction"], expected)
    for row in range(4):  # alone, 05/01/2024 is ambiguous and the code 01 looks like a number
        one = save(shuffled[row : row + 1].to_csv(index=False, date_format="%d/%m/%Y"), "one.csv")
        np.testing.assert_allclose(predict(one)["prediction"], expected[row : row + 1])
    assert predict(save(shuffled[:0].to_csv(), "none.csv")).empty


def test_explanations_are_those_of_python(train, predict, save, orders, tmp_path):
    path = save(orders.to_csv(index=False))
    train(path, target="price [€]")
    explained, expected = predict(path, "--explain"), load(tmp_path / "model.npz").explain(orders)
    names = [f"contribution_{name}" for name in expected.feature_names]
    assert list(explained) == ["prediction", "base_value", *names]
    np.testing.assert_allclose(explained[names], expected.values, atol=1e-9)
    np.testing.assert_allclose(explained.iloc[:, 1:].sum(axis=1), explained["prediction"])


def test_probabilities_over_many_chunks(train, predict, save, orders):
    model = train(save(orders.to_csv(index=False)))
    many = orders.sample(3 * CHUNK_ROWS + 1, replace=True, random_state=0)
    written = predict(save(many.to_csv(index=False), "many.csv"), "--probabilities")
    assert list(written) == ["prediction", "probability_no", "probability_yes"]
    assert written["prediction"].tolist() == model.predict(many)[:, 0].tolist()
    np.testing.assert_allclose(written.iloc[:, 1:], model.probabilities(many)[0], atol=1e-9)


def test_a_column_gets_one_warning(train, predict, save, orders):
    train(save(orders.to_csv(index=False)))
    with pytest.warns(SlfnWarning, match="In 60 of 80 rows, 'city' is missing.*In 20 of 80 rows") as caught:
        predict(save(orders.assign(city=["Lima", None, None, None] * 20).to_csv(), "a.csv"))
    assert len(caught) == 1


def test_intervals(train, predict, save, orders):
    model = train(
        path := save(pd.concat([orders.assign(change=np.arange(80) * k) for k in range(9)]).to_csv()),
        target="price [€]",
    )
    written = predict(path, "--interval", "0.8")
    assert list(written) == ["prediction", "lower", "upper"]
    np.testing.assert_allclose(written.iloc[:, 1:], np.hstack(model.answer(pd.read_csv(path)).interval(0.8)))
    with pytest.raises(SlfnError, match="--interval"):
        predict(path, "--interval", "90")


def test_several_targets(train, predict, save, orders):
    model = train(path := save(orders.to_csv(index=False)), target=["city", "late"])
    written = predict(path)
    assert list(written) == ["prediction_city", "prediction_late"]
    assert written.to_numpy().tolist() == model.predict(orders).tolist()


def test_unseen_categories_are_counted(train, predict, save, orders):
    train(save(orders.to_csv(index=False)))
    with pytest.warns(SlfnWarning, match="In 80 of 80 rows, 'city'"):
        assert set(predict(save(orders.assign(city="Lima").to_csv(), "a.csv"))["prediction"]) <= {"yes", "no"}


@pytest.mark.parametrize("trained_on", ["a.csv", "a.npy"])
def test_positional_models_with_and_without_the_target(train, predict, tmp_path, trained_on):
    matrix = np.random.default_rng(0).normal(size=(60, 4))
    inputs = matrix[:, [0, 2, 3]]
    for name, values in {"a": matrix, "b": inputs, "one": inputs[:1], "narrow": inputs[:, :2]}.items():
        np.save(tmp_path / f"{name}.npy", values)
        np.savetxt(tmp_path / f"{name}.csv", values, delimiter=",")
    pd.DataFrame(inputs, columns=list("pqr")).to_csv(tmp_path / "named.csv", index=False)
    model = train(tmp_path / trained_on, target=1)
    expected = model.predict(pd.DataFrame(matrix) if model.encoder else inputs)[:, 0]
    for name in ("a.csv", "a.npy", "b.csv", "b.npy", "named.csv"):
        np.testing.assert_allclose(predict(tmp_path / name)["prediction"], expected)
    np.testing.assert_allclose(predict(tmp_path / "one.csv")["prediction"], expected[:1])
    with pytest.raises(SlfnError, match="has 2 columns, and the model takes 3"):
        predict(tmp_path / "narrow.csv")


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_rows_that_lack_the_first_and_last_features(train, predict, tmp_path, zero_based):
    X = np.random.default_rng(0).normal(size=(60, 4))
    dump_svmlight_file(X, X.sum(axis=1), str(tmp_path / "a"), zero_based=zero_based)
    model = train(tmp_path / "a")
    X[:, [0, 3]] = 0
    dump_svmlight_file(X, np.zeros(60), str(tmp_path / "b"), zero_based=zero_based)
    np.testing.assert_allclose(predict(tmp_path / "b")["prediction"], model.predict(X)[:, 0])


def test_labels_stay_text_in_a_spreadsheet(train, predict, save):
    labels = ["=1+1", "@SUM(A1)", "-3", "-", "<=50K", 'a,"b"']
    frame = pd.DataFrame({"kind": list("abcdef") * 20, "y": labels * 20})
    train(path := save(frame.to_csv(index=False)))
    assert predict(path)["prediction"][:6].tolist() == ["'=1+1", "'@SUM(A1)", *labels[2:]]
    assert predict(path, output="out.parquet")["prediction"][:6].tolist() == labels


def test_a_refusal_loses_nothing(train, predict, save, orders, tmp_path):
    path, output = save(text := orders.to_csv(index=False)), save("earlier", "out.csv")
    train(path, target="price [€]")
    bad = save(text + text.split("\n", 1)[1] * 30 + "A,2024-01-01,oops,1,Oslo,01,no\n", "bad.csv")
    for source, flags, message in [
        (bad, [], "bad.csv, row 2482, column 'change': 'oops' is not a number.*--missing"),
        (save(orders.drop(columns="city").to_csv(), "a.csv"), [], "lacks the column 'city'"),
        (save(orders.to_csv(index=False, header=False), "b.csv"), [], "has no header.*--header"),
        (path, ["--probabilities"], "regression model"),
    ]:
        with pytest.raises(SlfnError, match=message):
            predict(source, *flags)
    for precious in (path, tmp_path / "model.npz"):
        with pytest.raises(SlfnError, match="would replace"):
            predict(path, output=precious)
    assert (output.read_text(), path.read_text()) == ("earlier", text)
    assert len(predict(bad, "--missing", "oops")) == 2481


@pytest.mark.parametrize("name", ["other.npz", "out.xlsx", "out.json"])
def test_an_output_of_no_known_format_is_refused(train, predict, save, orders, name):
    train(path := save(orders.to_csv(index=False)))
    precious = save("mine", name)
    with pytest.raises(SlfnError, match="cannot be written as"):
        predict(path, output=name)
    assert precious.read_text() == "mine"


@pytest.mark.filterwarnings("ignore:.*is missing")
@pytest.mark.parametrize(
    ("inputs", "text", "rows"),
    [
        ("ab", "a,b\n1,0\n,\n\n2,0\n", [[1, 0], [None, None], [2, 0]]),
        ("ab", "a,b\n,\n1,0\n,\n\n", [[None, None], [1, 0], [None, None]]),
        ("ab", "a,b\n?,NA\n", [[None, None]]),
        ("a", 'a\n1\n\n2\n""\n\n', [[1], [None], [2], [None]]),
    ],
)
def test_each_record_gets_one_prediction(train, predict, save, inputs, text, rows):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("aby"))
    model = train(save(table[[*inputs, "y"]].to_csv(index=False)))
    expected = model.predict(pd.DataFrame(rows, columns=list(inputs), dtype=float))[:, 0]
    np.testing.assert_allclose(predict(save(text, "new.csv"))["prediction"], expected)


def test_the_last_row_settles_the_first_date(train, predict, save, orders):
    model = train(save(orders.to_csv(index=False)), target="price [€]")
    new = orders.iloc[[0] * (CHUNK_ROWS + 1)].assign(
        day=pd.to_datetime(["2024-08-05"] * CHUNK_ROWS + ["2024-10-29"])
    )
    written = predict(save(new.to_csv(index=False, date_format="%d/%m/%Y"), "new.csv"), output="out.parquet")
    np.testing.assert_allclose(written["prediction"], model.predict(new)[:, 0])


def test_a_model_remembers_that_a_point_may_mark_thousands(train, predict, save):
    model = train(save("area,y\n" + "".join(f"1.{100 + i},{i}\n" for i in range(60))), decimal="comma")
    with pytest.raises(SlfnError, match="Set --decimal"):
        predict(path := save("area\n1.120\n", "new.csv"))
    expected = model.predict(pd.DataFrame({"area": [1120]}))[:, 0]
    np.testing.assert_allclose(predict(path, "--decimal", "comma")["prediction"], expected)


@pytest.mark.filterwarnings("ignore:.*is missing")
@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_the_flag_for_missing_values_reaches_numbers_and_categories(
    train, predict, save, orders, tmp_path, name
):
    orders.loc[::5, "city"] = None
    model = train(save(orders.to_csv(index=False)), target="price [€]")
    new = orders.fillna({"change": -999, "city": "unknown"})
    (new.to_csv if name == "new.csv" else new.to_parquet)(tmp_path / name, index=False)
    written = predict(tmp_path / name, "--missing", "-999", "--missing", "unknown")
    np.testing.assert_allclose(written["prediction"], model.predict(orders)[:, 0])


def test_a_column_that_had_fractions_settles_the_point_in_a_few_new_rows(train, predict, save):
    model = train(save("a,b,y\n" + "".join(f"{i % 9 / 4},{i % 7 * 300},{i}.5\n" for i in range(60))))
    expected = model.predict(pd.DataFrame({"a": [1.125, 2], "b": [300, 0]}))
    np.testing.assert_allclose(predict(save("a,b\n1.125,300\n2,0\n", "new.csv")), expected)
    np.testing.assert_allclose(model.predict(pd.DataFrame({"a": ["1.125", "2"], "b": [300, 0]})), expected)
    with pytest.raises(SlfnError, match=r"column 'b'.*Set --decimal"):
        predict(save("a,b\n1,1.200\n2,300\n", "new.csv"))


def test_empty_rows_at_the_end_are_counted(train, predict, save, orders):
    train(save(orders.to_csv(index=False)))
    with pytest.warns(SlfnWarning, match="ends in 2 empty rows, from row 82"):
        assert len(predict(save(orders.to_csv(index=False) + ",,,,,,\n" * 2, "new.csv"))) == 80
