"""The encoder of a wide matrix, which screens its columns before it encodes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from slfn.data.array_encoder import ArrayEncoder
from slfn.data.screen import Screen, refuse_infinite_entries
from slfn.errors import SlfnError


@dataclass
class ScreenedEncoder(ArrayEncoder):
    """An encoder whose `columns` are those that its `screen` leaves of the user's."""

    screen: Screen = field(kw_only=True)

    @property
    def n_features(self) -> int:
        return self.screen.n_features

    def read(self, table: Any) -> pd.DataFrame:
        """Screen the rows, unless they are screened already, as training rows are."""
        if isinstance(table, pd.DataFrame) and list(table.columns) == self.names:
            return table
        if np.ndim(table) != 2 or np.shape(table)[1] != self.n_features:
            raise SlfnError(
                f"X has shape {np.shape(table)}, but the model needs rows of {self.n_features} columns."
            )
        refuse_infinite_entries(table)
        return pd.DataFrame(self.screen(table), columns=self.names, copy=False)

    def describe(self) -> list[str]:
        kept, scored = len(self.screen.kept), len(self.screen.scored)
        scores = f", and sums up {scored:,} in linear scores" if scored else ""
        return [f"{self.n_features:,} numbers: screening keeps {kept:,} of them{scores}"]

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"screened": True}

    def arrays(self) -> dict[str, np.ndarray]:
        return self.screen.arrays()

    @classmethod
    def from_json(
        cls, stored: dict[str, Any], arrays: Mapping[str, np.ndarray] | None = None
    ) -> "ScreenedEncoder":
        encoder = cls(ArrayEncoder.from_json(stored).columns, screen=Screen.from_arrays(arrays or {}))
        if encoder.names != encoder.screen.names:
            raise ValueError("its screening does not give its encoder's columns")
        return encoder
