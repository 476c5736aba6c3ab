"""Write a table of predictions in chunks, in the format that its extension says."""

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
    """Refuse an output that would replace one of the files being read, or whose format is unknown."""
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
    """Yield a function that writes rows. The file appears whole or not at all."""
    separator = _SEPARATORS.get(path.suffix.lower())
    with (
        atomic_write(path) as file,
        _text_writer(file, header, separator) if separator else _parquet_writer(file, header) as write,
    ):
        yield write


@contextmanager
def _text_writer(file: BinaryIO, header: list[str], separator: str) -> Iterator[Write]:
    def write(columns: list[np.ndarray]) -> None:
        frame = pd.DataFrame(dict(enumerate(map(_escape_formulas, columns))))
        file.write(frame.to_csv(sep=separator, header=False, index=False, lineterminator="\n").encode())

    write([np.array([name]) for name in header])
    yield write


def _escape_formulas(column: np.ndarray) -> np.ndarray:
    """Put an apostrophe before a label that a spreadsheet would run, but not before a number or a sign."""

    def as_text(label: str) -> str:
        harmless = not label.strip("+-") or re.match(PLAIN_NUMBER, label, re.IGNORECASE)
        return "'" + label if label.lstrip().startswith(("=", "+", "-", "@")) and not harmless else label

    if column.dtype.kind not in "OU":
        return column
    labels, index = np.unique(column.astype(str), return_inverse=True)
    return np.array([as_text(label) for label in labels.tolist()], object)[index]


@contextmanager
def _parquet_writer(file: BinaryIO, header: list[str]) -> Iterator[Write]:
    writers: list[pq.ParquetWriter] = []  # the first rows give the schema

    def write(columns: list[np.ndarray]) -> None:
        table = pa.table(columns, header)
        if not writers:
            writers.append(stack.enter_context(pq.ParquetWriter(file, table.schema)))
        writers[0].write_table(table)

    with ExitStack() as stack:
        yield write
        if not writers:
            write([np.empty(0) for _ in header])
