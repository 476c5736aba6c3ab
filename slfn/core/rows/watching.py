"""Reporting how far each pass over rows on disk has come, since such a pass can take minutes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import TypeVar

Item = TypeVar("Item")
PassObserver = Callable[[int, int], None]  # is told the pass's number, and how many blocks it has read

_watcher: ContextVar[tuple[PassObserver, Iterator[int]] | None] = ContextVar("watcher", default=None)


@contextmanager
def watching_passes(observer: PassObserver) -> Iterator[None]:
    """Tell the observer of each block that is read from disk inside. Passes are numbered from 1."""
    token = _watcher.set((observer, count(1)))
    try:
        yield
    finally:
        _watcher.reset(token)


def watched(blocks: Iterable[Item]) -> Iterator[Item]:
    """Yield the blocks of one pass, and report each to the observer, if there is one."""
    watcher = _watcher.get()
    if watcher is None:
        yield from blocks
        return
    observer, pass_numbers = watcher
    pass_number = next(pass_numbers)
    for blocks_read, block in enumerate(blocks, 1):
        observer(pass_number, blocks_read)
        yield block
