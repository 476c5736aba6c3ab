"""The settings that the command line and the estimators share, with their defaults and their checks."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

from slfn import registry
from slfn.core import metrics
from slfn.core.checks import AUTO, check_choice, check_count, check_number
from slfn.core.rounding import BITS
from slfn.core.setting_fields import setting
from slfn.data.class_weights import check_class_weight
from slfn.errors import SlfnError

MAX_HIDDEN = 1_000_000
MAX_MEMBERS = 64
MAX_TRIALS = 10_000
MAX_THREADS = 1024
SMALLEST = "smallest"
TESTED = "tested"  # as `direct`: only where the rows at a column's edges continue its line
MEAN_LOSS = "loss"  # as a metric: the mean of the loss in force


@dataclass(frozen=True)
class Tune:
    """The settings of the random search."""

    trials: int = setting(0, "the trials of a random search, in place of a method's own tuning")

    def __post_init__(self) -> None:
        check_count("tune.trials", self.trials, low=0, high=MAX_TRIALS)


@dataclass(eq=False, repr=False)
class SharedSettings:
    """The settings that are also parameters of both estimators. Their text is for `slfn --help`."""

    algo: Any = setting(AUTO, "the training algorithm; its options are algo.OPTION, such as algo.step")
    _: KW_ONLY
    activation: Any = setting(AUTO, "the hidden units' activation function")
    solver: Any = setting("cholesky", "the least-squares solver for the output weights")
    init: Any = setting("scaled", "how the hidden layer is initialised")
    loss: Any = setting(AUTO, "the objective that training minimises")
    metric: str = setting(
        AUTO, f"for early stopping, tuning and ranking: {', '.join(metrics.NAMES)} or {MEAN_LOSS}"
    )
    hidden: int | str = setting(
        AUTO, f"the number of hidden units, or {SMALLEST} for the fewest that will do"
    )
    within: float = setting(0.02, f"for hidden={SMALLEST}: the share by which the metric may miss the best")
    max_bytes: int | None = setting(
        None, "find the most accurate network whose exported constants fit in this"
    )
    bits: int | None = setting(
        None, "for adam: train with weights rounded to 2, 3, 4 or 8 bits; null for floats"
    )
    patch: int | None = setting(None, "for images: each hidden unit reads one square of this side")
    image_side: int | None = setting(None, "for images: first average each one down to this side")
    members: int | str = setting(
        AUTO, "the size of the ensemble: networks of `hidden` units, averaged into one"
    )
    encoding: str = setting(AUTO, "of numeric columns: auto, plain or piecewise (an embedding)")
    target_scale: str = setting(
        AUTO, "auto, linear or log: whether to learn a positive target as its logarithm"
    )
    direct: bool | str = setting(
        AUTO, f"links from the inputs straight to the outputs; {TESTED} for those columns whose trend holds"
    )
    offset: str | int | None = setting(None, "a column that is added to the output before the link")
    exposure: str | int | None = setting(
        None, "a column that multiplies the prediction, such as years insured"
    )
    monotone: Any = setting(None, "columns that the output must rise or fall with, as {COLUMN:1,OTHER:-1}")
    ridge: float | str = setting(AUTO, "the L2 penalty on the output weights")
    epochs: int | str = setting(AUTO, "the most epochs to train for")
    patience: int | str | None = setting(AUTO, "early stopping: epochs without a gain; null for never")
    subspace: int | str | None = setting(AUTO, "train on this many principal components; null for all inputs")
    screening: bool | str = setting(AUTO, "whether to reduce wide or sparse input to the columns that matter")
    scaling: str = setting(
        AUTO, "of inputs and regression targets: auto (clips too), standard, minmax or none"
    )
    output_bias: bool = setting(True, "whether the outputs have a bias")
    half_life: float | str | None = setting(
        None, "for elm: the rows after which a row counts half, or auto; null for never"
    )
    dtype: str = setting(AUTO, "auto, float32 or float64")
    threads: int | str = setting(AUTO, "the threads of one job")


@dataclass(eq=False, repr=False, kw_only=True)
class ClassifierSettings:
    """The settings that are also parameters of the classifier alone."""

    class_weight: Any = setting(
        None, "how much each class counts in training: balanced, or {LABEL:WEIGHT,...}"
    )
    positive: Any = setting(
        AUTO, "the label that threshold, f1 and average_precision are about; auto is the rarer"
    )
    threshold: float | str = setting(
        AUTO,
        "predict the positive class from this probability; auto tunes it for f1 and balanced_accuracy",
    )


def is_auto(value: object) -> bool:
    """Tell whether a setting is left to slfn. A plugin object may define `==` in any way."""
    return isinstance(value, str) and value == AUTO


def _check_label(name: str, label: object) -> None:
    if label is None or (isinstance(label, Collection) and not isinstance(label, str | bytes)):
        raise SlfnError(f"{name}={label} is not valid: set {name} to one label, or to {AUTO}.")


def _check_bits(name: str, bits: object) -> None:
    check_choice(name, int(bits) if isinstance(bits, Integral) else bits, choices=(*BITS, None))


def _check_column(name: str, column: object) -> None:
    if isinstance(column, bool) or not isinstance(column, str | Integral | None):
        raise SlfnError(
            f"{name}={column} is not valid: set {name} to one column's name or position, or null."
        )


def _check_monotone(name: str, signs: object) -> None:
    if signs is not None and not (
        isinstance(signs, Mapping) and all(s in (-1, 0, 1) for s in signs.values())
    ):
        raise SlfnError(
            f"{name}={signs} is not valid: give each column 1 if the output must rise with it, or -1 if it "
            'must fall, as in "monotone={age:1,discount:-1}".'
        )


_CHECKS: dict[str, Callable[[str, Any], None]] = {
    "metric": partial(check_choice, choices=(AUTO, *metrics.NAMES, MEAN_LOSS)),
    "hidden": partial(check_count, high=MAX_HIDDEN, also=(AUTO, SMALLEST)),
    "within": partial(check_number, below=1),
    "max_bytes": partial(check_count, also=(None,)),
    "bits": _check_bits,
    "patch": partial(check_count, also=(None,)),
    "image_side": partial(check_count, also=(None,)),
    "members": partial(check_count, high=MAX_MEMBERS, also=(AUTO,)),
    "encoding": partial(check_choice, choices=(AUTO, "plain", "piecewise")),
    "target_scale": partial(check_choice, choices=(AUTO, "linear", "log")),
    "direct": partial(check_choice, choices=(AUTO, TESTED, True, False)),
    "offset": _check_column,
    "exposure": _check_column,
    "monotone": _check_monotone,
    "ridge": partial(check_number, also=(AUTO,)),
    "epochs": partial(check_count, also=(AUTO,)),
    "patience": partial(check_count, also=(AUTO, None)),
    "subspace": partial(check_count, also=(AUTO, None)),
    "scaling": partial(check_choice, choices=(AUTO, "standard", "minmax", "none")),
    "screening": partial(check_choice, choices=(AUTO, True, False)),
    "output_bias": partial(check_choice, choices=(True, False)),
    "half_life": partial(check_number, positive=True, also=(AUTO, None)),
    "dtype": partial(check_choice, choices=(AUTO, "float32", "float64")),
    "threads": partial(check_count, high=MAX_THREADS, also=(AUTO,)),
    "class_weight": lambda _, asked: check_class_weight(asked),
    "positive": _check_label,
    "threshold": partial(check_number, positive=True, below=1, also=(AUTO,)),
    "seed": partial(check_count, low=0),
}


@dataclass(kw_only=True)
class Settings(ClassifierSettings, SharedSettings):
    """What to train. A plugin is a name or an object, and `slfn.settings.defaults` resolves `auto`."""

    seed: int = setting(0, "fixes the split and the weights")
    tune: Tune = field(default=Tune())

    def __post_init__(self) -> None:
        self._check(_CHECKS)

    def _check(self, names: Iterable[str]) -> None:
        for name in filter(_CHECKS.__contains__, names):
            _CHECKS[name](name, getattr(self, name))

    def check_task(self, classify: bool) -> None:
        if classify and self.target_scale == "log":
            raise SlfnError(
                "target_scale=log is for regression, but the target holds classes. "
                "Remove it, or set data.task=regression."
            )
        for option in () if classify else fields(ClassifierSettings):
            if getattr(self, option.name) != option.default:
                raise SlfnError(
                    f"{option.name} is for classes, but the task is regression. "
                    "Remove it, or set data.task=classification."
                )

    def values(self) -> dict[str, Any]:
        """Return each setting by name, with the plugins as they are."""
        return {name: getattr(self, name) for name in _NAMES}

    def flat(self) -> dict[str, Any]:
        """Return every setting as the command line spells it, with the plugins by name."""
        settings = {}
        for name, value in self.values().items():
            is_plugin = name in registry.GROUPS and not isinstance(value, str)
            if is_plugin:
                settings[name] = registry.name_of(name, value)
            if is_plugin or isinstance(value, Tune):
                options = registry.options(value)
                settings |= {f"{name}.{option}": options[option] for option in options}
            else:
                settings[name] = value
        if self.hidden != SMALLEST:
            del settings["within"]
        return settings

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with other values for some settings, such as `hidden` or `algo.step`."""
        values = {name: value for name, value in changes.items() if "." not in name}
        options_of: dict[str, dict[str, Any]] = {}
        for name in changes.keys() - values.keys():
            owner, _, option = name.partition(".")
            options_of.setdefault(owner, {})[option] = changes[name]
        for owner, options in options_of.items():
            current = values.get(owner, getattr(self, owner))
            if owner == "tune":
                values[owner] = replace(current, **options)
            else:
                values[owner] = registry.create(owner, current, options)
        copy = object.__new__(type(self))  # a fit makes a dozen copies, so only what changes is checked
        vars(copy).update(vars(self), **values)
        copy._check(values)
        return copy


_NAMES = tuple(declared.name for declared in fields(Settings))
