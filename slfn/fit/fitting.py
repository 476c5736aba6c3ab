"""The one way to training, for the command line and the estimators alike."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slfn import registry
from slfn.algorithms.adam import Adam
from slfn.algorithms.lbfgs import LBFGS
from slfn.core import kernels
from slfn.core.checks import AUTO
from slfn.core.linalg import sums
from slfn.core.network import Network
from slfn.core.passes import given_weights
from slfn.core.protocols import Block, Point
from slfn.core.rows import batches
from slfn.core.rows.blocks import Chunk, LocalSource, Source
from slfn.core.rows.threads import resolve_threads, use_threads
from slfn.core.training import Clock, Epoch, Loop, Observer
from slfn.errors import SlfnWarning
from slfn.fit import calibration, rules, tuning
from slfn.fit.preparation import Prepared, TrainingData, errors_on, make_problem, prepare, require_memory
from slfn.fit.settings import Settings
from slfn.model.model import Model
from slfn.model.targets import Classes

__all__ = ["Fit", "Interrupted", "Score", "TrainingData", "check", "evaluate", "fit"]


@dataclass(frozen=True)
class Fit:
    model: Model
    history: list[Epoch]
    stop_reason: str
    train_seconds: float
    val_error: float | None

    @property
    def params(self) -> dict[str, Any]:
        """Every key, resolved."""
        return self.model.params


class Interrupted(KeyboardInterrupt):
    """Training was interrupted. `fit` has the best model so far, if there was one."""

    def __init__(self, fit: Fit | None = None) -> None:
        super().__init__()
        self.fit = fit


class Score(NamedTuple):
    error: float
    seconds: float
    rows: int


def check(settings: Settings) -> None:
    """Refuse, without any data, what cannot work."""
    _checked(settings)


def _checked(settings: Settings) -> Settings:
    settings = replace(rules.with_parts(settings), threads=resolve_threads(settings.threads))
    require_memory(settings)
    return settings


def fit(settings: Settings, data: TrainingData, observers: Sequence[Observer] = ()) -> Fit:
    settings, run = _checked(settings), None
    try:
        kernels.load()
        with use_threads(settings.threads):
            clock = Clock()
            run = _Run(prepare(settings, data), clock, observers)
            reason = run.train()
            if settings.dtype == "float32" and run.problem.dtype != np.float32:
                message = "Float32 could not resolve the output weights, so training went on in float64."
                warnings.warn(f"{message} A larger ridge avoids this.", SlfnWarning, stacklevel=1)
            return run.result(reason)
    except KeyboardInterrupt:
        if run is None or run.loop.kept is None:
            raise Interrupted from None
        with use_threads(settings.threads):
            raise Interrupted(run.result("interrupted")) from None


class _Run:
    def __init__(self, prepared: Prepared, clock: Clock, observers: Sequence[Observer]) -> None:
        self.prepared, self.clock = prepared, clock
        if isinstance(prepared.settings.algo, Adam):
            with clock.paused():
                kernels.load("adam")
        self.settings = tuning.regularised(prepared.settings, prepared.rows, prepared.targets)
        self.problem = make_problem(self.settings, prepared.rows)
        with clock.paused():
            self.val = prepared.val.cached() if prepared.val else None
            if self.val and not self.val.reduce(lambda block: given_weights(block).sum()):
                self.val = None
        self.examples = batches.take(self.problem.examples, slice(calibration.ROWS))
        self.loop = Loop(
            clock,
            None if rules.grows(self.settings.algo) else self.problem.epochs,
            None if self.settings.patience is None else int(self.settings.patience),
            self._errors_on(self.val) if self.val else None,
            self._errors_on(LocalSource(lambda: [self.examples])),
            observers,
            descends=isinstance(self.settings.algo, LBFGS),
        )

    def _errors_on(self, blocks: Source) -> Any:
        return partial(errors_on, blocks, self.problem, self.prepared.targets)

    def train(self) -> str:
        reason = self.loop.run(
            iter(self.settings.algo.steps(self.problem, np.random.default_rng(self.settings.seed)))
        )
        if len(self.loop.history) > 1 and self.loop.kept is not None:
            with self.clock.paused():
                self._warn_if_useless(self.loop.kept)
        return reason

    def _warn_if_useless(self, point: Point) -> None:
        rows, targets = self.examples, self.prepared.targets
        constant = np.average(rows.T, axis=0, weights=rows.weights)
        baseline = np.average(
            targets.row_errors(np.broadcast_to(constant, rows.T.shape), rows.T), weights=rows.weights
        )
        if self.loop.sample_errors(point).error >= 0.999 * targets.error(baseline) > 0:
            warnings.warn(
                "The model does no better on its training rows than a constant. Either the inputs say "
                "little about the target, or the step or a penalty is too large.",
                SlfnWarning,
                stacklevel=1,
            )

    def result(self, reason: str) -> Fit:
        point, problem, targets = self.loop.kept, self.problem, self.prepared.targets
        assert point is not None
        network = Network(
            problem.activation, point.W.astype(problem.dtype), point.U.astype(problem.dtype), point.link
        )
        if isinstance(targets, Classes) and point.link != "softmax":
            targets = replace(
                targets, sharpness=self._sharpness(targets, network, point, quick=reason == "interrupted")
            )
        kept_sums = problem._sums_at(point) if rules.is_incremental(self.settings) else None
        network = replace(network, W=self.prepared.inputs.widened(network.W))
        model = Model(
            self.prepared.encoder, self.prepared.inputs, network, targets, self._params(), kept_sums
        )
        errors = self.loop.kept_errors
        return Fit(model, self.loop.history, reason, self.clock.seconds, errors.error if errors else None)

    def _sharpness(self, classes: Classes, network: Network, point: Point, quick: bool) -> float:
        problem, rows = self.problem, self.examples
        if self.val and len(self.loop.history) > 1:
            rows = batches.join(self.val.reduce(lambda block: [block], _first_rows))
        elif not quick and calibration.is_optimistic(problem._rows.repeats, point.W.shape[1]):
            penalty = sums.penalties(problem.ridge, point.W.shape[1], problem.output_bias)
            Y = calibration.left_out_outputs(network, rows, problem._sums_at(point), penalty)
            return calibration.sharpness(classes, Y, rows)
        return calibration.sharpness(classes, network.outputs(rows.X), rows)

    def _params(self) -> dict[str, Any]:
        problem = self.problem
        settings = replace(self.settings, dtype=problem.dtype.name, ridge=problem._ridge or 0.0)
        params = {}
        for key in (field.name for field in fields(settings)):
            value = getattr(settings, key)
            params[key] = registry.name_of(key, value) if key in registry.GROUPS else value
            params |= {f"{key}.{option}": setting for option, setting in registry.options(value).items()}
        params["auto_ridge"] = self.prepared.settings.ridge == AUTO
        return {key: _plain(value) for key, value in params.items()}


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else repr(value)


def _first_rows(a: list[Block], b: list[Block]) -> list[Block]:
    """Enough blocks to calibrate on, from both ends of what may be a sorted file."""
    return [batches.take(batches.join(a + b), slice(None, None, 1 + sum(len(x.X) for x in a + b) // 8192))]


def evaluate(model: Model, rows: Source, threads: int | str = "auto") -> Score:
    """The error on some rows, and the time that predicting them takes, reading and scoring aside."""
    kernels.load()
    with use_threads(threads):
        start = time.perf_counter()
        error, count, predicting, busy = rows.reduce(partial(_score_chunk, model=model))
        elapsed = time.perf_counter() - start
    return Score(model.targets.error(error / count), min(predicting, elapsed * predicting / busy), count)


def _score_chunk(chunk: Chunk, model: Model) -> tuple[float, int, float, float]:
    start = time.perf_counter()
    Y = model.block_outputs(chunk.X, first_row=None)
    predicted = time.perf_counter()
    errors = model.targets.row_errors(Y, model.targets.encode(chunk.y, np.dtype(np.float64)))
    return float(errors.sum()), len(Y), predicted - start, time.perf_counter() - start
