"""The tests of scipy.stats that use ranks. Each chooses between an exact law and a normal one as SciPy does."""

import math

from numba import types

from mcverify.kernels.library.emitting.arguments import chosen, of_dimensions
from mcverify.kernels.library.emitting.arrays import Array, as_reals, contiguous, empty, full
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.usage import Items
from mcverify.kernels.library.emitting.values import (
    Operand,
    Variable,
    cast,
    each,
    either,
    instruction,
    larger,
    real,
    require,
    select,
    smaller,
    sqrt,
)
from mcverify.kernels.library.functions.elementary import ndtr
from mcverify.kernels.library.functions.joining import concatenate, flatnonzero, take
from mcverify.kernels.library.functions.ordering import rankdata, unique
from mcverify.kernels.library.functions.reductions import any_true, cumsum, total, var
from mcverify.kernels.library.functions.ufuncs import clip
from mcverify.kernels.library.linear.products import matmul
from mcverify.kernels.library.statistics.distributions import call_method
from mcverify.kernels.library.statistics.normal_tests import (
    Significance,
    correlation_test,
    groups_of,
    paired,
    reads_p_value,
    side_of,
    symmetric_p_value,
)


@supplies("scipy.stats.spearmanr")
def spearmanr(a: Operand, b: Operand, *, alternative: Operand = "two-sided") -> Significance:
    a, b = paired(a, b)
    return correlation_test(rankdata(a), rankdata(b), alternative)


def _pooled_ranks(groups: list[Array]) -> tuple[list[Operand], Operand]:
    """The sum of each group's ranks, and the variance of all the ranks, which ties lessen."""
    ranks, start, sums = rankdata(concatenate(tuple(groups))), 0, []
    for group in groups:
        sums.append(total(ranks.along(0, start, group.size)))
        start = start + group.size
    return sums, var(ranks, ddof=1)


@supplies("scipy.stats.kruskal")
def kruskal(*samples: Operand) -> Significance:
    groups = groups_of(samples)
    (sums, variance), middle = _pooled_ranks(groups), (sum(group.size for group in groups) + 1) / 2
    pairs = zip(sums, groups, strict=True)
    statistic = sum((ranks - group.size * middle) ** 2 / group.size for ranks, group in pairs) / variance
    return Significance(statistic, call_method("chi2", "sf", statistic, len(groups) - 1))


@supplies("scipy.stats.ranksums")
def ranksums(x: Operand, y: Operand, alternative: Operand = "two-sided") -> Significance:
    x, y = groups_of((x, y))
    m, n = real(x.size), real(y.size)
    statistic = (_pooled_ranks([x, y])[0][0] - m * (m + n + 1) / 2) / sqrt(m * n * (m + n + 1) / 12)
    return Significance(statistic, symmetric_p_value("norm", statistic, alternative))


def _chance_of_u_at_most(limit: Operand, few: Operand, many: Operand) -> Operand:
    """Its generating function is the product over i ≤ few of (1 − q^(many + i)) / (1 − q^i)."""
    last = cast(limit, types.intp)
    ways, count = full([last + 1], 0.0), Variable(1.0)
    ways[0] = 1.0
    for item in each(1, few + 1):
        for done in each(last + 1 - many - item):
            ways[last - done] -= ways[last - done - many - item]
        for value in each(item, last + 1):
            ways[value] += ways[value - item]
        count.value = count.value * (many + item) / item
    return total(ways) / count.value


@supplies("scipy.stats.mannwhitneyu")
def mannwhitneyu(
    x: Operand,
    y: Operand,
    use_continuity: Operand = True,
    alternative: Operand = "two-sided",
    *,
    method: Operand = "auto",
) -> Significance:
    x, y = groups_of((x, y))
    (m, n), (sums, variance), side = (real(x.size), real(y.size)), _pooled_ranks([x, y]), side_of(alternative)
    statistic = select(m * n > 0, sums[0] - m * (m + 1) / 2, math.nan)
    distance = side * (statistic - m * n / 2) if side else abs(statistic - m * n / 2)
    has_no_ties = (m + n) * (m + n + 1) / 12 - variance < 0.25 / (m + n)  # one tie takes off twice as much
    may_be_exact = chosen(method, "method", ("auto", "asymptotic")) == "auto"
    tail = either(
        (smaller(m, n) <= 8) & has_no_ties & (distance == distance) & may_be_exact,
        lambda: _chance_of_u_at_most(m * n / 2 - distance, smaller(x.size, y.size), larger(x.size, y.size)),
        lambda: ndtr((select(use_continuity, 0.5, 0.0) - distance) / sqrt(m * n / (m + n) * variance)),
    )
    return Significance(statistic, smaller(tail if side else 2 * tail, 1.0))


