"""`monotone`: from the user's columns and signs to a sign for each of the network's inputs."""

import numpy as np

from slfn.errors import SlfnError
from slfn.preprocessing.columns import Columns
from slfn.preprocessing.pipeline import Pipeline
from slfn.settings.settings import Settings


def monotone_signs(settings: Settings, columns: Columns) -> np.ndarray:
    """Return +1 or −1 for each encoded column that the outputs must rise or fall with, and otherwise 0."""
    signs = np.zeros(len(columns))
    for name, sign in (settings.monotone or {}).items():
        encoded = np.flatnonzero(columns.origins == columns.position("monotone", name))
        if not sign or not len(encoded) or columns.is_offset[encoded[0]]:
            continue  # a column that is left out has no effect in either direction
        if not columns.is_measured[encoded[0]]:
            raise SlfnError(
                f"monotone names {name!r}, which holds categories, and those have no order. "
                "Remove it from monotone, or give that column as numbers."
            )
        if columns.is_cycle[encoded].any():
            raise SlfnError(
                f"monotone names {name!r}, a date or a time whose cycles rise and fall. "
                "Remove it from monotone, or give that column as a number, such as days since a start."
            )
        signs[encoded[0]] = sign
    return signs


def input_signs(encoded_signs: np.ndarray, pipeline: Pipeline) -> np.ndarray | None:
    """Return the sign of each of the network's inputs, or None if nothing is constrained."""
    if not encoded_signs.any():
        return None
    signs = encoded_signs
    for step in pipeline.steps:
        signs = signs if step.sources is None else signs[step.sources]
    return signs[pipeline.scaling.used]
