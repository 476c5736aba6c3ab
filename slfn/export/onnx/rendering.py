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
from slfn.export.plan import ExportPlan, Program, label_text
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

    def _graph(self, plan: ExportPlan) -> Graph:
        names = [column.name for column in plan.inputs.named_columns] or ["X"]
        graph = Graph(names, self._working)
        X, places = matrix(graph, plan.inputs, self._given)
        nan_if_invalid = _nan_if_invalid(graph, X, allows_missing=bool(plan.inputs.columns))
        outputs = self._pipeline(graph, X, places, plan.predict)
        nan_if_invalid = self._converted(graph, nan_if_invalid)
        outputs = graph("Add", outputs, nan_if_invalid)
        if isinstance(plan.decoder, ClassDecoder):
            self._outputs = _classes(graph, outputs, nan_if_invalid, plan.decoder)
            return graph
        count, values = plan.decoder.outputs, {"prediction": outputs}
        if plan.interval:
            graph.dtype = self._working
            both = graph.join([X, self._converted(graph, outputs)])
            places = np.r_[places, len(places) + np.arange(count)]
            bounds = graph("Add", self._pipeline(graph, both, places, plan.interval.bounds), nan_if_invalid)
            values["lower"], values["upper"] = split(graph, bounds, (0, count, 2 * count))
        self._outputs = [_by_target(graph, name, Y, self._dtype, count) for name, Y in values.items()]
        return graph

    def _pipeline(self, graph: Graph, X: str, places: np.ndarray, pipeline: Program) -> str:
        encoded = joined(graph, X, pipeline.encoding, places)
        graph.dtype = self._dtype
        return apply(graph, self._converted(graph, encoded), pipeline.layers)

    def _converted(self, graph: Graph, tensor: str) -> str:
        """Cast a tensor to the graph's current type, if the encoding's and the layers' types differ."""
        return tensor if self._working == self._dtype else graph.cast(tensor)


def _text(cells: pd.Series, column: Category, codes: np.ndarray) -> np.ndarray:
    """Return a category's cells as they are spelled. One that is not text is given by its category's name."""
    is_text = [isinstance(cell, str) for cell in cells]
    return np.where(is_text, cells.to_numpy(object), cells_of(column, codes))


def _nan_if_invalid(graph: Graph, X: str, allows_missing: bool) -> str:
    """Add a tensor that is NaN for a row that is not finite, and else 0. Clipping would hide such a row."""
    finite = graph("Where", graph("IsNaN", X), 0.0, X) if allows_missing else X
    return graph("ReduceSum", graph("Sub", finite, finite), ALONG_ROW)


def _classes(graph: Graph, outputs: str, nan_if_invalid: str, targets: ClassDecoder) -> list[str]:
    """Add the labels and the probabilities to the graph's outputs, and return the names of the latter."""
    labels, probabilities = _storable(targets.labels), split(graph, outputs, targets.class_bounds)
    if targets.threshold is None:
        scores = probabilities
        if targets.decision_weights is not None:
            scores = split(graph, graph("Mul", outputs, targets.decision_weights), targets.class_bounds)
        best = graph.join([graph("ArgMax", score, axis=1) for score in scores])
    else:
        positive = graph("Gather", outputs, np.array([targets.positive]), axis=1)
        is_second = graph(
            "GreaterOrEqual" if targets.positive else "Less", positive, float(targets.threshold)
        )
        best = graph("Cast", is_second, to=tensor_type(np.int64))
    if len(probabilities) > 1:
        best = graph("Add", best, np.array(targets.class_bounds[:-1]))
    # A label cannot be NaN, so an invalid row stops the run, at a node whose name says why.
    indices = graph("Where", graph("IsNaN", nan_if_invalid), np.array(len(labels)), best)
    chosen = graph("Gather", graph.constant(labels), indices, name="an input is NaN or infinite")
    _by_target(graph, "prediction", chosen, labels.dtype, len(probabilities))
    names = (
        [f"probabilities_{i}" for i in range(len(probabilities))]
        if len(probabilities) > 1
        else ["probabilities"]
    )
    return [
        graph.output(name, tensor, graph.dtype, [len(classes)])
        for name, tensor, classes in zip(names, probabilities, targets.labels, strict=True)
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
