"""Numba loops for the elementwise work between BLAS products.

All of it is in one file because Numba's disk cache does not notice an edit to a callee in another. Inner
loops work in place or on arrays that cannot overlap, and hold no calls, so that LLVM vectorises them.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, overload
from numpy.polynomial import Chebyshev, Polynomial

SIGMOID, TANH, RELU, SINE, GAUSSIAN = range(5)
CODES = {"sigmoid": SIGMOID, "tanh": TANH, "relu": RELU, "sine": SINE, "gaussian": GAUSSIAN}
NO_KERNEL = -1

# Fused multiply-adds only: the other fast-math flags would let the compiler drop a NaN.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_INLINED: Any = {**_OPTIONS, "forceinline": True}
_SIGNATURES: dict[Any, list[Any]] = {}


def _kernel(*arguments: str) -> Callable[[Callable[..., Any]], Any]:
    """Compile for both precisions. "2" is a matrix and "1" a vector; "w" is written to; others are types."""

    def spelt(argument: str, real: Any) -> Any:
        if argument[0] not in "12":
            return getattr(types, argument)
        element = getattr(types, argument[1:].lstrip("w:") or str(real))
        return types.Array(element, int(argument[0]), "C", readonly="w" not in argument)

    def decorate(fn: Callable[..., Any]) -> Any:
        try:
            kernel = njit(cache=True, **_OPTIONS)(fn)
        except RuntimeError:  # no folder is writable, so there can be no disk cache
            kernel = njit(**_OPTIONS)(fn)
        precisions = (types.float32, types.float64)
        _SIGNATURES[kernel] = [
            tuple(spelt(argument.replace("input", str(given)), real) for argument in arguments)
            for real in precisions
            for given in precisions
        ]
        return kernel

    return decorate


@cache
def load() -> None:
    """Compile every kernel, or read it from the disk cache, so that no timed region does."""
    for kernel, signatures in _SIGNATURES.items():
        for signature in dict.fromkeys(signatures):
            kernel.compile(signature)
        kernel.disable_compile()


@intrinsic
def _power_of_two(_: Any, shifted: Any) -> Any:
    """2ⁿ, from a float whose lowest mantissa bits hold n."""
    mantissa, bias = (23, 127) if shifted.bitwidth == 32 else (52, 1023)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = ir.IntType(shifted.bitwidth)
        bits = builder.add(builder.bitcast(arguments[0], whole), whole(bias))
        return builder.bitcast(builder.shl(bits, whole(mantissa)), arguments[0].type)

    return shifted(shifted), generate


@intrinsic
def _horner(_: Any, x: Any, coefficients: Any) -> Any:
    """A polynomial, highest power first, unrolled."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = builder.extract_value(arguments[1], 0)
        for k in range(1, len(coefficients)):
            product = builder.fmul(total, arguments[0], flags=["contract"])
            total = builder.fadd(product, builder.extract_value(arguments[1], k), flags=["contract"])
        return total

    return x(x, coefficients), generate


def _exp(x: Any) -> Any:
    raise NotImplementedError("for kernels only")


@overload(_exp, jit_options=_INLINED)
def _exp_for(x):  # type: ignore[no-untyped-def]
    single = x.bitwidth == 32
    real = np.float32 if single else np.float64
    # Saturating early keeps products of results away from the slow denormal numbers.
    limit = real(30 if single else 200)
    rounder = real(1.5 * 2 ** (23 if single else 52))
    log2e = real(1 / math.log(2))
    # (2ʳ − 1)/r for |r| ≤ ½. Cut short as a Chebyshev series, it needs two terms fewer than as Taylor's.
    taylor = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    series = taylor.convert((-0.5, 0.5), Chebyshev).cutdeg(4 if single else 10).convert(kind=Polynomial)
    coefficients = (*real(series.coef[::-1]), real(1))

    def exp(x):  # type: ignore[no-untyped-def]
        x = -limit if x < -limit else x
        x = limit if x > limit else x
        shifted = x * log2e + rounder
        return _horner(x * log2e - (shifted - rounder), coefficients) * _power_of_two(shifted)

    return exp


def _sin(x: Any, turn: Any) -> Any:
    raise NotImplementedError("for kernels only")


@overload(_sin, jit_options=_INLINED)
def _sin_for(x, turn):  # type: ignore[no-untyped-def]
    """sin(x + turn·π)."""
    real = np.float32 if x.bitwidth == 32 else np.float64
    inverse_pi, pi_high, pi_low = real(1 / math.pi), real(3.140625), real(9.676535897932384e-4)
    half, one, four, limit = real(0.5), real(1), real(4), real(2)
    terms = range(6 if x.bitwidth == 32 else 10, -1, -1)
    taylor = tuple(real((-1) ** k / math.factorial(2 * k + 1)) for k in terms)

    def sin(x, turn):  # type: ignore[no-untyped-def]
        n = np.floor(x * inverse_pi + turn + half)
        r = x - (n - turn) * pi_high - (n - turn) * pi_low
        r = -limit if r < -limit else r  # a huge x has no digits left, but must stay bounded
        r = limit if r > limit else r
        sign = one - four * (n * half - np.floor(n * half))
        return sign * r * _horner(r * r, taylor)

    return sin


