"""Read LIBSVM's sparse text format."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from slfn.core.machine import total_memory
from slfn.core.rows.blocks import CHUNK_ROWS
from slfn.data.config import ReadingOptions
from slfn.data.readers.data_file import DataFile, Expected, matrix_file
from slfn.data.readers.opening import lines_of
from slfn.errors import SlfnError

# The name of the target records where the indices start, since a later file may not show it.
TARGET_NAMES = {1: "label", 0: "label_of_zero_based_file"}
MAX_FEATURES = 10_000_000
_DENSE_COPIES = 3  # of a chunk, while it is scaled
_LINE = re.compile(r"[-+\d.][^\s:]*(\s+(qid|\d+):[^\s:,;]+)+")


def starts_like_libsvm(path: Path, encoding: str) -> bool:
    lines = (line.partition("#")[0].strip() for line in islice(lines_of(path, encoding), 100))
    return bool(_LINE.fullmatch(next((line for line in lines if len(line.split()) > 1), "")))


def open_libsvm(path: Path, options: ReadingOptions, expected: Expected) -> DataFile:
    try:
        X, y = _parse(lines_of(path, options.encoding))
    except SlfnError:
        raise
    except (ValueError, OverflowError) as error:
        raise _refusal(path, options.encoding) from error
    first_in_file = int(X.indices.min(initial=1) > 0)
    first = _first_index_of_training(expected, default=first_in_file)
    if first_in_file < first:
        raise SlfnError(f"{path} numbers its features from 0, and the training file from 1. Make them agree.")
    if expected.inputs:
        X.resize(X.shape[0], expected.inputs + first)  # features that training never saw have no weights
    _check_size(path, X.shape[0], X.shape[1] - first)
    description = f"LIBSVM, {X.shape[1] - first:,} features from index {first}"
    return matrix_file(path, description, X[:, first:], y[:, None], [TARGET_NAMES[first]])


def _first_index_of_training(expected: Expected, default: int) -> int:
    """Return the index, 0 or 1, from which the training file numbered its features, if there was one."""
    indices = (index for index, name in TARGET_NAMES.items() if name in expected.names and expected.inputs)
    return next(indices, default)


def _parse(lines: Iterable[str]) -> tuple[sp.csr_matrix, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO(b"".join(map(str.encode, lines))), zero_based=True)


def _check_size(path: Path, rows: int, features: int) -> None:
    if features > MAX_FEATURES:
        raise SlfnError(f"{path} has a feature index above {MAX_FEATURES:,}. Number the features from 1.")
    needed = _DENSE_COPIES * 8 * min(rows, CHUNK_ROWS) * features
    if needed > total_memory():
        raise SlfnError(
            f"{path} has {features:,} features, which need about {needed / 1e9:,.1f} GB of memory, and this "
            f"machine has {total_memory() / 1e9:,.1f} GB. Number the features in use from 1, or keep fewer."
        )


def _refusal(path: Path, encoding: str) -> SlfnError:
    """Build the error that names the first line that is not LIBSVM."""
    place = str(path)
    lines: Iterator[tuple[int, str]] = enumerate(lines_of(path, encoding), 1)
    # The reader does not say where it failed: find the batch, then the line.
    for size in (CHUNK_ROWS, 1):
        while batch := list(islice(lines, size)):
            try:
                _parse(line for _, line in batch)
            except (ValueError, OverflowError):
                place = f"{path}, row {batch[0][0]}"
                lines = iter(batch)
                break
    return SlfnError(
        f"{place} is not LIBSVM. Write one numeric label, then index:value pairs with rising indices; "
        "or set data.format."
    )
