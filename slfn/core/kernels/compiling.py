"""How a kernel is declared, compiled and cached."""

import hashlib
import re
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core.caching import FunctionCache

# Fused multiply-adds only: the other fast-math flags would let the compiler drop a NaN.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
INLINED: Any = {**OPTIONS, "forceinline": True}
_WAITING: dict[str, dict[Any, list[Any]]] = defaultdict(dict)
_LOADING = threading.Lock()


class _OptionalCache(FunctionCache):
    """A disk cache that is full or damaged costs a compilation. Numba's own ends the fit."""

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # whatever unpickling raises on a file that is cut short
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(Exception):  # saving reads the index too
            super().save_overload(sig, data)


def with_disk_cache(fn: Callable[..., Any]) -> Any:
    compiled = njit(**OPTIONS)(fn)
    with suppress(RuntimeError, OSError):  # no folder is writable, so there can be no disk cache
        compiled._cache = _OptionalCache(fn)  # as `cache=True` does with Numba's own
    return compiled


@cache
def _digest(module: str) -> str:
    """Of a file of kernels and those it imports: Numba's disk cache misses an edit to a callee elsewhere."""
    source = Path(__file__).with_name(f"{module}.py").read_text("utf-8")
    imported = re.findall(rf"^from {__package__}\.(\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()[:8]


def _type(argument: Any, real: Any, given: Any) -> Any:
    if not isinstance(argument, str):
        fields = argument.__annotations__.values()
        return types.NamedTuple([_type(field.__metadata__[0], real, given) for field in fields], argument)
    if argument[0] not in "123":
        return getattr(types, argument)
    form, _, element = argument.partition(":")
    layout: Any = "A" if "s" in form else "C"
    kind = given if element == "input" else getattr(types, element or str(real))
    return types.Array(kind, int(form[0]), layout, readonly="w" not in form)


def kernel(*arguments: Any, group: str = "core") -> Callable[[Callable[..., Any]], Any]:
    """Compile for both precisions.

    "1" is a vector, "2" a matrix and "3" a stack of them; "w" if written to, "s" if its rows may lie
    apart. Other words are types. A named tuple's fields are annotated with the same words.
    """

    def decorate(fn: Callable[..., Any]) -> Any:
        fn.__qualname__ += f"_{_digest(fn.__module__.rpartition('.')[2])}"
        compiled = with_disk_cache(fn)
        precisions = (types.float32, types.float64)
        _WAITING[group][compiled] = [
            tuple(_type(argument, real, given) for argument in arguments)
            for real in precisions
            for given in precisions
        ]
        return compiled

    return decorate


def load(group: str = "core") -> None:
    """Compile a group's kernels and the core's, or read them from the disk cache, so no timed region does."""
    if not _WAITING[group]:
        return
    with _LOADING:
        for waiting in _WAITING["core"], _WAITING[group]:
            for compiled, signatures in list(waiting.items()):
                for signature in dict.fromkeys(signatures):
                    compiled.compile(signature)
                del waiting[compiled]
                compiled.disable_compile()
