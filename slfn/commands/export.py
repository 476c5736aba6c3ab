"""The command `slfn export`, which writes a model as C or ONNX."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from slfn.commands.reading import model_inputs, model_parser, naming_flags
from slfn.data.matrices import dense
from slfn.experiment import terminal
from slfn.export.exporting import FORMATS, MAX_CHECKED_ROWS, export_model, format_of
from slfn.model.file import load_model
from slfn.model.model import Model


def main(argv: list[str]) -> int:
    parser = model_parser("export", "Write a model, preprocessing too, as C or ONNX, once it passes a check.")
    parser.add_argument(
        "-o", "--output", metavar="OUT", type=Path, required=True, help="NAME.c (and NAME.h), or NAME.onnx"
    )
    choices = (f"{', '.join(form.precisions)} for {form.name}" for form in FORMATS.values())
    parser.add_argument(
        "--precision", help=f"{'; '.join(choices)} (default: the first, or what max_bytes counted)"
    )
    parser.add_argument(
        "--rows",
        metavar="FILE",
        type=Path,
        help="check on these (default: probes from the model's statistics)",
    )
    args = parser.parse_args(argv)
    format_of(args.output, args.precision)  # refuses a wrong one before any row is read
    model = load_model(args.model)
    with naming_flags():
        rows = _first_rows(model, args) if args.rows else None
    terminal.say(str(export_model(model, args.output, args.precision, rows, args.interval)))
    return 0


def _first_rows(model: Model, args: argparse.Namespace) -> pd.DataFrame | np.ndarray:
    chunks = []
    for chunk in model_inputs(model, args.rows, args).results():
        chunks.append(dense(chunk) if model.pipeline.takes_arrays else chunk)
        if sum(map(len, chunks)) >= MAX_CHECKED_ROWS:
            break
    if not chunks:
        return np.zeros((0, 0))
    return np.vstack(chunks) if model.pipeline.takes_arrays else pd.concat(chunks)
