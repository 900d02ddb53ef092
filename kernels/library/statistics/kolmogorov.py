"""The Kolmogorov-Smirnov tests."""

import math

from numba import types

from mcverify.kernels.library.emitting.arguments import chosen, of_dimensions
from mcverify.kernels.library.emitting.arrays import Array, as_reals, elementwise, empty, full
from mcverify.kernels.library.emitting.stubs import StubType, supplies
from mcverify.kernels.library.emitting.symbols import special
from mcverify.kernels.library.emitting.usage import Items
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    Operand,
    Variable,
    as_long_as,
    cast,
    ceil,
    each,
    either,
    instruction,
    larger,
    real,
    require,
    select,
    smaller,
    sqrt,
    when,
)
from mcverify.kernels.library.functions.elementary import exp
from mcverify.kernels.library.functions.ordering import insertion_point, sort
from mcverify.kernels.library.functions.reductions import amax
from mcverify.kernels.library.linear.products import matmul
from mcverify.kernels.library.native.normal_fit import two_sided_distance
from mcverify.kernels.library.native.vectors import WIDTH
from mcverify.kernels.library.statistics.distributions import call_method, freeze
from mcverify.kernels.library.statistics.laws import LAWS
from mcverify.kernels.library.statistics.normal_tests import Significance, reads_p_value, side_of


def _exact_cdf(n: Operand, distance: Operand) -> Operand:
    """Durbin's formula: n!/nⁿ times the middle entry of the nth power of a matrix."""
    middle = cast(ceil(n * distance), types.intp)
    size, gap = 2 * middle - 1, middle - n * distance
    plain, edge = full([size + 1], 1.0), full([size + 1], 0.0)
    for order in each(1, size + 1):
        plain[order] = plain[order - 1] / order
        edge[order] = gap**order * plain[order]
    matrix = full([size, size], 0.0)
    for row in each(size):
        for column in each(smaller(row + 2, size)):
            order = row - column + 1
            matrix[row, column] = plain[order] - ((column == 0) * 1.0 + (row == size - 1)) * edge[order]
    matrix[size - 1, 0] += larger(2 * gap - 1, 0.0) ** size * plain[size]
    state, logarithm = full([size], 0.0), Variable(0.0)
    state[middle - 1] = 1.0
    for step in each(1, n + 1):
        following = matmul(matrix, state)
        scale = following[middle - 1]
        state[()] = following * (1.0 / scale)
        logarithm.value += instruction("log", scale * step / n)
    return exp(logarithm.value)


def _asymptotic_cdf(n: Operand, distance: Operand) -> Operand:
    """Pelz and Good's expansion to the order n^(−3/2), which SciPy uses in place of the exact law."""
    z = sqrt(n) * distance
    v, root, terms = z * z, sqrt(n), Variable(0.0)
    for count in each(1, 12):
        odd, even = (math.pi * (count - 0.5)) ** 2, (math.pi * count) ** 2
        first = (odd - v) / (6 * v**2)
        second = (6 * v**3 + 2 * v**2 + (2 * v**2 - 5 * v) * odd + (1 - 2 * v) * odd**2) / (72 * v**3 * z)
        third = (5 - 30 * v) * odd**3 + (212 * v**2 - 60 * v) * odd**2 + (135 * v**2 - 96 * v**3) * odd
        third = (third - 30 * v**3 - 90 * v**4) / (6480 * v**5)
        terms.value += (1 / z + (first + (second + third / root) / root) / root) * exp(-odd / (2 * v))
        terms.value += even / n * ((3 * v - even) / (216 * v**3 * root) - 1 / (36 * v * z)) * exp(-even / (2 * v))
    return math.sqrt(2 * math.pi) * terms.value


def _two_sided_p_value(n: Operand, distance: Operand) -> Operand:
    """By the rule of Simard and L'Ecuyer, as in SciPy."""
    result, square = Variable(select(distance == distance, 1.0, math.nan)), n * distance * distance
    is_far = (distance >= 0.5) | select(n <= 140, square > 4, square >= 2.2)
    with when(is_far):
        result.value = 2 * special("smirnov", n, distance)
    with when(~is_far & (n * distance > 0.5)):
        is_exact = (n <= 140) | ((n <= 100_000) & (n * distance**1.5 <= 1.4))
        result.value = 1 - either(is_exact, lambda: _exact_cdf(n, distance), lambda: _asymptotic_cdf(n, distance))
    return smaller(larger(result.value, 0.0), 1.0)


