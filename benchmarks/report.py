"""The report on made-up results: its time for large sweeps, and how often it names a false winner."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import slfn
from benchmarks.measuring import chosen_parts
from slfn.experiment.config.keys import defaults
from slfn.experiment.report.frame import frame_of
from slfn.experiment.result import Result

SWEEPS = 200
ROWS, FOLDS = 300, 5


def made_up(data_sets: int, methods: int, widths: int, seeds: int, folds: int = 1) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    levels, skills = rng.uniform(0.05, 0.3, data_sets), rng.lognormal(0, 0.15, methods)
    for data, method, width, seed, fold in np.ndindex(data_sets, methods, widths, seeds, folds):
        hidden = 8 * 4**width
        keys = {"data": f"set_{data:02}", "algo": f"method_{method}", "hidden": hidden, "seed": seed}
        keys = defaults() | keys | ({"split.folds": folds, "split.fold": fold} if folds > 1 else {})
        errors = levels[data] * skills[method] * (1 + 4 / hidden) * rng.lognormal(0, 0.1, 3)
        metrics = dict(zip(("test_error", "val_error", "train_error"), errors, strict=True))
        metrics |= {"test_accuracy": 1 - errors[0], "test_seconds": hidden * 1e-5}
        metrics |= {"train_seconds": hidden * (1 + method) ** 2 * rng.lognormal(-6, 0.2)}
        metrics |= {"test_rows": ROWS // FOLDS, "train_rows": ROWS - ROWS // FOLDS}
        history = [{"epoch": epoch, "val_error": errors[1] * (1 + 3 * 0.8**epoch)} for epoch in range(30)]
        yield Result(status="finished", params=keys, requested=keys, metrics=metrics, history=history)


def _cpu_seconds(shape: tuple[int, ...]) -> float:
    """Time a report, from reading the result files to writing its own."""
    with tempfile.TemporaryDirectory() as scratch:
        for number, result in enumerate(made_up(*shape)):
            (job := Path(scratch, str(number))).mkdir()
            result.write(job)
        start = time.process_time()
        report = slfn.report(scratch)
        report.write(Path(scratch, "report"))
        str(report)
        return time.process_time() - start


def size() -> None:
    print(f"Imports and a first report: {_cpu_seconds((2, 3, 1, 1)):.1f} s")
    print("CPU seconds, for data sets × methods × widths × seeds")
    for shape in ((20, 10, 3, 5), (1, 300, 1, 10), (1, 600, 1, 10), (6, 10, 5, 10), (10, 300, 1, 1)):
        print(
            f"  {' × '.join(map(str, shape))} = {np.prod(shape)} runs: {_cpu_seconds(shape):.1f}", flush=True
        )


def _equal_errors(rng: np.random.Generator, seeds: int, folds: int) -> np.ndarray:
    """Simulate two equally good methods on one sample, which by chance favours one in every split."""
    wrong = rng.random((2, ROWS)) < 0.2
    tests = [test for _ in range(seeds) for test in np.array_split(rng.permutation(ROWS), FOLDS)[:folds]]
    return np.array([wrong[:, test].mean(axis=1) for test in tests]).T + rng.normal(0, 0.01, (2, len(tests)))


def winners() -> None:
    print(f"Winners named in {SWEEPS} sweeps of two equal methods, for data sets × seeds × folds")
    for data_sets, seeds, folds in ((1, 10, 1), (1, 1, FOLDS), (1, 2, FOLDS), (8, 3, 1)):
        rng = np.random.default_rng(0)
        results = frame_of((result, None) for result in made_up(data_sets, 2, 1, seeds, folds))
        errors = (
            np.ravel([_equal_errors(rng, seeds, folds) for _ in range(data_sets)]) for _ in range(SWEEPS)
        )
        named = sum(slfn.report(results.assign(test_error=error)).winner is not None for error in errors)
        print(f"  {data_sets} × {seeds} × {folds}: {named / SWEEPS:.1%}", flush=True)


if __name__ == "__main__":
    for part in chosen_parts([size, winners], __doc__):
        part()
