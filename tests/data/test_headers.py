"""Finding the header of a text file or a sheet."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from slfn.data.config import ReadingOptions
from slfn.data.readers.data_file import Expected, ReadPlan
from slfn.data.readers.formats import open_file
from slfn.errors import SlfnError

ROWS = 60
RNG = np.random.default_rng(0)
FRACTIONS = pd.DataFrame(RNG.normal(3, 2, (ROWS, 3)).round(2))
COUNTS = pd.DataFrame(RNG.integers(100, 90_000, (ROWS, 3)))
WORDS = pd.DataFrame(RNG.choice(["low", "mid", "high"], (ROWS, 3)))
COUNTRIES = [f"land {index}" for index in range(ROWS)]
NAMES = ["width", "height", "sales"]


def lines(table, **options):
    return table.to_csv(**{"header": False, "index": False} | options)


def names_and_rows(path, expected=None, **options):
    file = open_file(path, ReadingOptions(**options), expected or Expected())
    return file.names, file.read(ReadPlan()).reduce(lambda chunk: len(chunk.X))


@pytest.mark.parametrize("table", [FRACTIONS, COUNTS, WORDS], ids=["fractions", "counts", "words"])
@pytest.mark.parametrize("labels", ["2019,2020,2021", "2020,2010,2000", "1/22/20,1/23/20,1/24/20"])
def test_years_and_dates_above_other_values_are_a_header(save, table, labels):
    if table is WORDS and "/" in labels:
        labels = "1990,1995,2000"
    path = save(f"Country,{labels}\n" + lines(table.set_axis(COUNTRIES), index=True))
    assert names_and_rows(path) == (["Country", *labels.split(",")], ROWS)
    assert names_and_rows(save(f"{labels}\n{lines(table)}")) == (labels.split(","), ROWS)


@pytest.mark.parametrize("labels", ["400,402.5,405", "1,2,3", "100,200,500"])
def test_other_series_above_fractions_are_a_header(save, labels):
    assert names_and_rows(save(f"{labels}\n{lines(FRACTIONS)}")) == (labels.split(","), ROWS)


@pytest.mark.parametrize("labels", ["1990,2000,2019", "200,300,400", "size,5,3"])
def test_a_row_with_one_sign_of_a_header_is_asked_about(save, labels):
    path = save(f"{labels}\n{lines(COUNTS)}")
    with pytest.raises(SlfnError, match=r"row 1 .* data\.header"):
        names_and_rows(path)
    assert names_and_rows(path, header=True) == (labels.split(","), ROWS)
    assert names_and_rows(path, header=False) == (["0", "1", "2"], ROWS + 1)


def test_years_that_training_had_as_names_are_found_above_one_row(save):
    expected = Expected(("2019", "2020", "2021"), 2)
    assert names_and_rows(save("2020,2019\n5,7\n"), expected) == (["2020", "2019"], 1)


def test_years_are_asked_about_where_training_had_no_header(save):
    with pytest.raises(SlfnError, match=r"data\.header"):
        names_and_rows(save("2019,2020,2021\n" + lines(FRACTIONS)), Expected(("0", "1", "2"), 3))


def test_a_row_of_dashes_below_the_header_is_no_record_to_predict(save):
    with pytest.raises(SlfnError, match="row 2 has only dashes"):
        names_and_rows(save("width,height,sales\n,-,-\n" + lines(FRACTIONS)), Expected(tuple(NAMES), 3))


@pytest.mark.parametrize("seed", range(10))
def test_ordinary_rows_are_no_header(save, seed):
    rng = np.random.default_rng(seed)
    born = rng.integers(1950, 2000, 200)
    tables = [
        rng.normal(size=(200, 4)).round(1),
        rng.integers(5, size=(200, 3)),
        np.c_[born, born + 1, born + 2],
        np.arange(200)[:, None] * [1, 2, 3] + seed,
        rng.random((200, 8)).cumsum(axis=1).round(3),
    ]
    assert [names_and_rows(save(lines(pd.DataFrame(table))))[1] for table in tables] == [200] * 5


@pytest.mark.parametrize("table", [FRACTIONS, WORDS], ids=["numbers", "words"])
@pytest.mark.parametrize("separator", ",; \t")
@pytest.mark.parametrize(
    "comments",
    [
        "# Shop sales\n# Collected in Lyon, Nice, Metz\n# Free to use\n",
        "#Lyon,Nice,Metz\n#\n\n% width; 2; 3\n",
        '# Source: Smith, "Sales" (2020), "p. 5\n',
        "# a, b\n" * 150,
    ],
    ids=["commas", "bare", "quotes", "many"],
)
def test_comments_above_the_header_are_no_rows(save, table, separator, comments):
    text = comments + lines(table, header=NAMES, sep=separator)
    assert names_and_rows(save(text)) == (NAMES, ROWS)


def test_comments_above_a_table_without_a_header_are_no_rows(save):
    path = save("# Lyon, Nice, Metz\n# 2024, 1, 31\n" + lines(FRACTIONS))
    assert names_and_rows(path) == (["0", "1", "2"], ROWS)


def test_a_header_or_a_cell_may_start_with_a_comment_mark(save):
    assert names_and_rows(save("# note\n# a,b,c\n" + lines(FRACTIONS))) == (["# a", "b", "c"], ROWS)
    assert names_and_rows(save("#,b,c\n" + lines(COUNTS))) == (["#", "b", "c"], ROWS)
    for first in (["#fff"] * ROWS, ["#1 Main St", *COUNTRIES[1:]]):
        assert names_and_rows(save(lines(FRACTIONS.set_axis(first), index=True)))[1] == ROWS


@pytest.mark.parametrize("table", [FRACTIONS, WORDS], ids=["numbers", "words"])
@pytest.mark.parametrize("row_names", [range(1, ROWS + 1), COUNTRIES], ids=["counted", "named"])
@pytest.mark.parametrize("separator", ", \t")
@pytest.mark.parametrize("options", [{}, {"header": True}, {"skip_rows": 0}], ids=str)
def test_row_names_from_r_have_no_header_cell(save, table, row_names, separator, options):
    text = table.set_axis(row_names).to_csv(header=NAMES, index_label=False, sep=separator, quoting=2)
    assert names_and_rows(save(text), **options) == (["Unnamed: 0", *NAMES], ROWS)


def test_row_names_are_no_input(read, save):
    text = FRACTIONS.set_axis(RNG.permutation(ROWS)).to_csv(header=NAMES, index_label=False)
    assert list(read(save(text)).numbers) == ["width", "height"]


def test_a_short_header_above_measurements_is_refused(save):
    with pytest.raises(SlfnError, match="row 1 has 2 cells, and the rows below it have 3"):
        names_and_rows(save("width,height\n" + lines(FRACTIONS)))


def test_a_sheet_has_the_same_rules(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["# Lyon", "Nice", "Metz"])
    for row in [[2019, 2020, 2021], *FRACTIONS.to_numpy().tolist()]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    assert names_and_rows(tmp_path / "book.xlsx") == (["2019", "2020", "2021"], ROWS)
