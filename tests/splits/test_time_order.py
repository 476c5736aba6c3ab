"""`split.time`: finding the date that orders a table, and falling back to a random split."""

import numpy as np
import pandas as pd
import pytest

from slfn.core.rows.blocks import CHUNK_ROWS, chunks_of
from slfn.data import time_order
from slfn.data.splits.ordering import is_ordered, is_ordered_within
from slfn.data.time_order import SplitNeeds, order_in_time
from slfn.errors import SlfnError

REGRESSION = SplitNeeds(classify=False)


def dated(days, **columns):
    rng = np.random.default_rng(0)
    dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.asarray(days), "D")
    return pd.DataFrame({"day": dates, "x": rng.normal(size=len(days))} | columns).assign(
        y=columns.get("y", rng.normal(size=len(days)))
    )


def numbers(rows):
    return np.concatenate(rows.reduce(lambda chunk: [chunk.numbers]))


def in_python(table, time="auto", needs=REGRESSION):
    return order_in_time(chunks_of(table.drop(columns="y"), table["y"].to_numpy()), time, needs)


def _with_slips():
    days = np.arange(300)
    days[[10, 120, 250]] = 200, 5, 100
    return dated(days)


def _interleaved_shops():
    shop = np.tile(np.arange(6), 50)
    return dated(np.arange(300) // 6 + np.array([40, 0, 25, 5, 35, 10])[shop], shop=[f"s{i}" for i in shop])


ORDERED = {
    "rising": lambda: dated(np.arange(300)),
    "falling": lambda: dated(np.arange(300)[::-1]),
    "many rows a day": lambda: dated(np.arange(300) // 20),
    "a few slips": _with_slips,
    "a little out of order": lambda: dated(np.arange(300) + np.random.default_rng(0).integers(8, size=300)),
    "by shop": lambda: dated(np.arange(300) % 12, shop=[f"s{i // 12}" for i in range(300)]),
    "by numbered shop, falling": lambda: dated(-(np.arange(300) % 12), shop=np.arange(300) // 12 * 7),
    "interleaved shops": _interleaved_shops,
}


@pytest.mark.parametrize("form", ORDERED)
def test_the_latest_rows_of_an_ordered_table_are_held_out(divide, form):
    table = ORDERED[form]()
    data = divide(table)
    train, val, test = (table["day"].iloc[numbers(rows)] for rows in (data.train, data.val, data.test))
    assert train.max() < val.min() <= val.max() < test.min()
    assert 45 <= len(test) <= 80
    assert data.time_column == in_python(table).column == "day"
    assert "Held out the latest rows, by 'day'" in "\n".join(data.notes)


def test_a_large_streamed_file_is_judged_by_a_sample(divide, monkeypatch):
    monkeypatch.setattr(time_order, "SAMPLE_ROWS", CHUNK_ROWS)
    data = divide(dated(np.arange(5 * CHUNK_ROWS)), stream=True)
    assert numbers(data.test).tolist() == list(range(4 * CHUNK_ROWS, 5 * CHUNK_ROWS))


def test_folds_train_on_the_past(divide):
    for fold in range(3):
        data = divide(dated(np.arange(200)), folds=3, fold=fold)
        assert numbers(data.test).tolist() == list(range(50 * fold + 50, 50 * fold + 100))
        assert numbers(data.train).max() < numbers(data.val).min()


def test_null_holds_out_rows_at_random(divide):
    data = divide(dated(np.arange(300)), time=None)
    assert numbers(data.test).min() < 50
    assert data.time_column is None


def test_the_date_that_orders_the_rows_is_chosen(rng):
    table = dated(rng.permutation(300), paid=pd.date_range("2024", periods=300))
    assert in_python(table).column == "paid"


def test_a_few_missing_dates_take_their_neighbours(divide):
    table = dated(np.arange(300))
    table.loc[[0, 100, 280], "day"] = pd.NaT
    assert numbers(divide(table).test).tolist() == list(range(240, 300))


DAYS = np.arange(300)
FALLBACKS = {
    "not in the order of 'day'": (dated(np.random.default_rng(0).permutation(300), shop=DAYS % 7), {}),
    "too few different dates": (dated(DAYS // 100), {}),
    "'day' has too few": (dated(np.maximum(DAYS, 250)), {}),
    "has too few different": (dated(DAYS // 25), {"folds": 20, "fold": 0}),
    "too few to split": (dated(DAYS[:20]), {}),
    "missing in 10%": (dated(np.where(DAYS % 10, DAYS, np.nan)), {}),
    "groups are held out whole": (dated(DAYS % 30, shop=DAYS // 30), {"group": "shop"}),
    "a class occurs only in the latest": (dated(DAYS, y=np.where(DAYS < 220, "old", "new")), {}),
    "a class occurs": (dated(DAYS, y=np.where(DAYS < 100, "old", "new")), {"folds": 3, "fold": 2}),
    "all of one class": (dated(DAYS, y=np.where(DAYS < 100, "old", "new")), {}),
    "half_life": (dated(-DAYS), {"sequential": True}),
}


@pytest.mark.parametrize("reason", FALLBACKS)
def test_a_table_that_cannot_be_split_by_its_date_is_split_at_random(divide, reason):
    table, settings = FALLBACKS[reason]
    data = divide(table, **settings)
    (note,) = [note for note in data.notes if "Held out rows at random" in note]
    assert reason in note
    assert "split.time=day" in note
    assert numbers(data.test).tolist() == numbers(divide(table, time=None, **settings).test).tolist()


def test_columns_of_any_type_may_stand_beside_a_shuffled_date(rng):
    table = dated(rng.permutation(300), parts=[[day] for day in DAYS], shop=pd.Categorical(DAYS % 3))
    assert "at random" in in_python(table.assign(sold=pd.array([1, None] * 150, "Int64"))).note


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_times_are_not_taken_for_ordered(seed):
    rng = np.random.default_rng(seed)
    for rows in rng.integers(30, 400, 40):
        times = rng.integers(rng.integers(10, 500), size=rows).astype(float)
        assert not is_ordered(times)
        assert not is_ordered_within(times, rng.integers(rng.integers(2, rows), size=rows))


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "date", "zoned"])
def test_dates_in_python_may_be_text_or_objects(form):
    table = dated(DAYS)
    dates = table["day"].dt
    given = {"date": dates.date, "zoned": dates.tz_localize("UTC")}.get(form)
    order = in_python(table.assign(day=dates.strftime(form) if given is None else given))
    assert order.rows.first(lambda chunk: chunk.times).tolist() == [day.timestamp() for day in table["day"]]


def test_rows_without_a_date_are_left_as_they_are(rng):
    for X in (rng.normal(size=(50, 2)), pd.DataFrame({"x": np.arange(50), "shop": ["a", "b"] * 25})):
        rows = chunks_of(X, np.zeros(50))
        assert order_in_time(rows, "auto", REGRESSION) == time_order.TimeOrder(rows)


def test_a_column_can_be_named_in_python(rng):
    table = dated(rng.permutation(300), shop=["a", "b"] * 150)
    assert in_python(table, "x").rows.first(lambda chunk: chunk.times).tolist() == table["x"].tolist()
    X = rng.normal(size=(50, 3))
    order = order_in_time(chunks_of(X, np.zeros(50)), -1, REGRESSION)
    assert order.rows.first(lambda chunk: chunk.times).tolist() == X[:, -1].tolist()
    table.loc[7, "day"] = pd.NaT
    for time, message in {"when": "no column 'when'", "shop": "dates or numbers", "day": "Row 7"}.items():
        with pytest.raises(SlfnError, match=message):
            in_python(table, time)
