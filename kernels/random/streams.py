"""Counter-based random streams.

Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) turns a 64-bit key and the counter
(replicate, substream, index) into two 64-bit words. Any draw can be had without the ones before it,
so results do not depend on who computes which replicate.
"""

import math

import numpy as np

from mcverify.kernels.compiler.jit import Array, Word, inline, wide
from mcverify.kernels.numerics.elementary import ONE_BITS, as_bits, as_float, fma, log, product_of_low_halves, sin_cos

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_KEY_STEPS = (np.uint64(0x9E3779B9), np.uint64(0xBB67AE85))


@inline
def words(key: Word, replicate: int, substream: int, index: int) -> tuple[Word, Word]:
    """The 128 random bits at one counter. `substream` and `index` are below 2³²."""
    # Each 32-bit word sits in a uint64 whose high half is ignored.
    c0, c1 = np.uint64(index), np.uint64(substream)
    c2, c3 = np.uint64(replicate), np.uint64(replicate) >> _HALF
    k0, k1 = np.uint64(key), np.uint64(key) >> _HALF
    for _ in range(10):
        p0, p1 = product_of_low_halves(c0, _MULTIPLIERS[0]), product_of_low_halves(c2, _MULTIPLIERS[1])
        c0, c1, c2, c3 = (p1 >> _HALF) ^ c1 ^ k0, p1, (p0 >> _HALF) ^ c3 ^ k1, p0
        k0, k1 = k0 + _KEY_STEPS[0], k1 + _KEY_STEPS[1]
    return (c0 << _HALF) | (c1 & _LOW), (c2 << _HALF) | (c3 & _LOW)


@inline
def uniform(word: Word) -> float:
    """The top 52 bits as the midpoint of their cell in (0, 1), so never 0 or 1."""
    return as_float((word >> np.uint64(12)) | ONE_BITS) - (1.0 - 2.0**-53)


@inline
def exponential(word: Word) -> float:
    return -log(uniform(word))


@inline
def normal_pair(energy: float, word: Word) -> tuple[float, float]:
    """Box-Muller: two normals from an exponential variate and the word that gives their angle.

    The top bits place the angle in a quarter of the circle, and the lowest two pick the quarter.
    The radius is at most 8.57, which a normal exceeds with probability 1e-17.
    """
    one_to_two = as_float((word >> np.uint64(12)) | ONE_BITS)
    sine, cosine = sin_cos(fma(one_to_two, math.pi / 2, -0.75 * math.pi))
    radius = as_float(as_bits(math.sqrt(energy + energy)) ^ (word << np.uint64(63)))
    swap = (word & np.uint64(2)) != np.uint64(0)
    return radius * (sine if swap else cosine), radius * (cosine if swap else sine)


@inline
def normal_at(key: Word, replicate: int, substream: int, position: int) -> float:
    """One normal of a replicate's substream. Counter i gives normals 2i and 2i + 1."""
    first, second = words(key, replicate, substream, position >> 1)
    even, odd = normal_pair(exponential(first), second)
    return odd if position & 1 else even


@wide
def words_across(key: Word, first: int, substream: int, index: int, even: Array, odd: Array) -> None:
    """The two words at one index for consecutive replicates, as the bits of float64 arrays."""
    for lane in range(even.size):
        a, b = words(key, first + lane, substream, index)
        even[lane], odd[lane] = as_float(a), as_float(b)


@wide
def words_to_normals(even: Array, odd: Array) -> None:
    """In place. Short loops beat one fused loop, whose chain of instructions is too long to overlap."""
    for lane in range(even.size):
        even[lane] = exponential(as_bits(even[lane]))
    for lane in range(even.size):
        even[lane], odd[lane] = normal_pair(even[lane], as_bits(odd[lane]))