def _chance_of_sum_at_most(limit: Operand, ranks: Array) -> Operand:
    """When each rank counts with probability ½. Tied ranks may end in a half."""
    unit = select(total(ranks % 1.0) == 0, 1, 2)
    last = cast(unit * limit, types.intp)
    chances, following = full([last + 1], 0.0), empty([last + 1])
    chances[0] = instruction("exp2", -ranks.size)
    for index in each(ranks.size):
        step = cast(unit * ranks[index], types.intp)
        following.data.copy_from(chances.data, last + 1)
        for value in each(step, last + 1):
            chances[value] += following[value - step]
    return total(chances)


@supplies("scipy.stats.wilcoxon")
def wilcoxon(
    x: Operand, y: Operand = None, *, correction: Operand = False, alternative: Operand = "two-sided"
) -> Significance:
    everything, side = as_reals(of_dimensions(x, 1)), side_of(alternative)
    if y is not None:
        everything, second = paired(x, y)
        everything = everything - second
    differences = take(everything, flatnonzero(everything))
    ranks, n = rankdata(abs(differences)), real(differences.size)
    positive, middle, squares = matmul(ranks, differences > 0), n * (n + 1) / 4, matmul(ranks, ranks)
    distance = side * (positive - middle) if side else abs(positive - middle)
    is_plain = (squares == n * (n + 1) * (2 * n + 1) / 6) & (differences.size == everything.size)
    allowance = select(correction & ((distance != 0) | (side != 0)), 0.5, 0.0)
    tail = either(
        (everything.size <= select(is_plain, 50, 13)) & (distance == distance),
        lambda: _chance_of_sum_at_most(middle - distance, ranks),
        lambda: ndtr((allowance - distance) / sqrt(squares / 4)),
    )
    statistic = select(everything.size > 0, positive if side else middle - distance, math.nan)
    return Significance(statistic, select(everything.size > 0, smaller(tail if side else 2 * tail, 1.0), math.nan))


def _tie_sums(values: Array) -> list[Operand]:
    """The sums of t(t − 1), t(t − 1)(t − 2) and t(t − 1)(2t + 5) over the sizes t of the groups of ties."""
    sizes = as_reals(unique(values, return_counts=True)[1])
    pairs = sizes * (sizes - 1)
    return [total(pairs), matmul(pairs, sizes - 2), matmul(pairs, 2 * sizes + 5)]


def _chance_of_inversions_at_most(limit: Operand, count: Operand) -> Operand:
    """In a random order, the ith item adds from 0 to i − 1 of them, uniformly."""
    last = cast(limit, types.intp)
    chances = full([last + 1], 0.0)
    chances[0] = 1.0
    for item in each(2, count + 1):
        sums, share = cumsum(chances), 1.0 / item
        for value in each(last + 1):
            chances[value] = (sums[value] - select(value >= item, sums[larger(value - item, 0)], 0.0)) * share
    return total(chances)


@supplies("scipy.stats.kendalltau")
def kendalltau(x: Operand, y: Operand, *, read: Items = None) -> Significance:
    x, y = map(contiguous, paired(x, y))
    require(x.size <= 2000, "there are too many pairs to compare one by one")
    score, n = Variable(0), real(x.size)
    for first in each(x.size):
        for second in each(first):
            across, up = (
                (1 * (values[first] > values[second]) - (values[first] < values[second])) for values in (x, y)
            )
            score.value += across * up
    ordered_pairs, in_x, in_y = n * (n - 1), _tie_sums(x), _tie_sums(y)
    tau = select(
        any_true(x != x) | any_true(y != y),
        math.nan,
        2 * score.value / sqrt(ordered_pairs - in_x[0]) / sqrt(ordered_pairs - in_y[0]),
    )
    if not reads_p_value(read):
        return Significance(clip(tau, -1.0, 1.0), math.nan)
    variance = (ordered_pairs * (2 * n + 5) - in_x[2] - in_y[2]) / 18 + in_x[0] * in_y[0] / (2 * ordered_pairs)
    variance += in_x[1] * in_y[1] / (9 * ordered_pairs * (n - 2))
    fewer = (ordered_pairs / 2 - abs(score.value)) / 2
    tail = either(
        (in_x[0] + in_y[0] == 0) & ((n <= 33) | (fewer <= 1)) & (tau == tau),
        lambda: _chance_of_inversions_at_most(fewer, x.size),
        lambda: ndtr(-abs(score.value) / sqrt(variance)),
    )
    return Significance(clip(tau, -1.0, 1.0), select(tau == tau, smaller(2 * tail, 1.0), math.nan))
