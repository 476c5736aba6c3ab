"""The folders that jobs write in. Only files that slfn wrote are replaced, and two sweeps never mix."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from slfn.errors import SlfnError
from slfn.experiment import publishing, terminal
from slfn.experiment.config.trees import NAME
from slfn.experiment.result import JOB_FILES, MODEL, RESULT, TRACEBACK, Result
from slfn.experiment.run.stopping import GRACE_SECONDS
from slfn.files import atomic_write

SWEEP_CONFIG = "multirun.yaml"
_JOB_CONFIG = Path(".hydra/config.yaml")
_EARLIER = "earlier"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _own_result(folder: Path) -> Result | None:
    """Return the folder's result, if a slfn job wrote it."""
    result = Result.read(folder)
    return result if result and result.launch else None


def _own_files(folder: Path) -> dict[str, str]:
    """Return the digests of the files that are still as a job left them."""
    result = _own_result(folder)
    listed = result.earlier_files | result.files if result else {}
    present = {
        name: _digest(folder / name) for name in JOB_FILES if name in listed and (folder / name).is_file()
    }
    return {name: digest for name, digest in present.items() if listed[name] in ("", digest)}


def _is_own_config(path: Path) -> bool:
    return path.is_file() and f"{NAME}:".encode() in path.read_bytes()


def _in_the_way(path: Path, sweeping: bool) -> SlfnError:
    """Return the error for a file of the user's that a job would replace."""
    key = "hydra.sweep.dir" if sweeping else "hydra.run.dir"
    return SlfnError(
        f"{terminal.short_path(path)} is not slfn's, and would be replaced. "
        f"Move it, or name another folder with {key}=FOLDER."
    )


def check(folder: Path, sweeping: bool) -> dict[str, str]:
    """Refuse a folder in which a job would replace a user's file. Return an earlier job's digests."""
    publishing.recover(folder)
    digests = _own_files(folder)
    for name in JOB_FILES:
        if (folder / name).exists() and name not in digests:
            raise _in_the_way(folder / name, sweeping)
    if (folder / RESULT).exists() and not _own_result(folder):
        raise _in_the_way(folder / RESULT, sweeping)
    if (folder / _JOB_CONFIG).exists() and not _is_own_config(folder / _JOB_CONFIG):
        raise _in_the_way(folder / _JOB_CONFIG, sweeping)
    return digests


@dataclass
class JobFolder:
    """A job's folder. The job writes its files in `draft`, and `publish` moves them into place."""

    path: Path
    earlier: dict[str, str]

    @property
    def draft(self) -> Path:
        return self.path / publishing.DRAFT

    def publish(self, result: Result) -> None:
        """Move the draft's files into place, and write the result.

        A job that failed, or was killed before it had a model, leaves an earlier job's model and predictions.
        """
        names = [TRACEBACK] if result.status == "failed" and self.earlier else JOB_FILES
        result.files = {name: _digest(self.draft / name) for name in names if (self.draft / name).exists()}
        has_nothing = result.status != "finished" and MODEL not in result.files
        kept = {name: digest for name, digest in self.earlier.items() if has_nothing and name != TRACEBACK}
        result.earlier_files = {name: digest for name, digest in kept.items() if name not in result.files}
        publishing.publish(self.path, result)


@contextmanager
def job_folder(path: Path, configs: dict[str, str], sweeping: bool) -> Iterator[JobFolder]:
    """Lock a job's folder, write Hydra's config files in it, and yield it with an empty draft."""
    # The job of a command that was killed may still be saving its model here.
    with publishing.locked(path / publishing.JOB_LOCK, wait_seconds=GRACE_SECONDS):
        publishing.discard_draft(path)
        folder = JobFolder(path, check(path, sweeping))
        folder.draft.mkdir()
        try:
            for name, text in configs.items():
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(path / name) as file:
                    file.write(text.encode())
            yield folder
        finally:
            publishing.discard_draft(path)


def _earlier_jobs(folder: Path) -> list[Path]:
    """Find the job folders of an earlier sweep here, without MLflow's copies or other sweeps."""
    numbered = {path for path in folder.iterdir() if path.name.isdecimal()}
    with_results = {path.parent for path in folder.rglob(RESULT)}
    with_results = {
        job for job in with_results if not {"artifacts", _EARLIER} & set(job.relative_to(folder).parts)
    }
    named = {job for job in with_results if (result := _own_result(job)) and result.sweep == folder.name}
    return sorted(named | {job for job in numbered if _is_own_config(job / _JOB_CONFIG)})


def set_aside(folder: Path, outputs: Path, sweeping: bool) -> None:
    """Move an earlier sweep's files out of a folder that is used again, into `outputs`."""
    config = folder / SWEEP_CONFIG
    if config.exists() and not _is_own_config(config):
        if sweeping:
            raise _in_the_way(config, sweeping)
        return
    moving = [config] if config.exists() else []
    if sweeping or moving:
        for draft in list(folder.rglob(publishing.DRAFT)):
            publishing.recover(draft.parent)
    jobs = _earlier_jobs(folder) if sweeping or moving else []
    for job in jobs:
        moving += [job / name for name in _own_files(job)]
        if _own_result(job):
            moving.append(job / RESULT)
        if _is_own_config(job / _JOB_CONFIG):
            moving.append(job / _JOB_CONFIG.parent)
    aside = outputs / _EARLIER / f"{folder.name}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
    for path in moving:
        (aside / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, aside / path.relative_to(folder))
    for job in reversed([job for job in jobs if job != folder]):
        with suppress(OSError):  # it holds the user's files too
            job.rmdir()
    if jobs:
        terminal.say(
            f"The earlier results in {terminal.short_path(folder)} moved to {terminal.short_path(aside)}."
        )
