"""Files that hold a numeric matrix: npy, NPZ and LIBSVM."""

import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import scipy.sparse as sp

from slfn.core.rows.blocks import CHUNK_ROWS, Chunk, LocalSource, chunks_of
from slfn.data.columns.encoding import listed
from slfn.data.readers.opening import lines_of, reading
from slfn.data.readers.table import Known, Table, positional_names, unlabelled
from slfn.errors import SlfnError

INPUT_ARRAYS = ("x", "data", "features", "inputs", "images")
TARGET_ARRAYS = ("y", "target", "targets", "label", "labels")
# The name of a LIBSVM file's target records where its indices start, since a later file may not show it.
LIBSVM_LABELS = {1: "label", 0: "label_of_zero_based_file"}
MAX_FEATURES = 10_000_000
_LIBSVM_LINE = re.compile(r"\s*[-+\d.][^\s:]*(\s+(qid|\d+):[^\s:]+)*\s*")


def open_npy(path: Path) -> Table:
    with reading(path, "a NumPy array of numbers", (ValueError,)):
        array = np.load(path, mmap_mode="r")
    _check_matrix(path, array, "The array")
    # The header is parsed once: NumPy does it with `ast`, which is not thread-safe in Python 3.11.
    order = "C" if array.flags.c_contiguous else "F"
    mapped = partial(np.memmap, path.absolute(), array.dtype, "r", array.offset, array.shape, order)
    starts, steps = partial(range, 0, len(array), CHUNK_ROWS), (partial(_npy_chunk, path, mapped),)
    names, source = positional_names(array.shape[1]), LocalSource(starts, "disk", steps)
    return Table(path, f"{array.dtype.name} array", names, lambda _: source, array.nbytes, False, matrix=True)


def _npy_chunk(path: Path, mapped: Callable[[], np.ndarray], start: int) -> Chunk:
    # Each chunk maps the file anew, so that its pages leave resident memory when it does.
    with reading(path, "a NumPy array of numbers", (ValueError,)):
        return unlabelled(start, _native(mapped()[start : start + CHUNK_ROWS]))


def _native(array: np.ndarray) -> np.ndarray:
    return np.asarray(array, array.dtype.newbyteorder("="))


def _check_matrix(path: Path, array: np.ndarray, what: str) -> None:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise SlfnError(
            f"{what} in {path} has shape {array.shape} and type {array.dtype}. Save real numbers, "
            "as rows × columns."
        )


def open_npz(path: Path, known: Known) -> Table:
    with reading(path, "NPZ without Python objects", (ValueError, BadZipFile)), np.load(path) as archive:
        inputs, target = _choose_arrays(path, archive.files, known)
        X, y = _native(archive[inputs]), None if target is None else _native(archive[target])
    image_shape = (X.shape[1], X.shape[2]) if X.ndim == 3 else None
    X = X.reshape(len(X), -1) if X.ndim and X.size else X
    _check_matrix(path, X, f"The array {inputs!r}")
    if y is None:
        return _in_memory(path, f"NPZ, array {inputs!r}", X, np.empty((len(X), 0)), [])
    if y.ndim not in (1, 2) or len(y) != len(X):
        raise SlfnError(
            f"{path}: {inputs!r} has {len(X):,} rows, and {target!r} has shape {y.shape}. Make them agree."
        )
    y = y.reshape(len(y), -1)
    labels = [f"{target}_{index}" for index in range(y.shape[1])] if y.shape[1] > 1 else [str(target)]
    table = _in_memory(
        path, f"NPZ, arrays {inputs!r} and {target!r}", X, y.astype(str) if y.dtype.kind == "S" else y, labels
    )
    return replace(table, image_shape=image_shape)


