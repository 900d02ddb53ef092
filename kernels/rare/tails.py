"""Exact links between a latent normal and the laws that need special functions. They are slow, and accurate in both
tails: quantiles.py remembers their values."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from mcverify.kernels.compiler.jit import routine
from mcverify.kernels.library.emitting.symbols import special
from mcverify.kernels.library.emitting.values import as_operand, emit
from mcverify.kernels.rare.standard import signed_tail

LARGEST_ZIPF = 2.0**63 - 1024  # the last float that an int64 holds
_NEARLY_NORMAL = 1e5  # past this shape SciPy's series stop short, and a gamma variate's cube root is normal enough
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_NEGLIGIBLE = 40.0  # as a fall in the logarithm


def _from_scipy(name: str) -> Any:
    """A function of scipy.special, which takes its arguments as a tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(context, builder, lambda given: special(name, *as_operand(given)), signature.args, arguments).llvm

    return intrinsic(lambda typing_context, given: (types.float64(given), generate))


_ndtri = _from_scipy("ndtri")
_betainc, _betaincc = _from_scipy("betainc"), _from_scipy("betaincc")
_gammainc, _gammaincc = _from_scipy("gammainc"), _from_scipy("gammaincc")
_gammaincinv, _gammainccinv = _from_scipy("gammaincinv"), _from_scipy("gammainccinv")


@routine
def log_gamma_quantile(latent: float, shape: float) -> float:
    if shape > _NEARLY_NORMAL:  # Wilson and Hilferty
        return math.log(shape) + 3.0 * math.log1p(latent / (3.0 * math.sqrt(shape)) - 1.0 / (9.0 * shape))
    tail = signed_tail(latent)
    near_zero = ((math.log1p(-tail) if tail > 0.0 else math.log(-tail)) + math.lgamma(shape + 1.0)) / shape
    if near_zero < -_NEGLIGIBLE:  # the first term of the series is exact there, and does not underflow
        return near_zero
    return math.log(_gammainccinv((shape, tail)) if tail > 0.0 else _gammaincinv((shape, -tail)))


@routine
def _log_mass_beyond(angle: float, kappa: float) -> float:
    """Of exp(−2κ sin²(t/2)), from this angle to π."""
    start = math.sin(0.5 * angle) ** 2
    half = math.asin(math.sqrt(min(start + 0.5 * _NEGLIGIBLE / kappa, 1.0))) - 0.5 * angle
    total = 0.0
    for i in range(_NODES.size):
        height = math.sin(0.5 * (angle + half * (1.0 + _NODES[i]))) ** 2
        total += _WEIGHTS[i] * math.exp(-2.0 * kappa * (height - start))
    return math.log(max(half, 0.0) * total) - 2.0 * kappa * start


@routine
def von_mises_quantile(latent: float, kappa: float) -> float:
    """About a mean of 0, by bisection."""
    wanted = math.log(2.0 * abs(signed_tail(latent))) + _log_mass_beyond(0.0, kappa)
    low, high = 0.0, min(math.pi, 60.0 / math.sqrt(kappa))
    for _ in range(52):
        middle = 0.5 * (low + high)
        low, high = (middle, high) if _log_mass_beyond(middle, kappa) > wanted else (low, middle)
    return math.copysign(low, latent)


# A law of whole numbers is known by its cuts: a draw is at most k when its latent is at most the cut at k.


@routine
def binomial_cut(k: float, n: float, p: float) -> float:
    if k + 0.5 < n * p:
        return _ndtri((_betaincc((k + 1.0, n - k, p)),))
    return -_ndtri((_betainc((k + 1.0, n - k, p)),))


@routine
def poisson_cut(k: float, mean: float) -> float:
    shape = k + 1.0
    if shape > _NEARLY_NORMAL:
        return -3.0 * math.sqrt(shape) * (math.expm1(math.log1p((mean - shape) / shape) / 3.0) + 1.0 / (9.0 * shape))
    return _ndtri((_gammaincc((shape, mean)),)) if k + 0.5 < mean else -_ndtri((_gammainc((shape, mean)),))


@routine
def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1.0) - math.lgamma(k + 1.0) - math.lgamma(n - k + 1.0)


@routine
def _urn_tail(k: float, good: float, bad: float, sample: float) -> float:
    """The chance of at most k good balls, where k is below the mean."""
    first = math.exp(_log_choose(good, k) + _log_choose(bad, sample - k) - _log_choose(good + bad, sample))
    term = total = 1.0
    while term > 1e-17 * total:
        term *= k * (bad - sample + k) / ((good - k + 1.0) * (sample - k + 1.0))
        total, k = total + term, k - 1.0
    return first * total


@routine
def hypergeometric_cut(k: float, good: float, bad: float, sample: float) -> float:
    if (k + 0.5) * (good + bad) < sample * good:
        return _ndtri((_urn_tail(k, good, bad, sample),))
    return -_ndtri((_urn_tail(sample - k - 1.0, bad, good, sample),))


@routine
def _sum_of_powers(first: float, a: float) -> float:
    """Of k^−a from `first` to the largest int64, by Euler and Maclaurin's formula after the first terms."""
    total, start = 0.0, max(first, 64.0)
    for k in range(int(min(first, 64.0)), 64):
        total += float(k) ** -a
    integral = start * -math.expm1((a - 1.0) * math.log(start / 2.0**63)) / (a - 1.0)
    slope = a / (12.0 * start) * (1.0 - (a + 1.0) * (a + 2.0) / (60.0 * start * start))
    return total + start**-a * (integral + 0.5 + slope)


@routine
def zipf_cut(k: float, a: float) -> float:
    return -_ndtri((_sum_of_powers(k + 1.0, a) / _sum_of_powers(1.0, a),))
