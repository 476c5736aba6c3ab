"""From a trained network to the finished model: gathering held-out outputs, calibrating, and checking."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from slfn.calibration.calibrate import calibrate
from slfn.calibration.held_out import HeldOut
from slfn.calibration.intervals import TrainingRanges
from slfn.calibration.leave_one_out import is_optimistic, leave_one_out_outputs
from slfn.calibration.rates import calibrate_rates, rate_floor
from slfn.calibration.temperature import log_priors
from slfn.core.linalg import sums
from slfn.core.network import Network
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.traits import trait
from slfn.errors import SlfnWarning
from slfn.model.classification import ClassDecoder
from slfn.model.model import Model
from slfn.settings.defaults import moves_units
from slfn.training import output_layers
from slfn.training.assembly import assemble
from slfn.training.blocks import thinned
from slfn.training.epochs import Trained
from slfn.training.scoring import Scorer

_ENOUGH_VALIDATION_ROWS = 400


def held_out_outputs(trained: Trained, from_search: HeldOut | None) -> HeldOut | None:
    """Gather the outputs to calibrate on: an ensemble's out-of-fold ones, or else the validation rows'.

    If those are few, the search's out-of-fold outputs or leave-one-out outputs are added.
    """
    if trained.out_of_fold:
        return trained.out_of_fold
    prepared, network = trained.prepared, trained.network
    if prepared.validation is None:
        return from_search or _leave_one_out(trained)
    rows = thinned(prepared.validation)
    held_out = Scorer.of(prepared).held_out(network, network.outputs(rows.X), rows).in_periods([rows])
    if held_out.count < _ENOUGH_VALIDATION_ROWS and (more := from_search or _leave_one_out(trained)):
        return held_out + more
    return held_out


def finished_model(trained: Trained, held_out: HeldOut | None, can_read_rows: bool = True) -> Model:
    """Assemble and calibrate the model. After an interruption the rows may be gone, and cannot be read."""
    prepared = trained.prepared
    model = replace(assemble(trained), quantiles=prepared.quantiles)
    if prepared.rows.class_bounds and trained.online_state:  # rows from all its past would misjudge it
        held_out = None
    elif prepared.rows.class_bounds and held_out is None:  # the rows are too many to mislead, or too few
        rows = _copied(prepared.rows.examples.few)
        held_out = _lazily(trained, partial(trained.network.outputs, rows.X), rows)
    if can_read_rows and _can_learn_online(trained):
        model = replace(model, sums=trained.problem.output_layer.sums_at(trained.point))
    sources = prepared.summary.data.sources if can_read_rows else ()
    if can_read_rows and model.network.link == "exp" and prepared.settings.output_bias:
        sample = prepared.rows.examples.all
        floor = rate_floor(trained.network.outputs(sample.X), sample, len(sample.T) / prepared.rows.count)
        model, held_out = calibrate_rates(model, floor, held_out, prepared.summary.data.train)
    model = calibrate(
        model,
        prepared.settings,
        held_out,
        prepared.rows.examples,
        sources,
        TrainingRanges(prepared.summary.statistics.inputs, prepared.summary.statistics.targets),
    )

    problem, settings = trained.problem, trained.settings.changed(model.decoder.settings)
    model.params = settings.recorded(problem.output_layer.used_solver, problem.used_init, trained.hidden)
    if trained.online_state:
        model.params |= output_layers.leading_settings(trained.online_state)
    return model


def warn_of_trouble(trained: Trained) -> None:
    """Warn if the network learned nothing, or had to leave the precision that the user asked for."""
    if len(trained.history) > 1 and not trained.prepared.settings.direct and not _beats_a_constant(trained):
        warnings.warn(
            "The model does no better on its training rows than a constant. Either the inputs say "
            "little about the target, or the learning rate (algo.step) or a penalty is too large.",
            SlfnWarning,
            stacklevel=1,
        )
    if trained.prepared.settings.asked.dtype == "float32" and trained.problem.dtype != np.float32:
        message = "Float32 could not resolve the output weights, so training went on in float64."
        warnings.warn(f"{message} A larger ridge avoids this.", SlfnWarning, stacklevel=1)


def _beats_a_constant(trained: Trained) -> bool:
    prepared, network = trained.prepared, trained.network
    rows, decoder, scorer = prepared.rows.examples.few, prepared.decoder, Scorer.of(prepared, "error")
    has_softmax = isinstance(decoder, ClassDecoder) and network.link == "softmax"
    constant = log_priors(decoder, rows) if has_softmax else trained.problem.constant  # type: ignore[arg-type]
    ours = scorer.on_sample(network, rows)
    baseline = scorer.on_outputs(network, np.broadcast_to(constant, rows.T.shape), rows)
    # The error rate can only clear a model: with a rare class, a good one may have the constant's.
    makes_fewer_errors = bool(decoder.class_bounds) and ours.error < 0.999 * baseline.error
    return makes_fewer_errors or not ours.loss >= 0.999 * baseline.loss > 0


def _leave_one_out(trained: Trained) -> HeldOut | None:
    """Return leave-one-out outputs, if they are needed and least squares gave the output layer."""
    prepared, problem, network = trained.prepared, trained.problem, trained.network
    if trained.online_state or not problem.output_layer.used_solver or network.link != "identity":
        return None
    classify = bool(prepared.rows.class_bounds)
    if classify and not is_optimistic(prepared.rows.observations, trained.hidden):
        return None
    is_last_resort = classify and prepared.validation is None
    if moves_units(prepared.settings) and not is_last_resort:  # the hidden layer has seen the rows too
        return None
    rows = _copied(prepared.rows.examples.few)
    penalty = sums.penalties(problem.ridge, len(network.U) - 1, problem.output_bias)
    outputs = partial(_left_out, network, rows, problem.output_layer.sums_at(trained.point), penalty)
    return _lazily(trained, outputs, rows)


def _lazily(trained: Trained, outputs: Callable[[], np.ndarray], rows: Block) -> HeldOut:
    """Leave the outputs to be computed when they are needed, which for most ELMs is never."""
    if rows.offsets is None:
        return HeldOut.of(outputs, rows, trained.prepared.decoder)
    return Scorer.of(trained.prepared).held_out(trained.network, outputs(), rows)


def _left_out(network: Network, rows: Block, total: sums.Sums, penalty: np.ndarray) -> np.ndarray:
    return leave_one_out_outputs(network.features(rows.X), network.U, rows, total, penalty)


def _copied(rows: Block) -> Block:
    """Copy some rows, because a view would keep its whole sample alive for as long as the model."""
    return batches.take(rows, np.arange(len(rows.T)))


def _can_learn_online(trained: Trained) -> bool:
    """Tell whether the output layer follows from sums over the rows alone, to which more rows can add."""
    settings = trained.prepared.settings
    is_solved = trained.problem.output_layer.used_solver and not trait(settings.solver, "own_penalty")
    has_linear_term = settings.direct or trained.prepared.linear_term
    is_one_elm = trait(settings.algo, "single_pass") and settings.members == 1
    return (
        is_solved and is_one_elm and settings.output_bias and not trained.online_state and not has_linear_term
    )
