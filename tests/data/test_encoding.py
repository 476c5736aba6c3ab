"""Fitting the table encoder, and encoding tables of every library with it."""

import json
from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from slfn import SLFNRegressor
from slfn.core.rows.blocks import CHUNK_ROWS
from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Category, Date, Ignored, Number
from slfn.data.frames import as_frame
from slfn.errors import SlfnError, SlfnWarning


def test_numbers_and_categories_agree_with_scikit_learn(fitted):
    rng, rows = np.random.default_rng(0), 2 * CHUNK_ROWS + 5
    frame = pd.DataFrame({"x": rng.normal(size=rows), "colour": rng.choice(["red", "green", "blue"], rows)})
    frame.loc[::7, "x"] = np.nan
    numbers = SimpleImputer(add_indicator=True).fit_transform(frame[["x"]])
    by_frequency = [frame["colour"].value_counts().index.tolist()]
    colours = OneHotEncoder(categories=by_frequency, sparse_output=False).fit_transform(frame[["colour"]])
    np.testing.assert_allclose(fitted(frame).transform(frame), np.hstack([numbers, colours]), atol=1e-12)


def test_every_pandas_type_is_read(fitted):
    frame = pd.DataFrame(
        {
            0: pd.array([1, None, 3], dtype="Int64"),
            ("a", 1): pd.array([True, None, False], dtype="boolean"),
            "object": pd.Series([1, "2.5", True], dtype=object),
            "wait": pd.to_timedelta([1, 2, 3], unit="min"),
            "zoned": pd.to_datetime(["1970-01-01 01:00"] * 3).tz_localize("Europe/Paris"),
            "grade": pd.Categorical([5, 5, None]),
        }
    )
    expected = [
        [1, 0, 1, 0, 1, 60, 0, 1, 0],
        [2, 1, 0.5, 1, 2.5, 120, 0, 1, 0],
        [3, 0, 0, 0, 1, 180, 0, 0, 1],
    ]
    assert fitted(frame).transform(frame).tolist() == expected


def test_columns_are_matched_by_name(fitted, orders):
    encoder = fitted(orders)
    shuffled = (
        orders.iloc[:, ::-1].drop(columns="customer").assign(extra="x").rename(columns={"city": "City"})
    )
    np.testing.assert_array_equal(encoder.transform(shuffled), encoder.transform(orders))
    with pytest.raises(SlfnError, match="lacks the columns 'day', 'code'"):
        encoder.transform(orders.drop(columns=["day", "code"]))
    with pytest.raises(SlfnError, match="2 columns called 'city'"):
        encoder.transform(pd.concat([orders, orders["city"]], axis=1))


def test_text_and_typed_columns_agree_row_by_row(fitted, orders):
    encoder = TableEncoder.from_json(json.loads(json.dumps(fitted(orders).to_json())))
    whole, text = encoder.transform(orders), orders.astype(str)
    for row in range(5):
        np.testing.assert_allclose(encoder.transform(text.iloc[[row]]), whole[[row]], atol=1e-12)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("name", [f"u{i}" for i in range(30_000)], Ignored),
        ("PassengerId", range(100), Ignored),
        ("order_id", range(30_000, 0, -3), Ignored),
        ("year", range(100), Number),
        ("id", np.random.default_rng(0).permutation(100), Ignored),
        ("id_client", np.random.default_rng(0).choice(900_000, 30_000, replace=False), Ignored),
        ("paid", np.random.default_rng(0).permutation(100), Number),
        ("index", np.random.default_rng(0).permutation(100), Number),
        ("tags", [[1, 2], None, [3]] * 9, Ignored),
        ("photo", [b"\xff", b"\xfe"] * 9, Ignored),
        ("version", ["1.2.10", "1.3.11"] * 9, Category),
        ("version", ["3.1", "3.10", "3.9"] * 9, Category),
        ("code", ["010", "10"] * 9, Category),
        ("month", ["01", "02", "10"] * 9, Category),
        ("store_id", [1001, 5003] * 50, Number),
        ("doors", ["2", "3", "4", "5more"] * 25, Category),
        ("sign", ["+", "-"] * 50, Category),
        ("weight", ["1.5", "-", "?", "NA"] * 25, Number),
        ("seen", ["2024-01-01T10:00:00+02:00", "2024-01-03 11:30", ""] * 9, Date),
        ("blank", [None] * 9, Ignored),
    ],
)
def test_kinds(fitted, name, cells, kind):
    assert isinstance(fitted({name: cells, "x": 1.0}).columns[0], kind)


def test_a_word_that_first_appears_late_is_a_category_beside_the_numbers(fitted):
    frame = pd.DataFrame({"doors": pd.Series([2, 4] * CHUNK_ROWS + ["more"] * 900, dtype=object)})
    assert fitted(frame).columns == [Category("doors", {"2": 0, "4": 1, "more": 2})]


@pytest.mark.parametrize(
    ("cell", "message"), [("oops", "'oops' is not a number"), (np.inf, "infinite"), ("-inf", "infinite")]
)
def test_a_bad_cell_among_numbers_is_named(fitted, cell, message):
    good, bad = [*np.arange(50) / 4], [*np.arange(50) / 4, cell]
    with pytest.raises(SlfnError, match=f"Row 50, column 'x': .*{message}"):
        fitted({"x": bad})
    with pytest.raises(SlfnError, match=f"Row 50, column 'x': .*{message}"):
        fitted({"x": good}).transform(pd.DataFrame({"x": bad}))


