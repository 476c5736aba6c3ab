"""The facts about one command that each of its jobs needs, wherever it runs."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import psutil

from slfn.experiment import OUTPUTS
from slfn.experiment.tracking.identity import digest
from slfn.experiment.tracking.outbox import Outbox
from slfn.experiment.tracking.tracker import Tracker


@cache
def _tracker(uri: str, experiment: str, launch: str) -> Tracker:
    """Open the tracker once for each process and launch."""
    return Tracker.open(uri, experiment)


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@dataclass(frozen=True)
class Launch:
    """One execution of a command. The driver is the process that the user started."""

    folder: Path
    uri: str
    experiment: str
    scheduler: str | None
    rerun: bool
    command: tuple[str, ...]  # the arguments that repeat it
    swept: list[str]
    jobs: int
    sweeping: bool
    searching: bool  # a sweeper reads what the jobs return
    local: bool  # the jobs run on the driver's machine
    logs_to_files: bool  # the launcher stores what the jobs print
    driver: int = field(default_factory=os.getpid)
    id: str = field(default_factory=lambda: os.urandom(4).hex())
    working_folder: Path = field(default_factory=Path.cwd)
    outputs: Path = field(default_factory=OUTPUTS.absolute)

    @property
    def in_driver(self) -> bool:
        return self.local and os.getpid() == self.driver

    @property
    def outbox(self) -> Outbox:
        return Outbox(self.outputs / ".outbox", digest([self.experiment]), digest([self.uri]), self.id)

    @property
    def stop_file(self) -> Path:
        """The file that the driver creates to stop the jobs in other processes."""
        return self.folder / f".stop-{self.id}"

    def should_stop(self) -> bool:
        # A cluster's jobs outlive their driver on purpose; local ones would race the next launch.
        return self.stop_file.exists() or (self.local and not _is_running(self.driver))

    def tracker(self) -> Tracker:
        return _tracker(self.uri, self.experiment, self.id)
