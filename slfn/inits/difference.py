"""Units that tell two training rows apart (McDonnell et al., PLOS ONE 2015)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slfn.toolkit import Facts, Keys, Problem, check_number

_REDRAWS = 20
_SPREAD_ROWS = 512
_MIN_SPREAD = 0.2  # of what independent inputs would give


@dataclass
class Difference:
    """Units that are each the difference of two rows of different classes.

    A unit's input has the standard deviation `gain`. In an image it sees only a random rectangle, whose sides
    reach the share `field` of the image's.
    """

    gain: float = 2.0
    field: float = 0.5
    additive_only: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("init.gain", self.gain, positive=True)
        check_number("init.field", self.field, positive=True)

    def defaults(self, facts: Facts) -> Keys:
        return {"subspace": None} if facts.image else {}  # a rectangle is one of pixels

    def sample(self, problem: Problem, rng: np.random.Generator, units: int) -> np.ndarray:
        X = problem.examples.X
        T = problem.examples.T
        directions, middles = np.zeros((2, units, problem.inputs))
        pending = np.arange(units)
        for _ in range(_REDRAWS):
            a, b = rng.integers(len(X), size=(2, len(pending)))
            directions[pending] = self._masked(problem, rng, X[a] - X[b])
            middles[pending] = (X[a] + X[b]) / 2
            blank = np.abs(directions[pending]).max(axis=1) < 0.25 * np.abs(X[a] - X[b]).max(axis=1)
            pending = pending[(T[a] == T[b]).all(axis=1) | blank]
            if not len(pending):
                break
        spreads = (X[:_SPREAD_ROWS] @ directions.T.astype(X.dtype)).std(axis=0)
        # Within a rectangle that is blank on these rows, only rounding would spread.
        usual = np.linalg.norm(directions, axis=1) * np.sqrt(problem.input_moments[1] / problem.inputs)
        spreads = np.maximum(spreads, _MIN_SPREAD * usual)
        directions *= self.gain / np.where(spreads > 0, spreads, np.inf)[:, None]
        return np.vstack([directions.T, -(directions * middles).sum(axis=1)])

    def _masked(self, problem: Problem, rng: np.random.Generator, differences: np.ndarray) -> np.ndarray:
        """Confine each difference to a random rectangle, if the rows are images."""
        image = problem.image
        basis = problem.basis
        if image is None:
            return differences
        shape, pixels = image
        inside = np.ones((len(differences), len(pixels)), bool)
        for size, position in zip(shape, np.unravel_index(pixels, shape), strict=True):
            longest = int(np.clip(round(self.field * size), min(size, 4), size))
            sides = rng.integers(-(-longest // 3), longest + 1, (len(differences), 1))
            first = rng.integers(0, size - sides + 1)
            inside &= (first <= position) & (position < first + sides)
        return differences * inside if basis is None else ((differences @ basis.T) * inside) @ basis
