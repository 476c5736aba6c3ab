"""What kind of value each column of a matrix holds, and which of the user's columns it comes from."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from slfn import registry
from slfn.errors import SlfnError

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder


@dataclass(frozen=True, eq=False)
class Columns:
    """A description of the columns that a step takes. Each array has an entry for each column."""

    user_names: list[str] | None  # of the user's columns; None for an array
    origins: np.ndarray  # the position of the user's column that it comes from
    is_measured: np.ndarray  # a number or a date, and not a flag, a date's cycle or a category
    is_date: np.ndarray  # it comes from a calendar date
    is_cycle: np.ndarray  # the sine or the cosine of a date or a time
    is_offset: np.ndarray  # the user's offset or exposure, which the network must not see
    category_counts: np.ndarray  # for a category's index, the number of categories; otherwise 0

    @classmethod
    def of_array(cls, width: int) -> "Columns":
        nowhere = np.zeros(width, bool)
        return cls(None, np.arange(width), ~nowhere, nowhere, nowhere, nowhere, np.zeros(width, int))

    @classmethod
    def of_table(cls, encoder: "TableEncoder") -> "Columns":
        from slfn.data.columns.kinds import Date  # it imports pandas, which arrays do without

        widths = [column.width for column in encoder.columns]
        category_counts = np.zeros(encoder.width, int)
        category_counts[list(encoder.cardinalities)] = list(encoder.cardinalities.values())
        return cls(
            user_names=encoder.names,
            origins=np.repeat(np.arange(len(widths)), widths),
            is_measured=encoder.measured,
            is_date=np.array([type(column) is Date for column in encoder.sources], bool),
            is_cycle=np.array([bool(getattr(column, "periods", ())) for column in encoder.sources], bool)
            & ~encoder.measured,
            is_offset=np.zeros(encoder.width, bool),
            category_counts=category_counts,
        )

    def __len__(self) -> int:
        return len(self.origins)

    def name(self, column: int) -> str:
        """The name of the user's column that this one comes from."""
        origin = self.origins[column]
        return f"column {origin}" if self.user_names is None else self.user_names[origin]

    def position(self, setting: str, column: str | int) -> int:
        """Find the user's column that a setting gives by its name, or by its position from 0."""
        names = self.user_names or [str(position) for position in range(self.origins[-1] + 1)]
        if str(column) in names:
            return names.index(str(column))
        if re.fullmatch("-?[0-9]+", str(column)) and -len(names) <= int(column) < len(names):
            return int(column) % len(names)
        hint = "Give a position from 0" if self.user_names is None else "Name one of them"
        raise SlfnError(
            f"{setting} names the column {column}, which is not among the {len(names)} inputs."
            f"{registry.suggestion(str(column), names)} {hint}."
        )

    def derived(self, sources: np.ndarray) -> "Columns":
        """Describe new columns of plain numbers, each computed from the column that `sources` gives."""
        return Columns(
            user_names=self.user_names,
            origins=self.origins[sources],
            is_measured=self.is_measured[sources],
            is_date=self.is_date[sources],
            is_cycle=self.is_cycle[sources],
            is_offset=self.is_offset[sources],
            category_counts=np.zeros_like(sources),
        )
