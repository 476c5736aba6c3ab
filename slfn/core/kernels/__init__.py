"""Numba loops for the work around the BLAS products.

Inner loops work in place or on arrays that cannot overlap, and hold no calls, so that LLVM vectorises them.
"""

from slfn.core.kernels import tiles
from slfn.core.kernels.columns import add_upper, any_outside, clear_lower, standardise
from slfn.core.kernels.units import (
    CODES,
    NO_KERNEL,
    SINE,
    activate,
    back_propagate,
    fill_design,
)

__all__ = [
    "CODES",
    "NO_KERNEL",
    "SINE",
    "activate",
    "add_upper",
    "any_outside",
    "back_propagate",
    "clear_lower",
    "fill_design",
    "standardise",
    "tiles",
]
