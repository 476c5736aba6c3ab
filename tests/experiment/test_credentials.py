"""A password is in no file and no message."""

import base64
import os
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slfn import credentials
from slfn.experiment.run.from_python import _value

PASSWORD = "swordfish"


@settings(derandomize=True, max_examples=200)
@given(
    st.text("/?#@:&=;[]%' \\é", max_size=4),
    st.sampled_from(["https://me:{}@host:5000/path", "tcp://:{}@host", "mysql://host/db?a=b&password={}"]),
)
def test_a_password_of_any_characters_is_hidden_and_comes_back(middle, form):
    os.environ.pop("SLFN_ADDRESSES", None)
    address = form.format(f"hunter{middle}swordfish")
    hidden = credentials.hide(address)
    said = credentials.redact(f"Cannot parse {address}: its port is 'hunter{middle}swordfish'")
    assert not [word for word in ("hunter", "swordfish") if word in hidden + said]
    assert credentials.hide(hidden) == hidden
    assert credentials.reveal(hidden) == address


@pytest.mark.parametrize(
    "word",
    [
        "tracking.uri=http://127.0.0.1:5000",
        "tracking.uri=what?/me@home.db",
        "tracking.uri=sqlite:///a:b@c/what?/runs.db",
        r"tracking.uri=C:\me@home\runs.db",
        "data.target=time:a@b?",
        "-m",
    ],
)
def test_other_arguments_stay(word):
    assert credentials.hide_word(word) == word


@pytest.mark.parametrize("form", ["tracking={{uri:'{}'}}", "tracking={{experiment:a,uri:{}}}"])
def test_an_address_within_a_dictionary_is_hidden(form):
    address, hidden = f"http://me:{PASSWORD}@127.0.0.1:5000", "http://***@127.0.0.1:5000"
    assert credentials.hide_word(form.format(address)) == form.format(hidden)
    assert _value("tracking", {"uri": address}) == {"uri": hidden}
    assert credentials.reveal(hidden) == address


def leaks(*outcomes):
    files = [path for path in Path().rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]
    return files + [outcome for outcome in outcomes if PASSWORD in outcome.out + outcome.err]


@pytest.mark.parametrize(
    "words",
    [
        "tracking.uri=http://me:{password}@{place}",
        "tracking.uri=me:{password}@{place}",
        "tracking.uri=postgresql://{place}/runs?password={password}",
        "tracking.uri=nosuch://me:{password}@{place}",
        "tracking={{uri:'http://me:{password}@{place}'}}",
        "tracking={{uri:http://me:{password}@{place},experiment:a}}",
        "tracking.url=http://me:{password}@{place}",
        "tracking.uri http://me:{password}@{place}",
        "ui --uri=http://me:{password}@{place}",
        "report --uri http://me:{password}@{place}",
        "scheduler=nosuch://me:{password}@{place}",
    ],
)
def test_a_refusal_holds_no_password(cli, free_port, words):
    place = f"127.0.0.1:{free_port}"
    outcome = cli(*words.format(password=PASSWORD, place=place).split())
    assert outcome.refusal()
    assert not leaks(outcome)


@pytest.fixture
def guarded(server):
    """The address of a tracking server that answers only to the password."""

    class Guard(BaseHTTPRequestHandler):
        def forward(self):
            body, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), 401
            if (
                self.headers["Authorization"]
                == f"Basic {base64.b64encode(b'me:' + PASSWORD.encode()).decode()}"
            ):
                behind = HTTPConnection("127.0.0.1", server.port)
                behind.request(self.command, self.path, body, self.headers)
                answer = behind.getresponse()
                body, status = answer.read(), answer.status
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Guard) as guard:
        threading.Thread(target=guard.serve_forever).start()
        yield f"http://me:{PASSWORD}@127.0.0.1:{guard.server_port}"
        guard.shutdown()


def test_jobs_log_in_with_every_launcher_and_leave_no_password(cli, guarded, monkeypatch, tmp_path_factory):
    (presets := tmp_path_factory.mktemp("presets") / "experiment").mkdir()
    (presets / "mine.yaml").write_text(f"# @package _global_\ntracking:\n  uri: {guarded}")
    job = ("algo=elm", "hidden=4")
    outcomes = [
        cli(*job, "experiment=mine", "--config-dir", presets.parent),
        cli(*job, "seed=1", f"tracking.uri={guarded}"),
        cli(*job, "seed=2", f"tracking.uri={guarded}", "hydra/launcher=submitit_local", "-m"),
        cli("ui", "--uri", guarded),
    ]
    assert "SLFN_ADDRESSES" not in os.environ
    monkeypatch.setenv("MLFLOW_TRACKING_URI", guarded)
    outcomes.append(cli.process(*job, "seed=3,4", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "-m"))
    outcomes.append(cli("report", "slfn"))

    assert not [outcome for outcome in outcomes if outcome.code or "Delivered" in outcome.out]
    assert [run.info.status for run in cli.runs()] == ["FINISHED"] * 5
    assert not leaks(*outcomes)
    assert "Cannot use" in cli(*job, f"tracking.uri={guarded.replace(PASSWORD, 'wrong')}").refusal()
