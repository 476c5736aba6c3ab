"""What the command line costs beyond the work itself: `python -m benchmarks.overheads [JOBS]`.

A job's overhead is the time from its start to the next job's, less its own seconds of tuning, training and
testing. It covers Hydra, MLflow, splitting and scoring the rows, the job's files and the terminal.
"""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from slfn.commands.main import main as slfn
from slfn.experiment.result import Result

JOBS = 1000
ROUNDS = 5
WORK = ("tune_seconds", "train_seconds", "test_seconds")


def sweep(folder: str, jobs: int, *settings: str) -> tuple[float, float]:
    """Run a sweep, and return a job's wall-clock and CPU seconds."""
    start, used = time.perf_counter(), time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        if code := slfn([*settings, f"seed=range({jobs})", f"hydra.sweep.dir={folder}", "-m"]):
            raise SystemExit(code)
    return (time.perf_counter() - start) / jobs, (time.process_time() - used) / jobs


def overheads(folder: str, jobs: int) -> list[float]:
    results = [Result.read(Path(folder, str(number))) for number in range(jobs)]
    return [
        following.started - result.started - sum(result.metrics.get(name, 0) for name in WORK)
        for result, following in pairwise(results)
    ]


def command_seconds(*words: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *words], capture_output=True, check=False)
    return time.perf_counter() - start


def show(name: str, times: list[float]) -> None:
    spread = f"  ({min(times):.3f} to {max(times):.3f})" if len(times) > 1 else ""
    print(f"{name:<48}{statistics.median(times):7.3f} s{spread}", flush=True)


def main(jobs: int) -> None:
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    small, tenth = ("algo=elm", "hidden=16"), max(jobs // 10, 2)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sweep("warm", 1, "algo=elm", "hidden=4")  # imports, loads the kernels and creates the store
        print("Medians, with ranges.")
        _, processor = sweep("small", jobs, *small)
        times = overheads("small", jobs)
        show(f"overhead of the first {tenth} of {jobs} small jobs", times[:tenth])
        show(f"overhead of the last {tenth}", times[-tenth:])
        show("processor time of a whole small job, mean", [processor])
        show("a job that is skipped, mean", [sweep("again", tenth, *small)[0]])
        sweep("curves", 20, "algo=wa_usa", "hidden=32", "epochs=100", "patience=100")
        show("overhead with 100 epochs' validation and curves", overheads("curves", 20))
        for name, words in {
            "slfn --help": ("-m", "slfn", "--help"),
            "a mistyped key": ("-m", "slfn", "hiden=8"),
            "importing MLflow, for comparison": ("-c", "import slfn.experiment, mlflow"),
        }.items():
            show(name, [command_seconds(*words) for _ in range(ROUNDS)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else JOBS)
