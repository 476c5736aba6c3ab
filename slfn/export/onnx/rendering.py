"""The whole graph: the inputs, the plan's steps, and the labels."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

from slfn.data.columns.kinds import Category
from slfn.export.describe import describe
from slfn.export.inputs import Inputs, Rows, cells_of
from slfn.export.onnx.columns import matrix
from slfn.export.onnx.graph import PRODUCER, Graph, tensor_type
from slfn.export.onnx.operators import ALONG_ROW, apply, joined, split
from slfn.export.plan import Plan, Program, label_text
from slfn.model.classification import ClassDecoder

_MAX_EXPONENT = 32  # of ten, in a column's scale: float32 ends at 38


class OnnxRendering:
    runner = "in ONNX Runtime"

    def __init__(self, inputs: Inputs, precision: str, coverage: float | None, path: Path) -> None:
        self._inputs, self._dtype = inputs, np.dtype(precision).type
        # Inputs that float32 cannot resolve come in float64, and stay so until they are centred.
        out_of_range = np.abs(np.log10(inputs.scale[np.isfinite(inputs.scale)])) > _MAX_EXPONENT
        wide = inputs.origins.any() or out_of_range.any() or (precision == "float64" and inputs.named_columns)
        self._given: type[np.floating] = np.float64 if wide else np.float32
        self._working = np.promote_types(self._given, self._dtype).type
        graph = self._graph(describe(inputs, coverage, from_origins=False)).model()
        self._content = graph.SerializeToString()
        self.files = {path: self._content}
        self.size = f"{len(self._content):,} bytes, {len(graph.graph.node):,} nodes"

    def wrote(self, start: bytes) -> bool:
        return start[2:].startswith(b"\x12\x04" + PRODUCER.encode())  # the field after the IR version

    def received(self, numbers: np.ndarray) -> np.ndarray:
        return numbers.astype(self._given).astype(np.float64)

    def spacing(self, numbers: np.ndarray) -> np.ndarray:
        if self._given == np.float64:  # which a float32 graph narrows, once it has taken off the origins
            return np.spacing((numbers - self._inputs.origins).astype(self._dtype))
        return np.spacing(numbers.astype(self._given))

    def run(self, rows: Rows) -> np.ndarray:
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        session = onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])
        numbers = rows.numbers.astype(self._given)
        tensors = [
            _text(rows.table[column.name], column, rows.numbers[:, position])[:, None]
            if isinstance(column, Category)
            else numbers[:, [position]]
            for position, column in enumerate(self._inputs.named_columns)
        ]
        given = zip(session.get_inputs(), tensors or [numbers], strict=True)
        return np.column_stack(session.run(self._outputs, {port.name: tensor for port, tensor in given}))

    def _graph(self, plan: Plan) -> Graph:
        names = [column.name for column in plan.inputs.named_columns] or ["X"]
        graph = Graph(names, self._working)
        X, places = matrix(graph, plan.inputs, self._given)
        flaw = _flaw(graph, X, gaps_allowed=bool(plan.inputs.columns))
        outputs = self._pipeline(graph, X, places, plan.predict)
        flaw = self._converted(graph, flaw)
        outputs = graph("Add", outputs, flaw)
        if isinstance(plan.decoder, ClassDecoder):
            self._outputs = _classes(graph, outputs, flaw, plan.decoder)
            return graph
        count, values = plan.decoder.outputs, {"prediction": outputs}
        if plan.interval:
            graph.dtype = self._working
            both = graph.join([X, self._converted(graph, outputs)])
            places = np.r_[places, len(places) + np.arange(count)]
            bounds = graph("Add", self._pipeline(graph, both, places, plan.interval.bounds), flaw)
            values["lower"], values["upper"] = split(graph, bounds, (0, count, 2 * count))
        self._outputs = [_by_target(graph, name, Y, self._dtype, count) for name, Y in values.items()]
        return graph

    def _pipeline(self, graph: Graph, X: str, places: np.ndarray, pipeline: Program) -> str:
        encoded = joined(graph, X, pipeline.encoding, places)
        graph.dtype = self._dtype
        return apply(graph, self._converted(graph, encoded), pipeline.layers)

    def _converted(self, graph: Graph, tensor: str) -> str:
        """Between the encoding's type and the layers', to the one that the graph is in now."""
        return tensor if self._working == self._dtype else graph.cast(tensor)


def _text(cells: pd.Series, column: Category, codes: np.ndarray) -> np.ndarray:
    """The cells as they are spelt. One that is not text is given as its level."""
    is_text = [isinstance(cell, str) for cell in cells]
    return np.where(is_text, cells.to_numpy(object), cells_of(column, codes))


def _flaw(graph: Graph, X: str, gaps_allowed: bool) -> str:
    """0 for a sound row and NaN for one that is not finite, which a fence or a saturated unit would hide."""
    finite = graph("Where", graph("IsNaN", X), 0.0, X) if gaps_allowed else X
    return graph("ReduceSum", graph("Sub", finite, finite), ALONG_ROW)


def _classes(graph: Graph, outputs: str, flaw: str, targets: ClassDecoder) -> list[str]:
    """Adds the labels and the probabilities to the graph's outputs, and returns the names of the latter."""
    labels, shares = _storable(targets.labels), split(graph, outputs, targets.class_bounds)
    if targets.threshold is None:
        merits = shares
        if targets.decision_weights is not None:
            merits = split(graph, graph("Mul", outputs, targets.decision_weights), targets.class_bounds)
        best = graph.join([graph("ArgMax", part, axis=1) for part in merits])
    else:
        positive = graph("Gather", outputs, np.array([targets.positive]), axis=1)
        is_second = graph(
            "GreaterOrEqual" if targets.positive else "Less", positive, float(targets.threshold)
        )
        best = graph("Cast", is_second, to=tensor_type(np.int64))
    if len(shares) > 1:
        best = graph("Add", best, np.array(targets.class_bounds[:-1]))
    # A label cannot be NaN, so a flawed row stops the run, at a node whose name says why.
    indices = graph("Where", graph("IsNaN", flaw), np.array(len(labels)), best)
    chosen = graph("Gather", graph.constant(labels), indices, name="an input is NaN or infinite")
    _by_target(graph, "prediction", chosen, labels.dtype, len(shares))
    names = [f"probabilities_{i}" for i in range(len(shares))] if len(shares) > 1 else ["probabilities"]
    return [
        graph.output(name, part, graph.dtype, [len(classes)])
        for name, part, classes in zip(names, shares, targets.labels, strict=True)
    ]


def _by_target(graph: Graph, name: str, columns: str, dtype: np.dtype | type, count: int) -> str:
    if count == 1:
        return graph.output(name, graph("Squeeze", columns, ALONG_ROW), dtype, [])
    return graph.output(name, columns, dtype, [count])


def _storable(labels: list[np.ndarray]) -> np.ndarray:
    """All the targets' labels in one tensor: booleans or numbers if they all are, and otherwise text."""
    every = [label for classes in labels for label in classes]
    inferred = np.array(every)
    return inferred if inferred.dtype.kind in "biuf" else np.array(list(map(label_text, every)), object)
