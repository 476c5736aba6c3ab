"""Read Parquet: one file, or a folder of them with or without Hive partitions."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from slfn.core.rows.blocks import LocalSource
from slfn.data.columns.names import listed, refuse_repeated
from slfn.data.columns.origin import DECLARED_CATEGORY
from slfn.data.config import ReadingOptions
from slfn.data.frames import from_arrow
from slfn.data.readers.data_file import (
    DataFile,
    Expected,
    ReadPlan,
    check_width,
    chunk_rows,
    kept_on_disk,
    numbered,
)
from slfn.data.readers.opening import files_in, naming_faults
from slfn.errors import SlfnError

BATCH_CELLS = 2**20
BUFFER_BYTES = 2**16  # per column: without a buffer, Arrow holds a whole row group
BAND_COLUMNS, GROUP_BYTES = 24, 2**26

Fragments = list[tuple[str, dict[str, object]]]  # each file, with the columns that its folders' names give


def open_parquet(path: Path, options: ReadingOptions, expected: Expected) -> DataFile:
    files = [str(file) for file in files_in(path)]
    if not files:
        raise SlfnError(
            f"The folder {path} holds no Parquet files. Give a file, or a folder of Parquet files."
        )
    with naming_faults(path, "Parquet", (pa.ArrowException,)):
        hive = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
        dataset = ds.dataset(files, format="parquet", **hive)
        # Only these are kept: the fragments' metadata would grow with the rows.
        fragments = [
            (part.path, ds.get_partition_keys(part.partition_expression)) for part in dataset.get_fragments()
        ]
        groups = [group for file in files for group in _row_groups(file)]
        types = {field.name: field.type for file in files for field in pq.read_schema(file)}
    refuse_repeated(dataset.schema.names, str(path))
    pandas_metadata = dataset.schema.pandas_metadata or {}
    unreadable = [name for name, kind in types.items() if not _is_readable(kind)]
    # An index or a partition key comes first, since the last column is the default target.
    index_columns = pandas_metadata.get("index_columns", ())
    leading = [name for name in dataset.schema.names if name not in types or name in index_columns]
    names = [
        name
        for name in dict.fromkeys([*leading, *types])
        if name not in unreadable and not name.startswith(("__index_level_", "__null_dask_"))
    ]
    check_width(path, len(names))
    size = chunk_rows(len(names))
    rows = sum(count for count, _ in groups)
    is_bulky = len(names) > 2 * BAND_COLUMNS and any(stored > GROUP_BYTES for _, stored in groups)

    def read(plan: ReadPlan) -> LocalSource:
        if plan.streamed and is_bulky:
            return _in_bands(fragments, names, size)
        return LocalSource(lambda: numbered(_rechunk(_frames(fragments, names, size), size)), "disk")

    description = "Parquet" + (f", {len(files):,} files" if len(files) > 1 else "")
    description += f", without the nested or binary {listed(unreadable)}" if unreadable else ""
    categories = [
        column["field_name"]
        for column in pandas_metadata.get("columns", ())
        if column["pandas_type"] == "categorical"
    ]
    categories += [name for name, kind in types.items() if pa.types.is_dictionary(kind)]
    declared = {name: DECLARED_CATEGORY for name in categories if name in names}
    text = frozenset(name for name in names if "string" in str(types.get(name)))
    return DataFile(path, description, names, read, 8 * rows * len(names), declared=declared, text=text)


def _is_readable(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)  # a tensor is stored as a list
    return not pa.types.is_nested(kind) and "binary" not in str(kind)


def _row_groups(file: str) -> list[tuple[int, int]]:
    """Return the numbers of rows and of bytes in each row group of a file."""
    metadata = pq.read_metadata(file)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [(group.num_rows, group.total_byte_size) for group in groups]


def _in_bands(fragments: Fragments, names: list[str], size: int) -> LocalSource:
    """Read a few columns at a time, since Arrow holds megabytes for each column of a large row group."""

    def band(start: int) -> Iterator[pd.DataFrame]:
        return _rechunk(_frames(fragments, names[start : start + BAND_COLUMNS], size), size)

    starts = range(0, len(names), BAND_COLUMNS)
    bands = [kept_on_disk(LocalSource(partial(band, start), "disk")) for start in starts]

    def frames() -> Iterator[pd.DataFrame]:
        return (pd.concat(pieces, axis=1) for pieces in zip(*(read() for read in bands), strict=True))

    return LocalSource(lambda: numbered(frames()), "disk")


def _frames(fragments: Fragments, names: list[str], size: int) -> Iterator[pd.DataFrame]:
    batch_rows = size * min(max(BATCH_CELLS // (size * max(len(names), 1)), 1), 32)
    labels = pd.Index(names, dtype=object)  # pandas is several times slower with its own type for strings
    for path, partition_values in fragments:
        with (
            naming_faults(Path(path), "Parquet", (pa.ArrowException,)),
            pq.ParquetFile(
                path, buffer_size=BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
            ) as file,
        ):
            stored = set(file.schema_arrow.names)
            if lacking := [name for name in names if name not in stored and name not in partition_values]:
                raise SlfnError(
                    f"{path} lacks {listed(lacking)}. Give every file in the folder the same columns."
                )
            columns = [name for name in names if name in stored]
            for batch in file.iter_batches(batch_rows, columns=columns, use_threads=False):
                frame = from_arrow(batch)
                if batch.schema.names != names:
                    frame = frame.assign(**partition_values)[names]
                frame.columns = labels
                yield frame


def _rechunk(frames: Iterable[pd.DataFrame], size: int) -> Iterator[pd.DataFrame]:
    """Yield the same rows, `size` at a time and numbered from 1."""
    pending: list[pd.DataFrame] = []
    start = end = 0
    for frame in frames:
        first = end  # the number of rows before this frame
        while end < first + len(frame):
            pending.append(frame.iloc[end - first : start + size - first])
            end += len(pending[-1])
            if end == start + size:
                yield _joined(pending, start)
                pending = []
                start = end
    if pending:
        yield _joined(pending, start)


def _joined(frames: list[pd.DataFrame], start: int) -> pd.DataFrame:
    frame = pd.concat(frames) if len(frames) > 1 else frames[0]
    frame.index = pd.RangeIndex(start + 1, start + 1 + len(frame))
    return frame
