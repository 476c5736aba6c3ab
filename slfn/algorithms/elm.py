"""The extreme learning machine (Huang, Zhu and Siew, 2006)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slfn.toolkit import Facts, Keys, Point, Problem


@dataclass
class ELM:
    """The extreme learning machine: a random hidden layer, and one fit of the output weights."""

    single_pass: ClassVar[bool] = True

    def defaults(self, facts: Facts) -> Keys:
        bend = getattr(facts.activation, "bend", None)  # no training will move the units there
        return {"patience": None, "init.gain": 1.5, **({"init.offset": bend} if bend else {})}

    def steps(self, problem: Problem, rng: np.random.Generator) -> Iterator[Point]:
        yield problem.at(problem.sample(rng))
