"""Numbers with a unit, and the decimal mark that a model remembers."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Category, Number
from slfn.errors import SlfnError

AMOUNTS = list(range(1000, 200_000, 1999))


def reloaded(encoder):
    return TableEncoder.from_json(json.loads(json.dumps(encoder.to_json())))


def numbers(encoder, cells, **others):
    return encoder.numbers(pd.DataFrame({"a": cells, **others}))[:, 0].tolist()


@pytest.mark.parametrize(
    "form",
    ["USD {}", "{} sq ft", "${:,}", "{}%", "{} €", "R$ {}", "{}km/h", "{} m2", "{}°C", "£{:,.2f}", "{}V"],
)
def test_a_number_with_one_unit_is_that_number(fitted, read, save, form):
    cells = [form.format(amount) for amount in AMOUNTS]
    encoder = reloaded(fitted({"a": cells}))
    assert numbers(encoder, cells) == AMOUNTS
    assert numbers(encoder, [form.format(1500), "7", 2.125]) == [1500, 7, 2.125]
    assert numbers(encoder, [12.5]) == [12.5]
    path = save(pd.DataFrame({"a": cells, "y": cells}).to_csv(index=False))
    loaded = read(path)
    assert loaded.numbers["a"].tolist() == sorted(loaded.y[:, 0]) == AMOUNTS


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["-$5.50", "$-2", "($1,200.25)", "0", "$3"], [-5.5, -2, -1200.25, 0, 3]),
        (["1.234,50 €", "€ 7,25", "1.500 €"], [1234.5, 7.25, 1500]),
        (["1 year", "2 years", "10 years"], [1, 2, 10]),
    ],
)
def test_signs_marks_and_plurals_go_with_a_unit(fitted, cells, expected):
    assert numbers(fitted({"a": cells}), cells) == expected


@pytest.mark.parametrize(
    ("usual", "odd", "odd_rows"),
    [("{} kg", "5 lb", 1), ("USD {}", "EUR 5", 60), ("{} sq ft", "5 sq m", 60), ("{}%", "0.05", 9)],
)
def test_mixed_units_are_refused_by_row(fitted, usual, odd, odd_rows):
    cells = [usual.format(amount) for amount in AMOUNTS]
    with pytest.raises(SlfnError, match=f"Row 100, column 'a': '{odd}' is not in the column's unit"):
        fitted({"a": cells + [odd] * odd_rows})


def test_another_unit_is_refused_in_new_rows(fitted):
    with pytest.raises(SlfnError, match=r"Row 1, column 'a': '5 MW' is not in the column's unit, 'mW'"):
        numbers(fitted({"a": ["1 mW", "2 mW"]}), ["4 mW", "5 MW"])


@pytest.mark.parametrize(
    "cells",
    [
        [f"Store {index}" for index in range(40)],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABCD"],
        ["1st", "2nd", "3rd"],
        ["< 1 year", "2 years", "3 years", "10+ years"],
    ],
    ids=lambda cells: cells[0],
)
def test_names_with_a_number_in_them_are_categories(fitted, cells):
    assert isinstance(fitted({"a": cells * 3}).columns[0], Category)


def test_a_target_with_a_few_values_in_one_unit_has_labels(read, save):
    table = pd.DataFrame({"x": np.arange(60) / 8, "y": ["36 months", "60 months", "12 months"] * 20})
    path = save(table.to_csv(index=False))
    assert set(read(path).y[:, 0]) == set(table["y"])
    assert set(read(path, task="regression").y[:, 0]) == {12, 36, 60}


def test_a_typed_number_is_never_parsed_as_text(fitted):
    decimals = [Decimal("1.125"), Decimal("2.250"), Decimal("3.375")]
    encoder = fitted({"a": decimals, "b": ["0,5", "1,25", "2,75"]})
    assert encoder.columns[0].fill == 2.25
    assert numbers(encoder, decimals, b="0,5") == [1.125, 2.25, 3.375]
    assert numbers(encoder, [1.125, "1.125", "2,5"], b="0,5") == [1.125, 1125, 2.5]


def test_each_column_remembers_its_decimal_mark(fitted):
    encoder = reloaded(fitted({"a": ["1234,5", "1,125"], "b": ["1,234.5", "2,000"], "z": 0.5}))
    new = pd.DataFrame({"a": ["1,125"], "b": ["1,125"], "z": 0.5})
    assert encoder.numbers(new).tolist() == [[1.125, 1125, 0.5]]
    with pytest.raises(SlfnError, match="decimal mark or a thousands separator"):
        numbers(encoder, ["1.125"], b=1, z=1)  # training had no point in this column


def test_a_model_of_format_2_parses_numbers_as_it_did():
    columns = [{"kind": "number", "name": name, "fill": 0, "flag_gaps": False} for name in "ab"]
    encoder = reloaded(TableEncoder.from_json({"columns": columns, "missing": [], "decimal_commas": True}))
    assert isinstance(encoder.columns[0], Number)
    assert numbers(encoder, [Decimal("1.125")], b="0,5") == [1125]  # as in its training
    assert numbers(encoder, ["1,125"], b=0.5) == [1125]
