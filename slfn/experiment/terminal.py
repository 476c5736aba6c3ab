"""Terminal output: a progress bar on a screen, and plain lines in a log."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from slfn.errors import SlfnError, SlfnWarning

if TYPE_CHECKING:
    from slfn.core.training import Observer
    from slfn.experiment.result import Result
    from slfn.selection.search import TrialObserver

LOG_SECONDS = 10  # between progress lines in a log


def _write(stream: TextIO, line: str) -> None:
    # One write, so that parallel jobs do not mix their lines. A closed pipe must not cost a result.
    with suppress(OSError):
        stream.write(line + "\n")
        stream.flush()


def say(line: str) -> None:
    """Print a line on standard output."""
    _write(sys.stdout, line)


def complain(line: str) -> None:
    """Print a line on standard error."""
    _write(sys.stderr, line)


def one_line(error: BaseException) -> str:
    """Describe an error in one line, with its type unless it is slfn's own."""
    text = " ".join(str(error).split())
    return text if isinstance(error, SlfnError) else f"{type(error).__name__}: {text}"


def short(value: object) -> str:
    """Format a value as the command line spells it, a float to four digits."""
    if value is None:
        return "null"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def short_path(path: Path | str) -> str:
    """Format a path relative to the working folder, if it lies inside it."""
    path = Path(path)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def outcome(result: "Result") -> str:
    """Summarise a finished job in one line."""
    metrics = result.metrics
    metric = result.params.get("metric")
    if "test_accuracy" in metrics:
        score = f"test accuracy {metrics['test_accuracy']:.2%}"
    else:
        score = f"test RMSE {short(metrics['test_error'])}"
    if metric not in ("error", "rmse") and f"test_{metric}" in metrics:
        score += f", {metric} {short(metrics[f'test_{metric}'])}"
    picked = f" by {result.params['algo']}" if result.params["algo"] != result.requested["algo"] else ""
    line = f"{score}, trained{picked} in {metrics['train_seconds']:.3g} s"
    if result.search:
        line += f" after {len(result.search['trials'])} trials in {metrics['tune_seconds']:.3g} s"
    line += f" (stopped: {result.stop_reason})" if result.stop_reason else ""
    if result.refit:
        line += f"; that model saw {metrics['train_rows']:,.0f} rows, and the saved one was refitted on all"
    return line


@contextmanager
def plain_warnings(prefix: str = "", shown: Callable[[str], str] = str) -> Iterator[list[str]]:
    """Print each SlfnWarning once, as one line, and collect them in the list that is yielded.

    `shown` turns the text of any warning into what may be printed.
    """
    seen: list[str] = []
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if not issubclass(category, SlfnWarning):
            show_other(shown(str(message)), category, *args, **kwargs)
        elif str(message) not in seen:
            seen.append(str(message))
            complain(f"{prefix}Warning: {shown(str(message))}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", SlfnWarning)
        warnings.showwarning = show
        yield seen


@contextmanager
def progress(prefix: str, alone: bool) -> Iterator[tuple["Observer", "TrialObserver"]]:
    """Yield observers that show the progress of epochs and of trials. Passes over rows on disk show too.

    Only a job that has the terminal to itself, which `alone` says, draws a bar.
    """
    from slfn.core.rows.watching import watching_passes
    from slfn.fit.progress import ProgressLines, figures

    if not (alone and sys.stdout.isatty()):
        # With one timer, the frequent blocks would crowd out the epochs.
        lines, pass_lines = (ProgressLines(lambda line: say(prefix + line), LOG_SECONDS) for _ in range(2))
        with watching_passes(pass_lines.block):
            yield lines.epoch, lines.trial
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = (
        TextColumn("{task.fields[unit]}"),
        MofNCompleteColumn(),
        BarColumn(),
        TextColumn("{task.description}"),
    )
    # Rich moves standard error's lines above the bar, which is right only if they were bound for the screen.
    with Progress(*columns, transient=True, refresh_per_second=4, redirect_stderr=sys.stderr.isatty()) as bar:
        show = partial(bar.update, bar.add_task("preparing", total=None, unit="epoch"))
        pass_task = bar.add_task("", total=None, visible=False, unit="block")

        def show_block(pass_number: int, blocks_read: int) -> None:
            description = f"pass {pass_number} over the rows on disk"
            bar.update(pass_task, visible=True, completed=blocks_read, description=description)

        with watching_passes(show_block):
            yield (
                lambda epoch: show(
                    unit="epoch", completed=epoch.epoch, total=epoch.epochs, description=figures(epoch)
                ),
                lambda _, number, total: show(
                    unit="trial", completed=number, total=total, description="tuning"
                ),
            )
