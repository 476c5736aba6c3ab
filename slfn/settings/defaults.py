"""Every default that depends on the data, in the order in which a fit resolves them.

`choose_model` picks the kind of model from the table's size. `resolve` then gives every setting its value,
and `resolve_options` does so for the plugins' options, once the rows are preprocessed. Plugins declare their
own defaults, and this file has the last word. It is the only one that knows plugins by name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slfn import registry
from slfn.core import metrics
from slfn.core.checks import AUTO
from slfn.core.code import Knots
from slfn.core.facts import Facts, Keys
from slfn.core.loss import is_squared
from slfn.core.problem import Algorithm, Init
from slfn.core.protocols import Activation, Loss, Solver
from slfn.core.traits import trait
from slfn.errors import SlfnError
from slfn.minibatch.embedding_stepper import FEW_COLUMNS
from slfn.settings.compatibility import with_plugins
from slfn.settings.declarations import declared_defaults, with_settings
from slfn.settings.settings import MEAN_LOSS, SMALLEST, TESTED, Settings, is_auto

USUAL_HIDDEN = 128
# A learned embedding needs rows, and suits neither a great many columns nor pixels.
_FEWEST_ROWS, _ROWS_PER_COLUMN, _MOST_COLUMNS = 300, 5, 300
_VERY_FEW_ROWS, _FEW_ROWS, _MANY_ROWS = 1000, 2000, 30_000
# Screening needs rows to test columns on. With many rows for each column, a network copes by itself.
_FEWEST_TO_SCREEN, _PLENTY_PER_COLUMN, _SPARSE_DENSITY = 50, 20, 0.1
_NEED_EVERY_COLUMN = ("offset", "exposure", "monotone", "max_bytes", "bits")
_FULL_BATCH_WORK = 3e9  # multiply-adds in a pass, up to which L-BFGS suits regression

# A small table of classes gets the better of these two, whatever `choose_model` would say.
FOURIER_NETWORK: Keys = {"algo": "fourier", "subspace": None, "direct": TESTED}
EMBEDDING_ENSEMBLE: Keys = {"encoding": "piecewise"}
_FEWEST_TO_COMPARE, _QUICK_TRIAL_ROWS, _ROWS_PER_CLASS = 40, 200, 15
_FEW_VALUES, _CONTINUOUS_SHARE = 20, 0.75
# The settings that both of them follow.
_SUIT_BOTH = ("seed", "threads", "dtype", "metric", "class_weight", "positive", "threshold")

# A small smooth network, whose trial fit shows whether one without embeddings is worth a full try.
SMOOTH_TRIAL: Keys = {
    "algo": "lbfgs",
    "algo.decay": 1e-4,
    "ridge": 1e-4,
    "hidden": 64,
    "members": 1,
    "epochs": 30,
    "patience": 10,
}
# For hidden=smallest to choose between: it takes several units of one kind to mimic one of the other.
ACTIVATIONS_FOR_FEW_UNITS: list[Keys] = [{"activation": "tanh"}, {"activation": "relu"}]


@dataclass(kw_only=True)
class Resolved(Settings):
    """Settings with a value in place of every `auto`, and an object in place of every plugin's name.

    Only `ridge`, `subspace`, `threshold` and a plugin's options can still be `auto`: the fit chooses those.
    """

    asked: Settings  # as the user gave them, but with the kind of model and the algorithm chosen
    facts: Facts  # what plugins are told about the data

    algo: Algorithm
    activation: Activation
    solver: Solver
    init: Init
    loss: Loss
    hidden: int
    members: int
    epochs: int
    patience: int | None
    threads: int

    @property
    def learns_embedding(self) -> bool:
        return self.facts.learns_code

    @property
    def keeps_pixel_grid(self) -> bool:
        """Whether the network must get every pixel of an image, all on one scale."""
        is_needed = self.bits or self.patch or self.max_bytes or getattr(self.algo, "distort", 0)
        return bool(self.facts.image and is_needed and self.encoding == "plain")

    def recorded(self, used_solver: bool, used_init: bool, hidden: int) -> dict[str, Any]:
        """Return the settings that had an effect, as a run records them. `hidden` is the whole width."""
        is_used = {
            "solver": used_solver,
            "init": used_init,
            "epochs": moves_units(self),
            "patience": moves_units(self),
            "screening": self.screening is True,
            "class_weight": self.class_weight is not None,
            "half_life": self.half_life is not None,
            "offset": self.offset is not None,
            "exposure": self.exposure is not None,
            "monotone": bool(self.monotone),
            **{
                name: getattr(self, name) is not None for name in ("max_bytes", "bits", "patch", "image_side")
            },
            "target_scale": self.facts.task != "classification",
        }
        values = self.flat() | {"hidden": hidden, "auto_ridge": is_auto(self.asked.ridge)}
        if self.monotone:
            values["monotone"] = {str(column): int(sign) for column, sign in self.monotone.items()}
        if self.asked.hidden == SMALLEST:
            values["within"] = float(self.within)
        return {
            name: _storable(value)
            for name, value in values.items()
            if is_used.get(name.partition(".")[0], True) and not is_auto(value)
        }


def leaves_model_open(asked: Settings) -> bool:
    """Tell whether slfn chooses the whole model, and not only what the user's network leaves unsaid."""
    is_small = asked.bits or asked.patch or asked.max_bytes
    return is_auto(asked.algo) and asked.hidden == AUTO and not is_small


