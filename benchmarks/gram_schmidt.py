"""Gram-Schmidt against the Moore-Penrose inverse, in the setting of experiment=chen_pung_long.

The two take turns on one thread, timed by processor time, which other work disturbs little.
"""

import time
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from slfn.data.config import PAPER_REGRESSION_SETS
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.experiment.config.request import Request
from slfn.experiment.report.published import preset_settings
from slfn.fit import fitting
from slfn.solvers import SVD, GramSchmidt

SEEDS = 50
CASES = [
    *((name, 30) for name in PAPER_REGRESSION_SETS),
    *(("airplane", units) for units in (5, 20, 40, 60, 80)),
]


@dataclass
class Timed:
    """A solver, and the time that it last took."""

    solver: Any
    needs_all_rows: ClassVar[bool] = True

    def solve(self, summary: Any, penalty: np.ndarray) -> Any:
        start = time.process_time()
        solution = self.solver.solve(summary, penalty)
        self.seconds = time.process_time() - start
        return solution


def trial(asked: Request, seed: int) -> tuple[np.ndarray, float]:
    """Time each solver's whole fit and its solve, and find the largest difference in predictions."""
    data = load(asked.data, SplitConfig(), seed)
    seconds, predictions = np.zeros((2, 2)), []
    for index in (seed % 2, 1 - seed % 2):  # whichever goes second finds the caches warm
        solver = Timed((SVD, GramSchmidt)[index]())
        settings = replace(asked.settings, solver=solver, seed=seed)
        start = time.process_time()
        model = fitting.fit(settings, fitting.TrainingData(data.train, None, data.task)).model
        seconds[index] = time.process_time() - start, solver.seconds
        predictions.append(np.vstack(data.test.reduce(lambda chunk, model=model: [model.predict(chunk.X)])))
    return seconds, float(np.abs(predictions[0] - predictions[1]).max())


def main() -> None:
    print(f"Medians of {SEEDS} seeds, in milliseconds. Ratios are Gram-Schmidt over ELM.\n")
    print("| data | units | fit, ELM | fit, G-S | ratio | solve, ELM | solve, G-S | ratio | differ by |")
    print("|---" * 9 + "|")
    for name, units in CASES:
        asked = Request.of(preset_settings("chen_pung_long") | {"data": name, "hidden": units})
        seconds, differences = zip(*(trial(asked, seed) for seed in range(SEEDS)), strict=True)
        parts = (f"{elm:.2f} | {gs:.2f} | {gs / elm:.2f}" for elm, gs in 1000 * np.median(seconds, axis=0).T)
        print(f"| {name} | {units} | {' | '.join(parts)} | {max(differences):.0e} |", flush=True)


if __name__ == "__main__":
    main()
