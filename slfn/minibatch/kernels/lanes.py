"""A Numba type for four numbers in one vector register, since LLVM leaves so short a loop scalar.

`load` and `store` move a vector. The operators +, − and * take two vectors, or a number and then a vector.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from slfn.core.kernels.vectors import WHOLE, Emitter

LANES = 4


class _Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _address(context: Any, builder: ir.IRBuilder, kind: Any, array: ir.Value, index: ir.Value) -> ir.Value:
    data = context.make_array(kind)(context, builder, array).data
    return builder.ptrtoint(builder.gep(data, [index]), WHOLE)


def _typed_load(_: object, array: Any, index: Any) -> Any:
    """Read the numbers of a contiguous array from a flat index on."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        address = _address(context, builder, array, *arguments)
        return Emitter(builder).load(address, context.get_value_type(signature.return_type))

    return _Vector(array.dtype)(array, types.int64), generate


def _typed_store(_: object, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into a contiguous array from a flat index on."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        Emitter(builder).store(_address(context, builder, array, *arguments[:2]), arguments[2])

    return types.void(array, types.int64, _Vector(array.dtype)), generate


def _typed_zeros(_: object, array: Any) -> Any:
    """Return a vector of zeros of an array's type."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        return context.get_value_type(signature.return_type)(None)

    return _Vector(array.dtype)(array), generate


def _typed_total(_: object, vector: Any) -> Any:
    """Add up a vector's numbers."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        result = builder.extract_element(arguments[0], WHOLE(0))
        for lane in range(1, LANES):
            result = builder.fadd(result, builder.extract_element(arguments[0], WHOLE(lane)))
        return result

    return vector.dtype(vector), generate


load: Any = intrinsic(_typed_load)
store: Any = intrinsic(_typed_store)
zeros: Any = intrinsic(_typed_zeros)
total: Any = intrinsic(_typed_total)


def _define_operator(operation: Any, instruction: str) -> None:
    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, _: object) -> Any:
            left, right = arguments
            if not isinstance(right, _Vector):
                return None
            return right(right if isinstance(left, _Vector) else right.dtype, right)

    @lower_builtin(operation, _Vector, _Vector)
    @lower_builtin(operation, types.Float, _Vector)
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        left, right = arguments
        if left.type != right.type:
            left = Emitter(builder).spread(left, LANES)
        return getattr(builder, instruction)(left, right, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
