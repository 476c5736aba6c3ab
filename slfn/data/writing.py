"""Writing a table of results in chunks, in the format that its extension says."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from slfn.data.columns.cells import PLAIN_NUMBER
from slfn.data.config import FORMATS
from slfn.errors import SlfnError
from slfn.files import atomic_write

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}

Write = Callable[[list[np.ndarray]], None]  # takes some rows of every column


def check_output(output: Path, sources: list[Path]) -> None:
    for source in sources:
        if os.path.exists(output) and os.path.exists(source) and output.samefile(source):
            raise SlfnError(
                f"Writing {output} would replace {source}, which is being read. Choose another output."
            )
    if output.suffix.lower() not in (*_SEPARATORS, *FORMATS["parquet"]):
        raise SlfnError(
            f"Predictions cannot be written as {output.suffix}. Give a .csv, .tsv or .parquet file."
        )


@contextmanager
def table_writer(path: Path, header: list[str]) -> Iterator[Write]:
    """The file appears whole or not at all."""
    separator = _SEPARATORS.get(path.suffix.lower())
    with (
        atomic_write(path) as file,
        _text(file, header, separator) if separator else _parquet(file, header) as write,
    ):
        yield write


@contextmanager
def _text(file: BinaryIO, header: list[str], separator: str) -> Iterator[Write]:
    def write(columns: list[np.ndarray]) -> None:
        frame = pd.DataFrame(dict(enumerate(map(_inert, columns))))
        file.write(frame.to_csv(sep=separator, header=False, index=False, lineterminator="\n").encode())

    write([np.array([name]) for name in header])
    yield write


def _inert(column: np.ndarray) -> np.ndarray:
    """A label that a spreadsheet would run as a formula gets an apostrophe. Numbers and bare signs do not."""

    def as_text(label: str) -> str:
        harmless = not label.strip("+-") or re.match(PLAIN_NUMBER, label, re.IGNORECASE)
        return "'" + label if label.lstrip().startswith(("=", "+", "-", "@")) and not harmless else label

    if column.dtype.kind not in "OU":
        return column
    labels, index = np.unique(column.astype(str), return_inverse=True)
    return np.array([as_text(label) for label in labels.tolist()], object)[index]


@contextmanager
def _parquet(file: BinaryIO, header: list[str]) -> Iterator[Write]:
    writers: list[pq.ParquetWriter] = []  # the first rows give the schema

    def write(columns: list[np.ndarray]) -> None:
        table = pa.table(columns, header)
        writers[:] = writers or [stack.enter_context(pq.ParquetWriter(file, table.schema))]
        writers[0].write_table(table)

    with ExitStack() as stack:
        yield write
        if not writers:
            write([np.empty(0) for _ in header])
