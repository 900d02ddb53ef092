"""The other laws of one number, as rising functions of a latent normal.

A chain asks for the same law again and again, so what is costly is remembered in the tape's memo. A value never depends
on what the memo holds.
"""

import math

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, brief_routine, inline, routine
from mcverify.kernels.numerics.elementary import as_bits, fma
from mcverify.kernels.random import buffered
from mcverify.kernels.random.filling import at
from mcverify.kernels.rare import standard, tails
from mcverify.kernels.rare.standard import SIGNED_TAIL
from mcverify.kernels.rare.tape import MEMO, MEMO_ENTRIES, MEMO_WIDTH

LOG_GAMMA, VON_MISES, BINOMIAL, POISSON, HYPERGEOMETRIC, ZIPF = range(1, 7)  # 0 is an empty entry of the memo
_KEYS = 5  # of an entry: the law, a position, and three parameters. Its values follow
_PIECE = 0.5  # of the latent's axis, on which a smooth quantile is one polynomial
_POINTS = np.polynomial.chebyshev.chebpts1(8)
_TO_POWERS = np.ascontiguousarray(np.linalg.inv(np.vander(_POINTS)))
_STEEPEST_ZIPF = 1100.0  # from here on, the chance of a 2 underflows
_RESOLUTION = 2.0**-50  # of a search, which could not end where floats skip whole numbers
MIXER = np.uint64(0x9E3779B97F4A7C15)  # an odd multiplier, for hashing

Key = tuple[float, float, float, float, float]


@inline
def _entry_for(address: int, key: Key) -> tuple[int, bool]:
    """Its place in the memo, and whether its values are there. If they are not, the caller must write them."""
    memory, mixed = buffered.floats_at(address), np.uint64(0)
    for part in key[2:]:
        mixed = (mixed ^ (mixed >> np.uint64(29)) ^ as_bits(part)) * MIXER
    entry = (int64(mixed >> np.uint64(40)) + int64(key[1])) & (MEMO_ENTRIES - 1)  # neighbours never collide
    place, is_known = MEMO + MEMO_WIDTH * entry, True
    for i in range(_KEYS):
        is_known &= memory[np.uint64(place + i)] == key[i]
        memory[np.uint64(place + i)] = key[i]
    return place + _KEYS, is_known


@routine
def _exactly(law: int, latent: float, a: float) -> float:
    return tails.log_gamma_quantile(latent, a) if law == LOG_GAMMA else tails.von_mises_quantile(latent, a)


@inline
def _smooth(address: int, law: int, latent: float, a: float, is_shared: bool) -> float:
    if not 0.0 < a < np.inf:
        if law == LOG_GAMMA:
            return math.log(a)
        return math.pi * (2.0 * standard.uniform(standard.signed_tail(latent)) - 1.0) if a == 0.0 else np.nan
    if not is_shared and np.rint(a * 1000.0) / 1000.0 != a:  # a parameter that was drawn will not come again
        return _exactly(law, latent, a)
    piece, memory = np.floor(latent / _PIECE), buffered.floats_at(address)
    place, is_known = _entry_for(address, (float(law), piece, a, 0.0, 0.0))
    powers = memory[place : place + _POINTS.size]
    if not is_known:
        for i in range(powers.size):
            powers[i] = 0.0
        centre = _exactly(law, (piece + 0.5) * _PIECE, a)
        for point in range(_POINTS.size):
            change = _exactly(law, (piece + 0.5 + 0.5 * _POINTS[point]) * _PIECE, a) - centre
            for i in range(powers.size):
                powers[i] += _TO_POWERS[i, point] * change
        powers[powers.size - 1] += centre
    value, x = 0.0, 2.0 * (latent / _PIECE - piece) - 1.0
    for power in powers:
        value = fma(value, x, power)
    return value


@inline
def _cut(address: int, law: int, k: float, a: float, b: float, c: float) -> float:
    memory = buffered.floats_at(address)
    place, is_known = _entry_for(address, (float(law), k, a, b, c))
    if not is_known:
        if law == BINOMIAL:
            memory[place] = tails.binomial_cut(k, a, b)
        elif law == POISSON:
            memory[place] = tails.poisson_cut(k, a)
        else:
            memory[place] = tails.zipf_cut(k, a) if law == ZIPF else tails.hypergeometric_cut(k, a, b, c)
    return float(memory[np.uint64(place)])


@inline
def _range_and_guess(law: int, latent: float, a: float, b: float, c: float) -> tuple[float, float, float]:
    """The least and the greatest value, and Cornish and Fisher's approximation to the draw."""
    bend = (latent * latent - 1.0) / 6.0
    if law == BINOMIAL:
        guess = a * b + latent * math.sqrt(a * b * (1.0 - b)) + (1.0 - 2.0 * b) * bend
        return (a if b == 1.0 else 0.0), (0.0 if b == 0.0 else a), guess
    if law == POISSON:
        return 0.0, (2.0**53 if a else 0.0), a + latent * math.sqrt(a) + bend
    if law == ZIPF:
        return 1.0, (tails.LARGEST_ZIPF if a < _STEEPEST_ZIPF else 1.0), 1.0
    total = max(a + b, 1.0)
    variance = c * (a / total) * (b / total) * (1.0 - c / total)
    return max(c - b, 0.0), min(a, c), c * a / total + latent * math.sqrt(variance)


@inline
def _count(address: int, law: int, latent: float, a: float, b: float, c: float) -> float:
    """The least k whose cut the latent does not pass, by doubling steps from a guess and then by halving."""
    low, high, guess = _range_and_guess(law, latent, a, b, c)
    k, stride = np.rint(guess), 1.0
    while high - low > _RESOLUTION * high:
        k = max(low, min(k, high - 1.0))
        if latent <= _cut(address, law, k, a, b, c):
            high, k = k, max(k - stride, np.floor(0.5 * (low + k)))
        else:
            low, k = k + 1.0, min(k + stride, np.floor(0.5 * (k + 1.0 + high)))
        stride *= 2.0
    return low


@inline
def _is_success(tail: float, p: float) -> bool:
    return tail < p if tail > 0.0 else -tail > 1.0 - p


@brief_routine
def quantile(address: int, law: int, latent: float, a: float, b: float, c: float, is_shared: bool) -> float:
    """`is_shared` says that many draws have these parameters. Those that a law does not need are 0."""
    if law <= VON_MISES:
        return _smooth(address, law, latent, a, is_shared)
    if law == BINOMIAL:
        a = np.floor(a)  # as the plain sampler and NumPy's do
    if law == BINOMIAL and a == 1.0:
        return 1.0 if _is_success(standard.variate(SIGNED_TAIL, latent), b) else 0.0
    return _count(address, law, latent, a, b, c)


@brief_routine
def quantiles(address: int, law: int, a: Array, b: Array, c: Array, values: Array) -> None:
    """In place of the latents. A parameter has one value, or one for each."""
    if law == BINOMIAL and a.size == 1 and a[0] == 1.0:
        standard.variates(SIGNED_TAIL, values)
        for i in range(values.size):
            values[i] = _is_success(values[i], at(b, i))
        return
    is_shared = a.size == 1 and values.size >= _POINTS.size
    for i in range(values.size):
        values[i] = quantile(address, law, values[i], at(a, i), at(b, i), at(c, i), is_shared)
