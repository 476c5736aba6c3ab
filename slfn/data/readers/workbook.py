"""Read Excel and OpenDocument workbooks."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from slfn.data.columns import cells
from slfn.data.columns.names import listed
from slfn.data.config import ReadingOptions
from slfn.data.readers.data_file import DataFile, Expected
from slfn.data.readers.grid import grid_file
from slfn.data.readers.opening import naming_faults
from slfn.data.readers.sample import Row
from slfn.errors import SlfnError

MAX_CELLS = 30_000_000
_FAULTS = (CalamineError, KeyError, zipfile.BadZipFile, ElementTree.ParseError)
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')


def open_workbook(path: Path, options: ReadingOptions, expected: Expected) -> DataFile:
    with naming_faults(path, "a workbook", _FAULTS), CalamineWorkbook.from_path(path) as book:
        sheet = _first_table(path, book, _sheet_names(path, book, options.sheet), expected)
        description = f"workbook, sheet {sheet.name!r}"
        if len(book.sheet_names) > 1:
            description += f" of {len(book.sheet_names)} (data.sheet chooses)"
        text = [list(map(_cell_text, row)) for row in sheet.to_python()]
        if _has_merged_ranges(path):
            _fill_merged_cells(text, sheet)
    top, _ = sheet.start or (0, 0)
    # An empty row of a sheet is a blank line, and not a record.
    rows = [
        (number, row if "".join(row).strip() else [])
        for number, row in enumerate(text, top + 1)
        if number > options.skipped
    ]
    file = grid_file(path, description, lambda: iter(rows), options, expected)
    return replace(file, empty_rows=_count_empty_rows(rows, len(file.names)))


def _count_empty_rows(rows: list[Row], width: int) -> int:
    """Count the empty rows between those that are over half full, and not those around titles and notes."""
    full = [index for index, (_, row) in enumerate(rows) if 2 * sum(map(bool, row)) > width > 1]
    return sum(not row for _, row in rows[full[0] : full[-1]]) if full else 0


def _sheet_names(path: Path, book: CalamineWorkbook, chosen: str | int | None) -> list[str]:
    """List the sheets that may hold the table: the chosen one, or else the visible ones."""
    names = book.sheet_names
    if chosen is None:
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        return visible or names
    choices = {str(index): name for index, name in enumerate(names)} | {name: name for name in names}
    if str(chosen) not in choices:
        raise SlfnError(f"{path} has no sheet {chosen!r}. Set data.sheet to one of {listed(names)}.")
    return [choices[str(chosen)]]


def _first_table(path: Path, book: CalamineWorkbook, names: list[str], expected: Expected) -> CalamineSheet:
    """Load the first sheet with a table, passing over those that are empty or hold one column of notes."""
    narrow_sheets = []
    for name in names:
        _check_extent(path, name)
        sheet = book.get_sheet_by_name(name, load_merged_cells=_has_merged_ranges(path))
        if sheet.width >= min(expected.inputs or 2, 2):
            return sheet
        narrow_sheets.append(sheet)
    return max(narrow_sheets, key=lambda sheet: sheet.height)


def _has_merged_ranges(path: Path) -> bool:
    """Say whether Calamine can list this format's merged cells. It refuses to for OpenDocument."""
    return path.suffix.lower() != ".ods"


def _fill_merged_cells(rows: list[list[str]], sheet: CalamineSheet) -> None:
    """Copy each merged cell's value to its whole range, unless it is alone in its row, as a title is."""
    top, left = sheet.start or (0, 0)
    for (first_row, first_column), (last_row, last_column) in sheet.merged_cell_ranges:
        merged_rows = rows[max(first_row - top, 0) : last_row - top + 1]
        start = first_column - left
        if first_row < top or not merged_rows or not 0 <= start < len(merged_rows[0]):
            continue  # the range holds nothing
        is_title = sum(map(bool, merged_rows[0])) <= 1
        stop = start + 1 if is_title else min(last_column - left + 1, len(merged_rows[0]))
        value = merged_rows[0][start]
        for row in merged_rows:
            row[start:stop] = [value] * (stop - start)


def _cell_text(value: object) -> str:
    """Write a cell as a text file would. A typed 1.234 gains a zero, so that it cannot pass for thousands."""
    text = cells.spelt(value)
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." else text


def _check_extent(path: Path, sheet: str) -> None:
    """Refuse a sheet that one stray cell makes huge: Calamine allocates the whole rectangle, or aborts."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return
    rightmost = (1, b"A", b"1")  # the number of letters, the column and the row
    lowest = (1, b"A")
    with zipfile.ZipFile(path) as archive, archive.open(_sheet_file(archive, sheet)) as content:
        while xml := content.read(2**22):
            addresses = _FILLED_CELL.findall(xml)
            rightmost = max([rightmost, *((len(column), column, row) for column, row in addresses)])
            lowest = max([lowest, *((int(row), column) for column, row in addresses[-1:])])
    columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(rightmost[1])))
    if columns * lowest[0] > MAX_CELLS:
        ends = dict.fromkeys([(rightmost[1] + rightmost[2]).decode(), f"{lowest[1].decode()}{lowest[0]}"])
        raise SlfnError(
            f"{path}: sheet {sheet!r} reaches the cell {' and the cell '.join(ends)}, and a sheet may span "
            f"{MAX_CELLS:,} cells. Delete what lies outside the table, or save it as CSV."
        )


def _sheet_file(archive: zipfile.ZipFile, name: str) -> str:
    """Return the path of a sheet's XML file within the workbook."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
    link_id = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
    return target[1:] if target.startswith("/") else f"xl/{target}"
