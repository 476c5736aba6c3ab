"""A whole streamed ELM job on Parquet, with its refit: `python -m benchmarks.streamed_job [PYTHON ...]`.

Each PYTHON is that of another installation, such as an earlier version, which runs the same job after
this one.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.large_data import write_parquet

ROWS, COLUMNS = 2_000_000, 50
_WARM_UP_ROWS = 40_000  # enough for the precision, and so the kernels, of the large file


def job_seconds(python, folder, path):
    """Return the seconds of one command on the clock, and those of CPU time."""
    keys = ["data=file", f"data.path={path}", "data.stream=true", "algo=elm", "tracking.uri=mlflow.db"]
    before = os.times()
    subprocess.run([python, "-m", "slfn", *keys], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return after.elapsed - before.elapsed, cpu


def streamed_job(others=(), rows=ROWS):
    with tempfile.TemporaryDirectory(prefix="slfn-benchmark-") as name:
        large, small = Path(name, "large.parquet"), Path(name, "small.parquet")
        write_parquet(large, rows, COLUMNS)
        write_parquet(small, _WARM_UP_ROWS, COLUMNS)
        start = time.perf_counter()
        for _ in pq.ParquetFile(large).iter_batches():
            pass
        print(f"{rows:,} rows of {COLUMNS} columns; one read takes {time.perf_counter() - start:.1f} s")
        for python in (sys.executable, *others):
            folder = tempfile.mkdtemp(dir=name)
            job_seconds(python, folder, small)  # creates the store and compiles
            seconds, cpu = job_seconds(python, folder, large)
            print(f"  {seconds:.1f} s, and {cpu:.1f} s of CPU time: {python}", flush=True)


if __name__ == "__main__":
    streamed_job(sys.argv[1:])
