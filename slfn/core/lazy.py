"""A dataclass field that is computed on first use, for work that most fits never need."""

from collections.abc import Callable
from typing import Generic, TypeVar

from slfn.core.rows.threads import use_threads

T = TypeVar("T")


class Lazy(Generic[T]):
    """A dataclass field that may be given a function in place of a value. The first read calls it."""

    def __init__(self, default: T | None = None) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, holder: object, value: T | Callable[[], T]) -> None:
        vars(holder)[self._name] = value

    def __get__(self, holder: object, owner: type) -> T:
        value = self._default if holder is None else vars(holder)[self._name]
        if callable(value):
            with use_threads(1):  # BLAS then rounds as it does in a fit
                value = value()
            vars(holder)[self._name] = value
        return value  # type: ignore[return-value]
