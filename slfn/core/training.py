"""The one loop that runs every algorithm: the clock, validation, early stopping and the best point so far."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from slfn.core.clock import Clock
from slfn.core.protocols import Point
from slfn.errors import SlfnError, SlfnWarning

_REMEDY = "Lower the learning rate, algo.step, or leave it at its default."
_LEAST_GAIN = 1e-3  # in the validation loss, that counts as progress


@dataclass(frozen=True)
class Epoch:
    """The record of one epoch. Epoch 0 is the start; `epochs` is the budget, if there is one."""

    epoch: int
    epochs: int | None
    seconds: float
    loss: float
    val_error: float | None
    train_error: float | None


Observer = Callable[[Epoch], None]


class Scores(NamedTuple):
    """How a network does on some rows. Scores compare by the metric, and in a tie by the mean loss."""

    cost: float  # the metric, negated if higher is better
    loss: float
    metric: float
    error: float  # the share misclassified, or the RMSE


@dataclass
class Loop:
    """Follows an algorithm's points. With patience and validation it keeps the best one, else the last."""

    clock: Clock
    last_epoch: int | None
    patience: int | None
    validate: Callable[[Point], Scores] | None
    score_sample: Callable[[Point], Scores]  # on some training rows
    records_train_error: bool = False
    descends: bool = False  # the algorithm cannot diverge, though a penalty of its own may raise the loss
    tolerance: float = 0.0  # a later point is kept if its cost is within this share of the least
    history: list[Epoch] = field(default_factory=list)
    kept: Point | None = None
    kept_scores: Scores | None = None
    kept_epoch: int = 0
    _first_and_latest: tuple[Point, ...] = ()
    _loss_to_beat: float = np.inf
    _last_progress: int = 0  # the epoch
    _least_cost: float = np.inf

    @property
    def _stops_early(self) -> bool:
        return self.patience is not None and self.validate is not None

    def advance(self, points: Iterator[Point]) -> str | None:
        """Run one epoch. After the last, return why it stopped."""
        stop_reason = self._follow(points)
        if stop_reason:
            if self.kept is None:
                raise SlfnError("The algorithm yielded no point. Its steps() must yield at least one.")
            if not self.descends:
                self._check_progress(self.kept, stop_reason)
        return stop_reason

    def _follow(self, points: Iterator[Point]) -> str | None:
        epoch = len(self.history)
        try:
            point = next(points)
        except StopIteration:
            return "finished"
        if not isinstance(point, Point):
            raise SlfnError(f"The algorithm yielded a {type(point).__name__}: yield problem.at(W) instead.")
        seconds = self.clock.seconds
        with self.clock.paused():
            if not (np.isfinite(point.loss) and np.isfinite(point.U).all() and np.isfinite(point.W).all()):
                return self._diverged(epoch)
            self._record(epoch, seconds, point)
        if epoch == self.last_epoch:
            return "epochs"
        if self._stops_early and self.patience is not None and epoch - self._last_progress >= self.patience:
            return "patience"
        return None

    def _record(self, epoch: int, seconds: float, point: Point) -> None:
        self._first_and_latest = (*self._first_and_latest[:1], point)
        scores = self.validate(point) if self.validate else None
        if not self._stops_early or scores is None or self._is_worth_keeping(scores):
            self.kept, self.kept_scores = point, scores
            self.kept_epoch = self._last_progress = epoch
        if scores is not None and scores.loss < self._loss_to_beat:
            self._loss_to_beat = scores.loss - _LEAST_GAIN * abs(scores.loss)
            self._last_progress = epoch
        train_error = self.score_sample(point).error if self.records_train_error else None
        val_error = scores.error if scores else None
        self.history.append(Epoch(epoch, self.last_epoch, seconds, float(point.loss), val_error, train_error))

    def _is_worth_keeping(self, scores: Scores) -> bool:
        self._least_cost = min(self._least_cost, scores.cost)
        is_near = scores.cost < self._least_cost * (1 + self.tolerance) and self._least_cost > 0
        return self.kept_scores is None or is_near or scores < self.kept_scores

    def _diverged(self, epoch: int) -> str:
        if epoch == 0:
            raise SlfnError(
                "The hidden outputs are not finite. Use scaling=auto, and check the activation and init."
            )
        if not self._stops_early or self.kept_epoch == 0:
            raise SlfnError(f"Training diverged in epoch {epoch}: the loss is not finite. {_REMEDY}")
        self._warn(f"Training diverged in epoch {epoch}")
        return "diverged"

    def _check_progress(self, kept: Point, stop_reason: str) -> None:
        first = self.history[0].loss
        if not self._stops_early and kept.loss > 2 * first > 1e-9:
            raise SlfnError(
                f"Training diverged: the loss rose from {first:.3g} to {kept.loss:.3g}. {_REMEDY}"
            )
        if self._stops_early and stop_reason != "diverged" and self.kept_epoch < 3 and len(self.history) > 1:
            # Compared on the sample, since row weights change what a point's own loss measures.
            start, end = (self.score_sample(point).loss for point in self._first_and_latest)
            if end > start + 0.25 * abs(start) + 1e-9:
                self._warn("The loss rose in training")

    def _warn(self, event: str) -> None:
        message = f"{event}; the model is that of epoch {self.kept_epoch}. {_REMEDY}"
        warnings.warn(message, SlfnWarning, stacklevel=1)
