"""The record on disk of jobs that MLflow has not seen end.

A job adds an entry before its run exists, locks it while it lives, and removes it once the run is complete.
An unlocked entry therefore belongs to a job that was killed outright, or whose store was out of reach.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from slfn.experiment import publishing, terminal
from slfn.experiment.result import Result
from slfn.experiment.tracking.tracker import Tracker
from slfn.files import atomic_write


@dataclass(frozen=True)
class Entry:
    """One job's file in the outbox.

    It is named DESTINATION-LAUNCH-JOBKEY-RANDOM, so that any of the first three finds it.
    """

    path: Path

    @property
    def attempt(self) -> str:
        return self.path.stem.rpartition("-")[2]

    @contextmanager
    def locked(self) -> Iterator[bool]:
        """Try to lock the entry for the block, and yield whether that succeeded."""
        lock = FileLock(self.path.with_suffix(".lock"))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()
            if not self.path.exists():
                with suppress(OSError):
                    os.unlink(lock.lock_file)

    def is_live(self) -> bool:
        """Return whether the entry's job is still running."""
        with self.locked() as free:
            return not free

    def close(self) -> None:
        """Remove the entry, once its run is complete."""
        self.path.unlink(missing_ok=True)

    def deliver(self, tracker: Tracker) -> bool:
        """Complete the run of a job that is gone. Return whether it had left a result."""
        with self.locked() as free:
            if not (free and self.path.exists()):
                return False
            job = json.loads(self.path.read_bytes())
            folder = self.path.parent / job["folder"]
            publishing.recover(folder)
            result = Result.read(folder)
            run_id = tracker.find(self.attempt)
            if result and result.started != job["started"]:  # another job has used the folder since
                result = None
            if result and (run_id or job["repeat"] or not _is_finished(tracker, result)):
                result.run_id = run_id or tracker.start(result, self.attempt)
                result.write(folder)
                tracker.finish_again(result, folder)
            elif run_id and tracker.client.get_run(run_id).info.status == "RUNNING":
                tracker.mark_killed(run_id)
            self.close()
            return result is not None


def _is_finished(tracker: Tracker, result: Result) -> bool:
    """Return whether the job has a finished run, which it could not check while the store was down."""
    return any(run.info.status == "FINISHED" for run in tracker.repeats(result.job_key))


@dataclass(frozen=True)
class Outbox:
    """The folder of entries, as one launch that logs to one experiment sees it."""

    folder: Path
    experiment: str  # a digest, as is the store
    store: str
    launch: str  # one run of the command

    @property
    def destination(self) -> str:
        return f"{self.experiment}_{self.store}"

    def entries(self, destination: str = "*", launch: str = "*", job_key: str = "*") -> list[Entry]:
        return [Entry(path) for path in sorted(self.folder.glob(f"{destination}-{launch}-{job_key}-*.json"))]

    def own_entries(self) -> list[Entry]:
        return self.entries(launch=self.launch)

    @contextmanager
    def add(self, result: Result, folder: Path, repeat: bool) -> Iterator[Entry]:
        """Yield a new, locked entry. `repeat` says that the job should run even if it finished before."""
        name = f"{self.destination}-{self.launch}-{result.job_key}-{os.urandom(8).hex()}.json"
        entry = Entry(self.folder / name)
        relative = os.path.relpath(folder.resolve(), self.folder.resolve())
        job = {"folder": relative, "started": result.started, "repeat": repeat}
        with entry.locked():
            with atomic_write(entry.path) as file:
                file.write(json.dumps(job).encode())
            yield entry

    def deliver(self, tracker: Tracker) -> None:
        """Complete every run that waits for this experiment and store."""
        if delivered := sum(entry.deliver(tracker) for entry in self.entries(self.destination)):
            terminal.say(f"Delivered {delivered} waiting result(s) to MLflow.")
