"""Orderly stopping: every signal that asks for it becomes one KeyboardInterrupt in the main thread."""

import _thread
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

GRACE_SECONDS = 20  # for saving, during which further signals are ignored
POLL_SECONDS = 0.2
# A closed terminal sends SIGHUP, and submitit SIGUSR2 before a time limit. Windows has only the last three.
_NAMES = ("SIGHUP", "SIGUSR2", "SIGINT", "SIGTERM", "SIGBREAK")


class Stopped(KeyboardInterrupt):
    """A KeyboardInterrupt that knows which signal caused it."""

    def __init__(self, number: int) -> None:
        self.signal = number


class Stop:
    """A signal handler that remembers the signal, since a finaliser or an import can lose an exception."""

    def __init__(self, prepare: Callable[[], None]) -> None:
        self.signal: int | None = None
        self._prepare = prepare
        self._signalled_at = -float("inf")
        self._deferred = False

    def handle(self, number: int, _frame: object) -> None:
        if time.monotonic() - self._signalled_at > GRACE_SECONDS:
            self.signal = number
            self._signalled_at = time.monotonic()
            if not self._deferred:
                self._prepare()
                raise Stopped(number)

    def check(self, *_: object) -> None:
        """Raise `Stopped` if a signal has arrived."""
        if self.signal:
            raise Stopped(self.signal)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Let the block finish, and only remember a signal that arrives during it."""
        self._deferred = True
        try:
            yield
        finally:
            self._deferred = False


def _signals() -> list[signal.Signals]:
    """Return the stopping signals that this thread may handle."""
    if threading.current_thread() is not threading.main_thread():  # only that one may handle them
        return []
    known = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    # Under nohup, a hangup stays ignored.
    return [kind for kind in known if kind.name != "SIGHUP" or signal.getsignal(kind) != signal.SIG_IGN]


@contextmanager
def on_signals(prepare: Callable[[], None] = lambda: None) -> Iterator[Stop]:
    """Turn stopping signals into `Stopped` inside the block. `prepare` runs before it is raised."""
    stop = Stop(prepare)
    before = {number: signal.signal(number, stop.handle) for number in _signals()}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def watching(should_stop: Callable[[], bool]) -> Iterator[None]:
    """Simulate SIGTERM once `should_stop` is true, as a signal cannot reach a job on another machine."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(POLL_SECONDS):
            if should_stop():
                _thread.interrupt_main(signal.SIGTERM)
                return

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
