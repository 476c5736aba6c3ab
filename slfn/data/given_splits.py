"""Read `split.given`: a file with a row for each row of the data, and a 0/1 column for each split."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from slfn.data.columns import cells
from slfn.data.config import ReadingOptions
from slfn.data.readers.data_file import Expected, ReadPlan
from slfn.data.readers.delimited import open_delimited
from slfn.data.readers.opening import Stamp, existing, stamp_of
from slfn.data.readers.sample import flat_text
from slfn.data.splits.config import MAX_FOLDS
from slfn.errors import SlfnError


def count_splits(name: str) -> int:
    return _test_masks(name).shape[1]


def given_test_rows(name: str, split: int | None, data: str, data_rows: int) -> np.ndarray:
    """Return a mask of one split's test rows among the rows of the data, which `data` names."""
    masks = _test_masks(name)
    rows, splits = masks.shape
    if rows != data_rows:
        raise SlfnError(
            f"split.given={name} has {rows:,} rows, and {data} has {data_rows:,}. "
            "Give it one row for each row of the data, in the same order."
        )
    if split is None and splits > 1:
        raise SlfnError("split.given makes a job for each column: add -m, or pick one with split.fold=0.")
    if split is not None and split >= splits:
        raise SlfnError(f"split.given={name} has no split {split}. Set split.fold from 0 to {splits - 1}.")
    return masks[:, split or 0]


def _test_masks(name: str) -> np.ndarray:
    path = existing(str(name), "split.given file")
    return _read(path, stamp_of(path))


@lru_cache(maxsize=4)
def _read(path: Path, stamp: Stamp) -> np.ndarray:
    """Return rows × splits, with True for a test row. `stamp` is part of the cache's key."""
    file = open_delimited(path, ReadingOptions(header=False), Expected())
    if len(file.names) > MAX_FOLDS:
        raise SlfnError(
            f"split.given={path} has {len(file.names):,} columns, and there may be {MAX_FOLDS:,} splits. "
            "Give it a column for each split, and a row for each row of the data."
        )
    names, first_column = None, 0
    pieces = [np.empty((0, len(file.names)), bool)]
    for chunk in file.read(ReadPlan(as_spelt=frozenset(range(len(file.names))))).results():
        frame = chunk.X
        if names is None:
            names = file.names
            if not np.isin(_numbers(frame[:1]), (0, 1)).all():
                names, frame = frame.iloc[0].tolist(), frame[1:]
                first_column = int(not names[0] and len(names) > 1)  # pandas leaves its index unnamed
            pieces = [pieces[0][:, first_column:]]
        pieces.append(_marks(path, frame.set_axis(names, axis=1).iloc[:, first_column:]))
    masks = np.vstack(pieces)
    for split in np.flatnonzero(masks.all(axis=0) | ~masks.any(axis=0))[:1]:
        raise SlfnError(
            f"Split {split} of split.given={path} has no {'training' if masks[:, split].any() else 'test'} "
            "rows. Mark its test rows with 1, and the others with 0."
        )
    return masks


def _numbers(frame: pd.DataFrame) -> np.ndarray:
    return cells.to_numbers(flat_text(frame.to_numpy().tolist())).reshape(frame.shape)


def _marks(path: Path, frame: pd.DataFrame) -> np.ndarray:
    values = _numbers(frame)
    for row, column in np.argwhere(~np.isin(values, (0, 1)))[:1]:
        raise SlfnError(
            f"split.given={path}, row {frame.index[row]}, column {frame.columns[column]!r} has "
            f"{frame.iat[row, column][:20]!r}. Write 1 for a test row, and 0 for any other."
        )
    return values == 1
