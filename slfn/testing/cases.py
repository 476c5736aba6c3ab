"""What the conformance checks share: the plugin as an object, and small problems to try it on."""

import dataclasses
import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np

from slfn import registry
from slfn.core.problem import Problem
from slfn.core.rows.blocks import CHUNK_ROWS, chunks_of
from slfn.errors import SlfnError, SlfnWarning
from slfn.fit import fitting
from slfn.selection.search import draw_candidates
from slfn.settings.compatibility import with_plugins
from slfn.settings.settings import Settings
from slfn.settings.tunable import Tunable
from slfn.training.preparation import Prepared, prepare
from slfn.training.problem import make_problem

TASKS = ("classification", "regression")
STEP = 1e-6
_SETTINGS = {"hidden": 6, "ridge": 0.01, "epochs": 8, "patience": None, "subspace": None, "dtype": "float64"}


def require(holds: Any, message: str) -> None:
    """Raise AssertionError unless a condition holds, even under `python -O`."""
    if not holds:
        raise AssertionError(message)


@contextmanager
def checking(kind: str, plugin: object) -> Iterator[Any]:
    """Yield the plugin as an object, and run the checks that all kinds share around the caller's."""
    cls: Any = registry.find(kind, plugin).load() if isinstance(plugin, str) else plugin
    name = getattr(cls, "__name__", type(cls).__name__)
    try:
        require(dataclasses.is_dataclass(cls), "a plugin must be a dataclass. Decorate it with @dataclass.")
        for field in dataclasses.fields(cls):
            required = field.init and field.default is field.default_factory is dataclasses.MISSING
            require(not required, f"the option {field.name} needs a default.")
        instance = registry.create(kind, cls() if isinstance(cls, type) else cls)
        options = pickle.dumps(registry.options(instance))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SlfnWarning)
            yield instance
        unchanged = pickle.dumps(registry.options(instance)) == options
        require(unchanged, "it changed its own options. Keep state in local variables.")
    except (AssertionError, SlfnError) as error:
        raise AssertionError(f"{name}: {error}") from error


def _data(task: str) -> fitting.TrainingData:
    """Return a smooth relation with several positive outputs, on more than one block of rows."""
    rng = np.random.default_rng(0)
    X = rng.random((CHUNK_ROWS + 100, 4))
    Y = 2 + np.sin(2 * (X - 0.5) @ rng.standard_normal((4, 3))) + 0.05 * rng.standard_normal((len(X), 3))
    return fitting.TrainingData(chunks_of(X, Y.argmax(axis=1) if task == "classification" else Y), None, task)


def prepared_for(task: str, **plugins: object) -> Prepared:
    """Prepare a fit with these plugins, and check every setting that they declare."""
    prepared = prepare(fitting.check(Settings().changed(_SETTINGS | {"algo": "usa"} | plugins)), _data(task))
    tunable = Tunable(prepared.settings)
    candidates = [point for _, grid in tunable.grids() for point in grid]
    candidates.append(tunable.proxy())
    if tunable.space():
        candidates += draw_candidates(tunable.space(), 5, 0)
    for candidate in candidates:
        with_plugins(prepared.settings.changed(candidate))
    return prepared


def problem_of(prepared: Prepared) -> Problem:
    return make_problem(prepared.settings, prepared.rows)


def on_problems(check: Callable[[Prepared], None], radial: bool = True, **plugins: object) -> None:
    """Run a check on both tasks and both kinds of unit. A plugin may refuse some cases, but not all."""
    cases = list(product(TASKS, ["sigmoid", "gaussian"] if radial else ["sigmoid"]))
    refusals = []
    for task, activation in cases:
        case = f"in {task} with activation={activation}"
        try:
            check(prepared_for(task, activation=activation, **plugins))
        except SlfnError as refusal:
            refusals.append(SlfnError(f"{refusal} ({case})"))
        except AssertionError as error:
            raise AssertionError(f"{error} ({case})") from error
        except Exception as error:
            raise AssertionError(f"it raised {type(error).__name__}: {error} ({case})") from error
    if len(refusals) == len(cases):
        raise refusals[0]


def check_gradient(problem: Problem) -> None:
    """Check the objective's gradient against a finite difference in a random direction."""
    rng = np.random.default_rng(2)
    point = problem.at(problem.sample(rng))
    direction = rng.standard_normal(point.W.shape)
    ahead, behind = (problem.at(point.W + sign * STEP * direction, point.U).loss for sign in (1, -1))
    measured = (ahead - behind) / (2 * STEP)
    gradient = problem.gradient(point)
    claimed = float(np.vdot(gradient, direction))
    require(
        abs(measured - claimed) <= 1e-3 * np.linalg.norm(gradient),
        f"the loss changes at the rate {measured:.6g}, but its gradient says {claimed:.6g}. Check slope().",
    )
