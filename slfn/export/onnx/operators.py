"""A plan's operations as ONNX operators."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from slfn.core.expression import fold
from slfn.export.onnx.graph import Graph
from slfn.operations import (
    Dense,
    Distances,
    Interpolate,
    Join,
    Lookup,
    Map,
    Operation,
    Softmax,
    Sort,
    Windows,
)

ALONG_ROW = np.array([1], np.int64)
_TESTS = {
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "==": "Equal",
    "isnan": "IsNaN",
}
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow", "negative": "Neg"}


def joined(graph: Graph, Z: str, join: Join, places: np.ndarray | None = None) -> str:
    """Add a join to the graph. `places` says where in Z each of its elements is, if that is known."""
    results = []
    for branch in join.branches:
        positions = branch.positions if places is None else places[branch.positions]
        whole = places is not None and np.array_equal(positions, np.arange(len(places)))
        results.append(apply(graph, Z if whole else graph("Gather", Z, positions, axis=1), branch.operations))
    return graph.join(results)


def apply(graph: Graph, Z: str, steps: list[Operation]) -> str:
    for step in steps:
        match step:
            case Join():
                Z = joined(graph, Z, step)
            case Lookup():
                positions = graph("Add", graph("Cast", Z, to=TensorProto.INT64), step.starts)
                Z = graph("Gather", graph.floats(np.concatenate(step.tables)), positions)
            case Interpolate():
                Z = _interpolate(graph, Z, step)
            case Map():
                Z = _map(graph, Z, step)
            case Dense():
                Z = graph("Gemm", Z, step.weights, step.bias)
            case Windows():
                products = graph("Mul", graph("Gather", Z, step.positions, axis=1), step.layer.weights.T)
                Z = graph("Add", graph("ReduceSum", products, np.array([2]), keepdims=0), step.layer.bias)
            case Distances():
                crossed = graph("Gemm", Z, -2 * step.centres, (step.centres**2).sum(axis=0))
                norms = graph("ReduceSum", graph("Mul", Z, Z), ALONG_ROW)
                Z = graph("Relu", graph("Add", crossed, norms))  # rounding can make a distance negative
            case Sort():
                Z = graph.several(2, "TopK", Z, np.array([step.width]), axis=1, largest=0)[0]
            case Softmax():
                Z = graph.join([graph("Softmax", part, axis=1) for part in split(graph, Z, step.bounds)])
    return Z


def _interpolate(graph: Graph, Z: str, step: Interpolate) -> str:
    """Compute each curve as its first value, plus each rise times the share of its piece below z."""
    elements, pieces, curves = len(step.knots), max(map(len, step.knots)) - 1, step.values[0].shape[1]
    starts, spans = np.zeros((elements, pieces)), np.ones((elements, pieces))
    rises = np.zeros((elements, pieces, curves))
    for i, (knots, values) in enumerate(zip(step.knots, step.values, strict=True)):
        filled = np.s_[i, : len(knots) - 1]
        starts[filled], rises[filled] = knots[:-1], np.diff(values.astype(np.float64), axis=0)
        spans[filled] = np.diff(knots.astype(graph.dtype)).clip(np.finfo(graph.dtype).tiny)
    passed = graph("Div", graph("Sub", graph("Unsqueeze", Z, np.array([2])), starts), spans)
    risen = graph("Einsum", graph("Clip", passed, 0.0, 1.0), rises, equation="nep,epc->nec")
    firsts = graph.floats(np.concatenate([values[0] for values in step.values]))
    return graph("Add", graph("Flatten", risen), firsts)


def split(graph: Graph, Z: str, bounds: tuple[int, ...]) -> list[str]:
    if len(bounds) == 2:
        return [Z]
    return [
        graph("Slice", Z, np.array([start]), np.array([stop]), ALONG_ROW) for start, stop in pairwise(bounds)
    ]


class _Booleans(NamedTuple):
    """A tensor of booleans, which ONNX does not take for numbers."""

    tensor: str


_Value = str | float | _Booleans


def _map(graph: Graph, Z: str, step: Map) -> str:
    def leaf(value: str | float) -> _Value:
        return value if isinstance(value, float) else Z if value == "z" else graph.floats(step.tables[value])

    def number(value: _Value) -> str | float:
        return graph.cast(value.tensor) if isinstance(value, _Booleans) else value

    def call(function: str, values: list[_Value]) -> _Value:
        if function == "if":
            test = values[0]
            condition = (
                test.tensor if isinstance(test, _Booleans) else graph("Cast", test, to=TensorProto.BOOL)
            )
            return graph("Where", condition, *map(number, values[1:]))
        arguments = list(map(number, values))
        if function in _TESTS:
            return _Booleans(graph(_TESTS[function], *arguments))
        return _function(graph, function, arguments)

    return str(number(fold(step.expression, leaf, call)))


def _function(graph: Graph, function: str, arguments: list[str | float]) -> str:
    match function, arguments:
        case ("max", [z, 0.0] | [0.0, z]):
            return graph("Relu", z)
        case "log1p", [z]:
            return graph("Log", graph("Add", z, 1.0))
        case "expm1", [z]:
            return graph("Sub", graph("Exp", z), 1.0)
        case "fmod", _:
            return graph("Mod", *arguments, fmod=1)
        # Runtimes lack these two in float64.
        case "cos", [z]:
            return graph("Sin", graph("Add", z, np.pi / 2))
        case "erf", [z] if graph.dtype == np.float64:
            return graph.cast(graph("Erf", graph("Cast", z, to=TensorProto.FLOAT)))
    return graph(_OPERATORS.get(function, function.capitalize()), *arguments)
