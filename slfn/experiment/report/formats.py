"""A table as terminal text, Markdown or CSV. What the user wrote stays text in each."""

import csv
import io
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

_NOTE_WIDTH = 100


@dataclass
class Table:
    """Rows of text by column heading, which may have one line break. An empty column is not shown."""

    title: str
    rows: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        headings = dict.fromkeys(heading for row in self.rows for heading in row)
        return [heading for heading in headings if any(row.get(heading) for row in self.rows)]

    def grid(self) -> list[list[str]]:
        """The headings, then the rows."""
        columns = self.columns
        return [columns, *([row.get(heading, "") for heading in columns] for row in self.rows)]


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def as_text(table: Table) -> str:
    """Padded columns, never cut to the terminal's width: a clipped number is a wrong number."""
    heading, *cells = table.grid()
    rows = [list(map(_one_line, row)) for row in cells]
    upper, lower = ([text.rpartition("\n")[part] for text in heading] for part in (0, 2))
    head = [upper, lower] if any(upper) else [lower]
    widths = [max(map(len, column)) for column in zip(*head, *rows, strict=True)]
    grid = [*head, ["-" * width for width in widths], *rows]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in grid if rows]
    notes = [textwrap.fill(_one_line(note), _NOTE_WIDTH, break_long_words=False) for note in table.notes]
    return "\n".join([_one_line(table.title), *lines, *notes]) + "\n"


def markdown_text(text: str) -> str:
    # An underscore inside a word, as in wa_usa, is not emphasis.
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", _one_line(text))


def as_markdown(table: Table) -> str:
    heading, *rows = [list(map(markdown_text, row)) for row in table.grid()]
    lines = [f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows)]
    body = ["\n".join(lines)] if rows else []
    parts = [f"## {markdown_text(table.title)}", *body, *map(markdown_text, table.notes)]
    return "\n\n".join(parts) + "\n"


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value


def as_csv(records: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for record in records for key in record)))
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in record.items()} for record in records)
    return text.getvalue()
