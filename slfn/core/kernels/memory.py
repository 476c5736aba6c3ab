"""What Numba has no word for: fetching ahead, and a number that two threads share."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CACHE_LINE = 64


def _typed_prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        small = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, small, small, small])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, into_every_cache, as_data = small(0), small(3), small(1)
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        builder.call(prefetch, [pointer, to_read, into_every_cache, as_data])

    return types.void(types.intp), generate


def _typed_read(_: Any, cell: Any) -> Any:
    """cell[0], and with it all that its writer wrote before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(
            context.make_array(cell)(context, builder, arguments[0]).data, "acquire", 8
        )

    return types.int64(cell), generate


def _typed_swap(_: Any, cell: Any, old: Any, new: Any) -> Any:
    """cell[0] ← new if it is old, in one go. Returns whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = context.make_array(cell)(context, builder, arguments[0]).data
        return builder.extract_value(builder.cmpxchg(address, *arguments[1:], "seq_cst"), 1)

    return types.boolean(cell, types.int64, types.int64), generate


prefetch: Any = intrinsic(_typed_prefetch)
read: Any = intrinsic(_typed_read)
swap: Any = intrinsic(_typed_swap)
