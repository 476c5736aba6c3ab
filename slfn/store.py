"""The contents of a model file: a header and named arrays, which are checked as they are read."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


def require(condition: object, fault: str) -> None:
    """Raise ValueError with the text `fault`, unless a condition on a file's contents holds.

    Nothing later would notice: compiled kernels do not check bounds, and NumPy would broadcast.
    """
    if not condition:
        raise ValueError(fault)


@dataclass
class Store:
    """A header for JSON, and named arrays. In a shape, None stands for any length."""

    header: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def put(self, **arrays: np.ndarray | None) -> None:
        """Add the arrays that are not None."""
        self.arrays |= {name: array for name, array in arrays.items() if array is not None}

    def array(self, name: str, *shape: int | None) -> np.ndarray:
        """Read an array of this shape."""
        array = self.arrays[name]
        has_shape = array.ndim == len(shape) and all(
            expected in (None, length) for expected, length in zip(shape, array.shape, strict=True)
        )
        require(has_shape, f"{name} has shape {array.shape}, not {shape}".replace("None", "any"))
        return array

    def floats(self, name: str, *shape: int | None, infinite: bool = False) -> np.ndarray:
        """Read an array of floats without NaN. It may hold infinity only if `infinite` is true."""
        array = self.array(name, *shape)
        require(array.dtype in (np.float32, np.float64), f"{name} has type {array.dtype}")
        valid = ~np.isnan(array) if infinite else np.isfinite(array)
        require(valid.all(), f"{name} holds numbers that are not finite")
        return array

    def bounds(self, low_name: str, high_name: str, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Read lower and upper bounds, which may be infinite."""
        low = self.floats(low_name, length, infinite=True)
        high = self.floats(high_name, length, infinite=True)
        has_room = (low <= high) & (low < np.inf) & (high > -np.inf)
        require(has_room.all(), f"{low_name} and {high_name} leave no room")
        return low, high

    def positions(self, name: str, *shape: int | None, below: int) -> np.ndarray:
        """Read an array of indices, from 0 up to but not including `below`."""
        array = self.array(name, *shape)
        require(array.dtype == np.int64, f"{name} has type {array.dtype}")
        require(((array >= 0) & (array < below)).all(), f"{name} points outside 0 to {below - 1}")
        return array
