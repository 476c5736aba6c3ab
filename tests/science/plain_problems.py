"""Problems that are built from arrays as they are, without a fit's preprocessing."""

import numpy as np

from slfn.activations import Tanh
from slfn.core.loss import AppliedLoss
from slfn.core.output_layer import OutputLayerFitter
from slfn.core.problem import Problem
from slfn.core.protocols import Block
from slfn.core.rows.blocks import chunks_of
from slfn.core.rows.examples import Examples
from slfn.core.training_set import Evaluator, TrainingSet
from slfn.inits.random import Scaled
from slfn.solvers import Cholesky
from slfn.toolkit import Knots


def plain_problem(
    X,
    T,
    loss,
    weights=None,
    offsets=None,
    *,
    activation=None,
    solver=None,
    hidden=6,
    ridge=0.5,
    epochs=3,
    dtype="float64",
    kept_units=0,
    class_bounds=(),
    **training_set,
):
    """T holds the coded targets, from which no offsets have been subtracted."""
    applied = AppliedLoss(loss, class_bounds, bool(np.isnan(T).any()))

    def to_block(chunk):
        targets = applied.training_targets(chunk.y.astype(dtype), chunk.offsets)
        return Block(chunk.start, chunk.X.astype(dtype), targets, chunk.weights, **chunk.identity())

    chunks = chunks_of(X, T, weights, offsets=offsets)
    examples = Examples(to_block(chunks.whole.take(slice(4096))))
    weight = len(X) if weights is None else weights.sum()
    blocks = chunks.map(to_block).cached()
    rows = TrainingSet(
        blocks, examples, len(X), weight, len(X), class_bounds, applied.has_missing_targets, **training_set
    )
    evaluator = Evaluator(rows, activation or Tanh(), applied, True, np.dtype(dtype), kept_units)
    return Problem(
        evaluator, OutputLayerFitter(evaluator, solver or Cholesky(), ridge), Scaled(), hidden, epochs
    )


def one_hot(labels):
    """Code class numbers as ±1."""
    return 2 * np.eye(labels.max() + 1)[labels] - 1


def among_knots(X, count=17):
    """Return each column as positions among its quantiles, and the knots that describe those."""
    quantiles = np.quantile(X, np.linspace(0, 1, count), axis=0).T
    positions = [np.interp(column, at, np.arange(count)) for column, at in zip(X.T, quantiles, strict=True)]
    knots = tuple(Knots(np.full(count, 1 / count), (at - at.mean()) / at.std()) for at in quantiles)
    return np.column_stack(positions), knots
