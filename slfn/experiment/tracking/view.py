"""The view of a sweep in MLflow's UI: its runs, the best first, beside the parameters that differ."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from slfn.core import metrics
from slfn.experiment.config.keys import NAMING_DATA

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

VIEW_PARAMETER = "viewStateShareKey"  # in a link, names the shared view to open
_VIEW_NAME = "slfn"
_MAX_RUNS = 500
_MAX_PARAMETER_COLUMNS = 6


def _latest_sweep(runs: list["Run"]) -> list["Run"]:
    return [run for run in runs if run.data.tags.get("slfn.sweep") == runs[0].data.tags.get("slfn.sweep")]


def _scored(runs: list["Run"]) -> list["Run"]:
    return [run for run in runs if any(name.startswith("test_") for name in run.data.metrics)]


def _metric_of(run: "Run") -> str:
    """Return the metric that a run was judged by, or `error` if it has no test score of that name."""
    name = run.data.params.get("metric", "error")
    return name if f"test_{name}" in run.data.metrics else "error"


def _score_metrics(runs: list["Run"]) -> list[str]:
    """Return the metrics to show, so that every scored run has one. The first is the one to sort by.

    Every run has an `error`, so that sorts a sweep of several metrics, such as one of mixed tasks.
    """
    scored = _scored(runs)
    names = list(dict.fromkeys(map(_metric_of, _latest_sweep(scored))))
    if len(names) != 1:
        return ["error", *(name for name in names if name not in ("error", "rmse"))]  # the error is the RMSE
    if all(f"test_{names[0]}" in run.data.metrics for run in scored):
        return names
    return list(dict.fromkeys([*names, "error"]))


def _varied_params(runs: list["Run"]) -> list[str]:
    values: dict[str, set[str]] = {}
    for run in runs:
        with suppress(KeyError, ValueError):  # another program's run
            for name, value in json.loads(run.data.tags["slfn.requested"]).items():
                if name in run.data.params:
                    values.setdefault(name, set()).add(repr(value))
    return [name for name, distinct in values.items() if len(distinct) > 1]


def _swept_params(runs: list["Run"]) -> list[str]:
    """Return the parameters that vary in the latest sweep or, after a single job, among all the runs."""
    varied = _varied_params(_latest_sweep(runs)) or _varied_params(runs)
    return [name for name in varied if name not in NAMING_DATA][:_MAX_PARAMETER_COLUMNS]


def runs_page(client: "MlflowClient", experiment_id: str) -> str:
    """Return the path of an experiment's page of runs.

    A link can hold a sort order but no columns, so those are saved in the experiment as a shared view.
    """
    from mlflow.exceptions import MlflowException

    runs = client.search_runs([experiment_id], max_results=_MAX_RUNS)
    score_metrics = _score_metrics(runs)
    sort_metric = score_metrics[0]
    order = {
        "orderByKey": f"metrics.`test_{sort_metric}`",
        "orderByAsc": sort_metric not in metrics.HIGHER_IS_BETTER,
    }
    columns = [
        *(f"metrics.`test_{name}`" for name in score_metrics),
        *(f"params.`{name}`" for name in _swept_params(runs)),
        "attributes.`Dataset`",
        f"metrics.`val_{sort_metric}`",
        "metrics.`train_seconds`",
        "metrics.`tune_seconds`",
        "attributes.`Models`",
    ]
    query = {name: str(value).lower() for name, value in order.items()}
    with suppress(MlflowException):  # a store that this user may only read
        state = json.dumps({**order, "selectedColumns": columns, "columnOrder": columns})
        client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{_VIEW_NAME}", state)
        query = {VIEW_PARAMETER: _VIEW_NAME}
    return f"/#/experiments/{experiment_id}/runs?{urlencode({'workflowType': 'machine_learning', **query})}"
