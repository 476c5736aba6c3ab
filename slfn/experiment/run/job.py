"""Running one job. Whatever goes wrong in it is recorded in its result, and the sweep goes on."""

import math
import signal
import time
from collections.abc import Callable
from contextlib import chdir, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from slfn import credentials
from slfn.core import metrics
from slfn.core.checks import AUTO
from slfn.core.training import Epoch
from slfn.data.loading import fingerprint
from slfn.errors import SlfnError
from slfn.experiment import redaction, terminal
from slfn.experiment.config import keys
from slfn.experiment.config.adapter import Place
from slfn.experiment.config.request import Request
from slfn.experiment.config.specs import Spec
from slfn.experiment.environment import command_environment
from slfn.experiment.result import MODEL, TRACEBACK, Result
from slfn.experiment.run import folders, resume, stopping
from slfn.experiment.run.launch import Launch
from slfn.experiment.run.training import Training
from slfn.experiment.tracking import identity, store
from slfn.experiment.tracking.tracker import Tracker

CURVE_SECONDS = 10  # between sendings of the curves while training
_ALWAYS_NAMED = ("algo", "data", "hidden", "seed")
_CANNOT_LOG = "cannot log"
_said: set[tuple[str, ...]] = set()  # what a launch says only once

T = TypeVar("T")


def _is_first_mention(launch: Launch, *words: str) -> bool:
    """Return whether this process has not yet printed this topic during this launch."""
    seen = (launch.id, *words) in _said
    _said.add((launch.id, *words))
    return not seen


def _name(spec: Spec, swept: list[str]) -> str:
    """Name a job, as in `hidden=128 seed=0 wa_usa digits`.

    What the sweep varies comes first, because lists of runs cut names short.
    """
    flat = spec.requested
    data = spec.label or (Path(str(flat["data.path"])).name if flat["data.path"] else flat["data"])
    bare = {"algo": flat["algo"], "data": data, "data.path": data, "experiment": spec.preset}
    order = {"algo": 0, "data": 1, "data.path": 1, "split.fold": 3, "seed": 4}
    varied = sorted(swept, key=lambda key: order.get(key, 2))
    named = [*varied, *(key for key in _ALWAYS_NAMED if flat.get(key) != AUTO or key == "algo")]
    words = (bare.get(key) or f"{key}={terminal.short(flat[key])}" for key in named if key in flat | bare)
    return " ".join(dict.fromkeys(words))


