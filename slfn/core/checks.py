"""Checks on the value of one key, with one wording for all of them."""

import math
from numbers import Integral, Real

from slfn.errors import SlfnError

AUTO = "auto"


def _spelt(value: object) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _require(key: str, value: object, valid: bool, wanted: list[str], also: tuple[object, ...]) -> None:
    if not valid and not any(isinstance(value, type(other)) and value == other for other in also):
        choices = " or ".join([*wanted, *map(_spelt, also)])
        raise SlfnError(f"{key}={_spelt(value)} is not valid: set {key} to {choices}.")


def check_count(
    key: str, value: object, low: int = 1, high: float = math.inf, also: tuple[object, ...] = ()
) -> None:
    valid = isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
    _require(key, value, valid, [f"a whole number {span}"], also)


def check_number(
    key: str, value: object, positive: bool = False, below: float = math.inf, also: tuple[object, ...] = ()
) -> None:
    valid = isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < below
    span = ("above 0" if positive else "of at least 0") + ("" if below == math.inf else f" and below {below}")
    _require(key, value, valid and not (positive and value == 0), [f"a number {span}"], also)


def check_choice(key: str, value: object, choices: tuple[object, ...]) -> None:
    _require(key, value, False, [], choices)
