import zipfile
from datetime import time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest


@pytest.fixture
def book(tmp_path):
    """Saves sheets of rows, after `change` has had the workbook."""

    def book(*sheets, change=lambda book: None):
        book = openpyxl.Workbook()
        for index, rows in enumerate(sheets):
            sheet = book.create_sheet(f"S{index}")
            for row in rows:
                sheet.append(row)
        book.remove(book.active)
        change(book)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return book


def table(name, cells=(1, 5, 2, 4) * 10):
    return [[name, "y"], *([cell, index / 3] for index, cell in enumerate(cells))]


def test_workbooks_read_like_text(read, refusal, save, orders, tmp_path):
    orders["change"] = (orders["change"] + 1.005).round(3)  # 1.234 is never thousands in a typed cell
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        orders.to_excel(book, sheet_name="Orders", index=False, startrow=2, startcol=1)
        orders[:40].to_excel(book, sheet_name="Half", index=False)
    read(path).assert_same(read(save(orders.to_csv(index=False))))
    assert len(read(path, sheet="Half").y) == len(read(path, sheet=1).y) == 40
    assert "'Orders', 'Half'" in refusal(path, sheet="Other")


def test_the_first_visible_table_is_read(read, book):
    def hide(book):
        book["S0"].sheet_state, book.active = "hidden", 1

    path = book(table("hidden"), [], [["Notes"], ["By Ann"]], table("shown"), table("later"), change=hide)
    assert read(path).encoder.names == ["shown"]
    assert read(path, sheet="S0").encoder.names == ["hidden"]


def test_a_merged_cell_stands_for_each_of_its_rows(read, tmp_path):
    frame = pd.DataFrame(
        {"shop": np.repeat(list("ABCD"), 10), "x": np.arange(40) % 7, "y": np.arange(40) / 3}
    )
    frame.set_index(["shop", "x"]).to_excel(tmp_path / "merged.xlsx", startrow=1)
    frame.to_excel(tmp_path / "flat.xlsx", index=False)
    book = openpyxl.load_workbook(tmp_path / "merged.xlsx")
    book.active["A1"] = "Sales"
    book.active.merge_cells("A1:C1")
    book.save(tmp_path / "merged.xlsx")
    read(tmp_path / "merged.xlsx").assert_same(read(tmp_path / "flat.xlsx"))


def test_an_opendocument_sheet_is_read(read, tmp_path):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in table("a"))
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="S0">{rows}</table:table>')
    assert read(tmp_path / "book.ods").numbers["a"].tolist() == [1, 5, 2, 4] * 10


def test_durations_and_times_of_day_are_seconds(read, book):
    waits = read(book(table("a", [timedelta(hours=hours) for hours in range(40)]))).numbers["a"]
    assert waits.tolist() == [3600 * hours for hours in range(40)]
    opens = read(book(table("b", [time(hour % 24, 30) for hour in range(48)]))).numbers["b"]
    assert opens[:24].tolist() == [3600 * hour + 1800 for hour in range(24)]


def test_a_stray_cell_far_from_the_table_is_named(read, refusal, book):
    assert "cell XFD6000" in refusal(book(table("a"), change=lambda book: book["S0"].cell(6000, 16_384, " ")))

    def only_formatted(book):
        book["S0"]["XFD6000"].number_format = "0.0"
        book["S1"]["XFD6000"] = "in another sheet"

    assert len(read(book(table("a"), [], change=only_formatted)).y) == 40
