"""Adding rows to a fitted ELM, through the sums that it kept."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from slfn.core import kernels
from slfn.core.checks import AUTO
from slfn.core.linalg import sums
from slfn.core.linalg.ridge import solve_at_best_ridge
from slfn.core.network import Layer, Network
from slfn.core.passes import given_weights, least_squares_system
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import Source
from slfn.core.rows.moments import Moments
from slfn.errors import SlfnError, SlfnWarning
from slfn.fit import calibration
from slfn.fit.survey import Preparer, examples, survey
from slfn.model.inputs import InputMap
from slfn.model.model import Model
from slfn.model.targets import Classes, united


def add_rows(model: Model, rows: Source, ridge: float | str, labels: list[np.ndarray] | None) -> Model:
    """What one fit on the earlier rows and these would give, with the same hidden layer and scaling."""
    if model.sums is None:
        raise SlfnError(
            "partial_fit needs the sums of an ELM with an output bias, and this model has none. "
            "Fit it with algo='elm', and save it with sums=True."
        )
    kernels.load()
    before, targets = model.sums, model.targets
    found = survey(rows, model.encoder, isinstance(targets, Classes))
    _warn_of_ignored_columns(model.inputs, found.inputs)
    if isinstance(targets, Classes):
        seen = found.labels
        wider = replace(targets, labels=united(united(targets.labels, seen), labels or seen))
        before, targets = _with_classes(before, targets, wider), wider
    elif found.values is not None and len(found.values.mean) != len(targets.names):
        raise SlfnError(f"The model was fitted on {len(targets.names)} targets. Give y as many columns.")
    prepare, size = Preparer(model.encoder, model.inputs, targets, np.float64, model.fences), found.size
    W = model.network.W[model.inputs.trained_rows].astype(np.float64)
    layer = Layer(model.network.activation, W, np.float64)
    added = rows.map(prepare).reduce(partial(_gram, layer, before.shift), sums.Gram.merged)
    total = replace(before, gram=before.gram + added.matrix, rows=before.rows + size.repeats)
    U, ridge = _solve(total, ridge)
    network = Network(model.network.activation, W, U, model.network.link)
    if isinstance(targets, Classes):
        sample = batches.take(examples(rows, prepare, size, len(W), seed=0), slice(calibration.ROWS))
        Y = calibration.left_out_outputs(network, sample, total, sums.penalties(ridge, W.shape[1], True))
        # A small batch says little about calibration, so it moves the factor only a little.
        share = size.repeats / min(total.rows, max(size.repeats, calibration.ROWS))
        fresh = calibration.sharpness(targets, Y, sample)
        targets = replace(targets, sharpness=targets.sharpness ** (1 - share) * fresh**share)
    params = model.params | {"ridge": ridge, "dtype": "float64"}
    network = replace(network, W=model.inputs.widened(W))
    return Model(model.encoder, model.inputs, network, targets, params, total, model.fences)


def _gram(layer: Layer, shift: np.ndarray, block: Block) -> sums.Gram:
    return sums.Gram.of(*least_squares_system(layer, block, shift, given_weights(block)))


def _warn_of_ignored_columns(inputs: InputMap, new: Moments) -> None:
    ignored = np.isinf(inputs.scale) & ~(
        np.isclose(new.low, inputs.center) & np.isclose(new.high, inputs.center)
    )
    if ignored.any():
        warnings.warn(
            f"{ignored.sum()} columns vary now but were constant in the first rows, so they are ignored. "
            "Start from a larger, shuffled batch, or scale the columns yourself and set scaling='none'.",
            SlfnWarning,
            stacklevel=1,
        )


def _with_classes(before: sums.Sums, old: Classes, new: Classes) -> sums.Sums:
    """Every earlier row is −1 for a class that comes late: its column is minus the constant column."""
    k = 1 + len(before.shift)
    origin = np.r_[np.arange(k), np.zeros(new.bounds[-1], int)]
    for i, (known, labels) in enumerate(zip(old.labels, new.labels, strict=True)):
        origin[k + new.bounds[i] + np.searchsorted(labels, known)] = k + old.bounds[i] + np.arange(len(known))
    signs = np.where((origin == 0) & (np.arange(len(origin)) > 0), -1.0, 1.0)
    return replace(
        before, gram=np.triu(sums.symmetric(before.gram)[np.ix_(origin, origin)] * signs * signs[:, None])
    )


def _solve(total: sums.Sums, ridge: float | str) -> tuple[np.ndarray, float]:
    gram, units = sums.Gram(total.gram, total.eps), len(total.shift)

    def solve(ridge: float) -> tuple[np.ndarray, float]:
        return sums.solve(gram, sums.penalties(ridge, units, True))

    try:
        if ridge == AUTO:
            ridge, (solution, _) = solve_at_best_ridge(solve, gram, units, True, total.rows)
        else:
            solution, _ = solve(float(ridge))
    except sums.LostPrecision:
        ridge = 2 * sums.smallest_ridge(gram, units, True)
        message = f"The first rows were summed in float32, which needs ridge={ridge:.3g}. Start in float64."
        warnings.warn(message, SlfnWarning, stacklevel=1)
        solution, _ = solve(ridge)
    return sums.unshifted(solution, total.shift, True), float(ridge)
