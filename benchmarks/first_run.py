"""What compiling costs a new installation: `python -m benchmarks.first_run [PYTHON ...]`.

Each PYTHON is that of another installation, such as an earlier version, which takes turns with
this one. `--only table` and `--rounds 1` make it brief.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.measuring import spread

ROUNDS = 3
FIT = """
from sklearn.datasets import load_digits
from slfn import SLFNClassifier
X, y = load_digits(return_X_y=True)
SLFNClassifier({}).fit(X, y).predict(X)
"""
TABLE = """
from sklearn.datasets import make_friedman1
from slfn import SLFNRegressor
X, y = make_friedman1(5000, noise=1, random_state=0)
SLFNRegressor(random_state=0).fit(X, y).predict(X)
"""
WORK = {  # the default fit of a table; and the others on digits
    "table": ("-c", TABLE),
    "elm": ("-c", FIT.format("'elm', hidden=128")),
    "adam": ("-c", FIT.format("'adam', hidden=128")),
    "sweep": ("-m", "slfn", "algo=wa_usa", "hidden=128", "-m"),
}


def first_and_later(python, words):
    """Time a process that finds no kernels compiled, and then the one after it."""
    seconds = []
    with tempfile.TemporaryDirectory() as kernels:
        environment = os.environ | {"NUMBA_CACHE_DIR": kernels}
        environment.pop("MLFLOW_TRACKING_URI", None)
        for _ in range(2):
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                subprocess.run([python, *words], cwd=folder, env=environment, capture_output=True, check=True)
                seconds.append(time.perf_counter() - start)
    return seconds


def first_run(others=(), names=tuple(WORK), count=ROUNDS):
    pythons = [sys.executable, *others]
    for name in names:
        print(f"Seconds in a new process: {name}")
        rounds = np.array([[first_and_later(python, WORK[name]) for python in pythons] for _ in range(count)])
        for python, (first, later) in zip(pythons, rounds.transpose(1, 2, 0), strict=True):
            print(f"  first {spread(first)}, of which beyond a later one {spread(first - later)}: {python}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="*", metavar="PYTHON")
    parser.add_argument("--only", choices=WORK)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()
    first_run(arguments.others, [arguments.only] if arguments.only else WORK, arguments.rounds)
