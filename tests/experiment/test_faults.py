"""Real processes that are raced, signalled, killed, and deprived of their server or their disk."""

import os
import resource
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

from slfn.experiment.run import stopping
from slfn.model.file import load_model

GATED = ("algo=gated", "hidden=8", "seed=0,1,2", "-m")


def training():
    """Count the processes in which the algorithm `gated` is waiting."""
    return len(list(Path().glob("training-*")))


def statuses(runs):
    return Counter(run.info.status for run in runs)


def finished_seeds(runs):
    return sorted(run.data.params["seed"] for run in runs if run.info.status == "FINISHED")


# Loaded once, for all the processes that a script forks.
LOADED = """
import gc, os, signal, sys
gc.disable()
import mlflow.pyfunc, mlflow.store.tracking.sqlalchemy_store, sklearn.datasets
from slfn.commands.main import main
from slfn import SLFNClassifier

SLFNClassifier("elm", hidden=8).fit(*sklearn.datasets.load_digits(return_X_y=True))
"""

# With no imports to spread them out, the jobs reach the store together.
RACE = """
for seed in range(8):
    if not os.fork():
        os._exit(main(["algo=elm", "hidden=8", f"seed={seed}"]))
assert [os.wait()[1] for _ in range(8)] == [0] * 8
"""


def test_eight_jobs_start_at_once_on_no_store(cli):
    shutil.rmtree("outputs")
    assert cli.process(command=(sys.executable, "-c", LOADED + RACE)).ok().err == ""
    assert statuses(cli.runs()) == {"FINISHED": 8}
    assert len(list(Path("outputs").glob("[0-9]*/result.json"))) == 8


@pytest.mark.parametrize(
    ("number", "send", "launcher", "at_once"),
    [
        (signal.SIGINT, os.killpg, [], 1),
        (signal.SIGHUP, os.kill, [], 1),
        (signal.SIGTERM, os.kill, ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], 2),
    ],
    ids=["ctrl-c", "sighup", "sigterm-joblib"],
)
def test_a_signal_saves_the_model_and_stops_the_sweep(
    cli, odd_plugins, wait_until, number, send, launcher, at_once
):
    # The tests themselves may run under nohup, whose children inherit its deaf ear.
    process = cli.start(*GATED, *launcher, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    wait_until(lambda: training() == at_once, process)
    send(process.pid, number)
    outcome = cli.finish(process)

    assert outcome.code == 128 + number
    assert "Traceback" not in outcome.err
    assert statuses(cli.runs()) == {"KILLED": at_once}
    assert [result["status"] for result in cli.results()] == ["killed"] * at_once
    assert load_model(cli.latest / "0" / "model.npz").network.W.shape[1] == 8

    Path("go").touch()
    cli(*GATED).ok()
    assert finished_seeds(cli.runs()) == ["0", "1", "2"]


def test_a_time_limit_under_submitit_saves_the_model(cli, odd_plugins, wait_until):
    process = cli.start("algo=gated", "hidden=8", "hydra/launcher=submitit_local", "-m")
    wait_until(training, process)
    os.kill(int(next(Path().glob("training-*")).name.removeprefix("training-")), signal.SIGUSR2)
    assert cli.finish(process).code == 1
    assert statuses(cli.runs()) == {"KILLED": 1}
    assert load_model(cli.latest / "0" / "model.npz").network.W.shape[1] == 8


def test_a_hangup_under_nohup_stops_nothing():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with stopping.on_signals() as stop:
        signal.raise_signal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)
    assert stop.signal is None


def test_sigkill_while_the_store_is_created(cli, wait_until):
    shutil.rmtree("outputs")
    process = cli.start("algo=elm", "hidden=8", "-m")
    wait_until(
        lambda: any(path.stat().st_size > 50_000 for path in Path().glob("outputs/.draft*.db")), process
    )
    process.kill()
    process.wait()
    assert not Path("outputs/mlflow.db").exists()
    cli("algo=elm", "hidden=8", "-m").ok()
    assert statuses(cli.runs()) == {"FINISHED": 1}
    assert not list(Path().glob("outputs/.draft*"))


