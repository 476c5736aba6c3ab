"""One job from start to end. Whatever goes wrong inside becomes its result, and costs the sweep nothing."""

import math
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from slfn.core.training import Epoch
from slfn.data.loading import fingerprint
from slfn.errors import SlfnError
from slfn.experiment.config import keys, request
from slfn.experiment.run import identity, resume, stopping, terminal
from slfn.experiment.run.launch import Launch
from slfn.experiment.run.result import MODEL, RESULT, Result
from slfn.experiment.run.training import train_and_score
from slfn.experiment.tracking import store
from slfn.experiment.tracking.tracker import Tracker

CURVE_SECONDS = 10  # between sendings of the curves while training
_ALWAYS_NAMED = ("hidden", "seed")
_noted: set[tuple[str, ...]] = set()  # a sweep describes its data once

T = TypeVar("T")


def _name(flat: dict[str, Any], swept: list[str]) -> str:
    """Such as `wa_usa digits hidden=128 seed=0`, with whatever else the sweep varies."""
    data = Path(str(flat["data.path"])).name if flat["data.path"] else flat["data"]
    named = dict.fromkeys(key for key in (*swept, *_ALWAYS_NAMED) if key in flat)
    rest = sorted(named.keys() - {"algo", "data", "data.path"}, key=lambda key: (key == "seed", key))
    return " ".join([flat["algo"], data, *(f"{key}={terminal.short(flat[key])}" for key in rest)])


@dataclass
class Job:
    launch: Launch
    control: keys.Control
    folder: Path
    prefix: str
    result: Result
    stop: stopping.Stop
    tracking: bool = True  # until the store fails us
    sent: int = 0  # epochs that the store has
    sent_at: float = 0.0

    def run(self) -> None:
        asked = self._prepare()
        repeat = self.control.rerun or not self.launch.sweeping
        self._track(lambda _: store.probe(self.launch.uri))
        for stale in (RESULT, MODEL):
            (self.folder / stale).unlink(missing_ok=True)
        if isinstance(asked, request.Request) and not repeat and self._skip():
            return
        terminal.say(f"{self.prefix}{self.result.name}")
        with self.launch.outbox.file(self.result, self.folder, repeat) as slip:
            try:
                self.result.run_id = self._track(lambda tracker: tracker.start(self.result, slip.attempt))
                if isinstance(asked, BaseException):
                    raise asked
                self._train(asked)
                self.result.status = "finished"
            except KeyboardInterrupt:
                self.result.stop_reason = "interrupted"
            except (Exception, SystemExit) as error:
                self._fail(error)
            with self.stop.deferred():
                self._close()
                if self.tracking and self.result.run_id:
                    slip.close()

    def _prepare(self) -> request.Request | BaseException:
        """A job that is refused still gets its FAILED run, so the refusal waits until there is one."""
        result = self.result
        try:
            asked = request.Request.of(result.requested)
            result.versions = identity.versions(result.requested)
            result.params["data.fingerprint"] = fingerprint(asked.data)
            return asked
        except (Exception, SystemExit) as error:
            return error
        finally:
            result.job_key = identity.digest([result.params, result.versions, bool(self.control.scheduler)])

    def _skip(self) -> bool:
        outbox = self.launch.outbox
        earlier = self._track(lambda tracker: resume.take_over(tracker, outbox, self.result, self.folder))
        if earlier:
            self.result = earlier
            earlier.write(self.folder)
            terminal.say(
                f"{self.prefix}{earlier.name}: skipped, finished before; {terminal.outcome(earlier)}"
            )
        return earlier is not None

    def _train(self, asked: request.Request) -> None:
        self.sent_at = time.monotonic()
        with (
            terminal.plain_warnings(self.prefix) as self.result.warnings,
            terminal.progress(self.prefix, alone=self.launch.in_driver) as show,
        ):
            observers = [self._observe, show, self.stop.check]
            train_and_score(asked, self.control.scheduler, self.result, self.folder, observers, self._note)

    def _observe(self, epoch: Epoch) -> None:
        self.result.history.append(dict(vars(epoch)))
        if time.monotonic() - self.sent_at >= CURVE_SECONDS:
            self._track(lambda tracker: tracker.log_curves(self.result, self.sent))
            self.sent, self.sent_at = len(self.result.history), time.monotonic()

    def _note(self, lines: list[str]) -> None:
        if (note := (self.launch.id, *lines)) not in _noted:
            _noted.add(note)
            for line in lines:
                terminal.say(f"  {line}")

    def _fail(self, error: BaseException) -> None:
        self.result.status, self.result.error = "failed", terminal.one_line(error)
        if not isinstance(error, SlfnError):  # a fault in code, perhaps a plugin's
            with suppress(OSError):
                (path := self.folder / "traceback.txt").write_text("".join(traceback.format_exception(error)))
                self.result.error += f" (the traceback is in {terminal.short_path(path)})"

    def _close(self) -> None:
        """The disk first: a result that is there can always be delivered later."""
        result = self.result
        result.ended = time.time()
        try:
            result.write(self.folder)
        except SlfnError as error:
            result.status, result.error = "failed", result.error or str(error)
        if result.run_id:
            self._track(lambda tracker: tracker.finish(result, self.folder, self.sent))
        if result.status == "failed":
            terminal.complain(f"{self.prefix}FAILED: {result.error}")
        elif result.status == "killed":
            saved = "the best model so far is saved" if (self.folder / MODEL).exists() else "no model yet"
            terminal.complain(f"{self.prefix}KILLED: {saved}")
        else:
            terminal.say(f"{self.prefix}{terminal.outcome(result)}")

    def _track(self, action: Callable[[Tracker], T]) -> T | None:
        """Training never depends on the store. After one failure, this job leaves it alone."""
        try:
            return action(self.launch.tracker()) if self.tracking else None
        except Exception as error:
            self.tracking = False
            terminal.complain(
                f"{self.prefix}Warning: cannot log to {store.shown(self.launch.uri)} ({store.cause(error)}). "
                "Training goes on, and the result stays on disk."
            )
            return None


