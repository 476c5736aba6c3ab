"""ARFF files as rows of text."""

import re
from collections.abc import Iterator
from pathlib import Path

import arff

from slfn.data.readers.opening import lines_of
from slfn.errors import SlfnError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_TOKEN = re.compile(rf"{_QUOTED}|\S+")
_NUMERIC = ("numeric", "real", "integer")


def _as_text(kind: str) -> str:
    """The parser has no dates, and truncates an `integer` such as 2.5."""
    return "string" if kind.lower().startswith((*_NUMERIC, "date", "string")) else kind[: kind.rfind("}") + 1]


class ArffFile:
    """One reading of a file: `names`, the positions of the `nominal` and `numeric` columns, and `rows()`."""

    def __init__(self, path: Path) -> None:
        self._path, self._line, self.names = path, 0, list[str]()
        self._kinds: list[str] = []
        try:
            parsed = arff.load(self._lines(), return_type=arff.DENSE_GEN)
        except (arff.ArffException, ValueError, IndexError) as error:
            raise self._refusal(error) from error
        self.names = [name for name, _ in parsed["attributes"]]
        self.nominal = [index for index, kind in enumerate(self._kinds) if kind.startswith("{")]
        self.numeric = [index for index, kind in enumerate(self._kinds) if kind.startswith(_NUMERIC)]
        self._data = parsed["data"]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        try:
            for row in self._data:
                yield self._line, [cell or "" for cell in row]
        except (arff.ArffException, ValueError, IndexError) as error:
            raise self._refusal(error) from error

    def _lines(self) -> Iterator[str]:
        """The lines, in the subset of ARFF that the parser knows."""
        for number, raw in enumerate(lines_of(self._path), 1):
            self._line, line = number, raw.strip()
            if attribute := _ATTRIBUTE.match(line):
                name, kind = attribute.groups()
                self._kinds.append(kind.lower())
                line = f"@attribute {name} {_as_text(kind)}"
            elif line.lower().startswith("@relation"):
                line = "@relation table"
            elif self.names and "," not in line and not line.startswith(("%", "{")):
                line = ",".join(_TOKEN.findall(line))
            yield line

    def _refusal(self, error: Exception) -> SlfnError:
        if isinstance(error, SlfnError):
            return error
        problem = "this is not valid ARFF"
        if isinstance(error, arff.BadNominalValue):
            problem = "a value is not among those that its @attribute line lists"
        elif isinstance(error, arff.BadDataFormat):
            problem = f"the row does not have the {len(self.names)} values that the header declares"
        return SlfnError(f"{self._path}, row {self._line}: {problem}. Correct it.")
