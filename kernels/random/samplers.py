"""One draw from each law. Every sampler takes a buffered state's address and two parameters."""

import math

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel
from mcverify.kernels.numerics.elementary import as_bits, expm1
from mcverify.kernels.random import rejection
from mcverify.kernels.random.buffered import next_draw
from mcverify.kernels.random.draws import BITS, EXPONENTIAL, NORMAL
from mcverify.kernels.random.rejection import REJECTED
from mcverify.kernels.random.streams import uniform as to_unit


@inline
def _word(address: int) -> Word:
    return as_bits(next_draw(address, BITS))


@inline
def _unit(address: int) -> float:
    return to_unit(_word(address))


@inline
def to_uniform(draw: float, low: float, high: float) -> float:
    if not low <= high:
        raise ValueError("high must be at least low")
    return low + (high - low) * to_unit(as_bits(draw))


@inline
def to_normal(draw: float, loc: float, scale: float) -> float:
    if not scale >= 0:
        raise ValueError("scale must be at least 0")
    return loc + scale * draw


@inline
def to_pareto(draw: float, a: float, _: float) -> float:
    if not a > 0:
        raise ValueError("a must be above 0")
    power = draw * (1.0 / a)
    return expm1(power) if power < 700.0 else np.inf


@inline
def uniform(address: int, low: float, high: float) -> float:
    return to_uniform(next_draw(address, BITS), low, high)


@inline
def normal(address: int, loc: float, scale: float) -> float:
    return to_normal(next_draw(address, NORMAL), loc, scale)


@inline
def exponential(address: int, loc: float, scale: float) -> float:
    return to_normal(next_draw(address, EXPONENTIAL), loc, scale)


@inline
def pareto(address: int, a: float, _: float) -> float:
    return to_pareto(next_draw(address, EXPONENTIAL), a, 0.0)


# The samplers that are a function of one draw, so that an array of them is one vector loop.
ELEMENTWISE = {
    uniform: (BITS, to_uniform),
    normal: (NORMAL, to_normal),
    exponential: (EXPONENTIAL, to_normal),
    pareto: (EXPONENTIAL, to_pareto),
}


@inline
def lognormal(address: int, mean: float, sigma: float) -> float:
    return math.exp(normal(address, mean, sigma))


@inline
def laplace(address: int, loc: float, scale: float) -> float:
    return to_normal(math.copysign(next_draw(address, EXPONENTIAL), next_draw(address, BITS)), loc, scale)


@inline
def cauchy(address: int, _: float, __: float) -> float:
    return next_draw(address, NORMAL) / next_draw(address, NORMAL)


@inline
def _large_gamma(address: int, shape: float) -> float:
    value = REJECTED
    while value == REJECTED:
        value = rejection.gamma_attempt(shape, next_draw(address, NORMAL), next_draw(address, EXPONENTIAL))
    return value


@inline
def gamma(address: int, shape: float, scale: float) -> float:
    if not (0 <= shape < np.inf and scale >= 0):
        raise ValueError("shape and scale must be finite and at least 0")
    if shape == 1:
        return scale * next_draw(address, EXPONENTIAL)
    if shape == 0.5:
        return 0.5 * scale * next_draw(address, NORMAL) ** 2
    value = scale * _large_gamma(address, shape + 1.0 if shape < 1 else float(shape))
    return value * math.exp(-next_draw(address, EXPONENTIAL) / shape) if shape < 1 else value


@inline
def chisquare(address: int, df: float, _: float) -> float:
    if not df > 0:
        raise ValueError("df must be above 0")
    return gamma(address, 0.5 * df, 2.0)


@inline
def student(address: int, df: float, _: float) -> float:
    return next_draw(address, NORMAL) * math.sqrt(df / chisquare(address, df, 0.0))


