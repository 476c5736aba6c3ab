"""Sources of row blocks, and the one way to pass over them: map a function, add the results in order."""

import operator
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from slfn.core.rows.threads import ordered_map
from slfn.core.rows.watching import watched
from slfn.errors import SlfnError

# Every source cuts its rows, and brackets its sums, in the same places. Results therefore agree to the
# last bit between memory, files and clusters, and for any number of threads.
CHUNK_ROWS = 2048
GROUP_CHUNKS = 4
RUN_GROUPS = 8
_MAX_UNCUT_ROWS = 2**18

Combine = Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False)
class Identified:
    """What belongs to some rows besides their values, and follows them through preprocessing.

    `start` names the run of rows within its source, and outlasts any filtering.
    """

    start: int
    _: KW_ONLY
    # Positions among the data's records, from 0. Left out, they count up from `start`.
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    groups: np.ndarray | None = None  # rows with equal values stay on one side of every split
    times: np.ndarray | None = None  # numbers or datetime64: held-out rows come after the training rows
    offsets: np.ndarray | None = None  # rows × outputs, added to the network's outputs: see `AppliedLoss`

    def _number(self, count: int) -> None:
        if not len(self.numbers):
            object.__setattr__(self, "numbers", np.arange(self.start, self.start + count))

    def identity(self, rows: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        """Return the keyword arguments that hand these rows' identity on to another chunk or block."""
        known = {"numbers": self.numbers, "groups": self.groups, "times": self.times, "offsets": self.offsets}
        return {name: values[rows] for name, values in known.items() if values is not None}


@dataclass(frozen=True, eq=False)
class Chunk(Identified):
    """Some rows as the user gave them."""

    X: Any  # an array, a CSR matrix or a DataFrame
    y: np.ndarray  # rows × targets: labels or values
    weights: np.ndarray | None = None

    def __post_init__(self) -> None:
        self._number(len(self.y))

    def take(self, rows: np.ndarray | slice, skipped: int = 0) -> "Chunk":
        """Return some of the rows as a chunk that starts `skipped` rows later."""
        X = self.X.iloc[rows] if hasattr(self.X, "iloc") else rows_of(self.X, rows)
        weights = None if self.weights is None else self.weights[rows]
        return Chunk(self.start + skipped, X, rows_of(self.y, rows), weights, **self.identity(rows))


def rows_of(A: Any, rows: np.ndarray | slice) -> Any:
    """Return A[rows], by NumPy's `take` where that applies: it copies short rows several times as fast."""
    is_listed = type(A) is np.ndarray and isinstance(rows, np.ndarray) and rows.dtype.kind == "i"
    return A.take(rows, axis=0) if is_listed and A.flags.c_contiguous else A[rows]


class RowsLost(SlfnError):
    """A source cannot reach its rows any more."""


class Source(Protocol):
    """A repeatable sequence of items. A function that returns None drops its item, which keeps its place."""

    @property
    def place(self) -> str:
        """Where the rows live: "memory", "disk" or "cluster"."""

    def map(self, fn: Callable[[Any], Any]) -> "Source":
        """Apply `fn` lazily, on every later pass."""

    def cached(self) -> "Source":
        """Compute the items once and keep them."""

    def reduce(self, fn: Callable[[Any], Any], combine: Combine | None = None) -> Any:
        """Combine `fn(item)` over all items, by default with `add`; None if there are none."""

    def first(self, fn: Callable[[Any], Any]) -> Any:
        """Return `fn` of the first item, without reading on; None if there is none."""


def add(a: Any, b: Any) -> Any:
    """Add numbers and arrays in float64, tuples field by field, and anything else with `+`."""
    if isinstance(a, tuple):
        return tuple(map(add, a, b))
    if isinstance(a, np.ndarray | np.floating) and a.dtype == np.float32:
        return np.add(a, b, dtype=np.float64)
    return operator.add(a, b)


def fold(results: Iterable[Any], combine: Combine) -> Any:
    """Combine results from left to right, passing over None."""
    total = None
    for result in results:
        if result is not None:
            total = result if total is None else combine(total, result)
    return total


def _folded_in_runs(results: Iterable[Any], length: int, combine: Combine) -> Iterator[Any]:
    for _, run in groupby(enumerate(results), lambda pair: pair[0] // length):
        yield fold((result for _, result in run), combine)


def through(steps: Iterable[Callable[[Any], Any]], item: Any) -> Any:
    """Apply the steps in turn, until one drops the item."""
    for step in steps:
        if item is None:
            break
        item = step(item)
    return item


@dataclass(frozen=True)
class LocalSource:
    """A source whose items `read` yields on this machine, and which maps them on a thread pool."""

    read: Callable[[], Iterable[Any]]
    place: str = "memory"
    steps: tuple[Callable[[Any], Any], ...] = ()
    whole: Chunk | None = None  # what the items were cut from, if it is small and they are unchanged

    def map(self, fn: Callable[[Any], Any]) -> "LocalSource":
        return LocalSource(self.read, self.place, (*self.steps, fn))

    def results(self) -> Iterator[Any]:
        """Yield every item in order, with None for those that were dropped."""
        items = watched(self.read()) if self.place == "disk" else self.read()
        return ordered_map(lambda item: through(self.steps, item), items)

    def cached(self) -> "LocalSource":
        if self.place == "memory":
            items = list(self.results())
            return LocalSource(lambda: items)
        spill = _Spill(self.results())
        return LocalSource(lambda: range(spill.count), self.place, (spill.load,))

    def reduce(self, fn: Callable[[Any], Any], combine: Combine | None = None) -> Any:
        merge = combine or add
        groups = _folded_in_runs(self.map(fn).results(), GROUP_CHUNKS, merge)
        return fold(_folded_in_runs(groups, RUN_GROUPS, merge), merge)

    def first(self, fn: Callable[[Any], Any]) -> Any:
        results = (through((*self.steps, fn), item) for item in self.read())
        return next((result for result in results if result is not None), None)


def uncut(source: Source) -> Source:
    """Return a source in one piece if possible, for a pass so light that chunks would cost more than it."""
    whole = source.whole if isinstance(source, LocalSource) else None
    return source if whole is None else LocalSource(lambda: [whole])


class _Spill:
    """Items kept in temporary files, so that later passes need no parsing and can come in any order."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="slfn-")
        self.count = 0
        for item in items:
            try:
                with self._path(self.count).open("wb") as file:
                    pickle.dump(item, file, protocol=5)
            except OSError as error:
                raise SlfnError(
                    f"Cannot keep the prepared rows in {tempfile.gettempdir()}: {error.strerror}. "
                    "Point TMPDIR at a disk with room for them."
                ) from error
            self.count += 1

    def _path(self, index: int) -> Path:
        return Path(self._folder.name, str(index))

    def load(self, index: int) -> Any:
        with self._path(index).open("rb") as file:
            return pickle.load(file)


def common_length(rows: dict[str, int]) -> int:
    """Return the number of rows of some named arguments, and refuse them if they disagree."""
    if len(set(rows.values())) > 1:
        counts = ", ".join(f"{name} has {count:,}" for name, count in rows.items())
        raise SlfnError(f"The numbers of rows are inconsistent: {counts}. Give one of each for every row.")
    return next(iter(rows.values()))


def chunks_of(X: Any, y: np.ndarray, weights: np.ndarray | None = None, **identity: Any) -> LocalSource:
    """Cut rows in memory into chunks, without copying them. `identity` sets the fields of `Identified`."""
    whole = Chunk(0, X, y.reshape(len(y), -1), weights, **identity)
    chunks = [whole.take(slice(start, start + CHUNK_ROWS), start) for start in range(0, len(y), CHUNK_ROWS)]
    return LocalSource(lambda: chunks, whole=whole if 0 < len(y) <= _MAX_UNCUT_ROWS else None)
