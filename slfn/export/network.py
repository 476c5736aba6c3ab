"""The scaling, the network and the decoding of its outputs, in ONNX operators.

All of it computes in float64: large output weights would magnify float32's rounding, and inputs and
targets can lie far from zero.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper

from slfn import activations, registry
from slfn.core.network import Layer, Network
from slfn.errors import SlfnError
from slfn.export.graph import Graph
from slfn.export.table import encode
from slfn.model.model import Model
from slfn.model.targets import Classes, Values

OPERATORS: dict[type, tuple[str, ...]] = {
    activations.Sigmoid: ("Sigmoid",),
    activations.Tanh: ("Tanh",),
    activations.ReLU: ("Relu",),
    activations.Sine: ("Sin",),
    activations.Gaussian: ("Neg", "Exp"),
}
ROW = np.array([1], np.int64)  # the axis that runs along a row


def to_onnx(model: Model) -> onnx.ModelProto:
    graph = Graph(model.encoder.names if model.encoder else ["X"])
    if model.encoder:
        X = encode(graph, model.encoder)
    else:
        X = graph.double(graph.input("X", TensorProto.FLOAT, len(model.inputs.center), "one row per sample"))
    Z = graph("Div", graph("Sub", X, model.inputs.center), model.inputs.scale)
    if model.inputs.basis is not None:
        Z = graph("MatMul", Z, model.inputs.basis)
    # 0 for a sound row and NaN for one that is not finite, which a saturating unit would hide.
    flaw = graph("ReduceSum", graph("Sub", X, X), ROW)
    outputs = graph("Add", _affine(graph, _hidden(graph, Z, model.network), model.network.U), flaw)
    if isinstance(model.targets, Values):
        _values(graph, outputs, model.targets)
    else:
        _classes(graph, outputs, graph("IsNaN", flaw), model.targets)
    return graph.model()


def _affine(graph: Graph, X: str, weights: np.ndarray) -> str:
    return graph("Gemm", X, graph.double(weights[:-1]), graph.double(weights[-1]))


def _hidden(graph: Graph, Z: str, network: Network) -> str:
    if type(network.activation) not in OPERATORS:
        raise SlfnError(
            f"The activation {registry.name_of('activation', network.activation)} has no ONNX form: only the "
            "built-in ones do. Train with one of those, or deploy with `slfn predict` or MLflow."
        )
    layer: Layer = network.layer
    if layer.radial:
        Z = graph("Concat", Z, graph("ReduceSum", graph("Mul", Z, Z), ROW), axis=1)
    H = _affine(graph, Z, layer.A)
    for operator in OPERATORS[type(network.activation)]:
        H = graph(operator, H)
    return H


def _values(graph: Graph, outputs: str, targets: Values) -> None:
    values = graph("Add", graph("Mul", outputs, targets.scale), targets.center)
    _prediction(graph, values, TensorProto.DOUBLE, len(targets.names))


def _classes(graph: Graph, outputs: str, flawed: str, targets: Classes) -> None:
    labels = _storable(targets.labels)
    bounds = np.cumsum([0, *map(len, targets.labels)], dtype=np.int64)
    own = [graph("Slice", outputs, bounds[[i]], bounds[[i + 1]], ROW) for i in range(len(targets.labels))]
    best = [graph("Add", graph("ArgMax", scores, axis=1), bounds[i]) for i, scores in enumerate(own)]
    # A label cannot be NaN, so a flawed row stops the run, at a node whose name says why.
    indices = graph("Where", flawed, bounds[-1], graph("Concat", *best, axis=1))
    chosen = graph("Gather", labels, indices, name="an input is NaN or infinite")
    _prediction(graph, chosen, helper.np_dtype_to_tensor_dtype(labels.dtype), len(own))
    for i, scores in enumerate(own):
        shares = graph("Softmax", graph("Mul", scores, float(targets.sharpness)), axis=1)
        name = "probabilities" if len(own) == 1 else f"probabilities_{i}"
        graph.output(name, shares, TensorProto.DOUBLE, [len(targets.labels[i])])


def _prediction(graph: Graph, columns: str, kind: int, count: int) -> None:
    if count == 1:
        graph.output("prediction", graph("Squeeze", columns, ROW), kind, [])
    else:
        graph.output("prediction", columns, kind, [count])


def _storable(labels: list[np.ndarray]) -> np.ndarray:
    """All the targets' labels in one tensor: booleans or numbers if they all are, and otherwise text."""
    every = [label for own in labels for label in own]
    inferred = np.array(every)
    if inferred.dtype.kind in "biuf":
        return inferred
    return np.array([label.decode() if isinstance(label, bytes) else str(label) for label in every], object)
