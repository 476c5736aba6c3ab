"""What `auto` means where no part says: the choice of algorithm, and the last word on the other keys."""

from slfn import registry
from slfn.core.facts import Facts, Keys
from slfn.core.parts import trait
from slfn.core.problem import Algorithm
from slfn.core.protocols import Activation
from slfn.fit.settings import Settings

USUAL_HIDDEN = 128
# Multiply-adds in one pass, below which float32 would save nothing that one could notice.
_SMALL_WORK = 1e8
_FULL_BATCH_WORK = 3e9


def algorithm(settings: Settings, facts: Facts) -> Algorithm:
    """The rule behind `algo=auto`: the one place that knows algorithms by name."""
    solver = settings.solver
    full_batch = facts.place == "cluster" or trait(solver, "needs_all_rows") or trait(solver, "own_penalty")
    small_regression = facts.task == "regression" and facts.work <= _FULL_BATCH_WORK
    return registry.create("algo", "lbfgs" if full_batch or small_regression else "adam")


def usual_activation() -> Activation:
    return registry.create("activation", "sigmoid")


def fallbacks(facts: Facts) -> Keys:
    usual = {"hidden": USUAL_HIDDEN, "activation": usual_activation(), "loss": "squared"}
    return usual | {
        "epochs": 100,
        "patience": 20,
        "dtype": "float64" if facts.work < _SMALL_WORK else "float32",
    }
