"""`class_weight`: a weight for each row that a method learns from, by its label."""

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

ByLabel = Mapping[Any, float]
ClassWeight = str | ByLabel | list[ByLabel] | None


def check_class_weight(asked: ClassWeight) -> None:
    for own in asked if isinstance(asked, list) else [asked] * (asked not in (None, BALANCED)):
        if not isinstance(own, Mapping):
            raise SlfnError(
                f"class_weight={asked} is not valid: set class_weight to {BALANCED}, null, "
                'or weights for some labels, as in "class_weight={yes:5,no:1}".'
            )
        for weight in own.values():
            check_number("class_weight", weight)


def with_class_weights(
    asked: ClassWeight, train: Source, val: Source | None, known: Iterable[np.ndarray] = ()
) -> tuple[Source, Source | None]:
    """Both sources, with the weights that the training rows' labels call for.

    `known` has each target's labels so far, if these rows are one batch of several.
    """
    counts = None if asked is None else train.map(weighted).reduce(_counts)
    if asked is None or counts is None:
        return train, val
    if isinstance(asked, str):
        by_label = [{label: own.total() / (len(own) * n) for label, n in own.items()} for own in counts]
    else:
        listed = asked if isinstance(asked, list) else [asked] * len(counts)
        if len(listed) != len(counts):
            raise SlfnError(
                f"class_weight lists {len(listed)} targets, but there are {len(counts)}. Match them."
            )
        labels = {label for own in counts for label in own}.union(*(own.tolist() for own in known))
        by_label = [_matched(own, labels) for own in listed]
    weigh = partial(_weighed, by_label=by_label)
    return train.map(weigh), val and val.map(weigh)


def _counts(chunk: Chunk) -> tuple[Counter[object], ...]:
    columns = zip(chunk.y.T, missing_targets(chunk.y).T, strict=True)
    return tuple(Counter(column[~gaps].tolist()) for column, gaps in columns)


def normalised_label(label: object) -> str:
    """A label as the command line spells it: 1.0 is 1, and True is true."""
    text = str(label)
    try:
        return text.lower() if text.lower() in ("true", "false") else repr(float(text))
    except ValueError:
        return text


def _matched(asked: ByLabel, labels: set[object]) -> dict[object, float]:
    """Rows may lack a listed class. But a name with no label, beside a label with no weight, is a slip."""
    spellings = {spell(label): label for spell in (normalised_label, str) for label in labels}
    found = {name: spellings.get(str(name), spellings.get(normalised_label(name), name)) for name in asked}
    if (unknown := set(found.values()) - labels) and labels - set(found.values()):
        raise SlfnError(
            f"class_weight names {', '.join(sorted(map(repr, unknown)))}, but the classes are "
            f"{', '.join(sorted(map(repr, labels))[:20])}. Use those labels."
        )
    return {found[name]: float(weight) for name, weight in asked.items()}


def _weighed(chunk: Chunk, by_label: list[dict[object, float]]) -> Chunk:
    columns = zip(chunk.y.T.tolist(), by_label, strict=True)
    weights = np.prod([[own.get(label, 1.0) for label in column] for column, own in columns], axis=0)
    return replace(chunk, weights=weights if chunk.weights is None else weights * chunk.weights)
