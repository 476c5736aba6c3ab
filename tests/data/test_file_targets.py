import os

import numpy as np
import pandas as pd
import pytest

from slfn.data.config import DataConfig
from slfn.data.loading import fingerprint, load
from slfn.data.splits import SplitConfig
from slfn.data.user_files import read_file
from slfn.errors import SlfnError


def with_target(cells):
    return "x,y\n" + "".join(f"{index}.5,{cell}\n" for index, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ([0, 1] * 20, {0, 1}),
        ([3, 4, 5, 5, 6, 6, 7, 8] * 9, {3, 4, 5, 6, 7, 8}),
        (list(range(1, 27)) * 9, set(range(1, 27))),
        (["1", "1.0", "2"] * 20, {1, 2}),
        (["01", "02"] * 20, {"01", "02"}),
        (["+", "-"] * 20, {"+", "-"}),
        (["none", "soft"] * 20, {"none", "soft"}),
        (["TRUE", "FALSE"] * 20, {"TRUE", "FALSE"}),
        (["Yes", "Yes", "yes", "No"] * 20, {"Yes", "No"}),
        (["Yes", "Yes", "yes", "No"] * 20 + ["YEs"], {"Yes", "No"}),
        (["K", "Na", "Ca"] * 20, {"K", "Na", "Ca"}),
        (["CM7", "Cm7", "Cdim"] * 20, {"CM7", "Cm7", "Cdim"}),
        (["3.1", "3.10"] * 20, {"3.1", "3.10"}),
        (["<=50K", "<=50K", "<=50K.", ">50K"] * 20, {"<=50K", ">50K"}),
        ([0] * 70 + [1] * 20 + [2] * 10, {0, 1, 2}),
        ([0, 1] * 150 + [2, 2], {0, 1, 2}),
        (list(range(10)) * 30 + [10, 10], set(range(11))),
        (["1", "2", "3+"] * 20, {"1", "2", "3+"}),
    ],
)
def test_classes_keep_their_spelling(read, save, cells, labels):
    loaded = read(save(with_target(cells)))
    assert "Task: classification of 'y'" in loaded.notes
    assert set(map(repr, loaded.y[:, 0].tolist())) == set(map(repr, labels))


@pytest.mark.parametrize(
    "cells", [list(range(1000, 5000, 100)), list(range(100, 700, 50)) * 9, [0.5, 1, 1.5] * 20]
)
def test_measurements_are_regression_targets(read, save, cells):
    loaded = read(save(with_target(cells)))
    assert loaded.dataset.task == "regression"
    assert sorted(loaded.y[:, 0]) == sorted(cells)


def test_the_task_can_be_set(read, refusal, save):
    assert read(save(with_target([3, 4, 5] * 20)), task="regression").y.dtype == np.float64
    assert set(read(save(with_target([0.5, 1.5] * 20), "b.csv"), task="classification").y[:, 0]) == {
        "0.5",
        "1.5",
    }
    assert "row 2, column 'y': 'a' is not a number" in refusal(
        save(with_target("ab" * 20), "c.csv"), task="regression"
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*np.arange(40) / 4, "oops"], "row 42, column 'y': 'oops' is not a number"),
        ([*np.arange(40) / 4, "inf"], "row 42, column 'y': the value is infinite"),
        ([1.5, 2.5, 3.5, *[""] * 97], "is missing in 97 of 100 rows"),
        (["x"] * 20 + [""] * 80, "is missing in 80 of 100 rows, and has only 'x'"),
        ([f"u{i}" for i in range(30)] + [""] * 70, "is missing in 70 of 100 rows"),
        (["2020-01", "2020-02"] * 20, "set data.task"),
        (["a"] * 40, "has only 'a'"),
        ([f"u{i}" for i in range(40)], "too many different values"),
    ],
)
def test_a_bad_target_is_refused(refusal, save, cells, message):
    assert message in refusal(save(with_target(cells)))


