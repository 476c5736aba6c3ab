"""Which spellings are one category, and which match it in new rows."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slfn.data.columns import format1
from slfn.data.columns.encoding import TableEncoder


def codes(encoder, cells):
    return encoder.numbers(pd.DataFrame({"a": cells}))[:, 0].tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", None, "ZA"],
        ["AaBb", "AABB", "aabb", "AAbb"],
        ["AABB", "aabb"],
        ["1.1", "1.10", "2.x"],
        ["CM7", "Cm7", "Cdim"],
        ["AAA", "Aaa", "aa", "AA"],
        ["mPa", "MPa"],
        ["None", "null", "?", None, "010", "10"],
        pd.Categorical(["Oslo", "oslo", "Oslo.", "1", "1.0"]),
    ],
    ids=str,
)
def test_spellings_that_may_differ_in_meaning_are_separate_categories(fitted, cells):
    encoder = fitted({"a": pd.Series(cells).repeat(3)})
    assert sorted(codes(encoder, cells)) == list(range(len(cells)))


@pytest.mark.parametrize(
    "cells",
    [
        ["Zürich", "ZÜRICH", "Zu\u0308rich", " zürich ", "Zürich."],
        ["New York", "NEW YORK", "new\u00a0york", "New  York"],
        ["No", "no", "NO"],
        ["Type 1", "TYPE 1"],
        ["Bachelor's Degree", "bachelor's degree"],
    ],
    ids=str,
)
def test_spellings_of_a_word_are_one_category(fitted, cells):
    assert codes(fitted({"a": [*cells * 3, "other", "other"]}), cells) == [0] * len(cells)


@pytest.mark.parametrize(
    ("cell", "code"),
    [(1, 0), (2.0, 1), ("2.0", 1), (" A7 ", 2), ("OSLO", 4), ("Cm7", -1), ("new", -1), (None, 3), ("NA", 3)],
)
def test_a_category_survives_another_programs_guess_at_it(fitted, cell, code):
    encoder = fitted({"a": ["01", "2", "A7", "None", "Oslo"] * 3 + ["CM7"] * 2})
    assert codes(encoder, [cell]) == [code]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(*[st.lists(st.text("oOsS1.0 \t-9NA", max_size=4), min_size=1, max_size=6)] * 2)
def test_the_listed_spellings_are_all_that_match(fitted, trained, asked):
    encoder = fitted({"a": pd.Categorical([*trained, "x", "y"] * 2)})
    encoder.missing = ["-9"]
    listed, asked = encoder.spellings(encoder.columns[0]), [*asked, *trained, "-9.0"]
    assert codes(encoder, asked) == [listed.get(text.strip(" "), -1) for text in asked]


def test_a_singleton_category_is_not_stored(fitted):
    notes = [f"private note {index}" for index in range(60)]
    table = {"a": notes + ["no remarks"] * 540, "b": pd.Categorical(notes + ["-"] * 540), "c": range(600)}
    assert "private" not in json.dumps(fitted(table, np.full(600, 50.0)).to_json())


def test_every_category_that_repeats_counts(fitted):
    shops = [f"S{index}" for index in range(3000)]
    encoder = fitted({"a": [*shops, *shops, "S7"]})
    assert (encoder.cardinalities, sorted(codes(encoder, shops))) == ({0: 3000}, list(range(3000)))
    assert encoder.transform(pd.DataFrame({"a": ["S7", "new"]})).tolist() == [[1], [0]]


def test_a_category_of_format_1_matches_as_it_did():
    column = {"kind": "category", "name": "a", "codes": {"": 0, "3.1": 1, "Aa": 2, "Oslo": 3, "TRUE": 4}}
    encoder = TableEncoder.from_json(format1.upgraded({"columns": [column], "missing": ["-9"]}))
    saved_again = TableEncoder.from_json(encoder.to_json())
    cells = ["nA", "None", "-9", "03.10", "aA", "oSLO.\t", "1", "Lima"]
    assert codes(encoder, cells) == codes(saved_again, cells) == [0, 0, 0, 1, 2, 3, 4, -1]
