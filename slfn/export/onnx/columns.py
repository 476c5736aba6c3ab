"""The graph's inputs, gathered into one matrix of the plan's numbers."""

import numpy as np

from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Category, Date, Number, Time
from slfn.export.inputs import UNSEEN, Inputs
from slfn.export.onnx.graph import Graph

_MEANINGS: dict[type, str] = {Number: "number", Date: "seconds since 1970", Time: "seconds"}


def matrix(graph: Graph, inputs: Inputs, dtype: type[np.floating]) -> tuple[str, np.ndarray]:
    """The matrix, and where each input is in it. `dtype` is that of the numbers as they are given."""
    encoder = inputs.model.encoder
    if not encoder or encoder.takes_arrays:
        X = graph.input("X", dtype, len(inputs), "one row per sample")
        return X if dtype == graph.dtype else graph.cast(X), np.arange(len(inputs))
    numbers, texts = [], {}
    for column in inputs.columns:
        name = column.name or graph.free_name("unnamed")
        if isinstance(column, Category):
            texts[graph.input(name, object, 1, "category; empty in a gap")] = column
        else:
            meaning = _MEANINGS[type(column)]
            numbers.append(graph.input(name, dtype, 1, f"{meaning}; NaN in a gap"))
    levels = [_levels(graph, texts, encoder)] if texts else []
    order = np.concatenate([inputs.of_kind(Number, Date), inputs.of_kind(Category)])
    return graph.join(numbers + levels), np.argsort(order)


def _levels(graph: Graph, texts: dict[str, Category], encoder: TableEncoder) -> str:
    """Every category's level, by one look-up of its trimmed text behind the number of its column."""
    tags = [f"{number}:" for number in range(len(texts))]
    codes = {
        tag + spelling: code
        for tag, column in zip(tags, texts.values(), strict=True)
        for spelling, code in sorted(encoder.spellings(column).items())  # one model, one file
    }
    keys = graph("StringConcat", np.array(tags, object), _trimmed(graph, graph.join(list(texts)), len(texts)))
    found = graph(
        "LabelEncoder",
        keys,
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=UNSEEN,
    )
    return graph.cast(found)


def _trimmed(graph: Graph, text: str, width: int) -> str:
    """Splitting into one piece trims. An added row of words keeps that piece when every cell is blank."""
    padded = graph("Concat", text, np.full((1, width), "word", object), axis=0)
    pieces, _ = graph.several(2, "StringSplit", padded, maxsplit=0)
    return graph("Gather", graph("Slice", pieces, np.array([0]), np.array([-1])), np.array(0), axis=2)
