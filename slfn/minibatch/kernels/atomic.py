"""Atomic operations on a number that two threads share, which Numba lacks."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _typed_read(_: Any, cell: Any) -> Any:
    """Read cell[0]. All that its writer wrote before is then visible too."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(
            context.make_array(cell)(context, builder, arguments[0]).data, "acquire", 8
        )

    return types.int64(cell), generate


def _typed_swap(_: Any, cell: Any, old: Any, new: Any) -> Any:
    """Set cell[0] to `new` if it equals `old`, in one indivisible step. Return whether it did."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = context.make_array(cell)(context, builder, arguments[0]).data
        return builder.extract_value(builder.cmpxchg(address, *arguments[1:], "seq_cst"), 1)

    return types.boolean(cell, types.int64, types.int64), generate


read: Any = intrinsic(_typed_read)
swap: Any = intrinsic(_typed_swap)