@inline
def beta(address: int, a: float, b: float) -> float:
    if not (0 < a < np.inf and 0 < b < np.inf):
        raise ValueError("a and b must be finite and above 0")
    if min(a, b) >= 0.5:
        x = gamma(address, a, 1.0)
        return x / (x + gamma(address, b, 1.0))
    # Both gammas may underflow, so their ratio is formed first.
    exponent = next_draw(address, EXPONENTIAL) / a - next_draw(address, EXPONENTIAL) / b
    return 1.0 / (1.0 + math.exp(exponent) * _large_gamma(address, b + 1.0) / _large_gamma(address, a + 1.0))


@inline
def binomial(address: int, n: int, p: float) -> int:
    if not (0 <= n < 2**53 and 0 <= p <= 1 and n == int64(n)):
        raise ValueError("n must be a whole number from 0, and p must lie in [0, 1]")
    if n <= 4:
        successes = 0
        for _ in range(int64(n)):
            successes += _unit(address) < p
        return successes
    count = REJECTED
    while count == REJECTED:
        count = rejection.binomial_attempt(float(n), min(float(p), 1.0 - p), _unit(address), _unit(address))
    return int64(n - count if p > 0.5 else count)


@inline
def poisson(address: int, lam: float, _: float) -> int:
    if not 0 <= lam < 2**52:
        raise ValueError("lam must lie in [0, 2⁵²)")
    count = REJECTED
    while count == REJECTED:
        count = rejection.poisson_attempt(float(lam), _unit(address), _unit(address))
    return int64(count)


@inline
def integers(address: int, low: int, high: int) -> int:
    """Uniform on low ... high, both included, without bias: Lemire's (2019) method, or masking past 2³²."""
    if high < low:
        raise ValueError("high must be above low")
    last, half, low_half = np.uint64(high) - np.uint64(low), np.uint64(32), np.uint64(0xFFFFFFFF)
    if last < low_half:
        size = last + np.uint64(1)
        product = (_word(address) >> half) * size
        while product & low_half < size and product & low_half < (low_half - last) % size:
            product = (_word(address) >> half) * size
        return int64(low) + int64(product >> half)
    mask = last
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> np.uint64(shift)
    value = _word(address) & mask
    while value > last:
        value = _word(address) & mask
    return int64(low) + int64(value)


@kernel
def shuffle(address: int, values: Array, count: int) -> None:
    """Put a uniformly random sample in the first `count` places."""
    for i in range(min(count, values.size - 1)):
        j = np.uint64(integers(address, i, values.size - 1))
        values[i], values[j] = values[j], values[i]


@kernel
def choose(address: int, population: int, count: int, replace: bool) -> Array:
    if count < 0 or (population < 1 and count > 0) or (count > population and not replace):
        raise ValueError("cannot take a sample of this size from this population")
    if not replace and count * max(count, 32) > 16 * population:
        chosen = np.arange(population)
        shuffle(address, chosen, count)
        return chosen[:count]
    chosen, done = np.empty(count, np.int64), 0
    while done < count:  # a small sample skips repeats, and never lists the population
        chosen[done], repeats = integers(address, 0, population - 1), 0
        for earlier in range(0 if replace else done):
            repeats += chosen[earlier] == chosen[done]
        done += repeats == 0
    return chosen


@kernel
def choose_weighted(address: int, population: int, count: int, replace: bool, p: Array) -> Array:
    totals, total, possible = np.empty(p.size), 0.0, 0
    for j in range(p.size):
        total, possible = total + (p[j] if p[j] >= 0 else np.nan), possible + (p[j] > 0)
        totals[j] = total
    if p.size != population or not abs(total - 1.0) < 1e-7 or (count > possible and not replace):
        raise ValueError("p must hold a probability for each member, sum to 1, and allow a sample of this size")
    chosen = np.empty(count, np.int64)
    for i in range(count):
        target, low, size = _unit(address) * totals[p.size - 1], 0, p.size
        while size > 1:
            low, size = low + size // 2 * (totals[low + size // 2 - 1] < target), size - size // 2
        chosen[i] = low
        if not replace:  # summed again, since subtracting would leave the member a rounding error's chance
            total = totals[low] = totals[low - 1] if low else 0.0
            p = p.copy() if i == 0 else p
            p[low] = 0.0
            for j in range(low + 1, p.size):
                totals[j] = total = total + p[j]
    return chosen
