"""Where results come from: the folders that sweeps leave, or an MLflow experiment."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from slfn import registry
from slfn.errors import SlfnError, SlfnWarning
from slfn.experiment import OUTPUTS
from slfn.experiment.report.runs import Run
from slfn.experiment.run.result import RESULT, Result
from slfn.experiment.tracking import store

_ENDED = ("FINISHED", "FAILED", "KILLED")


def _warn(message: str) -> None:
    warnings.warn(message, SlfnWarning, stacklevel=1)


def holds_results(folder: Path) -> bool:
    return any(folder.rglob(RESULT))


def latest_sweep() -> Path:
    """The sweep in outputs/ with the newest result; if there is none, the newest single run."""
    for pattern in (f"*/*/{RESULT}", f"*/{RESULT}"):
        if files := list(OUTPUTS.glob(pattern)):
            newest = max(files, key=lambda file: file.stat().st_mtime_ns)
            return OUTPUTS / newest.relative_to(OUTPUTS).parts[0]
    raise SlfnError(
        f"There is no sweep in {OUTPUTS}/. Run one, such as `slfn algo=elm,wa_usa -m`, "
        "or name a sweep's folder or an MLflow experiment."
    )


def _read(job: Path) -> Run | None:
    result = Result.read(job)
    try:
        return Run.from_result(asdict(result)) if result and result.requested else None
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def folder_runs(folder: Path) -> list[Run]:
    jobs = {path.parent for name in (RESULT, ".hydra") for path in folder.rglob(name)}
    runs = {job: _read(job) for job in sorted(jobs)}
    lost = [job for job, run in runs.items() if run is None]
    if len(lost) == len(runs):
        raise SlfnError(
            f"{folder} holds no {RESULT} that this version of slfn can read. "
            "Name a sweep's folder, or upgrade slfn if a newer one wrote it."
        )
    if lost:
        _warn(
            f"{len(lost)} job(s) left out, such as {lost[0]}: "
            f"still running, or their {RESULT} is missing, damaged or from a newer slfn."
        )
    distinct: dict[str, Run] = {}
    for run in filter(None, runs.values()):  # MLflow's artifacts and resumed sweeps hold copies of a result
        distinct.setdefault(repr((run.started, run.seed, run.settings)), run)
    return list(distinct.values())


def _search(client: Any, experiment_id: str) -> Iterator[Any]:
    page = client.search_runs([experiment_id])
    yield from page
    while page.token:
        page = client.search_runs([experiment_id], page_token=page.token)
        yield from page


def _history(client: Any, run: Any) -> list[dict[str, Any]]:
    """The one curve that a report draws. The last step of train_error is the final figure, not an epoch."""
    name = "val_error" if "val_error" in run.data.metrics else "train_error"
    points = sorted(
        {point.step: point.value for point in client.get_metric_history(run.info.run_id, name)}.items()
    )
    return [{"epoch": step, name: value} for step, value in (points if name == "val_error" else points[:-1])]


def _tracked(client: Any, run: Any) -> Run:
    tags, metrics = run.data.tags, run.data.metrics
    result = Result(
        status=run.info.status.lower(),
        params=run.data.params,
        metrics=metrics | {"val_error": metrics.get("best_val_error")},
        requested=json.loads(tags["slfn.requested"]),
        preset=tags.get("slfn.preset"),
        versions={key.removeprefix("version."): tags[key] for key in tags if key.startswith("version.")},
        started=run.info.start_time / 1000,
        error=tags.get("slfn.error"),
        history=_history(client, run),
    )
    return Run.from_result(asdict(result))


def _experiment_id(client: Any, name: str, missing: str) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        names = [other.name for other in client.search_experiments()]
        raise SlfnError(f"{missing}.{registry.suggestion(name, names)} Its experiments: {', '.join(names)}.")
    return experiment.experiment_id


def experiment_runs(name: str, uri: str | None) -> list[Run]:
    uri = store.locate(uri)
    missing = f"{name} is neither a folder with results nor an experiment in {store.shown(uri)}"
    if (database := store.database(uri)) and not database.exists():
        raise SlfnError(f"{missing}, which does not exist. Check the name, or give the store with --uri.")
    client = store.open_client(uri)
    from mlflow.exceptions import MlflowException

    try:
        found = _search(client, _experiment_id(client, name, missing))
        ours = [run for run in found if "slfn.requested" in run.data.tags]
        runs = [_tracked(client, run) for run in ours if run.info.status in _ENDED]
    except MlflowException as error:
        raise SlfnError(
            f"Cannot read the experiment {name} from {store.shown(uri)} ({error.error_code}). "
            "Check the store and your access to it, or report on the sweep's folder."
        ) from error
    if not runs:
        raise SlfnError(
            f"The experiment {name} holds no ended run of slfn. Run a sweep with tracking.experiment={name}."
        )
    if len(runs) < len(ours):
        _warn(f"{len(ours) - len(runs)} run(s) left out: still running.")
    return runs
