"""Logging a result as an MLflow run, and fetching it back."""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from slfn.experiment.result import MODEL, RESULT, Result
from slfn.experiment.tracking import entities, packaging, store

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import DatasetInput, Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

MODEL_ARTIFACT = "model"  # as in runs:/RUN_ID/model


@dataclass
class Tracker:
    """Logs runs to one experiment in one MLflow store."""

    client: "MlflowClient"
    experiment_id: str
    _locations: dict[str, str] = field(default_factory=dict)  # of the artifacts of the runs started here

    @classmethod
    def open(cls, uri: str, experiment: str) -> "Tracker":
        client = store.open_client(uri)
        return cls(client, store.open_experiment(client, experiment))

    def _tagged(self, tag: str, value: str) -> list["Run"]:
        return self.client.search_runs([self.experiment_id], f"tags.`slfn.{tag}` = '{value}'")

    def repeats(self, job_key: str) -> list["Run"]:
        """Return every run of one job, the latest first."""
        return self._tagged("job_key", job_key)

    def find(self, attempt: str) -> str | None:
        """Return the id of the run that one attempt at a job started, if it did."""
        return next((run.info.run_id for run in self._tagged("attempt", attempt)), None)

    def start(self, result: Result, attempt: str) -> str:
        """Create a job's run, and return its id."""
        name = entities.clipped(result.name, entities.MAX_NAME)
        tags = entities.opening_tags(result, attempt)
        run = self.client.create_run(self.experiment_id, entities.milliseconds(result.started), tags, name)
        self._locations[run.info.run_id] = run.info.artifact_uri
        return run.info.run_id

    def log_curves(self, result: Result, first: int) -> None:
        """Send the learning curves from epoch `first` on."""
        self.client.log_batch(_run_id(result), metrics=entities.curves(result, first))

    def finish(self, result: Result, folder: Path, first: int = 0) -> None:
        """Send a job's result and files. The status comes last, so that a FINISHED run is whole."""
        from mlflow.entities import LoggedModelOutput, Param, RunTag

        run_id = _run_id(result)
        files = [name for name in (*result.files, RESULT) if (folder / name).exists()]
        location = self._locations.pop(run_id, None) or self.client.get_run(run_id).info.artifact_uri
        artifacts = _artifacts(self.client, location)
        model_id = self._log_model(result, folder / MODEL, artifacts) if MODEL in files else None
        if datasets := entities.datasets(result):
            self._log_inputs(run_id, datasets)
        scores = entities.scores(result, model_id, datasets[-1].dataset if datasets else None)
        self.client.log_batch(
            run_id,
            metrics=entities.curves(result, first) + entities.widths(result) + scores,
            params=[Param(*item) for item in entities.params(result).items()],
            tags=[RunTag(*item) for item in entities.closing_tags(result).items()],
        )
        for name in files:
            if name != MODEL:
                artifacts.log_artifact(str(folder / name))
        if model_id:
            self.client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
        self._end(result)

    def finish_again(self, result: Result, folder: Path) -> None:
        """Complete a run whose job died while it was being sent, without giving it a second model."""
        if _model_id(self.client.get_run(_run_id(result))):  # the last thing to be sent
            return self._end(result)
        of_this_run = f"source_run_id = '{result.run_id}'"
        for model in self.client.search_logged_models([self.experiment_id], of_this_run):
            self.client.delete_logged_model(model.model_id)
        return self.finish(result, folder)

    def _log_inputs(self, run_id: str, datasets: list["DatasetInput"]) -> None:
        """Log a run's datasets, with one retry for each.

        MLflow looks for a dataset and then inserts it, so another job may insert it in between.
        """
        from mlflow.exceptions import MlflowException

        for _ in datasets:
            with suppress(MlflowException):
                return self.client.log_inputs(run_id, datasets)
        return self.client.log_inputs(run_id, datasets)

    def _log_model(self, result: Result, file: Path, run_artifacts: "ArtifactRepository") -> str:
        """Log the model under its run's name, and return its id.

        MLflow resolves runs:/RUN_ID/model by a model's name or else as an artifact, so the run has a copy.
        """
        model = self.client.create_logged_model(
            self.experiment_id,
            entities.model_name(result),
            result.run_id,
            entities.model_tags(result),
            entities.params(result),
        )
        model_artifacts = _artifacts(self.client, model.artifact_location)
        with tempfile.TemporaryDirectory(prefix="slfn-") as scratch:
            packaging.write(Path(scratch), file, result.params.get("activation"), model)
            model_artifacts.log_artifacts(scratch)
            if not _link_files(model_artifacts, run_artifacts):
                run_artifacts.log_artifacts(scratch, MODEL_ARTIFACT)
        self.client.finalize_logged_model(model.model_id, "READY")
        return model.model_id

    def _end(self, result: Result) -> None:
        self.client.set_terminated(
            _run_id(result), result.status.upper(), entities.milliseconds(result.ended)
        )

    def mark_killed(self, run_id: str) -> None:
        self.client.set_terminated(run_id, "KILLED")

    def download(self, run: "Run", folder: Path) -> Result | None:
        """Copy a run's files into `folder` and return its result, or None if any has been deleted."""
        from mlflow.exceptions import MlflowException

        try:
            fetch(self.client, run.info.artifact_uri, RESULT, folder)
            result = Result.read(folder)
            for name in result.files if result else ():
                if name != MODEL:
                    fetch(self.client, run.info.artifact_uri, name, folder)
                else:
                    model = self.client.get_logged_model(_model_id(run) or "")
                    fetch(self.client, f"{model.artifact_location}/{packaging.DATA}", name, folder)
        except (MlflowException, OSError):
            return None
        return result


def _run_id(result: Result) -> str:
    assert result.run_id, "the run has not been started"
    return result.run_id


def _model_id(run: "Run") -> str | None:
    return next((output.model_id for output in (run.outputs.model_outputs if run.outputs else ())), None)


def _artifacts(client: "MlflowClient", location: str) -> "ArtifactRepository":
    """Open the artifacts at a location.

    Given a run's id instead, MLflow would read the whole run and search all the logged models.
    """
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(location, tracking_uri=client.tracking_uri)


def _link_files(model: "ArtifactRepository", run: "ArtifactRepository") -> bool:
    """Give a run its model's files as hard links, which take no room. Return whether that was possible."""
    from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

    if not (isinstance(model, LocalArtifactRepository) and isinstance(run, LocalArtifactRepository)):
        return False
    copy = Path(run.artifact_dir, MODEL_ARTIFACT)
    shutil.rmtree(copy, ignore_errors=True)  # of an attempt that was killed
    try:
        shutil.copytree(model.artifact_dir, copy, copy_function=os.link)
    except OSError:
        return False
    return True


def fetch(client: "MlflowClient", location: str, name: str, folder: Path) -> Path:
    """Copy one artifact into `folder`."""
    return Path(_artifacts(client, location).download_artifacts(name, str(folder)))
