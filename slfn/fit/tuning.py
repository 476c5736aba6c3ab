"""Choosing the penalties of `adam` and `lbfgs` by cross-validation inside the training rows.

How much regularisation data needs cannot be read off its size. So a short ladder of strengths is climbed
from a cautious start, for as long as the held-out loss falls.
"""

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import numpy as np

from slfn.algorithms.adam import Adam
from slfn.algorithms.lbfgs import LBFGS
from slfn.core.checks import AUTO
from slfn.core.network import Network
from slfn.core.problem import Rows
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import CHUNK_ROWS, LocalSource
from slfn.core.rows.hashing import row_draws
from slfn.errors import SlfnWarning
from slfn.fit import calibration
from slfn.fit.preparation import make_problem
from slfn.fit.settings import Settings
from slfn.fit.survey import Size
from slfn.model.targets import Classes, Values

# (decay, noise)
_ADAM_LADDER = ((0.003, 0.0), (0.03, 0.05), (0.1, 0.15), (0.2, 0.3), (0.3, 0.5), (2.0, 0.5), (10.0, 0.5))
_ADAM_START = 3
_ADAM_ROWS = 60_000
_ADAM_TRIAL_UNITS = 256
_ADAM_FEWEST_EPOCHS = 10  # a shorter run has no time to overfit
_LBFGS_LADDER = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_LBFGS_START = 9
_LBFGS_TRIAL_EPOCHS = 100
_LBFGS_TRIAL_UNITS = 32  # weight decay, more than the width, sets how smooth the network is
_LEAST_GAIN = 0.01  # that justifies a weaker penalty
_CHANCE = 0.05  # the share by which held-out losses differ from one trial to the next
_FOLDS = 5
_HELD_OUT_ROWS = 800
_FEWEST_ROWS = 20


