"""Building an ONNX graph one operator at a time."""

from collections.abc import Iterable
from importlib.metadata import version
from itertools import count

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from slfn.errors import SlfnError

PRODUCER = "slfn"
MAX_BYTES = 2**31 - 2**26  # Protocol Buffers end at 2 GiB
_ML = "ai.onnx.ml"


def tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """An ONNX graph that is being built. Calling it adds an operator, and returns the name of the result.

    A string names a tensor. Any other argument becomes a constant, in `dtype` if it is a float.
    """

    def __init__(self, reserved: Iterable[str], dtype: type[np.floating]) -> None:
        self.dtype = dtype
        self._taken = set(reserved)
        self._numbers = count()
        self._bytes = 0
        self._graph = helper.make_graph([], PRODUCER, [], [])

    def free_name(self, name: str) -> str:
        """Reserve a name that no tensor has yet. The user's columns keep theirs, whatever those are."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: str, dtype: DTypeLike, width: int, meaning: str) -> str:
        self._graph.input.append(
            helper.make_tensor_value_info(name, tensor_type(dtype), ["rows", width], meaning)
        )
        return name

    def output(self, name: str, tensor: str, dtype: DTypeLike, shape: list[int]) -> str:
        """Make a tensor an output. Later nodes must ask for it by the name that is returned."""
        name = self.free_name(name)
        for node in self._graph.node:
            for tensors in (node.input, node.output):
                tensors[:] = [name if old == tensor else old for old in tensors]
        self._graph.output.append(helper.make_tensor_value_info(name, tensor_type(dtype), ["rows", *shape]))
        return name

    def constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        name = self.free_name(f"constant_{next(self._numbers)}")
        self._bytes += array.nbytes
        if self._bytes > MAX_BYTES:
            raise SlfnError("This model is too large for an ONNX file, which ends at 2 GiB. Use fewer units.")
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def floats(self, value: ArrayLike) -> str:
        with np.errstate(over="ignore"):
            return self.constant(np.asarray(value, self.dtype))

    def __call__(self, operator: str, *arguments: ArrayLike, **attributes: object) -> str:
        return self.several(1, operator, *arguments, **attributes)[0]

    def several(self, results: int, operator: str, *arguments: ArrayLike, **attributes: object) -> list[str]:
        inputs = [self._tensor(given) for given in arguments]
        outputs = [self.free_name(f"{operator}_{next(self._numbers)}") for _ in range(results)]
        domain = _ML if operator == "LabelEncoder" else ""
        attributes.setdefault("name", outputs[0])  # ONNX Runtime 1.20 fails to fuse nodes that have none
        self._graph.node.append(helper.make_node(operator, inputs, outputs, domain=domain, **attributes))  # type: ignore[arg-type]
        return outputs

    def _tensor(self, given: ArrayLike) -> str:
        if isinstance(given, str):
            return given
        return self.floats(given) if np.asarray(given).dtype.kind == "f" else self.constant(given)

    def cast(self, tensor: str) -> str:
        return self("Cast", tensor, to=tensor_type(self.dtype))

    def join(self, tensors: list[str]) -> str:
        return self("Concat", *tensors, axis=1) if len(tensors) > 1 else tensors[0]

    def model(self) -> onnx.ModelProto:
        """Finish the graph in the oldest opset that will do. Only categories need the operators of 20."""
        has_text = any(node.domain == _ML for node in self._graph.node)
        opsets = {"": 20, _ML: 2} if has_text else {"": 17}
        return helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
            ir_version=9 if has_text else 8,
            producer_name=PRODUCER,
            producer_version=version("slfn"),
        )
