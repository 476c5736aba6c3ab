import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def arff(save):
    def arff(attributes, rows, name="rows.arff"):
        header = "".join(f"@attribute {attribute}\n" for attribute in attributes)
        return save(f"% note\n@RELATION 'a b'\n{header}@data\n" + "\n".join(rows), name)

    return arff


def test_dense_and_sparse_rows_with_nominal_columns_and_missing_values(read, refusal, arff):
    attributes = ["\tsize INTEGER [0,9]", "'the grade' {1, 2,'a, b'}", "class {3,7}"]
    rows = ["2.5,1,3", "?,'a, b',7", "{1 2, 2 7}"] * 15
    loaded = read(arff(attributes, rows))
    np.testing.assert_array_equal(loaded.numbers["size"][:3], [2.5, np.nan, 0])
    assert loaded.encoder.columns[1].codes.keys() == {"1", "2", "a, b"}
    assert loaded.chunks[0].y[:3, 0].tolist() == [3, 7, 7]
    assert "row 52: a value is not among" in refusal(arff(attributes, [*rows, "1,9,3"], "bad.arff"))


@pytest.mark.parametrize(
    "categories", [["kit", "kIt", "Kit", "KIT"], ["3.1", "3.10"], ["1", "1.0"], ["NA", "5%"]]
)
def test_declared_categories_and_labels_stay_apart(read, arff, categories):
    nominal = "{" + ",".join(categories) + "}"
    loaded = read(arff([f"a {nominal}", f"y {nominal}"], [f"{level},{level}" for level in categories] * 20))
    assert loaded.encoder.columns[0].codes.keys() == set(loaded.y[:, 0]) == set(categories)


@pytest.mark.parametrize(
    ("declared", "spelling"),
    [
        ('"yy-MM-dd"', "%y-%m-%d"),
        ("MM/dd/yyyy", "%m/%d/%Y"),
        ("'yyyyMMdd HH:mm'", "%Y%m%d %H:%M"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"", "%Y-%m-%dT02:00:00.000+0200"),
        ("", "%Y-%m-%dT%H:%M:%S"),
    ],
)
def test_dates_have_the_declared_format(read, arff, declared, spelling):
    days = pd.date_range("2015-01-02", periods=40, freq="YS") + pd.Timedelta(days=1)
    path = arff([f"day date {declared}", "y real"], [f"'{day:{spelling}}',{day.year / 7}" for day in days])
    assert read(path).numbers["day"].tolist() == [day.timestamp() for day in days]


@pytest.mark.parametrize("ending", [",", " % it's checked, twice", ", % checked", ",{1}", "%checked"])
def test_rows_end_as_weka_allows(read, arff, ending):
    attributes, rows = (
        ["a numeric % in kg", "b {'x % y',z}", "y numeric"],
        [f"{i % 7},'x % y',{i}.5" for i in range(40)],
    )
    read(arff(attributes, [row + ending for row in rows], "a.arff")).assert_same(read(arff(attributes, rows)))


def test_rows_have_their_weights(read, arff):
    rows = ["1,2.5,{2}", "2,3.5", "{0 3, 1 4.5}, {0.5}", "4 5.5 {3}"] * 10
    assert read(arff(["a real", "y real"], rows)).chunks[0].weights[:4].tolist() == [2, 1, 0.5, 3]
    assert read(arff(["a real", "y real"], ["1,2.5", "2,3.5"] * 20, "b.arff")).chunks[0].weights is None


def test_one_column_is_refused_for_that(refusal, arff):
    assert refusal(arff(["y real"], ["1.5", "2.5"] * 20)).endswith("besides the target (ARFF). Add inputs.")
