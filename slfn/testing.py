"""Conformance checks for plugin authors. The built-ins pass the same ones.

Each takes a plugin's installed name, its class or an object, and raises AssertionError with what to mend.
"""

import copy
import dataclasses
import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import islice, product
from typing import Any

import numpy as np

from slfn import registry
from slfn.core.network import is_radial, outputs
from slfn.core.problem import Problem
from slfn.core.protocols import Point
from slfn.core.rows.blocks import CHUNK_ROWS, chunks_of
from slfn.errors import SlfnError, SlfnWarning
from slfn.fit import fitting
from slfn.fit.settings import Settings

__all__ = ["check_activation", "check_algorithm", "check_init", "check_solver"]

_UNITS, _EPOCHS, _STEP = 6, 8, 1e-6
_TASKS = ("classification", "regression")


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise AssertionError(message)


@contextmanager
def _checking(kind: str, plugin: Any) -> Iterator[Any]:
    """The plugin as an object, with the checks that all kinds share."""
    cls = registry.find(kind, plugin).load() if isinstance(plugin, str) else plugin
    name = getattr(cls, "__name__", type(cls).__name__)
    try:
        _require(dataclasses.is_dataclass(cls), "a plugin must be a dataclass. Decorate it with @dataclass.")
        for field in dataclasses.fields(cls):
            required = field.init and field.default is field.default_factory is dataclasses.MISSING
            _require(not required, f"the option {field.name} needs a default.")
        made = registry.create(kind, cls() if isinstance(cls, type) else cls)
        options = pickle.dumps(registry.options(made))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SlfnWarning)
            yield made
        unchanged = pickle.dumps(registry.options(made)) == options
        _require(unchanged, "it changed its own options. Keep state in local variables.")
    except (AssertionError, SlfnError) as error:
        raise AssertionError(f"{name}: {error}") from error


def _data(task: str) -> fitting.TrainingData:
    """A smooth relation with several outputs, on more than one block of rows."""
    rng = np.random.default_rng(0)
    X = rng.random((CHUNK_ROWS + 100, 4))
    Y = np.sin(2 * (X - 0.5) @ rng.standard_normal((4, 3))) + 0.05 * rng.standard_normal((len(X), 3))
    return fitting.TrainingData(chunks_of(X, Y.argmax(axis=1) if task == "classification" else Y), None, task)


def _on_problem(task: str, check: Callable[[Problem], None], **parts: Any) -> None:
    """Run a check where an algorithm would run, so that it sees the very problem that training builds."""

    class Probe:
        def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
            check(problem)
            yield problem.at(problem.sample(rng))

    keys: dict[str, Any] = {"hidden": _UNITS, "ridge": 0.01, "epochs": _EPOCHS, "patience": None}
    fitting.fit(Settings(Probe(), subspace=None, dtype="float64", **keys, **parts), _data(task))


def _on_problems(check: Callable[[Problem], None], radial: bool = True, **parts: Any) -> None:
    """On both tasks and both kinds of unit. A plugin may refuse some of them with SlfnError, but not all."""
    cases, refusals = list(product(_TASKS, ["sigmoid", "gaussian"] if radial else ["sigmoid"])), []
    for task, activation in cases:
        try:
            _on_problem(task, check, activation=activation, **parts)
        except SlfnError as refusal:
            refusals.append(refusal)
        except AssertionError as error:
            raise AssertionError(f"{error} (in {task} with activation={activation})") from error
    if len(refusals) == len(cases):
        raise refusals[0]


def _squared_error(problem: Problem, point: Point) -> float:
    """What the network gets wrong, whatever loss the point claims; for a softmax, the share misclassified."""
    Y, T = outputs(problem.hidden_outputs(problem.examples.X, point.W), point.U), problem.examples.T
    return float(np.mean(Y.argmax(1) != T.argmax(1) if point.link == "softmax" else (Y - T) ** 2))


def _check_point(problem: Problem, point: Any) -> None:
    _require(isinstance(point, Point), f"it yielded a {type(point).__name__}. Yield problem.at(W).")
    shapes = (problem.inputs + 1, len(point.U) - 1), (point.W.shape[-1] + 1, problem.outputs)
    _require(
        (point.W.shape, point.U.shape) == shapes,
        f"W is {point.W.shape} and U is {point.U.shape}. "
        "They must be (inputs + 1, units) and (units + 1, outputs).",
    )
    finite = all(np.isfinite(part).all() for part in (point.W, point.U, point.loss))
    _require(finite, "it yielded a point that is not finite. Its default step may be too large.")
    _require(point.link in ("identity", "softmax"), f"the link {point.link} is neither identity nor softmax.")


