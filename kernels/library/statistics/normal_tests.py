"""The tests of scipy.stats for means and correlations, and for combining p-values."""

import math
from typing import NamedTuple

from mcverify.kernels.library.emitting.arguments import chosen, of_dimensions
from mcverify.kernels.library.emitting.arrays import Array, as_reals, elementwise
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.usage import Items
from mcverify.kernels.library.emitting.values import NotCovered, Operand, require, select, sqrt, when
from mcverify.kernels.library.functions.elementary import log, ndtr, ndtri
from mcverify.kernels.library.functions.reductions import amax, amin, mean, total, var
from mcverify.kernels.library.functions.ufuncs import clip
from mcverify.kernels.library.linear.products import matmul
from mcverify.kernels.library.statistics.distributions import call_method
from mcverify.kernels.library.statistics.summaries import sample_size


class Significance(NamedTuple):
    statistic: Operand
    pvalue: Operand


class Regression(NamedTuple):
    slope: Operand
    intercept: Operand
    rvalue: Operand
    pvalue: Operand
    stderr: Operand


def reads_p_value(read: Items) -> bool:
    return read is None or not read <= {0, "statistic"}


def side_of(alternative: Operand) -> int:
    """The sign of the departure that a test looks for: 0 for either."""
    sides = {"two-sided": 0, "less": -1, "greater": 1}
    return sides[chosen(alternative, "alternative", sides)]


def symmetric_p_value(law: str, statistic: Operand, alternative: Operand, *shapes: Operand) -> Operand:
    side = side_of(alternative)
    return (
        call_method(law, "sf", side * statistic, *shapes)
        if side
        else 2 * call_method(law, "sf", abs(statistic), *shapes)
    )


def _t_test(difference: Operand, variance: Operand, df: Operand, alternative: Operand) -> Significance:
    statistic = elementwise(lambda top, bottom: top / sqrt(bottom), difference, variance)
    return Significance(statistic, symmetric_p_value("t", statistic, alternative, df))


@supplies("scipy.stats.ttest_1samp")
def ttest_1samp(a: Operand, popmean: Operand, axis: Operand = 0, *, alternative: Operand = "two-sided") -> Significance:
    values = as_reals(a)
    n = sample_size(values, axis)
    return _t_test(mean(values, axis) - of_dimensions(popmean, 0), var(values, axis, ddof=1) / n, n - 1, alternative)


@supplies("scipy.stats.ttest_rel")
def ttest_rel(a: Operand, b: Operand, axis: Operand = 0, *, alternative: Operand = "two-sided") -> Significance:
    return ttest_1samp(as_reals(a) - as_reals(b), 0.0, axis, alternative=alternative)


@supplies("scipy.stats.ttest_ind")
def ttest_ind(
    a: Operand, b: Operand, *, axis: Operand = 0, equal_var: Operand = True, alternative: Operand = "two-sided"
) -> Significance:
    a, b = as_reals(a), as_reals(b)
    if a.ndim != b.ndim:
        raise NotCovered("the samples must have the same number of dimensions")
    m, n = sample_size(a, axis), sample_size(b, axis)

    def variance(first: Operand, second: Operand) -> Operand:
        pooled = (select(m == 1, 0.0, (m - 1) * first) + select(n == 1, 0.0, (n - 1) * second)) / (m + n - 2)
        return select(equal_var, pooled * (1 / m + 1 / n), first / m + second / n)

    def freedom(first: Operand, second: Operand) -> Operand:
        left, right = first / m, second / n
        welch = (left + right) * (left + right) / (left * left / (m - 1) + right * right / (n - 1))
        return select(equal_var, m + n - 2, select(welch == welch, welch, 1.0))

    spreads, difference = (var(a, axis, ddof=1), var(b, axis, ddof=1)), mean(a, axis) - mean(b, axis)
    return _t_test(difference, elementwise(variance, *spreads), elementwise(freedom, *spreads), alternative)


