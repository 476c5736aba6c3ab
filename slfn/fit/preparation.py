"""From the user's rows and settings to a problem that an algorithm can work on."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slfn.algorithms.adam import Adam
from slfn.algorithms.elm import ELM
from slfn.core.checks import AUTO
from slfn.core.linalg.products import MOST_MEMORY
from slfn.core.network import Layer, is_radial, outputs
from slfn.core.passes import given_weights
from slfn.core.problem import Problem, Rows
from slfn.core.protocols import Block, Point
from slfn.core.rows.blocks import Chunk, Source, first
from slfn.core.rows.threads import use_threads
from slfn.core.training import Errors
from slfn.data.splits import hold_out
from slfn.errors import SlfnError
from slfn.fit import memory, rules, subspace
from slfn.fit.settings import Settings
from slfn.fit.survey import Preparer, Size, examples, survey
from slfn.model.inputs import InputMap
from slfn.model.targets import Classes, Values, united

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

_FEWEST_TO_HOLD_OUT = 40
_NARROW_COLUMNS = 128


@dataclass
class TrainingData:
    """Sources of chunks. Without `val`, rows are held out of `train` if the algorithm needs them."""

    train: Source
    val: Source | None
    task: str
    target_names: list[str] | None = None
    image_shape: tuple[int, int] | None = None
    later_labels: list[np.ndarray] | None = None  # set, if only to [], when more rows will follow


@dataclass(frozen=True)
class Prepared:
    settings: Settings
    encoder: "TableEncoder | None"
    inputs: InputMap
    targets: Classes | Values
    rows: Rows
    val: Source | None  # of blocks, not yet computed


def prepare(settings: Settings, data: TrainingData) -> Prepared:
    memory.require_streaming(settings.solver, settings.hidden, data.train.place)
    encoder = _encoder(data.train)
    is_brief = encoder is None and data.train.place == "memory" and first(data.train, _is_narrow)
    with use_threads(1 if is_brief else settings.threads):
        found = survey(data.train, encoder, data.task == "classification")
    targets, inputs = (
        found.targets(data.target_names, settings.scaling),
        InputMap.fit(found.inputs, settings.scaling),
    )
    if isinstance(targets, Classes):
        targets = _all_classes(targets, data.later_labels)
    columns, image = len(inputs.center), _image(data.image_shape, inputs)
    facts = rules.Facts(
        isinstance(targets, Classes), found.size.count, columns, data.train.place, image is not None
    )
    settings = rules.resolve(settings, facts)
    require_memory(settings, facts.rows, columns)

    train, val, size = data.train, data.val, found.size
    if val is None and settings.patience is not None:
        train, val, size = _hold_out(train, size, settings.seed, facts.classify)
    with use_threads(1 if is_brief else settings.threads):
        to_block = Preparer(encoder, inputs, targets, settings.dtype)
        sample = examples(train, to_block, size, columns, settings.seed)
    basis = None
    if within := _subspace(settings.subspace, sample):
        sample, basis, inputs = within.examples, within.basis, inputs.within(within.basis)
    settings = replace(settings, subspace=None if basis is None else basis.shape[1])

    to_block = Preparer(encoder, inputs, targets, settings.dtype)
    folded = inputs if _folds(settings, inputs) else None
    blocks = train.map(to_block.unscaled if folded else to_block)
    row_bytes = sample.X.itemsize * (MOST_MEMORY * columns if folded else sample.X.shape[1])
    fits = blocks.place != "memory" or memory.can_keep_rows(size.count * row_bytes)
    if fits and not isinstance(settings.algo, ELM):
        blocks = blocks.cached()
    bounds = targets.bounds if isinstance(targets, Classes) else ()
    rows = Rows(blocks, sample, size.count, size.weight, size.repeats, bounds, image, basis, folded)
    return Prepared(settings, encoder, inputs, targets, rows, val.map(to_block.checked) if val else None)


def _folds(settings: Settings, inputs: InputMap) -> bool:
    """Whether passes run on the user's own columns. Mini-batches and radial units need them scaled."""
    needs_scaled = isinstance(settings.algo, Adam) or is_radial(settings.activation)
    mostly_constant = 2 * len(inputs.used) < len(inputs.center)  # scaling drops those columns, folding cannot
    can_fold = settings.dtype == "float32" and inputs.basis is None and inputs.folds_safely
    return can_fold and not needs_scaled and not mostly_constant


