"""How values and metrics are written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeGuard

import pandas as pd

from slfn.core.metrics import HIGHER_IS_BETTER

_NAMES = {
    "auc": "AUC",
    "average_precision": "average precision",
    "f1": "F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "brier": "Brier score",
}
_MAX_LISTED = 4


def spelt(value: object) -> str:
    """As the command line spells it. A column with gaps holds whole numbers as floats."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    """Such as `a, b and c`, or `a, b, c and 9 others`."""
    if len(names) > _MAX_LISTED:
        names = [*names[: _MAX_LISTED - 1], f"{len(names) - _MAX_LISTED + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def rounded(mean: float, sd: float = math.nan, digits: int = 3) -> str:
    """The mean to `digits` significant digits, ± the deviation to the same decimals."""
    if pd.isna(mean):
        return ""
    form = f".{digits}g"
    if 1e-5 <= abs(mean) < 1e9:
        form = f".{max(0, digits - 1 - math.floor(math.log10(abs(mean))))}f"
    return " ± ".join(format(value, form) for value in (mean, sd) if not math.isnan(value))


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:.3g}"


def p_is(p: float) -> str:
    return f"p = {p_value(p)}".replace("= <", "<")


@dataclass(frozen=True)
class Metric:
    """A metric on one task. The `error` of classes is tabled as accuracy and plotted as error, in percent."""

    name: str
    classifies: bool

    @property
    def in_percent(self) -> bool:
        return self.name == "error" and self.classifies

    @property
    def factor(self) -> float:
        return 100 if self.in_percent else 1

    @property
    def sign(self) -> int:
        """Times this, a lower score is a better one."""
        return -1 if self.name in HIGHER_IS_BETTER else 1

    @property
    def has_units(self) -> bool:
        return self.noun in ("RMSE", "MAE")

    @property
    def noun(self) -> str:
        if self.name == "error":
            return "accuracy" if self.classifies else "RMSE"
        return _NAMES.get(self.name, self.name.replace("_", " "))

    @property
    def heading(self) -> str:
        return f"{self.noun} %" if self.in_percent else self.noun

    @property
    def axis_label(self) -> str:
        return "error, % misclassified" if self.in_percent else self.noun

    def cell(self, mean: float, sd: float = math.nan) -> str:
        if not self.in_percent or pd.isna(mean):
            return rounded(mean, sd, digits=4)
        return " ± ".join(f"{100 * value:.2f}" for value in (1 - mean, sd) if not math.isnan(value))

    def phrase(self, value: float) -> str:
        return self.cell(value) + ("%" if self.in_percent else "")

    def difference(self, value: float) -> str:
        """Between two scores, with its sign."""
        if math.isnan(value):
            return ""
        value += 0.0  # which turns -0.0 into 0.0
        if self.in_percent:
            return f"{100 * value:+.2f}"
        return f"+{rounded(value)}" if value >= 0 else rounded(value)
