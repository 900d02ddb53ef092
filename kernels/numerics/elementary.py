"""Bit casts, and log, exp, sine and cosine as polynomials: a call to libm would stop vectorisation."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcverify.kernels.compiler.jit import inline

MANTISSA = np.uint64((1 << 52) - 1)
MAGNITUDE = np.uint64((1 << 63) - 1)
ONE_BITS = np.uint64(0x3FF << 52)
_TWO_52_BITS = np.uint64(0x433 << 52)
_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.uint64)
_LOG_2 = math.log(2.0)

# Chebyshev fits in z = x², highest power first, each good to the last place of its function.
_ATANH = (
    0.14616585424888623,
    0.15331710618210773,
    0.18182889455674947,
    0.22222211130259878,
    0.2857142862600327,
    0.39999999999899444,
    0.666666666666667,
)
_SINE = (
    -7.586697117706918e-13,
    1.6058531618986147e-10,
    -2.5052106232447578e-08,
    2.7557319219339167e-06,
    -0.00019841269841265065,
    0.008333333333333331,
    -0.16666666666666666,
)
_COSINE = (
    -1.1367998654022494e-11,
    2.0875886738047052e-09,
    -2.7557315566341895e-07,
    2.480158729369346e-05,
    -0.0013888888888880775,
    0.04166666666666664,
    -0.5,
)
_EXP_HEAD = tuple(1 / math.factorial(k) for k in range(7, 0, -1))
_EXP_TAIL = tuple(1 / math.factorial(k) for k in range(14, 7, -1))


def _bit_cast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(source), generate


@intrinsic
def as_float(typing_context: Any, bits: Any) -> Any:
    return _bit_cast(types.uint64, types.float64)


@intrinsic
def as_bits(typing_context: Any, value: Any) -> Any:
    return _bit_cast(types.float64, types.uint64)


@intrinsic
def product_of_low_halves(typing_context: Any, a: Any, b: Any) -> Any:
    """32 × 32 → 64 bits. Masking is the form that vectorises; a GPU must be told its own instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        half, whole = ir.IntType(32), ir.IntType(64)
        if builder.module.triple.startswith("nvptx"):
            halves = [builder.trunc(argument, half) for argument in arguments]
            return builder.asm(
                ir.FunctionType(whole, [half, half]), "mul.wide.u32 $0, $1, $2;", "=l,r,r", halves, False
            )
        return builder.mul(*(builder.and_(argument, whole(0xFFFFFFFF)) for argument in arguments))

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def fence(typing_context: Any) -> Any:
    """No load or store crosses this point, as other threads see them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.fence("acq_rel")
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused in the same way in a loop's vector body and its scalar remainder."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.f64"), arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


@inline
def polynomial(z: float, c: tuple[float, ...]) -> float:
    """Degree 6, in two halves that run side by side."""
    square = z * z
    even = fma(fma(fma(c[0], square, c[2]), square, c[4]), square, c[6])
    odd = fma(fma(c[1], square, c[3]), square, c[5])
    return fma(odd, z, even)


@inline
def log(x: float) -> float:
    """The natural logarithm of a positive, normal, finite number."""
    shifted = as_bits(x) + (ONE_BITS - _SQRT_HALF_BITS)
    exponent = as_float((shifted >> np.uint64(52)) | _TWO_52_BITS) - (2.0**52 + 1023.0)
    mantissa = as_float((shifted & MANTISSA) + _SQRT_HALF_BITS)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    return fma(exponent, _LOG_2, s * fma(z, polynomial(z, _ATANH), 2.0))


@inline
def log1p(x: float) -> float:
    """log(1 + x) for finite x > −1. The second term restores what rounding the sum lost."""
    total = 1.0 + x
    return log(total) + (x - (total - 1.0)) / total


@inline
def _exp_parts(x: float) -> tuple[float, float]:
    """2^k and exp(r) − 1, where x = k log 2 + r. For |x| ≤ 700."""
    shifted = fma(x, 1.0 / _LOG_2, 1.5 * 2.0**52)  # rounds to a whole number, left in the lowest bits
    rest = fma(shifted - 1.5 * 2.0**52, -_LOG_2, x)
    series = fma(polynomial(rest, _EXP_TAIL), (rest * rest * rest) ** 2 * rest, polynomial(rest, _EXP_HEAD))
    return as_float((as_bits(shifted) << np.uint64(52)) + ONE_BITS), rest * series


@inline
def exp(x: float) -> float:
    """For x ≤ 700; 0 below −700."""
    power, excess = _exp_parts(x)
    return 0.0 if x < -700.0 else fma(power, excess, power)


@inline
def expm1(x: float) -> float:
    """exp(x) − 1 for |x| ≤ 700."""
    power, excess = _exp_parts(x)
    return fma(power, excess, power - 1.0)


@inline
def sin_cos(x: float) -> tuple[float, float]:
    """For |x| ≤ π/4."""
    z = x * x
    return fma(x * z, polynomial(z, _SINE), x), fma(z, polynomial(z, _COSINE), 1.0)
