"""The laws of one number. As in NumPy, a parameter that is NaN gives NaN where the law is continuous."""

import math

import numpy as np

from mcverify.kernels.random import filling
from mcverify.kernels.random.draws import EXPONENTIAL, NORMAL, UNIFORM
from mcverify.kernels.random.generator.operations import DType, Operations, Shape, Size, Values, shape_of

_LARGEST_COUNT = 2.0**52  # floats hold every whole number up to twice this
_LARGEST_INT = 2.0**63 - 1024  # the last float that an int64 holds


def is_outside(values: Values, low: float, high: float) -> Values:
    """True of NaN too."""
    return (values < low) | (values > high) | (values != values)


class Continuous(Operations):
    def _size_for(self, size: Size, out: Values) -> Size:
        return size if out is None or size is not None else shape_of(out)

    def _delivered(self, values: Values, dtype: DType, out: Values) -> Values:
        if dtype is not np.float64:
            if self._dtype(dtype) not in (np.float32, np.float64):
                raise TypeError("dtype must be float32 or float64")
            values = self._as(values, dtype)
        return values if out is None else self._into(out, values)

    def random(self, size: Size = None, dtype: DType = np.float64, out: Values = None) -> Values:
        values = self._standard(UNIFORM, *self._spread(self._size_for(size, out)))
        if dtype is not np.float64 and self._dtype(dtype) == np.float32:
            values = self._apply(np.floor, values * 2.0**24) * 2.0**-24  # rounding could give 1
        return self._delivered(values, dtype, out)

    def uniform(self, low: Values = 0.0, high: Values = 1.0, size: Size = None) -> Values:
        shape, low, high = self._spread(size, low, high)
        width = high - low
        self._refuse((abs(width) == math.inf) | (width != width), "high - low must be finite", OverflowError)
        self._refuse(width < 0, "high must be at least low")
        return self._standard(UNIFORM, shape, low, width)

    def standard_normal(self, size: Size = None, dtype: DType = np.float64, out: Values = None) -> Values:
        return self._delivered(self._standard(NORMAL, *self._spread(self._size_for(size, out))), dtype, out)

    def _located(self, size: Size, loc: Values, scale: Values) -> tuple[Shape, Values, Values]:
        shape, loc, scale = self._spread(size, loc, scale)
        self._refuse(scale < 0, "scale must be at least 0")
        return shape, loc, scale

    def normal(self, loc: Values = 0.0, scale: Values = 1.0, size: Size = None) -> Values:
        return self._standard(NORMAL, *self._located(size, loc, scale))

    def lognormal(self, mean: Values = 0.0, sigma: Values = 1.0, size: Size = None) -> Values:
        shape, mean, sigma = self._spread(size, mean, sigma)
        self._refuse(sigma < 0, "sigma must be at least 0")
        return self._apply(np.exp, self._standard(NORMAL, shape, mean, sigma))

    def standard_exponential(
        self, size: Size = None, dtype: DType = np.float64, method: str = "zig", out: Values = None
    ) -> Values:
        return self._delivered(self._standard(EXPONENTIAL, *self._spread(self._size_for(size, out))), dtype, out)

    def exponential(self, scale: Values = 1.0, size: Size = None) -> Values:
        return self._standard(EXPONENTIAL, *self._located(size, 0.0, scale))

    def _gamma(self, shape: Shape, order: Values) -> Values:
        self._refuse(order < 0, "shape must be at least 0")
        return self._sample(filling.GAMMA, shape, order)

    def standard_gamma(self, shape: Values, size: Size = None, dtype: DType = np.float64, out: Values = None) -> Values:
        return self._delivered(self._gamma(*self._spread(self._size_for(size, out), shape)), dtype, out)

    def gamma(self, shape: Values, scale: Values = 1.0, size: Size = None) -> Values:
        dimensions, shape, scale = self._located(size, shape, scale)
        return scale * self._gamma(dimensions, shape)

    def beta(self, a: Values, b: Values, size: Size = None) -> Values:
        shape, a, b = self._spread(size, a, b)
        self._refuse((a <= 0) | (b <= 0), "a and b must be above 0")
        return self._sample(filling.BETA, shape, a, b)

    def _half_chisquare(self, shape: Shape, df: Values) -> Values:
        self._refuse(df <= 0, "degrees of freedom must be above 0")
        return self._sample(filling.GAMMA, shape, 0.5 * df)

    def chisquare(self, df: Values, size: Size = None) -> Values:
        return 2.0 * self._half_chisquare(*self._spread(size, df))

    def _half_noncentral(self, shape: Shape, df: Values, nonc: Values) -> Values:
        """From one degree of freedom up, one of them carries the shift. Below, the law is a Poisson mixture."""
        self._refuse(df <= 0, "degrees of freedom must be above 0")
        self._refuse(is_outside(nonc, 0.0, _LARGEST_COUNT), "nonc must lie in [0, 2⁵²]")
        has_one = self._apply(np.where, df >= 1, 1.0, 0.0)
        extra = self._sample(filling.POISSON, shape, 0.5 * nonc * (1.0 - has_one))
        shifted = self._standard(NORMAL, shape, self._apply(np.sqrt, nonc))
        return self._sample(filling.GAMMA, shape, 0.5 * (df - has_one) + extra) + 0.5 * has_one * shifted * shifted

    def noncentral_chisquare(self, df: Values, nonc: Values, size: Size = None) -> Values:
        return 2.0 * self._half_noncentral(*self._spread(size, df, nonc))

    def f(self, dfnum: Values, dfden: Values, size: Size = None) -> Values:
        shape, dfnum, dfden = self._spread(size, dfnum, dfden)
        top = self._half_chisquare(shape, dfnum) * (dfden / dfnum)
        return self._apply(np.divide, top, self._half_chisquare(shape, dfden))

    def noncentral_f(self, dfnum: Values, dfden: Values, nonc: Values, size: Size = None) -> Values:
        shape, dfnum, dfden, nonc = self._spread(size, dfnum, dfden, nonc)
        top = self._half_noncentral(shape, dfnum, nonc) * (dfden / dfnum)
        return self._apply(np.divide, top, self._half_chisquare(shape, dfden))

    def standard_t(self, df: Values, size: Size = None) -> Values:
        shape, df = self._spread(size, df)
        precision = self._apply(np.divide, 0.5 * df, self._half_chisquare(shape, df))
        return self._standard(NORMAL, shape) * self._apply(np.sqrt, precision)

    def standard_cauchy(self, size: Size = None) -> Values:
        (shape,) = self._spread(size)
        return self._apply(np.divide, self._standard(NORMAL, shape), self._standard(NORMAL, shape))

    def laplace(self, loc: Values = 0.0, scale: Values = 1.0, size: Size = None) -> Values:
        shape, loc, scale = self._located(size, loc, scale)
        distance = self._standard(EXPONENTIAL, shape, 0.0, scale)
        return loc + self._apply(np.copysign, distance, self._standard(UNIFORM, shape, -0.5))

    def logistic(self, loc: Values = 0.0, scale: Values = 1.0, size: Size = None) -> Values:
        shape, loc, scale = self._located(size, loc, scale)
        u = self._standard(UNIFORM, shape)
        return loc + scale * self._apply(np.log, u / (1.0 - u))

    def gumbel(self, loc: Values = 0.0, scale: Values = 1.0, size: Size = None) -> Values:
        shape, loc, scale = self._located(size, loc, scale)
        return loc - scale * self._apply(np.log, self._standard(EXPONENTIAL, shape))

    def rayleigh(self, scale: Values = 1.0, size: Size = None) -> Values:
        shape, _, scale = self._located(size, 0.0, scale)
        return scale * self._apply(np.sqrt, self._standard(EXPONENTIAL, shape, 0.0, 2.0))

    def pareto(self, a: Values, size: Size = None) -> Values:
        """As NumPy's: the Lomax law, which starts at 0."""
        shape, a = self._spread(size, a)
        self._refuse(a <= 0, "a must be above 0")
        return self._apply(np.expm1, self._standard(EXPONENTIAL, shape, 0.0, 1.0 / a))

    def power(self, a: Values, size: Size = None) -> Values:
        shape, a = self._spread(size, a)
        self._refuse(a <= 0, "a must be above 0")
        return self._apply(np.exp, self._standard(EXPONENTIAL, shape, 0.0, -1.0 / a))

    def weibull(self, a: Values, size: Size = None) -> Values:
        shape, a = self._spread(size, a)
        self._refuse(a < 0, "a must be at least 0")
        logarithm = self._apply(np.log, self._standard(EXPONENTIAL, shape)) * self._apply(np.divide, 1.0, a)
        return self._apply(np.exp, self._apply(np.where, a == 0, -math.inf, logarithm))

    def triangular(self, left: Values, mode: Values, right: Values, size: Size = None) -> Values:
        """A weighted mean of the smaller and the larger of two uniforms (Stein and Keblis, 2009)."""
        shape, left, mode, right = self._spread(size, left, mode, right)
        self._refuse((left > mode) | (mode > right) | (left == right), "mode must lie from left to right, which differ")
        u, v = self._standard(UNIFORM, shape), self._standard(UNIFORM, shape)
        return left + (right - mode) * self._apply(np.minimum, u, v) + (mode - left) * self._apply(np.maximum, u, v)

    def wald(self, mean: Values, scale: Values, size: Size = None) -> Values:
        """One of two roots, whose product is mean² (Michael, Schucany and Haas, 1976)."""
        shape, mean, scale = self._spread(size, mean, scale)
        self._refuse((mean <= 0) | (scale <= 0), "mean and scale must be above 0")
        normal = self._standard(NORMAL, shape)
        half = normal * normal * (0.5 * mean / scale)
        ratio = 1.0 + half + self._apply(np.sqrt, half * (half + 2.0))
        is_larger = self._standard(UNIFORM, shape) * (1.0 + ratio) < 1.0
        return mean * self._apply(np.maximum, ratio * is_larger, 1.0 / ratio)

    def vonmises(self, mu: Values, kappa: Values, size: Size = None) -> Values:
        shape, mu, kappa = self._spread(size, mu, kappa)
        self._refuse(kappa < 0, "kappa must be at least 0")
        return self._sample(filling.VONMISES, shape, mu, self._apply(np.minimum, kappa, 1e300))


