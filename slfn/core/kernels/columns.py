"""Scaling columns, checking their bounds, and adding up triangles."""

import numpy as np

from slfn.core.kernels.compiling import kernel


@kernel
def add_upper(total: np.ndarray, part: np.ndarray) -> None:
    """Add `part` to `total`, on and above the diagonal."""
    for i in range(len(total)):
        row = total[i, i:]
        more = part[i, i:]
        for j in range(len(row)):
            row[j] += more[j]


@kernel
def clear_lower(A: np.ndarray) -> None:
    """Set a matrix to zero below its diagonal."""
    for i in range(len(A)):
        for j in range(i):
            A[i, j] = 0


@kernel
def standardise(
    X: np.ndarray, runs: np.ndarray, center: np.ndarray, gain: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to (X − center) ∘ gain, for the columns in the runs [start, stop)."""
    for i in range(X.shape[0]):
        at = np.uint64(0)  # a signed index would be checked for counting from the end
        for run in range(len(runs)):
            start = np.uint64(runs[run, 0])
            length = np.uint64(runs[run, 1] - runs[run, 0])
            for j in range(length):
                out[i, at + j] = (X[i, start + j] - center[start + j]) * gain[start + j]
            at += length


@kernel
def any_outside(X: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Tell whether any value lies outside its column's bounds."""
    is_outside = False
    for i in range(len(X)):
        row = X[i]
        for j in range(len(row)):
            is_outside |= (row[j] < low[j]) | (row[j] > high[j])
    return is_outside