def regularised(settings: Settings, rows: Rows, targets: Classes | Values) -> Settings:
    """The settings with every penalty of `adam` or `lbfgs` a number. Other algorithms' are left alone."""
    epochs = int(settings.epochs)
    unit = rows.weight / rows.count  # the loss is a weighted sum, so the penalties follow the weights' scale
    if isinstance(settings.algo, Adam):
        ladder = [_adam_rung(settings, rows, unit * decay, noise) for decay, noise in _ADAM_LADDER]
        if epochs < _ADAM_FEWEST_EPOCHS:
            return ladder[0]
        start, sample = _ADAM_START, partial(_gathered, rows, settings.seed)
        trial_epochs, trial_units = max(epochs // 2, 8), _ADAM_TRIAL_UNITS
    elif isinstance(settings.algo, LBFGS):
        ladder = [_lbfgs_rung(settings, unit * penalty) for penalty in _LBFGS_LADDER]
        start, sample = _LBFGS_START, partial(replace, rows.examples)
        trial_epochs, trial_units = min(epochs, _LBFGS_TRIAL_EPOCHS), _LBFGS_TRIAL_UNITS
    else:
        return settings
    chosen, ladder = ladder[start], [rung for i, rung in enumerate(ladder) if rung not in ladder[:i]]
    if len(ladder) == 1 or len(rows.examples.X) < _FEWEST_ROWS:
        return chosen
    folds = _folds(sample(), rows)

    @cache
    def loss(rung: int) -> float:
        trial = replace(ladder[rung], epochs=trial_epochs, hidden=min(settings.hidden, trial_units))
        return _held_out_loss(trial, folds, targets)

    with warnings.catch_warnings(action="ignore", category=SlfnWarning), np.errstate(all="ignore"):
        return ladder[_climb(loss, ladder.index(chosen), len(ladder))]


def _given(value: float | str, otherwise: float) -> float:
    return otherwise if value == AUTO else float(value)


def _adam_rung(settings: Settings, rows: Rows, decay: float, noise: float) -> Settings:
    algo = replace(
        settings.algo, decay=_given(settings.algo.decay, decay), noise=_given(settings.algo.noise, noise)
    )
    algo = algo.completed(rows.count, rows.examples.X.shape[1], settings.hidden)
    return replace(settings, algo=algo, ridge=_given(settings.ridge, 0.0))


def _lbfgs_rung(settings: Settings, penalty: float) -> Settings:
    algo = replace(settings.algo, decay=_given(settings.algo.decay, penalty))
    return replace(settings, algo=algo, ridge=_given(settings.ridge, penalty))


def _climb(loss: Callable[[int], float], start: int, rungs: int) -> int:
    """Towards weaker rungs, and towards stronger ones too unless that gained more than chance would."""
    weaker = _walk(loss, start, range(start - 1, -1, -1), _LEAST_GAIN)
    if loss(weaker) < (1 - _CHANCE) * loss(start):
        return weaker
    return min(_walk(loss, start, range(start + 1, rungs), 0), weaker, key=loss)


def _walk(loss: Callable[[int], float], best: int, rungs: range, least_gain: float) -> int:
    """The best of these rungs, going past one setback if it may be chance."""
    for rung in rungs:
        if loss(rung) < (1 - least_gain) * loss(best):
            best = rung
        elif abs(best - rung) > 1 or loss(rung) > (1 + _CHANCE) * loss(best):
            break
    return best


def _gathered(rows: Rows, seed: int) -> Block:
    """Up to about `_ADAM_ROWS` rows in random order, within a pool's memory."""
    batches.require_local(rows.blocks)
    rate = min(_ADAM_ROWS, batches.POOL_BYTES // rows.examples.X[0].nbytes) / rows.count

    def draw(block: Block) -> list[Block]:
        drawn = row_draws(block.start, len(block.X), seed, "tuning") < rate
        return [batches.take(block, drawn & (block.weights is None or block.weights > 0))]

    sample = batches.join(rows.blocks.reduce(draw))
    if len(sample.X) <= len(rows.examples.X):
        return rows.examples
    return batches.take(sample, np.random.default_rng(seed).permutation(len(sample.X)))


def _folds(sample: Block, rows: Rows) -> list[tuple[Rows, Block]]:
    """As many of five folds as it takes to hold out enough rows."""
    fold_of = np.arange(len(sample.X)) % _FOLDS
    folds = []
    for fold in range(min(_FOLDS, -(-_HELD_OUT_ROWS * _FOLDS // len(sample.X)))):
        train = batches.take(sample, fold_of != fold)
        size, starts = Size.of(train), range(0, len(train.X), CHUNK_ROWS)
        blocks = [replace(batches.take(train, slice(at, at + CHUNK_ROWS)), start=at) for at in starts]
        examples = batches.take(train, slice(len(rows.examples.X)))
        own = replace(rows, blocks=LocalSource(blocks.copy), examples=examples, folded=None)
        own = replace(own, count=size.count, weight=size.weight, repeats=size.repeats)
        folds.append((own, batches.take(sample, fold_of == fold)))
    return folds


def _held_out_loss(trial: Settings, folds: Sequence[tuple[Rows, Block]], targets: Classes | Values) -> float:
    outputs = []
    for train, held_out in folds:
        problem = make_problem(trial, train)
        points = trial.algo.steps(problem, np.random.default_rng(trial.seed))
        point = deque(islice(points, problem.epochs + 1), maxlen=1)[0]
        outputs.append(Network(trial.activation, point.W, point.U, point.link).outputs(held_out.X))
    Y, rows = np.vstack(outputs), batches.join([held_out for _, held_out in folds])
    if not np.isfinite(Y).all():
        return np.inf
    if isinstance(targets, Classes):
        # Calibrated first, so that a rung is not marked down merely for being timid.
        Y = Y * calibration.sharpness(targets, Y, rows)
    return float(np.average(targets.row_losses(Y, rows.T, "softmax"), weights=rows.weights))