@njit(**_INLINED)
def _activate_row(code: int, z: np.ndarray, bias: np.ndarray) -> None:
    zero, one, two = z.dtype.type(0), z.dtype.type(1), z.dtype.type(2)
    if code == SIGMOID:
        for j in range(len(z)):
            z[j] = one / (one + _exp(-(z[j] + bias[j])))
    elif code == TANH:
        for j in range(len(z)):
            z[j] = one - two / (one + _exp(two * (z[j] + bias[j])))
    elif code == RELU:
        for j in range(len(z)):
            total = z[j] + bias[j]
            z[j] = zero if total < zero else total
    elif code == SINE:
        for j in range(len(z)):
            z[j] = _sin(z[j] + bias[j], zero)
    elif code == GAUSSIAN:
        for j in range(len(z)):
            z[j] = _exp(-(z[j] + bias[j]))


@_kernel("int64", "2w", "1")
def activate(code: int, Z: np.ndarray, bias: np.ndarray) -> None:
    """Z ← g(Z + bias)."""
    for i in range(Z.shape[0]):
        _activate_row(code, Z[i], bias)


@_kernel("int64", "2w", "1", "1", "1", "int64")
def activate_design(
    code: int, design: np.ndarray, bias: np.ndarray, shift: np.ndarray, roots: np.ndarray, first: int
) -> None:
    """`activate`, then `weighted_design`, in place on a product that starts at the column `first`."""
    for i in range(design.shape[0]):
        root, z = roots[i], design[i, first : first + len(bias)]
        if first:
            design[i, 0] = root
        _activate_row(code, z, bias)
        for j in range(len(z)):
            z[j] = root * (z[j] - shift[j])


@_kernel("int64", "2w", "2", "1w")
def back_propagate(code: int, E: np.ndarray, saved: np.ndarray, sums: np.ndarray) -> None:
    """E ← E ∘ g′, and sums ← its column sums. `saved` is Z for the sine, and H for the others."""
    zero, half, one = E.dtype.type(0), E.dtype.type(0.5), E.dtype.type(1)
    sums[:] = zero
    for i in range(E.shape[0]):
        e, h = E[i], saved[i]
        if code == SIGMOID:
            for j in range(len(e)):
                e[j] *= h[j] * (one - h[j])
        elif code == TANH:
            for j in range(len(e)):
                e[j] *= one - h[j] * h[j]
        elif code == RELU:
            for j in range(len(e)):
                e[j] *= one if h[j] > zero else zero
        elif code == SINE:
            for j in range(len(e)):
                e[j] *= _sin(h[j], half)
        elif code == GAUSSIAN:
            for j in range(len(e)):
                e[j] *= -h[j]
        for j in range(len(e)):
            sums[j] += e[j]


@_kernel("2", "1", "1", "int64", "2w")
def weighted_design(H: np.ndarray, shift: np.ndarray, roots: np.ndarray, first: int, out: np.ndarray) -> None:
    """The leading columns of out ← roots ∘ [1, H − shift]; without the ones if H is to start at 0."""
    for i in range(H.shape[0]):
        root, h, row = roots[i], H[i], out[i, first:]
        if first:
            out[i, 0] = root
        for j in range(len(h)):
            row[j] = root * (h[j] - shift[j])


@njit(inline="always")
def _less(a: float, b: float) -> float:
    return a if a < b else b


@njit(inline="always")
def _more(a: float, b: float) -> float:
    return a if a > b else b


