"""The manual's code blocks are run as they are written, in order, in an empty folder."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(<!-- slow -->\s*)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SHELLS = ("sh", "bash", "shell", "console", "")
COMMAND = re.compile(r"(?:python -m )?slfn (?!ui\b)(.*)")


def blocks(page):
    matches = BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))
    return [(language, code) for slow, language, code in matches if not slow]


def environment(folder):
    variables = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # No example may depend on data that has been downloaded before.
    return variables | {"PATH": path, "no_proxy": "127.0.0.1", "SLFN_DATA": str(folder / "data")}


def run(script, folder):
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=environment(folder),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def python(code):
    return f"python -c {shlex.quote(code)}"


@contextmanager
def in_another_terminal(script, folder):
    with subprocess.Popen(
        ["bash", "-ec", script], cwd=folder, env=environment(folder), process_group=0
    ) as shell:
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def test_the_tutorial_goes_from_a_csv_to_a_served_model(tmp_path):
    port, printed, promised = free_port(), [], None
    with ExitStack() as servers:
        for language, code in blocks("docs/tutorial.md"):
            code = code.replace("5001", port)
            if language == "json":
                promised = json.loads(code)
            elif "mlflow models serve" in code:
                servers.enter_context(in_another_terminal(code, tmp_path))
            else:
                printed.append(run(python(code) if language == "python" else code, tmp_path))
    assert json.loads(printed[-1]) == promised
    assert "grower: first\n" in printed
    assert "agree: True" in printed[-2]
    assert json.loads((tmp_path / "outputs/wine/result.json").read_text())["metrics"]["test_accuracy"] > 0.9


def test_the_guide_explains_churn(cli, monkeypatch):
    """The Python blocks make one session, with the commands between them."""
    monkeypatch.setenv("MPLBACKEND", "agg")
    session = {}
    for language, code in blocks("docs/explaining.md"):
        if language == "python":
            exec(code, session)
        for command in filter(None, map(COMMAND.fullmatch, code.splitlines())):
            cli(*shlex.split(command[1])).ok()
    explanation = session["explanation"]
    assert explanation.feature_names[session["model"].feature_importances_.argmin()] == "region"
    assert (explanation.values[session["riskiest"], :2] > 0.5).all()
    assert "contribution_tenure" in Path("explained.csv").read_text()
    assert "The effect of contract" in Path("outputs/churn/report/report.html").read_text("utf-8")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run(cli, tmp_path, monkeypatch, page):
    """The Python blocks make one session. It runs first, because commands may use the files it saves."""
    session = "\n".join(code for language, code in blocks(page) if language == "python")
    shell = "".join(code for language, code in blocks(page) if language in SHELLS).replace("\\\n", " ")
    lines = (line.removeprefix("$ ").replace(".venv/bin/", "") for line in shell.splitlines())
    assert "slfn" in session
    monkeypatch.setenv("SLFN_DATA", environment(tmp_path)["SLFN_DATA"])
    exec(session, {})
    for command in filter(None, map(COMMAND.fullmatch, lines)):
        cli(*shlex.split(command[1], comments=True)).ok()
