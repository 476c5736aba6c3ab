"""What every reader gives: a file's columns, and its rows in chunks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from slfn.core.rows.blocks import CHUNK_ROWS, Chunk, LocalSource, through
from slfn.errors import SlfnError

MAX_COLUMNS = 50_000


@dataclass(frozen=True)
class Request:
    """Which columns are wanted, by position. A reader may give the others too."""

    text: frozenset[int] = frozenset()  # to be left as they are spelt
    only: tuple[int, ...] | None = None
    lean: bool = True  # spend temporary files to save memory


@dataclass(frozen=True)
class Known:
    """What is known of a file before it is opened."""

    names: tuple[str, ...] = ()  # of columns that it may have
    inputs: int | None = (
        None  # set if a model or a training file has settled the inputs: other names are extra
    )


@dataclass(frozen=True)
class Table:
    """`read` gives chunks of CHUNK_ROWS rows. A frame's index holds the row numbers that the user sees."""

    path: Path
    description: str
    names: list[str]
    read: Callable[[Request], LocalSource]
    size: int | None = None  # roughly, in bytes of memory; None if the file cannot be streamed
    named: bool = True  # False: the names are positions
    parsed: bool = False  # every cell is text, so reading is slow and types are guessed
    matrix: bool = False  # X is an array, not a frame
    labels: list[str] = field(default_factory=list)  # targets that the format keeps apart, in y
    image_shape: tuple[int, int] | None = None

    def renamed(self, names: list[str]) -> "Table":
        if names == self.names:
            return self

        def rename(chunk: Chunk) -> Chunk:
            return replace(chunk, X=chunk.X.set_axis(names, axis=1))

        return replace(
            self, names=names, read=lambda request: self.read(replace(request, only=None)).map(rename)
        )


def positional_names(count: int) -> list[str]:
    return list(map(str, range(count)))


def unlabelled(start: int, X: Any) -> Chunk:
    return Chunk(start, X, np.empty((X.shape[0], 0)))


def numbered(blocks: Iterable[Any]) -> Iterator[Chunk]:
    return (unlabelled(index * CHUNK_ROWS, block) for index, block in enumerate(blocks))


def kept_on_disk(rows: LocalSource) -> Callable[[], Iterator[Any]]:
    """Read the rows once into temporary files, and return what reads them back."""
    kept = rows.cached()
    return lambda: (through(kept.steps, item) for item in kept.read())


def check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise SlfnError(
            f"{path} has {columns:,} columns, and a table may have {MAX_COLUMNS:,}. Use NPZ or LIBSVM."
        )
