"""The extreme learning machine (Huang, Zhu and Siew, 2006)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from slfn import Point, Problem


@dataclass
class ELM:
    """A random hidden layer, and one solve for the output weights."""

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        yield problem.at(problem.sample(rng))
