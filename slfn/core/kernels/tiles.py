"""The innermost loops of a float32 product: a strip of six rows, times a tile's width of columns."""

from llvmlite import ir
from llvmlite.ir import Value
from numba.core import cgutils
from numba.core.registry import cpu_target

from slfn.core.kernels.vectors import BYTE, SMALL, WHOLE, Emitter, on_addresses

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
IS_FAST = "+avx2" in _FEATURES and "+fma" in _FEATURES  # elsewhere it was never timed against BLAS
# A tile of the result stays in registers: 24 of AVX-512's 32, or 12 of AVX2's 16.
HEIGHT = 6
_VECTORS, _LANES = (4, 16) if "+avx512f" in _FEATURES else (2, 8)
WIDTH = _VECTORS * _LANES
SCANNED = 8  # values that are searched for zeros at once
SIZE = 4  # the bytes of a value, and of a place
VECTOR_BYTES = _LANES * SIZE
_REAL = ir.FloatType()


def strip_rows(emit: Emitter, address: Value, height: Value, stride: Value) -> list[Value]:
    """Return the addresses of a strip's rows. In a short strip, the last row stands in for the rest."""
    last = emit.ir.sub(height, WHOLE(1))
    return [emit.at(address, emit.call("smin.i64", WHOLE, WHOLE(r), last), stride) for r in range(HEIGHT)]


def _nonzero(emit: Emitter, values: Value) -> Value:
    """Return a bit for each value that is not zero. A NaN counts, so that it reaches the product."""
    return emit.ir.zext(emit.ir.bitcast(emit.ir.fcmp_unordered("!=", values, values.type(None)), BYTE), WHOLE)


@on_addresses
def pack(emit: Emitter, B: Value, stride: Value, depth: Value, width: Value, packed: Value) -> None:
    """Copy `depth` rows of a tile's columns end to end, with zeros after the first `width`."""
    mask = emit.mask(width, WIDTH)
    with cgutils.for_range(emit.ir, depth) as loop:
        row = emit.load(emit.at(B, loop.index, stride), ir.VectorType(_REAL, WIDTH), mask)
        emit.store(emit.at(packed, loop.index, SIZE * WIDTH), row)


@on_addresses
def scan_rows(emit: Emitter, A: Value, stride: Value, height: Value, depth: Value, places: Value) -> Value:
    """List the places of a strip's columns that are not all zero. Returns how many there are."""
    reals, smalls, lanes = (ir.VectorType(kind, SCANNED) for kind in (_REAL, SMALL, BYTE))
    rows = strip_rows(emit, A, height, stride)
    count = emit.variable(WHOLE(0))
    # For each byte, its set bits first: a branch on each column could not be predicted.
    listed = bytearray(bit for byte in range(256) for bit in sorted(range(8), key=lambda n: ~byte >> n & 1))
    table = cgutils.global_constant(emit.ir, "set_bits", cgutils.make_bytearray(listed)).ptrtoint(WHOLE)
    with cgutils.for_range_slice(emit.ir, WHOLE(0), depth, WHOLE(SCANNED)) as (first, _):
        mask = emit.mask(emit.ir.sub(depth, first), SCANNED)
        merged = smalls(None)
        for row in rows:
            values = emit.load(emit.at(row, first, SIZE), reals, mask)
            merged = emit.ir.or_(merged, emit.ir.bitcast(values, smalls))
        bits = _nonzero(emit, emit.ir.bitcast(merged, reals))
        before = emit.ir.load(count)
        kept = emit.ir.zext(emit.load(emit.at(table, bits, SCANNED), lanes), smalls)
        kept = emit.ir.add(kept, emit.spread(emit.ir.trunc(first, SMALL), SCANNED))
        emit.store(emit.at(places, before, SIZE), kept)
        emit.ir.store(emit.ir.add(before, emit.ir.ctpop(bits)), count)
    return emit.ir.load(count)


@on_addresses
def scan_columns(
    emit: Emitter, A: Value, stride: Value, height: Value, depth: Value, places: Value, copy: Value
) -> Value:
    """Do as `scan_rows` does where each column is contiguous, and copy the strip with SCANNED per column."""
    mask = emit.mask(height, SCANNED)
    count = emit.variable(WHOLE(0))
    with cgutils.for_range(emit.ir, depth) as loop:
        column = emit.load(emit.at(A, loop.index, stride), ir.VectorType(_REAL, SCANNED), mask)
        emit.store(emit.at(copy, loop.index, SIZE * SCANNED), column)
        before = emit.ir.load(count)
        is_kept = emit.ir.icmp_unsigned("!=", _nonzero(emit, column), WHOLE(0))
        emit.store(emit.at(places, before, SIZE), emit.ir.trunc(loop.index, SMALL))
        emit.ir.store(emit.ir.add(before, emit.ir.zext(is_kept, WHOLE)), count)
    return emit.ir.load(count)


@on_addresses
def tile(emit: Emitter, *arguments: Value) -> None:
    """Set C to the strip A @ packed over the listed places, or add that to C if `adds`.

    Meanwhile it fetches the memory from `coming` on, at `pace` bytes for each place.
    """
    A, across, along, height, places, count, packed, C, stride, width, adds, coming, pace = arguments
    rows = strip_rows(emit, A, height, across)
    results = strip_rows(emit, C, height, stride)
    vector = ir.VectorType(_REAL, _LANES)
    for row in results:
        emit.prefetch(emit.at(row, WIDTH - 1, SIZE))

    def of_width(vectors: int, last_mask: Value | None) -> None:
        sums = [[emit.variable(vector(None)) for _ in range(vectors)] for _ in rows]
        with cgutils.for_range(emit.ir, count) as loop:
            emit.prefetch(emit.at(coming, loop.index, pace))
            place = emit.ir.zext(emit.load(emit.at(places, loop.index, SIZE), SMALL), WHOLE)
            first = emit.at(packed, place, SIZE * WIDTH)
            weights = [emit.load(emit.at(first, v, SIZE * _LANES), vector) for v in range(vectors)]
            for row, totals in zip(rows, sums, strict=True):
                value = emit.spread(emit.load(emit.at(row, place, along), _REAL), _LANES)
                for total, weight in zip(totals, weights, strict=True):
                    emit.multiply_add(value, weight, total)
                emit.barrier()
        cells = [
            (total, emit.at(row, v, SIZE * _LANES), last_mask if v == vectors - 1 else None)
            for row, totals in zip(results, sums, strict=True)
            for v, total in enumerate(totals)
        ]
        with emit.ir.if_then(emit.ir.trunc(adds, ir.IntType(1))):
            for total, address, mask in cells:
                emit.ir.store(emit.ir.fadd(emit.ir.load(total), emit.load(address, vector, mask)), total)
        for total, address, mask in cells:
            emit.store(address, emit.ir.load(total), mask)

    with emit.ir.if_else(emit.ir.icmp_signed(">=", width, WHOLE(WIDTH))) as (whole, edge):
        with whole:
            of_width(_VECTORS, None)
        with edge:
            full_vectors = emit.ir.sdiv(emit.ir.sub(width, WHOLE(1)), WHOLE(_LANES))
            for v in range(_VECTORS):
                with emit.ir.if_then(emit.ir.icmp_signed("==", full_vectors, WHOLE(v))):
                    of_width(v + 1, emit.mask(emit.ir.sub(width, WHOLE(v * _LANES)), _LANES))
