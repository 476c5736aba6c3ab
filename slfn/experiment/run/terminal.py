"""What the user sees: a progress bar on a terminal, plain lines in a log."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from slfn.errors import SlfnError, SlfnWarning

if TYPE_CHECKING:
    from slfn.core.training import Epoch
    from slfn.experiment.run.result import Result
    from slfn.fit.selection import Trial, TrialObserver

LOG_SECONDS = 10  # between progress lines in a log


def _write(stream: TextIO, line: str) -> None:
    # One write, so that parallel jobs do not mix their lines. A closed pipe must not cost a result.
    with suppress(OSError):
        stream.write(line + "\n")
        stream.flush()


def say(line: str) -> None:
    _write(sys.stdout, line)


def complain(line: str) -> None:
    _write(sys.stderr, line)


def one_line(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, SlfnError) else f"{type(error).__name__}: {text}"


def short(value: Any) -> str:
    return "null" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def short_path(path: Path | str) -> str:
    path = Path(path)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def outcome(result: "Result") -> str:
    """A finished job in one line."""
    metrics, metric = result.metrics, result.params.get("metric")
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
def plain_warnings(prefix: str = "") -> Iterator[list[str]]:
    """Print each SlfnWarning once, as one line, and collect them in the list that is yielded."""
    seen: list[str] = []
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if not issubclass(category, SlfnWarning):
            show_other(message, category, *args, **kwargs)
        elif str(message) not in seen:
            seen.append(str(message))
            complain(f"{prefix}Warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", SlfnWarning)
        warnings.showwarning = show
        yield seen


def _figures(epoch: "Epoch") -> str:
    validation = "" if epoch.val_error is None else f", val_error {epoch.val_error:.4g}"
    return f"loss {epoch.loss:.4g}{validation}, {epoch.seconds:.1f} s"


def _log_lines(prefix: str) -> Callable[["Epoch"], None]:
    last = time.monotonic()

    def observe(epoch: "Epoch") -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_SECONDS:
            last = time.monotonic()
            budget = f"/{epoch.epochs}" if epoch.epochs else ""
            say(f"{prefix}epoch {epoch.epoch}{budget}: {_figures(epoch)}")

    return observe


def trial_lines(prefix: str) -> "TrialObserver":
    """An observer of a search, which speaks if it takes long."""
    last = time.monotonic()

    def observe(trial: "Trial", number: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_SECONDS:
            last = time.monotonic()
            settings = " ".join(f"{key}={short(value)}" for key, value in trial.settings.items())
            say(f"{prefix}trial {number}{f'/{total}' if total else ''}: {short(trial.score)} with {settings}")

    return observe


@contextmanager
def progress(prefix: str, alone: bool) -> Iterator[Callable[["Epoch"], None]]:
    """An observer of training. Only a job that has the terminal to itself draws a bar."""
    if not (alone and sys.stdout.isatty()):
        yield _log_lines(prefix)
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = TextColumn("epoch"), MofNCompleteColumn(), BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("preparing", total=None)
        yield lambda epoch: bar.update(
            task, completed=epoch.epoch, total=epoch.epochs, description=_figures(epoch)
        )
