"""The command line: a subcommand, or else Hydra overrides. Each imports only what it needs."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import fields

from slfn.commands import listing
from slfn.data.config import ReadingOptions
from slfn.errors import SlfnError
from slfn.experiment.run import terminal


def _plugins(argv: list[str]) -> int:
    argparse.ArgumentParser("slfn plugins", description="List the installed plugins.").parse_args(argv)
    return listing.print_plugins()


def _ui(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("slfn ui", description="Browse and compare runs in the MLflow UI.")
    parser.add_argument("--uri", help="the store, as tracking.uri (default: the one that runs log to)")
    parser.add_argument("--experiment", help="the experiment to link to (default: that of the latest run)")
    parser.add_argument("--port", type=int, help="on 127.0.0.1 (default: 5000, or any free one)")
    args = parser.parse_args(argv)
    from slfn.commands.ui import serve

    return serve(args.uri, args.experiment, args.port)


def _report(argv: list[str]) -> int:
    from slfn.commands.report import main

    return main(argv)


def _value(text: str) -> bool | int | str:
    return int(text) if text.isdecimal() else {"true": True, "false": False}.get(text.lower(), text)


def _predict(argv: list[str]) -> int:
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
    from slfn.commands.predict import predict_file

    given = {option: value for option in options if (value := getattr(args, option)) is not None}
    rows = predict_file(args.model, args.input, args.output, args.probabilities, **given)
    terminal.say(f"Wrote {rows:,} predictions to {args.output}")
    return 0


def _export(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("slfn export", description="Write a model, preprocessing too, as ONNX.")
    parser.add_argument("model", metavar="MODEL", help="a model.npz")
    parser.add_argument("-o", "--output", metavar="OUT.onnx", required=True)
    args = parser.parse_args(argv)
    from slfn.export import export_onnx

    export_onnx(args.model, args.output)
    terminal.say(f"Wrote {args.output}")
    return 0


SUBCOMMANDS: dict[str, Callable[[list[str]], int]] = {
    "plugins": _plugins,
    "ui": _ui,
    "report": _report,
    "predict": _predict,
    "export": _export,
}


def _dispatch(argv: list[str]) -> int:
    if argv and argv[0] in SUBCOMMANDS:
        return SUBCOMMANDS[argv[0]](argv[1:])
    if {"--help", "-h"} & set(argv):
        return listing.print_help()
    from slfn.experiment.run.sweep import train

    return train(argv)


def main(argv: list[str] | None = None) -> int:
    """Run the command and return its exit code."""
    try:
        with terminal.plain_warnings():
            return _dispatch(sys.argv[1:] if argv is None else argv)
    except SlfnError as error:
        terminal.complain(f"Error: {error}")
        return 1
    except KeyboardInterrupt as interrupt:
        terminal.complain("Stopped.")
        return 128 + getattr(interrupt, "signal", signal.SIGINT)
    except BrokenPipeError:  # as in `slfn report | head`; Python would flush again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
