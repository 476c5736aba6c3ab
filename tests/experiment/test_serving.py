"""A run's model, as MLflow loads and serves it."""

import json
import os
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from sklearn.datasets import load_digits

import slfn
from slfn.experiment.tracking import store

CATEGORIES = {"010": 0, "10": 10, "None": 20, "NA": 30, "": 40}


@pytest.fixture
def logged(cli, monkeypatch):
    """A function that trains an ELM and returns the address of the run's model."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.locate(None))

    def train(*keys):
        cli("algo=elm", *keys).ok()
        return f"runs:/{cli.results()[0]['run_id']}/model"

    return train


def ask(model, body, kind="application/json"):
    """Answer a request as MLflow's server does, and return the predictions."""
    body = body if isinstance(body, str) else json.dumps(body)
    return json.loads(
        scoring_server.invocations(body, kind, model, model.metadata.get_input_schema()).response
    )["predictions"]


def json_requests(rows):
    """The rows in each of the JSON forms that MLflow's server accepts."""
    records, lists = rows.to_dict("records"), rows.to_numpy().tolist()
    return [
        {"dataframe_records": records},
        {"dataframe_split": rows.to_dict("split")},
        {"instances": records},
        {"instances": lists},
        {"inputs": rows.to_dict("list")},
        {"inputs": records},
        {"inputs": lists},
    ]


def test_a_model_of_a_matrix(logged):
    model = mlflow.pyfunc.load_model(logged("hidden=128"))
    X, y = load_digits(return_X_y=True)
    labels = model.predict(X)
    assert np.mean(labels == y) > 0.9
    assert np.array_equal(model.predict(pd.DataFrame(X)), labels)
    for body in json_requests(pd.DataFrame(X[:9])):
        assert ask(model, body) == list(labels[:9])
        answer = ask(model, body | {"params": {"probabilities": True}})
        assert [row["prediction"] for row in answer] == list(labels[:9])
    explained = pd.DataFrame(ask(model, {"inputs": X[:9].tolist(), "params": {"explain": True}}))
    logits = [
        explained.filter(regex=f"^(base_value|contribution)_{digit}").sum(axis=1) for digit in range(10)
    ]
    assert list(np.argmax(logits, axis=0)) == list(explained["prediction"]) == list(labels[:9])
    assert model.metadata.get_output_schema().input_types() == [mlflow.types.DataType.long]
    assert ask(model, pd.DataFrame(X[:9]).to_csv(index=False), "text/csv") == list(labels[:9])


