"""Monotone constraints, as a fixed sign for some of a network's weights.

With an increasing activation, an output rises with an input if, in every unit, the input's weight has the
sign of the unit's output weight. Each unit keeps the sign that it starts with. The allowed weights then form
a convex set, so their running averages are monotone too.
"""

import numpy as np

from slfn.core.problem import Problem
from slfn.core.traits import trait
from slfn.errors import SlfnError


def is_constrained(problem: Problem) -> bool:
    """Tell whether any input has a monotone constraint."""
    return problem.monotone is not None and bool(np.any(problem.monotone))


def constrained_start(
    problem: Problem, W: np.ndarray, U: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a monotone network near W and U, and the signs that its weights must keep, as one vector."""
    if problem.radial or not trait(problem.activation, "increasing"):
        raise SlfnError("monotone needs an increasing activation. Use activation=relu, tanh or sigmoid.")
    if problem.bits or problem.patches:  # rounding gives a weight of zero a sign
        raise SlfnError("monotone cannot go with bits or patch. Remove one of them.")
    W_signs, U_signs = _weight_signs(problem, W, U)
    signed_W = with_signs(W, W_signs)
    signed_W[-1] += problem.input_moments[0] @ (W - signed_W)[:-1]  # each unit keeps its mean input
    return signed_W, with_signs(U, U_signs), np.append(W_signs, U_signs)


def _weight_signs(problem: Problem, W: np.ndarray, U: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sign that each weight of W and of U must keep, or 0 if it is free."""
    monotone = np.asarray(problem.monotone)
    output_signs = _output_signs(problem)
    unit_signs = np.sign(U[:-1] @ output_signs)
    is_unused = unit_signs == 0  # a network to go on from may have such units
    unit_signs[is_unused] = np.where(monotone @ W[:-1] < 0, -1, 1)[is_unused]
    W_signs = np.outer(np.append(monotone, 0), unit_signs)
    U_signs = np.outer(np.append(unit_signs, 0), output_signs)
    return W_signs, U_signs


def with_signs(weights: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Negate the weights that have the wrong sign. Setting them to zero would waste half of the units."""
    return np.where(weights * signs < 0, -weights, weights)


def _output_signs(problem: Problem) -> np.ndarray:
    """Return each output's direction: the second class's log-odds rise if the first class's output falls."""
    if not problem.class_bounds:
        return np.ones(problem.outputs)
    if (np.diff(problem.class_bounds) != 2).any():
        raise SlfnError("monotone needs a regression target or two classes. Remove monotone.")
    return np.tile([-1.0, 1.0], problem.outputs // 2)
