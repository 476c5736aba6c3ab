"""`TableEncoder` in ONNX operators, with one input for each column."""

import numpy as np
import pandas as pd
from onnx import TensorProto

from slfn.data.columns import cells
from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Category, Date, Ignored, Number
from slfn.export.graph import Graph


def encode(graph: Graph, encoder: TableEncoder) -> str:
    missing = cells.to_numbers(cells.to_text(pd.Series(encoder.missing, dtype=object)))
    parts = []
    for column in encoder.columns:
        if isinstance(column, Ignored):
            continue
        name = column.name or graph.free_name("unnamed")
        if isinstance(column, Category):
            text = graph.input(name, TensorProto.STRING, 1, "category; empty in a gap")
            parts.append(_one_hot(graph, text, column, encoder.missing))
        else:
            meaning = "seconds since 1970" if isinstance(column, Date) else "number"
            values = graph.input(name, TensorProto.DOUBLE, 1, f"{meaning}; NaN in a gap")
            parts += _numbers(graph, values, column, missing[~np.isnan(missing)])
    return graph("Concat", *parts, axis=1)


def _numbers(graph: Graph, values: str, column: Number | Date, missing: np.ndarray) -> list[str]:
    gaps = graph("IsNaN", values)
    for code in missing if isinstance(column, Number) else ():
        gaps = graph("Or", gaps, graph("Equal", values, code))
    parts = [graph("Where", gaps, float(column.fill), values)]
    for period in column.periods if isinstance(column, Date) else ():
        angle = graph("Mul", parts[0], 2 * np.pi / period)
        # Older runtimes have no float64 cosine.
        parts += [graph("Sin", angle), graph("Sin", graph("Add", angle, np.pi / 2))]
    return [*parts, graph.double(gaps)] if column.flag_gaps else parts


def _one_hot(graph: Graph, text: str, column: Category, missing: list[str]) -> str:
    spellings = _spellings([*column.codes, *missing, *cells.GAPS, "NaN", "NaT", "none"])
    # The encoder says what each spelling means, so the rules stand in one place.
    hot = TableEncoder([column], missing).transform(pd.DataFrame({column.name: spellings}))
    codes = np.where(hot.any(axis=1), hot.argmax(axis=1), -1).tolist()
    code = graph(
        "LabelEncoder",
        text,
        domain="ai.onnx.ml",
        keys_strings=spellings,
        values_int64s=codes,
        default_int64=-1,
    )
    return graph.double(graph("Equal", code, np.arange(column.width, dtype=np.int64)))


def _spellings(words: list[str]) -> list[str]:
    """ONNX matches text exactly, so each word is listed in its usual cases, and 3 also as 3.0."""
    forms = (str, str.lower, str.upper, str.title, str.capitalize)
    whole = [word.removesuffix(".0") for word in words if word.removesuffix(".0").lstrip("-").isdigit()]
    return sorted({form(word) for word in words for form in forms} | {*whole, *(f"{n}.0" for n in whole)})
