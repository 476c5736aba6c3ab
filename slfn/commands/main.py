"""The entry point of the command line, which runs a subcommand or else trains with Hydra overrides."""

import os
import signal
import sys
from importlib import import_module

from slfn import credentials
from slfn.errors import SlfnError
from slfn.experiment import terminal
from slfn.experiment.environment import command_environment
from slfn.experiment.run import stopping

SUBCOMMANDS = ["plugins", "ui", "report", "predict", "export"]  # each a module here, with a `main(argv)`


def _dispatch(argv: list[str]) -> int:
    """Run what the arguments ask for, importing only what that needs."""
    if argv and argv[0] in SUBCOMMANDS:
        return import_module(f"slfn.commands.{argv[0]}").main(argv[1:])
    if {"--help", "-h"} & set(argv):
        from slfn.commands.help import print_help

        return print_help()
    if argv and argv[0].isidentifier():
        from slfn.registry import suggestion

        hint = suggestion(argv[0], SUBCOMMANDS)
        raise SlfnError(f"{argv[0]} is neither KEY=VALUE nor a subcommand.{hint} See `slfn --help`.")
    from slfn.experiment.run.sweep import train

    return train(argv)


@command_environment()
def main(argv: list[str] | None = None) -> int:
    """Run the command and return its exit code."""
    if argv is None:
        argv = sys.argv[1:]
    argv = [credentials.hide_word(argument) for argument in argv]
    try:
        with terminal.plain_warnings(), stopping.on_signals():
            return _dispatch(argv)
    except SlfnError as error:
        terminal.complain(f"Error: {error}")
        return 1
    except KeyboardInterrupt as interrupt:
        terminal.complain("Stopped.")
        return 128 + getattr(interrupt, "signal", signal.SIGINT)
    except BrokenPipeError:  # as in `slfn report | head`; Python would flush again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
