"""Tables and documents for pdfLaTeX, with booktabs and graphicx. What the user wrote stays text."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

from slfn.experiment.report.formats import Table, one_line

_MAX_LINES = 36  # of a table, which then continues in another
_LINE_LENGTH = 55  # of a wrapped column
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi circ pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_LATIN_LETTER_NAMES = "ss o O ae AE oe OE l L"
_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # after \\ or !, these would mean something else
    **{chr(ord("α") + offset): f"$\\{name}$" for offset, name in enumerate(_GREEK_NAMES.split())},
    **{sign: f"\\{name}{{}}" for sign, name in zip("ßøØæÆœŒłŁ", _LATIN_LETTER_NAMES.split(), strict=True)},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "²": "$^2$",
    "°": r"$^\circ$",
    "–": r"\textendash{}",
    "’": "'",
}


@cache
def _escape_character(character: str) -> str:
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    decomposed = unicodedata.normalize("NFD", character)
    letter, accent = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return f"{{[U+{ord(character):04X}]}}"  # the standard fonts lack it, and pdfLaTeX would stop


@lru_cache(maxsize=4096)
def latex_text(text: str) -> str:
    """Escape text for LaTeX, in ASCII."""
    escaped = "".join(map(_escape_character, one_line(unicodedata.normalize("NFC", text))))
    escaped = re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash
    return re.sub(r"(^| )-(?=\d)", r"\1$-$", escaped)  # a negative number gets a minus sign


def _pages(table: Table) -> Iterable[list[str]]:
    """Yield the table's rows as LaTeX, in groups that fit on a page."""
    page: list[str] = []
    n_lines = 0
    for row in table.cells():
        height = 1 + max(len(text) for text, _ in row) // _LINE_LENGTH
        if page and n_lines + height > _MAX_LINES:
            yield page
            page = []
            n_lines = 0
        cells = (rf"\textbf{{{latex_text(text)}}}" if bold else latex_text(text) for text, bold in row)
        page.append(" & ".join(cells) + r" \\")
        n_lines += height
    yield page


def _heading(text: str) -> str:
    """Write a column's heading, on two lines if it is long, so that the table need not shrink."""
    first, _, last = text.rpartition("\n") if "\n" in text else text.partition(" ")
    if len(text) < 10 or not last:
        return latex_text(text)
    return rf"\shortstack[l]{{{latex_text(first)}\\{latex_text(last)}}}"


def as_latex(table: Table) -> str:
    """Write a table as a float that shrinks to the line if it must. A long table takes several floats."""
    columns = "".join("p{9cm}" if heading in table.prose_columns else "l" for heading in table.columns)
    lines = []
    for number, rows in enumerate(_pages(table)):
        is_first = number == 0
        caption = " ".join([f"{table.title}.", *table.notes]) if is_first else f"{table.title}, continued."
        lines += [
            *([] if is_first else [r"\clearpage"]),
            r"\begin{table}[!htbp]",
            r"\centering\small",
            rf"\caption{{{latex_text(caption)}}}",
            *([rf"\label{{tab:{table.name}}}"] if is_first else []),
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            " & ".join(map(_heading, table.columns)) + r" \\",
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def latex_figure(path: str, caption: str) -> str:
    picture = rf"\includegraphics[scale=0.85]{{{path}}}"
    lines = [r"\begin{figure}[!htbp]", r"\centering", picture, rf"\caption{{{latex_text(caption)}}}"]
    return "\n".join([*lines, r"\end{figure}", ""])


def latex_document(blocks: list[str]) -> str:
    preamble = [
        r"\documentclass{article}",
        r"\usepackage{booktabs,graphicx}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\setlength{\parindent}{0pt}\setlength{\parskip}{6pt}\sloppy\extrafloats{200}",
    ]
    return "\n".join([*preamble, r"\begin{document}", *blocks, r"\end{document}"]) + "\n"
