"""How a kernel is declared, compiled and cached."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import njit, types

# Fused multiply-adds only: the other fast-math flags would let the compiler drop a NaN.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
INLINED: Any = {**OPTIONS, "forceinline": True}
_SIGNATURES: dict[Any, list[Any]] = {}


def kernel(*arguments: str) -> Callable[[Callable[..., Any]], Any]:
    """Compile for both precisions.

    "2" is a matrix and "1" a vector, "w" if written to, "s" if its rows may lie apart; others are types.
    """

    def spelt(argument: str, real: Any) -> Any:
        if argument[0] not in "12":
            return getattr(types, argument)
        form, _, element = argument.partition(":")
        layout: Any = "A" if "s" in form else "C"
        return types.Array(
            getattr(types, element or str(real)), int(form[0]), layout, readonly="w" not in form
        )

    def decorate(fn: Callable[..., Any]) -> Any:
        try:
            compiled = njit(cache=True, **OPTIONS)(fn)
        except RuntimeError:  # no folder is writable, so there can be no disk cache
            compiled = njit(**OPTIONS)(fn)
        precisions = (types.float32, types.float64)
        _SIGNATURES[compiled] = [
            tuple(spelt(argument.replace("input", str(given)), real) for argument in arguments)
            for real in precisions
            for given in precisions
        ]
        return compiled

    return decorate


@cache
def load() -> None:
    """Compile every kernel, or read it from the disk cache, so that no timed region does."""
    for compiled, signatures in _SIGNATURES.items():
        for signature in dict.fromkeys(signatures):
            compiled.compile(signature)
        compiled.disable_compile()
