"""The protocol of a baseline: a plugin that makes a scikit-learn estimator. See docs/comparing.md."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

_SHARED_SETTINGS = (
    "algo",
    "data",
    "split",
    "seed",
    "metric",
    "tune",
    "class_weight",
    "positive",
    "threshold",
    "threads",
)


@dataclass(frozen=True)
class Matrix:
    """What a baseline is told of the training matrix that its estimator will be given."""

    classify: bool
    rows: int
    inputs: int
    categorical: list[int]  # with `raw_inputs`: the columns that hold a category's code
    variance: float  # summed over the columns


class Estimator(Protocol):
    """The part of scikit-learn's estimator interface that slfn calls."""

    def fit(self, X: np.ndarray, y: np.ndarray, /) -> Self: ...

    def predict(self, X: np.ndarray, /) -> np.ndarray: ...


class Baseline(Protocol):
    """A method to compare with that is not a network."""

    def estimator(self, matrix: Matrix) -> Estimator:
        """Return a new estimator for one target. slfn sets its `random_state` and `n_jobs`."""


def is_baseline(plugin: object) -> bool:
    """Tell whether a plugin is a baseline, and not a training algorithm."""
    return callable(getattr(plugin, "estimator", None))


def concerns_baselines(key: str) -> bool:
    """Tell whether a setting applies to baselines too, and not only to networks."""
    return key.partition(".")[0] in _SHARED_SETTINGS