@pytest.fixture
def table_model(logged):
    """The address of a model whose categories look like numbers and like missing values."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.integers(0, 99, 400), "code": rng.choice(list(CATEGORIES), 400)})
    table.assign(y=table["size"] / 99 + table.code.map(CATEGORIES)).to_parquet("t.parquet")
    return logged("hidden=64", "data=file", "data.path=t.parquet")


def test_every_form_of_request_gets_the_same_answers(cli, table_model):
    model = mlflow.pyfunc.load_model(table_model)
    for categories in (["010", "10"], list(CATEGORIES)):
        rows = pd.DataFrame({"size": 50, "code": categories})
        expected = slfn.load(cli.latest / "model.npz").predict(rows)
        assert np.allclose(expected[:3], [CATEGORIES[name] + 0.5 for name in categories[:3]], atol=1)
        assert np.array_equal(model.predict(rows), expected)
        for body in json_requests(rows):
            assert np.array_equal(ask(model, body), expected), body

        parser = scoring_server.parse_csv_input
        rows[["code", "size"]].to_csv("rows.csv", index=False)
        scoring_server._predict(table_model, "rows.csv", "answer.json", "csv")  # `mlflow models predict`
        assert np.array_equal(json.loads(Path("answer.json").read_text())["predictions"], expected)
        assert scoring_server.parse_csv_input is parser

    for body in json_requests(pd.DataFrame({"size": [None, 50], "code": ["10", None]})):
        assert np.allclose(ask(model, body), [10.5, 40.5], atol=1), body
    with pytest.raises(MlflowException, match="'code'"):
        ask(model, {"dataframe_records": [{"size": 1}]})


def test_the_server_keeps_categories_in_csv_and_names_a_missing_column(
    cli, table_model, free_port, wait_until
):
    serve = ["models", "serve", "-m", table_model, "--env-manager", "local", "--host", "127.0.0.1"]
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for uvicorn
    server = cli.start(*serve, "--port", free_port, command=(sys.executable, "-m", "mlflow"))
    session = requests.Session()
    session.trust_env = False  # no proxy

    def post(text):
        with suppress(requests.ConnectionError):
            url = f"http://127.0.0.1:{free_port}/invocations"
            return session.post(url, text, headers={"Content-Type": "text/csv"}, timeout=600)

    rows = "size,code\n50,010\n50,None\n"
    wait_until(lambda: post(rows) is not None, server)
    assert np.allclose(post(rows).json()["predictions"], [0.5, 20.5], atol=1)
    refusal = post("size\n50\n")
    assert refusal.status_code == 400
    assert "'code'" in refusal.json()["message"]


LOADING = """
import os, sys
import mlflow.pyfunc, sklearn
from mlflow.pyfunc import scoring_server
before = dict(os.environ), scoring_server.parse_csv_input
mlflow.pyfunc.load_model(sys.argv[1])
assert not [name for name in os.environ.keys() - before[0].keys() if name.startswith("MLFLOW")]
assert scoring_server.parse_csv_input is before[1]
"""


def test_loading_a_model_changes_nothing_in_the_host_program(cli, logged):
    address = logged("hidden=4")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_HTTP")}
    cli.process(address, command=(sys.executable, "-c", LOADING), env=environment).ok()


def test_a_model_is_named_after_its_run_and_can_be_registered_by_the_run(cli, logged):
    address = logged("hidden=4", "ridge=0.5,2", "-m")
    models = cli.client().search_logged_models([cli.runs()[0].info.experiment_id])
    assert sorted(model.name.split()[0] for model in models) == ["ridge=0_5", "ridge=2"]
    mlflow.register_model(address, "best")
    loaded = mlflow.pyfunc.load_model("models:/best/1").get_raw_model()
    assert loaded.params_["ridge"] == 0.5


def test_a_request_can_ask_for_an_interval(cli, logged):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=400)})
    rows.assign(y=rows.x + rng.normal(size=400)).to_csv("t.csv", index=False)
    model = mlflow.pyfunc.load_model(logged("hidden=8", "data=file", "data.path=t.csv", "patience=20"))
    answer = ask(model, {"dataframe_records": rows[:5].to_dict("records"), "params": {"interval": 0.8}})
    estimator = slfn.load(cli.latest / "model.npz")
    expected = [estimator.predict(rows[:5]), *estimator.predict_interval(rows[:5], 0.8)]
    assert np.allclose(pd.DataFrame(answer)[["prediction", "lower", "upper"]].T, expected)
    with pytest.raises(slfn.SlfnError, match="no probabilities"):
        model.predict(rows, {"probabilities": True})


def test_the_saved_threshold_decides_a_served_label(logged):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=400)})
    rows.assign(y=np.where(rows.x > rng.normal(size=400), "yes", "no")).to_csv("t.csv", index=False)
    model = mlflow.pyfunc.load_model(logged("hidden=8", "data=file", "data.path=t.csv", "threshold=0.2"))
    answer = model.predict(rows, {"probabilities": True})
    assert answer.probability_yes.between(0.2, 0.5).any()
    assert list(model.predict(rows)) == list(np.where(answer.probability_yes >= 0.2, "yes", "no"))


def test_a_model_that_names_the_installed_loader_still_opens(tmp_path, monkeypatch):
    """Models that slfn 0.1 logged carry no code, and name a module of slfn as their loader."""
    monkeypatch.chdir(tmp_path)  # MLflow 3.9 makes a store in the working folder
    file = Path(__file__).parents[1] / "fixtures" / "model-format-1" / "regressor.npz"
    mlflow.pyfunc.save_model(tmp_path / "m", "slfn.experiment.pyfunc", str(file), pip_requirements=[])
    opened = mlflow.pyfunc.load_model(tmp_path / "m").get_raw_model()
    assert np.array_equal(opened.model_.network.U, slfn.load(file).model_.network.U)


# Sees the libraries, but neither slfn nor the plugin, whether they are installed or only linked.
ELSEWHERE = """
import importlib.util, sys
sys.path.append("libraries")
assert not importlib.util.find_spec("slfn")
import mlflow, numpy
model = mlflow.pyfunc.load_model("copy")
sys.modules["slfn.core.kernels"].load = lambda: None  # compiles only the kernels that get called
print(model.predict(numpy.eye(3, 64)).tolist())
"""
SOFTSIGN = """
from dataclasses import dataclass
from softsign_helper import squash

@dataclass
class Softsign:
    def value(self, Z):
        return squash(Z)

    def slope(self, Z):
        return (1 + abs(Z)) ** -2
"""


def test_the_code_travels_with_the_model(cli, logged, install):
    site = cli.folder / "site"
    (site / "softsign.py").write_text(SOFTSIGN)
    (site / "softsign_helper.py").write_text("def squash(A):\n    return A / (1 + abs(A))")
    install("slfn_softsign")
    (site / "slfn_softsign-1.0.dist-info/entry_points.txt").write_text(
        "[slfn.activations]\nsoftsign = softsign:Softsign"
    )
    address = logged("hidden=32", "activation=softsign")
    folder = Path(mlflow.artifacts.download_artifacts(address, dst_path="download")).rename("copy")
    for name in ("requirements.txt", "conda.yaml", "python_env.yaml"):
        assert "slfn" not in (folder / name).read_text()
    assert f"numpy=={np.__version__}" in (folder / "requirements.txt").read_text().split()
    assert "softsign_helper.py" in zipfile.ZipFile(folder / "code" / "packages.zip").namelist()

    Path("libraries").mkdir()
    for library in Path(mlflow.__file__).parents[1].iterdir():
        if "slfn" not in library.name:
            Path("libraries", library.name).symlink_to(library)
    answer = cli.process(command=(sys.executable, "-I", "-S", "-c", ELSEWHERE)).ok().out
    assert json.loads(answer) == slfn.load(cli.latest / "model.npz").predict(np.eye(3, 64)).tolist()
