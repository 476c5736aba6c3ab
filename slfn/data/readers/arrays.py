"""Read NumPy's files, npy and NPZ."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import scipy.sparse as sp

from slfn.core.rows.blocks import CHUNK_ROWS, Chunk, LocalSource
from slfn.data.columns.names import listed, positional_names
from slfn.data.config import ReadingOptions
from slfn.data.readers.data_file import DataFile, Expected, matrix_file, unlabelled
from slfn.data.readers.opening import naming_faults
from slfn.errors import SlfnError

INPUT_ARRAYS = ("x", "data", "features", "inputs", "images")
TARGET_ARRAYS = ("y", "target", "targets", "label", "labels")
_NPY = "a NumPy array of numbers"


def open_npy(path: Path, options: ReadingOptions, expected: Expected) -> DataFile:
    with naming_faults(path, _NPY, (ValueError,)):
        array = np.lib.format.open_memmap(path, "r")
    _check_matrix(path, array, "The array")
    # The header is parsed once: NumPy does it with `ast`, which is not thread-safe in Python 3.11.
    order = "C" if array.flags.c_contiguous else "F"
    mapped = partial(np.memmap, path.absolute(), array.dtype, "r", array.offset, array.shape, order)
    starts = partial(range, 0, len(array), CHUNK_ROWS)
    source = LocalSource(starts, "disk").map(partial(_npy_chunk, path, mapped))
    names = positional_names(array.shape[1])
    return DataFile(
        path, f"{array.dtype.name} array", names, lambda _: source, array.nbytes, named=False, matrix=True
    )


def _npy_chunk(path: Path, mapped: Callable[[], np.ndarray], start: int) -> Chunk:
    # Each chunk maps the file anew, so that its pages leave resident memory when it does.
    with naming_faults(path, _NPY, (ValueError,)):
        return unlabelled(start, _in_native_byte_order(mapped()[start : start + CHUNK_ROWS]))


def _in_native_byte_order(array: np.ndarray) -> np.ndarray:
    return np.asarray(array, array.dtype.newbyteorder("="))


def _check_matrix(path: Path, array: np.ndarray, what: str) -> None:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise SlfnError(
            f"{what} in {path} has shape {array.shape} and type {array.dtype}. Save real numbers, "
            "as rows × columns."
        )


def open_npz(path: Path, options: ReadingOptions, expected: Expected) -> DataFile:
    with (
        naming_faults(path, "NPZ without Python objects", (ValueError, BadZipFile)),
        path.open("rb") as content,
        np.lib.npyio.NpzFile(content) as archive,
    ):
        inputs, target = _choose_arrays(path, archive.files, expected)
        X = _in_native_byte_order(archive[inputs])
        y = None if target is None else _in_native_byte_order(archive[target])
    image_shape = (X.shape[1], X.shape[2]) if X.ndim == 3 else None
    X = X.reshape(len(X), -1) if X.ndim and X.size else X
    _check_matrix(path, X, f"The array {inputs!r}")
    if y is None:
        return matrix_file(path, f"NPZ, array {inputs!r}", X, np.empty((len(X), 0)), [])
    if y.ndim not in (1, 2) or len(y) != len(X):
        raise SlfnError(
            f"{path}: {inputs!r} has {len(X):,} rows, and {target!r} has shape {y.shape}. Make them agree."
        )
    y = (y.astype(str) if y.dtype.kind == "S" else y).reshape(len(y), -1)
    target_names = [f"{target}_{index}" for index in range(y.shape[1])] if y.shape[1] > 1 else [str(target)]
    file = matrix_file(path, f"NPZ, arrays {inputs!r} and {target!r}", X, y, target_names)
    return replace(file, image_shape=image_shape)


def _choose_arrays(path: Path, names: list[str], expected: Expected) -> tuple[str, str | None]:
    """Return the name of the array of inputs, and that of the target if there is one."""
    if len(names) == 1:
        return names[0], None
    if names == ["arr_0", "arr_1"]:
        return "arr_0", "arr_1"
    targets = [name for name in names if name in expected.names]
    targets += [name for name in names if name.lower() in TARGET_ARRAYS]
    others = [name for name in names if name not in targets[:1]]
    inputs = others if len(others) == 1 else [name for name in others if name.lower() in INPUT_ARRAYS]
    if not inputs:
        raise SlfnError(f"{path} holds the arrays {listed(names)}. Call the inputs X and the target y.")
    return inputs[0], next(iter(targets), None)


def check_finite(path: Path, chunk: Chunk, skipped: Collection[int] = ()) -> None:
    """Refuse infinite values; NaN is a missing value. The `skipped` columns are not inputs."""
    X = chunk.X
    if np.isfinite(X.data if sp.issparse(X) else X).all():
        return
    entries = sp.coo_array(X.astype(np.float64))
    wrong = np.isinf(entries.data) & ~np.isin(entries.col, list(skipped))
    if wrong.any():
        at = wrong.argmax()
        raise SlfnError(
            f"{path}, row {chunk.start + entries.row[at]}, column {entries.col[at]} (both from 0) is "
            f"{entries.data[at]}. Replace it with a number, or with NaN for a missing value."
        )
