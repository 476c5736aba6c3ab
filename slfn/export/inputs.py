"""What an export is given: one number for each of the user's columns, in the user's units."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from slfn.data.columns.dates import DAY
from slfn.data.columns.kinds import Category, Date, Input, Number, Time
from slfn.data.columns.names import listed
from slfn.data.matrices import dense
from slfn.errors import SlfnError
from slfn.model.model import Model
from slfn.preprocessing.downsampling import Downsampling

UNSEEN = -1
# The coarsest spacing of float32 values, as a share of a column's scale, that still resolves the column.
_MAX_SPACING = 2**-10
_PROBES = 2000
_PROBE_CELLS = 2_000_000
_MISSING_SHARE = 0.05


class Rows(NamedTuple):
    """The same rows as the model takes them, and as an export's numbers."""

    table: pd.DataFrame | np.ndarray
    numbers: np.ndarray


class Inputs:
    """The numbers that an export takes, one for each of the user's columns.

    A date is in seconds since 1970, a category is given by its position, and a missing value is NaN.
    `center` and `scale` describe each encoded column; one that the model ignores has an infinite scale.
    """

    def __init__(self, model: Model) -> None:
        self.model, encoder = model, model.encoder
        if encoder and encoder.texts:
            names = listed([text.name for text in encoder.texts])
            raise SlfnError(
                f"An export cannot read text, as this model does in {names}. Predict from Python, or train "
                "it again with that left out (data.ignore) or read as a category (data.categorical)."
            )
        self.columns: list[Input] = encoder.used if encoder else []
        self.missing_numbers = encoder.missing_numbers if encoder else np.zeros(0)
        self.named_columns = [] if model.pipeline.takes_arrays else self.columns
        self.center, self.scale = model.input_spread()
        widths = [column.width for column in self.columns] or [1] * len(self.center)
        self.starts = np.cumsum([0, *widths[:-1]])  # of each input, among the encoded columns
        self.dates = np.setdiff1d(self.of_kind(Date), self.of_kind(Time))

    def __len__(self) -> int:
        return len(self.starts)

    def of_kind(self, *kinds: type) -> np.ndarray:
        return np.array([i for i, column in enumerate(self.columns) if isinstance(column, kinds)], np.int64)

    @cached_property
    def origins(self) -> np.ndarray:
        """A round number near each date, and each other input that float32 cannot resolve; else 0."""
        center, scale = self.center[self.starts], self.scale[self.starts]
        far = np.abs(center) * np.finfo(np.float32).eps > _MAX_SPACING * scale
        unit = 10 ** np.floor(np.log10(np.where(far, scale, 1)))
        far[self.dates], unit[self.dates] = True, DAY
        return np.where(far, np.round(center / unit) * unit, 0)

    def rows(self, table: object) -> Rows:
        encoder = self.model.encoder
        if not encoder:
            return self.from_numbers(dense(table).astype(np.float64))
        frame = encoder.read(table)
        return Rows(frame, encoder.numbers(frame))

    def from_numbers(self, numbers: np.ndarray) -> Rows:
        if not self.columns:
            return Rows(numbers, numbers)
        columns = zip(self.columns, numbers.T, strict=True)
        cells = {column.name: cells_of(column, values) for column, values in columns}
        return Rows(pd.DataFrame(cells), numbers)

    @cached_property
    def probes(self) -> Rows:
        """Rows drawn from each column's own statistics, the same ones every time."""
        rng, count = np.random.default_rng(0), int(np.clip(_PROBE_CELLS // len(self.center), 100, _PROBES))
        scale = np.nan_to_num(self.scale[self.starts], posinf=0)
        numbers = self.center[self.starts] + scale * rng.standard_normal((count, len(self)))
        for column, values in zip(self.columns, numbers.T, strict=False):
            if isinstance(column, Category):
                values[:] = rng.integers(column.n_categories, size=count)
            elif isinstance(column, Number | Date) and column.add_indicator:
                values[rng.random(count) < _MISSING_SHARE] = np.nan
        image = self.model.pipeline.find(Downsampling)
        return self.from_numbers(image.as_pixels(numbers) if image else numbers)


def cells_of(column: Input, numbers: np.ndarray) -> np.ndarray:
    if isinstance(column, Category):
        names = np.array([*column.level_names, None, "\N{REPLACEMENT CHARACTER}"], object)
        return names[np.nan_to_num(numbers, nan=UNSEEN - 1).astype(int)]
    if isinstance(column, Date):
        return (numbers * 1e6).astype("timedelta64[us]" if isinstance(column, Time) else "datetime64[us]")
    return numbers
