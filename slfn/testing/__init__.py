"""Conformance checks for plugin authors. The built-ins pass the same ones.

Each takes a plugin's installed name, its class or an object, and raises AssertionError with what to mend.
"""

from slfn.testing.algorithms import check_algorithm, check_init
from slfn.testing.functions import check_activation, check_loss
from slfn.testing.solvers import check_solver

__all__ = ["check_activation", "check_algorithm", "check_init", "check_loss", "check_solver"]
