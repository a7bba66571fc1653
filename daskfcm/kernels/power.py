"""xᵖ and log x on vectors. The C library takes one number at a time, which would set the pace."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from daskfcm.kernels.jit import step
from daskfcm.kernels.simd import Vector, full, where

# log₂ x = 2/ln 2 · (z + z³/3 + z⁵/5 + …) with z = (x − 1)/(x + 1), and 2ˣ = Σ (x ln 2)ⁿ/n!.
# Each series is cut where its next term falls below the precision's rounding error.
_LOG2 = {
    bits: [2 / math.log(2) / (2 * n + 1) for n in range(terms)]
    for bits, terms in {32: 4, 64: 10}.items()
}
_EXP2 = {
    bits: [math.log(2) ** n / math.factorial(n) for n in range(terms)]
    for bits, terms in {32: 7, 64: 13}.items()
}


@step
def log2(x: Vector) -> Vector:
    """log₂ x for x > 0. At 0 it is finite, so that 0 · log 0 = 0."""
    whole, mantissa = _split(x)
    z = (mantissa - 1) / (mantissa + 1)
    return whole + z * _log2_series(z * z)


@step
def power(x: Vector, exponent: float) -> Vector:
    """xᵖ for 0 ≤ x ≤ 1 and p > 0, or x ≥ 1 and p < 0. Results near underflow become 0."""
    logarithm = log2(x) * exponent
    result = _exp2(logarithm)
    return where(x > 0, where(logarithm > _least_exponent(x), result, 0), full(x, 0))


class _Bits:
    """Emits operations on the bits of a vector of floats."""

    def __init__(self, context: Any, vector: Any) -> None:
        self.width = vector.dtype.bitwidth
        self.limits = np.finfo(np.dtype(f"float{self.width}"))
        self.floats = context.get_value_type(vector)
        self.integers = ir.VectorType(ir.IntType(self.width), vector.count)
        self.mantissa_width = self.integer(self.limits.nmant)

    def integer(self, value: int) -> Any:
        return ir.Constant(self.integers, [int(value)] * self.integers.count)

    def number(self, value: float) -> Any:
        return ir.Constant(self.floats, [float(value)] * self.floats.count)

    def polynomial(self, builder: Any, x: Any, series: dict[int, list[float]]) -> Any:
        *lower, highest = series[self.width]
        value = self.number(highest)
        for coefficient in reversed(lower):
            product = builder.fmul(value, x, flags=["contract"])
            value = builder.fadd(product, self.number(coefficient), flags=["contract"])
        return value


@intrinsic
def _split(typing: Any, vector: Any) -> Any:
    """(e, f) with x = 2ᵉ·f and √½ ≤ f < √2."""
    pair = types.UniTuple(vector, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = _Bits(context, vector)
        root_half = np.array(math.sqrt(0.5), bits.limits.dtype).view(f"int{bits.width}")
        x = builder.bitcast(args[0], bits.integers)
        whole = builder.ashr(builder.sub(x, bits.integer(root_half.item())), bits.mantissa_width)
        mantissa = builder.sub(x, builder.shl(whole, bits.mantissa_width))
        parts = [builder.sitofp(whole, bits.floats), builder.bitcast(mantissa, bits.floats)]
        return context.make_tuple(builder, pair, parts)

    return pair(vector), emit


@intrinsic
def _log2_series(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _Bits(context, vector).polynomial(builder, args[0], _LOG2)

    return vector(vector), emit


@intrinsic
def _exp2(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = _Bits(context, vector)
        # Adding this rounds to a whole number, which lands in the mantissa's lowest bits.
        rounder = bits.number(1.5 * 2.0**bits.limits.nmant)
        shifted = builder.fadd(args[0], rounder)
        fraction = builder.fsub(args[0], builder.fsub(shifted, rounder))
        series = builder.bitcast(bits.polynomial(builder, fraction, _EXP2), bits.integers)
        exponent = builder.shl(builder.bitcast(shifted, bits.integers), bits.mantissa_width)
        return builder.bitcast(builder.add(series, exponent), bits.floats)

    return vector(vector), emit


@intrinsic
def _least_exponent(typing: Any, vector: Any) -> Any:
    """Far enough above underflow that products stay clear of slow, subnormal numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = _Bits(context, vector)
        return bits.number(bits.limits.minexp + bits.limits.nmant)

    return vector(vector), emit
