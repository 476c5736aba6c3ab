"""What `auto` means where no part says: the kind of network, its algorithm, and the last word on other keys.

docs/tables.md states the rules for the whole network.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slfn import registry
from slfn.core.checks import AUTO
from slfn.core.facts import Facts, Keys
from slfn.core.loss import coding_of
from slfn.core.parts import trait
from slfn.core.problem import Algorithm
from slfn.core.protocols import Activation
from slfn.fit.calibration import HeldOut
from slfn.fit.compatibility import is_open
from slfn.fit.settings import MEAN_LOSS, Settings
from slfn.minibatch.embedding_stepper import FEW_COLUMNS
from slfn.model.targets import Values

USUAL_HIDDEN = 128
_FULL_BATCH_WORK = 3e9
# A learned code needs rows, and suits neither a great many columns nor pixels.
_FEWEST_ROWS, _ROWS_PER_COLUMN, _MOST_COLUMNS, _FEWEST_PIXELS = 300, 5, 300, 48
_VERY_FEW_ROWS, _FEW_ROWS, _MANY_ROWS = 500, 2000, 30_000
# Under squared errors, logarithms help only a target with a very long tail.
_SKEWED, _VERY_SKEWED = 1, 2
# Held-out errors, as a share of the targets' deviation. Between the two, a small smooth network probes.
_NO_NOISE, _LITTLE_NOISE = 0.1, 0.3
_PROBE = {
    "algo": "lbfgs",
    "algo.decay": 1e-4,
    "ridge": 1e-4,
    "hidden": 64,
    "members": 1,
    "epochs": 100,
    "patience": 30,
}
_CLEAR_GAIN = 0.85
# For hidden=smallest to choose between: it takes several units of one kind to mimic one of the other.
FOR_FEW_UNITS = ({"activation": "tanh"}, {"activation": "relu"})


@dataclass(frozen=True)
class Shape:
    """What suggests a rival."""

    rows: int
    columns: int
    sharing_a_unit: int  # of the columns, as pixels do
    least_target: float = -np.inf
    skewness: float = 0.0  # the least of the targets', if none is negative

    @property
    def is_skewed(self) -> bool:
        return self.skewness > _SKEWED


def width(settings: Settings) -> int:
    return USUAL_HIDDEN if settings.hidden == AUTO else int(settings.hidden)


def chooses_all(asked: Settings) -> bool:
    return is_open(asked.algo) and asked.hidden == AUTO


def whole_network(
    asked: Settings, count: Callable[[], int], columns: int, place: str, image: bool
) -> Settings:
    """Settles `encoding`, `members` and `target_scale`; for the default's code, `algo` and `hidden` too.

    `count` counts the rows. A category counts as one column.
    """
    keys: Keys = {"encoding": "plain", "members": 1, "target_scale": "linear"}
    if chooses_all(asked) and asked.encoding != "plain" and not _needs_full_batches(asked, place):
        rows = count()
        if asked.encoding == "piecewise" or _suits_a_code(asked, rows, columns, image):
            members, hidden = _members_and_units(rows, columns)
            keys |= {"algo": registry.create("algo", "adam"), "hidden": hidden}
            keys |= {"encoding": "piecewise", "members": members}
    return asked.changed({key: value for key, value in keys.items() if is_open(getattr(asked, key))})


def _members_and_units(rows: int, columns: int) -> tuple[int, int]:
    """Members cure the variance of few rows or many columns. Otherwise the time is better spent on width."""
    if rows <= _FEW_ROWS:
        return 8, 48
    if rows > _MANY_ROWS:
        return 4, 128
    return (6, 128) if columns <= FEW_COLUMNS else (8, 64)


def learns_code(settings: Settings) -> bool:
    return (
        settings.encoding == "piecewise" and trait(settings.algo, "learns_code") and _can_learn_code(settings)
    )


def _can_learn_code(settings: Settings) -> bool:
    return settings.subspace in (AUTO, None) and not trait(settings.activation, "radial")


def _suits_a_code(asked: Settings, rows: int, columns: int, image: bool) -> bool:
    has_rows = rows >= max(_FEWEST_ROWS, _ROWS_PER_COLUMN * columns)
    is_table = columns <= _MOST_COLUMNS and not image
    return has_rows and is_table and _can_learn_code(asked) and asked.scaling == AUTO


def has_rivals(asked: Settings, settled: Settings) -> bool:
    """One loss's mean says nothing against another coding's, and trials replace every other search."""
    return settled.metric != MEAN_LOSS and not asked.tune.trials


def logarithms(asked: Settings, shape: Shape) -> Keys | None:
    """The first rival, if it is worth a try."""
    is_free = asked.target_scale == AUTO and (is_open(asked.loss) or coding_of(asked.loss) != "raw")
    may_help = shape.is_skewed if asked.metric == "mae" else shape.skewness > _VERY_SKEWED
    return {"target_scale": "log"} if is_free and may_help and shape.least_target > 0 else None


def ordinary_network(
    asked: Settings, shape: Shape, best: Keys, held: HeldOut, quick_error: Callable[[Keys], float]
) -> Keys | None:
    """The second. It may be the better one for very few rows, pixels, or a smooth function without noise.

    `quick_error` is the held-out RMSE of a fit with some keys on a sample of the rows.
    """
    if asked.encoding != AUTO or best["encoding"] == "plain":
        return None
    rival = {"encoding": "plain"}
    if shape.rows < _VERY_FEW_ROWS or shape.sharing_a_unit >= max(_FEWEST_PIXELS, shape.columns / 2):
        return rival
    if not isinstance(held.targets, Values):
        return None
    truth, predicted = held.targets.decode(held.rows.T), held.targets.decode(held.outputs)
    error, spread = np.sqrt(
        [np.nanmean((truth - own) ** 2) for own in (predicted, np.nanmean(truth, axis=0))]
    )
    if error < _NO_NOISE * spread:
        return rival
    is_smooth = error < _LITTLE_NOISE * spread and quick_error(best | rival | _PROBE) < _CLEAR_GAIN * error
    return rival if is_smooth else None


def _needs_full_batches(settings: Settings, place: str) -> bool:
    solver = settings.solver
    return place == "cluster" or trait(solver, "needs_all_rows") or trait(solver, "own_penalty")


def algorithm(settings: Settings, facts: Facts) -> Algorithm:
    """The ordinary network's. This file is the one place that knows algorithms by name."""
    small_regression = facts.task == "regression" and facts.work <= _FULL_BATCH_WORK
    return registry.create(
        "algo", "lbfgs" if small_regression or _needs_full_batches(settings, facts.place) else "adam"
    )


def usual_activation() -> Activation:
    return registry.create("activation", "sigmoid")


def fallbacks(facts: Facts) -> Keys:
    usual = {"hidden": USUAL_HIDDEN, "activation": usual_activation(), "loss": "squared"}
    return usual | {
        "epochs": 100,
        "patience": 20,
        "dtype": "float64" if facts.is_small and not facts.learns_code else "float32",
    }