@_kernel("2", "1:float64", "2w:float64")
def column_statistics(X: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add to out[1:3] the weighted sums and squares about out[0], and put the range in out[3:5]."""
    origin, sums, squares = out[0], out[1], out[2]
    last, stand_in = len(X) - 1, weights.argmax()
    low, high = X[stand_in].copy(), X[stand_in].copy()
    for i in range(0, len(X), 4):  # four rows at a time spares three quarters of the traffic to `out`
        rows = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
        u, v = weights[i], weights[rows[1]] * (i + 1 <= last)
        w, z = weights[rows[2]] * (i + 2 <= last), weights[rows[3]] * (i + 3 <= last)
        a, b, c, d = X[rows[0]], X[rows[1]], X[rows[2]], X[rows[3]]
        for j in range(len(a)):
            p, q, r, s = a[j] - origin[j], b[j] - origin[j], c[j] - origin[j], d[j] - origin[j]
            sums[j] += u * p + v * q + w * r + z * s
            squares[j] += u * p * p + v * q * q + w * r * r + z * s * s
        a, b = a if u > 0 else X[stand_in], b if v > 0 else X[stand_in]
        c, d = c if w > 0 else X[stand_in], d if z > 0 else X[stand_in]
        for j in range(len(a)):
            e, f, g, h = a[j], b[j], c[j], d[j]
            low[j] = _less(low[j], _less(_less(e, f), _less(g, h)))
            high[j] = _more(high[j], _more(_more(e, f), _more(g, h)))
    for j in range(len(low)):
        out[3, j], out[4, j] = low[j], high[j]


@_kernel("2w:float64", "2")
def add_upper(total: np.ndarray, part: np.ndarray) -> None:
    """total ← total + part, on and above the diagonal."""
    for i in range(len(total)):
        row, more = total[i, i:], part[i, i:]
        for j in range(len(row)):
            row[j] += more[j]


@_kernel("2:input", "2:int64", "1:float64", "1:float64", "2w")
def standardise(
    X: np.ndarray, runs: np.ndarray, center: np.ndarray, gain: np.ndarray, out: np.ndarray
) -> None:
    """out ← (X − center) ∘ gain, for the columns in the runs [start, stop)."""
    for i in range(X.shape[0]):
        at = 0
        for run in range(len(runs)):
            start, stop = runs[run, 0], runs[run, 1]
            x, middle, factor, row = X[i, start:stop], center[start:stop], gain[start:stop], out[i, at:]
            for j in range(len(x)):
                row[j] = (x[j] - middle[j]) * factor[j]
            at += stop - start


@_kernel("2w", "1", "2", "1", "1:int64", "1w")
def output_error(
    Y: np.ndarray, bias: np.ndarray, T: np.ndarray, weights: np.ndarray, bounds: np.ndarray, sums: np.ndarray
) -> float:
    """Y ← the slope of the weighted loss at outputs Y + bias, and sums ← its column sums. Returns the loss.

    The loss is the cross-entropy of a softmax between each two bounds or, without bounds, squared error.
    """
    zero, one = Y.dtype.type(0), Y.dtype.type(1)
    sums[:] = zero
    loss = 0.0
    for i in range(Y.shape[0]):
        y, t, weight = Y[i], T[i], weights[i]
        if not len(bounds):
            for j in range(len(y)):
                miss = y[j] + bias[j] - t[j]
                loss += weight * miss * miss
                y[j] = (weight + weight) * miss
        for group in range(len(bounds) - 1):
            z, b, wanted = (
                y[bounds[group] : bounds[group + 1]],
                bias[bounds[group] :],
                t[bounds[group] :],
            )
            top, total, right = z[0] + b[0], zero, zero
            for j in range(len(z)):
                z[j] += b[j]
                top = max(top, z[j])
                right += z[j] if wanted[j] > zero else zero
            for j in range(len(z)):
                z[j] = _exp(z[j] - top)
                total += z[j]
            loss += weight * (math.log(total) + top - right)
            inverse = one / total
            for j in range(len(z)):
                z[j] = weight * (z[j] * inverse - (one if wanted[j] > zero else zero))
        for j in range(len(y)):
            sums[j] += y[j]
    return loss


@_kernel("2", "1:int64", "1", "2w")
def noisy_rows(X: np.ndarray, rows: np.ndarray, noise: np.ndarray, out: np.ndarray) -> None:
    """out ← X[rows] + noise, which is read as a matrix of out's shape."""
    for i in range(len(rows)):
        x, row, jitter = X[rows[i]], out[i], noise[i * X.shape[1] :]
        for j in range(len(x)):
            row[j] = x[j] + jitter[j]


@_kernel("1w", "1", "1w", "1w", "1", "float64", "float64", "float64")
def adam_step(
    weights: np.ndarray,
    slope: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    pull: np.ndarray,
    rate: float,
    beta1: float,
    beta2: float,
) -> None:
    """One Adam update on the gradient slope + pull ∘ weights."""
    real = weights.dtype.type
    step, keep_mean, keep_square = real(rate), real(beta1), real(beta2)
    zero, one, tiny, epsilon = real(0), real(1), real(1e-15), real(1e-8)
    for j in range(len(weights)):
        g = slope[j] + pull[j] * weights[j]
        m = keep_mean * mean[j] + (one - keep_mean) * g
        v = keep_square * square[j] + (one - keep_square) * (g * g + tiny * tiny)
        w = weights[j] - step * m / (np.sqrt(v) + epsilon)
        # A dead unit's weights and moments would otherwise fade into denormal numbers.
        mean[j] = zero if abs(m) < tiny else m
        weights[j] = zero if abs(w) < tiny else w
        square[j] = v
