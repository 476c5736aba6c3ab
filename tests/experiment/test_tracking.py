"""What reaches MLflow, and how its UI shows it."""

import json
import re
import signal
import socket
import urllib.request
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric

from slfn.experiment.result import Result
from slfn.experiment.run import job
from slfn.experiment.tracking import entities, store, view
from slfn.experiment.tracking.tracker import Tracker


def test_a_run_holds_the_result(cli, monkeypatch):
    monkeypatch.setattr(job, "CURVE_SECONDS", 0)
    cli("algo=wa_usa", "hidden=16", "epochs=4", "threads=1", "-m").ok()
    (result,), (run,) = cli.results(), cli.runs()
    params, tags, metrics = run.data.params, run.data.tags, dict(run.data.metrics)

    assert (run.info.run_id, run.info.status, result["status"]) == (result["run_id"], "FINISHED", "finished")
    assert run.info.run_name == result["name"]
    assert params.keys() == result["params"].keys()
    assert [params[key] for key in ("algo", "data", "hidden", "threads")] == ["wa_usa", "digits", "16", "1"]
    assert "auto" not in params.values()
    assert params["data.fingerprint"]
    assert (tags["slfn.sweep"], tags["slfn.stop_reason"]) == (cli.latest.name, "epochs")
    assert tags["version.numpy"] == np.__version__
    assert json.loads(tags["slfn.requested"])["ridge"] == "auto"

    assert result["metrics"].items() <= metrics.items()
    assert metrics["test_accuracy"] == 1 - metrics["test_error"]
    for name, logged in entities.CURVES.items():
        curve = cli.client().get_metric_history(run.info.run_id, logged)
        assert sorted((p.step, p.value) for p in curve) == [(e["epoch"], e[name]) for e in result["history"]]
    assert len(result["history"]) == 5


def test_results_of_format_1_are_read():
    result = Result.read(Path(__file__).parents[1] / "fixtures" / "result-1")
    assert (result.status, result.params["algo"], len(result.history)) == ("finished", "usa", 3)


def test_the_list_of_runs_shows_the_kept_model_and_not_the_last_epoch(cli):
    history = [
        {"epoch": epoch, "seconds": epoch, "loss": 1 / (1 + epoch), "val_error": error, "train_error": 0.5}
        for epoch, error in enumerate([0.4, 0.2, 0.3])
    ]
    run = log(cli, Result(history=history, metrics={"val_error": 0.2, "train_error": 0.1, "test_r2": np.nan}))
    assert (run.data.metrics["val_error"], run.data.metrics["train_error"]) == (0.2, 0.1)
    curve = cli.client().get_metric_history(run.info.run_id, "epoch/train_error")
    assert [point.value for point in curve] == [0.5] * 3


def log(cli, result):
    tracker = Tracker.open(store.locate(None), "slfn")
    result.run_id = tracker.start(result, "attempt")
    tracker.finish(result, cli.folder)
    return tracker.client.get_run(result.run_id)


def test_values_past_mlflows_limits_stay_readable_and_distinct(cli, caplog):
    columns = [f"côlumn {number}" for number in range(2000)]
    keys = [{"hidden": 8, "ridge": "auto", "data.ignore": [*columns, last]} for last in "ab"]
    runs = [log(cli, Result(name="x" * 9000, params=job, requested=job)) for job in keys]
    first, second = (json.loads(run.data.tags["slfn.requested"]) for run in runs)
    assert (first["hidden"], first["ridge"]) == (8, "auto")
    assert first != second
    assert runs[0].data.params.keys() == {"hidden", "data.ignore"}
    assert runs[0].data.params != runs[1].data.params
    assert "truncated" not in caplog.text


@settings(derandomize=True)
@given(st.lists(st.text("a./ (€\n:", max_size=4) | st.text(), min_size=2, max_size=2, unique=True))
def test_any_targets_name_makes_a_metric_of_its_own(targets):
    names = {entities.metric_name(f"test_rmse/{target}") for target in targets}
    assert len(names) == 2
    for name in names:
        _validate_metric(name, 1.0, 0, 0)


def test_datasets_and_models_on_a_server(cli, server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    table = pd.DataFrame({"x": np.arange(80) / 7, "y": np.sin(np.arange(80) / 7)})
    table[::2].to_csv("even.csv", index=False)
    table[1::2].to_csv("odd.csv", index=False)
    cli("algo=elm", "hidden=4").ok()
    sweep = ("algo=elm", "hidden=1,16", "data=file", "data.path=even.csv", "data.test_path=odd.csv", "-m")
    cli(*sweep).ok()
    client, (digits, _, wide) = cli.client(), cli.runs()
    experiments = [wide.info.experiment_id]

    def matching(condition):
        return [run.info.run_id for run in client.search_runs(experiments, condition)]

    assert matching("datasets.name = 'digits'") == [digits.info.run_id]
    assert len(matching("datasets.name = 'even.csv'")) == len(matching("datasets.context = 'testing'")) == 2
    sources = {mlflow.data.get_source(logged.dataset).load() for logged in wide.inputs.dataset_inputs}
    assert sources == {str(cli.folder / name) for name in ("even.csv", "odd.csv")}

    by_error = [{"field_name": "metrics.test_error", "dataset_name": "odd.csv", "ascending": True}]
    best = client.search_logged_models(experiments, "params.algo = 'elm'", order_by=by_error)[0]
    assert (best.source_run_id, best.status, best.params["hidden"]) == (wide.info.run_id, "READY", "16")
    assert [output.model_id for output in wide.outputs.model_outputs] == [best.model_id]

    mlflow.register_model(best.model_uri, "sine")
    folder = Path(mlflow.artifacts.download_artifacts("models:/sine/1", dst_path="download"))
    assert (folder / "data/model.npz").read_bytes() == (cli.latest / "1/model.npz").read_bytes()
    assert np.allclose(mlflow.pyfunc.load_model(folder).predict(table[["x"]]), table.y, atol=0.3)

    by_run = mlflow.pyfunc.load_model(f"runs:/{wide.info.run_id}/model")
    assert by_run.metadata.model_id == best.model_id

    written = {path.name: path.read_bytes() for path in cli.latest.glob("1/*.[np]*")}
    assert "2 skipped" in cli(*sweep).ok().out
    assert {path.name: path.read_bytes() for path in cli.latest.glob("1/*.[np]*")} == written


def test_the_link_opens_sorted_by_the_metric_with_the_swept_settings(cli):
    for sweep, hidden, ridge in [("old", 4, 1), ("new", 8, 2), ("new", 16, 2)]:
        keys = {"hidden": hidden, "ridge": ridge, "metric": "auc"}
        run = log(
            cli, Result(params=keys, requested=keys, sweep=sweep, metrics={"test_auc": 0.7}, started=hidden)
        )
    name = re.search(r"viewStateShareKey=(\w+)", view.runs_page(cli.client(), run.info.experiment_id))[1]
    saved = json.loads(cli.client().get_experiment_by_name("slfn").tags[f"mlflow.sharedViewState.{name}"])
    assert (saved["orderByKey"], saved["orderByAsc"]) == ("metrics.`test_auc`", False)
    assert saved["selectedColumns"][:3] == ["metrics.`test_auc`", "params.`hidden`", "attributes.`Dataset`"]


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
