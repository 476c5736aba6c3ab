"""Numbers that are codes, and values that repeat only because their row was duplicated."""

import json

import numpy as np
import pandas as pd
import pytest

from slfn.core.rows.blocks import CHUNK_ROWS
from slfn.data.columns.kinds import Category, Ignored, Number
from slfn.errors import SlfnError

VERSIONS = [f"{major}.{minor}" for major in (1, 2) for minor in range(22)]


def table_of(cells):
    return pd.DataFrame({"a": cells, "x": np.arange(len(cells)) / 8, "y": np.arange(len(cells)) % 17 / 4})


@pytest.mark.parametrize(
    "cells",
    [VERSIONS * 9, [*VERSIONS, "3.0-beta"] * 9, np.repeat(VERSIONS, CHUNK_ROWS // 9)],
    ids=["plain", "with a word", "with only 1.0 to 1.9 in the first chunk"],
)
def test_many_versions_are_a_category_each(read, save, fitted, cells):
    table = table_of(cells)
    for encoder in (read(save(table.to_csv(index=False))).encoder, fitted(table)):
        assert sorted(encoder.columns[0].level_names) == sorted(set(cells))


def test_versions_are_a_class_each(read, save):
    assert set(read(save(table_of(VERSIONS * 9).to_csv(index=False)), target="a").y[:, 0]) == set(VERSIONS)


def test_many_declared_codes_are_a_category_each(read, save):
    codes = ["1.1", "1.10", *(f"{index}.05" for index in range(30))]
    loaded = read(save(table_of(codes * 9).to_csv(index=False)), categorical="a")
    assert sorted(loaded.encoder.columns[0].level_names) == sorted(codes)


@pytest.mark.parametrize(
    "values",
    [np.arange(10, 60) / 10, np.arange(100, 160) / 100, np.arange(4, 60) / 4, np.arange(150, 200) / 100],
    ids=["tenths", "hundredths", "quarters", "heights"],
)
def test_many_numbers_that_are_padded_on_some_rows_stay_numbers(read, save, fitted, values):
    table = table_of([form.format(value) for form in ("{:g}", "{:.2f}") for value in values] * 5)
    assert read(save(table.to_csv(index=False))).numbers["a"].tolist() == table["a"].astype(float).tolist()
    assert isinstance(fitted(table).columns[0], Number)


@pytest.mark.parametrize("first", [1234, 90210])
@pytest.mark.parametrize("name", ["a.parquet", "a.arff"])
def test_digits_that_a_schema_calls_text_are_codes(read, save, tmp_path, name, first):
    postcodes = [f"{first + 7 * index:05}" for index in range(30)]
    table = table_of(postcodes * 9).astype({"x": str})
    table.to_parquet(tmp_path / "a.parquet")
    header = "@relation r\n@attribute a string\n@attribute x string\n@attribute y real\n@data\n"
    save(header + table.to_csv(index=False, header=False), "a.arff")
    codes, fractions = read(tmp_path / name).encoder.columns
    assert (sorted(codes.level_names), type(fractions)) == (postcodes, Number)
    for keys in ({"keep": "a"}, {"split": {"time": "a"}}):
        assert read(tmp_path / name, **keys).numbers["a"][:2].tolist() == [first, first + 7]


def test_a_target_of_digits_typed_as_text_names_the_task(read, refusal, tmp_path):
    table_of([str(1000 + 7 * index) for index in range(60)]).to_parquet(path := tmp_path / "a.parquet")
    assert "data.task=regression" in refusal(path, target="a")
    assert read(path, target="a", task="regression").y.min() == 1000


def test_a_typo_is_named_though_its_row_was_copied(read, refusal, save, fitted):
    table = table_of(["1", "2", "3", "4"] * 25 + ["3q"])
    copied = table.iloc[[*range(101), 100, 100, 100]].reset_index(drop=True)
    assert "row 102, column 'a': '3q' is not a number" in refusal(save(copied.to_csv()))
    with pytest.raises(SlfnError, match="Row 100, column 'a': '3q' is not a number"):
        fitted(copied.assign(tags=[[1]] * 104))
    assert "3q" in fitted(copied.assign(x=np.arange(104) / 8)).columns[0].codes


def test_a_note_is_no_category_though_its_row_was_copied(fitted):
    table = table_of(["none", "late"] * 50 + ["rare", "rare", "private"])
    encoder = fitted(table.iloc[[*range(103), 102, 102]])
    assert encoder.columns[0].codes.keys() == {"none", "late", "rare"}


def test_names_are_left_out_of_a_table_that_was_pasted_twice(read, save, fitted, orders):
    twice = pd.concat([orders, orders])
    for encoder in (read(save(twice.to_csv(index=False))).encoder, fitted(twice)):
        assert (type(encoder.columns[0]), type(encoder.columns[4])) == (Ignored, Category)
        assert "Person" not in json.dumps(encoder.to_json())


def test_a_small_table_that_is_written_out_several_times_keeps_its_categories(fitted):
    table = table_of(list("abcdefghij"))
    assert fitted(pd.concat([table] * 3)).columns[0].n_categories == 10


DIAGNOSES = [f"{a}.{b}" for a in (250, 401, 428, 530, 715) for b in ("0", "00", "1", "10", "2", "20")]
POSTCODES = [f"{code:05}" for code in range(1001, 99_999, 331)]
DISTRICTS = [f"{code:02}" for code in range(1, 96)]


@pytest.mark.parametrize(
    "cells",
    [DIAGNOSES * 9, POSTCODES * 9, DISTRICTS * 15, np.repeat(POSTCODES[::-1], CHUNK_ROWS // 200)],
    ids=["two spellings", "leading zeros", "consecutive", "with no leading zero in the first chunk"],
)
def test_leading_zeros_or_two_spellings_make_codes_however_many(read, save, fitted, cells):
    table = table_of(cells)
    for encoder in (read(save(table.to_csv(index=False))).encoder, fitted(table)):
        assert sorted(encoder.columns[0].level_names) == sorted(set(cells))


def test_data_keep_reads_padded_digits_as_numbers(read, save):
    path = save(table_of(POSTCODES).to_csv(index=False))
    assert read(path, keep="a").numbers["a"].tolist() == list(map(int, POSTCODES))


def test_amounts_that_are_mostly_zero_stay_numbers_however_padded(fitted):
    amounts = [f"{value:.2f}" for value in np.random.default_rng(0).uniform(1, 900, 200)]
    assert isinstance(fitted({"a": ["0", "0.00"] * 900 + ["5", "5.00"] * 2 + amounts}).columns[0], Number)
