"""Moving a job's files from its draft into place, so that a kill never mixes them with an earlier job's.

Once the draft holds a whole result, the move is certain: if the job is killed, the next command completes it.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from slfn.errors import SlfnError
from slfn.experiment import terminal
from slfn.experiment.result import JOB_FILES, RESULT, Result

DRAFT = ".slfn-draft"
JOB_LOCK = ".slfn-job.lock"
_PENDING = "pending.json"  # the result in the draft, under a name that no search for results finds


class FolderInUse(SlfnError):
    """Another process is writing in a folder."""


@contextmanager
def locked(lock_file: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold a lock on the folder of `lock_file`, or raise FolderInUse. A kill releases the lock too."""
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        raise FolderInUse(
            f"Another slfn command is writing in {terminal.short_path(lock_file.parent)}. "
            "Wait for it to end, or name another folder with hydra.sweep.dir or hydra.run.dir."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_file.unlink()
        lock.release()


def publish(folder: Path, result: Result) -> None:
    """Replace the folder's result and files by `result` and the files in the draft that it lists."""
    result.write(folder / DRAFT, _PENDING)
    if (folder / RESULT).exists():
        with suppress(OSError):  # without links, the files disagree for a moment, or until `recover`
            _switch_at_once(folder, result)
    _complete_move(folder)


def _switch_at_once(folder: Path, result: Result) -> None:
    """Make all the names show the new files in one step, which renaming them one by one cannot.

    Each name first becomes a symbolic link to its old file through the link `current`, which then changes.
    """
    draft = folder / DRAFT
    names = [name for name in (*JOB_FILES, RESULT) if name not in result.earlier_files]
    old = {name: folder / name for name in names if (folder / name).exists()}
    new = {name: draft / name for name in result.files} | {RESULT: draft / _PENDING}
    for version, files in (("old", old), ("new", new)):
        (draft / version).mkdir()
        for name, file in files.items():
            os.link(file, draft / version / f"{name}.link")

    def point(link: Path, target: str) -> None:
        (draft / "next").symlink_to(target)
        (draft / "next").replace(link)

    point(draft / "current", "old")
    for name in old | new:
        point(folder / name, f"{DRAFT}/current/{name}.link")
    point(draft / "current", "new")


def _complete_move(folder: Path) -> None:
    """Move a whole draft's files into place, the result last."""
    draft = folder / DRAFT
    result = Result.read(draft, _PENDING)
    if result is None:
        return
    for name in JOB_FILES:
        if name not in result.files | result.earlier_files:
            (folder / name).unlink(missing_ok=True)
        elif name in result.files and (draft / name).exists():
            (draft / name).replace(folder / name)
    (draft / _PENDING).replace(folder / RESULT)


def discard_draft(folder: Path) -> None:
    """Remove the draft, after moving its files into place if it is whole. The caller holds the job's lock."""
    _complete_move(folder)
    shutil.rmtree(folder / DRAFT, ignore_errors=True)


def recover(folder: Path) -> None:
    """Complete the move of a job that was killed, and remove its draft. A live job is left alone."""
    if (folder / DRAFT).exists():
        with suppress(FolderInUse), locked(folder / JOB_LOCK):
            discard_draft(folder)
