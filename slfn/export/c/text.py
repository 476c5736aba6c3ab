"""Numbers and users' text as C. No name or label can end a comment or a string, or form a trigraph."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable

import numpy as np

from slfn.errors import SlfnError

LINE = 100
_MAX_IDENTIFIER = 56  # C99 promises that 63 characters count, and a clash adds a number
_MAX_STRING = 4095  # all that C99 promises
_SIGNS = {"<=": "LE", ">=": "GE", "<": "LT", ">": "GT", "+": "PLUS", "%": "PERCENT", "ß": "ss"}


def c_type(dtype: np.dtype) -> str:
    return "float" if dtype.kind == "f" else f"{dtype}_t"


def literal(number: float) -> str:
    """Return the shortest literal for the nearest float."""
    with np.errstate(over="ignore"):
        return _float_literal(str(np.float32(number)))


def _float_literal(text: str) -> str:
    return {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}.get(text, text + "f")


def initialiser(values: np.ndarray) -> str:
    """Return the initialiser of a vector or a matrix, wrapped to the width of a line."""

    def wrapped(row: np.ndarray, indent: int) -> str:
        is_float = row.dtype.kind == "f"
        literals = [_float_literal(str(value)) if is_float else str(value) for value in row]
        per_line = (LINE - indent) // (max(map(len, literals)) + 2)
        lines = (", ".join(literals[start : start + per_line]) for start in range(0, len(literals), per_line))
        return (",\n" + " " * indent).join(lines)

    rows = [wrapped(values, 4)] if values.ndim == 1 else [f"{{{wrapped(row, 5)}}}" for row in values]
    return "{\n    " + ",\n    ".join(rows) + "\n}"


def string(text: str) -> str:
    """Return a string literal of the text's UTF-8."""
    data = text.encode(errors="backslashreplace")
    if len(data) > _MAX_STRING:
        raise SlfnError(f"The label {text[:40]!r}... is longer than a C string may be. Shorten the labels.")
    escapes = {ord(sign): "\\" + sign for sign in '"\\?'}
    return '"' + "".join(escapes.get(b, chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in data) + '"'


def quoted(text: str) -> str:
    """Quote text for a comment: on one line, and with a backslash inside each /*, */ and ??."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:200])
    return '"' + re.sub(r"/(?=\*)|\*(?=/)|\?(?=\?)", r"\g<0>\\", shown) + '"'


def loop(index: str, stop: int | str, start: int = 0) -> str:
    return f"for (int {index} = {start}; {index} < {stop}; {index}++)"


def block(opening: str, lines: Iterable[str]) -> list[str]:
    """Return the lines of a loop or a condition with its body in braces."""
    return [f"{opening} {{".lstrip(), *(f"    {line}".rstrip() for line in lines), "}"]


def function(signature: str, lines: Iterable[str]) -> str:
    return "\n".join([signature, *block("", lines)])


def comment(*paragraphs: str) -> str:
    lines = "\n\n".join(textwrap.fill(paragraph, LINE - 6) for paragraph in paragraphs).splitlines()
    return "/* " + "\n".join([lines[0], *(f" * {line}".rstrip() for line in lines[1:])]) + " */"


def identifier(text: str) -> str:
    """Return the part of the text that can stand in an identifier, which may be nothing."""
    for sign, word in _SIGNS.items():
        text = text.replace(sign, word if sign.isalpha() else f" {word} ")
    text = re.sub(r"^-(?=\d|$)|-$", " MINUS ", text)
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return "_".join(re.findall("[A-Za-z0-9]+", plain))


class Names:
    """A source of distinct identifiers: a name that is taken gets a number."""

    def __init__(self, *taken: str) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def __call__(self, wanted: str) -> str:
        name = stem = wanted[:_MAX_IDENTIFIER]
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._uses[name] = 1
        return name