class Discrete(Operations):
    def integers(
        self, low: Values, high: Values = None, size: Size = None, dtype: DType = np.int64, endpoint: bool = False
    ) -> Values:
        """A float is cut to a whole number, as in NumPy."""
        shape, low, high = self._spread(size, *((0, low) if high is None else (low, high)), kind=int)
        last = high - 1 + endpoint
        least, most = (-(2**63), 2**63 - 1) if dtype is np.int64 else _limits(self._dtype(dtype))
        self._refuse((last < low) & (math.prod(shape) > 0), "high must be above low")
        self._refuse((low < least) | (last > most), "low and high must lie within the range of dtype")
        return self._as(self._sample(filling.INTEGERS, shape, low, last), dtype)

    def binomial(self, n: Values, p: Values, size: Size = None) -> Values:
        shape, n, p = self._spread(size, n, p)
        self._refuse(is_outside(n, 0.0, _LARGEST_COUNT), "n must lie in [0, 2⁵²]")
        self._refuse(is_outside(p, 0.0, 1.0), "p must lie in [0, 1]")
        return self._sample(filling.BINOMIAL, shape, n, p)

    def poisson(self, lam: Values = 1.0, size: Size = None) -> Values:
        shape, lam = self._spread(size, lam)
        self._refuse(is_outside(lam, 0.0, _LARGEST_COUNT), "lam must lie in [0, 2⁵²]")
        return self._sample(filling.POISSON, shape, lam)

    def negative_binomial(self, n: Values, p: Values, size: Size = None) -> Values:
        shape, n, p = self._spread(size, n, p)
        self._refuse((n <= 0) | (n != n), "n must be above 0")
        self._refuse(is_outside(p, 0.0, 1.0) | (p == 0), "p must lie in (0, 1]")
        mean = self._sample(filling.GAMMA, shape, n) * ((1.0 - p) / p)
        self._refuse(is_outside(mean, 0.0, _LARGEST_COUNT), "n is too large, or p too small")
        return self._sample(filling.POISSON, shape, mean)

    def _trials(self, shape: Shape, log_failure: Values) -> Values:
        """The number of the first trial that succeeds."""
        failures = self._standard(EXPONENTIAL, shape, 0.0, self._apply(np.divide, 1.0, abs(log_failure)))
        return self._as(self._apply(np.minimum, failures, _LARGEST_INT), int) + 1

    def geometric(self, p: Values, size: Size = None) -> Values:
        shape, p = self._spread(size, p)
        self._refuse(is_outside(p, 0.0, 1.0) | (p == 0), "p must lie in (0, 1]")
        return self._trials(shape, self._apply(np.log1p, -p))

    def logseries(self, p: Values, size: Size = None) -> Values:
        """A geometric count whose chance of success is (1 − p)^U (Kemp, 1981)."""
        shape, p = self._spread(size, p)
        self._refuse(is_outside(p, 0.0, 1.0) | (p == 1), "p must lie in [0, 1)")
        success = self._apply(np.exp, self._standard(UNIFORM, shape, 0.0, self._apply(np.log1p, -p)))
        return self._trials(shape, self._apply(np.log1p, -success))

    def hypergeometric(self, ngood: Values, nbad: Values, nsample: Values, size: Size = None) -> Values:
        shape, ngood, nbad, nsample = self._spread(size, ngood, nbad, nsample, kind=int)
        self._refuse(
            is_outside(ngood, 0, 10**9 - 1) | is_outside(nbad, 0, 10**9 - 1), "ngood and nbad must lie in [0, 10⁹)"
        )
        self._refuse((nsample < 0) | (nsample > ngood + nbad), "nsample must lie from 0 to ngood + nbad")
        return self._sample(filling.HYPERGEOMETRIC, shape, ngood, nbad, nsample)

    def zipf(self, a: Values, size: Size = None) -> Values:
        shape, a = self._spread(size, a)
        self._refuse((a <= 1) | (a != a), "a must be above 1")
        return self._sample(filling.ZIPF, shape, a)


def _limits(dtype: np.dtype) -> tuple[int, int]:
    if dtype.kind not in "biu":
        raise TypeError("dtype must be bool or a type of integer")
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
