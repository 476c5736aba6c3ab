"""Checks of one setting's value, which all refuse in the same words."""

import math
from numbers import Integral, Real

import numpy as np

from slfn.errors import SlfnError

AUTO = "auto"


def _spelt(value: object) -> str:
    """Spell a value as the command line does."""
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _is_among(value: object, choices: tuple[object, ...]) -> bool:
    if isinstance(value, np.bool_):
        value = bool(value)
    for choice in choices:  # noqa: SIM110  A generator costs more than all the rest, on every change.
        if isinstance(value, type(choice)) and value == choice:
            return True
    return False


def _refusal(key: str, value: object, *wanted: object) -> SlfnError:
    return SlfnError(f"{key}={_spelt(value)} is not valid: set {key} to {' or '.join(map(_spelt, wanted))}.")


def check_count(
    key: str, value: object, low: int = 1, high: float = math.inf, also: tuple[object, ...] = ()
) -> None:
    """Refuse a value that is neither a whole number from `low` to `high` nor one of `also`."""
    if _is_among(value, also):
        return
    if isinstance(value, bool) or not (isinstance(value, Integral) and low <= int(value) <= high):
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise _refusal(key, value, f"a whole number {span}", *also)


def check_number(
    key: str, value: object, positive: bool = False, below: float = math.inf, also: tuple[object, ...] = ()
) -> None:
    """Refuse a value that is neither a number from 0 up to `below` nor one of `also`. `positive` bars 0."""
    if _is_among(value, also):
        return
    valid = isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < below
    if not valid or (positive and value == 0):
        span = "above 0" if positive else "of at least 0"
        if below != math.inf:
            span += f" and below {below}"
        raise _refusal(key, value, f"a number {span}", *also)


def check_choice(key: str, value: object, choices: tuple[object, ...]) -> None:
    """Refuse a value that is not one of the choices."""
    if not _is_among(value, choices):
        raise _refusal(key, value, *choices)
