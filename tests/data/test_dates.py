"""Parsing dates, times of day and durations."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slfn.data.columns.cells import text_array
from slfn.data.columns.dates import date_seconds
from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Category
from slfn.errors import SlfnError


def seconds(encoder, cells):
    return encoder.numbers(pd.DataFrame({"a": cells}))[:, 0].tolist()


def stamps(*dates):
    return [datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp() for date in dates]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d/%m/%y",
        "%d.%m.%Y",
        "%d.%m.%y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%d%b%Y",
        "%a %b %d %H:%M:%S %Y",
        "%Y-%m-%d %H:%M:%S,000",
    ],
)
def test_dates_keep_the_spelling_settled_in_training(fitted, spelling):
    days = pd.date_range("2024-02-01", periods=40)
    assert seconds(fitted({"a": days.strftime(spelling)}), days[:1].strftime(spelling)) == stamps(
        "2024-02-01"
    )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.datetimes(datetime(1000, 1, 2), datetime(9999, 12, 30)),
    st.integers(-48, 56),
    st.sampled_from(
        [
            "%Y-%m-%dT%H:%M:%S.%f%z",
            "%Y-%m-%d %H:%M:%S,%f%z",
            "%a %b %d %H:%M:%S %z %Y",
            "%d/%m/%Y %H:%M GMT%z",
            "%a, %d %b %Y %H:%M:%S %z",
            "%B %d, %Y %I:%M %p %z",
        ]
    ),
)
def test_dates_agree_with_strptime(moment, quarters, spelling):
    text = moment.replace(tzinfo=timezone(timedelta(minutes=15 * quarters))).strftime(spelling)
    expected = datetime.strptime(text, spelling).timestamp()
    assert date_seconds(text_array([text]))[0] == pytest.approx(expected, abs=1e-4)


def test_one_century_serves_every_spelling(fitted):
    cells = ["31-Jan-70", "31/01/70", "Jan 31, 68", "31/01/68"]
    assert seconds(fitted({"a": cells}), cells) == stamps(*["1970-01-31"] * 2, *["1968-01-31"] * 2)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024' may have the day first or the month first"),
        (pd.date_range("2021", periods=1000).strftime("%y-%m-%d"), "day first or the year first"),
        (["2024-01-02", "2024-03-04", "2024-13-01"], "'2024-13-01' is not a date"),
        (["2024-01-02", "2024-03-04", "2023-02-29"], "'2023-02-29' is not a date"),
        (["2024-01-02 10:00 EST", "2024-03-04 10:00 EST"], "'2024-01-02 10:00 EST' is not a date"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "'01/15/2024' is not a date with the day first"),
    ],
)
def test_dates_in_doubt_are_refused(fitted, cells, message):
    with pytest.raises(SlfnError, match=message):
        fitted({"a": cells})


def test_any_row_settles_the_order_of_new_dates(fitted):
    encoder = fitted({"a": ["2024-01-02", "2024-03-04"]})
    assert seconds(encoder, ["05/08/2024", "29/10/2024"]) == stamps("2024-08-05", "2024-10-29")
    assert seconds(encoder, ["05/08/2024", "10/29/2024"]) == stamps("2024-05-08", "2024-10-29")
    with pytest.raises(SlfnError, match="day first or the month first"):
        seconds(encoder, ["05/08/2024"])


def test_a_file_names_the_setting_for_the_year_first(read, refusal, save):
    days = pd.date_range("2021", periods=400)
    path = save(pd.DataFrame({"day": days.strftime("%y-%m-%d"), "y": np.arange(400) / 3}).to_csv(index=False))
    assert "Set data.date_order to dmy or ymd" in refusal(path)
    assert read(path, date_order="ymd").numbers["day"].tolist() == [day.timestamp() for day in days]


def test_a_time_of_day_goes_round(fitted):
    cells = ["00:00", "6:00 AM", "12:00 pm", "18:00:00", "23:59:59.5"]
    encoder = fitted({"a": cells})
    assert seconds(encoder, cells) == [0, 21_600, 43_200, 64_800, 86_399.5]
    assert seconds(encoder, ["10:00 GMT+0200", "01:00 UTC+2"]) == [8 * 3600, 23 * 3600]
    sines = encoder.transform(pd.DataFrame({"a": cells}))[:, 1]
    np.testing.assert_allclose(sines, [0, 1, 0, -1, 0], atol=1e-4)


def test_durations_read_the_same_typed_and_as_text(fitted):
    waits = pd.to_timedelta([-1, 0.5, 30, 50], unit="h")
    encoder = fitted({"a": waits})
    for cells in (waits.astype(str), list(map(str, waits.to_pytimedelta())), waits):
        assert seconds(encoder, cells) == waits.total_seconds().tolist()
    assert (encoder.width, seconds(encoder, ["30:00:00"])) == (1, [108_000])


def test_minutes_beside_hours_are_not_taken_for_hours(fitted):
    with pytest.raises(SlfnError, match="'59:30' may be minutes and seconds"):
        fitted({"a": ["1:02:03", "59:30"] * 9})
    assert seconds(fitted({"a": ["13:45", "13:45:10"] * 9}), ["13:45", "13:45:10"]) == [49_500, 49_510]


@pytest.mark.parametrize(
    "spelling",
    ["%m/%Y", "%m-%Y", "%Y/%m", "%Y-%m", "%YM%m", "%b %Y", "%B, %Y", "%Y %b", "%b%Y", "%b-%y", "%b '%y"],
)
def test_a_month_is_its_first_day(fitted, spelling):
    months = pd.date_range("1995", periods=100, freq="MS")
    cells = months.strftime(spelling)
    assert seconds(fitted({"a": cells}), cells) == [month.timestamp() for month in months]


@pytest.mark.parametrize("frequency", ["D", "W", "M", "Q"])
def test_a_period_is_its_first_day_typed_or_as_text(fitted, frequency):
    periods = pd.period_range("2001", periods=30, freq=frequency)
    expected = [start.timestamp() for start in periods.start_time]
    for cells in (periods, periods.astype(str)):
        assert seconds(fitted({"a": cells}), cells) == expected


def test_weeks_and_quarters_are_dates(fitted):
    mondays = pd.date_range("2019-12-23", periods=120, freq="7D")
    weeks = mondays.strftime("%G-W%V")
    assert seconds(fitted({"a": weeks}), weeks) == [monday.timestamp() for monday in mondays]
    assert seconds(fitted({"a": ["Q1 2020", "2020-Q2"]}), ["Q4 2021"]) == stamps("2021-10-01")


def test_a_month_beside_what_may_be_a_day_is_no_date(fitted):
    assert isinstance(fitted({"a": ["Aug-01", "Aug-15", "Sep-30"] * 3}).columns[0], Category)


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("a", 1935, 2005), ("a", 1950, 1965), ("a", 1995, 2045), ("a", 2015, 2024), ("birth_date", 1915, 1960)],
)
def test_two_digit_years_stay_in_order(fitted, name, first, last):
    days = pd.date_range(str(first), str(last), freq="97D")
    text = pd.DataFrame({name: days.strftime("%m/%d/%y")})
    for training in (text, {name: days}):
        encoder = TableEncoder.from_json(fitted(training).to_json())
        assert encoder.numbers(text)[:, 0].tolist() == [day.timestamp() for day in days]


def test_a_model_of_format_2_keeps_the_posix_century():
    column = {"kind": "date", "name": "a", "fill": 0, "flag_gaps": False, "periods": [], "order": "dmy"}
    encoder = TableEncoder.from_json({"columns": [column], "missing": [], "decimal_commas": False})
    assert seconds(encoder, ["15/06/50", "15/06/70"]) == stamps("2050-06-15", "1970-06-15")
