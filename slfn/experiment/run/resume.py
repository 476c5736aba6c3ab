"""Finding that a job has finished before, and taking over what it left."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from slfn.experiment.run.result import MODEL, Result
from slfn.experiment.tracking.outbox import Outbox
from slfn.experiment.tracking.tracker import Tracker
from slfn.files import atomic_write


def _finished_run(tracker: Tracker, outbox: Outbox, job_key: str) -> str | None:
    # A result may be waiting for a server that has since moved to another address.
    for slip in outbox.slips(f"{outbox.experiment}_*", job_key=job_key):
        slip.settle(tracker)
    live = {slip.attempt for slip in outbox.slips(job_key=job_key)}
    runs = tracker.repeats(job_key)
    for run in runs:
        # Started from another folder. Should it be alive after all, it will set its own status.
        if run.info.status == "RUNNING" and run.data.tags.get("slfn.attempt") not in live:
            tracker.mark_killed(run.info.run_id)
    return next((run.info.run_id for run in runs if run.info.status == "FINISHED"), None)


def take_over(tracker: Tracker, outbox: Outbox, blank: Result, folder: Path) -> Result | None:
    """The earlier result of the job that `blank` describes, with its model copied into `folder`."""
    run_id = _finished_run(tracker, outbox, blank.job_key)
    with tempfile.TemporaryDirectory(prefix="slfn-") as scratch:
        found = run_id and tracker.download(run_id, Path(scratch))
        if not found:
            return None
        earlier, model = found
        with model.open("rb") as source, atomic_write(folder / MODEL) as copy:
            shutil.copyfileobj(source, copy)
    return replace(earlier, preset=blank.preset, sweep=blank.sweep, launch=blank.launch, resumed=True)
