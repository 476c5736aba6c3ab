"""An ensemble as one network: its members' hidden units side by side, and the mean of their outputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from slfn.core.code import Code
from slfn.core.protocols import Point
from slfn.core.training import Epoch
from slfn.core.traits import trait
from slfn.training.cross_predict import OutOfFold
from slfn.training.epochs import Trained
from slfn.training.folds import members_hold_out_rows
from slfn.training.preparation import Prepared
from slfn.training.recentring import ensemble_shift, extra_shift, training_shift
from slfn.training.scoring import Scorer


def ensemble_of(prepared: Prepared, members: OutOfFold, history: Sequence[Epoch]) -> Trained:
    """Join the networks of some folds. Its scores are the members' on the rows that they held out."""
    results = [fold.trained for fold in members.folds if fold.trained]
    problem = max((result.problem for result in results), key=lambda problem: problem.dtype.itemsize)
    point = mean_of([result.point for result in results])
    has_own_folds = members_hold_out_rows(prepared)
    is_held_out = has_own_folds or prepared.validation is not None
    refit_shift = None
    if trait(prepared.settings.loss, "recentres") and problem.output_bias:
        loss = problem.loss
        point.U[-1] += (
            ensemble_shift(loss, members, has_own_folds) if is_held_out else training_shift(loss, members)
        )
        if is_held_out and not has_own_folds:  # a refit on the later rows will learn their level by itself
            refit_shift = extra_shift(loss, members)

    scorer, network = Scorer.of(prepared), members.networks[0]
    if network.link != "softmax":
        scorer = scorer.calibrated(members.outputs, members.rows)
    return Trained(
        prepared.with_settings({"members": len(results)}),
        problem,
        point,
        kept_epoch=len(history) - 1,
        scores=scorer.on_outputs(network, members.outputs, members.rows) if is_held_out else None,
        history=tuple(history),
        stop_reason=max(results, key=lambda result: len(result.history)).stop_reason,
        seconds=history[-1].seconds,
        out_of_fold=members.held_out if has_own_folds else None,
        refit_shift=refit_shift,
        member_epochs=tuple(result.kept_epoch for result in results),
    )


def mean_epoch(members: Sequence[Trained], epoch: int, seconds: float) -> Epoch:
    """Record the members' mean loss, and their mean error on their own folds, at this epoch or their last."""
    loss = np.mean([member.history[: epoch + 1][-1].loss for member in members])
    errors = [member.kept_errors[: epoch + 1][-1] for member in members if member.kept_errors]
    error = float(np.mean(errors)) if errors else None
    return Epoch(epoch, members[0].history[0].epochs, seconds, float(loss), error, None)


def mean_of(points: Sequence[Point]) -> Point:
    """Return one network whose outputs, before the link, are the mean of these networks' outputs."""
    W = np.hstack([point.W for point in points])
    U = np.vstack([*(point.U[:-1] for point in points), sum(point.U[-1] for point in points)]) / len(points)
    mean = Point(W, U, float(np.mean([point.loss for point in points])), points[0].link)
    embeddings = [point.code for point in points if point.code]
    if not embeddings:
        return mean

    # Each member reads its own curves alone. A column's curves go side by side, and so share one look-up.
    by_column = zip(*(embedding.curves for embedding in embeddings), strict=True)
    curves = tuple(
        replace(alike[0], values=np.hstack([curves.values for curves in alike])) for alike in by_column
    )
    column_of_input = np.concatenate([embedding.sources for embedding in embeddings])
    weights = block_diag(*(point.W[:-1] for point in points))[np.argsort(column_of_input, kind="stable")]
    return replace(mean, W=np.vstack([weights, W[-1]]), code=Code(embeddings[0].columns, curves))
