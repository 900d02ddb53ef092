"""Which of many normals has the top score, found in single precision, where a GPU is fastest.

Only the winner's value is needed in full, so the others are computed to within ERROR. A lead of less
than MARGIN proves nothing, and the caller then decides in double precision. Either way, the result has
the bits that double precision gives.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, int64, types, uint32
from numba.core import cgutils
from numba.extending import intrinsic

from mcverify.kernels.elementary import MANTISSA, ONE_BITS, as_bits, as_float
from mcverify.kernels.jit import Array, Word, inline
from mcverify.kernels.streams import exponential, normal_pair, uniform, words

ERROR = 2e-5  # of a normal; rounding adds at most 1e-5 to a score whose mean is within LARGEST_MEAN
LARGEST_MEAN = 64.0
MARGIN = np.float32(1e-4)
TOO_CLOSE = -1

_CUT = np.float64(0.70703125).view(np.uint64)  # about √½, where a mantissa starts
_TWO_23_BITS, _ONE_BITS, _SMALLEST_BITS = np.array([2.0**23, 1.0, 2.0**-126], np.float32).view(np.uint32)
_EXPONENT_OF_ONE, _TWO_LOG_HALF, _MIDDLE = np.array([2.0**23 + 1023, -2 * np.log(2), 1.5], np.float32)
_NO_SCORE = np.float32(-np.inf)
# Chebyshev fits, highest power first: −2 log(1 + f)/f; then sin(πt/2)/t and cos(πt/2), in t².
_LOG = tuple(np.array([0.28058661, -0.43935971, 0.50865321, -0.66531503, 0.99978987, -2.0000075], np.float32))
_SINE = tuple(np.array([0.077953794, -0.64580153, 1.5707941], np.float32))
_COSINE = tuple(np.array([-0.020408158, 0.25359857, -1.233697, 1.0], np.float32))


@inline
def _as_single(bits: Any) -> Any:
    return np.uint32(bits).view(np.float32)


@inline
def _as_bits(value: Any) -> Any:
    return np.float32(value).view(np.uint32)


def _operation(arity: int, on_gpu: str, on_cpu: str) -> tuple[Any, Any]:
    """An intrinsic on singles: a PTX instruction or, for the simulator and the tests, one of LLVM's."""
    kind = ir.FunctionType(ir.FloatType(), [ir.FloatType()] * arity)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if builder.module.triple.startswith("nvptx"):
            operands = ", ".join(f"${i}" for i in range(arity + 1))
            return builder.asm(kind, f"{on_gpu}.f32 {operands};", "=f" + ",f" * arity, arguments, False)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{on_cpu}.f32"), arguments)

    return types.float32(*[types.float32] * arity), generate


@intrinsic
def _fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    return _operation(3, "fma.rn", "fmuladd")


@intrinsic
def _root(typing_context: Any, a: Any) -> Any:
    return _operation(1, "sqrt.approx.ftz", "sqrt")


@intrinsic
def _larger(typing_context: Any, a: Any, b: Any) -> Any:
    """Ignores a NaN."""
    return _operation(2, "max", "maxnum")


@inline
def _polynomial(x: Any, coefficients: tuple[Any, ...]) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = _fma(total, x, coefficient)
    return total


@inline
def rough_pair(first: Word, second: Word) -> tuple[Any, Any]:
    """The normals that `streams` makes of these two words, each to within ERROR."""
    shifted = as_bits(uniform(first)) + (ONE_BITS - _CUT)
    exponent = _as_single(uint32(shifted >> np.uint64(52)) | _TWO_23_BITS) - _EXPONENT_OF_ONE
    excess = float32(as_float((shifted & MANTISSA) + _CUT) - 1.0)  # rounded last, since a root magnifies errors near 0
    radius = _root(_fma(excess, _polynomial(excess, _LOG), exponent * _TWO_LOG_HALF))
    radius = _as_single(_as_bits(radius) ^ uint32(uint32(second) << uint32(31)))
    turn = _as_single(uint32(second >> np.uint64(41)) | _ONE_BITS) - _MIDDLE
    sine, cosine = turn * _polynomial(turn * turn, _SINE), _polynomial(turn * turn, _COSINE)
    swap = _as_single(uint32(uint32(second) << uint32(30)) | _SMALLEST_BITS) < float32(0.0)  # bit 1, as a sign
    return radius * (sine if swap else cosine), radius * (cosine if swap else sine)


def packed(means: Array) -> Array:
    """Each two means as singles in one word."""
    return means.astype(np.float32).view(np.uint64)


@inline
def winner(
    key: Word, replicate: int, substream: int, theta: Array, means: Array, is_absolute: bool
) -> tuple[int, float]:
    """The index with the top theta + normal, or TOO_CLOSE, and that normal. `means` is theta, packed."""
    top = second = _NO_SCORE
    leader, kept, pair = uint32(0), (np.uint64(0), np.uint64(0)), uint32(0)
    while pair < uint32(means.size):
        drawn, both = words(key, replicate, substream, pair), means[pair]
        even, odd = rough_pair(drawn[0], drawn[1])
        even, odd = _as_single(uint32(both)) + even, _as_single(uint32(both >> np.uint64(32))) + odd
        score = _larger(abs(odd), abs(even)) if is_absolute else _larger(odd, even)
        wins = score > top
        top, second = _larger(score, top), _larger(top if wins else score, second)
        leader, kept, pair = (pair if wins else leader), (drawn if wins else kept), uint32(pair + 1)
    even_normal, odd_normal = normal_pair(exponential(kept[0]), kept[1])
    at = np.uint64(2) * leader
    even_score, odd_score = theta[at] + even_normal, theta[at + np.uint64(1)] + odd_normal
    is_odd = abs(odd_score) > abs(even_score) if is_absolute else odd_score > even_score
    return (TOO_CLOSE if top - second < MARGIN else int64(at) + is_odd), (odd_normal if is_odd else even_normal)