# Forks once for each step that leaves a trace, and kills the child as its second job is about to take it.
KILLER = """
from mlflow import MlflowClient
from slfn.experiment import result
from slfn.experiment.run import training
from slfn.experiment.tracking import outbox

steps = [
    (MlflowClient, "create_run"), (training.Training, "run"), (training, "save_model"),
    (result.Result, "write"), (MlflowClient, "finalize_logged_model"), (MlflowClient, "log_outputs"),
    (MlflowClient, "set_terminated"), (outbox.Entry, "close"),
]
for number, (owner, name) in enumerate(steps):
    if pid := os.fork():
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL, name
        continue
    original, calls = getattr(owner, name), []
    def step(*args, **kwargs):
        if calls:
            os.kill(os.getpid(), signal.SIGKILL)
        calls.append(name)
        return original(*args, **kwargs)
    setattr(owner, name, step)
    os._exit(main(["algo=elm", "hidden=8", "seed=0,1", f"tracking.experiment=step{number}", "-m"]))
"""


def test_sigkill_at_every_step_of_a_job(cli):
    cli.process(command=(sys.executable, "-c", LOADED + KILLER)).ok()
    client = cli.client()
    for step in range(8):
        cli("algo=elm", "hidden=8", "seed=0,1", f"tracking.experiment=step{step}", "-m").ok()
        # From the fifth step on, the result was on disk, and is not computed again.
        assert [result["resumed"] for result in cli.results()] == [True, step >= 4]
        experiment = client.get_experiment_by_name(f"step{step}").experiment_id
        runs = client.search_runs([experiment])
        assert finished_seeds(runs) == ["0", "1"]
        assert statuses(runs) == Counter(FINISHED=2, KILLED=int(1 <= step <= 3))
        models = {model.model_id: model.status for model in client.search_logged_models([experiment])}
        assert models == {output.model_id: "READY" for run in runs for output in run.outputs.model_outputs}
        assert len(models) == 2
    assert all(load_model(path).params["hidden"] == 8 for path in Path("outputs").rglob("model.npz"))
    assert not list(Path("outputs/.outbox").glob("*.json"))


def test_a_worker_that_dies_leaves_no_run_running(cli, odd_plugins):
    launcher = ["hydra/launcher=submitit_local", "-m"]
    assert "same command" in cli.process("algo=moody", "algo.mood=die", "hidden=8", *launcher).refusal()
    assert statuses(cli.runs()) == {"KILLED": 1}


def test_the_server_dies_during_a_sweep(cli, odd_plugins, server, wait_until):
    args = [*GATED, f"tracking.uri={server.uri}"]
    process = cli.start(*args)
    wait_until(training, process)
    server.kill()
    Path("go").touch()
    outcome = cli.finish(process).ok()
    assert "3 result(s) are on disk but not in" in outcome.err
    assert [result["status"] for result in cli.results()] == ["finished"] * 3
    errors = [result["metrics"]["test_error"] for result in cli.results()]

    server.start()
    assert "Delivered 3" in cli(*args).ok().out
    runs = cli.runs(server.uri)
    assert all(result["resumed"] for result in cli.results())
    assert [result["run_id"] for result in cli.results()] == [run.info.run_id for run in runs]
    assert [run.data.metrics["test_error"] for run in runs] == errors
    assert statuses(runs) == {"FINISHED": 3}
    assert server.uri in cli("ui", "--uri", server.uri).ok().out
    assert cli.runs() == []


def test_a_disk_too_full_for_the_model(cli):
    room = 2 * Path("outputs/mlflow.db").stat().st_size
    hidden = room // (65 * 8) + 1

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    args = ["algo=elm", f"hidden={hidden}", "dtype=float64", "subspace=null", "ridge=1"]
    said = cli.process(*args, preexec_fn=limit_files).refusal()
    assert "Cannot write" in said
    assert "model.npz" in said
    assert sorted(os.listdir(cli.latest)) == [".hydra", "result.json"]
    assert cli.results()[0]["status"] == "failed"
    assert statuses(cli.runs()) == {"FAILED": 1}


def test_a_read_only_output_folder(cli):
    command = [sys.executable, "-m", "slfn"]
    if os.geteuid() == 0:  # root must first give up its right to ignore permissions
        if not shutil.which("setpriv"):
            pytest.skip("as root, needs setpriv")
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]
    Path("outputs").chmod(0o555)
    said = cli.process("algo=elm", "hidden=8", command=command).refusal()
    Path("outputs").chmod(0o755)
    assert "Cannot write outputs" in said
    assert os.listdir("outputs") == ["mlflow.db"]
