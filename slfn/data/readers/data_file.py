"""The interface of the readers: each opens a file as a `DataFile`, whose rows come in chunks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from slfn.core.rows.blocks import CHUNK_ROWS, Chunk, LocalSource, through
from slfn.data.columns.names import positional_names
from slfn.data.columns.origin import Origin, Reading
from slfn.data.config import ReadingOptions
from slfn.errors import SlfnError

MAX_COLUMNS = 50_000
CHUNK_CELLS = 2**21

Matrix: TypeAlias = np.ndarray | sp.csr_matrix


@dataclass(frozen=True)
class Expected:
    """The columns that a file is expected to have, which help to find its header."""

    names: tuple[str, ...] = ()
    inputs: int | None = None  # the number of input columns, if a model or a training file has settled it


@dataclass(frozen=True)
class ReadPlan:
    """Options for one reading of a file's rows."""

    as_spelt: frozenset[int] = frozenset()  # the columns that must not be turned into numbers
    streamed: bool = True  # spend temporary files to save memory
    empty_records: bool = False  # keep the rows whose cells are all empty


@dataclass(frozen=True)
class DataFile:
    """An opened file: its columns, and a function that reads its rows.

    The index of each frame holds the row numbers that the user sees.
    """

    path: Path
    description: str
    names: list[str]
    read: Callable[[ReadPlan], LocalSource]
    size: int | None = None  # roughly, in bytes of memory; None if the file cannot be streamed
    named: bool = True  # False: the names are positions
    textual: bool = False  # every cell is text, so reading is slow and types are guessed
    matrix: bool = False  # X is an array, not a frame
    target_names: list[str] = field(default_factory=list)  # targets that the format keeps apart, in y
    image_shape: tuple[int, int] | None = None
    declared: dict[str, Reading] = field(default_factory=dict)  # the readings that its schema declares
    text: frozenset[str] = frozenset()  # the columns that its schema calls strings
    decimal: str | None = None  # the decimal mark, if the format fixes it
    semicolons: bool = False
    empty_rows: int = 0  # the number between the records of a sheet

    def origin(self, options: ReadingOptions) -> Origin:
        """Combine what the file and the options say about how to read its cells."""
        return Origin(
            file=str(self.path),
            decimal=self.decimal or options.given("decimal"),
            semicolons=self.semicolons,
            date_order=options.given("date_order"),
            missing=options.missing_words,
            readings=self.declared,
        )

    def with_columns(self, positions: list[int], names: list[str]) -> "DataFile":
        """Return a file of just the columns at these positions, as frames, under these names."""

        def read(plan: ReadPlan) -> LocalSource:
            as_spelt = frozenset(positions[index] for index in plan.as_spelt)
            return self.read(replace(plan, as_spelt=as_spelt)).map(
                partial(_select_columns, positions=positions, names=names)
            )

        return replace(self, names=names, read=read)


def _select_columns(chunk: Chunk, positions: list[int], names: list[str]) -> Chunk:
    frame = chunk.X if isinstance(chunk.X, pd.DataFrame) else pd.DataFrame(chunk.X, chunk.numbers)
    return replace(chunk, X=frame.iloc[:, positions].set_axis(names, axis=1))


def chunk_rows(columns: int) -> int:
    """Return the number of rows in a chunk, which is lower for a wide table."""
    return min(CHUNK_ROWS, max(CHUNK_CELLS // max(columns, 1), 1))


def unlabelled(start: int, X: Matrix | pd.DataFrame, weights: np.ndarray | None = None) -> Chunk:
    return Chunk(start, X, np.empty((X.shape[0], 0)), weights)


def numbered(frames: Iterable[pd.DataFrame]) -> Iterator[Chunk]:
    """Wrap frames as chunks without targets, and number their rows from 0."""
    start = 0
    for frame in frames:
        yield unlabelled(start, frame)
        start += len(frame)


def matrix_file(path: Path, description: str, X: Matrix, y: np.ndarray, target_names: list[str]) -> DataFile:
    """Wrap a matrix and its targets, which are in memory already, as a file."""
    starts = range(0, len(y), CHUNK_ROWS)
    chunks = [Chunk(start, X[start : start + CHUNK_ROWS], y[start : start + CHUNK_ROWS]) for start in starts]
    names = [] if sp.issparse(X) else positional_names(X.shape[1])
    source = LocalSource(lambda: chunks)
    return DataFile(
        path, description, names, lambda _: source, named=False, matrix=True, target_names=target_names
    )


def records_of(file: DataFile, plan: ReadPlan) -> LocalSource:
    """Return a file's chunks, ready for several passes: in memory, unless they are streamed."""
    records = file.read(plan)
    if plan.streamed:
        return records.cached() if file.textual else records
    is_mapped = file.matrix and records.place == "disk"
    chunks = [replace(chunk, X=chunk.X.copy()) if is_mapped else chunk for chunk in records.results()]
    return LocalSource(partial(iter, chunks))


def kept_on_disk(rows: LocalSource) -> Callable[[], Iterator]:
    """Read the rows once into temporary files, and return a function that reads them back."""
    kept = rows.cached()
    return lambda: (through(kept.steps, item) for item in kept.read())


def check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise SlfnError(
            f"{path} has {columns:,} columns, and a table may have {MAX_COLUMNS:,}. Use NPZ or LIBSVM."
        )
