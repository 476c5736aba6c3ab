"""Formulas on arrays, a few vectors at a time, with the fast exp and sin that the activations need.

LLVM would take one vector at a time, and wait for each step of the polynomials.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from slfn.core.kernels.vectors import WHOLE, Emitter

_BYTES_AT_ONCE = 128


@dataclass(frozen=True)
class Values:
    """A vector of numbers in a formula: arithmetic on it emits instructions. A NaN stays one."""

    emit: Emitter
    vector: ir.Value

    @property
    def is_single(self) -> bool:
        return self.vector.type.element == ir.FloatType()

    def like(self, other: "Values | float") -> "Values":
        kind = self.vector.type
        return other if isinstance(other, Values) else Values(self.emit, kind([other] * kind.count))

    def _with(self, other: "Values | float", instruction: Callable[..., ir.Value]) -> "Values":
        return Values(self.emit, instruction(self.vector, self.like(other).vector, flags=["contract"]))

    def __add__(self, other: "Values | float") -> "Values":
        return self._with(other, self.emit.ir.fadd)

    def __sub__(self, other: "Values | float") -> "Values":
        return self._with(other, self.emit.ir.fsub)

    def __mul__(self, other: "Values | float") -> "Values":
        return self._with(other, self.emit.ir.fmul)

    def __rsub__(self, other: float) -> "Values":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Values":
        return self.like(other)._with(self, self.emit.ir.fdiv)

    def __neg__(self) -> "Values":
        return self * -1

    __radd__, __rmul__ = __add__, __mul__

    def where(self, comparison: str, limit: float, then: float, otherwise: "Values | float") -> "Values":
        holds = self.emit.ir.fcmp_ordered(comparison, self.vector, self.like(limit).vector)
        return Values(
            self.emit, self.emit.ir.select(holds, self.like(then).vector, self.like(otherwise).vector)
        )

    def within(self, limit: float) -> "Values":
        above = self.where("<", -limit, -limit, self)
        return above.where(">", limit, limit, above)

    def floor(self) -> "Values":
        return Values(self.emit, self.emit.on_vectors("floor", self.vector))

    def polynomial(self, coefficients: list[float]) -> "Values":
        """Evaluate a polynomial whose coefficients come with the lowest power first."""
        total = self.like(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = total * self + coefficient
        return total


@cache
def _power_series(degree: int) -> list[float]:
    """Return a polynomial for 2ʳ on |r| ≤ ½. A Chebyshev series needs two terms fewer than Taylor's."""
    taylor = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    return [1.0, *taylor.convert((-0.5, 0.5), Chebyshev).cutdeg(degree - 1).convert(kind=Polynomial).coef]


def exp(x: Values) -> Values:
    # Saturating early keeps products of results away from the slow denormal numbers.
    limit, degree, bits, mantissa = (30, 5, 32, 23) if x.is_single else (200, 11, 64, 52)
    x = x.within(limit)
    log2e = 1 / math.log(2)
    rounder = 1.5 * 2**mantissa + 2 ** (bits - mantissa - 2) - 1  # leaves the exponent in the lowest bits
    shifted = x * log2e + rounder
    builder = x.emit.ir
    wholes = ir.VectorType(ir.IntType(bits), x.vector.type.count)
    power = builder.shl(builder.bitcast(shifted.vector, wholes), wholes([mantissa] * wholes.count))
    rest = (x * log2e - (shifted - rounder)).polynomial(_power_series(degree))
    return rest * Values(x.emit, builder.bitcast(power, x.vector.type))


def sin(x: Values, turn: float = 0.0) -> Values:
    """Return sin(x + turn·π)."""
    pi_high = 3.140625
    pi_low = 9.676535897932384e-4
    n = (x * (1 / math.pi) + turn + 0.5).floor()
    r = (x - (n - turn) * pi_high - (n - turn) * pi_low).within(2)  # a huge x must stay bounded
    sign = 1 - 4 * (n * 0.5 - (n * 0.5).floor())
    taylor = [(-1) ** k / math.factorial(2 * k + 1) for k in range(7 if x.is_single else 11)]
    return sign * r * (r * r).polynomial(taylor)


def in_place(*formulas: Callable[..., Values]) -> Any:
    """Make a function that kernels call with a formula's index and a tuple of contiguous arrays.

    The first array gets the results, and the others must be as long. Any other index does nothing.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        emit = Emitter(builder)
        kinds = signature.args[1]
        given = zip(kinds, cgutils.unpack_tuple(builder, arguments[1]), strict=True)
        arrays = [context.make_array(kind)(context, builder, array) for kind, array in given]
        for number, formula in enumerate(formulas):
            with builder.if_then(builder.icmp_signed("==", arguments[0], WHOLE(number))):
                _loop(emit, formula, arrays, kinds[0].dtype.bitwidth // 8)

    def typed(_: object, number: types.Type, arrays: Any) -> tuple[object, Any] | None:
        are_alike = all(kind.layout == "C" and kind.dtype == arrays[0].dtype for kind in arrays)
        return (types.void(types.int64, arrays), generate) if are_alike else None

    return intrinsic(typed)


def _loop(emit: Emitter, formula: Callable[..., Values], arrays: list[Any], size: int) -> None:
    builder = emit.ir
    lanes = _BYTES_AT_ONCE // size
    count = arrays[0].nitems
    kind = ir.VectorType(ir.FloatType() if size == 4 else ir.DoubleType(), lanes)
    inputs = [emit.variable(kind(None)) for _ in arrays]
    with cgutils.for_range_slice(builder, WHOLE(0), count, WHOLE(lanes)) as (first, _):
        addresses = [emit.at(builder.ptrtoint(array.data, WHOLE), first, size) for array in arrays]
        for mask in emit.whole_or_masked(builder.sub(count, first), lanes):
            for address, variable in zip(addresses, inputs, strict=True):
                builder.store(emit.load(address, kind, mask), variable)
        emit.barrier()
        result = formula(*(Values(emit, builder.load(variable)) for variable in inputs))
        for mask in emit.whole_or_masked(builder.sub(count, first), lanes):
            emit.store(addresses[0], result.vector, mask)
