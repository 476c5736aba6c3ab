"""Reading the result.json files under a folder."""

import warnings
from pathlib import Path

from slfn.errors import SlfnError, SlfnWarning
from slfn.experiment.result import RESULT, Result

LocatedResult = tuple[Result, Path | None]  # with the folder of its job's files, if that is on this machine


def holds_results(folder: Path) -> bool:
    return any(folder.rglob(RESULT))


def read_result(job_folder: Path) -> Result | None:
    """Read a job's result, or return None if it is missing or too damaged to report on."""
    result = Result.read(job_folder)
    if not result or not isinstance(result.started, int | float):
        return None
    mappings = (result.requested, result.params, result.metrics, result.versions)
    if not result.requested or not all(isinstance(mapping, dict) for mapping in mappings):
        return None
    if not all(isinstance(value, int | float | None) for value in result.metrics.values()):
        return None
    return result


def _numeric_order(job_folder: Path) -> tuple[Path, int, str]:
    """Return a sort key that puts the folder 9 before 10."""
    return job_folder.parent, len(job_folder.name), job_folder.name


def folder_results(folder: Path) -> list[LocatedResult]:
    """Read every job's result under a folder, and warn of those that cannot be read."""
    job_folders = {path.parent for name in (RESULT, ".hydra") for path in folder.rglob(name)}
    by_folder = {path: read_result(path) for path in sorted(job_folders, key=_numeric_order)}
    unreadable = [path for path, result in by_folder.items() if result is None]
    if len(unreadable) == len(by_folder):
        raise SlfnError(
            f"{folder} holds no {RESULT} that this version of slfn can read. "
            "Name a sweep's folder, or upgrade slfn if a newer one wrote it."
        )
    if unreadable:
        message = (
            f"{len(unreadable)} job(s) left out, such as {unreadable[0]}: "
            f"still running, or their {RESULT} is missing, damaged or from a newer slfn."
        )
        warnings.warn(message, SlfnWarning, stacklevel=1)
    return [(result, path) for path, result in by_folder.items() if result]
