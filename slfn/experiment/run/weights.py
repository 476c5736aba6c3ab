"""`class_weight`: a weight for each row that a method learns from, by its label."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from slfn.core.rows.blocks import Chunk, Source
from slfn.errors import SlfnError
from slfn.fit.evaluation import is_gap

Weights = list[dict[object, float]]  # for each target, by label


def _counts(chunk: Chunk) -> tuple[Counter[object], ...]:
    counted = chunk.y if chunk.weights is None else chunk.y[chunk.weights > 0]
    return tuple(Counter(column[~is_gap(column)].tolist()) for column in counted.T)


def _spelt(label: object) -> str:
    """A label as the command line spells it: 1.0 is 1, and True is true."""
    text = str(label)
    try:
        return text.lower() if text.lower() in ("true", "false") else repr(float(text))
    except ValueError:
        return text


def _listed(asked: dict[object, float], labels: list[object]) -> dict[object, float]:
    exact, loose = ({spell(label): label for label in labels} for spell in (str, _spelt))
    weights = {}
    for name, weight in asked.items():
        if str(name) not in exact and _spelt(name) not in loose:
            raise SlfnError(
                f"class_weight names {name}, but the classes are {', '.join(sorted(exact)[:20])}. "
                "Use those labels."
            )
        weights[exact.get(str(name), loose.get(_spelt(name)))] = float(weight)
    return weights


def of_classes(asked: str | dict[object, float], rows: Source) -> Weights:
    """`balanced` gives each class the same total weight among these rows, as in scikit-learn."""
    counts = rows.reduce(_counts)
    if isinstance(asked, dict):
        return [_listed(asked, [label for each in counts for label in each])] * len(counts)
    return [{label: each.total() / (len(each) * count) for label, count in each.items()} for each in counts]


def _weighted(chunk: Chunk, by_label: Weights) -> Chunk:
    columns = zip(chunk.y.T.tolist(), by_label, strict=True)
    weights = np.prod([[each.get(label, 1.0) for label in column] for column, each in columns], axis=0)
    return replace(chunk, weights=weights if chunk.weights is None else weights * chunk.weights)


def weighted(rows: Source, by_label: Weights) -> Source:
    return rows.map(partial(_weighted, by_label=by_label))
