"""The driver: from the command line to Hydra's jobs, and from their results to a summary."""

import argparse
import math
import os
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

import hydra
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.plugins import Plugins
from hydra.core.utils import run_job as run_in_folder
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from slfn.errors import SlfnError
from slfn.experiment import keys, launchers, overrides, preflight, request, stopping, store, terminal
from slfn.experiment.config import HYDRA_VERSION, ROOT, open_hydra, register
from slfn.experiment.launch import Launch
from slfn.experiment.result import RESULT, Result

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


def _grid(config: DictConfig, words: list[str]) -> preflight.Grid:
    swept = [f"{key}={value}" for key, value in (config.hydra.sweeper.get("params") or {}).items()]
    parsed = (overrides.parse(word) for word in (*swept, *words))
    return {override.key_or_group: override for override in parsed if not override.is_hydra_override()}


def _plan(app: Hydra, args: argparse.Namespace, folders: tuple[Path, ...]) -> tuple[DictConfig, Launch]:
    """Everything that can be checked before MLflow is imported."""

    def compose(words: list[str]) -> DictConfig:
        return app.compose_config(ROOT, words, RunMode.MULTIRUN)

    presets = [word for word in args.overrides if word.lstrip("+").startswith("experiment=")]
    sweeping = args.multirun or bool(presets) or "hydra.mode=MULTIRUN" in args.overrides
    words = [overrides.spell(word, sweeping) for word in args.overrides]
    typed = [overrides.parse(word) for word in words]
    for override in typed:
        overrides.check(override, sweeping, folders)
    # Options are left to the jobs: until a swept plugin is chosen, its options do not exist.
    general = [word for word, override in zip(words, typed, strict=True) if not overrides.is_option(override)]
    config = compose(general)
    config.hydra.mode = RunMode.MULTIRUN if sweeping else RunMode.RUN
    grid = _grid(config, words)
    for override in grid.values():
        overrides.check(override, sweeping, folders)
    preflight.check_options(grid, config)

    searching = sweeping and "max_batch_size" not in config.hydra.sweeper
    if not searching and any(override.is_interval_sweep() for override in grid.values()):
        raise SlfnError("interval() needs a sweeper that searches: add hydra/sweeper=optuna.")
    jobs = math.prod(len(overrides.choices(override)) for override in grid.values())
    tracking = request.control(config).tracking
    launch = Launch(
        folder=Path(config.hydra.sweep.dir if sweeping else config.hydra.run.dir).absolute(),
        uri=store.locate(tracking.uri),
        experiment=tracking.experiment,
        typed=frozenset(override.key_or_group for override in typed),
        swept=[key for key, override in grid.items() if override.is_sweep_override()],
        jobs=config.hydra.sweeper.get("n_trials", jobs) if searching else jobs,
        sweeping=sweeping,
        searching=searching,
        local=launchers.is_local(config) or not sweeping,
    )
    preflight.check_jobs(launch, grid, compose)
    if not sweeping:
        return app.compose_config(ROOT, [*words, "hydra.mode=RUN"], RunMode.RUN), launch
    config.hydra.overrides.task = [
        word for word, o in zip(words, typed, strict=True) if not o.is_hydra_override()
    ]
    threads = overrides.choices(grid["threads"]) if "threads" in grid else [str(config.threads)]
    launchers.share_cores(config, launch.jobs, max((int(n) for n in threads if n.isdigit()), default=1) or 1)
    return config, launch


def _launch(app: Hydra, config: DictConfig, launch: Launch) -> None:
    """As Hydra's own `run` and `multirun`, on the config that was checked."""
    from slfn.experiment.job import run_job

    task, callbacks = partial(run_job, launch), Callbacks(config)
    context = HydraContext(app.config_loader, callbacks)
    if not launch.sweeping:
        config.hydra.run.dir = str(launch.folder)
        callbacks.on_run_start(config, config_name=ROOT)
        returned = run_in_folder(task, config, "hydra.run.dir", None, context)
        callbacks.on_run_end(config, config_name=ROOT, job_return=returned)
        _ = returned.return_value  # raises what the task raised
        return
    callbacks.on_multirun_start(config, config_name=ROOT)
    sweeper = Plugins.instance().instantiate_sweeper(hydra_context=context, task_function=task, config=config)
    # Composing every job an extra time would take a minute for a large sweep, and preflight has checked them.
    sweeper.validate_batch_is_legal = lambda batch: None  # type: ignore[method-assign]
    sweeper.sweep(list(OmegaConf.to_container(config.hydra.overrides.task)))  # type: ignore[arg-type]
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


