"""Helpers for loops in LLVM's vector types, where the compiler would not allocate registers well."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.ir import Value
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WHOLE, SMALL, BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)
CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return zeros that start at a cache line, so that a vector of them does not straddle two."""
    count = math.prod(shape)
    room = np.zeros(count + CACHE_LINE, dtype)
    first = -room.ctypes.data % CACHE_LINE // room.itemsize
    return room[first : first + count].reshape(shape)


class Emitter:
    """An LLVM IR builder, `ir`, with methods for vectors at addresses. An address is an integer."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.ir = builder

    def at(self, address: Value, index: Value | int, stride: Value | int) -> Value:
        index, stride = (WHOLE(n) if isinstance(n, int) else n for n in (index, stride))
        return self.ir.add(address, self.ir.mul(index, stride))

    def variable(self, start: Value) -> Value:
        return cgutils.alloca_once_value(self.ir, start)

    def spread(self, value: Value, lanes: int) -> Value:
        first = self.ir.insert_element(ir.VectorType(value.type, lanes)(None), value, WHOLE(0))
        return self.ir.shuffle_vector(first, first, ir.VectorType(SMALL, lanes)(None))

    def mask(self, count: Value, lanes: int) -> Value:
        """Return a vector that is true in its first `count` lanes."""
        limit = self.spread(self.ir.trunc(count, SMALL), lanes)
        return self.ir.icmp_signed("<", limit.type(list(range(lanes))), limit)

    def whole_or_masked(self, count: Value, lanes: int) -> Iterator[Value | None]:
        """Emit the caller's loop body twice: without a mask if `count` fills the lanes, and with one."""
        with self.ir.if_else(self.ir.icmp_signed(">=", count, WHOLE(lanes)), likely=True) as (whole, part):
            with whole:
                yield None
            with part:
                yield self.mask(count, lanes)

    def call(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}"), arguments)

    def on_vectors(self, name: str, *vectors: Value) -> Value:
        return self.call(f"{name}.{_named(vectors[0].type)}", vectors[0].type, *vectors)

    def multiply_add(self, a: Value, b: Value, total: Value) -> None:
        """Add a·b to the variable `total`."""
        self.ir.store(self.on_vectors("fmuladd", a, b, self.ir.load(total)), total)

    def load(self, address: Value, kind: ir.Type, mask: Value | None = None) -> Value:
        """Load from an address. Lanes outside the mask are zero, and their memory is not touched."""
        pointer = self.ir.inttoptr(address, kind.as_pointer())
        if mask is None:
            return self.ir.load(pointer, align=1)
        return self.call(f"masked.load.{_named(kind)}.p0", kind, pointer, SMALL(1), mask, kind(None))

    def store(self, address: Value, value: Value, mask: Value | None = None) -> None:
        pointer = self.ir.inttoptr(address, value.type.as_pointer())
        if mask is None:
            self.ir.store(value, pointer, align=1)
        else:
            self.call(f"masked.store.{_named(value.type)}.p0", ir.VoidType(), value, pointer, SMALL(1), mask)

    def prefetch(self, address: Value) -> None:
        to_read = SMALL(0)
        into_every_cache = SMALL(3)
        as_data = SMALL(1)
        pointer = self.ir.inttoptr(address, cgutils.voidptr_t)
        self.call("prefetch.p0", ir.VoidType(), pointer, to_read, into_every_cache, as_data)

    def barrier(self) -> None:
        """Keep LLVM from unrolling a loop or loading early, where no registers are spare."""
        self.ir.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


def _named(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def on_addresses(body: Callable[..., Value | None]) -> Any:
    """Make a function that kernels call with one tuple of integers: addresses, counts and byte strides."""

    def generate(context: object, builder: ir.IRBuilder, signature: object, arguments: list[Value]) -> Value:
        return body(Emitter(builder), *cgutils.unpack_tuple(builder, arguments[0])) or WHOLE(0)

    def typed(_: object, wholes: types.BaseTuple) -> tuple[object, Callable[..., Value]]:
        return types.int64(types.UniTuple(types.int64, len(wholes))), generate

    return intrinsic(typed)


def _typed_short_loop(_: object) -> tuple[object, Callable[..., None]]:
    """Mark the loop around this call as one of a few rounds, which LLVM must neither vectorise nor unroll.

    Both would make it slower to run, and much slower to compile.
    """

    def generate(context: object, builder: ir.IRBuilder, signature: object, arguments: object) -> None:
        Emitter(builder).barrier()

    return types.void(), generate


short_loop: Any = intrinsic(_typed_short_loop)


@on_addresses
def prefetch(emit: Emitter, address: Value, size: Value) -> None:
    """Ask the processor to fetch `size` bytes from an address into its caches."""
    end = emit.ir.add(address, size)
    with cgutils.for_range_slice(emit.ir, address, end, WHOLE(CACHE_LINE)) as (line, _):
        emit.prefetch(line)
    emit.prefetch(end)