@pytest.mark.parametrize(
    "cells",
    [
        ["a", "b", "?", ""],
        ["a", "b", "NaN", "<NA>"],
        ["Yes", "No", "?", "#N/A"],
        [1.5, 2.5, "NA", "-"],
        [0, 1, "", "-"],
    ],
)
def test_rows_without_a_target_are_left_out_and_counted(read, save, cells):
    loaded = read(save(with_target(cells * 20)))
    assert set(loaded.y[:, 0]) == set(cells[:2])
    assert "Left out 40 of 80 rows" in loaded.notes
    assert "Rows: {} training, {} validation, {} test".format(*loaded.sizes) in loaded.notes


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
@pytest.mark.parametrize(
    ("word", "others"), [("none", [1, 2]), ("None", [1]), ("N/A", ["yes", "no"]), ("null", [0, 1])]
)
def test_a_common_word_in_a_target_is_asked_about(read, refusal, tmp_path, name, word, others):
    table = pd.DataFrame({"x": np.arange(60) / 7, "y": np.resize(np.array([word, *others], object), 60)})
    path = tmp_path / name
    (table.to_csv if name == "rows.csv" else table.to_excel)(path, index=False)
    assert f"has {word!r} in" in refusal(path)
    assert set(read(path, categorical="y").y[:, 0]) == set(map(str, [word, *others]))
    if len(others) > 1:
        assert len(read(path, missing=word).y) == 40


def test_none_among_measurements_is_asked_about(refusal, save):
    cells = [*np.arange(2000) / 8, *["none"] * 200]
    assert "has 'none' in 200 of 2,200 rows" in refusal(save(with_target(cells)))


@pytest.mark.parametrize("cells", [["Yes", "No"] * 50 + ["NA"] * 10, [0, 1] * 50 + ["none"] * 2])
def test_a_rare_word_for_a_missing_target_is_left_out(read, save, cells):
    assert len(read(save(with_target(cells))).y) == 100


def test_none_among_typed_strings_is_a_class(read, tmp_path):
    x, y = np.arange(60) / 7, np.array(["none", "1", "2"] * 20)
    pd.DataFrame({"x": x, "y": y}).to_parquet(tmp_path / "rows.parquet")
    np.savez(tmp_path / "rows.npz", X=x[:, None], y=y)
    for name in ("rows.parquet", "rows.npz"):
        assert set(read(tmp_path / name).y[:, 0]) == {"none", "1", "2"}


def test_targets_by_name_and_position(read, refusal, save, orders):
    path = save(orders.to_csv(index=False))
    for target in ("city", "CITY", 4, "4", -3):
        assert read(path, target=target).dataset.target_names == ["city"]
    assert read(path, target=["city", "late"]).y.shape == (80, 2)
    assert "no column 'town'. Set data.target to one of 'customer'" in refusal(path, target="town")
    assert "from 0 to 6" in refusal(path, target=7)


def test_the_split_is_disjoint_and_follows_the_seed(read, save):
    path = save(with_target([0, 1] * 2500))
    loaded = read(path)
    assert sorted(loaded.X[:, 0]) == [index + 0.5 for index in range(5000)]
    np.testing.assert_allclose(np.array(loaded.sizes) / 5000, [0.7, 0.1, 0.2], atol=0.02)
    assert read(path, seed=1).X.tolist() != loaded.X.tolist()
    assert read(path, validation=0).sizes == [loaded.sizes[0] + loaded.sizes[1], 0, loaded.sizes[2]]


def test_a_test_file_is_matched_by_name_or_position(read, refusal, save, orders):
    path, test = save(orders[:60].to_csv(index=False)), orders[60:]
    loaded = read(path, test_path=str(save(test.to_csv(index=False), "a.csv")))
    assert loaded.y[-loaded.sizes[2] :, 0].tolist() == test["late"].tolist()
    for name, text in {
        "b": test.iloc[:, ::-1].to_csv(sep=";"),
        "c": test.to_csv(index=False, header=False),
    }.items():
        read(path, test_path=str(save(text, name))).assert_same(loaded)
    assert "lacks the column 'city'" in refusal(
        path, test_path=str(save(test.drop(columns="city").to_csv(), "d"))
    )
    respelt = test.assign(late=test["late"].str[0])
    assert "has labels that" in refusal(path, test_path=str(save(respelt.to_csv(), "e")))


def test_typed_labels_keep_their_type(read, tmp_path):
    for index, labels in enumerate([[True, False], ["1", "2"], [2**60 + 1, 7]]):
        pd.DataFrame({"x": range(40), "y": labels * 20}).to_parquet(path := tmp_path / f"{index}.parquet")
        assert set(map(repr, read(path).y[:, 0].tolist())) == set(map(repr, labels))


