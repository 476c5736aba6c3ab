"""Streamed and Dask fits, on generated rows: `python -m benchmarks.large_data [PART ...]`."""

import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from sklearn.base import clone

from benchmarks.measuring import Timing, chosen_parts, interleaved, verdict
from slfn import SLFNRegressor, cluster
from slfn.core.rows.blocks import chunks_of
from slfn.data.config import DataConfig
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.fit import fitting
from slfn.settings.settings import Settings


def rows(count, columns, dtype=np.float32, seed=0):
    X = np.random.default_rng(seed).standard_normal((count, columns), dtype)
    return X, np.tanh(X[:, 0] + X[:, 1]) + X[:, 2] / 2


def compare(timings, above, below, **target):
    a, b = timings[above].seconds, timings[below].seconds
    verdict(f"{above} ({np.median(a):.2f} s) / {below} ({np.median(b):.2f} s)", a / b, **target)


def write_parquet(path, count, columns=100, group=50_000):
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([(name, pa.float64()) for name in [*(f"x{i}" for i in range(columns)), "y"]])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for start in range(0, count, group):
            X, y = rows(min(group, count - start), columns, np.float64, seed=start)
            writer.write_table(pa.table([*X.T, y], schema=schema))


def peak_bytes(folder, *keys):
    """Measure the peak resident memory of one whole command: imports, training, testing and tracking."""
    command = [sys.executable, "-m", "slfn", "data=file", "data.stream=true", "hidden=256", *keys]
    store = f"tracking.uri={folder / 'mlflow.db'}"
    with subprocess.Popen([*command, store], cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def memory(folder):
    count = 5_000_000
    write_parquet(folder / "all.parquet", count)
    write_parquet(folder / "tenth.parquet", count // 10)
    print(f"Peak memory at 256 units; {count:,} rows, {(folder / 'all.parquet').stat().st_size / 1e9:.2f} GB")
    peak_bytes(folder, "data.path=tenth.parquet", "algo=elm")  # creates the store and compiles
    for keys in (["algo=elm"], ["algo=wa_usa", "epochs=2"]):
        tenth, whole = (peak_bytes(folder, f"data.path={name}.parquet", *keys) for name in ("tenth", "all"))
        print(
            f"  {' '.join(keys)}: {whole / 1e6:.0f} MB (under 1000), at a tenth of the rows "
            f"{tenth / 1e6:.0f} MB; ratio {whole / tenth:.2f} (at most 1.2)"
        )


def fit_file(data, hidden):
    keys = Settings(algo="elm", activation="sigmoid", hidden=hidden, ridge=0.01, subspace=None)
    fitting.fit(keys, fitting.TrainingData(data.train, None, data.task))


def fit_hpelm(folder, columns, hidden):
    import hpelm

    with redirect_stdout(io.StringIO()):
        peer = hpelm.HPELM(columns, 1, precision="single", batch=5000, norm=0.01)
        peer.add_neurons(hidden, "sigm")
        peer.train(str(folder / "X.h5"), str(folder / "y.h5"))
    peer.opened_hdf5, opened = [], peer.opened_hdf5
    for file in opened:
        file.close()


def streaming(folder):
    import hpelm

    X, y = rows(200_000, 400)
    np.save(folder / "train.npy", np.column_stack([X, y]))
    np.save(folder / "test.npy", np.column_stack([-X[:10], y[:10]]))
    hpelm.make_hdf5(X, str(folder / "X.h5"), np.float32)
    hpelm.make_hdf5(y[:, None], str(folder / "y.h5"), np.float32)
    paths = {"path": str(folder / "train.npy"), "test_path": str(folder / "test.npy")}
    held, streamed = (
        load(DataConfig(name="file", stream=s, validation=0, **paths), SplitConfig(), 0)
        for s in (False, True)
    )
    for hidden in (256, 1024):
        print(f"ELM at {hidden} units from .npy; {len(X):,} rows of {X.shape[1]} columns")
        jobs = {
            "memory": partial(fit_file, held, hidden),
            "streamed": partial(fit_file, streamed, hidden),
            "hpelm": partial(fit_hpelm, folder, X.shape[1], hidden),
        }
        timings = interleaved(jobs)
        compare(timings, "streamed", "memory", at_most=1.25)
        compare(timings, "hpelm", "streamed", at_least=1)


@contextmanager
def local_client(count):
    from distributed import Client, LocalCluster

    private = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, dashboard_address=None, **private) as running,
        Client(running) as client,
    ):
        yield client


def seconds_on(workers, count, keys):
    """Time a fit on a warm cluster of its own: even an idle second one takes a tenth of a core."""
    model = SLFNRegressor(hidden=1024, subspace=None, threads=1, random_state=0, **keys)
    with local_client(workers) as client:
        X, y = persisted(client, count)
        clone(model).set_params(hidden=8).fit(X, y)
        start = time.perf_counter()
        model.fit(X, y)
        return time.perf_counter() - start


def persisted(client, count):
    import dask.array as da
    from distributed import wait

    X = da.random.default_rng(0).standard_normal((count, 100), chunks=(2**16, -1), dtype=np.float32)
    data = client.persist([X, da.tanh(X[:, 0] + X[:, 1]) + X[:, 2] / 2])
    wait(data)
    return data


def workers(folder=None):
    for keys, count in (({"algo": "elm"}, 2**19), ({"algo": "wa_usa", "epochs": 2}, 2**18)):
        print(f"{keys['algo']} at 1024 units on single-threaded workers; {count:,} rows")
        rounds = np.array([[seconds_on(workers, count, keys) for workers in (1, 2)] for _ in range(3)])
        timings = {"one": Timing(rounds[:, 0], None), "two": Timing(rounds[:, 1], None)}
        compare(timings, "one", "two", at_least=1.75)


def loopback_bytes():
    return sum(
        c.bytes_sent for name, c in psutil.net_io_counters(pernic=True).items() if name.startswith("lo")
    )


def epoch_bytes(source, algo, hidden):
    marks = []
    keys = Settings(algo=algo, hidden=hidden, epochs=4, patience=None, subspace=None, threads=1)
    fitting.fit(
        keys, fitting.TrainingData(source, None, "regression"), [lambda _: marks.append(loopback_bytes())]
    )
    return np.median(np.diff(marks))


def traffic(folder):
    """Count a fit's bytes on the loopback interface, which nothing else should be using."""
    print("Bytes on the network in one epoch, with two workers")
    with local_client(2):
        for count, hidden in ((2**16, 128), (2**18, 128), (2**16, 1024), (2**18, 1024)):
            X, y = rows(count, 784)
            source = cluster.distribute(chunks_of(X, y))
            sent = ", ".join(
                f"{a} {epoch_bytes(source, a, hidden) / 1e6:.1f} MB" for a in ("wa_usa", "lbfgs")
            )
            print(f"  {hidden} units, {len(X):,} rows ({X.nbytes / 1e6:.0f} MB): {sent}")


# Memory comes first: a child's peak starts from its parent's.
PARTS = (memory, streaming, workers, traffic)

if __name__ == "__main__":
    for part in chosen_parts(PARTS, __doc__):
        with tempfile.TemporaryDirectory(prefix="slfn-benchmark-") as folder:
            part(Path(folder))
