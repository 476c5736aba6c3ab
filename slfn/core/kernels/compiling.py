"""Decorators that compile a kernel with Numba on its first call, and cache the result on disk."""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile

from slfn.core.clock import TIME

_IMPORT_ROOT = Path(__file__).parents[3]  # the folder that holds the package slfn
# Fused multiply-adds only: the other fast-math flags would let the compiler drop a NaN.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
# For functions that only kernels call: their Python wrapper often takes longer to compile than they do.
INNER: Any = {**OPTIONS, "no_cpython_wrapper": True}
INLINED: Any = {**INNER, "forceinline": True}


class _ClockStopper(event.Listener):
    """Stops the training clock while Numba compiles any function, including a plugin's."""

    def on_start(self, _: object) -> None:
        TIME.stop()

    def on_end(self, _: object) -> None:
        TIME.resume()


event.register("numba:compiler_lock", _ClockStopper())


@cache
def _announce_compilation() -> None:
    logging.getLogger("slfn").warning(
        "Compiling for this processor. Later runs of this kind will not need to."
    )


class _CheckedCacheFile(IndexDataCacheFile):
    """Numba's cache files, each of which also records what it was compiled for.

    Numba writes its index first and reuses file names. After a failed write, or a race between two
    processes, the index can therefore point at the code for other argument types.
    """

    def save(self, key: object, data: object) -> None:
        super().save(key, (self._identity(key), data))

    def load(self, key: object) -> object:
        entry = super().load(key)
        if entry is None:
            return None
        identity, data = entry
        return data if identity == self._identity(key) else None

    def _identity(self, key: object) -> tuple[object, ...]:
        return self._version, self._source_stamp, key


class _OptionalCache(FunctionCache):
    """A disk cache that costs one compilation when it is full or damaged, where Numba's own would raise."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedCacheFile(self.cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            compiled = super().load_overload(sig, target_context)
            if compiled:
                return compiled
        except Exception:  # whatever unpickling raises on a file that is cut short
            with suppress(OSError):
                self.flush()
        _announce_compilation()
        return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(Exception):  # saving reads the index too
            super().save_overload(sig, data)


def with_disk_cache(function: Callable[..., Any]) -> Any:
    """Compile a function with Numba, and cache it on disk if some folder is writable."""
    compiled = njit(**OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable, so there can be no disk cache
        compiled._cache = _OptionalCache(function)  # as `cache=True` does with Numba's own
    return compiled


@cache
def _digest(module: str) -> str:
    """Hash the source of a module of kernels, and of the kernel modules that it imports."""
    source = (_IMPORT_ROOT / f"{module.replace('.', '/')}.py").read_text("utf-8")
    imported = re.findall(r"^from (slfn\.\w+\.kernels\.\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()[:8]


def kernel(function: Callable[..., Any]) -> Any:
    """Declare a compiled function of one of slfn's `kernels` packages that Python calls."""
    # Numba's cache misses an edit to a callee in another file, so the cached name carries a hash of them all.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    return with_disk_cache(function)
