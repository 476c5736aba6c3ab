"""What the command line costs beyond the work itself: `python -m benchmarks.overheads`.

A job's overhead is the time that one more job adds to a sweep, less the time of the same fit and scoring
called directly. It covers Hydra, MLflow, the model file, the result and the terminal.
"""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from slfn.commands import main as cli
from slfn.data.config import DataConfig
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.fit import fitting
from slfn.fit.settings import Settings

JOBS = 20
ROUNDS = 5
TARGET_SECONDS = 0.5
KEYS = {"algo": "wa_usa", "hidden": 32, "epochs": 100, "patience": 100}  # a hundred points on each curve


def seconds(work: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def sweep(jobs: int, rerun: bool) -> None:
    words = [f"{key}={value}" for key, value in KEYS.items()]
    with contextlib.redirect_stdout(io.StringIO()):
        code = cli.main([*words, f"seed=range({jobs})", f"rerun={rerun}", "-m"])
    if code:
        raise SystemExit(code)


def directly(jobs: int) -> None:
    for seed in range(jobs):
        rows = load(DataConfig(), SplitConfig(), seed)
        data = fitting.TrainingData(rows.train, rows.val, rows.task, rows.target_names, rows.image_shape)
        model = fitting.fit(Settings(seed=seed, **KEYS), data).model
        for part in (rows.train, rows.test):
            fitting.evaluate(model, part)


def per_job(work: Callable[..., object], *args: object) -> float:
    return (seconds(work, JOBS + 1, *args) - seconds(work, 1, *args)) / JOBS


def command(*words: str) -> None:
    subprocess.run([sys.executable, *words], capture_output=True, check=False)


def show(name: str, times: list[float]) -> None:
    print(f"{name:<34}{statistics.median(times):6.2f} s  ({min(times):.2f} to {max(times):.2f})")


def main() -> None:
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sweep(1, True)  # imports, loads the kernels and creates the store
        print(f"Median and range of {ROUNDS} rounds; a job's overhead should be at most {TARGET_SECONDS} s.")
        show("overhead of a job", [per_job(sweep, True) - per_job(directly) for _ in range(ROUNDS)])
        show("a job that is skipped", [per_job(sweep, False) for _ in range(ROUNDS)])
        for name, words in {
            "slfn --help": ("-m", "slfn", "--help"),
            "a mistyped key": ("-m", "slfn", "hiden=8"),
            "importing MLflow, for comparison": ("-c", "import slfn.experiment, mlflow"),
        }.items():
            show(name, [seconds(command, *words) for _ in range(ROUNDS)])


if __name__ == "__main__":
    main()
