"""From the user's rows and settings to a problem that an algorithm can work on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.code import Code
from slfn.core.facts import Facts
from slfn.core.loss import AppliedLoss
from slfn.core.network import is_radial
from slfn.core.newton import best_constant
from slfn.core.output_layer import OutputLayerFitter
from slfn.core.parts import fused, trait
from slfn.core.problem import Problem
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, LocalSource, Source
from slfn.core.rows.examples import Examples
from slfn.core.rows.threads import use_threads
from slfn.core.rows.weights import given_weights
from slfn.core.training_set import Evaluator, TrainingSet
from slfn.data.splits import hold_out, weighted
from slfn.fit import auto, declarations, memory, subspace
from slfn.fit.calibration import HeldOut
from slfn.fit.class_weights import weighed
from slfn.fit.coded_inputs import shape_of, with_code
from slfn.fit.compatibility import check_against_data, is_open
from slfn.fit.description import FEWEST_TO_HOLD_OUT, Description, TrainingData, describe
from slfn.fit.sampling import examples, sample
from slfn.fit.settings import Settings
from slfn.fit.survey import Preparer, Size, Survey
from slfn.fit.target_scale import as_logarithms, as_the_loss_wants, unscaled
from slfn.model.fences import Fences
from slfn.model.inputs import InputMap
from slfn.model.targets import Classes, Values

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder


@dataclass(frozen=True)
class Prepared:
    asked: Settings  # as the user gave them, but with every part chosen
    settings: Settings  # with the defaults, before any search
    facts: Facts
    encoder: "TableEncoder | None"
    inputs: InputMap
    targets: Classes | Values
    rows: TrainingSet
    val: Source | None  # of blocks, not yet computed
    fences: Fences | None
    sources: tuple[Source, ...]  # of chunks as they were given, the validation rows first
    code: Code | None
    shape: auto.Shape | None  # if slfn chooses the whole network
    limits: tuple[np.ndarray, np.ndarray] | None  # of the predictions
    to_block: Callable[[Chunk], Block]  # for more training rows
    fills: np.ndarray | None  # for NaN, in an array that had none; images do without, to stay small
    held_out: HeldOut | None = None  # by earlier fits on these rows


def prepare(asked: Settings, data: TrainingData) -> Prepared:
    asked.check_task(data.task == "classification")
    train, val = weighed(asked.class_weight, data.train, data.val, data.later_labels or ())
    memory.require_streaming(asked.solver, auto.width(asked), train.place)
    described, chooses_all = describe(asked, data, _with_weight(train)), auto.chooses_all(asked)
    train, val, found, facts = described.train, val and _with_weight(val), described.found, described.facts

    settings = declarations.settle_parts(described.asked, facts)
    asked = described.asked.changed({"algo": settings.algo})
    check_against_data(settings, facts, found.gaps)
    settings = declarations.settle_preparation(settings, facts)
    require_memory(settings, facts.rows, facts.inputs)

    size = found.size
    if val is None and settings.patience is not None and settings.members == 1:
        train, val = validation_split(train, size.count, settings.seed, data.task == "classification")
        size = train.reduce(Size.of) if val else size
    with use_threads(described.threads):
        shape = shape_of(described.train, found) if chooses_all else None
        to_block = _preparer(described, settings, train, size)
    rows, to_block = _training_set(described, settings, to_block, train, size)

    settings = settings.changed({"subspace": None if rows.basis is None else rows.basis.shape[1]})
    inputs, unit = rows.examples.few.X.shape[1], _penalty_unit(settings, rows)
    facts = replace(facts, rows=size.count, inputs=inputs, penalty_unit=unit)
    settings = declarations.settle_options(settings, facts)
    return Prepared(
        asked=asked,
        settings=settings,
        facts=declarations.told(facts, settings),
        encoder=to_block.encoder,
        inputs=to_block.inputs,
        targets=to_block.targets,
        rows=rows,
        val=val.map(to_block.checked) if val else None,
        fences=to_block.fences,
        sources=(data.val, data.train) if data.val else (data.train,),
        code=to_block.coding.code if to_block.coding else None,
        shape=shape,
        limits=_limits(found, facts.learns_code, shape is not None and shape.is_skewed),
        to_block=to_block,
        fills=None if described.encoder or described.image else found.inputs.mean,
    )


def _preparer(described: Description, settings: Settings, train: Source, size: Size) -> Preparer:
    """With the targets' scale and the code that these settings call for."""
    encoder, inputs, targets, found = described.encoder, described.inputs, described.targets, described.found
    if isinstance(targets, Values):
        if settings.target_scale == "log":
            targets = as_logarithms(targets, settings, train, found)

        def in_units(values: Values = targets) -> np.ndarray:
            return sample(
                train, Preparer(encoder, inputs, unscaled(values), np.float64), size, inputs.width, 0
            ).T

        targets = as_the_loss_wants(targets, settings, found, in_units)
    plain = Preparer(encoder, inputs, targets, settings.dtype, described.fences)
    return with_code(plain, settings, described.facts.learns_code, train, size, found)