def _trajectory(algorithm: Any, problem: Problem) -> list[Point]:
    steps = algorithm.steps(problem, np.random.default_rng(1))
    _require(isinstance(steps, Iterator), "steps() must be a generator. Yield each point; do not return it.")
    grows, points, copies = getattr(algorithm, "grows", False), [], []
    limit = 100 * problem.hidden if grows else problem.epochs + 1
    for point in islice(steps, limit):
        _check_point(problem, point)
        points.append(point)
        copies.append(copy.deepcopy((point.W, point.U)))
    _require(points, "steps() yielded nothing. Yield the starting point first.")
    _require(not grows or len(points) < limit, "it declares grows = True, so steps() must end by itself.")
    kept = all(
        np.array_equal(p.W, W) and np.array_equal(p.U, U) for p, (W, U) in zip(points, copies, strict=True)
    )
    _require(kept, "it changed a point after yielding it. Yield copies of arrays that it updates in place.")
    for point in points[-1:] if grows else points:
        width = point.W.shape[1]
        _require(
            width == problem.hidden, f"a point has {width} units, where problem.hidden is {problem.hidden}."
        )
    return points


def _checksum(problem: Problem) -> Any:
    return problem.reduce(lambda block: [(block.X.tobytes(), block.T.tobytes())])


def check_algorithm(plugin: Any) -> None:
    """It yields valid points that it leaves alone, repeats itself for one seed, and does not get worse."""

    def check(problem: Problem) -> None:
        rows = _checksum(problem)
        points, again = _trajectory(algorithm, problem), _trajectory(algorithm, problem)
        _require(_checksum(problem) == rows, "it changed the training rows. Treat a block as read-only.")
        _require(
            len(points) == len(again) and np.array_equal(points[-1].W, again[-1].W),
            "the same seed gave another result. Draw only from `rng`, and keep no state between fits.",
        )
        errors = [_squared_error(problem, point) for point in points]
        _require(
            min(errors[1:] or errors) <= errors[0] * (1 + 1e-9),
            f"each of {len(errors) - 1} epochs was worse than the start. Check its step's sign and size.",
        )

    with _checking("algo", plugin) as algorithm:
        _on_problems(check)


def _check_gradient(problem: Problem) -> None:
    rng = np.random.default_rng(2)
    point = problem.at(problem.sample(rng))
    direction = rng.standard_normal(point.W.shape)
    ahead, behind = (problem.at(point.W + sign * _STEP * direction, point.U).loss for sign in (1, -1))
    measured, gradient = (ahead - behind) / (2 * _STEP), problem.gradient(point)
    claimed = float(np.vdot(gradient, direction))
    _require(
        abs(measured - claimed) <= 1e-3 * np.linalg.norm(gradient),
        f"the loss changes at the rate {measured:.6g}, but its gradient says {claimed:.6g}. Check slope().",
    )


