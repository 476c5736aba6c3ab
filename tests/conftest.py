"""Fixtures for running the command line in a scratch folder."""

import gc
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from slfn.commands.main import main
from slfn.experiment.environment import MLFLOW_DEFAULTS, command_environment
from slfn.experiment.tracking.store import open_client

os.environ.pop("MLFLOW_TRACKING_URI", None)  # tests never log to a developer's own server
os.environ.update(MLFLOW_DEFAULTS | dict(os.environ))  # tests also call MLflow themselves
gc.set_threshold(*gc.get_threshold()[:2], 1000)  # as in slfn.__main__, and for the same reason


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def __post_init__(self):
        # Whether a command has to compile a kernel depends on the tests that ran before it.
        self.err = re.sub(r"(?m)^Compiling for this processor.*\n", "", self.err or "")

    def ok(self):
        assert self.code == 0, self.out + self.err
        return self

    def refusal(self):
        """The one line of a command that was refused."""
        assert self.code != 0, self.out
        assert len(self.err.splitlines()) == 1, self.err
        return self.err.strip()


class Cli:
    """`cli("algo=elm")` runs in this process, which is quick; `process` and `start` run a real one."""

    def __init__(self, folder, capfd):
        self.folder = folder
        self._capfd = capfd
        self._started = []

    def __call__(self, *args):
        self._capfd.readouterr()
        try:
            code = main([str(arg) for arg in args])
        except SystemExit as leaving:
            code = leaving.code
        return Outcome(code, *self._capfd.readouterr())

    def start(self, *args, command=(sys.executable, "-m", "slfn"), **options):
        """The process leads a group of its own, which is killed when the test ends."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        process = subprocess.Popen([*command, *map(str, args)], start_new_session=True, **options)
        self._started.append(process)
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=600)
        return Outcome(process.returncode, out, err)

    def process(self, *args, **options):
        return self.finish(self.start(*args, **options))

    def close(self):
        for process in self._started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

    @property
    def latest(self) -> Path:
        """The output folder of the latest command."""
        return max((self.folder / "outputs").glob("[0-9]*"))

    def results(self):
        """The latest command's results, in the order of its jobs."""
        paths = sorted(self.latest.rglob("result.json"), key=lambda path: (len(str(path)), path))
        return [json.loads(path.read_text()) for path in paths]

    def client(self, uri=None):
        return open_client(uri)

    def runs(self, uri=None):
        """Every MLflow run, the oldest first."""
        client = self.client(uri)
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        return client.search_runs(experiments, order_by=["start_time"])


@pytest.fixture(autouse=True)
def _environment_of_its_own():
    """No test leaves an environment variable for the next."""
    with command_environment():
        yield


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Creating a store takes seconds, so it is done once, and shared between pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    path = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "empty-store" / "mlflow.db"
    open_client(str(path))
    return path


@pytest.fixture
def cli(tmp_path, monkeypatch, empty_store, capfd):
    """The command line, with `tmp_path` as the working folder and an empty outputs/mlflow.db in it."""
    (tmp_path / "outputs").mkdir(exist_ok=True)
    shutil.copy(empty_store, tmp_path / "outputs" / "mlflow.db")
    monkeypatch.chdir(tmp_path)
    runner = Cli(tmp_path, capfd)
    yield runner
    runner.close()


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