def paired(x: Operand, y: Operand) -> tuple[Array, Array]:
    x, y = as_reals(of_dimensions(x, 1)), as_reals(of_dimensions(y, 1))
    require((x.size == y.size) & (x.size > 1), "x and y must have one length, which is at least 2")
    return x, y


def _sums_of_products(x: Array, y: Array) -> tuple[Operand, Operand, Operand]:
    x, y = x - mean(x), y - mean(y)
    return matmul(x, x), matmul(x, y), matmul(y, y)


def correlation_test(x: Array, y: Array, alternative: Operand) -> Significance:
    xx, xy, yy = _sums_of_products(x, y)
    is_constant = (amax(x) == amin(x)) | (amax(y) == amin(y))
    is_extreme = ((xx * yy < 1e-290) | (xx * yy > 1e290)) & (xy == xy)
    require(is_constant | ~is_extreme, "the sums of squares overflow or underflow")
    r, df = select(is_constant, math.nan, clip(xy / sqrt(xx * yy), -1.0, 1.0)), x.size - 2.0
    return Significance(r, symmetric_p_value("t", r * sqrt(df / ((1 + r) * (1 - r))), alternative, df))


@supplies("scipy.stats.pearsonr")
def pearsonr(x: Operand, y: Operand, *, alternative: Operand = "two-sided") -> Significance:
    x, y = paired(x, y)
    r, p_value = correlation_test(x, y, alternative)
    return Significance(r, select((x.size == 2) & (r == r), 1.0, p_value))


@supplies("scipy.stats.linregress")
def linregress(x: Operand, y: Operand, alternative: Operand = "two-sided") -> Regression:
    x, y = paired(x, y)
    require(amax(x) != amin(x), "Cannot calculate a linear regression if all x values are identical")
    require(x.size > 2, "what two points give depends on the version of SciPy")
    (xx, xy, yy), (r, p_value) = _sums_of_products(x, y), correlation_test(x, y, alternative)
    with when(r != r):
        is_plain = (amax(y) != amin(y)) | ((yy == 0) & (xx == xx))
        require(is_plain, "SciPy's correlation turns on rounding, or on infinities")
    error = sqrt((1 - r * r) * yy / xx / (x.size - 2))
    return Regression(xy / xx, mean(y) - xy / xx * mean(x), r, p_value, error)


def groups_of(samples: tuple[Operand, ...]) -> list[Array]:
    if len(samples) < 2:
        raise NotCovered("it takes two or more samples")
    return [as_reals(of_dimensions(sample, 1)) for sample in samples]


@supplies("scipy.stats.f_oneway")
def f_oneway(*samples: Operand) -> Significance:
    groups = groups_of(samples)
    count, means = sum(group.size for group in groups), [mean(group) for group in groups]
    overall = sum(group.size * center for group, center in zip(groups, means, strict=True)) / count
    between = sum(group.size * (center - overall) ** 2 for group, center in zip(groups, means, strict=True))
    within = sum(group.size * var(group) for group in groups)
    require(~(within < 1e-24 * (between + count * overall * overall)), "each group is constant, but for rounding")
    freedoms = len(groups) - 1, count - len(groups)
    statistic = (between / freedoms[0]) / (within / freedoms[1])
    return Significance(statistic, call_method("f", "sf", statistic, *freedoms))


@supplies("scipy.stats.combine_pvalues")
def combine_pvalues(pvalues: Operand, method: Operand = "fisher") -> Significance:
    values = of_dimensions(pvalues, 1)
    require(values.size > 0, "there must be some p-values")
    if chosen(method, "method", ("fisher", "stouffer")) == "fisher":
        statistic = -2 * total(log(values))
        p_value = call_method("chi2", "sf", statistic, 2 * values.size)
        return Significance(statistic, select(statistic < 0, math.nan, p_value))
    statistic = -total(ndtri(values)) / sqrt(values.size)
    return Significance(statistic, ndtr(-statistic))
