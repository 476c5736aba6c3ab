"""`slfn predict`: write the predictions of a saved model for every row of a file, a chunk at a time."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from slfn.commands.reading import model_inputs, model_parser, naming_flags
from slfn.core.checks import AUTO, check_number
from slfn.core.rows.threads import use_threads
from slfn.data.drift import DriftCounts, warn_of_drift
from slfn.data.readers.opening import existing, files_in
from slfn.data.writing import check_output, table_writer
from slfn.errors import SlfnError
from slfn.experiment import terminal
from slfn.explanation.table import ContributionTable
from slfn.model.answer_table import AnswerTable
from slfn.model.classification import ClassDecoder
from slfn.model.file import load_model
from slfn.model.model import Model


def main(argv: list[str]) -> int:
    parser = model_parser("predict", "Predict every row of a file.")
    parser.add_argument(
        "input", metavar="INPUT", type=Path, help="the rows, in any format that data.path takes"
    )
    parser.add_argument(
        "-o", "--output", metavar="OUT", type=Path, required=True, help="a .csv, .tsv or .parquet file"
    )
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")
    parser.add_argument(
        "--explain", action="store_true", help="add each input column's contribution, as a Shapley value"
    )
    args = parser.parse_args(argv)
    check_output(args.output, [args.model, *files_in(existing(args.input))])
    with naming_flags(), use_threads(AUTO):
        rows = _predict(load_model(args.model), args)
    terminal.say(f"Wrote {rows:,} predictions to {args.output}")
    return 0


def _predict(model: Model, args: argparse.Namespace) -> int:
    """Write the predictions, warn of drift, and return the number of rows."""
    if args.probabilities and not isinstance(model.decoder, ClassDecoder):
        raise SlfnError("This is a regression model, which has no probabilities. Leave out --probabilities.")
    if args.interval is not None:
        check_number("--interval", args.interval, positive=True, below=1)
        model.require_intervals().multipliers(args.interval)  # refuses a coverage that it cannot give
    table = AnswerTable(model, args.probabilities, args.interval)
    contributions = ContributionTable(model) if args.explain else None
    header = table.header + (contributions.header if contributions else [])
    answers = model_inputs(model, args.input, args).map(partial(_answer, table, contributions))
    rows = 0
    drift = DriftCounts()
    with table_writer(args.output, header) as write:
        for columns, chunk_drift in answers.results():
            write(columns)
            rows += len(columns[0])
            drift = drift + chunk_drift
    warn_of_drift(drift, rows)
    return rows


def _answer(
    table: AnswerTable, contributions: ContributionTable | None, X: pd.DataFrame | np.ndarray
) -> tuple[list[np.ndarray], DriftCounts]:
    answer = table.model.answer(X, threads=1)  # the chunks are what runs in parallel
    explained = contributions.columns(answer) if contributions else []
    return table.columns(answer) + explained, answer.drift