@dataclass
class Job:
    """One job while it runs: it trains, writes its folder and logs its MLflow run."""

    launch: Launch
    spec: Spec
    folder: folders.JobFolder
    prefix: str
    result: Result
    stop: stopping.Stop
    tracking: bool = True  # until the store fails us
    sent_epochs: int = 0
    sent_at: float = 0.0
    shown_error: str | None = None  # for the terminal, with the data that the result leaves out
    request: Request | None = None  # once training starts
    column_names: set[str] | None = None  # once a message needs them

    def run(self) -> None:
        request = self._prepare()
        repeat = self.launch.rerun or not self.launch.sweeping
        if (self.launch.id, _CANNOT_LOG) in _said:  # MLflow is slow to find that a server is still down
            self._track(lambda _: store.probe(self.launch.uri))
        if isinstance(request, Request) and not repeat and self._skip():
            return
        terminal.say(f"{self.prefix}{self.result.name}")
        with self.launch.outbox.add(self.result, self.folder.path, repeat) as entry:
            try:
                self.result.run_id = self._track(lambda tracker: tracker.start(self.result, entry.attempt))
                if isinstance(request, BaseException):
                    raise request
                self._train(request)
                self.result.status = "finished"
            except KeyboardInterrupt:
                self.result.stop_reason = "interrupted"
            except (Exception, SystemExit) as error:
                self._fail(error)
            with self.stop.deferred():
                self._close()
                if self.tracking and self.result.run_id:
                    entry.close()

    def _prepare(self) -> Request | BaseException:
        """Build the request, and the key by which a repeat of the job is recognised.

        An error is returned, not raised, so that the job can first start the run that it marks as FAILED.
        """
        result = self.result
        working_folder = self.launch.working_folder
        paths = {key: str(working_folder / str(path)) for key in keys.PATHS if (path := self.spec.keys[key])}
        flat = (
            self.spec.keys if Path.cwd() == working_folder else self.spec.keys | paths
        )  # under hydra.job.chdir
        try:
            with chdir(working_folder):
                request = Request.of(flat, self.spec.objects)
                result.versions = identity.versions(request.plugin_objects)
                result.params["data.fingerprint"] = fingerprint(request.data, request.split)
                if "refit" in flat:
                    result.params["refit"] = request.refits(self.launch.jobs == 1)
            return request
        except (Exception, SystemExit) as error:
            return error
        finally:
            result.job_key = identity.digest([result.params, result.versions, bool(self.launch.scheduler)])
            result.params |= paths

    def _skip(self) -> bool:
        """Take over the result of an identical job that finished before. Return whether there was one."""
        outbox = self.launch.outbox
        draft = self.folder.draft
        earlier = self._track(lambda tracker: resume.take_over(tracker, outbox, self.result, draft))
        if earlier is None:
            for taken in draft.iterdir():  # of a download that did not end
                taken.unlink()
            return False
        self.result = earlier
        self.folder.publish(earlier)
        terminal.say(f"{self.prefix}{earlier.name}: skipped, finished before; {terminal.outcome(earlier)}")
        return True

    def _train(self, request: Request) -> None:
        self.sent_at = time.monotonic()
        self.request = request
        with (
            terminal.plain_warnings(self.prefix, self._shown) as warned,
            terminal.progress(self.prefix, alone=self.launch.in_driver) as (show_epoch, show_trial),
        ):
            observers = [self._observe, show_epoch, self.stop.check]
            try:
                Training(
                    request, self.launch, self.result, self.folder.draft, observers, show_trial, self._note
                ).run()
            finally:
                self.result.warnings = [redaction.message(text, self._names()) for text in list(warned)]

    def _names(self) -> set[str]:
        """Return what a stored message may quote: the columns' names, and the values of the settings."""
        names = redaction.strings_in(self.spec.requested)
        if self.request and self.column_names is None and "train_rows" in self.result.metrics:  # it was read
            self.column_names = set()
            with suppress(SlfnError, OSError), chdir(self.launch.working_folder):
                self.column_names = self.request.column_names()
        return names | (self.column_names or set())

    def _shown(self, text: str) -> str:
        """Return a line as it may be printed. A launcher's log is stored, so it holds none of the data."""
        return redaction.message(text, self._names()) if self.launch.logs_to_files else text

    def _observe(self, epoch: Epoch) -> None:
        """Record an epoch, and send the learning curves to MLflow from time to time."""
        self.result.history.append(dict(vars(epoch)))
        if time.monotonic() - self.sent_at >= CURVE_SECONDS:
            self._track(lambda tracker: tracker.log_curves(self.result, self.sent_epochs))
            self.sent_epochs = len(self.result.history)
            self.sent_at = time.monotonic()

    def _note(self, topic: str, lines: list[str]) -> None:
        """Print notes on the data, once for all the seeds and folds of a data set."""
        if self.launch.logs_to_files:  # the notes show categories and values, and the log is stored
            return
        flat = self.spec.requested
        data = [flat[key] for key in flat if key.startswith(("data", "split")) and key != "split.fold"]
        if _is_first_mention(self.launch, topic, repr(data)):
            for line in lines:
                terminal.say(f"  {line}")

    def _fail(self, error: BaseException) -> None:
        """Record an error in the result, without the user's data."""
        names = self._names()
        pointer = ""
        if not isinstance(error, SlfnError):  # a fault in code, perhaps a plugin's
            with suppress(OSError):
                (self.folder.draft / TRACEBACK).write_text(redaction.error_traceback(error, names), "utf-8")
                pointer = f" (the traceback is in {terminal.short_path(self.folder.path / TRACEBACK)})"
        self.result.status = "failed"
        self.result.error = redaction.error_line(error, names) + pointer
        if not self.launch.logs_to_files:
            self.shown_error = credentials.redact(terminal.one_line(error)) + pointer

    def _close(self) -> None:
        """Write the folder, and then complete the MLflow run, which can always be delivered later."""
        result = self.result
        result.ended = time.time()
        try:
            self.folder.publish(result)
        except (SlfnError, OSError) as error:
            result.status = "failed"
            result.error = result.error or str(error)
            result.files = {}
        if result.run_id:
            self._track(lambda tracker: tracker.finish(result, self.folder.path, self.sent_epochs))
        if result.status == "failed":
            kept = " The best model so far is saved." if MODEL in result.files else ""
            if MODEL in result.earlier_files:
                kept = f" The {MODEL} in its folder is an earlier job's."
            terminal.complain(f"{self.prefix}FAILED: {self.shown_error or result.error}{kept}")
        elif result.status == "killed":
            saved = "the best model so far is saved" if MODEL in result.files else "no model yet"
            terminal.complain(f"{self.prefix}KILLED: {saved}")
        else:
            terminal.say(f"{self.prefix}{terminal.outcome(result)}")

    def _track(self, action: Callable[[Tracker], T]) -> T | None:
        """Call the tracker, and return None if it fails.

        Training never depends on the store, so after one failure this job leaves it alone.
        """
        try:
            return action(self.launch.tracker()) if self.tracking else None
        except Exception as error:
            self.tracking = False
            if _is_first_mention(self.launch, _CANNOT_LOG):
                terminal.complain(
                    f"{self.prefix}Warning: cannot log to {store.shown(self.launch.uri)} "
                    f"({store.cause(error)}). Training goes on, and the results stay on disk."
                )
            return None


def _objective(result: Result) -> float:
    """Return the validation metric as the cost that a sweeper minimises."""
    metric = result.searched_metric
    return metrics.cost(metric, result.metrics.get(f"val_{metric}", math.nan))


@command_environment()  # a worker may be older than the command
def run_job(launch: Launch, spec: Spec, place: Place) -> float:
    """Run one job, and return its validation metric as a cost, or infinity if it did not finish."""
    if not launch.in_driver:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # between jobs: a dying worker takes the others along
        if launch.should_stop():
            return math.inf
    prefix = f"[{place.number + 1}/{launch.jobs}] " if launch.jobs > 1 else ""
    result = Result(
        name=_name(spec, launch.swept),
        params=dict(spec.requested),
        requested=spec.requested,
        preset=spec.preset,
        sweep=launch.folder.name,
        launch=launch.id,
        started=time.time(),
        command=list(launch.command),
    )
    with (
        stopping.on_signals() as stop,
        nullcontext() if launch.in_driver else stopping.watching(launch.should_stop),
    ):
        try:
            with folders.job_folder(place.folder, place.configs, launch.sweeping) as folder:
                job = Job(launch, spec, folder, prefix, result, stop)
                job.run()
                result = job.result
        except KeyboardInterrupt:
            stop.signal = stop.signal or signal.SIGINT
        except (SlfnError, OSError) as error:  # the folder itself cannot be written
            result.status = "failed"
            terminal.complain(f"{prefix}FAILED: {terminal.one_line(error)}")
    if launch.in_driver and (stop.signal or result.status == "killed"):
        raise stopping.Stopped(stop.signal or signal.SIGINT)
    return _objective(result) if result.status == "finished" else math.inf
