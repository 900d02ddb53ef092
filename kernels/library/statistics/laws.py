"""The laws of scipy.stats in their standard forms, as functions of one number and of their shape parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mcverify.kernels.library.emitting.symbols import special
from mcverify.kernels.library.emitting.values import (
    Operand,
    Variable,
    as_long_as,
    call,
    either,
    floor,
    instruction,
    larger,
    select,
    smaller,
    sqrt,
    when,
)
from mcverify.kernels.library.functions.elementary import exp, log, log1p, ndtr, ndtri

Function = Callable[..., Operand]
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def _are_positive(*shapes: Operand) -> Operand:
    return math.prod((shape > 0 for shape in shapes), start=1) != 0


@dataclass(frozen=True)
class Law:
    """Its functions need be right only inside the support, and for valid shapes."""

    shapes: tuple[str, ...]
    cdf: Function
    sf: Function
    ppf: Function
    isf: Function
    log_density: Function
    low: float = -math.inf
    high: Function = lambda *shapes: math.inf
    is_valid: Function = _are_positive
    is_discrete: bool = False
    density: Function | None = None  # where the exponential of the logarithm would lose an exact value


def _symmetric(shapes: tuple[str, ...], cdf: Function, ppf: Function, log_density: Function) -> Law:
    return Law(shapes, cdf, lambda x, *rest: cdf(-x, *rest), ppf, lambda q, *rest: -ppf(q, *rest), log_density)


def _point_last(name: str) -> Function:
    return lambda x, *shapes: special(name, *shapes, x)


def _normal_log_density(x: Operand) -> Operand:
    return -0.5 * x * x - LOG_ROOT_TWO_PI


def _t_log_density(x: Operand, df: Operand) -> Operand:
    constant = log(special("poch", 0.5 * df, 0.5)) - 0.5 * log(df * math.pi)
    return select(df == math.inf, _normal_log_density(x), constant - 0.5 * (df + 1) * log1p(x * x / df))


def _gamma_log_density(x: Operand, a: Operand) -> Operand:
    return special("xlogy", a - 1, x) - x - special("gammaln", a)


def _f_log_density(x: Operand, n: Operand, m: Operand) -> Operand:
    top = 0.5 * (m * log(m) + n * log(n)) + special("xlogy", 0.5 * n - 1, x)
    return top - 0.5 * (n + m) * log(m + n * x) - special("betaln", 0.5 * n, 0.5 * m)


def _beta_log_density(x: Operand, a: Operand, b: Operand) -> Operand:
    return special("xlog1py", b - 1, -x) + special("xlogy", a - 1, x) - special("betaln", a, b)


def _first_count(is_enough: Function, guess: Operand, last: Operand) -> Operand:
    """The least count up to `last` that is enough, by a walk from a guess that is never far off."""
    count = Variable(smaller(larger(floor(guess), 0.0), last))
    with when((abs(guess) < 2.0**52) & (last >= 0)):
        for _ in as_long_as(lambda: (count.value > 0) & is_enough(count.value - 1)):
            count.value -= 1
        for _ in as_long_as(lambda: (count.value < last) & ~is_enough(count.value)):
            count.value += 1
    return count.value


def _binomial_cdf(k: Operand, n: Operand, p: Operand) -> Operand:
    return special("betaincc", k + 1, n - k, p)


def _binomial_sf(k: Operand, n: Operand, p: Operand) -> Operand:
    return special("betainc", k + 1, n - k, p)


def _binomial_count(is_enough: Function, score: Operand, n: Operand, p: Operand) -> Operand:
    return _first_count(is_enough, n * p + score * sqrt(n * p * (1 - p)) + 0.5, select((p >= 0) & (p <= 1), n, -1.0))


def _binomial_log_mass(k: Operand, n: Operand, p: Operand) -> Operand:
    ways = -log1p(n) - special("betaln", k + 1, n - k + 1)
    return ways + special("xlogy", k, p) + special("xlog1py", n - k, -p)


def _binomial_mass(k: Operand, n: Operand, p: Operand) -> Operand:
    powers = instruction("pow", p, k) * instruction("pow", 1 - p, n - k)
    is_plain = (n <= 1000) & (powers > 1e-290)
    return either(is_plain, lambda: special("binom", n, k) * powers, lambda: exp(_binomial_log_mass(k, n, p)))


def _poisson_ppf(q: Operand, mu: Operand) -> Operand:
    count = _first_count(lambda k: special("pdtr", k, mu) >= q, mu + ndtri(q) * sqrt(mu) + 0.5, math.inf)
    return select(q < 1, count, math.nan)


LAWS = {
    "norm": _symmetric((), ndtr, ndtri, _normal_log_density),
    "t": _symmetric(("df",), _point_last("stdtr"), _point_last("stdtrit"), _t_log_density),
    "cauchy": _symmetric(
        (),
        cdf=lambda x: call(math.atan2, 1.0, -x) / math.pi,
        ppf=lambda q: select(q == 0.5, 0.0, select(q < 0.5, -1, 1) / call(math.tan, math.pi * smaller(q, 1 - q))),
        log_density=lambda x: -math.log(math.pi) - log1p(x * x),
    ),
    "laplace": _symmetric(
        (),
        cdf=lambda x: select(x > 0, 1 - 0.5 * exp(-abs(x)), 0.5 * exp(-abs(x))),
        ppf=lambda q: select(q > 0.5, -1, 1) * log(2 * smaller(q, 1 - q)),
        log_density=lambda x: math.log(0.5) - abs(x),
    ),
    "logistic": _symmetric(
        (), _point_last("expit"), _point_last("logit"), log_density=lambda x: -abs(x) - 2 * log1p(exp(-abs(x)))
    ),
    "uniform": Law(
        (),
        cdf=lambda x: x,
        sf=lambda x: 1 - x,
        ppf=lambda q: q,
        isf=lambda q: 1 - q,
        log_density=lambda x: 0.0,
        low=0.0,
        high=lambda: 1.0,
    ),
    "expon": Law(
        (),
        cdf=lambda x: -call(math.expm1, -x),
        sf=lambda x: exp(-x),
        ppf=lambda q: -log1p(-q),
        isf=lambda q: -log(q),
        log_density=lambda x: -x,
        low=0.0,
    ),
    "lognorm": Law(
        ("s",),
        cdf=lambda x, s: ndtr(log(x) / s),
        sf=lambda x, s: ndtr(-log(x) / s),
        ppf=lambda q, s: exp(s * ndtri(q)),
        isf=lambda q, s: exp(-s * ndtri(q)),
        log_density=lambda x, s: select(x == 0, -math.inf, _normal_log_density(log(x) / s) - log(s * x)),
        low=0.0,
    ),
    "gamma": Law(
        ("a",),
        cdf=_point_last("gammainc"),
        sf=_point_last("gammaincc"),
        ppf=_point_last("gammaincinv"),
        isf=_point_last("gammainccinv"),
        log_density=_gamma_log_density,
        low=0.0,
    ),
    "chi2": Law(
        ("df",),
        cdf=_point_last("chdtr"),
        sf=_point_last("chdtrc"),
        ppf=lambda q, df: 2 * special("gammaincinv", 0.5 * df, q),
        isf=_point_last("chdtri"),
        log_density=lambda x, df: _gamma_log_density(0.5 * x, 0.5 * df) - math.log(2),
        low=0.0,
    ),
    "f": Law(
        ("dfn", "dfd"),
        cdf=_point_last("fdtr"),
        sf=_point_last("fdtrc"),
        ppf=_point_last("fdtri"),
        isf=lambda q, dfn, dfd: special("fdtri", dfn, dfd, 1 - q),
        log_density=_f_log_density,
        low=0.0,
    ),
    "beta": Law(
        ("a", "b"),
        cdf=_point_last("betainc"),
        sf=_point_last("betaincc"),
        ppf=_point_last("betaincinv"),
        isf=_point_last("betainccinv"),
        log_density=_beta_log_density,
        low=0.0,
        high=lambda a, b: 1.0,
    ),
    "binom": Law(
        ("n", "p"),
        cdf=_binomial_cdf,
        sf=_binomial_sf,
        ppf=lambda q, n, p: _binomial_count(lambda k: _binomial_cdf(k, n, p) >= q, ndtri(q), n, p),
        isf=lambda q, n, p: _binomial_count(lambda k: _binomial_sf(k, n, p) <= q, -ndtri(q), n, p),
        log_density=_binomial_log_mass,
        density=_binomial_mass,
        low=0.0,
        high=lambda n, p: n,
        is_valid=lambda n, p: (n >= 0) & (n == floor(n)) & (p >= 0) & (p <= 1),
        is_discrete=True,
    ),
    "poisson": Law(
        ("mu",),
        cdf=lambda k, mu: special("pdtr", k, mu),
        sf=lambda k, mu: special("pdtrc", k, mu),
        ppf=_poisson_ppf,
        isf=lambda q, mu: _poisson_ppf(1 - q, mu),
        log_density=lambda k, mu: special("xlogy", k, mu) - special("gammaln", k + 1) - mu,
        low=0.0,
        is_valid=lambda mu: mu >= 0,
        is_discrete=True,
    ),
}
