"""The thread pool. Each thread runs single-threaded BLAS and kernels that release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice, repeat
from typing import Any

_threads: ContextVar[int] = ContextVar("threads", default=1)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _asked_threads() -> int:
    """Read the environment's thread limit, for a BLAS that cannot be asked, such as macOS's Accelerate."""
    limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"))
    return next((int(limit) for limit in limits if limit.isdecimal() and int(limit)), os.cpu_count() or 1)


def _set_blas_threads(counts: Iterable[int]) -> None:
    # Once a thread has set a number, threadpoolctl 3.8 ignores the others until that one leaves a `with`.
    with _no_limits():
        for library, count in zip(_blas().lib_controllers, counts, strict=False):
            library.set_num_threads(count)


@cache
def _no_limits() -> Any:
    return _blas().select(user_api="none").limit(limits=None)


class _SingleThreadedBlas:
    """Holds BLAS, which is process-wide, to one thread for as long as any fit or prediction runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[int] = []

    def allowed(self) -> int:
        """Return the number of threads that BLAS has when it is not held to one."""
        with self._lock:
            counts = self._before if self._users else self._counts()
            return min(counts or [_asked_threads()])

    @staticmethod
    def _counts() -> list[int]:
        return [library.num_threads for library in _blas().lib_controllers]

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = self._counts()
                _set_blas_threads(repeat(1))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                _set_blas_threads(self._before)


_single_threaded_blas = _SingleThreadedBlas()


def resolve_threads(threads: int | str) -> int:
    """Return a number of threads. `auto` is BLAS's, which honours OMP_NUM_THREADS and joblib's limits."""
    return _single_threaded_blas.allowed() if threads == "auto" else int(threads)


@contextmanager
def use_threads(threads: int | str) -> Iterator[None]:
    """Run the passes inside on this many threads."""
    token = _threads.set(resolve_threads(threads))
    try:
        with _single_threaded_blas:
            yield
    finally:
        _threads.reset(token)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process: a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(threads, thread_name_prefix="slfn")


@contextmanager
def helped_by(helper: Callable[[], None]) -> Iterator[None]:
    """Run `helper` beside the block, if a thread is free. The block must not need it, and must end it."""
    threads = _threads.get()
    future = _pool(threads, os.getpid()).submit(helper) if threads > 1 else None
    try:
        yield
    finally:
        if future and not future.cancel():
            future.result()


def ordered_map(fn: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Map a function on the thread pool, in order, with few items in flight so that memory stays flat."""
    threads = _threads.get()
    rest = iter(items)
    first = list(islice(rest, 2))
    if threads == 1 or len(first) < 2:
        yield from map(fn, chain(first, rest))
        return
    pool = _pool(threads, os.getpid())
    pending: deque[Future[Any]] = deque()
    try:
        for item in chain(first, rest):
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
            pending.append(pool.submit(fn, item))
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
