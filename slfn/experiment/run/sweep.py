"""The driver: from the command line to Hydra's jobs, and from their results to a summary."""

import argparse
import os
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast

import hydra
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.plugins import Plugins
from hydra.core.utils import run_job as run_in_folder
from hydra.errors import HydraException
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from slfn.errors import SlfnError
from slfn.experiment.config import keys, launchers, overrides
from slfn.experiment.config.adapter import HYDRA_VERSION, ROOT, open_hydra, register
from slfn.experiment.config.plan import Command, plan
from slfn.experiment.run import stopping, terminal
from slfn.experiment.run.launch import Launch
from slfn.experiment.tracking import store

_HYDRA_ANSWERS = ("cfg", "info", "hydra_help", "shell_completion")


def _parse_flags(argv: list[str]) -> argparse.Namespace:
    parser = get_args_parser()
    parser.prog, parser.usage = "slfn", "slfn [KEY=VALUE ...] [-m]"
    args, unknown = parser.parse_known_intermixed_args(argv)
    unsupported = [
        name for name in ("config_path", "config_name", "experimental_rerun") if getattr(args, name)
    ]
    if unknown or unsupported:
        flag = unknown[0] if unknown else f"--{unsupported[0].replace('_', '-')}"
        raise SlfnError(f"There is no flag {flag}. Settings are written KEY=VALUE: see `slfn --help`.")
    if args.config_dir and not os.path.isdir(args.config_dir):
        raise SlfnError(f"There is no folder {args.config_dir}. Give --config-dir the one above experiment/.")
    return args


def _let_hydra_answer(argv: list[str], args: argparse.Namespace) -> int:
    """For --cfg, --info and the like, which run no job."""
    register()
    words = [word if args.shell_completion else overrides.spell(word, False) for word in args.overrides]
    sys.argv[1:] = [*words, *(word for word in argv if word not in args.overrides)]
    hydra.main(str(keys.CONF), ROOT, HYDRA_VERSION)(lambda config: None)()
    return 0


def _launch(app: Hydra, config: DictConfig, launch: Launch) -> None:
    """As Hydra's own `run` and `multirun`, on the config that was checked."""
    from slfn.experiment.run.job import run_job

    task, callbacks = partial(run_job, launch), Callbacks(config)
    context = HydraContext(app.config_loader, callbacks)
    if not launch.sweeping:
        callbacks.on_run_start(config, config_name=ROOT)
        returned = run_in_folder(task, config, "hydra.run.dir", None, context)
        callbacks.on_run_end(config, config_name=ROOT, job_return=returned)
        _ = returned.return_value  # raises what the task raised
        return
    callbacks.on_multirun_start(config, config_name=ROOT)
    sweeper = Plugins.instance().instantiate_sweeper(hydra_context=context, task_function=task, config=config)
    # Composing every job an extra time would take a minute for a large sweep, and preflight has checked them.
    sweeper.validate_batch_is_legal = lambda batch: None  # type: ignore[method-assign]
    sweeper.sweep(cast(list[str], OmegaConf.to_container(config.hydra.overrides.task)))
    callbacks.on_multirun_end(config, config_name=ROOT)


def _stop_jobs(launch: Launch) -> None:
    """Let the jobs in other processes save their models before the launcher kills them."""
    with suppress(OSError):
        launch.stop_file.touch()
    deadline = time.monotonic() + stopping.GRACE_SECONDS
    while time.monotonic() < deadline and any(
        slip.is_live() for slip in launch.outbox.slips(launch=launch.id)
    ):
        time.sleep(stopping.POLL_SECONDS)


def _settle(launch: Launch) -> None:
    """Deliver what waits, or say that it does."""
    if launch.outbox.slips(launch.outbox.destination):
        with suppress(Exception):  # the jobs have said what is wrong with the store
            store.probe(launch.uri)
            launch.outbox.settle(launch.tracker())
    if waiting := [slip for slip in launch.outbox.slips(launch=launch.id) if not slip.is_live()]:
        terminal.complain(
            f"Warning: {len(waiting)} result(s) are on disk but not in {store.shown(launch.uri)}. "
            "Run the same command again, once it is back, to deliver them."
        )


def _run(app: Hydra, config: DictConfig, launch: Launch) -> int:
    from slfn.experiment.run.ending import summarise

    store.probe(launch.uri)
    for folder in (launch.folder, launch.outbox.folder):
        folder.mkdir(parents=True, exist_ok=True)
    launch.tracker()
    _settle(launch)
    parallel = launch.sweeping and launchers.launcher(config) != "BasicLauncher"
    try:
        with stopping.on_signals(partial(_stop_jobs, launch) if parallel else lambda: None):
            _launch(app, config, launch)
    except (SlfnError, OSError, HydraException, OmegaConfBaseException):
        raise
    except Exception as error:  # such as a worker that the system killed for its memory
        cause = store.cause(error)
        raise SlfnError(f"The launcher lost a job ({cause}). Run the same command to resume.") from error
    finally:
        _settle(launch)
        complete = summarise(launch, unheard=parallel and launchers.logs_to_files(config))
    return 0 if complete else 1


def train(argv: list[str]) -> int:
    """Run the job or the sweep that the arguments describe, and return the exit code."""
    args = _parse_flags(argv)
    if any(getattr(args, flag) for flag in _HYDRA_ANSWERS):
        return _let_hydra_answer(argv, args)
    folders = (Path(args.config_dir).absolute(),) if args.config_dir else ()
    command = Command.of(args.overrides, args.multirun, folders)
    try:
        with open_hydra(folders) as app, stopping.on_signals():
            return _run(app, *plan(app, command))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SlfnError(
            f"Cannot write {terminal.short_path(error.filename or 'the outputs')}: "
            f"{error.strerror or error}. Run from a folder that is writable and has room."
        ) from error
