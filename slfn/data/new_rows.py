"""Read a file of new rows as the inputs that a fitted model takes."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from slfn.core.checks import AUTO
from slfn.core.rows.blocks import Chunk, LocalSource
from slfn.data.columns import cells
from slfn.data.columns.cells import Cells
from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Ignored, Number
from slfn.data.columns.names import find_columns, positional_names
from slfn.data.columns.origin import NUMBER, Origin, Reading
from slfn.data.columns.parsing import numbers_of, parsed
from slfn.data.columns.profile import Profile
from slfn.data.columns.readings import readings_for
from slfn.data.config import ReadingOptions
from slfn.data.labelling import without_columns
from slfn.data.readers.arrays import check_finite
from slfn.data.readers.data_file import DataFile, Expected, Matrix, ReadPlan, records_of
from slfn.data.readers.formats import open_file
from slfn.errors import SlfnError, SlfnWarning

_MAX_BYTES_IN_MEMORY = 2**26


def table_rows(path: Path, options: ReadingOptions, encoder: TableEncoder, targets: list[str]) -> LocalSource:
    """Read frames of the columns that the encoder uses, with a row for each record."""
    names = encoder.names
    used = list(encoder.readings)
    # A model that was fitted without a header has positions for names.
    positional = set(names) <= set(positional_names(len(names) + len(targets)))
    extra_missing = options.missing_words
    options = replace(options, missing=[*extra_missing, *encoder.missing])
    has_numbers = any(isinstance(column, Number) for column in encoder.columns)
    if positional and options.header == AUTO and not has_numbers:
        options.header = False  # a few rows of words cannot be told from a header
    file = _open(path, options, names, targets)
    if file.named and (not positional or set(used) <= set(file.names)):
        positions = find_columns(used, file.names, str(file.path))
    elif not file.names:
        raise SlfnError(
            f"{file.path} is sparse, and the model was fitted on a table. Save it as CSV or Parquet."
        )
    elif positional or file.matrix or options.header is False:
        inputs = _input_positions(file, len(names), targets)
        positions = [
            index
            for index, column in zip(inputs, encoder.columns, strict=True)
            if not isinstance(column, Ignored)
        ]
    else:
        raise SlfnError(
            f"{file.path} has no header, and the model finds its columns by name. Add one or, if the file "
            "has just the training inputs in their order, set data.header to false."
        )
    frames = _frames(file.with_columns(positions, used), options, encoder.readings)
    return frames.map(_empty_missing_cells) if extra_missing else frames


def matrix_rows(path: Path, options: ReadingOptions, columns: int, targets: list[str]) -> LocalSource:
    """Read matrices with this number of columns, for a model that was fitted on an array."""
    file = _open(path, options, positional_names(columns), targets)
    inputs = _input_positions(file, columns, targets)
    if file.matrix:
        others = tuple(np.setdiff1d(range(len(file.names)), inputs))
        return file.read(ReadPlan()).map(partial(_matrix, file.path, others))
    names = [file.names[index] for index in inputs]
    return _frames(file.with_columns(inputs, names), options, dict.fromkeys(names, NUMBER)).map(_numbers)


def _open(path: Path, options: ReadingOptions, names: list[str], targets: list[str]) -> DataFile:
    file = open_file(path, options, Expected((*names, *targets), len(names)))
    if file.empty_rows:
        message = (
            f"{file.path} has empty rows ({file.empty_rows:,}) between its records. They get no prediction."
        )
        warnings.warn(message, SlfnWarning, stacklevel=1)
    return file


def _frames(file: DataFile, options: ReadingOptions, readings: dict[str, Reading]) -> LocalSource:
    """Read typed frames. Any row may decide how dates or numbers are written, so all are profiled first."""
    as_spelt = frozenset(index for index, name in enumerate(file.names) if readings[name].kind == "category")
    records = records_of(
        file, ReadPlan(as_spelt, (file.size or 0) > _MAX_BYTES_IN_MEMORY, empty_records=True)
    )
    origin = replace(file.origin(options), readings=readings)
    if profile := records.reduce(lambda chunk: Profile.of(origin.mark(chunk.X))):
        origin = origin.with_readings(readings_for(readings, profile))
    return records.map(lambda chunk: parsed(chunk.X, origin))


def _empty_missing_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Empty the cells that `--missing` names, since the encoder knows only the words that training had."""
    origin = Origin.of(frame)
    for index, (name, column) in enumerate(list(frame.items())):
        if origin.readings[str(name)].kind == "number":
            frame.isetitem(index, numbers_of(column.to_frame(), origin)[:, 0])
        elif origin.readings[str(name)].kind == "category":
            column_cells = Cells.of(column, origin.missing)
            missing = cells.is_in(column_cells.spellings, [""])[column_cells.index]
            if missing.any():
                frame.isetitem(index, column.convert_dtypes().mask(missing))
    return frame


def _input_positions(file: DataFile, inputs: int, targets: list[str]) -> list[int]:
    """Find the inputs in a file whose columns are matched by position, and may include the targets."""
    columns = len(file.names)
    target_positions = [file.names.index(name) for name in targets if name in file.names]
    if not file.names or (
        columns == inputs and not (file.named and target_positions)
    ):  # sparse rows have no names
        return list(range(columns))
    if not target_positions and all(name.isdecimal() and int(name) < columns for name in targets):
        target_positions = list(map(int, targets))
    if columns - len(target_positions) != inputs:
        raise SlfnError(
            f"{file.path} has {columns} column{'s' * (columns > 1)}, and the model takes {inputs} inputs by "
            "position. Give it just those, in the order of training."
        )
    return [index for index in range(columns) if index not in target_positions]


def _matrix(path: Path, targets: tuple[int, ...], chunk: Chunk) -> Matrix:
    check_finite(path, chunk, targets)
    return without_columns(chunk.X, targets)


def _numbers(frame: pd.DataFrame) -> np.ndarray:
    return numbers_of(frame, Origin.of(frame))