def _new_job(launch: Launch, config: DictConfig, stop: stopping.Stop) -> Job:
    hydra, flat = HydraConfig.get(), launch.requested(config)
    result = Result(
        name=_name(flat, launch.swept),
        params=dict(flat),
        requested=flat,
        preset=hydra.runtime.choices.get("experiment"),
        sweep=launch.folder.name,
        launch=launch.id,
        started=time.time(),
    )
    prefix = f"[{hydra.job.num + 1}/{launch.jobs}] " if launch.jobs > 1 else ""
    return Job(launch, request.control(config), Path(hydra.runtime.output_dir), prefix, result, stop)


def run_job(launch: Launch, config: DictConfig) -> float | None:
    """Hydra's task function. Returns the validation error, or infinity if the job did not finish."""
    if not launch.in_driver:
        signal.signal(
            signal.SIGINT, signal.SIG_IGN
        )  # between jobs: a worker that dies takes the others along
        if launch.should_stop():
            return math.inf
    with (
        stopping.on_signals() as stop,
        nullcontext() if launch.in_driver else stopping.watching(launch.should_stop),
    ):
        job = _new_job(launch, config, stop)
        try:
            job.run()
        except KeyboardInterrupt:
            stop.signal = stop.signal or signal.SIGINT
        except (SlfnError, OSError) as error:  # the folder itself cannot be written
            job.result.status = "failed"
            terminal.complain(f"{job.prefix}FAILED: {terminal.one_line(error)}")
    if launch.in_driver and (stop.signal or job.result.status == "killed"):
        raise stopping.Stopped(stop.signal or signal.SIGINT)
    return job.result.metrics.get("val_error") if job.result.status == "finished" else math.inf
