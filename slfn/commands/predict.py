"""`slfn predict`: a model file and a data file in, a CSV of predictions out, one chunk at a time."""

import argparse
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slfn.commands import listing
from slfn.core.checks import AUTO
from slfn.core.rows.blocks import Chunk
from slfn.core.rows.threads import use_threads
from slfn.data.columns import cells
from slfn.data.columns.encoding import find_columns
from slfn.data.columns.kinds import Category, Ignored, Number, read_numbers
from slfn.data.config import ReadingOptions
from slfn.data.readers.formats import open_table
from slfn.data.readers.matrices import check_finite
from slfn.data.readers.opening import existing, files_in
from slfn.data.readers.table import Known, Request, Table, positional_names
from slfn.data.roles import origin_of, without_columns
from slfn.errors import SlfnError, SlfnWarning
from slfn.experiment.run import terminal
from slfn.files import atomic_write
from slfn.model.file import load_model
from slfn.model.model import Model
from slfn.model.targets import Classes

PathLike = str | os.PathLike[str]
_KEYS = re.compile(rf"(?<= )data\.({'|'.join(option.name for option in fields(ReadingOptions))})\b")


def predict_file(
    model_path: PathLike,
    input_path: PathLike,
    output_path: PathLike,
    probabilities: bool = False,
    **reading_options: Any,
) -> int:
    """Write one row for each input row, and return their count. The options are those of `ReadingOptions`."""
    try:
        options = ReadingOptions(**reading_options)
        _refuse_overwriting(Path(output_path), Path(model_path), *files_in(existing(Path(input_path))))
        return _predict(load_model(model_path), Path(input_path), Path(output_path), probabilities, options)
    except SlfnError as error:
        # The readers name training's keys; here the same settings are flags.
        raise SlfnError(_KEYS.sub(lambda key: "--" + key[1].replace("_", "-"), str(error))) from error


def _refuse_overwriting(output: Path, *sources: Path) -> None:
    for source in sources:
        if os.path.exists(output) and os.path.exists(source) and output.samefile(source):
            raise SlfnError(
                f"Writing {output} would replace {source}, which is being read. Choose another output."
            )


def _predict(model: Model, source: Path, output: Path, probabilities: bool, options: ReadingOptions) -> int:
    if probabilities and not isinstance(model.targets, Classes):
        raise SlfnError("This is a regression model, which has no probabilities. Leave out --probabilities.")
    table, request, inputs_of = _open(model, source, options)
    inputs = table.read(request).map(inputs_of)
    batches = inputs.map(lambda X: (_lines(model, X, probabilities), X.shape[0], _unseen(model, X)))
    count, unseen = 0, Counter[str]()
    with use_threads(AUTO), atomic_write(output) as file:
        file.write(_csv(pd.DataFrame([_header(model, probabilities)])))
        for lines, rows, strangers in batches.results():
            file.write(lines)
            count, unseen = count + rows, unseen + strangers
    for name, rows in unseen.items():
        message = f"In {rows:,} of {count:,} rows, {name!r} is a category that the model does not know."
        warnings.warn(f"{message} They are predicted from their other columns.", SlfnWarning, stacklevel=1)
    return count


def _unseen(model: Model, X: Any) -> Counter[str]:
    columns = [
        column for column in (model.encoder.columns if model.encoder else ()) if isinstance(column, Category)
    ]
    return Counter({column.name: int((column.codes_of(X[column.name]) < 0).sum()) for column in columns})


def _open(
    model: Model, source: Path, options: ReadingOptions
) -> tuple[Table, Request, Callable[[Chunk], Any]]:
    """The file, the columns to read from it, and what turns its chunks into the model's input."""
    encoder, targets = model.encoder, model.targets.names
    names = encoder.names if encoder else positional_names(len(model.inputs.center))
    positional = not encoder or set(names) <= set(positional_names(len(names) + len(targets)))
    if encoder:
        options = replace(options, missing=[*options.missing_words, *encoder.missing])
        if positional and options.header == AUTO and not any(isinstance(c, Number) for c in encoder.columns):
            options.header = False  # a few rows of words cannot be told from a header
    table = open_table(source, options, Known((*names, *targets), len(names)))
    origin = origin_of(table, options)
    by_name = encoder and table.named and (not positional or set(names) <= set(table.names))
    if not by_name and not (positional or table.matrix or options.header is False):
        raise SlfnError(
            f"{table.path} has no header, and the model finds its columns by name. Add one or, "
            "if the file has "
            "just the training inputs in their order, set data.header to false."
        )
    if encoder is None:
        return (
            table,
            Request(),
            partial(_matrix, table, _target_positions(table, len(names), targets), origin),
        )
    used = [column for column in encoder.columns if not isinstance(column, Ignored)]
    if by_name:
        positions = find_columns([column.name for column in used], table.names, origin)
    else:
        inputs = np.delete(
            np.arange(len(table.names)), _target_positions(table, len(names), targets)
        ).tolist()
        positions = [
            at for at, column in zip(inputs, encoder.columns, strict=True) if not isinstance(column, Ignored)
        ]

    def frame_of(chunk: Chunk) -> pd.DataFrame:
        frame = (
            pd.DataFrame(chunk.X, range(chunk.start, chunk.start + len(chunk.y))) if table.matrix else chunk.X
        )
        return origin.mark(frame.iloc[:, positions].set_axis([column.name for column in used], axis=1))

    text = frozenset(at for at, column in zip(positions, used, strict=True) if isinstance(column, Category))
    return table, Request(text), frame_of


