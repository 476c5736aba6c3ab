"""Finding and opening the store, wherever it lies."""

import os
import resource
import shutil
import socket
import sqlite3
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mlflow
import numpy as np
import pytest
from mlflow.store.db.base_sql_model import Base

from slfn import SlfnError
from slfn.experiment.tracking import store

SWEEP = ("algo=elm", "hidden=4", "-m")


def test_the_setting_wins_over_the_environment_which_wins_over_the_default(cli, monkeypatch, empty_store):
    for name in ("é 1.db", "key.db"):
        Path(name).write_bytes(empty_store.read_bytes())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///é 1.db?timeout=30")
    cli("algo=elm", "hidden=4").ok()
    cli("algo=elm", "hidden=5", "tracking.uri=key.db", "tracking.experiment=l'été, 2").ok()
    stores = ("outputs/mlflow.db", "é 1.db", "key.db")
    assert [[run.data.params["hidden"] for run in cli.runs(uri)] for uri in stores] == [[], ["4"], ["5"]]


def test_a_deleted_experiment_and_a_foreign_file_are_refused(cli):
    client = cli.client()
    client.delete_experiment(client.create_experiment("slfn"))
    assert "tracking.experiment" in cli("algo=elm").refusal()
    Path("notes.db").write_text("These are not the tables you are looking for. " * 9)
    assert "notes.db" in cli("algo=elm", "tracking.uri=notes.db").refusal()


@pytest.mark.parametrize("name", ["a%20b", "what?", "c#"])
def test_a_folder_whose_name_looks_like_part_of_a_url(cli, monkeypatch, name):
    Path(name).mkdir()
    Path("outputs").rename(Path(name, "outputs"))
    monkeypatch.chdir(name)
    cli(*SWEEP).ok()
    assert "1 skipped" in cli(*SWEEP).ok().out
    assert os.listdir("..") == [name]
    with closing(sqlite3.connect("outputs/mlflow.db")) as database:
        assert database.execute("SELECT status FROM runs").fetchall() == [("FINISHED",)]


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_runs_keep_their_models_when_the_project_moves(cli, monkeypatch, move):
    old, new = cli.folder / "old", cli.folder / "new"
    old.mkdir()
    Path("outputs").rename(old / "outputs")
    monkeypatch.chdir(old)
    cli(*SWEEP).ok()
    model_id = cli.runs()[0].outputs.model_outputs[0].model_id
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", store.locate(None))
        mlflow.register_model(f"models:/{model_id}", "best")

    move(old, new)
    monkeypatch.chdir(new)
    left = sorted(old.rglob("*"))
    assert "1 skipped, 1 finished" in cli("seed=0,1", *SWEEP).ok().out
    assert sorted(old.rglob("*")) == left

    shutil.rmtree(old, ignore_errors=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.locate(None))
    for address in ("models:/best/1", *(f"runs:/{run.info.run_id}/model" for run in cli.runs())):
        assert len(mlflow.pyfunc.load_model(address).predict(np.zeros((3, 64)))) == 3


def test_artifacts_that_were_put_elsewhere_stay_there(cli):
    (elsewhere := cli.folder / "big disk" / "artifacts").mkdir(parents=True)
    cli.client().create_experiment("slfn", elsewhere.as_uri())
    cli(*SWEEP, "tracking.experiment=other").ok()
    cli(*SWEEP).ok()
    assert cli.runs()[1].info.artifact_uri.startswith(elsewhere.as_uri())


def test_an_interrupted_upgrade_leaves_the_store_as_it_was(cli, monkeypatch):
    cli(*SWEEP).ok()
    path = Path("outputs/mlflow.db")
    with closing(sqlite3.connect(path)) as database:
        database.execute("DROP TABLE span_metrics")  # which an older MLflow did not have
    before = path.read_bytes()

    def upgrade(engine, interrupted):
        Base.metadata.tables["span_metrics"].create(engine)
        if interrupted:
            raise KeyboardInterrupt

    monkeypatch.setattr("mlflow.store.db.utils._upgrade_db", partial(upgrade, interrupted=True))
    assert "Stopped" in cli("report", "slfn").refusal()
    assert path.read_bytes() == before
    assert not list(path.parent.glob(".draft*"))

    monkeypatch.setattr("mlflow.store.db.utils._upgrade_db", partial(upgrade, interrupted=False))
    outcome = cli(*SWEEP).ok()
    assert "Upgrading the MLflow store" in outcome.out
    assert "1 skipped" in outcome.out
    assert not outcome.err


def test_a_full_disk_under_the_store_gets_one_line_and_costs_no_result(cli):
    cli(*SWEEP).ok()
    sweep = ["algo=elm", "hidden=4", "seed=1,2,3", "-m"]
    room = Path("outputs/mlflow.db").stat().st_size // 2

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    outcome = cli.process(*sweep, preexec_fn=limit_files).ok()
    failure, waiting = outcome.err.splitlines()
    assert "outputs/mlflow.db" in failure
    assert "3 result(s) are on disk" in waiting
    assert "3 skipped" in cli(*sweep).ok().out


def test_a_server_that_is_down_or_mute_is_refused_before_training(cli, free_port, monkeypatch):
    monkeypatch.setattr(store, "PROBE_SECONDS", 0.2)
    for scheme in ("http", "postgresql"):
        said = cli(f"tracking.uri={scheme}://127.0.0.1:{free_port}").refusal()
        assert f"127.0.0.1:{free_port} does not answer" in said
    with socket.create_server(("127.0.0.1", free_port)):
        assert "does not answer" in cli(f"tracking.uri=http://127.0.0.1:{free_port}").refusal()
    assert os.listdir("outputs") == ["mlflow.db"]


class Healthy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()


@contextmanager
def healthy_server(tls=None):
    with HTTPServer(("127.0.0.1", 0), Healthy) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_server_on_this_machine_is_reached_past_the_proxy(monkeypatch, free_port):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port}")
    monkeypatch.setenv("no_proxy", "intranet")
    with healthy_server() as address:
        store.probe(f"http://{address}")
    assert os.environ["no_proxy"] == "intranet,127.0.0.1"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_the_probe_shows_mlflows_certificates(tmp_path, monkeypatch):
    pem = tmp_path / "both.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    made = subprocess.run([*request.split(), "-keyout", "-", "-out", "-"], capture_output=True, check=True)
    pem.write_bytes(made.stdout)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    tls.load_cert_chain(pem)
    tls.verify_mode = ssl.CERT_REQUIRED
    with healthy_server(tls) as address:
        for variable in ("MLFLOW_TRACKING_SERVER_CERT_PATH", "MLFLOW_TRACKING_CLIENT_CERT_PATH"):
            with pytest.raises(SlfnError, match="does not answer"):
                store.probe(f"https://{address}")
            monkeypatch.setenv(variable, str(pem))
        store.probe(f"https://{address}")
