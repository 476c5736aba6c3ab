"""A matrix product for the small matrices of a mini-batch, which reads both factors where they lie.

At these sizes BLAS spends a third to a half of its time copying the factors into its own layout.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from llvmlite.ir import Value
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from slfn.core.kernels.tiles import HEIGHT, VECTOR_BYTES, strip_rows
from slfn.core.kernels.vectors import WHOLE, Emitter


class _Matrix(NamedTuple):
    address: Value
    rows: Value
    columns: Value
    row_stride: Value  # in bytes
    column_stride: Value


def _panel(
    emit: Emitter, matrices: list[_Matrix], vector: ir.VectorType, left: Value, masks: list[Value | None]
) -> None:
    """Emit the product for some columns from `left`: a vector of them for each mask."""
    A, B, C = matrices
    builder = emit.ir
    first_offset = builder.mul(left, WHOLE(VECTOR_BYTES // vector.count))
    offsets = [emit.at(first_offset, number, VECTOR_BYTES) for number in range(len(masks))]
    with cgutils.for_range_slice(builder, WHOLE(0), C.rows, WHOLE(HEIGHT)) as (top, _):
        height = builder.sub(C.rows, top)
        A_rows = strip_rows(emit, emit.at(A.address, top, A.row_stride), height, A.row_stride)
        sums = [[emit.variable(vector(None)) for _ in masks] for _ in A_rows]
        with cgutils.for_range(builder, B.rows) as loop:
            B_row = emit.at(B.address, loop.index, B.row_stride)
            factors = [
                emit.load(builder.add(B_row, offset), vector, mask)
                for offset, mask in zip(offsets, masks, strict=True)
            ]
            for A_row, row_sums in zip(A_rows, sums, strict=True):
                value = emit.load(emit.at(A_row, loop.index, A.column_stride), vector.element)
                for total, factor in zip(row_sums, factors, strict=True):
                    emit.multiply_add(emit.spread(value, vector.count), factor, total)
                emit.barrier()
        C_rows = strip_rows(emit, emit.at(C.address, top, C.row_stride), height, C.row_stride)
        for C_row, row_sums in zip(C_rows, sums, strict=True):
            for total, offset, mask in zip(row_sums, offsets, masks, strict=True):
                emit.store(builder.add(C_row, offset), builder.load(total), mask)


def _define(function: ir.Function, vector: ir.VectorType) -> None:
    """Emit the body of a function whose arguments are the fields of A, B and C."""
    builder = ir.IRBuilder(function.append_basic_block())
    emit = Emitter(builder)
    fields = len(_Matrix._fields)
    matrices = [_Matrix(*function.args[first : first + fields]) for first in (0, fields, 2 * fields)]
    columns = matrices[2].columns
    start = WHOLE(0)
    for vectors in 2, 1:
        width = vectors * vector.count
        stop = builder.and_(columns, WHOLE(-width))
        with cgutils.for_range_slice(builder, start, stop, WHOLE(width)) as (left, _):
            _panel(emit, matrices, vector, left, [None] * vectors)
        start = stop
    with builder.if_then(builder.icmp_signed("<", start, columns)):
        _panel(emit, matrices, vector, start, [emit.mask(builder.sub(columns, start), vector.count)])
    builder.ret_void()


def _typed_product(_: object, A: Any, B: Any, C: Any) -> Any:
    """Set C to A @ B, for as many rows and columns as C has, and as many terms as B has rows.

    The rows of B and of C must be contiguous.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[Value]) -> None:
        fields = []
        for kind, argument in zip(signature.args, arguments, strict=True):
            array = context.make_array(kind)(context, builder, argument)
            fields.append(builder.ptrtoint(array.data, WHOLE))
            fields += cgutils.unpack_tuple(builder, array.shape)
            fields += cgutils.unpack_tuple(builder, array.strides)
        # All calls share one function, which is then compiled once.
        kind = ir.FunctionType(ir.VoidType(), [WHOLE] * len(fields))
        function = cgutils.get_or_insert_function(builder.module, kind, f"slfn_product_{C.dtype}")
        if function.is_declaration:
            function.linkage = "internal"
            function.attributes.add("noinline")
            lanes = 8 * VECTOR_BYTES // C.dtype.bitwidth
            _define(function, ir.VectorType(context.get_value_type(C.dtype), lanes))
        builder.call(function, fields)

    return (types.void(A, B, C), generate) if A.dtype == B.dtype == C.dtype else None


product: Any = intrinsic(_typed_product)
