"""Single attempts of rejection samplers. The caller supplies the draws, and tries again after REJECTED.

Each attempt is the published algorithm, which defines the values. Its squeeze is a faster way to the same ones.
"""

import math

import numpy as np

from mcverify.kernels.compiler.jit import inline, with_shortcut
from mcverify.kernels.numerics.elementary import exp, fma, log, log1p
from mcverify.kernels.random.squeezes import (
    RECIPROCALS,
    ROUGH_LOG_ERROR,
    TABULATED,
    deviance,
    invert_by_eights,
    log_factorial,
    rough_log,
)

REJECTED = -1.0
_INVERSION_LIMIT = 30.0  # the mean up to which inversion is faster; transformed rejection is valid from 10
_POISSON_EDGE = 0.013  # a uniform this near to 0 or 1 is nearly always rejected
_STIRLING_ERRORS = np.array([math.lgamma(k + 1) - (k + 0.5) * math.log(k) + k for k in range(1, 16)])
_STIRLING_ERRORS -= 0.5 * math.log(2.0 * math.pi)


@inline
def _gamma_proposal(shape: float, normal: float) -> tuple[float, float]:
    """d and t, where the candidate is d·(1 + t)³."""
    d = shape - 1.0 / 3.0
    return d, normal * (1.0 / math.sqrt(9.0 * d))


@inline
def _gamma_squeeze(shape: float, normal: float, exponential: float) -> float:
    """With root = 1 + t, the test below is exponential > 3d ∫₀ᵗ s³/(1 + s) ds, and 1 + s ≥ min(1, root)."""
    d, t = _gamma_proposal(shape, normal)
    root, square = 1.0 + t, t * t
    margin = 1e-14 * (d + 100.0)  # beyond the rounding of the full test
    is_sure = exponential * (root if root < 1.0 else 1.0) > fma(0.75 * d * square, square, margin)
    return d * (root * root * root) if is_sure else np.nan


@with_shortcut(_gamma_squeeze)
def gamma_attempt(shape: float, normal: float, exponential: float) -> float:
    """Marsaglia and Tsang (2000), for shape ≥ 1."""
    d, t = _gamma_proposal(shape, normal)
    root = 1.0 + t
    cube = root * root * root
    accepted = (root > 1e-100) & (-exponential < 0.5 * normal * normal + d * (1.0 - cube + log(cube)))
    return d * cube if accepted else REJECTED


@inline
def _stirling_error(k: float) -> float:
    """log k! − (k log k − k + log(2πk)/2), for k ≥ 1."""
    if k < 16.0:
        return _STIRLING_ERRORS[np.uint64(k - 1.0)]
    inverse = 1.0 / k
    square = inverse * inverse
    return (1 / 12 - (1 / 360 - (1 / 1260 - square / 1680) * square) * square) * inverse


@inline
def log_poisson(k: float, mean: float) -> float:
    """The log probability of k, in a form that does not cancel when k is large (Loader, 2000)."""
    if k == 0.0:
        return -mean
    return k - mean - k * log1p((k - mean) / mean) - _stirling_error(k) - 0.5 * log(2.0 * math.pi * k)


@inline
def log_binomial_weight(k: float, trials: float, p: float) -> float:
    """The log probability of k, up to a constant: a binomial is a Poisson count given a Poisson total."""
    return log_poisson(k, trials * p) + log_poisson(trials - k, trials * (1.0 - p))


@inline
def _invert(u: float, mass: float, numerator: float, decline: float) -> float:
    """Walk up a law where P(k)/P(k − 1) = numerator/k − decline, from P(0) = mass."""
    for k in range(RECIPROCALS.size):
        if u <= mass:
            return float(k)
        u, mass = u - mass, mass * max(numerator * RECIPROCALS[k] - decline, 0.0)
    return REJECTED  # only rounding leaves anything past here


@inline
def _if_clear(k: float, excess: float, doubt: float) -> float:
    """k or REJECTED by the sign of a rough log acceptance ratio; NaN if that is in doubt."""
    return np.nan if not abs(excess) > doubt + 2.0 * ROUGH_LOG_ERROR else k if excess > 0.0 else REJECTED


@inline
def is_inverted(mean: float) -> bool:
    return mean < _INVERSION_LIMIT


@inline
def binomial_walk(trials: float, p: float) -> tuple[float, float, float]:
    """What `_invert` needs to know of a binomial law."""
    odds = p / (1.0 - p)
    return exp(trials * log1p(-p)), (trials + 1.0) * odds, odds


@inline
def _binomial_proposal(trials: float, p: float, u: float, v: float) -> tuple[float, float, float]:
    """Hörmann's candidate before it is rounded down, a margin that is at least 0 if it is surely accepted, and
    the height that its probability, over the mode's, must reach otherwise."""
    sd = math.sqrt(trials * p * (1.0 - p))
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    edge = 0.5 - abs(u - 0.5)
    point = (2.0 * a / edge + b) * (u - 0.5) + trials * p + 0.5
    inside = min(edge - 0.07, 0.92 * b - 4.2 - v * b)
    return point, inside, v * (edge * edge) * ((2.83 * b + 5.1) * sd) / (b * fma(b, edge * edge, a))


