"""`slfn export`."""

import argparse
from pathlib import Path

from slfn.experiment.run import terminal


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "slfn export", description="Write a model, preprocessing too, as C or ONNX, once it passes a check."
    )
    parser.add_argument("model", metavar="MODEL", help="a model.npz")
    parser.add_argument(
        "-o", "--output", metavar="OUT", type=Path, required=True, help="NAME.c (and NAME.h), or NAME.onnx"
    )
    parser.add_argument(
        "--precision", help="float32 (the default) or int8 for C; float64 (the default) or float32 for ONNX"
    )
    parser.add_argument(
        "--rows",
        metavar="FILE",
        type=Path,
        help="check on these (default: probes from the model's statistics)",
    )
    args = parser.parse_args(argv)

    from slfn.commands.predict import _open
    from slfn.data.config import ReadingOptions
    from slfn.export.exporting import export_model, format_of
    from slfn.model.file import load_model

    format_of(args.output, args.precision)
    model, rows = load_model(args.model), None
    if args.rows:
        table, request, inputs_of = _open(model, args.rows, ReadingOptions())
        rows = next(iter(table.read(request).map(inputs_of).results()))
    terminal.say(str(export_model(model, args.output, args.precision, rows)))
    return 0
