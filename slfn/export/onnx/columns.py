"""The inputs of an ONNX graph, one for each of the user's columns, gathered into one matrix of numbers."""

import numpy as np
from onnx import TensorProto

from slfn.data.columns.encoding import TableEncoder
from slfn.data.columns.kinds import Category, Date, Number, Time
from slfn.export.inputs import UNSEEN, Inputs
from slfn.export.onnx.graph import Graph

_MEANINGS: dict[type, str] = {Number: "number", Date: "seconds since 1970", Time: "seconds"}
_WORD_AXIS = 2  # of a tensor of rows × columns × words


def matrix(graph: Graph, inputs: Inputs, dtype: type[np.floating]) -> tuple[str, np.ndarray]:
    """Declare the graph's inputs. Return their matrix, and the position of each input in it.

    `dtype` is the type in which the caller gives numbers.
    """
    encoder = inputs.model.encoder
    if not encoder or encoder.takes_arrays:
        X = graph.input("X", dtype, len(inputs), "one row per sample")
        return X if dtype == graph.dtype else graph.cast(X), np.arange(len(inputs))
    numbers, texts = [], {}
    for column in inputs.columns:
        name = column.name or graph.free_name("unnamed")
        if isinstance(column, Category):
            texts[graph.input(name, object, 1, "category; empty if missing")] = column
        else:
            unit = f" in {column.unit}" if isinstance(column, Number) and column.unit else ""
            numbers.append(graph.input(name, dtype, 1, f"{_MEANINGS[type(column)]}{unit}; NaN if missing"))
    codes = [_category_codes(graph, texts, encoder)] if texts else []
    order = np.concatenate([inputs.of_kind(Number, Date), inputs.of_kind(Category)])
    return graph.join(numbers + codes), np.argsort(order)


def _category_codes(graph: Graph, texts: dict[str, Category], encoder: TableEncoder) -> str:
    """Look up the codes of all categorical inputs at once, by their text behind their column's number."""
    tags = [f"{number}:" for number in range(len(texts))]
    codes = {
        tag + spelling: code
        for tag, column in zip(tags, texts.values(), strict=True)
        for spelling, code in sorted(encoder.spellings(column).items())  # one model, one file
    }
    words = 2 ** max(key.count(" ") for key in codes).bit_length()
    trimmed, fits = _trimmed(graph, graph.join(list(texts)), words)
    looked_up = graph(
        "LabelEncoder",
        graph("StringConcat", np.array(tags, object), trimmed),
        keys_strings=[key + " " * (words - key.count(" ")) for key in codes],
        values_int64s=list(codes.values()),
        default_int64=UNSEEN,
    )
    return graph.cast(graph("Where", fits, looked_up, np.array(UNSEEN)))


def _trimmed(graph: Graph, text: str, words: int) -> tuple[str, str]:
    """Strip each cell's leading spaces, and pad its end until it has `words` spaces, a power of two.

    Also returns a mask of the cells that are short enough for that. ONNX has no operator that trims, and
    runtimes differ in what StringSplit strips without a delimiter, so this splits at every space.
    """
    padded = graph("StringConcat", text, np.array([" " * words], object))
    pieces, _ = graph.several(2, "StringSplit", padded, delimiter=" ")
    is_empty = graph("Equal", pieces, np.array([""], object))
    is_word = graph("Cast", graph("Not", is_empty), to=TensorProto.INT32)
    window = graph("Add", graph("ArgMax", is_word, axis=_WORD_AXIS), np.arange(words))

    axes = np.array([_WORD_AXIS])
    in_window = graph("GatherElements", is_word, window, axis=_WORD_AXIS)
    totals = [graph("ReduceSum", counted, axes, keepdims=0) for counted in (is_word, in_window)]

    pieces = graph("GatherElements", pieces, window, axis=_WORD_AXIS)
    pieces = graph("StringConcat", pieces, np.array([" "], object))
    for _ in range(words.bit_length() - 1):  # each round joins neighbours
        even, odd = (
            graph("Slice", pieces, np.array([start]), np.array([words]), axes, np.array([2]))
            for start in (0, 1)
        )
        pieces = graph("StringConcat", even, odd)
    return graph("Squeeze", pieces, axes), graph("Equal", *totals)