def _target_positions(table: Table, inputs: int, targets: list[str]) -> tuple[int, ...]:
    """Where the targets are, if they are there, in a file whose columns are matched by position."""
    columns = len(table.names)
    present = tuple(table.names.index(name) for name in targets if name in table.names)
    if not table.names or (columns == inputs and not (table.named and present)):  # sparse rows have no names
        return ()
    if not present and all(name.isdecimal() and int(name) < columns for name in targets):
        present = tuple(map(int, targets))
    if columns - len(present) != inputs:
        raise SlfnError(
            f"{table.path} has {columns} column{'s' * (columns > 1)}, and the model takes {inputs} inputs by "
            "position. Give it just those, in the order of training."
        )
    return present


def _matrix(table: Table, targets: tuple[int, ...], origin: cells.Origin, chunk: Chunk) -> Any:
    if table.matrix:
        check_finite(table, chunk, targets)
        return without_columns(chunk.X, targets)
    frame = chunk.X.iloc[:, np.delete(np.arange(chunk.X.shape[1]), targets)]
    values = read_numbers(frame, origin)
    if np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0]
        problem = "this is a gap, and a model fitted on a matrix cannot fill it. Put a number there."
        raise origin.error(frame.index[row], frame.columns[column], problem)
    return values


def _header(model: Model, probabilities: bool) -> list[str]:
    targets = model.targets
    suffixes = [f"_{name}" for name in targets.names] if len(targets.names) > 1 else [""]
    header = [f"prediction{suffix}" for suffix in suffixes]
    if probabilities and isinstance(targets, Classes):
        pairs = zip(suffixes, targets.labels, strict=True)
        header += [f"probability{suffix}_{label}" for suffix, labels in pairs for label in labels]
    return header


def _lines(model: Model, X: Any, probabilities: bool) -> bytes:
    outputs = model.outputs(X, threads=1)  # the chunks are what runs in parallel
    frame = pd.DataFrame(model.targets.decode(outputs))
    for index, column in frame.items():
        if column.dtype.kind == "O":
            frame[index] = column.map({label: _inert(label) for label in column.unique()})
    if probabilities and isinstance(model.targets, Classes):
        frame = pd.concat([frame, *map(pd.DataFrame, model.targets.probabilities(outputs))], axis=1)
    return _csv(frame)


def _inert(label: Any) -> str:
    """A label that a spreadsheet would run as a formula gets an apostrophe. Numbers and bare signs do not."""
    text = str(label)
    harmless = not text.strip("+-") or re.match(cells.NUMBER, text, re.IGNORECASE)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) and not harmless else text


def _csv(frame: pd.DataFrame) -> bytes:
    return frame.to_csv(header=False, index=False, lineterminator="\n").encode()


def _value(text: str) -> bool | int | str:
    return int(text) if text.isdecimal() else {"true": True, "false": False}.get(text.lower(), text)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("slfn predict", description="Predict every row of a file.")
    parser.add_argument("model", metavar="MODEL", help="a model.npz")
    parser.add_argument("input", metavar="INPUT", help="the rows, in any format that data.path takes")
    parser.add_argument("-o", "--output", metavar="OUT.csv", required=True)
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")
    reading = parser.add_argument_group("to settle an ambiguous file")
    options = [option.name for option in fields(ReadingOptions)]
    for option in options:
        reading.add_argument(
            f"--{option.replace('_', '-')}",
            type=_value,
            action="append" if option == "missing" else "store",
            help=listing.meaning(f"data.{option}"),
        )
    args = parser.parse_args(argv)
    given = {option: value for option in options if (value := getattr(args, option)) is not None}
    rows = predict_file(args.model, args.input, args.output, args.probabilities, **given)
    terminal.say(f"Wrote {rows:,} predictions to {args.output}")
    return 0
