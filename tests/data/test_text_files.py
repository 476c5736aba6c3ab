import csv as csv_module
import gzip

import numpy as np
import pandas as pd
import pytest

from slfn.core.rows.blocks import CHUNK_ROWS
from slfn.errors import SlfnWarning


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def with_line(text, at, line):
    lines = text.splitlines()
    return "\n".join([*lines[:at], line, *lines[at:]])


def with_thousands(frame):
    prices = [f"{price:,.1f}".translate(str.maketrans(",.", ".,")) for price in frame["price [€]"]]
    return csv(frame.assign(**{"price [€]": prices}), sep=";", decimal=",")


SAVED_AS = {
    "semicolons": lambda f: csv(f, sep=";"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "thousands": with_thousands,
    "tabs": lambda f: csv(f, sep="\t"),
    "spaces": lambda f: csv(f, sep=" ", na_rep="?"),
    "all quoted": lambda f: csv(f, quoting=1),
    "byte-order mark": lambda f: "\ufeff" + csv(f, lineterminator="\r\n"),
    "old line ends": lambda f: csv(f, lineterminator="\r"),
    "no header": lambda f: csv(f, header=False),
    "title": lambda f: "Orders, 2024\n\n" + csv(f),
    "padded title": lambda f: "Orders,,,,,,\nYear,2024,,,,,\n,,,,,,\n" + csv(f),
    "title and no header": lambda f: "|1x3 Cross validator\n" + csv(f, header=False),
    "separator line": lambda f: "sep=;\n" + csv(f, sep=";"),
    "blank rows": lambda f: with_line(csv(f), 9, "\n  \n,,,,,,") + "\n\n,,,,,,\n",
    "trailing separator": lambda f: csv(f, lineterminator=",\n"),
    "NA": lambda f: csv(f, na_rep="NA"),
    "day first": lambda f: csv(f, date_format="%d/%m/%Y"),
    "constant remark": lambda f: csv(f.iloc[:, :-1].assign(remark="checked", late=f["late"])),
    "row index": lambda f: f.to_csv(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(read, save, orders, form):
    read(save(SAVED_AS[form](orders), "saved.csv")).assert_same(read(save(csv(orders))))


def test_values_agree_with_pandas(read, save, orders):
    path = save(gzip.compress(csv(orders).encode()), "my données [1].CSV.gz")
    loaded = read(path, target="price [€]")
    assert sorted(loaded.y[:, 0]) == sorted(pd.read_csv(path)["price [€]"])
    assert sorted(loaded.X[:, 0]) == [day.timestamp() for day in orders["day"]]
    assert [line.split(": ")[1].split()[0].strip(",;") for line in loaded.encoder.describe()] == [
        *("ignored", "date", "number", "category", "category", "category")
    ]


def test_a_table_aligned_with_spaces_and_quoted_text(read, save):
    lines = [
        f'{18 + i / 2:<6} {i % 3 + 4}   {"?" if i == 5 else f"{90 + i}.":>6}\t"ford model {i}"'
        for i in range(40)
    ]
    loaded = read(save("\n".join(lines), "auto-mpg.data"), target=0)
    assert sorted(loaded.y[:, 0]) == [18 + i / 2 for i in range(40)]
    assert [column.width for column in loaded.encoder.columns] == [1, 2, 0]


def test_a_table_of_words_with_and_without_a_header(read, save):
    rows = "".join(f"{'xbf'[i % 3]},{'nyw'[i % 2]},{'ep'[i % 2]}\n" for i in range(40))
    read(save(rows)).assert_same(read(save("cap,colour,class\n" + rows, "named.csv")))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("A,2024-01-01,oops,1,Oslo,01,no", "rows.csv, row 12, column 'change': 'oops' is not a number"),
        ("A,2024-01-01,inf,1,Oslo,01,no", "rows.csv, row 12, column 'change': the value is infinite"),
        ("A,someday,1,1,Oslo,01,no", "rows.csv, row 12, column 'day': 'someday' is not a date"),
        ("A,2024-01-01,1", "rows.csv, row 12 has 3 cells, and the table has 7 columns"),
        ("A,2024-01-01,1,1,1,Oslo,01,no", "rows.csv, row 12 has 8 cells"),
        ('"A,2024-01-01,1,1,Oslo,01,no', "rows.csv, row 12: a quoted cell"),
    ],
)
def test_a_bad_row_is_named_by_its_line(refusal, save, orders, line, message):
    assert message in refusal(save(with_line(csv(orders), 10, "\n" + line)))


def test_a_row_of_totals_is_refused(refusal, save, orders):
    assert "row 82 is a row of totals" in refusal(save(csv(orders) + "Total,,1.5,99999,,,\n"))


def test_settings_settle_what_is_ambiguous(read, refusal, save):
    thousands = save("a;y\n" + "".join(f"1,{200 + i};{i}.0\n".replace(".0", "") for i in range(40)), "a.csv")
    assert "data.decimal" in refusal(thousands)
    assert (read(thousands, decimal="comma").X.min(), read(thousands, decimal="point").X.min()) == (1.2, 1200)

    years = save("size,2023,2024\n" + "".join(f"{i},{i},{i}.5\n" for i in range(40)), "b.csv")
    assert read(years, target=2023).dataset.target_names == ["2023"]

    days = save("day,y\n" + "".join(f"02/01/{1970 + i},{i}.5\n" for i in range(40)), "c.csv")
    assert "data.date_order" in refusal(days)
    assert (read(days, date_order="dmy").X[:, 0].min(), read(days, date_order="mdy").X[:, 0].min()) == (
        86_400,
        31 * 86_400,
    )

    odd = save("x:z:y\n1:2:3\n" + "a:b:y\n" + "".join(f"{i}:{i}:{i}.5\n" for i in range(40)), "d.csv")
    assert read(odd, separator=":", skip_rows=2).encoder.names == ["a", "b"]


def test_settings_for_missing_values_codes_and_unwanted_columns(read, save):
    rows = "".join(f"{['unknown', '-999', i][min(i % 9, 2)]},{i % 3},{i},{i}.5\n" for i in range(60))
    loaded = read(save("x,zone,leak,y\n" + rows), missing=["unknown", -999], categorical="zone", ignore=[2])
    assert [column.width for column in loaded.encoder.columns] == [2, 3, 0]
    assert (loaded.X[:, 1].sum(), loaded.X.min()) == (14, 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"x,y\n", "has no rows"),
        ("a.csv", b"x,y\n1,2\n3,4\n", "too few rows"),
        ("a.csv", b"y\n1\n2\n", "no column besides the target"),
        ("a.csv", b"x,x,y\n" + b"1,2,3\n4,5,6\n" * 20, "2 columns called 'x'"),
        ("a.csv", "é,y\n1,2\n".encode("latin-1"), "not UTF-8 text. Set data.encoding"),
        ("a.csv", "x,y\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("a.csv.gz", gzip.compress(np.random.default_rng(0).bytes(99).hex().encode())[:-20], "Cannot read"),
        ("a.json", b"{}", "not in a format"),
        ("a.xlsx", b"x,y\n1,2\n", "as a workbook"),
        ("a.parquet", b"x,y\n1,2\n", "as Parquet"),
        ("a.npy", b"\x93NUMPY\x01", "as a NumPy array"),
        ("a.npz", b"PK\x03\x04....", "as NPZ"),
        ("a.arff", b"x,y\n1,2\n", "not valid ARFF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_useless_file_is_named(refusal, save, name, content, message):
    line = refusal(save(content, name))
    assert name in line
    assert message in line


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_encoding_can_be_named(read, save, orders, encoding):
    read(save(csv(orders).encode(encoding), "a.csv"), encoding=encoding).assert_same(read(save(csv(orders))))


def test_a_cell_past_the_limit_is_refused_for_that(refusal, save):
    before = csv_module.field_size_limit(131_072)  # SciPy's ARFF reader lifts Python's default for good
    try:
        assert "row 2: a cell is longer than the limit" in refusal(
            save("x,y\n" + "a" * 131_073 + ",1\n2,3\n")
        )
    finally:
        csv_module.field_size_limit(before)


def test_the_format_can_be_named(read, refusal, save, orders, tmp_path):
    orders.to_parquet(path := tmp_path / "export.bin")
    assert "data.format" in refusal(path)
    read(path, format="parquet").assert_same(read(save(csv(orders))))


@pytest.mark.parametrize("stream", [False, True])
def test_the_last_rows_have_a_say_in_how_the_first_are_read(read, save, stream):
    rows = [f"{1 + i % 3}.10;{i % 999 + 1};1.{100 + i % 9};05/08/2024;{i}" for i in range(CHUNK_ROWS + 9)]
    rows += ["1.1;1.234;2,5;29/10/2024;7", "2.x;2.000.000;3,5;29/10/2024;8"] * 3
    loaded = read(save("\n".join(["version;area;size;day;y", *rows])), stream=stream)
    numbers = loaded.numbers
    assert loaded.encoder.columns[0].codes.keys() >= {"1.10", "2.10"}
    assert (numbers["area"][-2:].tolist(), numbers["size"][0]) == ([1234, 2e6], 1100)
    assert numbers["day"][0] == pd.Timestamp("2024-08-05").timestamp()


@pytest.mark.parametrize("separator", ";,")
def test_thousands_after_the_first_rows_name_the_setting(read, refusal, save, separator):
    areas = [*np.arange(CHUNK_ROWS + 9) % 999 + 1, *range(1001, 1900)]
    lines = [f"{area:,}".replace(",", ".") + f"{separator}{area}" for area in areas]
    path = save("\n".join([f"area{separator}price", *lines]))
    assert f"row {CHUNK_ROWS + 11}, column 'area': '1.001' may have" in refusal(path)
    assert read(path, decimal="comma").numbers["area"].tolist() == areas


def test_numbers_that_differ_only_in_spelling_are_codes(read, save):
    rows = "".join(f"{['3.1', '3.10'][i % 2]},{['010', '10'][i % 2]},{i % 4}.50,{i}.5\n" for i in range(60))
    columns = read(save("version,code,price,y\n" + rows)).encoder.columns
    assert [column.width for column in columns] == [2, 2, 1]


def test_a_repeated_name_can_be_ignored(read, refusal, save):
    path = save("note,a,note,y\n" + "".join(f"x,{i % 7},z,{i}.5\n" for i in range(40)))
    assert list(read(path, ignore=["note"]).numbers) == ["a"]
    assert "2 columns called 'note'" in refusal(path, ignore=0)


@pytest.mark.parametrize("first", [0, 1])
def test_a_column_that_counts_the_rows_is_left_out(read, save, first):
    table = pd.DataFrame(
        {"No": np.arange(3000) + first, "b": np.arange(3000) % 7, "y": np.arange(3000) // 1500}
    )
    loaded = read(path := save(csv(table)))
    assert loaded.encoder.describe()[0] == "No: ignored (it counts the rows; data.keep makes it an input)"
    assert list(read(path, keep="No").numbers) == ["No", "b"]
    assert list(read(path, ignore="b").numbers) == ["No"]
    assert list(read(save(csv(table.assign(No=table["No"] + 1990)), "b.csv")).numbers) == ["No", "b"]


def test_serial_dates_are_pointed_out(read, save, orders):
    with pytest.warns(SlfnWarning, match="'day' is read as numbers"):
        read(save(csv(orders.assign(day=45_000 + np.arange(80)))))


def test_the_chunks_of_a_wide_table_are_bounded_in_cells(read, save, orders, monkeypatch):
    whole = read(save(csv(orders), "a.csv"))
    monkeypatch.setattr("slfn.data.readers.data_file.CHUNK_CELLS", 7 * 30)
    cut = read(save(csv(orders)), stream=True)
    assert [len(chunk.y) for chunk in cut.chunks] == [30, 30, 20]
    np.testing.assert_array_equal(cut.numbers["change"], whole.numbers["change"])


def test_codes_too_long_for_a_float_stay_apart(read, save):
    rows = "".join(f"{2**60 + i % 3},{i}.5\n" for i in range(60))
    assert read(save("account,y\n" + rows)).encoder.width == 3
