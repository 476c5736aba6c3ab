"""Each column's weighted sums and range, in one pass at the speed of memory. Sums are made in float64."""

from collections.abc import Callable

from llvmlite import ir
from llvmlite.ir import Value
from numba.core import cgutils

from slfn.core.kernels.compiling import kernel
from slfn.core.kernels.vectors import Emitter, on_addresses

LANES = 8  # columns at once. Their results stay in registers for a run of rows
_RUN = 32
_DOUBLE = ir.DoubleType()


def _adding(real: ir.Type, size: int) -> Callable[..., None]:
    def add_run(emit: Emitter, *arguments: Value) -> None:
        X, stride, rows, width, weights, out, out_stride, coming = arguments
        given = ir.VectorType(real, LANES)
        doubles = ir.VectorType(_DOUBLE, LANES)
        origin, *results = (emit.load(emit.at(out, n, out_stride), doubles) for n in range(5))
        sums, squares = map(emit.variable, results[:2])
        low, high = (emit.variable(emit.ir.fptrunc(end, given)) for end in results[2:])

        for mask in emit.whole_or_masked(width, LANES):
            with cgutils.for_range(emit.ir, rows) as loop:
                emit.prefetch(emit.at(coming, loop.index, LANES * size))
                x = emit.load(emit.at(X, loop.index, stride), given, mask)
                weight = emit.load(emit.at(weights, loop.index, 8), _DOUBLE)
                centred = emit.ir.fsub(emit.ir.fpext(x, doubles), origin)
                weighted = emit.ir.fmul(emit.spread(weight, LANES), centred)
                emit.ir.store(emit.ir.fadd(emit.ir.load(sums), weighted), sums)
                emit.multiply_add(weighted, centred, squares)
                with emit.ir.if_then(emit.ir.fcmp_ordered(">", weight, _DOUBLE(0)), likely=True):
                    for end, beyond in (low, "<"), (high, ">"):
                        old = emit.ir.load(end)
                        emit.ir.store(emit.ir.select(emit.ir.fcmp_ordered(beyond, x, old), x, old), end)
                    emit.barrier()

        for n, result in enumerate((sums, squares, low, high), 1):
            emit.store(emit.at(out, n, out_stride), emit.ir.fpext(emit.ir.load(result), doubles))

    return on_addresses(add_run)


_add_floats, _add_doubles = _adding(ir.FloatType(), 4), _adding(_DOUBLE, 8)


@kernel
def column_statistics(X: int, rows: int, columns: int, size: int, weights: int, out: int, room: int) -> None:
    """Accumulate each column's statistics in `out`. The arguments are addresses of C-ordered arrays.

    `out` has five rows of `room` values, a multiple of LANES: an origin; the weighted sums and squares about
    it; and the least and greatest values in the rows that have weight.
    """
    stride = columns * size
    for top in range(0, rows, _RUN):
        for left in range(0, columns, LANES):
            corner = X + top * stride + left * size
            coming = X + (top + _RUN) * stride + _RUN * left * size
            shape = min(_RUN, rows - top), columns - left
            run = (corner, stride, *shape, weights + 8 * top, out + 8 * left, 8 * room, coming)
            _add_floats(run) if size == 4 else _add_doubles(run)
