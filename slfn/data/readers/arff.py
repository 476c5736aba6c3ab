"""Read Weka's ARFF, with its declared types, date formats and row weights."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import count, islice
from pathlib import Path

import arff
import numpy as np

from slfn.core.rows.blocks import Chunk, LocalSource
from slfn.data.columns.origin import DECLARED_CATEGORY, NUMBER, Reading
from slfn.data.config import ReadingOptions
from slfn.data.readers.data_file import DataFile, Expected, ReadPlan, check_width, chunk_rows, unlabelled
from slfn.data.readers.grid import frame_of
from slfn.data.readers.opening import lines_of, size_in_memory
from slfn.errors import CellError, SlfnError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=\w)%(?=[,}}]|\S*,|$))*")  # 5% is a value
_WEIGHT = re.compile(r"[,\s]\s*\{\s*(\d*\.?\d+(?:e[-+]?\d+)?)\s*\}$", re.IGNORECASE)
_TOKEN = re.compile(rf"{_QUOTED}|\S+")
_NUMERIC = ("numeric", "real", "integer")
# Java's letters for the parts of a date, as strptime's. Longer runs come first.
_DATE_CODES = {
    **{"yyy+|y(?!y)": "%Y", "yy": "%y", "MMMM+": "%B", "MMM": "%b", "M+": "%m", "d+": "%d", "D+": "%j"},
    **{"EEEE+": "%A", "E+": "%a", "H+": "%H", "h+": "%I", "m+": "%M", "s+": "%S", "S+": "%f", "a+": "%p"},
    **{"[XZ]+": "%z", "z+": "%Z"},
}
_DATE_PART = re.compile("|".join(f"({letters})" for letters in [*_DATE_CODES, "'[^']*'"]))


def open_arff(path: Path, options: ReadingOptions, expected: Expected) -> DataFile:
    header = ArffRows(path, options.encoding)
    names = header.names
    check_width(path, len(names))
    kinds = dict(zip(names, header.kinds, strict=True))
    declared = {name: reading for name, kind in kinds.items() if (reading := _reading(kind))}
    text = frozenset(name for name, kind in kinds.items() if kind.lower().startswith("string"))
    categories = {name for name, reading in declared.items() if reading == DECLARED_CATEGORY}
    as_spelt = {index for index, name in enumerate(names) if name in text or name in categories}

    def chunks(plan: ReadPlan) -> Iterator[Chunk]:
        rows = iter(ArffRows(path, options.encoding))
        size = chunk_rows(len(names))
        for start in count(0, size):
            if not (batch := list(islice(rows, size))):
                return
            frame = frame_of([(number, row) for number, row, _ in batch], names, plan.as_spelt | as_spelt)
            yield unlabelled(start, frame, np.array([weight for _, _, weight in batch]))

    def read(plan: ReadPlan) -> LocalSource:
        return LocalSource(lambda: chunks(plan), "disk")

    size = size_in_memory(path)
    return DataFile(
        path, "ARFF", names, read, size, textual=True, declared=declared, text=text, decimal="point"
    )


def _reading(kind: str) -> Reading | None:
    """Return the reading that an attribute's type declares, or None for a string, which may hold anything."""
    if kind.startswith("{"):
        return DECLARED_CATEGORY
    if kind.lower().startswith(_NUMERIC):
        return NUMBER
    return Reading("date") if _is_date(kind) else None


def _is_date(kind: str) -> bool:
    return kind.lower().startswith("date")


def _date_format(kind: str) -> str:
    """Translate a date attribute's Java format for strptime. Empty means ISO's, which is the default."""
    java = kind[len("date") :].strip()
    java = java[1:-1].replace("\\'", "'") if re.fullmatch(_QUOTED, java) else java
    codes = [*_DATE_CODES.values(), None]
    return _DATE_PART.sub(lambda part: codes[(part.lastindex or 0) - 1] or part[0].strip("'"), java)


class ArffRows:
    """An iterator over an ARFF file, which gives each row's line number, cells as text, and weight."""

    def __init__(self, path: Path, encoding: str = "utf-8") -> None:
        self.names: list[str] = []
        self.kinds: list[str] = []  # each attribute's type, as the file declares it
        self._path = path
        self._line = 0
        self._weight = 1.0
        try:
            parsed = arff.load(self._lines(encoding), return_type=arff.DENSE_GEN)
        except (arff.ArffException, ValueError, IndexError) as error:
            raise self._refusal(error) from error
        self.names = [name for name, _ in parsed["attributes"]]
        self._data = parsed["data"]

    def __iter__(self) -> Iterator[tuple[int, list[str], float]]:
        formats = {index: _date_format(kind) for index, kind in enumerate(self.kinds) if _is_date(kind)}
        try:
            for row in self._data:
                for index, form in formats.items():
                    if row[index] and form:
                        row[index] = self._iso(row[index], form, self.names[index])
                yield self._line, [cell or "" for cell in row], self._weight
        except (arff.ArffException, ValueError, IndexError) as error:
            raise self._refusal(error) from error

    def _iso(self, cell: str, form: str, name: str) -> str:
        try:
            return datetime.strptime(cell, form).isoformat()
        except (ValueError, re.error) as error:
            problem = "is not a date in the format that its @attribute line gives. Correct one of them."
            raise CellError(f"{self._path}, row {self._line}, column {name!r}", cell, problem) from error

    def _lines(self, encoding: str) -> Iterator[str]:
        """Yield the lines, rewritten in the subset of ARFF that the parser knows."""
        for number, raw in enumerate(lines_of(self._path, encoding), 1):
            self._line = number
            line = (_BEFORE_COMMENT.findall(raw)[0] if "%" in raw else raw).strip()
            if self.names:
                line = self._plain_row(line)
            elif attribute := _ATTRIBUTE.match(line):
                name, kind = attribute.groups()
                self.kinds.append(kind)
                # The parser has no dates, and truncates an `integer` such as 2.5.
                is_text = kind.lower().startswith((*_NUMERIC, "date", "string"))
                line = f"@attribute {name} {'string' if is_text else kind[: kind.rfind('}') + 1]}"
            elif line.lower().startswith("@relation"):
                line = "@relation table"
            yield line

    def _plain_row(self, line: str) -> str:
        """Take the weight off a row, and put commas between values that have only spaces."""
        weight = _WEIGHT.search(line) if line.endswith("}") else None
        self._weight = float(weight[1]) if weight else 1.0
        line = line[: weight.start() if weight else None].rstrip(", \t")
        return line if "," in line or line.startswith("{") else ",".join(_TOKEN.findall(line))

    def _refusal(self, error: Exception) -> SlfnError:
        if isinstance(error, SlfnError):
            return error
        problem = "this is not valid ARFF"
        if isinstance(error, arff.BadNominalValue):
            problem = "a value is not among those that its @attribute line lists"
        elif isinstance(error, arff.BadDataFormat):
            problem = f"the row does not have the {len(self.names)} values that the header declares"
        return SlfnError(f"{self._path}, row {self._line}: {problem}. Correct it.")
