"""A float32 matrix product that reads its left factor where it lies, and passes over its zeros.

The left factor is taken in strips of six rows. The columns that are zero in a whole strip are skipped, and
what is left is dense, so it runs at BLAS's rate on less work. The result is the same as without skipping.
"""

import numpy as np

from slfn.core.kernels.compiling import kernel
from slfn.core.kernels.tiles import HEIGHT, SCANNED, SIZE, WIDTH, pack, scan_columns, scan_rows, tile
from slfn.core.kernels.vectors import CACHE_LINE

# How many columns of a strip stay in the nearest cache: if its rows are contiguous, and if not.
_DEPTH_BY_ROWS, _DEPTH_BY_COLUMNS = 1024, 256
_PANEL_VALUES = 2**17  # of the right factor, which stay in the next cache while the strips go by

Matrix = tuple[int, int, int]  # an address, and the strides of the rows and of the columns


@kernel
def multiply(A: Matrix, B: Matrix, C: Matrix, rows: int, inner: int, columns: int, upper: bool) -> int:
    """Set C to A @ B. With `upper`, the tiles that lie wholly below the diagonal are left as they are.

    The rows of B and C must be contiguous, and either the rows or the columns of A.
    """
    by_rows = A[2] == SIZE
    deepest = min(_DEPTH_BY_ROWS if by_rows else _DEPTH_BY_COLUMNS, inner)
    widest = WIDTH * min(_PANEL_VALUES // (deepest * WIDTH), -(-columns // WIDTH))
    room = np.empty(deepest * (widest + SCANNED + 1) + SCANNED + CACHE_LINE, np.float32)
    panel = (int(np.int64(room.ctypes.data)) + CACHE_LINE - 1) & -CACHE_LINE
    copy = panel + SIZE * deepest * widest
    places = copy + SIZE * deepest * SCANNED
    for first in range(0, inner, deepest):
        depth = min(deepest, inner - first)
        adds = np.int64(first > 0)
        for left in range(0, columns, widest):
            right = min(left + widest, columns)
            for at in range(left, right, WIDTH):
                source = B[0] + first * B[1] + at * SIZE
                pack((source, B[1], depth, right - at, panel + SIZE * depth * (at - left)))
            for top in range(0, min(rows, right) if upper else rows, HEIGHT):
                height = min(HEIGHT, rows - top)
                corner = A[0] + top * A[1] + first * A[2]
                if by_rows:
                    count = scan_rows((corner, A[1], height, depth, places))
                    strip = (corner, A[1], SIZE, height, places, count)
                    coming = corner + HEIGHT * A[1]
                else:
                    count = scan_columns((corner, A[2], height, depth, places, copy))
                    strip = copy, SIZE, SIZE * SCANNED, height, places, count
                    coming = A[0] + (first + depth) * A[2] + SIZE * top * depth
                start = max(left, top - top % WIDTH) if upper else left
                # As much as this strip holds is fetched ahead, evenly over its tiles.
                pace = min(1 + SIZE * HEIGHT * depth * WIDTH // (1 + count * (right - start)), CACHE_LINE)
                for at in range(start, right, WIDTH):
                    packed = panel + SIZE * depth * (at - left)
                    result = C[0] + top * C[1] + at * SIZE
                    tile((*strip, packed, result, C[1], right - at, adds, coming, pace))
                    coming += count * pace
    return room.size  # Numba frees an array after its last mention
