"""Tables for pdfLaTeX, with booktabs and graphicx. What the user wrote stays text, in ASCII."""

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
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi circ pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_LETTERS = "ss o O ae AE oe OE l L"
_SIGNS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # after \\ or !, these would mean something else
    **{chr(ord("α") + at): f"$\\{name}$" for at, name in enumerate(_GREEK.split())},
    **{sign: f"\\{name}{{}}" for sign, name in zip("ßøØæÆœŒłŁ", _LETTERS.split(), strict=True)},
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
def _letter(letter: str) -> str:
    if letter in _SIGNS or letter.isascii():
        return _SIGNS.get(letter, letter)
    parts = unicodedata.normalize("NFD", letter)
    base, mark = parts[0], parts[1:]
    if base.isascii() and base.isalpha() and mark in _ACCENTS:
        return f"\\{_ACCENTS[mark]}{{{base}}}"
    return f"{{[U+{ord(letter):04X}]}}"  # the standard fonts lack it, and pdfLaTeX would stop


@lru_cache(maxsize=4096)
def latex_text(text: str) -> str:
    escaped = "".join(map(_letter, one_line(unicodedata.normalize("NFC", text))))
    return re.sub(r"(^| )-(?=\d)", r"\1$-$", re.sub("-(?=-)", "-{}", escaped))  # a minus, and no dash


def _pages(table: Table) -> Iterable[list[str]]:
    page: list[str] = []
    lines = 0
    for row in table.cells():
        height = 1 + max(len(text) for text, _ in row) // _LINE_LENGTH
        if page and lines + height > _MAX_LINES:
            yield page
            page, lines = [], 0
        cells = (rf"\textbf{{{latex_text(text)}}}" if bold else latex_text(text) for text, bold in row)
        page.append(" & ".join(cells) + r" \\")
        lines += height
    yield page


def _heading(text: str) -> str:
    """On two lines where it is long, so that the table need not shrink."""
    first, _, last = text.rpartition("\n") if "\n" in text else text.partition(" ")
    if len(text) < 10 or not last:
        return latex_text(text)
    return rf"\shortstack[l]{{{latex_text(first)}\\{latex_text(last)}}}"


def as_latex(table: Table) -> str:
    """A float that shrinks to the line if it must. A long table takes several."""
    columns = "".join("p{9cm}" if heading in table.prose_columns else "l" for heading in table.columns)
    lines = []
    for number, rows in enumerate(_pages(table)):
        caption = f"{table.title}, continued." if number else " ".join([f"{table.title}.", *table.notes])
        lines += [
            *([r"\clearpage"] if number else []),
            r"\begin{table}[!htbp]",
            r"\centering\small",
            rf"\caption{{{latex_text(caption)}}}",
            *([] if number else [rf"\label{{tab:{table.name}}}"]),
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


def latex_document(parts: list[str]) -> str:
    preamble = [
        r"\documentclass{article}",
        r"\usepackage{booktabs,graphicx}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\setlength{\parindent}{0pt}\setlength{\parskip}{6pt}\sloppy\extrafloats{200}",
    ]
    return "\n".join([*preamble, r"\begin{document}", *parts, r"\end{document}"]) + "\n"