def may_screen(asked: Settings, columns: int, is_image: bool, is_online: bool) -> bool:
    """Tell whether the settings allow screening, before any row is counted."""
    conflicts = {
        "images": is_image,
        "partial_fit": is_online,
        f"hidden={SMALLEST}": asked.hidden == SMALLEST,
        **{name: getattr(asked, name) is not None for name in _NEED_EVERY_COLUMN},
    }
    conflict = next((name for name, applies in conflicts.items() if applies), None)
    if asked.screening == AUTO:
        return leaves_model_open(asked) and columns >= _FEWEST_TO_SCREEN and not conflict
    if asked.screening and conflict:
        raise SlfnError(f"screening=true cannot go with {conflict}. Leave screening at auto.")
    return bool(asked.screening)


def suits_screening(rows: int, columns: int, sparse_entries: int | None) -> bool:
    """Tell whether there are too many columns for a learned embedding, and for the rows."""
    if rows < _FEWEST_TO_SCREEN:
        return False
    if sparse_entries is not None:  # pixels fill more of their matrix than words do
        return columns > _MOST_COLUMNS and sparse_entries < _SPARSE_DENSITY * rows * columns
    return rows < (_PLENTY_PER_COLUMN if columns > _MOST_COLUMNS else _ROWS_PER_COLUMN) * columns


def is_small_table(asked: Settings, count_rows: Callable[[], int], columns: int) -> bool:
    """Tell whether a table of classes has the size, and the user the settings, for `FOURIER_NETWORK`."""
    usual = Settings().values()
    changed = {name for name, value in asked.values().items() if not _is_usual(name, value, usual[name])}
    is_open = changed <= set(_SUIT_BOTH) and asked.metric != MEAN_LOSS
    return is_open and columns <= _MOST_COLUMNS and _FEWEST_TO_COMPARE <= count_rows() <= _FEW_ROWS


def ensemble_may_win(rows: int, columns: int, classes: int) -> bool:
    """Tell whether a small table has the rows to learn embeddings, or so few that trying costs little."""
    return rows < _QUICK_TRIAL_ROWS or rows >= max(_ROWS_PER_COLUMN * columns, _ROWS_PER_CLASS * classes)


def fourier_may_win(columns: Sequence[Knots]) -> bool:
    """Tell whether most columns are continuous. Learned embeddings do better on categories and counts."""
    continuous = sum(column.scaled is not None and len(column.shares) > _FEW_VALUES for column in columns)
    return continuous >= _CONTINUOUS_SHARE * len(columns)


def _is_usual(name: str, value: object, usual: object) -> bool:
    if name in registry.GROUPS and not is_auto(usual):
        usual = registry.create(name, usual)
    return repr(value) == repr(usual)


def choose_model(
    asked: Settings, count_rows: Callable[[], int], columns: int, place: str, is_image: bool
) -> Settings:
    """Choose between an ensemble on learned embeddings and one plain network. A category is one column."""
    chosen: Keys = {"encoding": "plain", "members": 1, "target_scale": "linear"}
    chosen["direct"] = TESTED if leaves_model_open(asked) and asked.output_bias and not is_image else False
    if asked.exposure is not None and asked.target_scale != "log":
        chosen["loss"] = registry.create("loss", "poisson")
    if asked.monotone:
        chosen |= {"algo": registry.create("algo", "adam"), "subspace": None}
    if asked.bits or asked.patch or asked.max_bytes or getattr(asked.algo, "distort", 0):
        chosen["subspace"] = None
    if leaves_model_open(asked) and asked.encoding != "plain" and not _needs_full_batches(asked, place):
        rows = count_rows()
        if (
            asked.encoding == "piecewise"
            or asked.monotone
            or _suits_embedding(asked, rows, columns, is_image)
        ):
            chosen["algo"] = registry.create("algo", "adam")
            chosen["encoding"] = "piecewise"
            chosen["members"], chosen["hidden"] = _members_and_units(rows, columns)
    return asked.changed({name: value for name, value in chosen.items() if is_auto(getattr(asked, name))})


