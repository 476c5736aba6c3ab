"""Reading results from the runs of an MLflow experiment."""

import json
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

from slfn import registry
from slfn.errors import SlfnError, SlfnWarning
from slfn.experiment.report.result_files import LocatedResult, read_result
from slfn.experiment.result import RESULT, Result
from slfn.experiment.tracking import store
from slfn.experiment.tracking.entities import CURVES
from slfn.experiment.tracking.tracker import fetch

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_ENDED_STATUSES = ("FINISHED", "FAILED", "KILLED")
_SLFN_TAGS = {"slfn.job_key", "slfn.requested"}  # a run with neither is another program's


def _all_runs(client: "MlflowClient", experiment_id: str) -> Iterator["Run"]:
    token = None
    while True:
        page = client.search_runs([experiment_id], order_by=["start_time"], page_token=token)
        yield from page
        token = page.token
        if not token:
            return


def _parse_params(texts: dict[str, str]) -> dict[str, object]:
    """Turn MLflow's text back into values. A data set's name or fingerprint may only look like a number."""
    params: dict[str, object] = dict(texts)
    for name, text in texts.items():
        if name != "data" and not name.endswith("fingerprint"):
            with suppress(ValueError):
                params[name] = json.loads(text)
    return params


def _result_from_store(run: "Run") -> Result:
    """Rebuild a result from a run's parameters, metrics and tags, for a run that has no result.json."""
    tags = run.data.tags
    params = _parse_params(run.data.params)
    metrics = {name: value for name, value in run.data.metrics.items() if name not in CURVES.values()}
    if "best_val_error" in metrics:  # in runs whose val_error is the last epoch's
        metrics["val_error"] = metrics.pop("best_val_error")
    requested = params
    with suppress(KeyError, ValueError):
        requested = json.loads(tags["slfn.requested"])
    return Result(
        run_id=run.info.run_id,
        name=run.info.run_name,
        params=params or requested,
        metrics=metrics,
        requested=requested,
        preset=tags.get("slfn.preset"),
        sweep=tags.get("slfn.sweep", ""),
        versions={tag.removeprefix("version."): tags[tag] for tag in tags if tag.startswith("version.")},
        started=run.info.start_time / 1000,
        error=tags.get("slfn.error"),
    )


def _download_result(client: "MlflowClient", run: "Run") -> Result | None:
    from mlflow.exceptions import MlflowException

    with tempfile.TemporaryDirectory(prefix="slfn-") as scratch, suppress(MlflowException, OSError):
        fetch(client, run.info.artifact_uri, RESULT, Path(scratch))
        return read_result(Path(scratch))
    return None


def _run_result(client: "MlflowClient", run: "Run") -> LocatedResult:
    address = urlsplit(run.info.artifact_uri)
    folder = Path(url2pathname(address.path)) if address.scheme in ("", "file") else None
    local_result = read_result(folder) if folder else None
    result = local_result or _download_result(client, run) or _result_from_store(run)
    result.status = run.info.status.lower()
    return result, folder


def _experiment_id(client: "MlflowClient", name: str, not_found: str) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        names = [other.name for other in client.search_experiments()]
        raise SlfnError(
            f"{not_found}.{registry.suggestion(name, names)} Its experiments: {', '.join(names)}."
        )
    return experiment.experiment_id


def experiment_results(name: str, uri: str | None) -> list[LocatedResult]:
    """Read the results of an experiment's ended runs, and warn of those that are still running."""
    uri = store.locate(uri)
    not_found = f"{name} is neither a folder with results nor an experiment in {store.shown(uri)}"
    database = store.database(uri)
    if database and not database.exists():
        raise SlfnError(f"{not_found}, which does not exist. Check the name, or give the store with --uri.")
    client = store.open_client(uri)
    from mlflow.exceptions import MlflowException

    try:
        all_runs = _all_runs(client, _experiment_id(client, name, not_found))
        runs = [run for run in all_runs if _SLFN_TAGS & run.data.tags.keys()]
    except MlflowException as error:
        raise SlfnError(
            f"Cannot read the experiment {name} from {store.shown(uri)} ({error.error_code}). "
            "Check the store and your access to it, or report on the sweep's folder."
        ) from error
    ended = [_run_result(client, run) for run in runs if run.info.status in _ENDED_STATUSES]
    if not ended:
        raise SlfnError(
            f"The experiment {name} holds no ended run of slfn. Run a sweep with tracking.experiment={name}."
        )
    if len(ended) < len(runs):
        warnings.warn(f"{len(runs) - len(ended)} run(s) left out: still running.", SlfnWarning, stacklevel=1)
    return ended
