"""Choosing among a part's rungs, and the ridge of an iterated output layer, on folds of the training rows."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from slfn import registry
from slfn.core.checks import AUTO
from slfn.core.facts import Keys
from slfn.core.loss import is_squared
from slfn.core.network import Network
from slfn.core.parts import trait
from slfn.core.problem import Problem
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import CHUNK_ROWS, LocalSource
from slfn.core.rows.hashing import row_draws
from slfn.core.training_set import TrainingSet
from slfn.data.splits import inner_folds
from slfn.errors import SlfnError
from slfn.fit.calibration import HeldOut
from slfn.fit.compatibility import with_parts
from slfn.fit.declarations import Freedom
from slfn.fit.preparation import Prepared, applied_loss, make_problem
from slfn.fit.scoring import Scorer, network_at
from slfn.fit.selection import Score, Search, TrialObserver, select
from slfn.fit.settings import MEAN_LOSS, Settings
from slfn.fit.survey import Size

_FOLDS = 5
_HELD_OUT_ROWS = 800
_FEWEST_ROWS = 20
_MINI_BATCH_ROWS = 60_000  # their steps cost the same however many rows there are
_RIDGES = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
_CAUTIOUS_RIDGE = 5
# The rows are prepared before a ladder is climbed, so it cannot vary what prepares them.
_TRAINING_KEYS = ("hidden", "ridge", "epochs", "activation", "init", "solver", "output_bias")


class _Folds:
    """As many of five folds of a sample as it takes to hold out enough rows."""

    def __init__(self, prepared: Prepared, sample: Block) -> None:
        settings, count = prepared.settings, len(sample.X)
        folds = inner_folds(sample, _FOLDS) if count >= _FEWEST_ROWS else []
        folds = folds[: -(-_HELD_OUT_ROWS * _FOLDS // count)]
        self.train = [_subset(prepared.rows, batches.take(sample, train)) for train, _ in folds]
        self.held_out = [batches.take(sample, held_out) for _, held_out in folds]
        self.scorer = Scorer(prepared.targets, applied_loss(settings, prepared.rows), _smooth(prepared))
        self.outputs: dict[str, HeldOut] = {}  # of each rung that was scored

    def score(self, rung: Keys, networks: Sequence[Network]) -> Score:
        Y = np.vstack([net.outputs(rows.X) for net, rows in zip(networks, self.held_out, strict=True)])
        if not np.isfinite(Y).all():
            return Score(np.nan)
        rows = batches.join(self.held_out)
        self.outputs[str(rung)] = HeldOut.of(networks[0].linked(Y), rows, self.scorer.targets)
        # Calibrated first, so that a rung is not marked down merely for being timid.
        scores = self.scorer.calibrated(Y, rows).on_outputs(networks[0], Y, rows)
        return Score(scores.metric, scores.loss)


def _smooth(prepared: Prepared) -> str:
    """A few hundred rows cannot tell rungs apart by their mistakes, so the error gives way to a loss."""
    metric = prepared.settings.metric
    if prepared.rows.class_bounds:
        return "log_loss" if metric == "error" else metric
    return MEAN_LOSS if metric in ("error", "rmse") and is_squared(prepared.settings.loss) else metric


def _subset(rows: TrainingSet, train: Block) -> TrainingSet:
    size, starts = Size.of(train), range(0, len(train.X), CHUNK_ROWS)
    blocks = [replace(batches.take(train, slice(at, at + CHUNK_ROWS)), start=at) for at in starts]
    examples = batches.take(train, slice(len(rows.examples.X)))
    own = replace(rows, blocks=LocalSource(blocks.copy), examples=examples, folded=None)
    return replace(own, count=size.count, weight=size.weight, repeats=size.repeats)


def _gathered(rows: TrainingSet, seed: int) -> Block:
    """Up to about `_MINI_BATCH_ROWS` rows in random order, within a pool's memory."""
    rate = min(_MINI_BATCH_ROWS, batches.POOL_BYTES // rows.examples.X[0].nbytes) / rows.count

    def draw(block: Block) -> list[Block]:
        drawn = row_draws(block.start, len(block.X), seed, "tuning") < rate
        return [batches.take(block, drawn & (block.weights is None or block.weights > 0))]

    sample = batches.join(rows.blocks.reduce(draw))
    if len(sample.X) <= len(rows.examples.X):
        return rows.examples
    return batches.take(sample, np.random.default_rng(seed).permutation(len(sample.X)))


def with_ridge(prepared: Prepared) -> Prepared:
    """`ridge=auto` where generalised cross-validation does not apply: by held-out rows, at the first W."""
    settings = prepared.settings
    if settings.ridge != AUTO or applied_loss(settings, prepared.rows).least_squares:
        return prepared
    rungs = [{"ridge": prepared.facts.penalty_unit * ridge} for ridge in _RIDGES]
    folds = _Folds(prepared, prepared.rows.examples)
    problems = [make_problem(settings, train) for train in folds.train]
    layers = [problem.sample(np.random.default_rng(settings.seed)) for problem in problems]

    def network(problem: Problem, W: np.ndarray, ridge: float) -> Network:
        problem.output_layer.ridge = ridge
        return network_at(problem, problem.at(W))

    def score(rung: Keys) -> Score:
        return folds.score(rung, list(map(partial(network, ridge=rung["ridge"]), problems, layers)))

    chosen = rungs[_CAUTIOUS_RIDGE]
    if problems:
        chosen = select("ladder", rungs, score, folds.scorer.metric, start=_CAUTIOUS_RIDGE).chosen
    # These networks had their first W, so they speak for the model only if it keeps that.
    held = folds.outputs.get(str(chosen)) if trait(settings.algo, "single_pass") else None
    return replace(prepared, settings=settings.changed(chosen), held_out=held or prepared.held_out)


def climb_ladders(prepared: Prepared, on_trial: TrialObserver | None) -> tuple[Search | None, HeldOut | None]:
    """Each part's ladder in turn, and the last choice's outputs. With too few rows, the defaults stand."""
    freedom = Freedom(prepared.asked, prepared.settings, prepared.facts)
    ladders = list(freedom.ladders())
    if not ladders:
        return None, None
    settings, rows, search = prepared.settings, prepared.rows, Search("ladder", [], {})
    folds = held = None
    for kind, rungs in ladders:
        _check_keys(settings, kind, rungs)
        usual = [at for at, rung in enumerate(rungs) if rung.items() <= prepared.facts.settings.items()]
        chosen = rungs[usual[0] if usual else len(rungs) // 2]
        if len(rungs) > 1 and folds is None:
            many_rows = trait(settings.algo, "mini_batches")
            folds = _Folds(prepared, _gathered(rows, settings.seed) if many_rows else rows.examples)
        if len(rungs) > 1 and folds and folds.train:
            score = partial(_held_out_score, prepared, freedom.proxy() | search.chosen, folds)
            start = rungs.index(chosen) if trait(getattr(settings, kind), "ordered_ladder") else None
            found = select("ladder", rungs, score, folds.scorer.metric, on_trial, start)
            search.trials.extend(found.trials)
            chosen, held = found.chosen, folds.outputs.get(str(found.chosen))
        search.chosen.update(chosen)
    return search, held


def _check_keys(settings: Settings, kind: str, rungs: list[Keys]) -> None:
    for key in {key for rung in rungs for key in rung}:
        if key.partition(".")[0] not in ("algo", *_TRAINING_KEYS):
            raise SlfnError(
                f"The ladder of {kind}={registry.name_of(kind, getattr(settings, kind))} cannot vary {key}, "
                "which is fixed before it is climbed. Put that key in its space()."
            )


def _held_out_score(prepared: Prepared, shared: Keys, folds: _Folds, rung: Keys) -> Score:
    settings = with_parts(prepared.settings.changed(shared | rung))
    settings = with_ridge(replace(prepared, settings=settings)).settings
    return folds.score(rung, [_trained(settings, train) for train in folds.train])


def _trained(settings: Settings, rows: TrainingSet) -> Network:
    problem = make_problem(settings, rows)
    points = settings.algo.steps(problem, np.random.default_rng(settings.seed))
    budget = None if trait(settings.algo, "grows") else problem.epochs + 1
    return network_at(problem, deque(islice(points, budget), maxlen=1)[0])
