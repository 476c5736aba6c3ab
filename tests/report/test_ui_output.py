"""Tests of what `slfn ui` prints: the link and real errors, and nothing else."""

import logging
import signal
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from slfn.commands import ui_server


def error_raised_in(module):
    """Return the log record of an exception that a function of this module raised."""
    try:
        exec("raise AttributeError", {"__name__": module})
    except AttributeError:
        return logging.makeLogRecord({"exc_info": sys.exc_info()})


def test_only_the_assistants_errors_are_dropped():
    keeps = ui_server.AssistantErrorFilter().filter
    assert not keeps(error_raised_in("mlflow.server.assistant.identity"))
    assert keeps(error_raised_in("mlflow.server.handlers"))
    assert keeps(logging.makeLogRecord({"msg": "a warning"}))


def test_the_terminal_shows_the_link_and_the_servers_real_errors(cli, free_port):
    ui = cli.start("ui", "--port", free_port)
    lines = [ui.stdout.readline() for _ in range(4)]
    assert lines[1].startswith(f"The runs are at http://127.0.0.1:{free_port}/")
    assert "Override saved view" in lines[2]

    Path("outputs/mlflow.db").write_text("no longer a database")
    with pytest.raises(urllib.error.HTTPError):
        urllib.request.urlopen(f"http://127.0.0.1:{free_port}/api/2.0/mlflow/experiments/get?experiment_id=0")
    assert "ERROR mlflow.server" in ui.stderr.readline()  # the first line: no start-up message precedes it
    ui.send_signal(signal.SIGTERM)
    cli.finish(ui).ok()


def test_a_server_that_does_not_start_has_its_messages_shown(cli, free_port, monkeypatch):
    monkeypatch.setenv("MLFLOW_ARTIFACTS_ONLY", "perhaps")
    outcome = cli("ui", "--port", free_port)
    assert outcome.code == 1
    assert "perhaps" in outcome.err
    assert outcome.err.endswith("Its own messages are above.\n")
