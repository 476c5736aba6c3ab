"""Formatting of values, lists, p-values and metrics for the report's text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeGuard

import pandas as pd

from slfn.core.metrics import HIGHER_IS_BETTER

_METRIC_NAMES = {
    "auc": "AUC",
    "f1": "F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "brier": "Brier score",
    "poisson_deviance": "Poisson deviance",
    "tweedie_deviance": "Tweedie deviance",
}
_LITERALS = {None: "null", True: "true", False: "false"}
_MAX_LISTED = 4


def format_value(value: object) -> str:
    """Write a parameter's value as it is typed on the command line."""
    if value is None or isinstance(value, bool):
        return _LITERALS[value]
    if isinstance(value, float):  # pandas holds whole numbers as floats in a column with missing values
        return str(value).removesuffix(".0")
    return str(value)


def is_number(value: object) -> TypeGuard[float]:
    """Return whether a value is a real number and not a Boolean."""
    return isinstance(value, Real) and not isinstance(value, bool)


def format_count(count: int, noun: str) -> str:
    """Write a count with its noun, such as `1 run` or `1,200 runs`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def join_names(names: Sequence[str]) -> str:
    """Join names as in a sentence, such as `a, b and c` or `a, b, c and 9 others`."""
    if len(names) > _MAX_LISTED:
        shown = _MAX_LISTED - 1
        names = [*names[:shown], f"{len(names) - shown} others"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def format_mean(mean: float, sd: float = math.nan, digits: int = 3) -> str:
    """Write a mean to `digits` significant digits, ± any standard deviation to the same decimals."""
    if pd.isna(mean):
        return ""
    spec = f".{digits}g"
    if 1e-5 <= abs(mean) < 1e9:
        decimals = max(0, digits - 1 - math.floor(math.log10(abs(mean))))
        spec = f".{decimals}f"
    return " ± ".join(format(value, spec) for value in (mean, sd) if not math.isnan(value))


def format_width(width: float) -> str:
    """Write a mean number of hidden units, to at most one decimal."""
    return "" if math.isnan(width) else f"{round(width, 1):.10g}"


def format_p(p: float) -> str:
    """Write a p-value for a table's cell."""
    if math.isnan(p):
        return ""
    return "< 0.0001" if p < 1e-4 else f"{p:.3g}"


def p_phrase(p: float) -> str:
    """Write a p-value for a sentence: `p = 0.03` or `p < 0.0001`."""
    return f"p = {format_p(p)}".replace("= <", "<")


@dataclass(frozen=True)
class Metric:
    """How the scores of one metric on one task are named and written.

    A classifier's `error` is shown in percent: as accuracy in tables, and as error in plots.
    """

    name: str
    classifies: bool

    @property
    def in_percent(self) -> bool:
        return self.name == "error" and self.classifies

    @property
    def factor(self) -> float:
        """The multiplier from a stored score to a plotted one."""
        return 100 if self.in_percent else 1

    @property
    def sign(self) -> int:
        """The multiplier that turns a score into a cost, for which lower is better."""
        return -1 if self.name in HIGHER_IS_BETTER else 1

    @property
    def has_units(self) -> bool:
        """Whether scores can depend on the units of the target, as an RMSE or a deviance does."""
        return not self.classifies and self.name != "r2"

    @property
    def noun(self) -> str:
        if self.name == "error":
            return "accuracy" if self.classifies else "RMSE"
        return _METRIC_NAMES.get(self.name, self.name.replace("_", " "))

    @property
    def heading(self) -> str:
        return f"{self.noun} %" if self.in_percent else self.noun

    @property
    def axis_label(self) -> str:
        return "error, % misclassified" if self.in_percent else self.noun

    def cell(self, mean: float, sd: float = math.nan) -> str:
        """Write a mean score, ± any standard deviation, for a table."""
        if not self.in_percent or pd.isna(mean):
            return format_mean(mean, sd, digits=4)
        return " ± ".join(f"{100 * value:.2f}" for value in (1 - mean, sd) if not math.isnan(value))

    def phrase(self, score: float) -> str:
        """Write a score for a sentence."""
        return self.cell(score) + ("%" if self.in_percent else "")

    def difference(self, difference: float) -> str:
        """Write the difference between two scores, with its sign."""
        if math.isnan(difference):
            return ""
        difference += 0.0  # turns -0.0 into 0.0
        if self.in_percent:
            return f"{100 * difference:+.2f}"
        return f"+{format_mean(difference)}" if difference >= 0 else format_mean(difference)