def _choose_arrays(path: Path, names: list[str], known: Known) -> tuple[str, str | None]:
    if len(names) == 1:
        return names[0], None
    if names == ["arr_0", "arr_1"]:
        return "arr_0", "arr_1"
    targets = [name for name in names if name in known.names] + [
        name for name in names if name.lower() in TARGET_ARRAYS
    ]
    others = [name for name in names if name not in targets[:1]]
    inputs = others if len(others) == 1 else [name for name in others if name.lower() in INPUT_ARRAYS]
    if not inputs:
        raise SlfnError(f"{path} holds the arrays {listed(names)}. Call the inputs X and the target y.")
    return inputs[0], next(iter(targets), None)


def _in_memory(path: Path, description: str, X: Any, y: np.ndarray, labels: list[str]) -> Table:
    source = chunks_of(X, y) if y.size else LocalSource(partial(_slices, X))
    names = [] if sp.issparse(X) else positional_names(X.shape[1])
    return Table(path, description, names, lambda _: source, named=False, matrix=True, labels=labels)


def _slices(X: Any) -> list[Chunk]:
    return [unlabelled(start, X[start : start + CHUNK_ROWS]) for start in range(0, X.shape[0], CHUNK_ROWS)]


def looks_like_libsvm(path: Path) -> bool:
    lines = list(filter(None, (line.partition("#")[0].strip() for line in islice(lines_of(path), 20))))
    pairs = [line for line in lines if ":" in line and _LIBSVM_LINE.fullmatch(line)]
    return bool(pairs) and 2 * len(pairs) >= sum(len(line.split()) > 1 or "," in line for line in lines)


def open_libsvm(path: Path, known: Known) -> Table:
    try:
        X, y = _parse_libsvm(lines_of(path))
    except (ValueError, OverflowError) as error:
        raise _libsvm_refusal(path) from error
    if X.shape[1] > MAX_FEATURES:
        raise SlfnError(f"{path} has a feature index above {MAX_FEATURES:,}. Number the features from 1.")
    seen = int(X.indices.min(initial=1) > 0)
    first = next(
        (base for base, label in LIBSVM_LABELS.items() if label in known.names and known.inputs), seen
    )
    if seen < first:
        raise SlfnError(f"{path} numbers its features from 0, and the training file from 1. Make them agree.")
    X = X[:, first:]
    if known.inputs:
        X.resize(X.shape[0], known.inputs)  # features that training never saw have no weights
    return _in_memory(
        path, f"LIBSVM, {X.shape[1]:,} features from index {first}", X, y, [LIBSVM_LABELS[first]]
    )


def _parse_libsvm(lines: Iterable[str]) -> tuple[Any, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO(b"".join(map(str.encode, lines))), zero_based=True)


def _libsvm_refusal(path: Path) -> SlfnError:
    place = str(path)
    lines: Iterator[tuple[int, str]] = enumerate(lines_of(path), 1)
    # The reader does not say where it failed: find the batch, then the line.
    for size in (CHUNK_ROWS, 1):
        while batch := list(islice(lines, size)):
            try:
                _parse_libsvm(line for _, line in batch)
            except (ValueError, OverflowError):
                place, lines = f"{path}, row {batch[0][0]}", iter(batch)
                break
    return SlfnError(
        f"{place} is not LIBSVM. Write one numeric label, then index:value pairs with rising indices."
    )


def check_finite(table: Table, chunk: Chunk, skipped: Collection[int] = ()) -> None:
    """A matrix has no encoder to fill its gaps. The `skipped` columns are not inputs."""
    X = chunk.X
    if np.isfinite(X.data if sp.issparse(X) else X).all():
        return
    entries = sp.coo_array(X.astype(np.float64))
    wrong = ~np.isfinite(entries.data) & ~np.isin(entries.col, list(skipped))
    if wrong.any():
        at = wrong.argmax()
        raise SlfnError(
            f"{table.path}, row {chunk.start + entries.row[at]}, column {entries.col[at]} (both from 0) is "
            f"{entries.data[at]}. Replace it with a number; only a table, such as CSV or Parquet, "
            "may have gaps."
        )