def _suits_embedding(asked: Settings, rows: int, columns: int, is_image: bool) -> bool:
    has_rows = rows >= max(_FEWEST_ROWS, _ROWS_PER_COLUMN * columns)
    is_table = columns <= _MOST_COLUMNS and not is_image
    return has_rows and is_table and _can_learn_embedding(asked) and asked.scaling == AUTO


def _members_and_units(rows: int, columns: int) -> tuple[int, int]:
    """Size the ensemble. Members cure the variance of few rows; otherwise width pays more.

    Each member holds out an eighth of the rows, and calibration needs some hundreds of those.
    """
    if rows <= _FEW_ROWS:
        return 8 if rows <= _VERY_FEW_ROWS else 4, 48
    if rows > _MANY_ROWS:
        return 4, 128
    return 4, 96 if columns <= FEW_COLUMNS else 64


def learns_embedding(settings: Settings) -> bool:
    """Tell whether the algorithm trains the embedding along with the network."""
    is_able = trait(settings.algo, "learns_code") and _can_learn_embedding(settings)
    return settings.encoding == "piecewise" and is_able


def _can_learn_embedding(settings: Settings) -> bool:
    return settings.subspace in (AUTO, None) and not trait(settings.activation, "radial")


def resolve(asked: Settings, facts: Facts) -> Resolved:
    """Give every setting its value, after `choose_model`. Later defaults may depend on earlier ones."""
    if is_auto(asked.algo):
        asked = asked.changed({"algo": _algorithm(asked, facts)})
    usual: Keys = {"hidden": USUAL_HIDDEN, "activation": facts.activation, "loss": "squared"}
    settings = asked.changed(declared_defaults(asked, facts, usual, is_due=usual.__contains__))
    settings = with_plugins(settings)

    is_small = with_settings(facts, settings).is_small
    usual = {"epochs": 100, "patience": 20}
    usual["dtype"] = "float64" if is_small and not facts.learns_code else "float32"
    settings = settings.changed(declared_defaults(settings, facts, usual, lambda name: not _is_option(name)))

    settings = settings.changed({"metric": _metric(settings, facts)})
    if trait(settings.algo, "grows"):
        settings = settings.changed({"patience": None})
    return Resolved(**settings.values(), asked=asked, facts=facts)


def resolve_options(settings: Resolved, facts: Facts) -> Resolved:
    """Resolve the penalties and the plugins' options, given the facts of the preprocessed rows."""
    settings = settings.changed(declared_defaults(settings, facts, {}, _is_option))
    return replace(settings, facts=with_settings(facts, settings))


def _is_option(name: str) -> bool:
    return "." in name or name == "ridge"


def _algorithm(asked: Settings, facts: Facts) -> Algorithm:
    is_small_regression = facts.task == "regression" and facts.work <= _FULL_BATCH_WORK
    uses_full_batches = _needs_full_batches(asked, facts.place) or (
        is_small_regression and not asked.max_bytes
    )
    return registry.create("algo", "lbfgs" if uses_full_batches and not asked.bits else "adam")


def _needs_full_batches(settings: Settings, place: str) -> bool:
    solver = settings.solver
    return place == "cluster" or trait(solver, "needs_all_rows") or trait(solver, "own_penalty")


def _metric(settings: Settings, facts: Facts) -> str:
    classify = facts.task == "classification"
    has_own_loss = not classify and not is_squared(settings.loss)
    if settings.metric == MEAN_LOSS or (settings.metric == AUTO and has_own_loss):
        return MEAN_LOSS
    return metrics.resolve(settings.metric, classify)


def usual_activation() -> Activation:
    return registry.create("activation", "sigmoid")


def expected_hidden(settings: Settings) -> int:
    """Return the number of hidden units, as far as it is known before `resolve`."""
    return USUAL_HIDDEN if settings.hidden == AUTO else int(settings.hidden)


def moves_units(settings: Settings) -> bool:
    """Tell whether the algorithm changes a hidden unit once it has placed it."""
    return not (trait(settings.algo, "single_pass") or trait(settings.algo, "grows"))


def _storable(value: object) -> object:
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return value if isinstance(value, str | int | float | None) else repr(value)
