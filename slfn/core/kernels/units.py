"""Kernels for the built-in activations and their slopes, and for the design matrix of least squares."""

from collections.abc import Callable
from functools import partial

import numpy as np

from slfn.core.kernels.compiling import kernel
from slfn.core.kernels.elementwise import Values, exp, in_place, sin

Formula = Callable[[Values], Values]

# A value, and a slope. That is a function of Z for the sine, and of H for the others.
_ACTIVATIONS: dict[str, tuple[Formula, Formula]] = {
    "sigmoid": (lambda z: 1 / (1 + exp(-z)), lambda h: h * (1 - h)),
    "tanh": (lambda z: 1 - 2 / (1 + exp(2 * z)), lambda h: 1 - h * h),
    "relu": (lambda z: z.where("<", 0, 0, z), lambda h: h.where(">", 0, 1, 0)),
    "sine": (sin, lambda z: sin(z, 0.5)),
    "gaussian": (lambda z: exp(-z), lambda h: -h),
}
CODES = {name: code for code, name in enumerate(_ACTIVATIONS)}
SINE, NO_KERNEL = CODES["sine"], -1
_VALUES_AT_ONCE = 1024


def _activated(value: Formula, z: Values, bias: Values, shift: Values) -> Values:
    return value(z + bias) - shift


def _chained(slope: Formula, error: Values, saved: Values) -> Values:
    return error * slope(saved)


activate_values = in_place(*(partial(_activated, value) for value, _ in _ACTIVATIONS.values()))
apply_activation = in_place(*(value for value, _ in _ACTIVATIONS.values()))
times_slope = in_place(*(partial(_chained, slope) for _, slope in _ACTIVATIONS.values()))


@kernel
def activate(code: int, Z: np.ndarray, first: int, bias: np.ndarray, shift: np.ndarray) -> None:
    """Set Z to g(Z + bias) − shift, in the units' columns from `first`. The shift may be empty.

    Several rows go at once, since a narrow one would not fill the vector units. So other columns are spoilt.
    """
    rows = 1 + min(len(Z) // 8, _VALUES_AT_ONCE // (1 + Z.shape[1]))
    tiled = np.zeros((2, rows, Z.shape[1]), Z.dtype)
    for i in range(rows):
        for j in range(len(bias)):
            tiled[0, i, first + j] = bias[j]
            tiled[1, i, first + j] = shift[j] if len(shift) else 0
    for top in range(0, len(Z), rows):
        activate_values(code, (Z[top : top + rows], tiled[0], tiled[1]))


@kernel
def back_propagate(code: int, E: np.ndarray, saved: np.ndarray, sums: np.ndarray) -> None:
    """Multiply E by the slope g′, which is a function of `saved`, and set `sums` to its column sums."""
    times_slope(code, (E, saved))
    for j in range(len(sums)):
        sums[j] = 0
    for i in range(len(E)):
        for j in range(len(sums)):
            sums[j] += E[i, j]


@kernel
def fill_design(
    design: np.ndarray, H: np.ndarray, shift: np.ndarray, T: np.ndarray, roots: np.ndarray, first: int
) -> None:
    """Set `design` to roots ∘ [1, H − shift, T], without the ones if `first` is 0.

    An empty H means that H − shift is in place already.
    """
    for i in range(len(design)):
        root = roots[i]
        units = design[i, first:]
        targets = design[i, first + len(shift) :]
        if first:
            design[i, 0] = root
        if len(H):
            for j in range(len(shift)):
                units[j] = root * (H[i, j] - shift[j])
        elif root != 1:
            for j in range(len(shift)):
                units[j] *= root
        for j in range(len(targets)):
            targets[j] = root * T[i, j]
