"""What `auto` means: short rules on the task and the data's size. `docs/algorithms.md` states them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slfn import registry
from slfn.activations import Sigmoid
from slfn.algorithms.adam import Adam
from slfn.algorithms.ei_elm import EIELM
from slfn.algorithms.elm import ELM
from slfn.algorithms.lbfgs import LBFGS
from slfn.core.checks import AUTO
from slfn.core.network import is_radial
from slfn.errors import SlfnError
from slfn.fit.settings import Settings
from slfn.inits.difference import Difference
from slfn.inits.random import Scaled
from slfn.inits.rbm import RBM

# Multiply-adds in one pass, below which float32 would save nothing that one could notice.
_SMALL_WORK = 1e8
_LBFGS_WORK = 3e9
_ADAM_STEPS = 3000


@dataclass(frozen=True)
class Facts:
    classify: bool
    rows: int
    columns: int
    place: str
    is_image: bool

    def work(self, hidden: int) -> float:
        return float(self.rows) * (self.columns + hidden) * hidden


@dataclass(frozen=True)
class Habits:
    """An algorithm's defaults. Without patience it runs to its end, and needs no rows held out."""

    activation: str = "sigmoid"
    gain: float = 1.0
    epochs: int = 100
    patience: int | None = 20


_UNTRAINED = Habits(gain=1.5, epochs=1, patience=None)
_HABITS = {
    ELM: _UNTRAINED,
    EIELM: _UNTRAINED,
    LBFGS: Habits(activation="tanh", epochs=300, patience=None),
    Adam: Habits(activation="relu", gain=0.5, epochs=30, patience=None),
}


def grows(algo: Any) -> bool:
    return bool(getattr(algo, "grows", False))


def with_parts(settings: Settings) -> Settings:
    """With plugin objects for the names, and a check that they fit together. `auto` stays."""
    parts: dict[str, Any] = {
        kind: part
        if isinstance(part, str) and part == AUTO and kind in ("algo", "activation")
        else registry.create(kind, part)
        for kind in registry.GROUPS
        for part in [getattr(settings, kind)]
    }
    if is_radial(parts["activation"]) and getattr(parts["init"], "additive_only", False):
        init, activation = (registry.name_of(kind, parts[kind]) for kind in ("init", "activation"))
        raise SlfnError(
            f"init={init} draws additive units, but activation={activation} is radial. "
            "Use init=scaled, or another activation."
        )
    return replace(settings, **parts)


def _algorithm(settings: Settings, facts: Facts) -> Any:
    if facts.place == "cluster" or getattr(settings.solver, "needs_all_rows", False):
        return LBFGS()
    return Adam() if facts.classify or facts.work(settings.hidden) > _LBFGS_WORK else LBFGS()


def resolve(settings: Settings, facts: Facts) -> Settings:
    """Every open key that the size of the data settles. The subspace and the penalties need its values."""
    algo = _algorithm(settings, facts) if settings.algo == AUTO else settings.algo
    habits = _HABITS.get(type(algo), Habits())
    if isinstance(algo, LBFGS) and facts.classify:
        habits = replace(habits, patience=50)
    if isinstance(algo, Adam):
        batch = int(algo.completed(facts.rows, facts.columns, settings.hidden).batch)
        habits = replace(habits, epochs=int(np.clip(_ADAM_STEPS * batch / facts.rows, habits.epochs, 200)))
    init = settings.init
    activation = settings.activation
    if activation == AUTO:
        activation = registry.create("activation", "sigmoid" if isinstance(init, RBM) else habits.activation)
    if isinstance(init, Scaled):
        init = _scaled(init, habits, activation)
    # These two inits work on the inputs one by one.
    by_input = isinstance(init, RBM) or (isinstance(init, Difference) and facts.is_image)
    rules: dict[str, Any] = {
        "epochs": habits.epochs,
        "patience": habits.patience,
        "subspace": None if by_input else AUTO,
        "dtype": "float64" if facts.work(settings.hidden) < _SMALL_WORK else "float32",
    }
    chosen = {key: value for key, value in rules.items() if getattr(settings, key) == AUTO}
    if grows(algo):
        chosen["patience"] = None
    return replace(settings, algo=algo, activation=activation, init=init, **chosen)


def _scaled(init: Scaled, habits: Habits, activation: Any) -> Scaled:
    if is_radial(activation):
        return init.completed()
    if habits is _UNTRAINED and isinstance(activation, Sigmoid):
        # A sigmoid is nearly straight at zero, and no training will move these units to where it bends.
        return init.completed(habits.gain, offset=1.3)
    return init.completed(habits.gain)


def is_incremental(settings: Settings) -> bool:
    """Whether the model keeps its sums, so that `partial_fit` can add rows to it."""
    return isinstance(settings.algo, ELM) and settings.output_bias
