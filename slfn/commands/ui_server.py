"""Running MLflow's web server for `slfn ui`, so that the terminal shows its errors and nothing else."""

import json
import logging
import os
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import psutil

from slfn import credentials
from slfn.errors import SlfnError
from slfn.experiment import terminal
from slfn.experiment.run import stopping
from slfn.experiment.tracking import store

HOST = "127.0.0.1"
START_SECONDS = 120


class AssistantErrorFilter(logging.Filter):
    """A logging filter that drops the errors of MLflow's chat assistant, which every page calls.

    In MLflow 3.19 those calls can meet a half-imported `mlflow.server.auth` while a run's page loads. Each
    then logs a traceback of 200 lines, though the page works.
    """

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.exc_info:
            return True
        frames = traceback.walk_tb(record.exc_info[2])
        modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
        return not any(module.startswith("mlflow.server.assistant") for module in modules)


LOG_CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"assistant": {"()": f"{__name__}.{AssistantErrorFilter.__name__}"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "filters": ["assistant"]}},
    "loggers": {"uvicorn": {"handlers": ["stderr"], "propagate": False}},
}


@dataclass
class Server:
    """A running MLflow server, and a reader of what it prints."""

    address: str
    process: subprocess.Popen[bytes]
    output: TextIO

    def _show_new_output(self) -> None:
        if text := self.output.read().rstrip():
            terminal.complain(credentials.redact(text))

    def wait_until_ready(self) -> None:
        """Wait for the server to answer. Its start-up messages are shown only if it never does."""
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(SlfnError):
                store.probe(self.address)
                self.output.read()
                return
            time.sleep(stopping.POLL_SECONDS)
        self._show_new_output()
        raise SlfnError("The MLflow UI did not start. Its own messages are above.")

    def wait_until_stopped(self) -> int:
        """Pass on the server's errors for as long as it runs, and return its exit code."""
        while self.process.poll() is None:
            self._show_new_output()
            time.sleep(stopping.POLL_SECONDS)
        self._show_new_output()
        return self.process.returncode


def _terminate(process: subprocess.Popen[bytes]) -> None:
    """Terminate a process and its children: MLflow serves from a child, which outlives its parent."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        family = [parent, *parent.children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.terminate()
        psutil.wait_procs(family, timeout=5)


def _start(uri: str, port: int, log_config: Path, log_file: Path) -> subprocess.Popen[bytes]:
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": store.for_mlflow(uri),  # an argument would show every user its password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # spares a dozen processes
    }
    flags = ["--no-serve-artifacts", "--host", HOST, "--port", str(port), "--workers", "1"]
    uvicorn_flags = shlex.join(["--log-level", "warning", "--log-config", str(log_config)])
    command = [sys.executable, "-m", "mlflow", "server", *flags, "--uvicorn-opts", uvicorn_flags]
    with log_file.open("wb") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)


@contextmanager
def running_server(uri: str, port: int) -> Iterator[Server]:
    """Start MLflow's server on a store, wait until it answers, and stop it on leaving."""
    with tempfile.TemporaryDirectory(prefix="slfn-ui-") as folder:
        log_config = Path(folder, "logging.json")
        log_config.write_text(json.dumps(LOG_CONFIG), "utf-8")
        log_file = Path(folder, "server.log")
        process = _start(uri, port, log_config, log_file)
        try:
            with log_file.open(errors="replace") as output:
                server = Server(f"http://{HOST}:{port}", process, output)
                server.wait_until_ready()
                yield server
        finally:
            _terminate(process)
