"""The driver, which plans a command's jobs, hands them to the launcher and prints their summary."""

import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from slfn.errors import SlfnError
from slfn.experiment import publishing, terminal
from slfn.experiment.config import adapter, launchers, preflight, trees
from slfn.experiment.config.command import Command, is_hydras
from slfn.experiment.config.plan import CommandPlan, planned
from slfn.experiment.environment import command_environment
from slfn.experiment.report import latest
from slfn.experiment.run import folders, stopping
from slfn.experiment.run.launch import Launch
from slfn.experiment.tracking import store
from slfn.files import atomic_write

_COMMAND_LOCK = ".slfn-command.lock"


def _launch_of(plan: CommandPlan) -> Launch:
    sweeping = plan.command.multirun
    hydra = plan.config.hydra
    control = plan.control
    return Launch(
        folder=adapter.fix_folder(hydra.sweep if sweeping else hydra.run),
        uri=store.locate(control.tracking.uri),
        experiment=control.tracking.experiment,
        scheduler=control.scheduler,
        rerun=control.rerun,
        command=plan.command.argv,
        swept=plan.swept,
        jobs=plan.count,
        sweeping=sweeping,
        searching=plan.grid.searching,
        local=launchers.is_local(plan.config) or not sweeping,
        logs_to_files=sweeping and launchers.logs_to_files(plan.config),
    )


def _run_jobs(plan: CommandPlan, launch: Launch) -> None:
    from slfn.experiment.run.job import run_job

    if launch.sweeping:
        threads = [job.keys["threads"] for job in plan.jobs if isinstance(job.keys["threads"], int)]
        launchers.share_cores(plan.config, launch.jobs, max([1, *threads]))
        with atomic_write(launch.folder / folders.SWEEP_CONFIG) as file:
            file.write(trees.config_yaml(plan.config).encode())
    runner = adapter.Runner(plan.config, partial(run_job, launch), plan.grid.describe, plan.grid.proposed)
    if launch.searching:
        runner.search([axis.word for axis in plan.grid.axes.values() if axis.swept])
    elif launch.sweeping:
        runner.sweep(plan.jobs, launchers.batch_size(plan.config, launch.jobs))
    else:
        runner.run(plan.jobs[0])


def _stop_jobs(launch: Launch) -> None:
    """Let the jobs in other processes save their models before the launcher kills them."""
    with suppress(OSError):
        launch.stop_file.touch()
    deadline = time.monotonic() + stopping.GRACE_SECONDS
    while time.monotonic() < deadline and any(entry.is_live() for entry in launch.outbox.own_entries()):
        time.sleep(stopping.POLL_SECONDS)


def _deliver(launch: Launch) -> None:
    """Send waiting results to MLflow, and warn of any that still wait."""
    if launch.outbox.entries(launch.outbox.destination):
        with suppress(Exception):  # the jobs have said what is wrong with the store
            store.probe(launch.uri)
            launch.outbox.deliver(launch.tracker())
    if waiting := [entry for entry in launch.outbox.own_entries() if not entry.is_live()]:
        terminal.complain(
            f"Warning: {len(waiting)} result(s) are on disk but not in {store.shown(launch.uri)}. "
            "Run the same command again, once it is back, to deliver them."
        )


def _run(plan: CommandPlan, launch: Launch) -> bool:
    """Run the jobs and summarise them. Return whether all of them finished."""
    from slfn.experiment.run.ending import summarise

    launch.outbox.folder.mkdir(parents=True, exist_ok=True)
    launch.tracker()  # a store that cannot be opened is refused before any job
    _deliver(launch)
    folders.set_aside(launch.folder, launch.outputs, launch.sweeping)
    latest.remember_folder(launch.folder)
    parallel = launch.sweeping and not launchers.is_serial(plan.config)
    try:
        with stopping.on_signals(partial(_stop_jobs, launch) if parallel else lambda: None):
            _run_jobs(plan, launch)
    except (SlfnError, OSError, *adapter.ERRORS):
        raise
    except Exception as error:  # such as a worker that the system killed for its memory
        cause = store.cause(error)
        raise SlfnError(f"The launcher lost a job ({cause}). Run the same command to resume.") from error
    finally:
        _deliver(launch)
        complete = summarise(launch)
    return complete


def _check_and_run(plan: CommandPlan, launch: Launch) -> bool:
    """Refuse what is bound to fail, then run the jobs with their folder locked against other commands."""
    lock_file = launch.folder / _COMMAND_LOCK
    with ExitStack() as stack:
        existed = launch.folder.is_dir()
        if existed:
            stack.enter_context(publishing.locked(lock_file))
        if not launch.sweeping:
            folders.check(launch.folder, sweeping=False)
        with terminal.progress("", alone=True):  # the check reads the data
            preflight.check(plan)
        store.probe(launch.uri)
        if not existed:  # only now, so that a refused command leaves no folder behind
            launch.folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(publishing.locked(lock_file))
        return _run(plan, launch)


@command_environment()
def run(command: Command) -> tuple[Path, bool]:
    """Run a command's jobs. Return their folder, and whether all of them finished."""
    try:
        with stopping.on_signals(), planned(command) as plan:
            launch = _launch_of(plan)
            return launch.folder, _check_and_run(plan, launch)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SlfnError(
            f"Cannot write {terminal.short_path(error.filename or 'the outputs')}: "
            f"{error.strerror or error}. Run from a folder that is writable and has room."
        ) from error


def train(argv: list[str]) -> int:
    """Run the job or the sweep that the arguments describe, and return the exit code."""
    flags = adapter.parse_flags(argv)
    if flags.info or flags.hydra_help or flags.shell_completion:
        ours = [] if flags.shell_completion else [word for word in flags.overrides if not is_hydras(word)]
        adapter.let_hydra_answer([word for word in argv if word not in ours])
        return 0
    presets = (Path(flags.config_dir).absolute(),) if flags.config_dir else ()
    command = Command.of(flags.overrides, flags.multirun, presets, tuple(argv))
    if flags.cfg:
        with planned(command) as plan:
            terminal.say(trees.config_yaml(plan.config, flags.cfg).rstrip())
        return 0
    return 0 if run(command)[1] else 1
