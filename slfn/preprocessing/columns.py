"""What kind of value each column of a matrix holds, and which of the user's columns it comes from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder


@dataclass(frozen=True, eq=False)
class Columns:
    """A description of the columns that a step takes. Each array has an entry for each column."""

    user_names: list[str] | None  # of the user's columns; None for an array
    origins: np.ndarray  # the position of the user's column that it comes from
    is_measured: np.ndarray  # a number or a date, and not a flag, a date's cycle or a category
    is_date: np.ndarray  # it comes from a calendar date
    category_counts: np.ndarray  # for a category's index, the number of categories; otherwise 0

    @classmethod
    def of_array(cls, width: int) -> "Columns":
        return cls(None, np.arange(width), np.ones(width, bool), np.zeros(width, bool), np.zeros(width, int))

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
            category_counts=category_counts,
        )

    def __len__(self) -> int:
        return len(self.origins)

    def name(self, column: int) -> str:
        """The name of the user's column that this one comes from."""
        origin = self.origins[column]
        return f"column {origin}" if self.user_names is None else self.user_names[origin]

    def derived(self, sources: np.ndarray) -> "Columns":
        """Describe new columns of plain numbers, each computed from the column that `sources` gives."""
        is_measured = self.is_measured[sources]
        return Columns(
            self.user_names, self.origins[sources], is_measured, self.is_date[sources], np.zeros_like(sources)
        )
