"""What is known of a frame's columns apart from their cells: its file, its schema and the user's settings."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import pandas as pd

from slfn.errors import SlfnError

Kind = Literal["number", "category", "date", "time", "ignored"]


class Reading(NamedTuple):
    """The type of one column, and the format in which its cells are parsed."""

    kind: Kind
    # The decimal marks, or the orders of day, month and year, that fit the column. A cell that they read in
    # two ways is refused.
    forms: tuple[str, ...] = ()
    exact: bool = False  # a declared categorical column, in which every spelling is a category of its own
    reason: str = ""  # why the column is ignored
    separators: str = ""  # which of "." and "," the numbers had where their decimal mark was settled
    unit: str = ""  # the currency, unit or percent sign that is written with each number
    unit_required: bool = False  # a bare number among the others is then a mix of units
    first_year: int | None = None  # of the hundred years in which a two-digit year falls
    objects_as_text: bool = False  # models before format 3 parse a Decimal's digits as they do text


NUMBER = Reading("number")
DECLARED_CATEGORY = Reading("category", exact=True)


@dataclass(frozen=True)
class Origin:
    """Where a frame came from and how to read it. It travels in the frame's `attrs`.

    A frame that the user gives in Python has the default one.
    """

    file: str | None = None
    decimal: str | None = None
    semicolons: bool = False  # separate the cells, so that 1.234 often means thousands
    date_order: str | None = None
    missing: tuple[str, ...] = ()  # the user's words for a missing value
    kept: tuple[str, ...] = ()  # columns that are inputs, though they look like identifiers
    numeric: frozenset[str] = frozenset()  # columns whose numbers the settings say are no codes
    text: frozenset[str] = frozenset()  # columns that the file's schema types as text
    free_text: frozenset[str] = frozenset()  # columns that `data.text` names
    readings: dict[str, Reading] = field(default_factory=dict)
    settled: bool = False  # the frame is typed by `readings`, and every other column is a number
    advice: str = ""  # what else may cure a cell that is not of its column's type

    def __deepcopy__(self, memo: object) -> Self:
        return self  # pandas copies `attrs` at every step

    @staticmethod
    def of(frame: pd.DataFrame) -> "Origin":
        return frame.attrs.get("slfn") or Origin()

    def mark(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a shallow copy of the frame that carries this origin."""
        marked = frame.copy(deep=False)
        marked.attrs = {"slfn": self}
        return marked

    def with_readings(self, readings: dict[str, Reading]) -> "Origin":
        return replace(self, readings=readings, settled=True)

    @property
    def decimal_commas(self) -> bool:
        """Whether any column is read with decimal commas."""
        return any(reading.forms == ("comma",) for reading in self.readings.values())

    @property
    def table(self) -> str:
        """The table's name at the start of a message."""
        return self.file or "The table"

    def place(self, row: object, column: object) -> str:
        """Name a cell at the start of a message."""
        start = f"{self.file}, row" if self.file else "Row"
        return f"{start} {row}, column {str(column)!r}"

    def error(self, row: object, column: object, problem: str) -> SlfnError:
        return SlfnError(f"{self.place(row, column)}: {problem}")
