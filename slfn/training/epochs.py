"""Running an algorithm on prepared rows, with an immutable result after each epoch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from slfn.calibration.held_out import HeldOut
from slfn.core.checks import AUTO
from slfn.core.clock import Clock
from slfn.core.network import Network
from slfn.core.problem import Problem
from slfn.core.protocols import Block, Point
from slfn.core.training import Epoch, Loop, Scores
from slfn.core.traits import trait
from slfn.model.online_state import OnlineState
from slfn.settings.defaults import Resolved
from slfn.training.blocks import thinned
from slfn.training.preparation import Prepared
from slfn.training.problem import make_problem, network_at
from slfn.training.scoring import Scorer


@dataclass(frozen=True)
class Trained:
    """The result of training: the weights that were kept, and how it went."""

    prepared: Prepared
    problem: Problem  # that the algorithm worked on
    point: Point  # the weights of the kept epoch
    kept_epoch: int
    scores: Scores | None  # of that epoch, on held-out rows
    history: tuple[Epoch, ...]
    stop_reason: str | None  # None while training goes on
    seconds: float  # of training time, preparing the rows included
    kept_errors: tuple[float, ...] = ()  # after each epoch, the validation error of the weights then kept
    out_of_fold: HeldOut | None = None  # for an ensemble: each member's outputs on the rows that it held out
    member_epochs: tuple[int, ...] = ()  # for an ensemble: the epoch that each member kept
    refit_shift: np.ndarray | None = None  # of the output bias, for a refit that can hold no rows out
    online_state: OnlineState | None = None  # with `half_life`

    @cached_property
    def network(self) -> Network:
        return network_at(self.problem, self.point)

    @property
    def hidden(self) -> int:
        return self.point.W.shape[1]

    @property
    def settings(self) -> Resolved:
        """The settings, with the precision and the ridge that training itself chose."""
        ridge = self.online_state.ridge if self.online_state else self.problem.output_layer.ridge
        chosen = {"dtype": self.problem.dtype.name, "ridge": AUTO if ridge is None else ridge}
        return self.prepared.settings.changed(chosen)

    def with_point(self, point: Point) -> "Trained":
        """Return the result with corrected weights in place of the kept ones, scored afresh."""
        prepared, network = self.prepared, network_at(self.problem, point)
        scorer = Scorer.of(prepared)
        record, scores = self.history[self.kept_epoch], self.scores
        if prepared.validation:
            scores = scorer.on_rows(network, prepared.validation, partial(thinned, prepared.validation))
            record = replace(record, val_error=scores.error)
        if record.train_error is not None:
            record = replace(record, train_error=scorer.on_sample(network, prepared.rows.examples.few).error)
        history = (*self.history[: self.kept_epoch], record, *self.history[self.kept_epoch + 1 :])
        return replace(self, point=point, scores=scores, history=history)


def train_epochs(
    prepared: Prepared,
    clock: Clock,
    *,
    seed: int | Sequence[int] | None = None,
    start: Point | None = None,
    last_epoch: int | None = None,
    tolerance: float = 0.0,
    records_train_error: bool = False,
) -> Iterator[Trained]:
    """Yield the result so far after each epoch. The last one has a `stop_reason`.

    `start` is a network to go on from. `last_epoch` ends the run early, and leaves the algorithm's schedule
    as it is. A later epoch is kept in place of the best one if it is within `tolerance` of it.
    """
    settings, validation = prepared.settings, prepared.validation
    problem = replace(make_problem(settings, prepared.rows), start=start)
    scorer = Scorer.of(prepared)

    @cache
    def validation_sample() -> Block:
        assert validation is not None
        return thinned(validation)

    def validate(point: Point) -> Scores:
        assert validation is not None
        return scorer.on_rows(network_at(problem, point), validation, validation_sample)

    def score_sample(point: Point) -> Scores:
        return scorer.on_sample(network_at(problem, point), prepared.rows.examples.few)

    grows = trait(settings.algo, "grows")
    if last_epoch is None and not grows:
        last_epoch = problem.epochs
    loop = Loop(
        clock,
        last_epoch,
        None if settings.patience is None else int(settings.patience),
        validate if validation else None,
        score_sample,
        records_train_error,
        # A loss that rises from a trained start does not show that the learning rate is too high.
        descends=trait(settings.algo, "descends") or start is not None,
        tolerance=tolerance,
    )
    if start and grows:  # such an algorithm would choose its units afresh
        points = iter([problem.at(start.W)])
    else:
        rng = np.random.default_rng(settings.seed if seed is None else seed)
        points = iter(settings.algo.steps(problem, rng))

    stop_reason, kept_errors = None, tuple[float, ...]()
    while stop_reason is None:
        stop_reason = loop.advance(points)
        assert loop.kept is not None
        scores = loop.kept_scores
        kept_errors += (scores.error,) if scores else ()
        history = tuple(loop.history)
        yield Trained(
            prepared,
            problem,
            loop.kept,
            loop.kept_epoch,
            scores,
            history,
            stop_reason,
            clock.seconds,
            kept_errors,
        )
