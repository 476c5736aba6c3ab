"""A result as an MLflow run."""

import json
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slfn.experiment.run.result import MODEL, RESULT, Result
from slfn.experiment.tracking import store

CURVES = ("loss", "val_error", "train_error", "seconds")
_MAX_PARAM = 6000  # MLflow's limit, in characters


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, default=str))[:_MAX_PARAM]


def _curves(result: Result, first: int = 0) -> list[Any]:
    """The times are the result's own, so that sending a point twice stores it once."""
    from mlflow.entities import Metric

    return [
        Metric(name, epoch[name], _milliseconds(result.started + epoch["seconds"]), epoch["epoch"])
        for epoch in result.history[first:]
        for name in CURVES
        if epoch[name] is not None and math.isfinite(epoch[name])
    ]


def _final_metrics(result: Result) -> list[Any]:
    from mlflow.entities import Metric

    # val_error has one step per epoch and no more; train_error's curve is of a sample, so the figure for all
    # rows closes it.
    end = result.history[-1]["epoch"] + 1 if result.history else 0
    renamed = {"val_error": "best_val_error"}
    return [
        Metric(
            renamed.get(name, name), value, _milliseconds(result.ended), end if name == "train_error" else 0
        )
        for name, value in result.metrics.items()
    ]


@dataclass
class Tracker:
    """One experiment in one store."""

    client: Any
    experiment_id: str

    @classmethod
    def open(cls, uri: str, experiment: str) -> "Tracker":
        client = store.open_client(uri)
        return cls(client, store.open_experiment(client, experiment))

    def _tagged(self, tag: str, value: str) -> list[Any]:
        return self.client.search_runs([self.experiment_id], f"tags.`slfn.{tag}` = '{value}'")

    def repeats(self, job_key: str) -> list[Any]:
        """Every run of one job, the latest first."""
        return self._tagged("job_key", job_key)

    def find(self, attempt: str) -> str | None:
        return next((run.info.run_id for run in self._tagged("attempt", attempt)), None)

    def start(self, result: Result, attempt: str) -> str:
        tags = {
            "slfn.attempt": attempt,
            "slfn.job_key": result.job_key,
            "slfn.sweep": result.sweep,
            "slfn.requested": json.dumps(result.requested),
            **({"slfn.preset": result.preset} if result.preset else {}),
            **{f"version.{name}": version for name, version in result.versions.items()},
        }
        run = self.client.create_run(self.experiment_id, _milliseconds(result.started), tags, result.name)
        return run.info.run_id

    def log_curves(self, result: Result, first: int) -> None:
        self.client.log_batch(result.run_id, metrics=_curves(result, first))

    def finish(self, result: Result, folder: Path, first: int = 0) -> None:
        """Send everything, and the status last: a FINISHED run is a whole one."""
        from mlflow.entities import Param, RunTag

        notes = {
            "stop_reason": result.stop_reason,
            "error": result.error,
            "warnings": " ".join(result.warnings),
        }
        self.client.log_batch(
            result.run_id,
            metrics=_curves(result, first) + _final_metrics(result),
            params=[Param(key, _text(value)) for key, value in result.params.items()],
            tags=[RunTag(f"slfn.{key}", _text(value)) for key, value in notes.items() if value],
        )
        if (folder / MODEL).exists():
            from slfn.experiment.pyfunc import write_pyfunc

            with tempfile.TemporaryDirectory(prefix="slfn-") as scratch:
                write_pyfunc(folder / MODEL, Path(scratch, "model"), result.params)
                self.client.log_artifacts(result.run_id, scratch)
        if (folder / RESULT).exists():
            self.client.log_artifact(result.run_id, str(folder / RESULT))
        self.client.set_terminated(result.run_id, result.status.upper(), _milliseconds(result.ended))

    def mark_killed(self, run_id: str) -> None:
        self.client.set_terminated(run_id, "KILLED")

    def download(self, run_id: str, scratch: Path) -> tuple[Result, Path] | None:
        """A run's result and model file, unless its artifacts have been deleted."""
        from mlflow.exceptions import MlflowException

        try:
            self.client.download_artifacts(run_id, RESULT, str(scratch))
            model = self.client.download_artifacts(run_id, f"model/data/{MODEL}", str(scratch))
        except (MlflowException, OSError):
            return None
        result = Result.read(scratch)
        return (result, Path(model)) if result else None