def _summarise(launch: Launch, silent_jobs: bool) -> bool:
    """Whether every job finished."""
    paths = launch.folder.rglob(RESULT) if launch.sweeping else [launch.folder / RESULT]
    found = (Result.read(path.parent) for path in sorted(paths, key=lambda path: (len(str(path)), path)))
    results = [result for result in found if result and result.launch == launch.id]
    counts = Counter("skipped" if result.resumed else result.status for result in results)
    counts["without a result"] = 0 if launch.searching else launch.jobs - len(results)
    if silent_jobs:  # their own lines went to log files
        for result in results:
            for line in (*result.warnings, *([f"FAILED: {result.error}"] if result.error else [])):
                terminal.complain(f"{result.name}: {line}")
    if launch.sweeping:
        from slfn.experiment.report.summary import print_summary

        print_summary([asdict(result) for result in results])
        advice = " (rerun=true runs the skipped ones again)" if counts["skipped"] else ""
        terminal.say(f"\nJobs: {', '.join(f'{n} {status}' for status, n in counts.items() if n)}{advice}.")
    if (best := launch.folder / "optimization_results.yaml").exists():
        found_best = OmegaConf.load(best)
        words = " ".join(f"{key}={terminal.short(value)}" for key, value in found_best.best_params.items())
        terminal.say(f"Best val_error {terminal.short(found_best.best_value)}: {words}")
    if any(result.status != "failed" for result in results):
        terminal.say(f"Results are in {terminal.short_path(launch.folder)}; `slfn ui` shows the runs.")
    return bool(results) and counts["finished"] + counts["skipped"] == counts.total()


def _make_folders(launch: Launch) -> None:
    for folder in (launch.folder, launch.outbox.folder):
        folder.mkdir(parents=True, exist_ok=True)


def _run(app: Hydra, config: DictConfig, launch: Launch) -> int:
    store.probe(launch.uri)
    _make_folders(launch)
    launch.tracker()
    _settle(launch)
    parallel = launch.sweeping and launchers.launcher(config) != "BasicLauncher"
    stopped, broken = None, None
    with stopping.on_signals(partial(_stop_jobs, launch) if parallel else lambda: None):
        try:
            _launch(app, config, launch)
        except KeyboardInterrupt as interrupt:
            stopped = interrupt
        except Exception as error:
            broken = error
    _settle(launch)
    complete = _summarise(launch, silent_jobs=launch.sweeping and launchers.logs_to_files(config))
    if stopped or isinstance(broken, OSError | HydraException | SlfnError):
        raise stopped or broken or AssertionError
    if broken:  # such as a worker that the system killed for its memory
        cause = store.cause(broken)
        raise SlfnError(
            f"The launcher lost a job ({cause}). Run the same command again to resume."
        ) from broken
    return 0 if complete else 1


def train(argv: list[str]) -> int:
    """Run the job or the sweep that the arguments describe, and return the exit code."""
    args = _parse_flags(argv)
    if any(getattr(args, flag) for flag in _HYDRA_ANSWERS):
        return _let_hydra_answer(argv, args)
    folders = (Path(args.config_dir).absolute(),) if args.config_dir else ()
    try:
        with open_hydra(folders) as app, stopping.on_signals():
            return _run(app, *_plan(app, args, folders))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SlfnError(
            f"Cannot write {terminal.short_path(error.filename or 'the outputs')}: "
            f"{error.strerror or error}. Run from a folder that is writable and has room."
        ) from error
