"""The user's row weights."""

from typing import Protocol

import numpy as np

from slfn.errors import SlfnError


class Weighted(Protocol):
    """A chunk or a block."""

    @property
    def numbers(self) -> np.ndarray: ...

    @property
    def weights(self) -> np.ndarray | None: ...


def given_weights(rows: Weighted) -> np.ndarray:
    """Return the user's row weights, or ones."""
    return np.ones(len(rows.numbers)) if rows.weights is None else rows.weights


def check_weights(rows: Weighted) -> None:
    """Refuse row weights that are negative or not finite."""
    if rows.weights is not None and not (np.isfinite(rows.weights) & (rows.weights >= 0)).all():
        raise SlfnError("Some sample or class weights are negative or not finite. Make each at least zero.")


def are_counts(weights: np.ndarray) -> bool:
    """Tell whether weights are whole, and so count repeated rows. Others only say which rows matter more."""
    return bool((weights == np.round(weights)).all())
