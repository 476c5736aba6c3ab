"""The size, accuracy and speed of C exports: `python -m benchmarks.exports [flash] [row] [tables]`.

`flash` needs arm-none-eabi-gcc with newlib, `row` needs LightGBM, and `tables` the folder $SLFN_DATA/tables.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

from benchmarks.measuring import chosen_parts, verdict
from slfn import SLFNClassifier, SlfnError, SLFNRegressor
from slfn.data.config import DataConfig
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.export import export_model
from slfn.export.c.compiler import compiled_outputs

CORTEX_M4 = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -Os"
WHOLE_PROGRAM = "--specs=nano.specs --specs=nosys.specs -ffunction-sections -fdata-sections -Wl,--gc-sections"
FIRMWARE = """
#include "net.h"
float x[NET_INPUTS], y[NET_OUTPUTS];
int main(void) { net_predict(x, y); return net_choose(y, 0); }
"""
# The most kilobytes of flash, the least accuracy, and the settings.
MNIST = [
    (16, 0.955, {"hidden": 16, "epochs": 100, "algo__noise": 0.2, "algo__decay": 0.1}),
    (80, 0.98, {"hidden": 96, "epochs": 50, "algo__noise": 0.5, "algo__decay": 0.3}),
]
TIMER = """
#include <stdio.h>
#include <time.h>
#include "net.h"
enum { ROWS = 1000, PASSES = 300 };
static float x[ROWS][NET_INPUTS], y[NET_OUTPUTS];
int main(void)
{
    if (!fread(x, sizeof x, 1, stdin)) return 1;
    clock_t start = clock();
    for (int i = 0; i < ROWS * PASSES; i++) net_predict(x[i % ROWS], y);
    printf("%g", (double)(clock() - start) / CLOCKS_PER_SEC / (ROWS * PASSES));
}
"""
ROUNDS = 7


def arrays(rows) -> tuple[np.ndarray, np.ndarray]:
    chunks = list(rows.results())
    return np.vstack([chunk.X for chunk in chunks]), np.concatenate([chunk.y for chunk in chunks]).ravel()


def build(folder: Path, main: str, compiler: str) -> Path:
    (folder / "main.c").write_text(main)
    command = [*compiler.split(), "-std=c99", "main.c", "net.c", "-o", "program", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "program"


def flash(folder: Path) -> None:
    """Measure all that a linked program keeps in flash: code, constants, start-up and libraries."""
    print("MNIST in int8 for a Cortex-M4; the accuracy is that of the same C, compiled for this machine")
    data = load(DataConfig(name="mnist", validation=0), SplitConfig(), seed=0)
    (X, y), (test_X, test_y) = arrays(data.train), arrays(data.test)
    for kilobytes, least, settings in MNIST:
        fitted = SLFNClassifier("adam", random_state=0).set_params(**settings).fit(X, y)
        files = {
            path: path.read_bytes() for path in export_model(fitted.model_, folder / "net.c", "int8").paths
        }
        probabilities = compiled_outputs(("cc",), files, "net_predict(x, y);", np.float32(test_X), 10)
        accuracy = np.mean(probabilities.argmax(axis=1) == test_y)
        program = build(folder, FIRMWARE, f"arm-none-eabi-gcc {CORTEX_M4} {WHOLE_PROGRAM}")
        text, initialised = (
            subprocess.check_output(["arm-none-eabi-size", program]).splitlines()[1].split()[:2]
        )
        size = int(text) + int(initialised)
        met = "met" if size <= 1000 * kilobytes and accuracy >= least else "MISSED"
        print(
            f"  {settings['hidden']} units: {accuracy:.2%} (in Python {fitted.score(test_X, test_y):.2%}) in "
            f"{size:,} bytes; target {least:.1%} in {kilobytes} KB: {met}"
        )


def row(folder: Path) -> None:
    """Time one row against LightGBM's bare booster, on one thread. Its estimator is slower still."""
    import lightgbm

    print("One row of 10 inputs and 32 units: LightGBM's CPU time over that of C at -O2")
    X, y = make_friedman1(4000, 10, noise=1, random_state=0)
    booster = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(X, y).booster_

    def theirs() -> float:
        start = time.process_time()
        for one in X[:1000, None]:
            booster.predict(one, num_threads=1)
        return (time.process_time() - start) / 1000

    for settings in ({}, {"activation": "relu"}, {"algo": "elm"}, {"algo": "adam", "encoding": "piecewise"}):
        export_model(SLFNRegressor(hidden=32, random_state=0, **settings).fit(X, y).model_, folder / "net.c")
        program, rows = build(folder, TIMER, "cc -O2"), np.float32(X[:1000]).tobytes()
        ours, peer = np.array(
            [(float(subprocess.check_output(program, input=rows)), theirs()) for _ in range(ROUNDS)]
        ).T
        times = f"{1e9 * np.median(ours):.0f} ns against {1e6 * np.median(peer):.0f} µs"
        verdict(f"{settings or 'the defaults'}, {times}", peer / ours, at_least=50)


def tables(folder: Path) -> None:
    print("The default model of each table, checked on the last quarter of its rows")
    data = Path(os.environ["SLFN_DATA"], "tables")
    for name, task in pd.read_csv(data / "index.csv")[["name", "task"]].to_numpy():
        frame = pd.read_csv(data / f"{name}.csv.gz")
        train, test = frame[: len(frame) * 3 // 4], frame[len(frame) * 3 // 4 :]
        estimator = SLFNClassifier if task == "classification" else SLFNRegressor
        model = estimator(random_state=0).fit(train.iloc[:, :-1], train.iloc[:, -1]).model_
        for file, precision in [("net.c", "float32"), ("net.c", "int8"), ("net.onnx", "float32")]:
            try:
                done = export_model(model, folder / file, precision, test)
                print(f"  {name}, {file} in {precision}: {done.size}; {done.difference}", flush=True)
            except SlfnError as refusal:
                print(f"  {name}, {file}: {refusal}", flush=True)


if __name__ == "__main__":
    for part in chosen_parts([flash, row, tables], __doc__):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
