"""Progress lines for a fit's epochs and trials, and for its passes over rows on disk."""

import time
from collections.abc import Callable
from functools import partial

from slfn.core.checks import check_count
from slfn.core.training import Epoch
from slfn.fit.fitting import Fit, TrainingData, fit
from slfn.selection.search import Trial
from slfn.settings.settings import Settings

_FEWEST_BLOCKS = 8  # a shorter pass is over at once, and is not what the user waits for


def figures(epoch: Epoch) -> str:
    """Format an epoch's loss, validation error and time."""
    validation = "" if epoch.val_error is None else f", val_error {epoch.val_error:.4g}"
    return f"loss {epoch.loss:.4g}{validation}, {epoch.seconds:.1f} s"


class ProgressLines:
    """Observes epochs, trials and blocks, and reports one if `pause` seconds have passed since the last."""

    def __init__(self, say: Callable[[str], None], pause: float) -> None:
        self._say = say
        self._pause = pause
        self._last = time.monotonic()

    def epoch(self, epoch: Epoch) -> None:
        self._say_if_due(f"epoch {_count(epoch.epoch, epoch.epochs)}: {figures(epoch)}")

    def trial(self, trial: Trial, number: int, total: int | None) -> None:
        settings = " ".join(f"{name}={_short(value)}" for name, value in trial.settings.items())
        score = "failed" if trial.score is None else _short(trial.score)
        self._say_if_due(f"trial {_count(number, total)}: {score} with {settings}")

    def block(self, pass_number: int, blocks_read: int) -> None:
        if blocks_read >= _FEWEST_BLOCKS:
            self._say_if_due(f"pass {pass_number} over the rows on disk: block {blocks_read:,}")

    def _say_if_due(self, line: str) -> None:
        if time.monotonic() - self._last >= self._pause:
            self._last = time.monotonic()
            self._say(line)


def fit_verbosely(settings: Settings, data: TrainingData, verbose: int) -> Fit:
    """Fit, and print progress: a line a second at most for `verbose=1`, and every line above that."""
    check_count("verbose", 1 if verbose is True else verbose)
    say = partial(print, flush=True)
    lines = ProgressLines(say, pause=1 if verbose == 1 else 0)
    done = fit(settings, data, [lines.epoch], lines.trial)
    shown = ("algo", "hidden", "members", "encoding", "target_scale")
    chosen = " ".join(f"{name}={done.params[name]}" for name in shown if name in done.params)
    say(f"{chosen}, epoch {done.kept_epoch}: {figures(done.history[done.kept_epoch])}")
    return done


def _count(number: int, total: int | None) -> str:
    return f"{number}/{total}" if total else str(number)


def _short(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
