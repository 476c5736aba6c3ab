"""Tables and paragraphs as terminal text, Markdown or CSV. What the user wrote stays text in each format."""

import re
import textwrap
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

_TEXT_WIDTH = 100
_MIN_PROSE_LENGTH = 45  # characters: a column with such cells is wrapped
# An underscore inside a word, as in wa_usa, is not emphasis.
_MARKDOWN_SYNTAX = re.compile(r"([\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_]))")
_MARKDOWN_LIST_MARKER = re.compile(r"^\s*(\d*)([-+.)])(?=\s)")


@dataclass
class Table:
    """A table of text. Each row maps column headings to cells, and an empty column is not shown.

    A heading may have one line break.
    """

    name: str  # of its LaTeX file
    title: str
    rows: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)
    bold: set[tuple[int, str]] = field(default_factory=set)  # cells, by row number and heading
    minor: bool = False  # folded away on the page
    n_label_columns: int = 1  # the first columns, which say what a row is: they head its card on a phone

    @cached_property
    def columns(self) -> list[str]:
        filled = {heading for row in self.rows for heading, cell in row.items() if cell}
        return list(dict.fromkeys(heading for row in self.rows for heading in row if heading in filled))

    def longest_cell(self, heading: str) -> int:
        return max(len(row.get(heading, "")) for row in self.rows)

    @cached_property
    def prose_columns(self) -> set[str]:
        """The columns whose cells are long enough to be wrapped."""
        return {heading for heading in self.columns if self.longest_cell(heading) >= _MIN_PROSE_LENGTH}

    def cells(self) -> list[list[tuple[str, bool]]]:
        """Return each cell's text, and whether it is bold, row by row."""
        return [
            [(row.get(heading, ""), (number, heading) in self.bold) for heading in self.columns]
            for number, row in enumerate(self.rows)
        ]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=self.columns).fillna("").rename(columns=one_line)


def one_line(text: str) -> str:
    """Replace line breaks and other control characters with spaces."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def as_paragraph(text: str) -> str:
    return textwrap.fill(one_line(text), _TEXT_WIDTH, break_long_words=False, break_on_hyphens=False)


def as_code(line: str) -> str:
    return f"    {one_line(line)}\n"


def _heading_lines(headings: list[str]) -> list[list[str]]:
    """Return the headings as one line of cells, or as two if any has a line break."""
    parts = [heading.rpartition("\n") for heading in headings]
    upper = [one_line(first) for first, _, _ in parts]
    lower = [one_line(last) for _, _, last in parts]
    return [upper, lower] if any(upper) else [lower]


def as_text(table: Table) -> str:
    """Lay out a table in padded columns. They are never cut to the terminal: a clipped number is wrong."""
    lines = []
    if table.rows:
        head = _heading_lines(table.columns)
        body = [[one_line(text) for text, _ in row] for row in table.cells()]
        widths = [max(map(len, column)) for column in zip(*head, *body, strict=True)]
        rule = ["-" * min(width, _TEXT_WIDTH) for width in widths]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (*head, rule, *body)]
    return "\n".join([one_line(table.title), *lines, *map(as_paragraph, table.notes)]) + "\n"


def markdown_text(text: str) -> str:
    """Escape whatever Markdown would read as formatting."""
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\1", one_line(text))
    return _MARKDOWN_LIST_MARKER.sub(r"\1\\\2", escaped)


def _markdown_cell(text: str, bold: bool) -> str:
    return f"**{markdown_text(text)}**" if bold else markdown_text(text)


def as_markdown(table: Table) -> str:
    blocks = [f"### {markdown_text(table.title)}"]
    if table.rows:
        head = [markdown_text(heading) for heading in table.columns]
        body = [[_markdown_cell(*cell) for cell in row] for row in table.cells()]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body)))
    blocks += map(markdown_text, table.notes)
    return "\n\n".join(blocks) + "\n"


def _escape_formula(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def as_csv(frame: pd.DataFrame) -> str:
    if len(frame) == 0:
        return ""
    text_columns = frame.select_dtypes(exclude="number")
    escaped = {
        name: pd.Series(map(_escape_formula, frame[name]), frame.index, object) for name in text_columns
    }
    return frame.assign(**escaped).to_csv(index=False)
