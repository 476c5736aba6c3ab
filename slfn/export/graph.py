"""Building an ONNX graph one operator at a time."""

from collections.abc import Iterable
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from slfn.errors import SlfnError

OPSETS = {"": 17, "ai.onnx.ml": 2}
IR_VERSION = 8
MAX_BYTES = 2**31 - 2**26  # Protocol Buffers end at 2 GiB


class Graph:
    """Tensors are named by strings; any other argument of an operator becomes a constant."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)
        self._numbers = count()
        self._bytes = 0
        self._graph = helper.make_graph([], "slfn", [], [])

    def free_name(self, name: str) -> str:
        """Users' columns may be called anything, and keep their names."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: str, kind: int, width: int, meaning: str) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, ["rows", width], meaning))
        return name

    def output(self, name: str, tensor: str, kind: int, shape: list[int]) -> None:
        name = self.free_name(name)
        self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), self.free_name(f"constant_{next(self._numbers)}")
        self._bytes += array.nbytes
        if self._bytes > MAX_BYTES:
            raise SlfnError("This model is too large for an ONNX file, which ends at 2 GiB. Use fewer units.")
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        inputs = [given if isinstance(given, str) else self.constant(given) for given in arguments]
        result = self.free_name(f"{operator}_{next(self._numbers)}")
        self._graph.node.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def double(self, value: Any) -> str:
        return self("Cast", value, to=TensorProto.DOUBLE)

    def model(self) -> onnx.ModelProto:
        domains = {node.domain for node in self._graph.node}
        return helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items() if opset[0] in domains],
            ir_version=IR_VERSION,
            producer_name="slfn",
            producer_version=version("slfn"),
        )
