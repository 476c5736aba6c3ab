"""Setting up the optimisation problem that an algorithm is given."""

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.loss import AppliedLoss
from slfn.core.network import EmbeddedNetwork, Network
from slfn.core.newton import best_constant
from slfn.core.output_layer import OutputLayerFitter
from slfn.core.patches import Patches
from slfn.core.problem import Problem
from slfn.core.protocols import Point
from slfn.core.rows.weights import given_weights
from slfn.core.training_set import Evaluator, TrainingSet
from slfn.core.traits import fused, trait
from slfn.errors import SlfnError
from slfn.settings.defaults import Resolved
from slfn.training import memory


def make_problem(settings: Resolved, rows: TrainingSet) -> Problem:
    dtype = np.dtype(settings.dtype)
    keeps_hidden = (
        revisits_rows(settings, rows)
        and rows.blocks.place != "disk"
        and memory.can_keep_hidden(rows.count * settings.hidden * dtype.itemsize)
    )
    evaluator = Evaluator(
        rows,
        settings.activation,
        applied_loss(settings, rows),
        bool(settings.output_bias),
        dtype,
        kept_units=settings.hidden if keeps_hidden else 0,
        patches=Patches(rows.image.shape, int(settings.patch)) if settings.patch and rows.image else None,
    )
    ridge = None if settings.ridge == AUTO else float(settings.ridge)
    output_layer = OutputLayerFitter(evaluator, settings.solver, ridge)
    bits = settings.bits and int(settings.bits)
    return Problem(
        evaluator, output_layer, settings.init, int(settings.hidden), int(settings.epochs), bits=bits
    )


def applied_loss(settings: Resolved, rows: TrainingSet) -> AppliedLoss:
    return AppliedLoss(settings.loss, rows.class_bounds, rows.has_missing_targets)


def revisits_rows(settings: Resolved, rows: TrainingSet) -> bool:
    """Tell whether training makes more than one pass, so that it pays to keep what a pass computes."""
    return not (trait(settings.algo, "single_pass") and applied_loss(settings, rows).least_squares)


def penalty_unit(settings: Resolved, rows: TrainingSet) -> float:
    """Compute the penalty that acts as 1 does on unweighted squared error.

    A penalty works against the loss's gradient, so it follows the scale of the weights and of the slopes.
    """
    mean_weight = rows.weight / rows.count
    if fused(settings.loss) in ("squared", "cross_entropy"):
        return mean_weight
    loss, sample = applied_loss(settings, rows), rows.examples.all
    constant = np.broadcast_to(best_constant(loss, sample), sample.T.shape)
    slopes = loss.slope(loss.with_offsets(constant, sample), sample.T)
    typical_slope = np.sqrt(np.average((slopes**2).mean(axis=1), weights=given_weights(sample))) / 2
    return mean_weight * (float(f"{typical_slope:.2g}") or 1.0)


def network_at(problem: Problem, point: Point) -> Network:
    """Return the network of a point. A plugin that builds its own points need not know the loss's link."""
    link = problem.loss.link if point.link == "identity" else point.link
    W, U = point.W.astype(problem.dtype), point.U.astype(problem.dtype)
    is_direct = len(U) > W.shape[1] + 1
    if problem.direct and not is_direct:
        raise SlfnError("This algorithm solves its own output layer, without direct links. Remove direct.")
    if point.code is None:
        return Network(
            problem.activation, W, U, link, patches=problem.patches, bits=problem.bits, direct=is_direct
        )
    return EmbeddedNetwork(problem.activation, W, U, link, point.code)