def _applied(activation: Any, method: str, Z: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        result = getattr(activation, method)(Z.copy())
    _require(np.shape(result) == Z.shape, f"{method}() must return an array with the shape of Z.")
    if len(broken := Z[~np.isfinite(result)]):
        raise AssertionError(
            f"{method}({broken[0]:g}) is not finite in {Z.dtype}. Use a form that cannot overflow."
        )
    return result


def check_activation(plugin: Any) -> None:
    """It is elementwise and finite, and its slope and the loss's gradient agree with finite differences."""
    with _checking("activation", plugin) as activation:
        fold = np.abs if is_radial(activation) else np.positive  # a distance is never negative
        Z = fold(np.random.default_rng(3).uniform(-4, 4, (50, 7)))
        for method in ("value", "slope"):
            for dtype in (np.float32, np.float64):
                _applied(activation, method, fold(np.array([[-1000, -30, 0, 30, 1000]], dtype)))
            alike = np.allclose(
                _applied(activation, method, Z)[:2, :3], _applied(activation, method, Z[:2, :3])
            )
            _require(alike, f"{method}() must be elementwise: an entry depends on the other rows or units.")
        ahead, behind = (_applied(activation, "value", Z + sign * _STEP) for sign in (1, -1))
        measured, claimed = (ahead - behind) / (2 * _STEP), _applied(activation, "slope", Z)
        worst = np.abs(measured - claimed).argmax()
        _require(
            np.allclose(claimed, measured, rtol=1e-4, atol=1e-6),
            f"slope({Z.flat[worst]:.4g}) is {claimed.flat[worst]:.6g}, "
            f"but finite differences of value() give {measured.flat[worst]:.6g}. "
            "slope() takes Z, not value(Z).",
        )
        _on_problem("regression", _check_gradient, activation=activation)


def _summary(solver: Any, H: np.ndarray, T: np.ndarray, blocks: int) -> Any:
    if getattr(solver, "needs_all_rows", False):
        return H.astype(np.float64), T.astype(np.float64)
    pieces = zip(np.array_split(H.copy(), blocks), np.array_split(T.copy(), blocks), strict=True)
    return reduce(solver.merge, (solver.summarise(*piece) for piece in pieces))


def _check_solution(solver: Any, H: np.ndarray, penalty: np.ndarray, case: str, blocks: int = 1) -> None:
    T = np.random.default_rng(4).standard_normal((len(H), 2)).astype(H.dtype)
    answer = solver.solve(_summary(solver, H, T, blocks), penalty.copy())
    _require(
        isinstance(answer, tuple) and len(answer) == 2, "solve() must return U and the minimum, as a pair."
    )
    (U, minimum), tolerance = answer, 1e-3 if H.dtype == np.float32 else 1e-6
    system, goals = np.vstack([H, np.diag(np.sqrt(penalty))]), np.vstack([T, np.zeros((len(penalty), 2))])
    best = np.linalg.lstsq(system, goals)[0]
    _require(np.shape(U) == best.shape, f"U is {np.shape(U)}, not {best.shape}: H's columns by T's columns.")
    gap = np.abs(U - best).max() / np.abs(best).max()
    _require(gap <= tolerance, f"{case}, U differs from the least-squares solution by {gap:.1e} of its size.")
    lowest = ((system @ best - goals) ** 2).sum()
    _require(
        abs(minimum - lowest) <= tolerance * lowest,
        f"{case}, the minimum is {lowest:.6g}, not {minimum:.6g}. "
        "It is a sum over rows, and includes the penalty.",
    )


def check_solver(plugin: Any) -> None:
    """It agrees with NumPy's least squares, for any penalties and however the rows are cut into blocks."""
    H = np.random.default_rng(5).standard_normal((60, 6))
    penalty = np.array([0, 0.5, 0.5, 1, 2, 4])
    with _checking("solver", plugin) as solver:
        _check_solution(solver, H, 0 * penalty, "without a penalty")
        _check_solution(solver, H, penalty, "with a penalty for each column")
        _check_solution(solver, H, penalty, "after merge() of three blocks", blocks=3)
        _check_solution(solver, H, penalty, "after merge() of blocks with fewer rows than units", blocks=20)
        _check_solution(solver, H[:4], penalty, "with more units than rows")
        _check_solution(solver, H[:, [0, 1, 1, 2, 3, 3]], penalty, "with duplicate units")
        _check_solution(solver, H.astype(np.float32), penalty, "in float32")
        _on_problem("regression", _check_gradient, activation="sigmoid", solver=solver)


def check_init(plugin: Any) -> None:
    """It draws the units that it is asked for, finite and distinct, and repeats itself for one seed."""

    def check(problem: Problem) -> None:
        rows = _checksum(problem)
        for units in (problem.hidden, 1, 11):
            W, again, other = (init.sample(problem, np.random.default_rng(seed), units) for seed in (6, 6, 7))
            shape = problem.inputs + 1, units
            _require(
                np.shape(W) == shape, f"W is {np.shape(W)}, not {shape}: (inputs + 1, the argument units)."
            )
            _require(
                np.isfinite(problem.hidden_outputs(problem.examples.X, W)).all(), "its units are not finite."
            )
            _require(np.array_equal(W, again), "the same seed gave another W. Draw only from `rng`.")
            _require(
                np.unique(W, axis=1).shape == shape, "it drew identical units, which training cannot part."
            )
        _require(not np.array_equal(W, other), "two seeds gave the same W. Draw from `rng`.")
        _require(_checksum(problem) == rows, "it changed the training rows. Treat a block as read-only.")

    with _checking("init", plugin) as init:
        _on_problems(check, radial=not getattr(init, "additive_only", False), init=init)
