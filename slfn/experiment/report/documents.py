"""A report's sections as a whole document, for the terminal, Markdown, HTML or LaTeX."""

import math
from base64 import b64encode
from dataclasses import dataclass, field
from importlib.resources import files

from jinja2 import Template

from slfn.experiment.report.canvas import Plot
from slfn.experiment.report.formats import (
    Table,
    as_code,
    as_markdown,
    as_paragraph,
    as_text,
    markdown_text,
    one_line,
)
from slfn.experiment.report.latex import latex_document, latex_figure, latex_text

# In pixels. The page has a style rule for each multiple of the step, from the narrowest to the widest table.
_TABLE_WIDTH_STEP = 60
_NARROWEST_TABLE = 300
_WIDEST_TABLE = 1320
_CHARACTER_WIDTH = 7.6
_CELL_PADDING = 16

_WRAPPED_COLUMN_LENGTH = 24  # characters


@dataclass
class Section:
    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)


@dataclass
class Document:
    title: str
    answer: list[str]
    overview: str
    sections: list[Section]

    def text(self, minor_tables: bool) -> str:
        blocks = [f"{one_line(self.title)}\n"]  # unwrapped, so that the first line names the source in full
        blocks += [f"{as_paragraph(paragraph)}\n" for paragraph in (*self.answer, self.overview)]
        for section in self.sections:
            blocks += [f"{as_paragraph(paragraph)}\n" for paragraph in section.paragraphs]
            blocks += map(as_code, section.commands)
            blocks += [as_text(table) for table in section.tables if minor_tables or not table.minor]
        return "\n".join(blocks)

    def markdown(self) -> str:
        blocks = [f"# {markdown_text(self.title)}\n"]
        blocks += [f"{markdown_text(paragraph)}\n" for paragraph in (*self.answer, self.overview)]
        for section in self.sections:
            blocks.append(f"## {markdown_text(section.title)}\n")
            blocks += [f"{markdown_text(paragraph)}\n" for paragraph in section.paragraphs]
            blocks += map(as_code, section.commands)
            blocks += [as_markdown(table) for table in section.tables if not table.minor]
            for plot in section.plots:
                blocks.append(f"![{markdown_text(plot.title)}](plots/{plot.name}.svg)\n")
                blocks.append(f"{markdown_text(plot.caption)}\n")
            blocks += [as_markdown(table) for table in section.tables if table.minor]
        return "\n".join(blocks)

    def html(self, whole_page: bool) -> str:
        """Render a whole page, or a fragment for a notebook."""
        source = files(__package__).joinpath("page.html").read_text("utf-8")
        return Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
            document=self,
            whole_page=whole_page,
            base64=b64encode,
            width_of=_table_width,
            widths=range(_NARROWEST_TABLE, _WIDEST_TABLE + 1, _TABLE_WIDTH_STEP),
        )

    def latex(self) -> str:
        blocks = [rf"\section*{{{latex_text(self.title)}}}"]
        blocks += [f"{latex_text(paragraph)}\n" for paragraph in (*self.answer, self.overview)]
        for number, section in enumerate(self.sections):
            if number > 0:
                blocks.append(r"\clearpage")
            blocks.append(rf"\subsection*{{{latex_text(section.title)}}}")
            blocks += [f"{latex_text(paragraph)}\n" for paragraph in section.paragraphs]
            blocks += [f"\\texttt{{{latex_text(command)}}}\n" for command in section.commands]
            main_tables = [table for table in section.tables if table.rows and not table.minor]
            blocks += [rf"\input{{tables/{table.name}}}" for table in main_tables]
            for plot in section.plots:
                blocks.append(latex_figure(f"plots/{plot.name}.pdf", f"{plot.title}. {plot.caption}"))
        return latex_document(blocks)


def _table_width(table: Table) -> int:
    """Estimate the pixels that a table needs. With fewer, the page shows each row as a card."""
    pixels = 0.0
    for heading in table.columns:
        cell_length = (
            _WRAPPED_COLUMN_LENGTH if heading in table.prose_columns else table.longest_cell(heading)
        )
        column_length = max([cell_length, *map(len, heading.split())])
        pixels += _CHARACTER_WIDTH * column_length + _CELL_PADDING
    return min(_WIDEST_TABLE, _TABLE_WIDTH_STEP * math.ceil(pixels / _TABLE_WIDTH_STEP))
