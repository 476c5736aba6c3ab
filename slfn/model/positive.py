"""The positive class: the one that `threshold`, `f1` and `average_precision` are about."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.rows.blocks import Chunk
from slfn.data.class_weights import normalised_label
from slfn.data.target_arrays import missing_targets, sorted_labels
from slfn.errors import SlfnError
from slfn.model.classification import ClassDecoder
from slfn.model.model import Model

ClassTotals = tuple[Counter[object], ...]  # for each target, the weight of each label's rows


def class_totals(chunk: Chunk, labels: Sequence[np.ndarray] = ()) -> ClassTotals:
    """Sum the row weights by label, for targets of at most two classes. `labels` are the chunk's own."""
    missing = missing_targets(chunk.y)
    totals: list[Counter[object]] = []
    for target, column in enumerate(chunk.y.T):
        classes = labels[target] if labels else sorted_labels(column[~missing[:, target]])
        counted = classes.tolist() if len(classes) <= 2 else []
        rows = ~missing[:, target] if missing.any() else slice(None)
        weights = None if chunk.weights is None else chunk.weights[rows]
        totals.append(Counter({label: _weight_of(column[rows] == label, weights) for label in counted}))
    return tuple(totals)


def _weight_of(is_counted: np.ndarray, weights: np.ndarray | None) -> float:
    return float(np.count_nonzero(is_counted) if weights is None else weights @ is_counted)


def with_positive(classes: ClassDecoder, positive: object, totals: ClassTotals = ()) -> ClassDecoder:
    """Mark each target's positive class: the label given, or for `auto` the rarer one by `totals`."""
    if positive == AUTO:
        return replace(classes, positives=tuple(map(_rarer, classes.labels, totals)))
    if all(len(labels) > 2 for labels in classes.labels):
        raise SlfnError("positive is for a target with two classes, and this one has more. Remove it.")
    return replace(classes, positives=tuple(_position(labels, positive) for labels in classes.labels))


def _rarer(labels: np.ndarray, totals: Counter[object]) -> int:
    """Return the position of the rarer of two labels. A tie goes to the second."""
    if len(labels) != 2:
        return 1
    first, second = labels.tolist()
    return 0 if totals[first] < totals[second] else 1


def _position(labels: np.ndarray, positive: object) -> int:
    """Return the position of the label that the user named, in any of its spellings."""
    if len(labels) != 2:
        return 1
    for spell in str, normalised_label:
        spellings = [spell(label) for label in labels.tolist()]
        if spell(positive) in spellings:
            return spellings.index(spell(positive))
    if positive in labels.tolist():  # 1 for True
        return labels.tolist().index(positive)
    raise SlfnError(f"positive={positive} is neither of the target's two classes. Give one of its labels.")


def require_two_classes(classes: ClassDecoder) -> None:
    """Refuse a threshold unless there is one target, with two classes."""
    if not classes.is_binary:
        raise SlfnError("threshold is for one target with two classes. Remove it, or use class_weight.")


def with_decision(model: Model, positive: object, threshold: float | str | None) -> Model:
    """Return a fitted model with another positive class or threshold.

    With `threshold=None`, the fitted threshold goes on predicting the same labels.
    """
    fitted = model.decoder
    assert isinstance(fitted, ClassDecoder)
    classes = fitted if positive == AUTO else with_positive(fitted, positive)
    if threshold == AUTO:
        classes = replace(classes, threshold=None)
    elif threshold is not None:
        require_two_classes(classes)
        classes = replace(classes, threshold=float(threshold))
    elif fitted.threshold is not None and classes.positive != fitted.positive:
        classes = replace(classes, threshold=1 - fitted.threshold)
    params = {name: value for name, value in model.params.items() if name != "threshold"}
    return replace(model, decoder=classes, params=params | classes.settings)
