"""Class weights: the setting `class_weight` gives each training row a weight by its label."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from slfn.core.checks import check_number
from slfn.core.rows.blocks import Chunk, Source
from slfn.data.splits import weighted
from slfn.data.target_arrays import missing_targets
from slfn.errors import SlfnError

BALANCED = "balanced"

WeightByLabel = Mapping[Any, float]
ClassWeight = str | WeightByLabel | list[WeightByLabel] | None


def check_class_weight(asked: ClassWeight) -> None:
    """Refuse anything but None, `balanced`, a mapping of labels to weights, or a list of such mappings."""
    if asked in (None, BALANCED):
        return
    for weights in asked if isinstance(asked, list) else [asked]:
        if not isinstance(weights, Mapping):
            raise SlfnError(
                f"class_weight={asked} is not valid: set class_weight to {BALANCED}, null, "
                'or weights for some labels, as in "class_weight={yes:5,no:1}".'
            )
        for weight in weights.values():
            check_number("class_weight", weight)


def with_class_weights(
    asked: ClassWeight, train: Source, val: Source | None, known: Iterable[np.ndarray] = ()
) -> tuple[Source, Source | None]:
    """Weight the training and the validation rows by class. Only the training rows are counted.

    `known` has each target's labels so far, if these rows are one batch of several.
    """
    counts = None if asked is None else train.map(weighted).reduce(_label_counts)
    if asked is None or counts is None:
        return train, val
    if isinstance(asked, str):
        by_label = [_balanced_weights(target_counts) for target_counts in counts]
    else:
        listed = asked if isinstance(asked, list) else [asked] * len(counts)
        if len(listed) != len(counts):
            raise SlfnError(
                f"class_weight lists {len(listed)} targets, but there are {len(counts)}. Match them."
            )
        labels = set[object]().union(*counts, *(target_labels.tolist() for target_labels in known))
        by_label = [_matched(weights, labels) for weights in listed]
    weigh = partial(_with_weights, by_label=by_label)
    return train.map(weigh), val and val.map(weigh)


def _label_counts(chunk: Chunk) -> tuple[Counter[object], ...]:
    columns = zip(chunk.y.T, missing_targets(chunk.y).T, strict=True)
    return tuple(Counter(column[~is_missing].tolist()) for column, is_missing in columns)


def _balanced_weights(counts: Counter[object]) -> dict[object, float]:
    """Give every class the same total weight, as scikit-learn does."""
    return {label: counts.total() / (len(counts) * count) for label, count in counts.items()}


def normalised_label(label: object) -> str:
    """Spell a label so that its forms compare equal: 1.0 and 1, or True and true."""
    text = str(label)
    try:
        return text.lower() if text.lower() in ("true", "false") else repr(float(text))
    except ValueError:
        return text


def _matched(asked: WeightByLabel, labels: set[object]) -> dict[object, float]:
    """Key the user's weights by the data's labels.

    These rows may lack a listed class. But an unknown name, beside a label with no weight, is a typing error.
    """
    spellings = {spell(label): label for spell in (normalised_label, str) for label in labels}
    label_of = {name: spellings.get(str(name), spellings.get(normalised_label(name), name)) for name in asked}
    named = set(label_of.values())
    unknown = named - labels
    if unknown and labels - named:
        raise SlfnError(
            f"class_weight names {', '.join(sorted(map(repr, unknown)))}, but the classes are "
            f"{', '.join(sorted(map(repr, labels))[:20])}. Use those labels."
        )
    return {label_of[name]: float(weight) for name, weight in asked.items()}


def _with_weights(chunk: Chunk, by_label: list[dict[object, float]]) -> Chunk:
    columns = zip(chunk.y.T.tolist(), by_label, strict=True)
    per_target = [[weight_of.get(label, 1.0) for label in column] for column, weight_of in columns]
    weights = np.prod(per_target, axis=0)
    return replace(chunk, weights=weights if chunk.weights is None else weights * chunk.weights)
