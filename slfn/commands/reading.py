"""The arguments that `slfn predict` and `slfn export` share, and reading a file of rows for a model."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from slfn.core.rows.blocks import LocalSource
from slfn.core.setting_fields import help_text
from slfn.data.config import ReadingOptions
from slfn.data.new_rows import matrix_rows, table_rows
from slfn.errors import SlfnError
from slfn.model.model import Model

_OPTIONS = fields(ReadingOptions)
_SETTINGS = re.compile(rf"(?<= )data\.({'|'.join(option.name for option in _OPTIONS)})\b")


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _value(text: str) -> bool | int | str:
    """Read a flag's text as a whole number or a Boolean, if it is one."""
    return int(text) if text.isdecimal() else {"true": True, "false": False}.get(text.lower(), text)


def model_parser(command: str, description: str) -> argparse.ArgumentParser:
    """Build a parser with the model, `--interval`, and a flag for each option for reading a file."""
    parser = argparse.ArgumentParser(f"slfn {command}", description=description)
    parser.add_argument("model", metavar="MODEL", type=Path, help="a model.npz")
    parser.add_argument(
        "--interval",
        metavar="COVERAGE",
        type=float,
        help="add bounds that hold this share of the true values",
    )
    group = parser.add_argument_group("to settle an ambiguous file")
    for option in _OPTIONS:
        group.add_argument(
            _flag(option.name),
            type=_value if option.name in ("header", "skip_rows") else str,
            action="append" if option.name == "missing" else "store",
            default=option.default,
            help=help_text(option),
        )
    return parser


@contextmanager
def naming_flags() -> Iterator[None]:
    """Rewrite the settings that an error names, such as data.header, as the flags of these commands."""
    try:
        yield
    except SlfnError as error:
        raise SlfnError(_SETTINGS.sub(lambda setting: _flag(setting[1]), str(error))) from error


def model_inputs(model: Model, path: Path, args: argparse.Namespace) -> LocalSource:
    """The file's records, in frames or matrices that the model takes."""
    options = ReadingOptions(**{option.name: getattr(args, option.name) for option in _OPTIONS})
    if model.encoder and not model.pipeline.takes_arrays:
        return table_rows(path, options, model.encoder, model.decoder.names)
    return matrix_rows(path, options, model.pipeline.n_features, model.decoder.names)
