"""From an image of bytes to the network's inputs: each is the sum of the pixels that it averages."""

from collections.abc import Iterable

import numpy as np

from slfn.errors import SlfnError
from slfn.export.c.header import Header
from slfn.export.c.tables import Tables
from slfn.export.c.text import block, comment, loop
from slfn.export.integer.network import Encoded
from slfn.preprocessing.downsampling import Downsampling
from slfn.preprocessing.scaling import Scaling

_WHITE = 255


class PixelInputs:
    """The inputs of a network for images, whose pixels share one scale."""

    parameter = "const uint8_t *pixels"
    argument = "pixels"

    def __init__(self, image: Downsampling, scaling: Scaling) -> None:
        if image.byte_range is None:
            raise SlfnError(
                f"The integer export takes pixels from 0 to 255, but training's went from {image.low:g} to "
                f"{image.high:g}. Train on pixels from 0 to 255 or from 0 to 1: slfn scales them itself."
            )
        self._image = image
        self._black = image.byte_range[0]
        self._step = (image.byte_range[1] - self._black) / _WHITE  # between two values of a byte
        inputs, summed = image.windows.shape
        self.order = np.arange(inputs)
        self.encoded = Encoded(
            low=np.zeros(inputs, np.int64),
            high=np.full(inputs, _WHITE * summed),
            zero=(scaling.center - self._black) / self._step * summed,
            resolution=float(self._step / summed / scaling.scale[0]),
        )
        self._is_averaged = image.new_shape != image.shape
        size = 2 if _WHITE * summed < 2**16 else 4
        self.array = "inputs" if self._is_averaged else "pixels"
        self.c_type = {2: "uint16_t", 4: "int32_t"}[size] if self._is_averaged else "uint8_t"
        self.stack_bytes = size * inputs if self._is_averaged else 0

    def given(self, numbers: np.ndarray) -> np.ndarray:
        pixels = np.round((numbers - self._black) / self._step)
        if not ((pixels >= 0) & (pixels <= _WHITE)).all():
            white = self._black + _WHITE * self._step
            raise SlfnError(
                f"Some pixels are missing, or lie outside training's range of {self._black} to {white:g}. "
                "Check the export on images that are scaled as training's were."
            )
        return pixels.astype(np.uint8)

    def received(self, numbers: np.ndarray) -> np.ndarray:
        return self._black + self.given(numbers) * self._step

    def __call__(self, given: np.ndarray) -> np.ndarray:
        return given[:, self._image.windows].sum(axis=2, dtype=np.int64)

    def statements(self, tables: Tables) -> list[str]:
        if not self._is_averaged:
            return []
        image = self._image
        width, (new_height, new_width) = image.shape[1], image.new_shape
        top = _start(tables, "window_rows", image.starts[0], "row")
        left = _start(tables, "window_columns", image.starts[1], "column")
        pixel = [
            f"const uint8_t *window = pixels + {top} * {width} + {left};",
            "int32_t sum = 0;",
            loop("i", image.window_shape[0]),
            f"    {loop('j', image.window_shape[1])} sum += window[i * {width} + j];",
            f"inputs[row * {new_width} + column] = ({self.c_type})sum;",
        ]
        return [
            f"{self.c_type} inputs[{new_height * new_width}];",
            *block(loop("row", new_height), block(loop("column", new_width), pixel)),
        ]

    def paragraphs(self, header: Header) -> list[Iterable[str]]:
        image = self._image
        darkest, lightest = self.given(np.array([image.low, image.high]))
        meaning = comment(
            "An image is its rows from top to bottom, with a byte from 0 to 255 for each pixel. "
            f"On that scale, training's pixels went from {darkest} to {lightest}."
        )
        return [[meaning, header.define("HEIGHT", image.shape[0]), header.define("WIDTH", image.shape[1])]]


def _start(tables: Tables, name: str, starts: np.ndarray, index: str) -> str:
    """Return the C for where a window starts along one axis. Evenly spaced windows take no table."""
    stride = starts[min(1, len(starts) - 1)]
    if np.array_equal(starts, stride * np.arange(len(starts))):
        return f"{index} * {stride}"
    return tables.add(name, starts).at(index)
