"""Parquet: one file, or a folder of them with or without Hive partitions."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from slfn.core.rows.blocks import CHUNK_ROWS, LocalSource
from slfn.data.columns.encoding import listed
from slfn.data.readers.opening import files_in, reading
from slfn.data.readers.table import Request, Table, check_width, kept_on_disk, numbered
from slfn.errors import SlfnError

BATCH_CELLS = 2**20
BUFFER_BYTES = 2**16  # per column: without a buffer, Arrow holds a whole row group
BAND_COLUMNS, GROUP_BYTES = 24, 2**26

Parts = list[tuple[str, dict[str, Any]]]  # each file, with the columns that its folders' names give


def open_parquet(path: Path) -> Table:
    files = [str(file) for file in files_in(path)]
    if not files:
        raise SlfnError(
            f"The folder {path} holds no Parquet files. Give a file, or a folder of Parquet files."
        )
    with reading(path, "Parquet", (pa.ArrowException,)):
        hive = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
        dataset = ds.dataset(files, format="parquet", **hive)
        # Only these are kept: the fragments' metadata would grow with the rows.
        parts = [
            (part.path, ds.get_partition_keys(part.partition_expression)) for part in dataset.get_fragments()
        ]
        groups = [size for file in files for size in _row_groups(file)]
    fields = [
        field for field in dataset.schema if not field.name.startswith(("__index_level_", "__null_dask_"))
    ]
    nested = [field.name for field in fields if pa.types.is_nested(field.type)]
    names = [field.name for field in fields if field.name not in nested]
    check_width(path, len(names))

    def read(request: Request) -> LocalSource:
        wanted = names if request.only is None else [names[index] for index in request.only]
        if request.lean and len(wanted) > 2 * BAND_COLUMNS and any(size > GROUP_BYTES for _, size in groups):
            return _in_bands(parts, wanted)
        return LocalSource(lambda: numbered(_recut(_frames(parts, wanted))), "disk")

    description = "Parquet" + (f", {len(files):,} files" if len(files) > 1 else "")
    description += f", without the nested {listed(nested)}" if nested else ""
    return Table(path, description, names, read, 8 * sum(rows for rows, _ in groups) * len(names))


def _row_groups(file: str) -> list[tuple[int, int]]:
    """Each one's rows and bytes."""
    metadata = pq.read_metadata(file)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [(group.num_rows, group.total_byte_size) for group in groups]


def _in_bands(parts: Parts, names: list[str]) -> LocalSource:
    """Arrow holds megabytes for each column of a large row group, so read a few columns at a time."""

    def band(start: int) -> Iterator[pd.DataFrame]:
        return _recut(_frames(parts, names[start : start + BAND_COLUMNS]))

    starts = range(0, len(names), BAND_COLUMNS)
    bands = [kept_on_disk(LocalSource(partial(band, start), "disk")) for start in starts]

    def frames() -> Iterator[pd.DataFrame]:
        return (pd.concat(pieces, axis=1) for pieces in zip(*(read() for read in bands), strict=True))

    return LocalSource(lambda: numbered(frames()), "disk")


def _frames(parts: Parts, names: list[str]) -> Iterator[pd.DataFrame]:
    batch_rows = CHUNK_ROWS * min(max(BATCH_CELLS // (CHUNK_ROWS * max(len(names), 1)), 1), 32)
    for path, keys in parts:
        with (
            reading(Path(path), "Parquet", (pa.ArrowException,)),
            pq.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False) as file,
        ):
            stored = set(file.schema_arrow.names)
            if lacking := [name for name in names if name not in stored and name not in keys]:
                raise SlfnError(
                    f"{path} lacks {listed(lacking)}. Give every file in the folder the same columns."
                )
            columns = [name for name in names if name in stored]
            for batch in file.iter_batches(batch_rows, columns=columns, use_threads=False):
                frame = batch.to_pandas(ignore_metadata=True, date_as_object=False, use_threads=False)
                yield frame.assign(**keys)[names] if keys else frame


def _recut(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The same rows, CHUNK_ROWS at a time and numbered from 1."""
    held: list[pd.DataFrame] = []
    start = end = 0
    for frame in frames:
        while len(frame):
            room = start + CHUNK_ROWS - end
            held.append(frame.iloc[:room])
            frame, end = frame.iloc[room:], end + len(held[-1])
            if end == start + CHUNK_ROWS:
                yield _joined(held, start)
                held, start = [], end
    if held:
        yield _joined(held, start)


def _joined(frames: list[pd.DataFrame], start: int) -> pd.DataFrame:
    frame = pd.concat(frames) if len(frames) > 1 else frames[0]
    frame.index = pd.RangeIndex(start + 1, start + 1 + len(frame))
    return frame
