"""What reaches MLflow, and the ways to look at it and to serve it."""

import json
import os
import re
import signal
import socket
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import slfn
from slfn.experiment.run import job
from slfn.experiment.run.result import Result
from slfn.experiment.tracking import store


def test_a_run_holds_the_result(cli, monkeypatch):
    monkeypatch.setattr(job, "CURVE_SECONDS", 0)
    cli("algo=wa_usa", "hidden=16", "epochs=4", "threads=1", "-m").ok()
    (result,), (run,) = cli.results(), cli.runs()
    params, tags, metrics = run.data.params, run.data.tags, dict(run.data.metrics)

    assert (run.info.run_id, run.info.status, result["status"]) == (result["run_id"], "FINISHED", "finished")
    assert run.info.run_name == "wa_usa digits hidden=16 seed=0"
    assert params.keys() == result["params"].keys()
    assert [params[key] for key in ("algo", "data", "hidden", "threads")] == ["wa_usa", "digits", "16", "1"]
    assert "auto" not in [params[key] for key in ("activation", "ridge", "dtype")]
    assert params["data.fingerprint"]
    assert (tags["slfn.sweep"], tags["slfn.stop_reason"]) == (cli.latest.name, "epochs")
    assert tags["version.numpy"] == np.__version__
    assert json.loads(tags["slfn.requested"])["ridge"] == "auto"

    assert result["metrics"].items() <= metrics.items()
    assert metrics["test_accuracy"] == 1 - metrics["test_error"]
    for name, logged in {"loss": "loss", "val_error": "epoch/val_error"}.items():
        curve = cli.client().get_metric_history(run.info.run_id, logged)
        assert sorted((p.step, p.value) for p in curve) == [(e["epoch"], e[name]) for e in result["history"]]
    assert len(result["history"]) == 5


def test_results_of_format_1_are_read():
    result = Result.read(Path(__file__).parents[1] / "fixtures" / "result-1")
    assert (result.status, result.params["algo"], len(result.history)) == ("finished", "usa", 3)


def test_the_key_wins_over_the_environment_which_wins_over_the_default(cli, monkeypatch, empty_store):
    for name in ("é 1.db", "key.db"):
        Path(name).write_bytes(empty_store.read_bytes())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///é 1.db")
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


def test_a_server_that_is_down_or_mute_is_refused_before_training(cli, free_port, monkeypatch):
    monkeypatch.setattr(store, "PROBE_SECONDS", 0.2)
    for scheme in ("http", "postgresql"):
        said = cli(f"tracking.uri={scheme}://me:secret@127.0.0.1:{free_port}").refusal()
        assert f"127.0.0.1:{free_port} does not answer" in said
        assert "secret" not in said
    with socket.create_server(("127.0.0.1", free_port)):
        assert "does not answer" in cli(f"tracking.uri=http://127.0.0.1:{free_port}").refusal()
    assert os.listdir("outputs") == ["mlflow.db"]


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=120) as answer:
        return json.load(answer)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_ui_serves_the_runs_at_the_link_that_it_prints(cli, free_port):
    assert "no store" in cli("ui", "--uri", "absent.db").refusal()
    cli("algo=elm", "hidden=4", "tracking.experiment=latest").ok()
    ui = cli.start("ui", "--port", free_port)
    line = next(line for line in ui.stdout if line.startswith("The runs are at"))
    address, experiment = re.search(r"(http://127.0.0.1:\d+)/#/experiments/(\d+)/runs\?", line).groups()
    runs = post(f"{address}/ajax-api/2.0/mlflow/runs/search", {"experiment_ids": [experiment]})["runs"]
    assert [run["info"]["run_id"] for run in runs] == [cli.results()[0]["run_id"]]
    ui.send_signal(signal.SIGTERM)
    cli.finish(ui).ok()
    assert not is_listening(free_port)


@pytest.fixture
def store_in_environment(cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.locate(None))


@pytest.mark.usefixtures("store_in_environment")
def test_a_model_of_a_matrix_loads_with_pyfunc(cli):
    import mlflow.pyfunc

    cli("algo=elm", "hidden=128").ok()
    model = mlflow.pyfunc.load_model(f"runs:/{cli.results()[0]['run_id']}/model")
    X, y = load_digits(return_X_y=True)
    assert np.mean(model.predict(X) == y) > 0.9
    assert np.array_equal(model.predict(pd.DataFrame(X)), model.predict(X))


@pytest.mark.usefixtures("store_in_environment")
def test_a_model_of_a_table_loads_with_pyfunc(cli):
    """The tutorial's test serves such a model over HTTP."""
    import mlflow.pyfunc

    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.normal(size=200), "colour": rng.choice(["red", "blue"], 200)})
    table.assign(kind=np.where(table["size"] > 0, "big ", "small ") + table.colour).to_csv(
        "t.csv", index=False
    )
    cli("algo=elm", "hidden=32", "data=file", "data.path=t.csv").ok()
    served = mlflow.pyfunc.load_model(f"runs:/{cli.results()[0]['run_id']}/model")
    rows = pd.DataFrame([{"colour": "red", "size": 1.5}, {"colour": "blue", "size": -1}])
    for model in (served, slfn.load(cli.latest / "model.npz")):
        assert list(model.predict(rows)) == ["big red", "small blue"]


def test_predict_and_export_take_a_runs_model(cli):
    Path("t.csv").write_text("x;y\n" + "".join(f"{i},5;{2 * i + 1},25\n" for i in range(60)))
    cli("algo=elm", "hidden=16", "data=file", "data.path=t.csv").ok()
    model = cli.latest / "model.npz"
    assert "60" in cli("predict", model, "t.csv", "-o", "out.csv", "--separator=;", "--header=true").ok().out
    assert np.allclose(pd.read_csv("out.csv").prediction, 2 * np.arange(60) + 1.25, atol=3)
    assert "--decimal" in cli("predict", model, "t.csv", "-o", "out.csv", "--decimal=dot").refusal()
    cli("export", model, "-o", "out.onnx").ok()
    assert Path("out.onnx").stat().st_size > 0
    assert "absent.npz" in cli("export", "absent.npz", "-o", "out.onnx").refusal()
