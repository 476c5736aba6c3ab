"""Where results come from: the folders that sweeps leave, or an MLflow experiment."""

import json
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pandas as pd

from slfn import registry
from slfn.errors import SlfnError, SlfnWarning
from slfn.experiment import OUTPUTS
from slfn.experiment.config.keys import Tracking
from slfn.experiment.environment import command_environment
from slfn.experiment.report.frame import frame_of
from slfn.experiment.result import RESULT, Result
from slfn.experiment.tracking import store
from slfn.experiment.tracking.entities import CURVES
from slfn.experiment.tracking.tracker import fetch

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

Source = str | os.PathLike[str]
_Found = tuple[Result, Path | None]
_ENDED = ("FINISHED", "FAILED", "KILLED")


@command_environment()
def results(source: Source | None = None, *others: Source, uri: str | None = None) -> pd.DataFrame:
    """A row for each job, with a column for each key, as it was resolved, and for each metric.

    A source is a folder of results or the name of an MLflow experiment, in the store that `uri` names. The
    default is the latest sweep in outputs/.
    """
    found: list[_Found] = []
    for name in map(str, (source or default_source(uri), *others)):
        found += _folder_results(Path(name)) if holds_results(Path(name)) else _tracked_results(name, uri)
    distinct: dict[str, _Found] = {}
    for result, folder in found:  # MLflow's artifacts and resumed sweeps hold copies of a result
        distinct.setdefault(repr((result.started, result.requested)), (result, folder))
    return frame_of(distinct.values())


def holds_results(folder: Path) -> bool:
    return any(folder.rglob(RESULT))


def default_source(uri: str | None) -> str:
    """The default experiment of a store that is named; else the newest sweep, or the newest single run."""
    if uri:
        return Tracking.experiment
    for pattern in (f"*/*/{RESULT}", f"*/{RESULT}"):
        if files := list(OUTPUTS.glob(pattern)):
            newest = max(files, key=lambda file: file.stat().st_mtime_ns)
            return str(OUTPUTS / newest.relative_to(OUTPUTS).parts[0])
    raise SlfnError(
        f"There is no sweep in {OUTPUTS}/. Run one, such as `slfn algo=elm,wa_usa -m`, "
        "or name a sweep's folder or an MLflow experiment."
    )


def _warn(message: str) -> None:
    warnings.warn(message, SlfnWarning, stacklevel=1)


def _read(job: Path) -> Result | None:
    result = Result.read(job)
    if not result or not isinstance(result.started, int | float):
        return None
    tables = (result.requested, result.params, result.metrics, result.versions)
    if not result.requested or not all(isinstance(table, dict) for table in tables):
        return None
    return result if all(isinstance(value, int | float | None) for value in result.metrics.values()) else None


def _folder_results(folder: Path) -> list[_Found]:
    jobs = {path.parent for name in (RESULT, ".hydra") for path in folder.rglob(name)}
    read = {job: _read(job) for job in sorted(jobs, key=lambda job: (job.parent, len(job.name), job.name))}
    lost = [job for job, result in read.items() if result is None]
    if len(lost) == len(read):
        raise SlfnError(
            f"{folder} holds no {RESULT} that this version of slfn can read. "
            "Name a sweep's folder, or upgrade slfn if a newer one wrote it."
        )
    if lost:
        _warn(
            f"{len(lost)} job(s) left out, such as {lost[0]}: "
            f"still running, or their {RESULT} is missing, damaged or from a newer slfn."
        )
    return [(result, job) for job, result in read.items() if result]


def _search(client: "MlflowClient", experiment_id: str) -> Iterator["Run"]:
    token = None
    while True:
        page = client.search_runs([experiment_id], order_by=["start_time"], page_token=token)
        yield from page
        if not (token := page.token):
            return


def _from_record(run: "Run") -> Result:
    """What the store itself knows of a run that has no result.json among its artifacts."""
    tags, metrics, params = run.data.tags, dict(run.data.metrics), dict(run.data.params)
    for key, text in params.items():
        with suppress(ValueError):
            params[key] = json.loads(text) if key != "data" and not key.endswith("fingerprint") else text
    if "best_val_error" in metrics:  # in runs whose val_error is the last epoch's
        metrics["val_error"] = metrics.pop("best_val_error")
    requested = params
    with suppress(KeyError, ValueError):
        requested = json.loads(tags["slfn.requested"])
    return Result(
        run_id=run.info.run_id,
        name=run.info.run_name,
        params=params or requested,
        metrics={name: value for name, value in metrics.items() if name not in CURVES.values()},
        requested=requested,
        preset=tags.get("slfn.preset"),
        sweep=tags.get("slfn.sweep", ""),
        versions={key.removeprefix("version."): tags[key] for key in tags if key.startswith("version.")},
        started=run.info.start_time / 1000,
        error=tags.get("slfn.error"),
    )


def _tracked(client: "MlflowClient", run: "Run") -> _Found:
    from mlflow.exceptions import MlflowException

    address = urlsplit(run.info.artifact_uri)
    folder = Path(url2pathname(address.path)) if address.scheme in ("", "file") else None
    result = _read(folder) if folder else None
    if result is None:
        with tempfile.TemporaryDirectory(prefix="slfn-") as scratch, suppress(MlflowException, OSError):
            fetch(client, run.info.artifact_uri, RESULT, Path(scratch))
            result = _read(Path(scratch))
    result = result or _from_record(run)
    result.status = run.info.status.lower()
    return result, folder


def _experiment_id(client: "MlflowClient", name: str, missing: str) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        names = [other.name for other in client.search_experiments()]
        raise SlfnError(f"{missing}.{registry.suggestion(name, names)} Its experiments: {', '.join(names)}.")
    return experiment.experiment_id


def _tracked_results(name: str, uri: str | None) -> list[_Found]:
    uri = store.locate(uri)
    missing = f"{name} is neither a folder with results nor an experiment in {store.shown(uri)}"
    if (database := store.database(uri)) and not database.exists():
        raise SlfnError(f"{missing}, which does not exist. Check the name, or give the store with --uri.")
    client = store.open_client(uri)
    from mlflow.exceptions import MlflowException

    try:
        runs = _search(client, _experiment_id(client, name, missing))
        ours = [run for run in runs if {"slfn.job_key", "slfn.requested"} & run.data.tags.keys()]
    except MlflowException as error:
        raise SlfnError(
            f"Cannot read the experiment {name} from {store.shown(uri)} ({error.error_code}). "
            "Check the store and your access to it, or report on the sweep's folder."
        ) from error
    ended = [_tracked(client, run) for run in ours if run.info.status in _ENDED]
    if not ended:
        raise SlfnError(
            f"The experiment {name} holds no ended run of slfn. Run a sweep with tracking.experiment={name}."
        )
    if len(ended) < len(ours):
        _warn(f"{len(ours) - len(ended)} run(s) left out: still running.")
    return ended
