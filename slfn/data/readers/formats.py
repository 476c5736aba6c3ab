"""Choosing the reader for a file."""

from itertools import islice
from pathlib import Path

from slfn.data.config import ReadingOptions
from slfn.data.readers import matrices, text_tables
from slfn.data.readers.opening import existing, format_suffix, lines_of, open_bytes, reading
from slfn.data.readers.parquet import open_parquet
from slfn.data.readers.table import Known, Table
from slfn.errors import SlfnError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNSUPPORTED = (".json", ".jsonl", ".xml", ".html", ".zip", ".tar", ".pkl", ".h5", ".hdf5", ".feather", ".mat")


def open_table(name: str | Path, options: ReadingOptions, known: Known) -> Table:
    path = existing(name)
    if path.is_dir():
        return open_parquet(path)
    suffix = format_suffix(path)
    with reading(path, "data"), open_bytes(path) as file:
        start = file.read(6)
    if not start:
        raise SlfnError(f"{path} is empty. Give a file with rows.")
    zipped = start.startswith(b"PK\x03\x04")
    if start.startswith(b"PAR1\x15") or suffix == ".parquet":
        return open_parquet(path)
    if start == b"\x93NUMPY":
        return matrices.open_npy(path)
    if suffix == ".npz" and zipped:
        return matrices.open_npz(path, known)
    if suffix in WORKBOOKS:
        return text_tables.open_workbook(path, options, known)
    if zipped or start.startswith(b"\x1f\x8b") or suffix in (*UNSUPPORTED, ".npy", ".npz"):
        raise SlfnError(
            f"{path} is not in a format that slfn reads, or has the wrong extension. "
            "Give CSV or other delimited "
            "text (.gz, .bz2 or .xz if compressed), .parquet, .xlsx, .arff, LIBSVM, .npz or .npy."
        )
    if suffix == ".arff" or _starts_like_arff(path):
        return text_tables.open_arff(path, options, known)
    if suffix in (".libsvm", ".svm", ".svmlight") or (
        suffix not in (".csv", ".tsv") and matrices.looks_like_libsvm(path)
    ):
        return matrices.open_libsvm(path, known)
    return text_tables.open_delimited(path, options, known)


def _starts_like_arff(path: Path) -> bool:
    statements = (line.strip() for line in islice(lines_of(path), 1000) if line.strip()[:1] not in "%")
    return next(statements, "").lower().startswith("@relation")
