"""A whole network on a few rows, where calling NumPy would take longer than the arithmetic."""

import numpy as np

from slfn.core.kernels.compiling import kernel
from slfn.core.kernels.units import activate_values


@kernel
def forward(
    X: np.ndarray,
    scaling: np.ndarray,
    code: int,
    W: np.ndarray,
    spans: np.ndarray,
    U: np.ndarray,
    H: np.ndarray,
    Y: np.ndarray,
) -> bool:
    """Set H and Y to the layers' outputs for (X − scaling[0]) ∘ scaling[1]. Tell whether all is finite.

    An input reaches only the units in its span, since each member of an ensemble has inputs of its own.
    """
    total = 0.0
    no_shift = np.zeros(H.shape[1], H.dtype)
    for n in range(len(X)):
        h = H[n]
        y = Y[n]
        for j in range(len(h)):
            h[j] = 0
        for i in range(X.shape[1]):
            z = W.dtype.type((X[n, i] - scaling[0, i]) * scaling[1, i])
            total += z
            for j in range(np.uint64(spans[i, 0]), np.uint64(spans[i, 1])):
                h[j] += z * W[i, j]
        activate_values(code, (h, W[-1], no_shift))
        for k in range(len(y)):
            output = np.float64(U[-1, k])
            for j in range(len(h)):
                output += np.float64(h[j]) * U[j, k]
            y[k] = output
            total += y[k]
    return np.isfinite(total)
