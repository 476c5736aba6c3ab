"""Taking the user's data out of the errors and warnings that are stored. The terminal shows them whole.

The rule for slfn's messages is that a label, a cell or a value of the data stands in quotes. So whatever is
quoted is masked, unless it is known to be a name. docs/privacy.md says this for users.
"""

import ast
import os
import re
import traceback
from collections.abc import Container, Iterator
from contextlib import suppress

from slfn import credentials
from slfn.errors import CellError, SlfnError
from slfn.experiment import terminal

MASK = "..."
_QUOTED = re.compile(
    r"""(?P<role>\b(?:[Cc]olumn|[Tt]arget)\ )?
    (?:(?<![\w'"])|(?<=\bb))  # not an apostrophe
    (?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"(?<![\w.])[-+]?\d[\d.]*(?:[eE][-+]?\d+)?")
# These speak of code, files and memory, and never of data.
_WITHOUT_DATA = (OSError, ImportError, AttributeError, NameError, SyntaxError, MemoryError, SystemExit)
_SHORTEST_QUOTATION = 20  # characters of a library's message by which it is recognised in ours


def strings_in(settings: object) -> set[str]:
    """Collect the strings in nested settings, which a result records anyway."""
    if isinstance(settings, dict):
        return strings_in(list(settings.items()))
    if isinstance(settings, list | tuple):
        return set().union(*map(strings_in, settings))
    return {settings} if isinstance(settings, str) else set()


def message(text: str, names: Container[str] = ()) -> str:
    """Mask passwords, and all quoted text but `names` and what follows the word `column` or `target`."""

    def masked(match: re.Match[str]) -> str:
        with suppress(SyntaxError, ValueError):
            if match["role"] or ast.literal_eval(match["text"]) in names:
                return match[0]
        return f"{match['role'] or ''}'{MASK}'"

    return credentials.redact(_QUOTED.sub(masked, text))


def error_line(error: BaseException, names: Container[str] = ()) -> str:
    """Describe an error in one line that holds none of the user's data."""
    text = " ".join(_error_text(error, names).split())
    return text if isinstance(error, SlfnError) else f"{type(error).__name__}: {text}"


def error_traceback(error: BaseException, names: Container[str] = ()) -> str:
    """Format a traceback that holds none of the user's data."""
    text = "".join(traceback.format_exception(error))
    for link in _chain(error):
        text = text.replace(f": {link}\n", f": {_error_text(link, names)}\n")
    return credentials.redact(text)


def _error_text(error: BaseException, names: Container[str]) -> str:
    if isinstance(error, _WITHOUT_DATA):
        return credentials.redact(str(error))
    if not isinstance(error, SlfnError):  # other code may give a value without quotes
        return _NUMBER.sub(MASK, message(str(error), names))
    text = error.without_cell if isinstance(error, CellError) else terminal.one_line(error)
    for cause in _chain(error):
        if not isinstance(cause, (SlfnError, *_WITHOUT_DATA)):
            text = _without_quotation(text, cause)
    return message(text, names)


def _without_quotation(text: str, cause: BaseException) -> str:
    """Put the type of a library's error in the place of its message, which may show a whole row."""
    quotation = " ".join(str(cause).split()).rstrip(".")
    start = text.find(quotation[:_SHORTEST_QUOTATION])
    if start < 0 or not quotation:
        return text
    # The quotation may have been cut short.
    length = len(os.path.commonprefix([text[start:], quotation]))  # noqa: RUF071
    return text[:start] + type(cause).__name__ + text[start + length :]


def _chain(error: BaseException) -> Iterator[BaseException]:
    """Yield an error and those that led to it."""
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        link = link.__cause__ or link.__context__
