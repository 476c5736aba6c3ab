"""What `auto` means where no part says: the kind of network, its algorithm, and the last word on other keys.

docs/tables.md states the rules for the whole network.
"""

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

USUAL_HIDDEN = 128
# Multiply-adds in one pass, below which float32 would save nothing that one could notice.
_SMALL_WORK = 1e8
_FULL_BATCH_WORK = 3e9
# A learned code needs rows, and suits neither a great many columns nor pixels.
_FEWEST_ROWS, _ROWS_PER_COLUMN, _MOST_COLUMNS, _FEWEST_PIXELS = 300, 5, 300, 48
# Up to so many rows: the members, and the units of each.
_SIZES = ((2000, 8, 48), (30_000, 8, 80), (np.inf, 4, 128))
# Under squared errors, logarithms help only a target with a very long tail.
_SKEWED, _VERY_SKEWED = 1, 2
_LITTLE_NOISE = 0.12  # held-out errors, as a share of the targets' deviation


@dataclass(frozen=True)
class Shape:
    """What suggests a rival."""

    columns: int
    sharing_a_unit: int  # of them, as pixels do
    least_target: float = -np.inf
    skewness: float = 0.0  # the least of the targets', if none is negative

    @property
    def is_skewed(self) -> bool:
        return self.skewness > _SKEWED


def chooses_all(asked: Settings) -> bool:
    return is_open(asked.algo) and asked.hidden == AUTO


def whole_network(asked: Settings, rows: int, columns: int, place: str, image: bool) -> Settings:
    """Settles `encoding`, `members` and `target_scale`; for the default's code, `algo` and `hidden` too.

    A category counts as one column.
    """
    keys: Keys = {"encoding": "plain", "members": 1, "target_scale": "linear"}
    wants_code = (
        _suits_a_code(asked, rows, columns, image)
        if asked.encoding == AUTO
        else asked.encoding == "piecewise"
    )
    if chooses_all(asked) and wants_code and not _needs_full_batches(asked, place):
        members, hidden = next(size for most, *size in _SIZES if rows <= most)
        keys |= {"algo": registry.create("algo", "adam"), "hidden": hidden}
        keys |= {"encoding": "piecewise", "members": members}
    return asked.changed({key: value for key, value in keys.items() if is_open(getattr(asked, key))})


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
    return chooses_all(asked) and settled.metric != MEAN_LOSS and not asked.tune.trials


def _logarithms(asked: Settings, shape: Shape, best: Keys, held: HeldOut) -> Keys | None:
    is_free = asked.target_scale == AUTO and (is_open(asked.loss) or coding_of(asked.loss) != "raw")
    may_help = shape.is_skewed if asked.metric == "mae" else shape.skewness > _VERY_SKEWED
    return {"target_scale": "log"} if is_free and may_help and shape.least_target > 0 else None


def _ordinary_network(asked: Settings, shape: Shape, best: Keys, held: HeldOut) -> Keys | None:
    """It is the better one for pixels, and for a smooth function that has next to no noise."""
    if asked.encoding != AUTO or best["encoding"] == "plain":
        return None
    truth = held.rows.T
    is_exact = np.nanmean((held.outputs - truth) ** 2) < _LITTLE_NOISE**2 * np.nanvar(truth, axis=0).mean()
    has_pixels = shape.sharing_a_unit >= max(_FEWEST_PIXELS, shape.columns / 2)
    return {"encoding": "plain"} if has_pixels or is_exact else None


# In turn, each may name keys to try against the best so far.
RIVALS = (_logarithms, _ordinary_network)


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
        "dtype": "float64" if facts.work < _SMALL_WORK and not facts.learns_code else "float32",
    }
