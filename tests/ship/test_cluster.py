"""Fits on a real scheduler with two worker processes."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass

import cloudpickle
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st

from slfn import SLFNClassifier, SlfnError, SLFNRegressor, cluster, load
from slfn.cluster import scheduler
from slfn.cluster.source import Parcel
from slfn.core.folding import UnscaledBlock
from slfn.core.rows.blocks import chunks_of
from slfn.fit import fitting
from slfn.preprocessing.scaling import Scaling
from slfn.settings.settings import Settings

# The workers cannot import this file.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

ROWS = 20_000
X = np.random.default_rng(0).normal(size=(ROWS, 4))
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
KEYS = {"hidden": 8, "epochs": 3, "dtype": "float64", "random_state": 0}


@dataclass
class HeavyBall:
    step: float = 1e-6

    def steps(self, problem, rng):
        point, velocity = problem.at(problem.sample(rng)), 0.0
        while True:
            yield point
            W = point.W
            activity = problem.reduce(lambda block, W=W: problem.hidden_outputs(block.X, W).sum(axis=0))
            velocity = 0.9 * velocity - self.step * (problem.gradient(point) + 1e-3 * activity)
            point = problem.at(point.W + velocity)


@pytest.fixture(scope="module")
def address():
    # Even without a dashboard the scheduler opens an HTTP port.
    private = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=0, dashboard_address=None, **private) as running:
        yield running.scheduler_address


@pytest.fixture(scope="module")
def workers():
    processes = []
    yield processes
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def client(address, workers, tmp_path):
    """A client of two workers; one that an earlier test killed is replaced."""
    options = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --no-nanny --nthreads 1"
    command = [
        sys.executable,
        "-m",
        "dask",
        "worker",
        address,
        "--local-directory",
        tmp_path,
        *options.split(),
    ]
    workers[:] = [process for process in workers if process.poll() is None]
    workers += [subprocess.Popen(command, cwd=tmp_path) for _ in range(2 - len(workers))]
    with Client(address) as connected:
        connected.wait_for_workers(2, timeout=120)
        yield connected


def fingerprint(chunk):
    return [(chunk.start, np.asarray(chunk.X).tobytes(), chunk.y.tobytes(), chunk.weights.tobytes())]


@settings(derandomize=True, deadline=None, max_examples=10)
@given(cuts=st.lists(st.integers(0, ROWS) | st.just(8192), max_size=5), width=st.integers(1, 4))
def test_any_partitions_give_the_chunks_of_memory_without_a_client(cuts, width):
    sizes = tuple(np.diff([0, *sorted(cuts), ROWS]).tolist())
    rows = cluster.dask_rows(da.from_array(X, (sizes, width)), da.from_array(Y, 7000), Y**2)
    assert rows.cached().reduce(fingerprint) == chunks_of(X, Y, Y**2).reduce(fingerprint)


def test_sums_equal_those_of_memory_to_the_last_bit(client):
    many = np.tile(X, (5, 1))

    def sums(chunk):
        return chunk.X.T @ chunk.X, chunk.X.astype(np.float32).sum(axis=0)

    local = chunks_of(many, many[:, 0])
    for source in (cluster.distribute(local), cluster.dask_rows(da.from_array(many, 9001), many[:, 0])):
        np.testing.assert_equal(source.cached().reduce(sums), local.reduce(sums))


def test_rows_of_mostly_zeros_in_float32(client):
    counts = np.random.default_rng(0).poisson(0.05, (ROWS, 80)).astype(np.float32)
    y, model = np.sqrt(counts[:, :9].sum(axis=1)), SLFNRegressor("wa_usa", **KEYS | {"dtype": "float32"})
    expected = model.fit(counts, y).predict(counts)
    np.testing.assert_array_equal(model.fit(da.from_array(counts, 9001), y).predict(counts), expected)


def test_unscaled_rows_move_between_workers_whole_and_without_their_caches():
    counts = np.random.default_rng(0).poisson(0.05, (2000, 80)).astype(np.float32)
    scaling, B = Scaling(np.ones(80), np.full(80, 2.0)), np.ones((80, 3), np.float32)
    block = UnscaledBlock.of(0, counts, counts[:, :1].copy(), None, scaling)
    block.memo["kept"] = block.unscaled @ B, block.X
    sent = pickle.dumps(Parcel([block]))
    (arrived,) = pickle.loads(sent).items
    assert len(sent) < 1.1 * counts.nbytes
    assert not arrived.memo
    np.testing.assert_array_equal(arrived.unscaled, counts)
    np.testing.assert_array_equal(arrived.X, (counts - 1) / 2)


@pytest.fixture
def no_stealing(client):
    async def turn(dask_scheduler, how):
        await getattr(dask_scheduler.extensions["stealing"], how)()

    client.run_on_scheduler(turn, how="stop")
    yield
    client.run_on_scheduler(turn, how="start")


def test_tasks_are_sent_to_the_worker_that_holds_their_rows(client, no_stealing):
    holder = min(client.nthreads())
    parts = client.scatter([X + part for part in range(5)], workers=[holder])
    lazy = da.concatenate([da.from_delayed(part, X.shape, float) for part in parts])
    processes = cluster.dask_rows(lazy, np.tile(Y, 5)).cached().reduce(lambda chunk: [os.getpid()])
    assert set(processes) == {client.run(os.getpid)[holder]}


@pytest.mark.parametrize(
    "params",
    [
        *(
            {"algo": algo}
            for algo in ("elm", "ei_elm", "usua", "usa", "a_usa", "wa_usa", "lbfgs", HeavyBall())
        ),
        {"algo": "elm", "solver": "qr", "activation": "gaussian", "subspace": 3},
        {"algo": "ei_elm", "loss": "huber"},
        {"algo": HeavyBall(), "loss": "huber"},
    ],
    ids=str,
)
def test_a_fit_on_dask_equals_the_fit_in_memory(client, params):
    expected = SLFNRegressor(**KEYS, **params).fit(X, Y).predict(X)
    fitted = SLFNRegressor(**KEYS, **params).fit(da.from_array(X, (3000, 2)), da.from_array(Y, 7000))
    np.testing.assert_allclose(fitted.predict(X), expected, rtol=0, atol=1e-6)


def test_a_filtered_dataframe_fits_and_predicts_lazily(client, make_table):
    frame, y = make_table(10_000)
    frame = frame.assign(label=np.where(y > 1, "high", "low"), weight=1 + y % 1)
    tables = [table[table["flag"]] for table in (frame, dd.from_pandas(frame, npartitions=3))]
    local, remote = (
        SLFNClassifier(algo="wa_usa", **KEYS).fit(
            t.drop(columns=["label", "weight"]), t["label"], t["weight"]
        )
        for t in tables
    )
    rows, lazy = (table.drop(columns=["label", "weight"]) for table in tables)
    np.testing.assert_allclose(remote.predict_proba(lazy).compute(), local.predict_proba(rows), atol=1e-6)
    np.testing.assert_array_equal(remote.predict(lazy).compute(), local.predict(rows))


def test_arrays_of_unknown_chunk_sizes_fit_and_predict(client):
    lazy, kept = da.from_array(X, (5000, 2)), X[:, 3] > 0
    fitted = SLFNRegressor(algo="elm", **KEYS).fit(lazy[lazy[:, 3] > 0], Y[kept])
    expected = SLFNRegressor(algo="elm", **KEYS).fit(X[kept], Y[kept]).predict(X[kept])
    np.testing.assert_allclose(fitted.predict(lazy[lazy[:, 3] > 0]).compute(), expected, atol=1e-6)


def test_several_targets_give_a_list_of_lazy_probabilities():
    fitted = SLFNClassifier(algo="elm", **KEYS).fit(X, X[:, :2] > 0)
    lazy = fitted.predict_proba(da.from_array(X, ((5, 0, ROWS - 5), 4)))
    np.testing.assert_allclose([array.compute() for array in lazy], fitted.predict_proba(X), atol=1e-9)


def test_rows_stay_matched_to_their_targets_after_a_shuffle(client):
    frame = dd.from_pandas(pd.DataFrame({"key": np.arange(ROWS) % 97, "x": Y, "y": Y}), 4).shuffle("key")
    rows = cluster.dask_rows(frame[["x"]], frame["y"])
    assert rows.reduce(lambda chunk: int((chunk.X.to_numpy() == chunk.y).sum())) == ROWS


def test_what_cannot_run_says_so(client):
    lazy = da.from_array(X, 5000)
    with pytest.raises(SlfnError, match="adam"):
        SLFNRegressor(algo="adam", **KEYS).fit(lazy, Y)
    with pytest.raises(SlfnError, match="X has 20,000, y has 19,999"):
        SLFNRegressor(algo="elm", **KEYS).fit(lazy, Y[1:])
    with pytest.raises(SlfnError, match="cannot be sent"):
        cluster.dask_rows(lazy, Y).reduce(lambda chunk, lock=threading.Lock(): 1)  # noqa: B008


def test_a_refusal_on_a_worker_arrives_as_itself(client):
    with pytest.raises(SlfnError, match="infinity"):
        SLFNRegressor(algo="elm", **KEYS).fit(da.from_array(np.where(X > 4, np.inf, X), 5000), Y)


def test_the_command_line_trains_on_a_scheduler(client, address, cli, tmp_path):
    np.savez(tmp_path / "rows.npz", X=X, y=Y)
    params = ["data=file", "data.path=rows.npz", "algo=wa_usa", "hidden=8", "epochs=2", "dtype=float64"]
    tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    cli(*params).ok()
    here = load(cli.latest / "model.npz").predict(X)
    cli(*params, f"scheduler={address}").ok()
    there = load(cli.latest / "model.npz").predict(X)
    assert client.run(lambda dask_worker: dask_worker.state.executed_count) != tasks
    np.testing.assert_allclose(there, here, rtol=0, atol=1e-6)


@pytest.mark.parametrize("origin", ["dask", "driver"])
def test_a_worker_killed_during_a_fit_costs_only_time(client, origin):
    def kill_a_worker_with_rows(epoch):
        if epoch.epoch == 1:
            held = client.has_what()
            victim = max(held, key=lambda worker: len(held[worker]))
            killed.append(client.run(os.getpid)[victim])
            os.kill(killed[-1], signal.SIGKILL)

    def fit(rows, *observers):
        params = Settings(algo="wa_usa", hidden=8, epochs=4, patience=None, dtype="float64")
        return fitting.fit(params, fitting.TrainingData(rows, None, "regression"), observers).model

    killed, local = [], chunks_of(X, Y)
    rows = cluster.dask_rows(da.from_array(X, 3000), Y) if origin == "dask" else cluster.distribute(local)
    np.testing.assert_array_equal(fit(rows, kill_a_worker_with_rows).predict(X), fit(local).predict(X))
    assert len(killed) == 1


def test_a_scheduler_that_does_not_answer_is_one_line(monkeypatch):
    monkeypatch.setattr(scheduler, "CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{silent.getsockname()[1]}", "tpc://127.0.0.1:port"):
            with pytest.raises(SlfnError, match="No Dask scheduler answers"), cluster.connect(address):
                pass