def require_memory(settings: Settings, rows: int = 0, columns: int = 0) -> None:
    solves = not isinstance(settings.algo, Adam) and settings.algo != AUTO
    memory.require(settings.solver if solves else None, settings.hidden, int(settings.threads), rows, columns)


def make_problem(settings: Settings, rows: Rows) -> Problem:
    dtype = np.dtype(settings.dtype)
    revisits = not isinstance(settings.algo, ELM) and rows.blocks.place != "disk"
    return Problem(
        rows,
        settings.activation,
        settings.solver,
        settings.init,
        int(settings.hidden),
        int(settings.epochs),
        bool(settings.output_bias),
        dtype,
        None if settings.ridge == AUTO else float(settings.ridge),
        revisits and memory.can_keep_hidden(rows.count * settings.hidden * dtype.itemsize),
    )


def errors_on(blocks: Source, problem: Problem, targets: Classes | Values, point: Point) -> Errors:
    layer = Layer(problem.activation, point.W, problem.dtype)
    score = partial(
        _block_errors, layer=layer, U=point.U.astype(problem.dtype), link=point.link, targets=targets
    )
    error, loss, weight = blocks.reduce(score)
    return Errors(targets.error(error / weight), float(loss / weight))


def _block_errors(
    block: Block, layer: Layer, U: np.ndarray, link: str, targets: Classes | Values
) -> tuple[Any, ...]:
    Y, weights = outputs(layer.forward(block.X).H, U), given_weights(block)
    return (
        weights @ targets.row_errors(Y, block.T),
        weights @ targets.row_losses(Y, block.T, link),
        weights.sum(),
    )


def _is_table(chunk: Chunk) -> bool:
    return hasattr(chunk.X, "iloc")


def _is_narrow(chunk: Chunk) -> bool:
    """Whether one look at these rows takes less time than handing them to a thread."""
    return bool(chunk.X.shape[1] < _NARROW_COLUMNS)


def _encoder(rows: Source) -> "TableEncoder | None":
    is_table = first(rows, _is_table)
    if is_table is None:
        raise SlfnError("There are no training rows. Give at least two.")
    if not is_table:
        return None
    from slfn.data.columns.encoding import TableEncoder  # pandas is slow to import, and arrays do without it

    return TableEncoder.fit(rows)


def _all_classes(targets: Classes, later: list[np.ndarray] | None) -> Classes:
    if later is None and max(map(len, targets.labels)) < 2:
        raise SlfnError(
            f"The training rows hold only one class, {targets.labels[0][0]}. Give rows of at least two."
        )
    return replace(targets, labels=united(targets.labels, later or targets.labels))


def _image(shape: tuple[int, int] | None, inputs: InputMap) -> tuple[tuple[int, int], np.ndarray] | None:
    if shape is not None and (np.shape(shape) != (2,) or np.prod(shape) != len(inputs.center)):
        raise SlfnError(
            f"image_shape={shape} must be a height and a width that make the {len(inputs.center)} columns."
        )
    return None if shape is None else (shape, inputs.used)


def _hold_out(rows: Source, size: Size, seed: int, classify: bool) -> tuple[Source, Source | None, Size]:
    if size.count < _FEWEST_TO_HOLD_OUT:
        return rows, None, size
    train, val = hold_out(rows, 0.2 if size.count < 1000 else 0.1, seed, classify)
    return train, val, train.reduce(Size.of)


def _subspace(wanted: int | str | None, sample: Block) -> subspace.Subspace | None:
    if wanted == AUTO:
        return subspace.automatic(sample)
    if wanted is None or int(wanted) >= sample.X.shape[1]:
        return None
    return subspace.principal(sample, int(wanted))
