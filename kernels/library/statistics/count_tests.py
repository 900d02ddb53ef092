"""The tests of scipy.stats on counts."""

from collections.abc import Callable
from typing import NamedTuple

from numba import types

from mcverify.kernels.library.emitting.arguments import of_dimensions, whole, wholes
from mcverify.kernels.library.emitting.arrays import as_reals, elementwise, empty
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.values import Operand, cast, each, larger, real, require, select, smaller
from mcverify.kernels.library.functions.reductions import all_true, amax, amin, maximum, mean, minimum, total
from mcverify.kernels.library.functions.ufuncs import outer
from mcverify.kernels.library.statistics.distributions import call_method
from mcverify.kernels.library.statistics.normal_tests import Significance, side_of


class Contingency(NamedTuple):
    statistic: Operand
    pvalue: Operand
    dof: Operand
    expected_freq: Operand


class BinomialTest(NamedTuple):
    k: Operand
    n: Operand
    statistic: Operand
    pvalue: Operand


@supplies("scipy.stats.chisquare")
def chisquare(f_obs: Operand, f_exp: Operand = None, ddof: Operand = 0) -> Significance:
    observed = as_reals(of_dimensions(f_obs, 1))
    expected = mean(observed) if f_exp is None else as_reals(of_dimensions(f_exp, 0, 1))
    if f_exp is not None:
        sums = total(observed), mean(expected) * observed.size
        require(~(abs(sums[0] - sums[1]) > 2.0**-26 * minimum(*sums)), "the sums of the frequencies must agree")
    statistic = total(elementwise(lambda seen, due: (seen - due) * (seen - due) / due, observed, expected))
    return Significance(statistic, call_method("chi2", "sf", statistic, observed.size - 1 - ddof))


@supplies("scipy.stats.chi2_contingency")
def chi2_contingency(observed: Operand, correction: Operand = True) -> Contingency:
    table = as_reals(of_dimensions(observed, 2))
    expected = outer(total(table, 1), total(table, 0)) / total(table)
    require((amin(table) >= 0) & all_true(expected), "the counts must not be negative, nor a row or column all zero")
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    allowance = select((freedom == 1) & correction, 0.5, 0.0)
    terms = elementwise(lambda seen, due: maximum(abs(seen - due) - allowance, 0.0) ** 2 / due, table, expected)
    statistic = select(freedom == 0, 0.0, total(terms))
    return Contingency(
        statistic, select(freedom == 0, 1.0, call_method("chi2", "sf", statistic, freedom)), freedom, expected
    )


def _exact_p_value(
    count: Operand, seen: Operand, mode: Operand, ratio: Callable[[Operand], Operand], alternative: Operand
) -> Operand:
    """For a law on range(count) whose mass at i + 1 is ratio(i) times that at i.

    The two-sided value adds the masses that are no greater than the one seen, but for rounding.
    """
    masses, mode, side = empty([count]), smaller(larger(mode, 0), count - 1), side_of(alternative)
    masses[mode] = 1.0
    for index in each(mode, count - 1):
        masses[index + 1] = masses[index] * ratio(real(index))
    for done in each(mode):
        masses[mode - done - 1] = masses[mode - done] / ratio(real(mode - done - 1))
    if side:
        counted = masses.along(0, seen, count - seen) if side > 0 else masses.along(0, 0, seen + 1)
    else:
        limit = masses[seen] * (1 + 1e-7)
        counted = elementwise(lambda mass: select(mass <= limit, mass, 0.0), masses)
    return smaller(total(counted) / total(masses), 1.0)


@supplies("scipy.stats.binomtest")
def binomtest(k: Operand, n: Operand, p: Operand = 0.5, alternative: Operand = "two-sided") -> BinomialTest:
    k, n, p = whole(k), whole(n), real(of_dimensions(p, 0))
    require((k >= 0) & (k <= n) & (n >= 1) & (p >= 0) & (p <= 1), "it needs 0 ≤ k ≤ n, n ≥ 1 and 0 ≤ p ≤ 1")
    require(n <= 10**6, "n is too large for a sum over every count")
    odds = p / (1 - p)
    p_value = _exact_p_value(
        n + 1, k, cast((n + 1) * p, types.intp), lambda at: (n - at) / (at + 1) * odds, alternative
    )
    return BinomialTest(k, n, k / n, p_value)


@supplies("scipy.stats.fisher_exact")
def fisher_exact(table: Operand, alternative: Operand = "two-sided") -> Significance:
    counts = wholes(of_dimensions(table, 2))
    require((counts.shape[0] == 2) & (counts.shape[1] == 2), "the table must be 2 × 2")
    (a, b), (c, d) = ((counts[row, 0], counts[row, 1]) for row in (0, 1))
    require((amin(counts) >= 0) & (amax(counts) < 10**8), "the counts must be neither negative nor huge")
    below, above = smaller(a, d), smaller(b, c)  # how far the corner can move, with the margins fixed

    def ratio(at: Operand) -> Operand:
        shift = at - below
        return (b - shift) * (c - shift) / ((a + shift + 1) * (d + shift + 1))

    mode = (a + b + 1) * (a + c + 1) // (a + b + c + d + 2) - (a - below)
    return Significance(real(a * d) / real(b * c), _exact_p_value(below + above + 1, below, mode, ratio, alternative))
