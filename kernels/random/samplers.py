"""One draw from each law that is not a formula of standard draws. Callers check the parameters."""

import math

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Word, brief_routine, inline, shared_inline
from mcverify.kernels.numerics.elementary import as_bits
from mcverify.kernels.random import rejection
from mcverify.kernels.random.buffered import next_variate
from mcverify.kernels.random.draws import BITS, EXPONENTIAL, NORMAL, UNIFORM
from mcverify.kernels.random.rejection import REJECTED
from mcverify.kernels.random.squeezes import TABULATED, log_factorial

HALF, LOW_HALF = np.uint64(32), np.uint64(0xFFFFFFFF)
SAFE_SHAPE = 0.1  # a gamma variate of this shape underflows with probability 1e-30
FEW_TRIALS = 4  # so many are simply run
_FEW_BALLS = 10  # so many are simply drawn from the urn
_HAT_SLOPE, _HAT_OFFSET = 2.0 * math.sqrt(2.0 / math.e), 3.0 - 2.0 * math.sqrt(3.0 / math.e)


@inline
def _word(address: int) -> Word:
    return as_bits(next_variate(address, BITS))


@shared_inline
def gamma(address: int, shape: float) -> float:
    if not shape < np.inf:
        return shape
    if shape == 1.0:
        return next_variate(address, EXPONENTIAL)
    if shape == 0.5:
        normal = next_variate(address, NORMAL)
        return 0.5 * normal * normal
    value, raised = REJECTED, shape + 1.0 if shape < 1.0 else shape
    while value == REJECTED:
        value = rejection.gamma_attempt(raised, next_variate(address, NORMAL), next_variate(address, EXPONENTIAL))
    return value * math.exp(-next_variate(address, EXPONENTIAL) / abs(shape)) if shape < 1.0 else value


@brief_routine
def log_gamma(address: int, shape: float) -> float:
    """The logarithm of a gamma variate, which a small shape does not make underflow."""
    return math.log(gamma(address, shape + 1.0)) - next_variate(address, EXPONENTIAL) / abs(shape)


@shared_inline
def beta(address: int, a: float, b: float) -> float:
    if a < SAFE_SHAPE and b < SAFE_SHAPE:
        return 1.0 / (1.0 + math.exp(log_gamma(address, b) - log_gamma(address, a)))
    x = gamma(address, a)
    return x / (x + gamma(address, b))


@shared_inline
def binomial(address: int, n: float, p: float) -> int:
    trials = int64(n)
    if trials <= FEW_TRIALS:
        successes = 0
        for _ in range(trials):
            successes += next_variate(address, UNIFORM) < p
        return successes
    count = REJECTED
    while count == REJECTED:
        u, v = next_variate(address, UNIFORM), next_variate(address, UNIFORM)
        count = rejection.binomial_attempt(float(trials), 1.0 - p if p > 0.5 else p, u, v)
    return trials - int64(count) if p > 0.5 else int64(count)


@shared_inline
def poisson(address: int, mean: float) -> int:
    count = 0.0 if mean == 0.0 else REJECTED
    while count == REJECTED:
        count = rejection.poisson_attempt(mean, next_variate(address, UNIFORM), next_variate(address, UNIFORM))
    return int64(count)


@shared_inline
def integers(address: int, low: int, last: int) -> int:
    """Uniform on low ... last, without bias: Lemire's (2019) method, or masking past 2³². Both wrap like uint64s."""
    span = np.uint64(last) - np.uint64(low)
    if span < LOW_HALF:
        size = span + np.uint64(1)
        while True:
            product = (_word(address) >> HALF) * size
            if product & LOW_HALF >= size or product & LOW_HALF >= (LOW_HALF - span) % size:
                return int64(np.uint64(low) + (product >> HALF))
    mask = np.uint64(0)
    while mask < span:
        mask += mask + np.uint64(1)
    while True:
        value = _word(address) & mask
        if value <= span:
            return int64(np.uint64(low) + value)


@inline
def _log_factorial(k: float) -> float:
    return log_factorial(k) if k < TABULATED else math.lgamma(k + 1.0)


@inline
def _log_urn_weight(k: float, marked: float, total: float, taken: float) -> float:
    others = _log_factorial(taken - k) + _log_factorial(total - marked - taken + k)
    return -(_log_factorial(k) + _log_factorial(marked - k) + others)


@inline
def _by_ratio_of_uniforms(address: int, marked: float, total: float, taken: float) -> float:
    """Stadlober (1990), for at most half of the balls marked and at most half taken."""
    share = marked / total
    width = _HAT_SLOPE * math.sqrt(taken * share * (1.0 - share) * (total - taken) / (total - 1.0) + 0.5) + _HAT_OFFSET
    peak = _log_urn_weight(np.floor((taken + 1.0) * (marked + 1.0) / (total + 2.0)), marked, total, taken)
    while True:
        u = next_variate(address, UNIFORM)
        k = np.floor(taken * share + 0.5 + width * (next_variate(address, UNIFORM) - 0.5) / u)
        if 0.0 <= k <= marked and k <= taken and 2.0 * math.log(u) <= _log_urn_weight(k, marked, total, taken) - peak:
            return float(k)


@brief_routine
def hypergeometric(address: int, good: float, bad: float, sample: float) -> int:
    total = good + bad
    marked, taken = min(good, bad), min(sample, total - sample)
    fewer, more = min(marked, taken), max(marked, taken)  # the law is the same with the two exchanged
    if fewer > _FEW_BALLS:
        count = _by_ratio_of_uniforms(address, marked, total, taken)
    else:
        count = 0.0
        for gone in range(int64(fewer)):
            count += next_variate(address, UNIFORM) * (total - gone) < more - count
    count = taken - count if good > bad else count
    return int64(good - count if taken < sample else count)


@brief_routine
def zipf(address: int, a: float) -> int:
    """Devroye's rejection from a Pareto law, both cut off at the largest int64."""
    power = a - 1.0
    reach, first_step = math.expm1(-power * 63.0 * math.log(2.0)), -math.expm1(-power * math.log(2.0))
    while True:
        x = np.floor(math.exp(-math.log1p(reach * next_variate(address, UNIFORM)) / power))
        if x == 1.0:
            return 1
        if x < 2.0**63 and next_variate(address, UNIFORM) * x * -math.expm1(-power * math.log1p(1.0 / x)) <= first_step:
            return int64(x)


@brief_routine
def vonmises(address: int, mu: float, kappa: float) -> float:
    """Rejection from a wrapped Cauchy law (Best and Fisher, 1979), by half angles, which no kappa makes cancel."""
    if not 0.0 <= kappa < np.inf:
        angle = 0.0 if kappa == np.inf else np.nan
    else:
        # With t = tan(angle/2) = spread × Cauchy, the ratio of the densities is proportional to c·exp(1 − c).
        root = math.hypot(1.0, 2.0 * kappa)
        spread, least = 1.0 / math.sqrt(2.0 * kappa + root), 0.5 + 0.5 / (2.0 * kappa + root)
        while True:
            t = spread * next_variate(address, NORMAL) / next_variate(address, NORMAL)
            c = least + 2.0 * kappa * (t * t / (1.0 + t * t))
            if next_variate(address, EXPONENTIAL) >= c - 1.0 - math.log(c):
                break
        angle = 2.0 * math.atan(t)
    return float(mu + angle - 2.0 * math.pi * np.rint((mu + angle) / (2.0 * math.pi)))