@inline
def transformed_squeeze(trials: float, p: float, u: float, v: float, is_tabulated: bool) -> float:
    """For a binomial. Without the table of factorials, a loop of these vectorises."""
    mean = trials * p
    variance = mean * (1.0 - p)
    point, inside, height = _binomial_proposal(trials, p, u, v)
    k, mode = np.floor(point), np.floor((trials + 1.0) * p)
    if k < 0.0 or k > trials:
        return REJECTED
    if is_tabulated:
        at_mode = log_factorial(mode) + log_factorial(trials - mode) - rough_log(height)
        excess = fma(k - mode, log(p / (1.0 - p)), at_mode) - (log_factorial(k) + log_factorial(trials - k))
        return _if_clear(k, max(excess, 1e30 * inside), 0.0)
    if inside >= 0.0:
        return k
    (own, doubt), (other, more_doubt) = deviance(k, mean), deviance(trials - k, trials - mean)
    spread = (k + 1 / 6) * (trials - k + 1 / 6) / ((mode + 1 / 6) * (trials - mode + 1 / 6))
    excess = 0.5 * ((mode - mean) ** 2 / variance - rough_log(height * height * spread)) - own - other
    return _if_clear(k, excess, doubt + more_doubt)


@inline
def _binomial_squeeze(trials: float, p: float, u: float, v: float) -> float:
    if is_inverted(trials * p):
        mass, numerator, decline = binomial_walk(trials, p)
        return invert_by_eights(u, mass, numerator, decline)
    return transformed_squeeze(trials, p, u, v, trials < TABULATED)


@with_shortcut(_binomial_squeeze, rarely_fails=True)
def binomial_attempt(trials: float, p: float, u: float, v: float) -> float:
    """For p ≤ 1/2: inversion, or Hörmann's (1993) transformed rejection."""
    if is_inverted(trials * p):
        mass, numerator, decline = binomial_walk(trials, p)
        return _invert(u, mass, numerator, decline)
    point, inside, height = _binomial_proposal(trials, p, u, v)
    k, mode = float(math.floor(point)), float(math.floor((trials + 1.0) * p))
    if k < 0.0 or k > trials:
        return REJECTED
    if inside >= 0.0:
        return k
    return k if log(height) <= log_binomial_weight(k, trials, p) - log_binomial_weight(mode, trials, p) else REJECTED


@inline
def _poisson_proposal(mean: float, u: float, v: float) -> tuple[float, float, float]:
    """As `_binomial_proposal`, but the height is for the probability itself."""
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    edge = 0.5 - abs(u - 0.5)
    point = (2.0 * a / edge + b) * (u - 0.5) + mean + 0.43
    inside = min(edge - 0.07, 0.9277 - 3.6224 / (b - 2.0) - v)
    return point, inside, v * (edge * edge) * (1.1239 + 1.1328 / (b - 3.4)) / fma(b, edge * edge, a)


@inline
def _poisson_squeeze(mean: float, u: float, v: float) -> float:
    if mean < 0.2:  # nearly always 0, so the plain walk's branch is predicted
        return _invert(u, exp(-mean), mean, 0.0)
    if is_inverted(mean):
        return invert_by_eights(u, exp(-mean), mean, 0.0)
    edge = 0.5 - abs(u - 0.5)
    if edge < _POISSON_EDGE:
        return REJECTED if v > edge else np.nan
    point, inside, height = _poisson_proposal(mean, u, v)
    k = np.floor(point)
    if mean < 0.8 * TABULATED:  # this far from the edge, k is at least 0 and within 6.1 SDs of the mean
        excess = fma(k, log(mean), -mean - rough_log(height)) - log_factorial(k)
        return _if_clear(k, max(excess, 1e30 * inside), 0.0)
    if inside >= 0.0:
        return k
    own, doubt = deviance(k, mean)
    return _if_clear(k, -0.5 * rough_log(2.0 * math.pi * (height * height) * (k + 1 / 6)) - own, doubt)


@with_shortcut(_poisson_squeeze, rarely_fails=True)
def poisson_attempt(mean: float, u: float, v: float) -> float:
    """Inversion, or Hörmann's (1993) transformed rejection."""
    if is_inverted(mean):
        return _invert(u, exp(-mean), mean, 0.0)
    point, inside, height = _poisson_proposal(mean, u, v)
    k, edge = np.floor(point), 0.5 - abs(u - 0.5)
    if inside >= 0.0:
        return k
    if k < 0.0 or (edge < _POISSON_EDGE and v > edge):
        return REJECTED
    return k if log(height) <= log_poisson(k, mean) else REJECTED
