"""Choose the reader for a file, by its extension."""

from pathlib import Path

from slfn.data.config import FORMATS, ReadingOptions
from slfn.data.readers.arff import open_arff
from slfn.data.readers.arrays import open_npy, open_npz
from slfn.data.readers.data_file import DataFile, Expected
from slfn.data.readers.delimited import open_delimited
from slfn.data.readers.libsvm import open_libsvm, starts_like_libsvm
from slfn.data.readers.opening import existing, format_suffix
from slfn.data.readers.parquet import open_parquet
from slfn.data.readers.workbook import open_workbook
from slfn.errors import SlfnError

_READERS = {
    "csv": open_delimited,
    "parquet": open_parquet,
    "excel": open_workbook,
    "arff": open_arff,
    "libsvm": open_libsvm,
    "npy": open_npy,
    "npz": open_npz,
}
_UNSUPPORTED = ("json", "jsonl", "xml", "html", "zip", "tar", "pkl", "h5", "hdf5", "feather", "mat")


def open_file(name: str | Path, options: ReadingOptions, expected: Expected) -> DataFile:
    path = existing(name)
    if path.is_file() and not path.stat().st_size:
        raise SlfnError(f"{path} is empty. Give a file with rows.")
    reader = _READERS[options.given("format") or _format_of(path, options)]
    return reader(path, options, expected)


def _format_of(path: Path, options: ReadingOptions) -> str:
    if path.is_dir():
        return "parquet"
    suffix = format_suffix(path)
    if suffix[1:] in _UNSUPPORTED:
        raise SlfnError(
            f"{path} is not in a format that slfn reads. Give CSV or other delimited text (.gz, .bz2 or .xz "
            "if compressed), .parquet, .xlsx, .arff, LIBSVM, .npz or .npy."
        )
    by_extension = next((name for name, suffixes in FORMATS.items() if suffix in suffixes), None)
    # LIBSVM's own data sets have no extension, or an arbitrary one.
    return by_extension or ("libsvm" if starts_like_libsvm(path, options.encoding) else "csv")