def _training_set(
    described: Description, settings: Settings, to_block: Preparer, train: Source, size: Size
) -> tuple[TrainingSet, Preparer]:
    """And the preparer, which now projects onto the subspace if there is one."""
    found, coding, columns, basis = described.found, to_block.coding, to_block.inputs.width, None
    with use_threads(described.threads):
        if size == found.size and not coding:
            drawn = described.examples().map(to_block.of_encoded)
        else:
            drawn = examples(train, to_block, size, columns, settings.seed)
    if not described.facts.learns_code and (within := _subspace(settings.subspace, drawn)):
        drawn, basis = Examples.of(within.examples), within.basis
        to_block = replace(to_block, inputs=to_block.inputs.within(basis))

    folded = to_block.inputs if _folds(settings, to_block.inputs) else None
    of_training = to_block if described.has_wild else replace(to_block, fences=None)  # no need to look again
    blocks = train.map(of_training.unscaled if folded else of_training)
    bounds = to_block.targets.bounds if isinstance(to_block.targets, Classes) else ()
    image, knots = (None, coding.knots) if coding else (described.image, None)
    rows = TrainingSet(
        blocks, drawn, size.count, size.weight, size.repeats, bounds, found.gaps, image, basis, folded, knots
    )
    row_bytes = drawn.few.X.itemsize * (columns if folded else drawn.few.X.shape[1])
    if _revisits(settings, rows) and (
        blocks.place != "memory" or memory.can_keep_rows(size.count * row_bytes)
    ):
        rows = replace(rows, blocks=blocks.cached())
    return rows, to_block


def _limits(found: Survey, learned: bool, never_negative: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """A learned code is flat beyond the inputs that it saw, and keeps to the targets' range likewise."""
    if learned and found.values:
        return found.values.low, found.values.high
    return (np.zeros(1), np.full(1, np.inf)) if never_negative else None


def validation_split(
    rows: Source, count: int, seed: int, classify: bool, plenty: int = 1000
) -> tuple[Source, Source | None]:
    """A fifth of the rows, or a tenth of `plenty` and more."""
    if count < FEWEST_TO_HOLD_OUT:
        return rows, None
    return hold_out(rows, 0.2 if count < plenty else 0.1, seed, classify)


def require_memory(settings: Settings, rows: int = 0, columns: int = 0) -> None:
    solves = not (is_open(settings.algo) or trait(settings.algo, "mini_batches"))
    memory.require(
        settings.solver if solves else None, auto.width(settings), int(settings.threads), rows, columns
    )


def applied_loss(settings: Settings, rows: TrainingSet) -> AppliedLoss:
    return AppliedLoss(settings.loss, rows.class_bounds, rows.gaps)


def make_problem(settings: Settings, rows: TrainingSet) -> Problem:
    dtype, hidden = np.dtype(settings.dtype), int(settings.hidden)
    keeps = _revisits(settings, rows) and rows.blocks.place != "disk"
    kept_units = hidden if keeps and memory.can_keep_hidden(rows.count * hidden * dtype.itemsize) else 0
    loss, ridge = applied_loss(settings, rows), None if settings.ridge == AUTO else float(settings.ridge)
    evaluator = Evaluator(rows, settings.activation, loss, bool(settings.output_bias), dtype, kept_units)
    output_layer = OutputLayerFitter(evaluator, settings.solver, ridge)
    return Problem(evaluator, output_layer, settings.init, hidden, int(settings.epochs))


def _revisits(settings: Settings, rows: TrainingSet) -> bool:
    return not (trait(settings.algo, "single_pass") and applied_loss(settings, rows).least_squares)


def _folds(settings: Settings, inputs: InputMap) -> bool:
    """Whether passes run on the user's own columns. Mini-batches, folds and radial units need them scaled."""
    needs_scaled = (
        trait(settings.algo, "mini_batches") or settings.members != 1 or is_radial(settings.activation)
    )
    mostly_constant = 2 * len(inputs.used) < len(inputs.center)  # scaling drops those columns, folding cannot
    can_fold = settings.dtype == "float32" and inputs.basis is None and inputs.folds_safely
    return can_fold and not needs_scaled and not mostly_constant


def _penalty_unit(settings: Settings, rows: TrainingSet) -> float:
    """A penalty works against the loss's gradient, so it follows the weights' and the slope's scale."""
    mean_weight = rows.weight / rows.count
    if fused(settings.loss):
        return mean_weight
    loss, drawn = applied_loss(settings, rows), rows.examples.all
    slopes = loss.slope(np.broadcast_to(best_constant(loss, drawn), drawn.T.shape), drawn.T)
    typical = np.sqrt(np.average((slopes**2).mean(axis=1), weights=given_weights(drawn))) / 2
    return mean_weight * (float(f"{typical:.2g}") or 1.0)


def _with_weight(rows: Source) -> Source:
    is_unweighted = isinstance(rows, LocalSource) and rows.whole is not None and rows.whole.weights is None
    return rows if is_unweighted else rows.map(weighted)


def _subspace(wanted: int | str | None, drawn: Examples) -> subspace.Subspace | None:
    if wanted == AUTO:
        return subspace.automatic(drawn)
    if wanted is None or int(wanted) >= drawn.few.X.shape[1]:
        return None
    return subspace.principal(drawn.all, int(wanted))
