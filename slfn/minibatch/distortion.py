"""Random distortions of training images (after Simard, Steinkraus and Platt, 2003)."""

from collections.abc import Iterator

import numpy as np

from slfn.core.kernels.windows import window_product
from slfn.core.protocols import Block
from slfn.core.rows.batches import take

# The largest of each at strength 1. Shifts and bends are shares of the image's side.
_TURN = np.radians(10)
_LOG_SCALE = 0.1
_SHEAR = 0.15
_SHIFT = 0.055
_BEND = 0.038
_BEND_WAVES = 4  # along each axis

_IMAGES_PER_DISTORTION = 32  # which share one, since drawing it costs more than applying it
_MAX_DISTORTIONS = 128  # drawn for each epoch
_MAX_DRAWN_PIXELS = 2**19
_CHUNK_VALUES = 2**20


def distorted(
    pool: Block,
    order: np.ndarray,
    shape: tuple[int, int],
    strength: float,
    batch: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Block, np.ndarray]]:
    """Yield the rows of `order` with their images distorted, in blocks of at least one `batch`.

    Like a pool, each block comes with an order to visit its rows in.
    """
    pixels = pool.X.shape[1]
    groups = -(-len(order) // _IMAGES_PER_DISTORTION)
    count = min(groups, _MAX_DISTORTIONS, max(_MAX_DRAWN_PIXELS // pixels, 8))
    windows, weights = _interpolation(_source_points(shape, strength, count, rng), shape, pool.X.dtype)
    chunk_rows = batch * max(1, _CHUNK_VALUES // (pixels * batch))
    for rows in np.array_split(order, -(-len(order) // chunk_rows)):
        block = take(pool, rows)
        for start in range(0, len(rows), _IMAGES_PER_DISTORTION):
            images = block.X[start : start + _IMAGES_PER_DISTORTION]
            chosen = rng.integers(count)
            window_product(images, windows[chosen], weights[chosen], images)
        yield block, rng.permutation(len(rows))  # so that a batch has many distortions


def _source_points(
    shape: tuple[int, int], strength: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw distortions, as the row and the column that each pixel is read from: count × 2 × pixels."""

    def uniform(limit: float, *size: int) -> np.ndarray:
        return strength * rng.uniform(-limit, limit, (count, *size))

    sides = np.array(shape)[:, None]
    centre = (sides - 1) / 2
    grid = np.indices(shape).reshape(2, -1)
    turn = uniform(_TURN)
    linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]).transpose(2, 0, 1)
    linear *= np.exp(uniform(_LOG_SCALE, 2, 1))
    linear[:, 1, 0] += uniform(_SHEAR)
    down, across = np.cos(np.pi * np.arange(_BEND_WAVES)[:, None, None] * (grid + 0.5) / sides).swapaxes(0, 1)
    waves = (down[:, None] * across).reshape(_BEND_WAVES**2, -1)[1:]  # the first is a shift
    moves = uniform(_SHIFT, 2, 1) + uniform(_BEND, 2, len(waves)) @ waves / 2
    return centre + linear @ (grid - centre) + sides * moves


def _interpolation(
    points: np.ndarray, shape: tuple[int, int], dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """Return the windows and weights that read an image at these points. Its edges extend outwards.

    The interpolation is bicubic, since a bilinear one would train on blurrier images than are predicted.
    """
    below = np.floor(points)
    t = (points - below).astype(dtype)
    # Catmull-Rom's weights for the four nearest lines, along each axis.
    cubic = [((2 - t) * t - 1) * t, (3 * t - 5) * t * t + 2, ((4 - 3 * t) * t + 1) * t, (t - 1) * t * t]
    shares = np.stack(cubic, axis=2) / 2
    nearest = below.astype(np.int32)[..., None] + np.arange(-1, 3, dtype=np.int32)
    rows = nearest[:, 0].clip(0, shape[0] - 1).astype(np.uint32)
    columns = nearest[:, 1].clip(0, shape[1] - 1).astype(np.uint32)
    windows = rows[..., None] * np.uint32(shape[1]) + columns[..., None, :]
    weights = shares[:, 0, :, None] * shares[:, 1, None]
    return windows.reshape(len(points), -1, 16), weights.reshape(len(points), 16, -1)