def _law_named(cdf: Operand) -> str:
    kind = getattr(cdf, "type", None)
    return chosen(
        kind.stub.name.removeprefix("scipy.stats.").removesuffix(".cdf") if isinstance(kind, StubType) else cdf,
        "cdf",
        LAWS,
    )


def _distance(levels: Array, side: int) -> Operand:
    gaps, share = empty(levels.shape), 1.0 / real(levels.size)
    for index in each(levels.size):
        below = levels[index] - real(cast(index, types.int32)) * share  # only a short integer converts as a vector
        gaps[index] = {0: larger(share - below, below), 1: share - below, -1: below}[side]
    return amax(gaps)


def _distance_from_normal(values: Array, loc: Operand, scale: Operand) -> Operand:
    loc, scale, last = of_dimensions(loc, 0), of_dimensions(scale, 0), values[values.size - 1]
    require((abs(loc) < math.inf) & (abs(scale) < math.inf), "the location and the scale must be finite")
    scores, work = elementwise(lambda value: (value - loc) / scale, values), empty([values.size + WIDTH])
    is_defined = (last == last) & (scale > 0)
    return either(is_defined, lambda: two_sided_distance(scores.data, scores.size, work.data), lambda: math.nan)


@supplies("scipy.stats.kstest", "scipy.stats.ks_1samp")
def kstest(
    rvs: Operand, /, cdf: Operand, args: Operand = (), *, alternative: Operand = "two-sided", read: Items = None
) -> Significance:
    if not isinstance(args, tuple):
        raise NotCovered("`args` must be a tuple")
    law, values, side = _law_named(cdf), sort(as_reals(of_dimensions(rvs, 1))), side_of(alternative)
    n = values.size
    require((n > 0) & (n < 2**31), "the sample is empty, or too large")
    if law == "norm" and not side:
        distance = _distance_from_normal(values, *freeze(law, *args).parameters)
    else:
        distance = _distance(call_method(law, "cdf", values, *args), side)
    if not reads_p_value(read):
        return Significance(distance, math.nan)
    return Significance(distance, special("smirnov", n, distance) if side else _two_sided_p_value(n, distance))


def _chance_of_leaving(m: Operand, n: Operand, gap: Operand) -> Operand:
    """That a random lattice path to (m, n) reaches a point where |i·n − j·m| is at least the gap."""
    chances = full([n + 1], 1.0)  # for the paths that end at each point of a row
    for row in each(m + 1):
        first, last = larger((row * n - gap) // m + 1, 0), smaller((row * n + gap - 1) // m, n)
        previous = Variable(1.0)
        for column in each(first, last + 1):
            share = 1.0 / real(larger(row + column, 1))
            previous.value = chances[column] * (row * share) + previous.value * (column * share)
            chances[column] = previous.value
        for column in each(larger((row * n - n - gap) // m + 1, 0), smaller(first, n + 1)):
            chances[column] = 1.0
    return smaller(chances[n], 1.0)


@supplies("scipy.stats.ks_2samp")
def ks_2samp(data1: Operand, data2: Operand, *, read: Items = None) -> Significance:
    x, y = (sort(as_reals(of_dimensions(sample, 1))) for sample in (data1, data2))
    m, n, distance, p_value = x.size, y.size, Variable(math.nan), Variable(math.nan)
    with when((m > 0) & (n > 0)), when((x[m - 1] == x[m - 1]) & (y[n - 1] == y[n - 1])):
        i, j, gap = Variable(0), Variable(0), Variable(0)
        for _ in as_long_as(lambda: (i.value < m) & (j.value < n)):
            least = smaller(x[i.value], y[j.value])
            i.value, j.value = i.value + (x[i.value] == least), j.value + (y[j.value] == least)
            is_tied = ((i.value < m) & (x[smaller(i.value, m - 1)] == least)) | (
                (j.value < n) & (y[smaller(j.value, n - 1)] == least)
            )
            gap.value = larger(gap.value, select(is_tied, 0, abs(i.value * n - j.value * m)))
        # Once one sample is spent, the gap only narrows, from the end of the values that tie with its last.
        least = smaller(x[m - 1], y[n - 1])
        gap.value = larger(
            gap.value, abs(insertion_point(x, least, "right") * n - insertion_point(y, least, "right") * m)
        )
        distance.value = real(gap.value) / real(m * n)
        if reads_p_value(read):
            p_value.value = either(
                larger(m, n) <= 10_000,
                lambda: _chance_of_leaving(m, n, gap.value),
                lambda: _two_sided_p_value(cast(instruction("rint", m * n / (m + n)), types.intp), distance.value),
            )
    return Significance(distance.value, p_value.value)
