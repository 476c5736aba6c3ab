"""The step that averages an image down, and records what the integer export must know of its pixels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from slfn.core.kernels.windows import window_product
from slfn.operations import Branch, Dense, Features, Join, Windows
from slfn.preprocessing.step import Step
from slfn.preprocessing.step_input import StepInput
from slfn.settings.defaults import Resolved
from slfn.store import Store, require

_USUAL_RANGES = ((0, 1), (0, 255), (-1, 1))


@dataclass(frozen=True, eq=False)
class Downsampling(Step):
    """Averages images of `shape` down to `new_shape`, which may be the same.

    Every new pixel is the mean of as many old ones, so that the integer export needs no division. Where the
    sides do not divide evenly, neighbouring windows overlap a little.
    """

    name: ClassVar[str] = "downsampling"

    shape: tuple[int, int]
    new_shape: tuple[int, int]
    low: float  # the darkest pixel in training
    high: float

    @classmethod
    def fit(cls, rows: StepInput, settings: Resolved) -> "Downsampling | None":
        side, shape = settings.image_side, rows.image_shape
        if shape is None or not (side or settings.keeps_pixel_grid):
            return None
        new_shape = (int(side), int(side)) if side else shape
        return cls(shape, new_shape, float(rows.moments.low.min()), float(rows.moments.high.max()))

    @property
    def window_shape(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.new_shape[0]), -(-self.shape[1] // self.new_shape[1])

    @property
    def starts(self) -> list[np.ndarray]:
        """The first row of each row of windows, and the first column of each column of them."""
        axes = zip(self.shape, self.new_shape, self.window_shape, strict=True)
        return [np.linspace(0, old - size, new).round().astype(np.int64) for old, new, size in axes]

    @cached_property
    def windows(self) -> np.ndarray:
        """The old pixels of each new one."""
        width = self.shape[1]
        rows, columns = self.starts
        corners = np.add.outer(rows * width, columns)
        offsets = np.add.outer(np.arange(self.window_shape[0]) * width, np.arange(self.window_shape[1]))
        return np.add.outer(corners.ravel(), offsets.ravel()).astype(np.uint32)

    @property
    def byte_range(self) -> tuple[int, int] | None:
        """The values that pixels of 0 and 255 stand for; None if training's had no usual range."""
        fitting = (ends for ends in _USUAL_RANGES if ends[0] <= self.low and self.high <= ends[1])
        return next(fitting, None)

    def as_pixels(self, X: np.ndarray) -> np.ndarray:
        """Return the nearest values within training's range that an image of bytes can hold."""
        X = X.clip(self.low, self.high)
        if self.byte_range is None:
            return X
        black, white = self.byte_range
        return black + np.round((X - black) * 255 / (white - black)) * (white - black) / 255

    def transform(self, X: np.ndarray) -> np.ndarray:
        if self.new_shape == self.shape:
            return X
        means = np.empty((len(X), len(self.windows)), X.dtype)
        window_product(np.ascontiguousarray(X), self.windows, self._weights.astype(X.dtype), means)
        return means

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.full(self.windows.shape[::-1], 1 / self.windows.shape[1])

    def folded(self, W: np.ndarray) -> np.ndarray:
        """Return weights, bias last, that do to the old pixels what W does to the new ones."""
        folded = np.zeros((np.prod(self.shape) + 1, W.shape[1]))
        np.add.at(folded, self.windows, W[:-1, None] / self.windows.shape[1])
        folded[-1] = W[-1]
        return folded

    @property
    def sources(self) -> np.ndarray:
        return self.windows[:, 0].astype(np.int64)

    def inputs_needed(self, outputs: np.ndarray) -> np.ndarray:
        return np.arange(np.prod(self.shape))  # whole, so that every window has the same offsets

    def export(self, features: Features, wanted: np.ndarray) -> Features:
        if self.new_shape == self.shape:
            return features
        windows = np.argsort(features.columns)[self.windows[wanted]]
        shifts = features.shifts[windows].mean(axis=1)
        means = Windows(windows, Dense("downsampling", self._weights[:, wanted], np.zeros(len(wanted))))
        join = Join("image", [Branch("downsampling", np.arange(len(features.columns)), [means])])
        return replace(features, joins=[*features.joins, join], columns=wanted, shifts=shifts)

    def input_spread(self, center: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pixels, varies = np.prod(self.shape), np.isfinite(scale)
        return np.full(pixels, center.mean()), np.full(
            pixels, scale[varies].mean() if varies.any() else np.inf
        )

    def write(self, store: Store) -> None:
        store.header["downsampling"] = {"shape": self.shape, "new_shape": self.new_shape}
        store.put(pixel_range=np.array([self.low, self.high]))

    @classmethod
    def read(cls, store: Store, columns: int) -> "Downsampling":
        height, width = store.header["downsampling"]["shape"]
        new_height, new_width = store.header["downsampling"]["new_shape"]
        are_whole = all(type(side) is int for side in (height, width, new_height, new_width))
        fits = are_whole and height * width == columns and 0 < new_height <= height and 0 < new_width <= width
        require(fits, "its images do not fit its columns")
        return cls((height, width), (new_height, new_width), *store.floats("pixel_range", 2).tolist())
