"""The graph's inputs, gathered into one matrix of the plan's numbers."""

import numpy as np
import pandas as pd

from slfn.data.columns import cells
from slfn.data.columns.kinds import Category, Date, Number, without_words
from slfn.export.inputs import UNSEEN, Inputs
from slfn.export.onnx.graph import Graph


def matrix(graph: Graph, inputs: Inputs, dtype: type[np.floating]) -> tuple[str, np.ndarray]:
    """The matrix, and where each input is in it. `dtype` is that of the numbers as they are given."""
    if not inputs.columns:
        X = graph.input("X", dtype, len(inputs), "one row per sample")
        return X if dtype == graph.dtype else graph.cast(X), np.arange(len(inputs))
    numbers, texts = [], {}
    for column in inputs.columns:
        name = column.name or graph.free_name("unnamed")
        if isinstance(column, Category):
            texts[graph.input(name, object, 1, "category; empty in a gap")] = column
        else:
            meaning = "seconds since 1970" if isinstance(column, Date) else "number"
            numbers.append(graph.input(name, dtype, 1, f"{meaning}; NaN in a gap"))
    levels = [_levels(graph, texts, inputs)] if texts else []
    order = np.concatenate([inputs.of_kind(Number, Date), inputs.of_kind(Category)])
    return graph.join(numbers + levels), np.argsort(order)


def _levels(graph: Graph, texts: dict[str, Category], inputs: Inputs) -> str:
    """Every category's level, by one look-up of its trimmed text behind the number of its column."""
    tags = [f"{number}:" for number in range(len(texts))]
    codes = {
        tag + spelling: code
        for tag, column in zip(tags, texts.values(), strict=True)
        for spelling, code in _spellings(column, inputs).items()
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


def _spellings(column: Category, inputs: Inputs) -> dict[str, int]:
    """ONNX matches text exactly, so the likely spellings are listed, each with its level."""
    missing = tuple(inputs.model.encoder.missing if inputs.model.encoder else ())
    known = [*column.codes, *missing, *cells.GAPS, "NaN", "NaT", "none"]
    forms = (str, str.lower, str.upper, str.title, str.capitalize)
    whole = [word.removesuffix(".0") for word in known if word.removesuffix(".0").lstrip("-").isdigit()]
    spellings = sorted(
        {form(word) for word in known for form in forms} | {*whole, *(f"{n}.0" for n in whole)}
    )
    codes = column.codes_of(without_words(pd.DataFrame({0: spellings}), missing)[0])
    return {spelling: int(code) for spelling, code in zip(spellings, codes, strict=True) if code != UNSEEN}
