"""What a baseline is: a plugin that makes an estimator in scikit-learn's style. See docs/comparing.md."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

_SHARED = (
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
    def fit(self, X: np.ndarray, y: np.ndarray, /) -> Self: ...

    def predict(self, X: np.ndarray, /) -> np.ndarray: ...


class Baseline(Protocol):
    def estimator(self, matrix: Matrix) -> Estimator:
        """A new one, for one target. slfn sets its `random_state` and `n_jobs`."""


def is_baseline(part: object) -> bool:
    return callable(getattr(part, "estimator", None))


def concerns_baselines(key: str) -> bool:
    """Any other key is a network's."""
    return key.partition(".")[0] in _SHARED
