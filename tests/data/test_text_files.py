import gzip

import numpy as np
import pandas as pd
import pytest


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


def test_workbooks_read_like_text(read, refusal, save, orders, tmp_path):
    orders["change"] = orders["change"] + 1.005  # 1.234 is never thousands in a typed cell
    orders["change"] = orders["change"].round(3)
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        orders.to_excel(book, sheet_name="Orders", index=False, startrow=2, startcol=1)
        orders[:40].to_excel(book, sheet_name="Half", index=False)
    read(path).assert_same(read(save(csv(orders))))
    assert len(read(path, sheet="Half").y) == len(read(path, sheet=1).y) == 40
    assert "'Orders', 'Half'" in refusal(path, sheet="Other")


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


def test_arff_with_nominal_columns_dates_and_gaps(read, refusal, save):
    header = (
        "% note\n@RELATION 'a b'\n@ATTRIBUTE\tsize INTEGER [0,9]\n@attribute 'the grade' {1, 2,'a, b'}\n"
        "@attribute day date 'yyyy-MM-dd'\n@attribute class {3,7}\n@data\n"
    )
    rows = "2.5,1,2024-01-01,3\n?,'a, b',2024-01-01,7\n{1 2, 2 2024-01-01, 3 7}\n" * 15
    loaded = read(save(header + rows, "rows.arff"))
    assert {
        (row[0], *row[2:5], label) for row, (label,) in zip(loaded.X, loaded.y, strict=True) if not row[1]
    } == {
        (2.5, 1, 0, 0, 3),
        (0, 0, 1, 0, 7),
    }
    assert "row 53: a value is not among" in refusal(save(header + rows + "1,9,2024-01-01,3", "bad.arff"))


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


def test_keys_settle_what_is_ambiguous(read, refusal, save):
    thousands = save("a;y\n" + "".join(f"1,{200 + i};{i}.0\n".replace(".0", "") for i in range(40)), "a.csv")
    assert "data.decimal" in refusal(thousands)
    assert (read(thousands, decimal="comma").X.min(), read(thousands, decimal="point").X.min()) == (1.2, 1200)

    years = save("size,2023,2024\n" + "".join(f"{i},{i},{i}.5\n" for i in range(40)), "b.csv")
    assert "data.header" in refusal(years)
    assert read(years, header=True, target=2023).dataset.target_names == ["2023"]

    days = save("day,y\n" + "".join(f"02/01/{1970 + i},{i}.5\n" for i in range(40)), "c.csv")
    assert "data.date_order" in refusal(days)
    assert (read(days, date_order="dmy").X[:, 0].min(), read(days, date_order="mdy").X[:, 0].min()) == (
        86_400,
        31 * 86_400,
    )

    odd = save("x:z:y\n1:2:3\n" + "a:b:y\n" + "".join(f"{i}:{i}:{i}.5\n" for i in range(40)), "d.csv")
    assert read(odd, separator=":", skip_rows=2).encoder.names == ["a", "b"]


def test_keys_for_gaps_codes_and_unwanted_columns(read, save):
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
        ("a.csv", "é,y\n1,2\n".encode("latin-1"), "not UTF-8"),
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
