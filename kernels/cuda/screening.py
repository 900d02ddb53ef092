"""Which of many normals has the top score, found in single precision, where a GPU is fastest.

Only the winner's value is needed in full, so the others come from the hardware's rough functions. A lead
that their errors could explain proves nothing, and the caller then decides in double precision. Either
way, the result has the bits that double precision gives.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import float32, int64, types, uint32
from numba.core import cgutils
from numba.extending import intrinsic

from mcverify.kernels.compiler.jit import Array, Word, inline
from mcverify.kernels.random.streams import exponential, normal_pair, words

# The most by which a rough normal is out. A square root magnifies the logarithm's error near 0.
ERROR, SHORT_RADIUS, SHORT_ERROR = 2e-5, 0.03, 1e-3
ROUNDING, LARGEST_MEAN = 1e-5, 64.0  # what single precision adds to that, for a mean of this size
TOO_CLOSE = -1

_MARGIN, _SHORT_MARGIN = (np.float32(2.5 * (error + ROUNDING)) for error in (ERROR, SHORT_ERROR))
_TWO_LOG_2 = np.float32(2 * math.log(2))
_ONE_BITS, _SMALLEST_BITS = np.array([1.0, 2.0**-126], np.float32).view(np.uint32)


class Means(NamedTuple):
    exact: Array
    pairs: Array  # two singles in each word
    reach: Any  # a score above this is not from a short radius


def means_of(theta: Array) -> Means:
    reach = np.float32(np.nanmax(np.abs(theta)) + SHORT_RADIUS + 2 * SHORT_ERROR)
    return Means(theta, theta.astype(np.float32).view(np.uint64), reach)


def _operation(arity: int, on_gpu: str, on_cpu: str) -> Any:
    """An operation on singles: a PTX instruction or, for the simulator and the tests, one of LLVM's."""
    kind = ir.FunctionType(ir.FloatType(), [ir.FloatType()] * arity)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if builder.module.triple.startswith("nvptx"):
            operands = ", ".join(f"${i}" for i in range(arity + 1))
            return builder.asm(kind, f"{on_gpu}.ftz.f32 {operands};", "=f" + ",f" * arity, arguments, False)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{on_cpu}.f32"), arguments)

    typed = types.float32(*[types.float32] * arity), generate
    return intrinsic((lambda context, a: typed) if arity == 1 else (lambda context, a, b: typed))


_root, _log2 = _operation(1, "sqrt.approx", "sqrt"), _operation(1, "lg2.approx", "log2")
_sine, _cosine = _operation(1, "sin.approx", "sin"), _operation(1, "cos.approx", "cos")
_larger = _operation(2, "max", "maxnum")  # ignores a NaN


@inline
def _as_single(bits: Any) -> Any:
    return np.uint32(bits).view(np.float32)


@inline
def rough_pair(first: Word, second: Word) -> tuple[Any, Any]:
    """The normals that `streams` makes of these two words."""
    uniform = float32(first & ~np.uint64(0xFFF) | np.uint64(0x800)) * float32(2.0**-64)
    radius = _root(abs(_log2(uniform) * _TWO_LOG_2))
    radius = _as_single(np.float32(radius).view(np.uint32) ^ uint32(uint32(second) << uint32(31)))
    angle = _as_single(uint32(second >> np.uint64(41)) | _ONE_BITS) * float32(math.pi / 2) - float32(0.75 * math.pi)
    sine, cosine = _sine(angle), _cosine(angle)
    swap = _as_single(uint32(uint32(second) << uint32(30)) | _SMALLEST_BITS) < float32(0.0)  # bit 1, as a sign
    return radius * (sine if swap else cosine), radius * (cosine if swap else sine)


@inline
def winner(key: Word, replicate: int, substream: int, means: Means, is_absolute: bool) -> tuple[int, float]:
    """The index with the top mean + normal, or TOO_CLOSE; and that normal."""
    top = second = float32(-np.inf)
    leader, kept, pair = uint32(0), (np.uint64(0), np.uint64(0)), uint32(0)
    while pair < uint32(means.pairs.size):
        drawn, both = words(key, replicate, substream, pair), means.pairs[pair]
        even, odd = rough_pair(drawn[0], drawn[1])
        even, odd = _as_single(uint32(both)) + even, _as_single(uint32(both >> np.uint64(32))) + odd
        score = _larger(abs(odd), abs(even)) if is_absolute else _larger(odd, even)
        wins = score > top
        top, second = _larger(score, top), _larger(top if wins else score, second)
        leader, kept, pair = (pair if wins else leader), (drawn if wins else kept), uint32(pair + 1)
    even_normal, odd_normal = normal_pair(exponential(kept[0]), kept[1])
    at = np.uint64(2) * leader
    even_score, odd_score = means.exact[at] + even_normal, means.exact[at + np.uint64(1)] + odd_normal
    is_odd = abs(odd_score) > abs(even_score) if is_absolute else odd_score > even_score
    is_close = top - second < (_MARGIN if top > means.reach else _SHORT_MARGIN)
    return (TOO_CLOSE if is_close else int64(at) + is_odd), (odd_normal if is_odd else even_normal)
