"""What an export is given: one number for each of the user's columns, in the user's units."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from slfn.data.columns import cells
from slfn.data.columns.kinds import DAY, Category, Date, Ignored, Number, read_dates, read_numbers
from slfn.data.frames import as_frame
from slfn.model.inputs import dense
from slfn.model.model import Model

UNSEEN = -1
# The coarsest spacing of float32 values, as a share of a column's scale, that still resolves the column.
_MAX_SPACING = 2**-11
_PROBES = 2000
_PROBE_CELLS = 2_000_000
_GAP_SHARE = 0.05


class Rows(NamedTuple):
    """The same rows as the model takes them, and as an export's numbers."""

    table: pd.DataFrame | np.ndarray
    numbers: np.ndarray


@dataclass(frozen=True, eq=False)
class Inputs:
    """A date is in seconds since 1970, a category is the position of its level, and a gap is NaN."""

    model: Model

    @cached_property
    def columns(self) -> list[Number | Date | Category]:
        """Empty for a model that was fitted on an array."""
        encoder = self.model.encoder
        return [column for column in encoder.columns if not isinstance(column, Ignored)] if encoder else []

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each input begins among the encoded columns."""
        widths = [column.width for column in self.columns] or [1] * len(self.model.inputs.center)
        return np.cumsum([0, *widths[:-1]])

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def gap_numbers(self) -> np.ndarray:
        """The numbers that stand for a gap in a column of numbers."""
        words = self.model.encoder.missing if self.model.encoder else []
        numbers = cells.to_numbers(cells.to_text(pd.Series(words, dtype=object)))
        return numbers[~np.isnan(numbers)]

    def of_kind(self, *kinds: type) -> np.ndarray:
        return np.array([i for i, column in enumerate(self.columns) if isinstance(column, kinds)], np.int64)

    @cached_property
    def origins(self) -> np.ndarray:
        """A round number near each input that float32 cannot resolve, and 0 for the others."""
        center, scale = self.model.inputs.center[self.starts], self.model.inputs.scale[self.starts]
        far = np.abs(center) * np.finfo(np.float32).eps > 2 * _MAX_SPACING * scale
        unit = 10 ** np.floor(np.log10(np.where(far, scale, 1)))
        far[self.of_kind(Date)], unit[self.of_kind(Date)] = True, DAY
        return np.where(far, np.round(center / unit) * unit, 0)

    def rows(self, table: pd.DataFrame | np.ndarray) -> Rows:
        if not self.model.encoder:
            return Rows(table, dense(table).astype(np.float64))
        from slfn.data.columns.encoding import column_names, find_columns
        from slfn.data.columns.kinds import without_words

        table = as_frame(table)
        origin = cells.Origin.of(table)
        names = [column.name for column in self.columns]
        frame = table.iloc[:, find_columns(names, column_names(table), origin)].set_axis(names, axis=1)
        frame = without_words(frame, tuple(self.model.encoder.missing))
        numbers = []
        for column in self.columns:
            if isinstance(column, Category):
                numbers.append(column.codes_of(frame[column.name]))
            elif isinstance(column, Date):
                numbers.append(read_dates(frame[column.name], origin.date_order or column.order, origin))
            else:
                numbers.append(read_numbers(frame[[column.name]], origin))
        return Rows(frame, np.column_stack(numbers).astype(np.float64))

    def from_numbers(self, numbers: np.ndarray) -> Rows:
        if not self.model.encoder:
            return Rows(numbers, numbers)
        columns = zip(self.columns, numbers.T, strict=True)
        return Rows(pd.DataFrame({column.name: _cells(column, own) for column, own in columns}), numbers)

    def probes(self) -> Rows:
        """Rows drawn from each column's own statistics, the same ones every time."""
        rng, inputs = np.random.default_rng(0), self.model.inputs
        count = int(np.clip(_PROBE_CELLS // len(inputs.center), 100, _PROBES))
        scale = np.nan_to_num(inputs.scale[self.starts], posinf=0)
        numbers = inputs.center[self.starts] + scale * rng.standard_normal((count, len(self)))
        for column, own in zip(self.columns, numbers.T, strict=False):
            if isinstance(column, Category):
                own[:] = rng.integers(column.width, size=count)
            elif column.flag_gaps:
                own[rng.random(count) < _GAP_SHARE] = np.nan
        return self.from_numbers(numbers)


def levels(column: Category) -> list[str]:
    """One spelling of each level, in their order."""
    first = {code: text for text, code in reversed(column.codes.items())}
    return [first[code] for code in range(column.width)]


def _cells(column: Number | Date | Category, numbers: np.ndarray) -> np.ndarray | pd.DatetimeIndex:
    if isinstance(column, Category):
        return np.array([*levels(column), "\N{REPLACEMENT CHARACTER}"], object)[numbers.astype(int)]
    return (numbers * 1e6).astype("datetime64[us]") if isinstance(column, Date) else numbers
