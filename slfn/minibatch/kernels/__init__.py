"""Numba loops for mini-batch steps, written by the rules in `slfn.core.kernels`."""
