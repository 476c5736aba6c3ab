"""Resuming a sweep: finding a job that finished before, and copying its files."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from slfn.experiment.result import Result
from slfn.experiment.tracking.outbox import Outbox
from slfn.experiment.tracking.tracker import Tracker

if TYPE_CHECKING:
    from mlflow.entities import Run


def _finished_run(tracker: Tracker, outbox: Outbox, job_key: str) -> "Run | None":
    """Return the latest finished run of a job, after settling those that were left open."""
    # A result may be waiting for a server that has since moved to another address.
    for entry in outbox.entries(f"{outbox.experiment}_*", job_key=job_key):
        entry.deliver(tracker)
    live = {entry.attempt for entry in outbox.entries(job_key=job_key)}
    runs = tracker.repeats(job_key)
    for run in runs:
        # Started from another folder. Should it be alive after all, it will set its own status.
        if run.info.status == "RUNNING" and run.data.tags.get("slfn.attempt") not in live:
            tracker.mark_killed(run.info.run_id)
    return next((run for run in runs if run.info.status == "FINISHED"), None)


def take_over(tracker: Tracker, outbox: Outbox, blank: Result, folder: Path) -> Result | None:
    """Return the earlier result of the job that `blank` describes, and copy its files into `folder`."""
    run = _finished_run(tracker, outbox, blank.job_key)
    earlier = tracker.download(run, folder) if run else None
    if earlier is None:
        return None
    return replace(earlier, preset=blank.preset, sweep=blank.sweep, launch=blank.launch, resumed=True)
