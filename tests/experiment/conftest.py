"""Plugins that misbehave on request, and a real tracking server."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from slfn import registry
from slfn.errors import SlfnError
from slfn.experiment.tracking import store

PLUGINS = '''
import logging
import os
import signal
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from slfn import SlfnWarning


@dataclass
class Gated:
    """Says that it is training, and goes on until a file named `go` appears."""

    def steps(self, problem, rng):
        point = problem.at(problem.sample(rng))
        yield point
        yield point
        Path(f"training-{os.getpid()}").touch()
        while not Path("go").exists():
            time.sleep(0.05)


@dataclass(frozen=True)
class Moody:
    mood: Literal["calm", "raise", "exit", "warn", "log", "die"] = "calm"
    rate: float = 0.5

    def steps(self, problem, rng):
        assert type(self.rate) is float
        if self.mood == "raise":
            raise RuntimeError("out of luck")
        if self.mood == "exit":
            sys.exit(3)
        if self.mood == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.mood == "warn":
            warnings.warn("Mind the gap.", SlfnWarning)
        if self.mood == "log":
            ThreadPoolExecutor().submit(logging.getLogger("slfn").warning, "Humming [quietly].").result()
        yield problem.at(problem.sample(rng))
'''


def forget_plugins():
    registry.plugins.cache_clear()
    sys.modules.pop("odd_plugins", None)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a distribution with these algorithms, for this process and those that it starts."""
    site = tmp_path / "site"
    site.mkdir()
    (site / "odd_plugins.py").write_text(PLUGINS)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    def install(distribution, **algorithms):
        info = site / f"{distribution}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
        lines = [f"{name} = {target}" for name, target in algorithms.items()]
        (info / "entry_points.txt").write_text("\n".join(["[slfn.algorithms]", *lines]))
        monkeypatch.syspath_prepend(site)
        forget_plugins()

    yield install
    forget_plugins()


@pytest.fixture
def odd_plugins(install, tmp_path):
    install("odd", gated="odd_plugins:Gated", moody="odd_plugins:Moody", broken="no_such_module:Broken")
    return tmp_path / "site" / "odd_plugins.py"


def _wait_until(condition, process):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def wait_until():
    """A function that waits for a condition, and fails if the given process ends first."""
    return _wait_until


class Server:
    """A real MLflow tracking server, started as docs/sweeps.md says."""

    def __init__(self, folder, port):
        self.folder, self.port = folder, port
        self.uri = f"http://127.0.0.1:{port}"

    def is_up(self):
        with suppress(SlfnError):
            store.probe(self.uri)
            return True
        return False

    def start(self):
        command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(self.port)]
        command += ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", "artifacts"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*command, "--workers", "1"],
                cwd=self.folder,
                env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
                start_new_session=True,
                stdout=log,
                stderr=log,
            )
        _wait_until(self.is_up, self.process)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture
def server(tmp_path, empty_store, free_port):
    (folder := tmp_path / "server").mkdir()
    (folder / "mlflow.db").write_bytes(empty_store.read_bytes())
    server = Server(folder, free_port)
    server.start()
    yield server
    server.kill()