@pytest.mark.parametrize("spelling", ["<{}", "({})", "{}.5-"])
def test_formatted_numbers_are_not_taken_for_identifiers(fitted, spelling):
    with pytest.raises(SlfnError, match="not a plain number"):
        fitted({"x": [spelling.format(i) for i in range(50)], "z": 1.0})


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.floats(-1e300, 1e300) | st.none(), min_size=1, max_size=20))
def test_numbers_read_the_same_from_text(fitted, values):
    typed = pd.DataFrame({"x": pd.Series([1.0, *values], dtype=float)})
    text = pd.DataFrame({"x": ["1", *("" if value is None else repr(value) for value in values)]})
    assert fitted(typed) == fitted(text)
    np.testing.assert_array_equal(fitted(typed).transform(text), fitted(typed).transform(typed))


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, lambda f: pl.from_pandas(f).lazy(), pa.Table.from_pandas]
)
def test_polars_and_arrow_are_read_as_pandas_is(fitted, orders, convert):
    table = orders.assign(
        day=orders["day"].dt.date,
        opens=[time(hour % 24) for hour in range(80)],
        count=pd.array([None, *range(79)], "Int64"),
        grade=pd.Categorical(["1", "2"] * 40),
        paid=pd.array([True, False, None, True] * 20, "boolean"),
        wait=pd.to_timedelta(np.arange(80), unit="min"),
    )
    encoder = fitted(table)
    assert fitted(as_frame(convert(table))) == encoder
    np.testing.assert_array_equal(encoder.transform(convert(table.iloc[:, ::-1])), encoder.transform(table))
    arrow_backed = table.convert_dtypes(dtype_backend="pyarrow")
    np.testing.assert_array_equal(encoder.transform(arrow_backed), encoder.transform(table))


def test_the_users_frame_is_left_as_it_was(fitted, orders):
    text = orders.astype(str)
    before = text.copy()
    fitted(text).transform(text)
    pd.testing.assert_frame_equal(text, before)
    assert not text.attrs


def test_a_row_of_no_weight_has_no_say(fitted, orders):
    other = orders[:9].assign(change=1e6, city="Lima", day=pd.Timestamp("1900"), code=None)
    assert fitted(pd.concat([orders, other]), np.arange(89) < 80) == fitted(orders)


def test_a_missing_value_takes_the_weighted_mean_despite_an_outlier(fitted):
    values, weights = np.random.default_rng(0).normal(50, 10, 200), np.arange(200) % 3 + 1.0
    assert fitted({"x": values}, weights).columns[0].fill == pytest.approx(
        np.average(values, weights=weights)
    )
    assert fitted({"x": [*values, 9_999_999]}).columns[0].fill == pytest.approx(50, abs=2)


def test_drift_is_counted_by_column(fitted, orders):
    orders["day"] = orders["day"].dt.tz_localize("Asia/Tokyo")
    encoder = fitted(orders)
    assert not encoder.drift(encoder.read(orders))
    new = orders.assign(day=orders["day"].dt.tz_localize(None), change=np.nan)
    new.loc[:2, "city"], new.loc[:4, "price [€]"], new.loc[:6, "code"] = "Lima", np.nan, None
    counts = {
        (name, warning[:12]): rows for (name, warning), rows in encoder.drift(encoder.read(new)).items()
    }
    assert counts == {
        ("city", "is a categor"): 3,
        ("price [€]", "is missing, "): 5,
        ("code", "is missing, "): 7,
        ("day", "has no time "): 80,
    }


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: pl.from_pandas(f).with_columns(pl.col("count").cast(pl.Int128)),
        lambda f: pl.from_pandas(f).with_columns(pl.Series("city", f["city"].tolist(), pl.Object)),
        lambda f: pa.table({**f.to_dict("list"), "city": pa.array(f["city"].tolist(), pa.string_view())}),
        lambda f: f.assign(
            city=pd.arrays.ArrowExtensionArray(pa.array(f["city"].tolist(), pa.string_view()))
        ),
        lambda f: f.astype({"count": ">i4", "size": ">f8"}),
    ],
    ids=["Int128", "Object", "string_view", "string_view in pandas", "big-endian"],
)
def test_uncommon_dtypes_are_read_as_common_ones(fitted, convert):
    table = pd.DataFrame({"count": range(12), "city": ["Oslo", "Lima"] * 6, "size": np.arange(12) / 8})
    encoder = fitted(table)
    assert fitted(as_frame(convert(table))) == encoder
    np.testing.assert_array_equal(encoder.transform(convert(table)), encoder.transform(table))
    assert as_frame(convert(table)).iloc[[3, 1]]["size"].tolist() == [3 / 8, 1 / 8]


def test_a_fit_warns_of_every_column_that_it_leaves_out():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "parts": [[1]] * 600, "id": rng.permutation(600)})
    X = X.assign(**{f"empty{index}": np.nan for index in range(15)})
    for method in ("fit", "partial_fit"):
        with pytest.warns(SlfnWarning, match="leaves out") as caught:
            getattr(SLFNRegressor("elm", hidden=4), method)(X, X["x"])
        said = " ".join(str(warning.message) for warning in caught)
        assert [name for name in X if said.count(repr(name)) != 1] == ["x"]