def test_a_file_is_read_once_until_it_changes(save):
    path = save(with_target([0, 1] * 20))
    config, stat = DataConfig(name="file", path=str(path)), path.stat()
    before, _ = fingerprint(config), load(config, SplitConfig(), 0)
    assert fingerprint(DataConfig(name="file", path=str(save(path.read_text(), "copy.csv")))) == before

    path.write_text(with_target("ab" * 20))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns + 10**9))
    assert fingerprint(config) != before
    first, second = (load(config, SplitConfig(), seed).train for seed in (0, 1))
    assert first.read is second.read
    assert set(first.reduce(lambda chunk: chunk.y[:, 0].tolist())) == {"a", "b"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "file"}, "add data.path"),
        ({"path": "a.csv"}, "add data=file"),
        ({"name": "magic", "paper_scaling": True}, "regression sets"),
        ({"validation": 1.5}, "data.validation"),
        ({"name": "file", "path": "nowhere.csv"}, "nowhere.csv does not exist"),
    ],
)
def test_bad_settings_are_refused(keys, message):
    with pytest.raises(SlfnError, match=message):
        load(DataConfig(**keys), SplitConfig(), 0)


def test_na_among_labels_names_the_settings_that_settle_it(read, refusal, save):
    path = save(with_target(["EU", "NA", "AS"] * 20))
    assert "data.missing" in refusal(path)
    assert "data.categorical" in refusal(path)
    assert set(read(path, missing=["NA"]).y[:, 0]) == {"EU", "AS"}
    assert set(read(path, categorical="y").y[:, 0]) == {"EU", "NA", "AS"}


@pytest.mark.parametrize("rate", [0.1, 0.4, 1, 2, 4, 8])
@pytest.mark.parametrize("rows", [300, 3000])
def test_counts_are_not_taken_for_classes(read, save, rate, rows):
    path = save(with_target(np.random.default_rng(0).poisson(rate, rows)))
    try:
        outcome = read(path).dataset.task
    except SlfnError as error:
        outcome = str(error)
    assert outcome == "regression" or "Set data.task" in outcome


@pytest.mark.parametrize("cells", [["-200.0", 1.5, 2.5], ["-2e2", 0, 1], ["-200", "a", "b"]])
def test_a_missing_number_matches_by_value(read, save, cells):
    loaded = read(save(with_target(cells * 20)), missing=[-200])
    assert (set(loaded.y[:, 0]), len(loaded.y)) == (set(cells[1:]), 40)


@pytest.mark.parametrize(("a", "b", "missing"), [(1.5, 2.5, "nan"), ("u", "v", "None")])
def test_one_missing_target_does_not_cost_the_other_its_row(save, a, b, missing):
    rows = "".join(
        f"{i % 7},{cells}\n" for i, cells in enumerate([f"{a},{b}", f",{a}", ",", f"{b},{b}"] * 20)
    )
    data = read_file(
        DataConfig(name="file", path=str(save("x,p,q\n" + rows)), target=["p", "q"]), SplitConfig()
    )
    (chunk,) = data.rows.reduce(lambda chunk: [chunk])
    assert (chunk.numbers[:3].tolist(), list(map(str, chunk.y[1]))) == ([0, 1, 3], [missing, str(a)])


def test_groups_and_times_reach_the_chunks(read, refusal, save, orders):
    path = save(
        orders.assign(city=orders["city"].mask(orders.index < 9, orders["city"].str.upper())).to_csv()
    )
    data = read_file(DataConfig(name="file", path=str(path)), SplitConfig(group="city", time="day"))
    (chunk,) = data.rows.reduce(lambda chunk: [chunk])
    assert pd.factorize(chunk.groups)[0].tolist() == pd.factorize(orders["city"])[0].tolist()
    assert chunk.times.tolist() == [day.timestamp() for day in orders["day"]]
    assert "city" not in read(path, split={"group": "city"}).numbers
    assert "day" in read(path, split={"time": "day"}).numbers
    assert "day" not in read(path, split={"time": "day"}, ignore="day").numbers
    assert "row 5, column 'change': split.time needs a value" in refusal(path, split={"time": "change"})
    assert "row 5, column 'change': split.group needs a value" in refusal(path, split={"group": "change"})
    assert "needs dates or numbers" in refusal(path, split={"time": "city"})
