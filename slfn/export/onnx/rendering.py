"""The whole graph: the inputs, the plan's steps, and the labels."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

from slfn.data.columns.kinds import Category
from slfn.export.describe import describe
from slfn.export.inputs import Inputs, Rows
from slfn.export.onnx.columns import matrix
from slfn.export.onnx.graph import PRODUCER, Graph
from slfn.export.onnx.operators import ALONG_ROW, apply, split
from slfn.export.steps import Plan, Take
from slfn.model.targets import Classes


class OnnxRendering:
    runner = "in ONNX Runtime"

    def __init__(self, inputs: Inputs, precision: str, path: Path) -> None:
        self._inputs, self._dtype = inputs, np.dtype(precision).type
        # Inputs that float32 cannot resolve come in float64, and stay so until they are centred.
        wide = inputs.origins.any() or (precision == "float64" and inputs.columns)
        self._given: type[np.floating] = np.float64 if wide else np.float32
        graph = self._graph(describe(inputs, from_origins=False)).model()
        self._content = graph.SerializeToString()
        self.files = {path: self._content}
        self.size = f"{len(self._content):,} bytes, {len(graph.graph.node):,} nodes"

    def wrote(self, start: bytes) -> bool:
        return start[2:].startswith(b"\x12\x04" + PRODUCER.encode())  # the field after the IR version

    def held(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return numbers.astype(self._given).astype(np.float64)

    def run(self, rows: Rows) -> np.ndarray:
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        session = onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])
        numbers = self.held(rows.numbers).astype(self._given)
        tensors = [
            pd.Series(rows.table[column.name]).astype("string").fillna("").to_numpy(object)[:, None]
            if isinstance(column, Category)
            else numbers[:, [position]]
            for position, column in enumerate(self._inputs.columns)
        ]
        given = zip(session.get_inputs(), tensors or [numbers], strict=True)
        return np.column_stack(session.run(self._outputs, {own.name: tensor for own, tensor in given}))

    def _graph(self, plan: Plan) -> Graph:
        names = [column.name for column in plan.inputs.columns] or ["X"]
        graph = Graph(names, np.promote_types(self._given, self._dtype).type)
        X, places = matrix(graph, plan.inputs, self._given)
        branches = []
        for branch in plan.branches:
            take = Take(places[branch.take.positions])
            branches.append(
                apply(graph, X, branch.steps if take.keeps_all(len(places)) else [take, *branch.steps])
            )
        features, flaw = graph.join(branches), _flaw(graph, X, gaps_allowed=bool(plan.inputs.columns))
        if graph.dtype != self._dtype:
            graph.dtype = self._dtype
            features, flaw = graph.cast(features), graph.cast(flaw)
        outputs = graph("Add", apply(graph, features, plan.layers), flaw)
        if isinstance(plan.targets, Classes):
            self._outputs = _classes(graph, outputs, flaw, plan.targets)
        else:
            self._outputs = [_prediction(graph, outputs, self._dtype, len(plan.targets.names))]
        return graph


def _flaw(graph: Graph, X: str, gaps_allowed: bool) -> str:
    """0 for a sound row and NaN for one that is not finite, which a fence or a saturated unit would hide."""
    finite = graph("Where", graph("IsNaN", X), 0.0, X) if gaps_allowed else X
    return graph("ReduceSum", graph("Sub", finite, finite), ALONG_ROW)


def _classes(graph: Graph, outputs: str, flaw: str, targets: Classes) -> list[str]:
    """Adds the labels and the probabilities to the graph's outputs, and returns the names of the latter."""
    labels, shares = _storable(targets.labels), split(graph, outputs, targets.bounds)
    best = graph.join([graph("ArgMax", own, axis=1) for own in shares])
    if len(shares) > 1:
        best = graph("Add", best, np.array(targets.bounds[:-1]))
    # A label cannot be NaN, so a flawed row stops the run, at a node whose name says why.
    indices = graph("Where", graph("IsNaN", flaw), np.array(len(labels)), best)
    chosen = graph("Gather", graph.constant(labels), indices, name="an input is NaN or infinite")
    _prediction(graph, chosen, labels.dtype, len(shares))
    names = [f"probabilities_{i}" for i in range(len(shares))] if len(shares) > 1 else ["probabilities"]
    return [
        graph.output(name, own, graph.dtype, [len(classes)])
        for name, own, classes in zip(names, shares, targets.labels, strict=True)
    ]


def _prediction(graph: Graph, columns: str, dtype: np.dtype | type, count: int) -> str:
    if count == 1:
        return graph.output("prediction", graph("Squeeze", columns, ALONG_ROW), dtype, [])
    return graph.output("prediction", columns, dtype, [count])


def _storable(labels: list[np.ndarray]) -> np.ndarray:
    """All the targets' labels in one tensor: booleans or numbers if they all are, and otherwise text."""
    every = [label for own in labels for label in own]
    inferred = np.array(every)
    if inferred.dtype.kind in "biuf":
        return inferred
    return np.array([label.decode() if isinstance(label, bytes) else str(label) for label in every], object)
