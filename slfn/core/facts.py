"""What a plugin is told when it is asked for its defaults, its grid (`ladder`) or its search `space`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from slfn.core.protocols import Activation

# Settings by their names, spelt as on the command line: {"hidden": 32, "algo.step": 0.1}.
Keys = dict[str, Any]
_SMALL_WORK = 1e8


@dataclass(frozen=True)
class Facts:
    """The task, the sizes of the data and of the network, and the settings so far."""

    task: str  # "classification" or "regression"
    rows: int
    inputs: int
    outputs: int
    place: str  # where the rows live: "memory", "disk" or "cluster"
    image: bool
    hidden: int
    activation: Activation
    settings: Mapping[str, Any]  # every setting; those still open are "auto"
    penalty_unit: float = 1.0  # the penalty that acts as 1 does on unweighted squared error
    learns_code: bool = False  # whether the problem will have `knots`

    @property
    def work(self) -> float:
        """The rough number of multiply-adds in one pass over the rows."""
        return float(self.rows) * (self.inputs + self.hidden) * self.hidden

    @property
    def is_small(self) -> bool:
        """Whether a pass takes a few milliseconds at most."""
        return self.work < _SMALL_WORK


@dataclass(frozen=True)
class LogUniform:
    """A log-uniform distribution for `space`. Draws have three digits, so that they print briefly."""

    low: float
    high: float

    # Not SciPy's `loguniform`: importing scipy.stats takes 0.9 s, which every process would pay.
    def rvs(self, random_state: np.random.RandomState) -> float:
        return float(f"{self.low * (self.high / self.low) ** random_state.random():.3g}")
