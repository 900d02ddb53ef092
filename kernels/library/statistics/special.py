"""scipy.special, through its Cython interface."""

import functools
import math

from numba import types

from mcverify.kernels.library.emitting.arguments import wholes
from mcverify.kernels.library.emitting.arrays import as_reals, elementwise
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.symbols import special
from mcverify.kernels.library.emitting.values import Operand, Variable, each, either, require, select
from mcverify.kernels.library.functions.elementary import exp, log
from mcverify.kernels.library.functions.reductions import amax, total

_NAMES = """
    agm bdtr bdtrc bdtri beta betainc betaincc betainccinv betaincinv betaln binom boxcox boxcox1p cbrt chdtr chdtrc
    chdtri chndtr chndtrix dawsn ellipe ellipk entr erf erfc erfcinv erfcx erfi erfinv eval_chebyt eval_laguerre
    eval_legendre exp1 exp10 exp2 expi expm1 exprel fdtr fdtrc fdtri gamma gammainc gammaincc gammainccinv gammaincinv
    gammaln gammasgn gdtr gdtrc huber hyp0f1 hyp1f1 hyp2f1 hyperu i0 i0e i1 i1e inv_boxcox inv_boxcox1p iv ive j0 j1 jv
    k0 k0e k1 k1e kl_div kolmogi kolmogorov kv kve log1p log_expit log_ndtr loggamma logit nbdtr nbdtrc ncfdtr ncfdtri
    nctdtr nctdtrit ndtri_exp owens_t pdtr pdtrc poch pseudo_huber psi rel_entr rgamma smirnov smirnovi spence stdtr
    stdtrit xlog1py xlogy y0 y1 yv zetac
"""
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _item_by_item(name: str, *operands: Operand) -> Operand:
    return elementwise(functools.partial(special, name), *operands, dtype=types.float64)


for _name in _NAMES.split():
    supplies(f"scipy.special.{_name}")(functools.partial(_item_by_item, _name))


@supplies("scipy.special.comb")
def comb(N: Operand, k: Operand) -> Operand:
    return elementwise(lambda n, r: select((r >= 0) & (r <= n), special("binom", n, r), 0.0), N, k)


@supplies("scipy.special.factorial")
def factorial(n: Operand) -> Operand:
    return elementwise(lambda item: select(item < 0, 0.0, special("gamma", item + 1.0)), n)


def _finite_or_zero(values: Operand) -> Operand:
    return elementwise(lambda item: select(abs(item) < math.inf, item, 0.0), values)


@supplies("scipy.special.logsumexp")
def logsumexp(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    values = as_reals(a)
    shift = _finite_or_zero(amax(values, axis, keepdims=True, initial=-math.inf))
    return total(log(total(exp(values - shift), axis, keepdims=True)) + shift, axis, keepdims=keepdims)


@supplies("scipy.special.softmax")
def softmax(x: Operand, axis: Operand = None) -> Operand:
    values = as_reals(x)
    weights = exp(values - amax(values, axis, keepdims=True))
    return weights / total(weights, axis, keepdims=True)


@supplies("scipy.special.log_softmax")
def log_softmax(x: Operand, axis: Operand = None) -> Operand:
    values = as_reals(x)
    shifted = values - _finite_or_zero(amax(values, axis, keepdims=True))
    return shifted - log(total(exp(shifted), axis, keepdims=True))


def _polygamma(order: Operand, x: Operand) -> Operand:
    """(−1)ⁿ⁺¹ n! Σ (x + k)^−(n + 1): twenty terms, and Euler and Maclaurin's formula for the rest."""
    require((order >= 0) & (order <= 10) & (x > 0), "it takes orders up to 10, at positive points")
    power, far = order + 1, x + 20.0
    series = Variable(far**-order / order + 0.5 * far**-power)
    factor = power * far ** (-power - 1)
    for index, bernoulli in enumerate(_BERNOULLI, 1):
        series.value += bernoulli / math.factorial(2 * index) * factor
        factor *= (power + 2 * index - 1) * (power + 2 * index) / (far * far)
    for step in each(20):
        series.value += (x + (19 - step)) ** -power
    return either(
        order == 0, lambda: special("psi", x), lambda: select(order & 1, 1, -1) * special("gamma", power) * series.value
    )


@supplies("scipy.special.polygamma")
def polygamma(n: Operand, x: Operand) -> Operand:
    return elementwise(_polygamma, wholes(n), as_reals(x), dtype=types.float64)
