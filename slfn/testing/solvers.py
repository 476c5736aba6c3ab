"""The conformance check of a solver."""

from functools import reduce

import numpy as np

from slfn.core.protocols import Solver
from slfn.core.traits import trait
from slfn.testing.cases import check_gradient, checking, prepared_for, problem_of, require


def _summary(solver: Solver, H: np.ndarray, T: np.ndarray, blocks: int) -> object:
    if trait(solver, "needs_all_rows"):
        return H.astype(np.float64), T.astype(np.float64)
    pieces = zip(np.array_split(H.copy(), blocks), np.array_split(T.copy(), blocks), strict=True)
    return reduce(solver.merge, (solver.summarise(*piece) for piece in pieces))


def _check_solution(solver: Solver, H: np.ndarray, penalty: np.ndarray, case: str, blocks: int = 1) -> None:
    T = np.random.default_rng(4).standard_normal((len(H), 2)).astype(H.dtype)
    answer = solver.solve(_summary(solver, H, T, blocks), penalty.copy())
    is_pair = isinstance(answer, tuple) and len(answer) == 2
    require(is_pair, "solve() must return U and the minimum, as a pair.")
    U, minimum = answer
    tolerance = 1e-3 if H.dtype == np.float32 else 1e-6
    system = np.vstack([H, np.diag(np.sqrt(penalty))])
    goals = np.vstack([T, np.zeros((len(penalty), 2))])
    best = np.linalg.lstsq(system, goals)[0]
    require(np.shape(U) == best.shape, f"U is {np.shape(U)}, not {best.shape}: H's columns by T's columns.")
    if trait(solver, "own_penalty"):
        reached = ((system @ U - goals) ** 2).sum()
        at_zero = (T**2).sum()
        require(
            reached * (1 - tolerance) <= minimum <= at_zero * (1 + tolerance),
            f"{case}, the minimum is {minimum:.6g}. With its own penalty it must lie between "
            f"{reached:.6g}, the value without it, and {at_zero:.6g}, that of U = 0.",
        )
        whole = solver.solve(_summary(solver, H, T, 1), penalty.copy())[1]
        require(np.isclose(minimum, whole, 1e-3), f"{case}, the minimum differs from that of one block.")
        return
    difference = np.abs(U - best).max() / np.abs(best).max()
    require(
        difference <= tolerance,
        f"{case}, U differs from the least-squares solution by {difference:.1e} of its size. "
        "If it adds a penalty such as L1, declare own_penalty = True.",
    )
    lowest = ((system @ best - goals) ** 2).sum()
    require(
        abs(minimum - lowest) <= tolerance * lowest,
        f"{case}, the minimum is {lowest:.6g}, not {minimum:.6g}. "
        "It is a sum over rows, and includes the penalty.",
    )


def check_solver(plugin: object) -> None:
    """Check that a solver agrees with NumPy's least squares, for any penalties and any blocks of rows."""
    H = np.random.default_rng(5).standard_normal((60, 6))
    penalty = np.array([0, 0.5, 0.5, 1, 2, 4])
    with checking("solver", plugin) as solver:
        _check_solution(solver, H, 0 * penalty, "without a penalty")
        _check_solution(solver, H, penalty, "with a penalty for each column")
        _check_solution(solver, H, penalty, "after merge() of three blocks", blocks=3)
        _check_solution(solver, H, penalty, "after merge() of blocks with fewer rows than units", blocks=20)
        _check_solution(solver, H[:4], penalty, "with more units than rows")
        _check_solution(solver, H[:, [0, 1, 1, 2, 3, 3]], penalty, "with duplicate units")
        _check_solution(solver, H.astype(np.float32), penalty, "in float32")
        check_gradient(problem_of(prepared_for("regression", solver=solver)))
