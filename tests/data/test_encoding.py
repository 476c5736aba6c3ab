import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from slfn.core.rows.blocks import CHUNK_ROWS, chunks_of
from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Category, Date, Ignored, Number
from slfn.errors import SlfnError


def fitted(columns):
    frame = pd.DataFrame(columns)
    return TableEncoder.fit(chunks_of(frame, np.zeros(len(frame))))


def test_numbers_and_categories_agree_with_scikit_learn():
    rng, rows = np.random.default_rng(0), 2 * CHUNK_ROWS + 5
    frame = pd.DataFrame({"x": rng.normal(size=rows), "colour": rng.choice(["red", "green", "blue"], rows)})
    frame.loc[::7, "x"] = np.nan
    numbers = SimpleImputer(add_indicator=True).fit_transform(frame[["x"]])
    colours = OneHotEncoder(sparse_output=False).fit_transform(frame[["colour"]])
    np.testing.assert_allclose(fitted(frame).transform(frame), np.hstack([numbers, colours]), atol=1e-12)


def test_every_pandas_type_is_read():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None, 3], dtype="Int64"),
            ("a", 1): pd.array([True, None, False], dtype="boolean"),
            "object": pd.Series([1, "2.5", True], dtype=object),
            "wait": pd.to_timedelta([1, 2, 3], unit="min"),
            "zoned": pd.to_datetime(["1970-01-01 01:00"] * 3).tz_localize("Europe/Paris"),
            "level": pd.Categorical([5, 7, None]),
        }
    )
    expected = [
        [1, 0, 1, 0, 1, 60, 0, 0, 1, 0],
        [2, 1, 0.5, 1, 2.5, 120, 0, 0, 0, 1],
        [3, 0, 0, 0, 1, 180, 0, 1, 0, 0],
    ]
    assert fitted(frame).transform(frame).tolist() == expected


def test_columns_are_matched_by_name(orders):
    encoder = fitted(orders)
    shuffled = (
        orders.iloc[:, ::-1].drop(columns="customer").assign(extra="x").rename(columns={"city": "City"})
    )
    np.testing.assert_array_equal(encoder.transform(shuffled), encoder.transform(orders))
    with pytest.raises(SlfnError, match="lacks the columns 'day', 'code'"):
        encoder.transform(orders.drop(columns=["day", "code"]))
    with pytest.raises(SlfnError, match="more than one column called 'city'"):
        encoder.transform(pd.concat([orders, orders["city"]], axis=1))


def test_text_and_typed_columns_agree_row_by_row(orders):
    encoder = TableEncoder.from_json(json.loads(json.dumps(fitted(orders).to_json())))
    whole, text = encoder.transform(orders), orders.astype(str)
    for row in range(5):
        np.testing.assert_allclose(encoder.transform(text.iloc[[row]]), whole[[row]], atol=1e-12)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("01", [1, 0, 0]),
        (1, [1, 0, 0]),
        (2.0, [0, 1, 0]),
        (" a7 ", [0, 0, 1]),
        ("new", [0, 0, 0]),
        (None, [0, 0, 0]),
    ],
)
def test_a_category_survives_a_guess_at_its_type(cell, expected):
    encoder = fitted({"code": ["01", "2", "A7"] * 5})
    assert encoder.transform(pd.DataFrame({"code": [cell]})).tolist() == [expected]


def test_spellings_of_a_word_are_one_level_and_short_codes_are_not():
    encoder = fitted(
        {"city": ["Zürich", "ZÜRICH", "Zu\u0308rich", "Oslo."] * 3, "gene": ["AA", "Aa", "aa"] * 4}
    )
    assert [column.width for column in encoder.columns] == [2, 3]


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"],
)
def test_dates_keep_the_spelling_settled_in_training(spelling):
    days = pd.date_range("2024-02-01", periods=40)
    encoder = fitted({"day": days.strftime(spelling)})
    first = encoder.transform(pd.DataFrame({"day": days[:1].strftime(spelling)}))
    assert first[0, 0] == days[0].timestamp()
    np.testing.assert_array_equal(first, fitted({"day": days}).transform(pd.DataFrame({"day": days[:1]})))


def test_dates_that_could_go_either_way_are_refused():
    with pytest.raises(SlfnError, match="'01/02/2024' may have the day or the month first"):
        fitted({"day": ["01/02/2024", "03/04/2024"]})
    with pytest.raises(SlfnError, match="day or the month first"):
        fitted({"day": ["2024-01-02", "2024-03-04"]}).transform(pd.DataFrame({"day": ["01/02/2024"]}))
    with pytest.raises(SlfnError, match="'2024-13-01' is not a date"):
        fitted({"day": ["2024-01-02", "2024-03-04", "2024-13-01"]})


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("name", [f"u{i}" for i in range(30_000)], Ignored),
        ("PassengerId", range(100), Ignored),
        ("year", range(100), Number),
        ("store_id", [1001, 5003] * 50, Number),
        ("doors", ["2", "3", "4", "5more"] * 25, Category),
        ("sign", ["+", "-"] * 50, Category),
        ("weight", ["1.5", "-", "?", "NA"] * 25, Number),
        ("seen", ["2024-01-01T10:00:00+02:00", "2024-01-03 11:30", ""] * 9, Date),
        ("blank", [None] * 9, Ignored),
    ],
)
def test_kinds(name, cells, kind):
    assert isinstance(fitted({name: cells, "x": 1.0}).columns[0], kind)


def test_a_wide_category_keeps_its_most_frequent_levels():
    cells = [f"town {i}" for i in range(3000)] + ["Oslo"] * 2000
    column = fitted({"town": cells}).columns[0]
    assert column.width <= 100
    assert "Oslo" in column.codes


def test_a_word_that_first_appears_late_is_a_level_beside_the_numbers():
    frame = pd.DataFrame({"doors": pd.Series([2, 4] * CHUNK_ROWS + ["more"] * 900, dtype=object)})
    assert fitted(frame).columns == [Category("doors", {"2": 0, "4": 1, "more": 2})]


@pytest.mark.parametrize(
    ("cell", "message"), [("oops", "'oops' is not a number"), (np.inf, "infinite"), ("-inf", "infinite")]
)
def test_a_bad_cell_among_numbers_is_named(cell, message):
    good, bad = [*np.arange(50) / 4], [*np.arange(50) / 4, cell]
    with pytest.raises(SlfnError, match=f"Row 50, column 'x': .*{message}"):
        fitted({"x": bad})
    with pytest.raises(SlfnError, match=f"Row 50, column 'x': .*{message}"):
        fitted({"x": good}).transform(pd.DataFrame({"x": bad}))


@pytest.mark.parametrize("spelling", ["${}.50", "{}%", "{},5", "{} kg", "{}.5-"])
def test_dressed_numbers_are_not_taken_for_identifiers(spelling):
    with pytest.raises(SlfnError, match="not a plain number"):
        fitted({"x": [spelling.format(i) for i in range(50)], "z": 1.0})


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.floats(-1e300, 1e300) | st.none(), min_size=1, max_size=20))
def test_numbers_read_the_same_from_text(values):
    typed = pd.DataFrame({"x": pd.Series([1.0, *values], dtype=float)})
    text = pd.DataFrame({"x": ["1", *("" if value is None else repr(value) for value in values)]})
    assert fitted(typed) == fitted(text)
    np.testing.assert_array_equal(fitted(typed).transform(text), fitted(typed).transform(typed))
